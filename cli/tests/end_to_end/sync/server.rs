//! A PostgreSQL server in a directory of its own, on a Unix socket.

use std::{
    env,
    fs::{self, File},
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use esker_postgres::{Connection, Mode, Settings, Stop};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::harness::{Run, eventually};

const NOBODY: u32 = 65534;
/// Its processes are killed, but never its machine, so it need not sync.
const SETTINGS: &str =
    "wal_level=logical listen_addresses= fsync=off shared_buffers=16MB port=5432";

pub struct Postgres {
    child: Option<Child>,
    dir: TempDir,
    pub port: u16,
}

impl Postgres {
    pub fn start(settings: &str) -> Self {
        let mut server = Self { child: None, dir: tempfile::tempdir().unwrap(), port: 5432 };
        server.give(server.path(""));
        let flags = "--no-sync --auth=trust --username=postgres --encoding=UTF8 --locale=C data";
        Run::of(server.program("initdb").args(flags.split(' ')), "").ok();
        server.resume(settings);
        server
    }

    pub fn resume(&mut self, settings: &str) {
        let (mut command, port) = (self.program("postgres"), format!("port={}", self.port));
        command.args(["-D", "data", "-k"]).arg(self.path(""));
        let all = SETTINGS.split(' ').chain([&*port]).chain(settings.split_whitespace());
        command.args(all.map(|setting| format!("--{setting}")));
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        self.child = Some(command.stdin(Stdio::null()).stderr(log).spawn().unwrap());
        eventually("PostgreSQL served", || {
            assert_eq!(self.child.as_mut().unwrap().try_wait().unwrap(), None);
            connect(&self.url("postgres")).is_ok()
        });
    }

    /// `QUIT` is a crash, and `INT` a shutdown that waits for its replicas.
    pub fn stop(&mut self, signal: Signal) {
        let child = self.child.as_mut().unwrap();
        kill_process(Pid::from_child(child), signal).unwrap();
        eventually("PostgreSQL stopped", || child.try_wait().unwrap().is_some());
        self.child = None;
    }

    pub fn url(&self, user: &str) -> String {
        format!("postgres://{user}@/postgres?host={}&port={}", self.dir.path().display(), self.port)
    }

    pub fn connect(&self) -> Connection {
        connect(&self.url("postgres")).unwrap()
    }

    #[track_caller]
    pub fn run(&self, sql: &str) {
        self.connect().execute(sql).unwrap();
    }

    /// The first column of the rows, with spaces between them.
    #[track_caller]
    pub fn value(&self, query: &str) -> String {
        self.connect().texts(query).unwrap().join(" ")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// PostgreSQL refuses to run as root.
    pub fn give(&self, path: PathBuf) {
        chown(path, geteuid().is_root().then_some(NOBODY), None).unwrap();
    }

    fn program(&self, name: &str) -> Command {
        let dir = env::var_os("ESKER_TEST_POSTGRES").unwrap_or_default();
        let mut command = Command::new(PathBuf::from(dir).join(name));
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(self.dir.path());
        command
    }
}

pub fn connect(url: &str) -> esker_client::Result<Connection> {
    Settings::new(url)?.connect(Mode::Sql, &Stop::default())
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = (kill_process(Pid::from_child(&child), Signal::QUIT), child.wait());
        }
        if std::thread::panicking() {
            let log = fs::read_to_string(self.path("log")).unwrap_or_default();
            let last =
                Vec::from_iter(log.lines().rev().take(15).map(|line| format!("{line:.300}")));
            eprintln!("The end of PostgreSQL's log, last first:\n{}", last.join("\n"));
        }
    }
}
