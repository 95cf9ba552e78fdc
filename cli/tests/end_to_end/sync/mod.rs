//! `esker sync` against a real PostgreSQL with pgvector. Each test starts its own, from the programs
//! in the directory `ESKER_TEST_POSTGRES`, or else on the PATH.

mod altering;
mod changes;
mod connecting;
mod embedding;
mod kills;
mod server;
mod source;
mod types;

use std::{
    fs::{self, File},
    process::{Child, Command, ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use self::server::Postgres;
use crate::harness::{Daemon, Run, eventually, text};

/// A daemon and a database.
struct Bed {
    daemon: Daemon,
    postgres: Postgres,
}

/// A sync that follows its table. Dropping it kills it.
struct Running {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Bed {
    fn new(sql: &str) -> Self {
        Self::with_settings("", sql)
    }

    fn with_settings(settings: &str, sql: &str) -> Self {
        let (mut daemon, postgres) = (Daemon::stopped(), Postgres::start(settings));
        daemon.resume("");
        if sql.contains(" vector") {
            postgres.run("CREATE EXTENSION vector");
        }
        postgres.run(sql);
        Self { daemon, postgres }
    }

    fn command(&self, line: &str) -> Command {
        self.daemon.command(&format!("sync {line} --from {}", self.postgres.url("postgres")))
    }

    fn sync(&self, line: &str) -> Run {
        Run::of(&mut self.command(line), "")
    }

    /// Syncs `c` with `t` until it has caught up, and gives the summary.
    #[track_caller]
    fn once(&self, flags: &str) -> Value {
        self.sync(&format!("c --table t --once {flags}")).json()
    }

    fn follow(&self, line: &str) -> Running {
        let log = tempfile::NamedTempFile::new().unwrap();
        let (mut command, file) = (self.command(line), File::create(log.path()).unwrap());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(file);
        Running { child: command.spawn().unwrap(), log }
    }

    /// An object of a collection's keys and values. A vector is the member `vector`.
    fn documents(&self, name_and_flags: &str) -> Value {
        let run = self.daemon.run(&format!("export {name_and_flags}"));
        let document = |mut row: Value| {
            let named = row["vectors"].as_object().cloned().unwrap_or_default();
            let unnamed = row.get("vector").map(|vector| ("vector".to_owned(), vector.clone()));
            row["value"].as_object_mut().unwrap().extend(named.into_iter().chain(unnamed));
            (text(&row["key"]), row["value"].take())
        };
        Value::Object(run.lines().into_iter().map(document).collect())
    }

    /// The same of a query's rows, by their `id`, as PostgreSQL itself makes JSON of them.
    fn rows(&self, query: &str) -> Value {
        let all = format!("SELECT coalesce(jsonb_object_agg(id, it), '{{}}') FROM ({query}) it");
        serde_json::from_str(&self.postgres.value(&all)).unwrap()
    }

    /// Runs each statement as a transaction and syncs. Then `c` must equal `query`, by the stream alone.
    #[track_caller]
    fn streams(&self, statements: &[&str], query: &str) {
        statements.iter().for_each(|sql| self.postgres.run(sql));
        assert_eq!(self.once("")["rows"], 0, "it took a snapshot");
        self.assert_equal(query);
    }

    #[track_caller]
    fn assert_equal(&self, query: &str) {
        let (documents, rows) = (self.documents("c"), self.rows(query));
        assert!(
            documents == rows,
            "{:.2000}\nis not\n{:.2000}",
            documents.to_string(),
            rows.to_string()
        );
    }

    #[track_caller]
    fn await_equal(&self, query: &str) {
        eventually("the collection equalled the table", || self.documents("c") == self.rows(query));
    }

    /// The commits of `c`, oldest first.
    fn log(&self) -> Vec<Value> {
        let mut query = esker_model::LogQuery::default();
        query.limit = 10_000;
        let page = self.daemon.collection("c").log(&query).unwrap();
        assert_eq!(page.continuation, None);
        page.commits.iter().rev().map(|commit| json!(commit)).collect()
    }

    fn fields(&self) -> String {
        let mut fields =
            Vec::from_iter(self.daemon.status("c").fields.iter().map(ToString::to_string));
        fields.sort();
        fields.join(" ")
    }
}

impl Running {
    fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    fn ended(&mut self) -> ExitStatus {
        eventually("the sync ended", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            eprintln!("The sync's log:\n{}", self.log());
        }
    }
}
