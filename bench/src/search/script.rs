//! A peer that runs in the Python script under `peers/`, which also times it.

use std::{
    io::{self, BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;
use tempfile::TempDir;

use super::engine::{Answers, Ask, Engine};
use crate::{corpus::Corpus, rig::Rig};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");

pub struct Script {
    name: &'static str,
    child: Child,
    replies: BufReader<ChildStdout>,
    data: TempDir,
}

#[derive(Deserialize)]
struct Greeting {
    missing: Option<String>,
}

impl Script {
    pub fn start(name: &'static str, rig: &Rig, corpus: &Corpus) -> Result<Self> {
        let mut command = Command::new("python3");
        command.args(["-B", SCRIPT]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = rig.spawn(&mut command)?;
        let replies = BufReader::new(child.stdout.take().context("the output is piped")?);
        let mut script = Self { name, child, replies, data: rig.scratch()? };
        let greeting: Greeting = script.call(&json!({
            "peer": name,
            "documents": corpus.documents.files,
            "queries": corpus.queries.files,
            "data": script.data.path(),
            "load_cpu": rig.load_cpu(),
        }))?;
        match greeting.missing {
            Some(why) => Err(io::Error::new(io::ErrorKind::NotFound, why).into()),
            None => Ok(script),
        }
    }

    pub fn call<T: DeserializeOwned>(&mut self, request: &impl Serialize) -> Result<T> {
        let requests = self.child.stdin.as_mut().context("the input is piped")?;
        writeln!(requests, "{}", serde_json::to_string(request)?)?;
        let mut reply = String::new();
        ensure!(self.replies.read_line(&mut reply)? > 0, "the script of {} failed", self.name);
        Ok(serde_json::from_str(&reply)?)
    }
}

impl Engine for Script {
    fn name(&self) -> &'static str {
        self.name
    }

    fn load(&mut self) -> Result<Duration> {
        Ok(Duration::from_nanos(self.call::<Answers>(&"load")?.nanos[0]))
    }

    fn ask(&mut self, ask: &Ask) -> Result<Answers> {
        self.call(ask)
    }
}

impl Drop for Script {
    /// Waiting closes its input, at which it stops any server that it has started.
    fn drop(&mut self) {
        _ = self.child.wait();
    }
}
