//! A shared store, and the daemons and commands that use it.

use std::{env, process::Command};

use serde_json::Value;
use tempfile::TempDir;

use super::{Daemon, Run, esker, text};

pub struct Store {
    pub url: String,
    /// What its clients have in their environment.
    variables: Vec<(String, String)>,
    pub dir: TempDir,
}

impl Store {
    pub fn directory() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { url: format!("file://{}/store", dir.path().display()), variables: Vec::new(), dir }
    }

    /// Under a new prefix of the bucket that `.ci/with-stores` names in `variable`.
    pub fn real(variable: &str, prefix: &str) -> Self {
        let url = format!("{}/{prefix}", env::var(variable).unwrap());
        let variables =
            env::vars().filter(|it| it.0.starts_with("AWS_") || it.0.starts_with("AZURE_"));
        Self { url, variables: variables.collect(), ..Self::directory() }
    }

    pub fn signed_in_as(&self, user: &str) -> Self {
        let keys = [
            ("AWS_ACCESS_KEY_ID", user.to_owned()),
            ("AWS_SECRET_ACCESS_KEY", format!("{user}-secret")),
        ];
        let variables = self.variables.iter().cloned().chain(keys.map(|it| (it.0.into(), it.1)));
        Self { url: self.url.clone(), variables: variables.collect(), ..Self::directory() }
    }

    pub fn reach(&self, mut command: Command) -> Command {
        command.args(["--store", &self.url]).envs(self.variables.clone());
        command
    }

    pub fn resume(&self, daemon: &mut Daemon, flags: &str) {
        daemon.launch(self.reach(daemon.serve(flags)), daemon.path("socket"));
    }

    pub fn serve(&self, flags: &str) -> Daemon {
        let mut daemon = Daemon::stopped();
        self.resume(&mut daemon, flags);
        daemon
    }

    /// A command that needs no daemon.
    pub fn run(&self, line: &str) -> Run {
        Run::of(&mut self.reach(esker(line)), "")
    }

    pub fn readers(&self) -> Vec<String> {
        self.run("storage readers list c")
            .ok()
            .lines()
            .iter()
            .map(|it| text(&it["reader"]))
            .collect()
    }

    pub fn storage(&self) -> Value {
        self.run("storage c").json()
    }
}
