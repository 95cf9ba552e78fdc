//! Starting, stopping and asking a daemon.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
};

use esker_client::{
    Address, CollectionStatus, Options, Read, Scan,
    blocking::{Client, Collection},
};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Run, esker, eventually, files_under, text};

#[derive(Clone, Copy)]
pub enum Socket {
    Unix,
    Tcp,
}

pub struct Daemon {
    child: Option<Child>,
    dir: TempDir,
    /// The one that clients use. TCP needs `--listen 127.0.0.1:0`.
    pub socket: Socket,
    pub max_open_files: Option<u32>,
}

impl Daemon {
    pub fn stopped() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { child: None, dir, socket: Socket::Unix, max_open_files: None }
    }

    /// A running daemon with an empty collection `c`.
    pub fn start(flags: &str) -> Self {
        Self::with_schema(flags, "")
    }

    /// The same, with `c` created by the flags in `schema`.
    pub fn with_schema(flags: &str, schema: &str) -> Self {
        let mut daemon = Self::stopped();
        daemon.resume(flags);
        daemon.run(&format!("create c {schema}")).ok();
        daemon
    }

    /// Commits one batch to `c`.
    #[track_caller]
    pub fn commit(&self, ops: impl IntoIterator<Item = Value>) -> String {
        self.pipe("write c", json!({"ops": Vec::from_iter(ops)}).to_string()).commit_ts()
    }

    /// Sends batches to `c`. Gives a word for each: `ok`, `duplicate` or its error's code.
    pub fn answers(&self, batches: impl IntoIterator<Item = Value>) -> String {
        let input: String = batches.into_iter().map(|batch| format!("{batch}\n")).collect();
        let word = |line: &Value| match line["duplicate"].as_bool() {
            Some(is_duplicate) => if is_duplicate { "duplicate" } else { "ok" }.to_owned(),
            None => text(&line["error"]),
        };
        self.pipe("write c", input).lines().iter().map(word).collect::<Vec<_>>().join(" ")
    }

    /// One member of each revision of a key of `c`, with spaces between them, and `-` for none.
    #[track_caller]
    pub fn revisions(&self, key_and_flags: &str, member: &str) -> String {
        let page = self.run(&format!("history c {key_and_flags}")).json();
        let word = |revision: &Value| match &revision[member] {
            Value::Null => "-".to_owned(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        page["revisions"].as_array().unwrap().iter().map(word).collect::<Vec<_>>().join(" ")
    }

    /// Flushes, and counts the versions that are stored.
    pub fn versions(&self, name: &str) -> u64 {
        self.collection(name).flush().unwrap().sets.iter().map(|set| set.versions).sum()
    }

    /// Runs `check` as things are, after a crash, after a flush and after a compaction.
    pub fn in_every_place(&mut self, check: impl Fn(&Self)) {
        check(self);
        self.crash_and_resume("");
        check(self);
        for step in ["flush c", "compact c"] {
            self.run(step).ok();
            check(self);
        }
    }

    /// Empties `c`, whose schema stays.
    pub fn clear(&self) {
        let rows = self.run("export c").ok().lines();
        self.commit(rows.iter().map(|row| json!({"delete": row["key"]})));
    }

    /// The documents of `c`: a key, a space and a body on each line.
    pub fn documents(&self) -> String {
        let mut collection = self.collection("c");
        let rows = collection.rows(Scan::all(), Read::latest()).map(Result::unwrap);
        let lines = rows.map(|row| [row.key, row.body].join(&b' ')).collect::<Vec<_>>();
        String::from_utf8(lines.join(&b'\n')).unwrap()
    }

    pub fn save(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// `esker serve` on this daemon's directory and socket; on two cores unless `flags` say otherwise.
    pub fn serve(&self, flags: &str) -> Command {
        let mut command = esker(&format!("serve --set cores=2 {flags}"));
        command.arg("--data").arg(self.path("data")).arg("--socket").arg(self.path("socket"));
        command.current_dir(self.dir.path());
        command
    }

    pub fn resume(&mut self, flags: &str) {
        let mut command = self.serve(flags);
        if let Some(limit) = self.max_open_files {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("ulimit -n {limit} && exec \"$0\" \"$@\"")]);
            shell.arg(command.get_program()).args(command.get_args());
            command = shell;
        }
        self.launch(command, self.path("socket"));
    }

    /// Runs `command` as the daemon, and waits until it serves at `socket`.
    pub fn launch(&mut self, mut command: Command, socket: PathBuf) {
        let log = File::create(self.path("log")).unwrap();
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn();
        assert!(self.child.replace(spawned.unwrap()).is_none(), "it was still running");
        let mut client = Client::new(Options::default().server(Address::Unix(socket)));
        eventually("the daemon served", || {
            assert_eq!(self.child.as_mut().unwrap().try_wait().unwrap(), None);
            client.ping().is_ok()
        });
    }

    pub fn is_running(&self) -> bool {
        self.child.is_some()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    /// Returns once the daemon has taken its files anew, or refused them.
    pub fn reload(&self) {
        let outcomes = || self.log().matches("reload").count();
        let before = outcomes();
        self.signal(Signal::HUP);
        eventually("the daemon reloaded", || outcomes() > before);
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        let child = self.child.as_mut().unwrap();
        eventually("the daemon stopped", || child.try_wait().unwrap().is_some());
        self.child.take().unwrap().wait().unwrap()
    }

    pub fn crash_and_resume(&mut self, flags: &str) {
        self.stop(Signal::KILL);
        self.resume(flags);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub fn address(&self) -> Address {
        match self.socket {
            Socket::Unix => Address::Unix(self.path("socket")),
            Socket::Tcp => Address::Tcp(self.logged_address("listening on ")),
        }
    }

    /// The loopback address that the log gives right after `words`.
    pub fn logged_address(&self, words: &str) -> String {
        let announcement = format!("{words}127.0.0.1:");
        eventually("the port was logged", || self.log().contains(&announcement));
        let log = self.log();
        let rest = log.split_once(&announcement).unwrap().1;
        format!("127.0.0.1:{}", rest.chars().take_while(char::is_ascii_digit).collect::<String>())
    }

    pub fn options(&self) -> Options {
        Options::default().server(self.address())
    }

    pub fn client(&self) -> Client {
        Client::new(self.options())
    }

    pub fn collection(&self, name: &str) -> Collection {
        self.client().collection(name).unwrap()
    }

    /// A client command, run in the daemon's directory.
    pub fn command(&self, line: &str) -> Command {
        let mut command = esker(line);
        command.env("ESKER_SERVER", self.address().to_string()).current_dir(self.dir.path());
        command
    }

    pub fn run(&self, line: &str) -> Run {
        self.pipe(line, "")
    }

    pub fn pipe(&self, line: &str, input: impl AsRef<[u8]>) -> Run {
        Run::of(&mut self.command(line), input)
    }

    /// The keys of `c` under the snapshot flags given, having checked that every kind of read
    /// agrees on them.
    #[track_caller]
    pub fn keys(&self, flags: &str) -> Vec<String> {
        let rows = self.run(&format!("export c {flags}")).ok().lines();
        let keys: Vec<_> = rows.iter().map(|row| text(&row["key"])).collect();
        assert_eq!(self.run(&format!("count c {flags}")).json()["count"], rows.len());
        let flags = format!("--with-vector --with-state {flags}");
        let page = self.run(&format!("scan c --reverse --limit 10000 {flags}")).json();
        assert_eq!(page["rows"], rows.iter().rev().cloned().collect::<Value>());
        if !keys.is_empty() {
            let mut got = self.run(&format!("get c {} {flags}", keys.join(" "))).ok().lines();
            got.iter_mut().for_each(|row| drop(row.as_object_mut().unwrap().remove("snapshot")));
            assert_eq!(got, rows);
        }
        keys
    }

    pub fn status(&self, name: &str) -> CollectionStatus {
        self.collection(name).status().unwrap()
    }

    /// The directory of a collection's catalog and sets.
    pub fn store_of(&self, name: &str) -> PathBuf {
        self.path(&format!("data/store/collections/{}", self.status(name).id))
    }

    /// The size of each file in the data directory.
    pub fn file_sizes(&self) -> Vec<u64> {
        let files = files_under(&self.path("data"));
        files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).collect()
    }

    /// A figure of the process in KiB, such as `VmHWM`.
    pub fn memory_kib(&self, name: &str) -> u64 {
        let status = self.proc_file("status");
        status.split_once(name).unwrap().1.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// From now on it can allocate only this much more.
    pub fn cap_memory(&self, spare_bytes: u64) {
        let cap = Some(self.memory_kib("VmData") * 1024 + spare_bytes);
        let pid = Pid::from_child(self.child.as_ref().unwrap());
        prlimit(Some(pid), Resource::Data, Rlimit { current: cap, maximum: cap }).unwrap();
    }

    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.child.as_ref().unwrap().id())).unwrap().count()
    }

    /// User and system time so far, in hundredths of a second.
    pub fn cpu_ticks(&self) -> u64 {
        let stat = self.proc_file("stat");
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }

    pub fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.child.as_ref().unwrap().id())).unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = (child.kill(), child.wait());
        }
        if thread::panicking() {
            eprintln!("The daemon's log:\n{}", self.log());
        }
    }
}
