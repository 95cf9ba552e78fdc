//! The test bed: servers confined to one CPU, the load on another, and a directory for their data.

use std::{
    env,
    fs::{self, File},
    io,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use esker_client::{
    Address, CollectionOptions, Options,
    blocking::{Client, Collection},
};
use esker_io::system::allowed_cpus;
use rustix::{
    process::{Pid, Signal, kill_process},
    thread::{CpuSet, sched_setaffinity},
};
use tempfile::TempDir;

use crate::{
    dataset::Dataset,
    load::{Protocol, Target},
    process::Process,
    report::Report,
};

const BODY_BYTES: usize = 256;
const SOCKET: &str = "socket:0";
const PATIENCE: Duration = Duration::from_mins(5);

#[derive(clap::Args)]
pub struct RigOptions {
    /// The daemon's binary [default: `esker`, beside this program]
    #[arg(long, value_name = "PATH")]
    pub esker: Option<PathBuf>,
    /// A directory on the disk to measure. What is put there is removed again
    #[arg(long, default_value = ".")]
    pub dir: PathBuf,
    /// Changes a setting of every daemon, unless a benchmark needs its own value
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub settings: Vec<String>,
    /// Leaves out the peers whose names start so
    #[arg(long = "skip", value_name = "PEER", value_delimiter = ',')]
    pub skipped: Vec<String>,
    /// A memory cgroup in which groups may be made, for the benchmarks of data larger than memory
    #[arg(long, value_name = "DIR")]
    pub cgroup: Option<PathBuf>,
    /// Divides sizes and times by N, to try things out. The limits are meant for the full size
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100))]
    pub shrink: u32,
}

pub struct Rig {
    options: RigOptions,
    esker: PathBuf,
    server_cpu: usize,
    load_cpu: usize,
}

impl Rig {
    /// Confines the calling thread, and those that it starts, to the load's CPU.
    pub fn new(options: RigOptions) -> Result<Self> {
        let beside = env::current_exe()?.with_file_name("esker");
        let esker = options.esker.clone().unwrap_or(beside);
        ensure!(esker.is_file(), "there is no {}: build it, or pass --esker", esker.display());
        let [load_cpu, .., server_cpu] = allowed_cpus()?[..] else {
            bail!("two CPUs are needed, one for the server and one for the load");
        };
        confine_to(&[load_cpu])?;
        Ok(Self { options, esker, server_cpu, load_cpu })
    }

    /// A new directory on the measured disk.
    pub fn scratch(&self) -> Result<TempDir> {
        let dir = &self.options.dir;
        TempDir::with_prefix_in("esker-bench-", dir)
            .with_context(|| format!("cannot make a directory in {}", dir.display()))
    }

    pub fn shrunk(&self, count: u32) -> u32 {
        count.div_ceil(self.options.shrink)
    }

    pub fn seconds(&self, seconds: u64) -> Duration {
        self.shortened(Duration::from_secs(seconds))
    }

    pub fn shortened(&self, span: Duration) -> Duration {
        span / self.options.shrink
    }

    pub fn esker(&self) -> &Path {
        &self.esker
    }

    pub fn load_cpu(&self) -> usize {
        self.load_cpu
    }

    /// Moves the calling thread to the CPUs of a daemon that has one, or both.
    pub fn share_server_cpus(&self, count: usize) -> Result<()> {
        confine_to(&[self.server_cpu, self.load_cpu][..count])
    }

    pub fn dataset(&self, keys: u32) -> Result<Dataset> {
        Dataset::new(self.shrunk(keys), BODY_BYTES)
    }

    pub fn start_esker(&self, data: &Path, settings: &[&str]) -> Result<Server> {
        self.start_esker_with_flags(&[], data, settings)
    }

    pub fn start_esker_with_flags(
        &self,
        flags: &[&str],
        data: &Path,
        settings: &[&str],
    ) -> Result<Server> {
        self.serve(Command::new(&self.esker), &[self.server_cpu], flags, data, settings)
    }

    /// Core 0 shares its CPU with the load.
    pub fn start_esker_on_both_cpus(&self, data: &Path) -> Result<Server> {
        self.serve(Command::new(&self.esker), &[self.load_cpu, self.server_cpu], &[], data, &[])
    }

    pub fn start_esker_with_descriptors(
        &self,
        limit: u32,
        data: &Path,
        settings: &[&str],
    ) -> Result<Server> {
        let mut limited = Command::new("sh");
        limited.arg("-c").arg(format!(r#"ulimit -n {limit} && exec "$0" "$@""#)).arg(&self.esker);
        self.serve(limited, &[self.server_cpu], &[], data, settings)
    }

    pub fn cgroup(&self) -> Option<&Path> {
        self.options.cgroup.as_deref()
    }

    pub fn start_esker_in_cgroup(
        &self,
        group: &Path,
        data: &Path,
        settings: &[&str],
    ) -> Result<Server> {
        let mut joined = Command::new("sh");
        joined
            .args(["-c", r#"echo $$ > "$0/cgroup.procs" && exec "$@""#])
            .arg(group)
            .arg(&self.esker);
        self.serve(joined, &[self.server_cpu], &[], data, settings)
    }

    fn serve(
        &self,
        mut command: Command,
        cpus: &[usize],
        flags: &[&str],
        data: &Path,
        settings: &[&str],
    ) -> Result<Server> {
        command.args(["serve", "--cores", &cpus.len().to_string(), "--data"]).arg(data).args(flags);
        for setting in
            self.options.settings.iter().map(String::as_str).chain(settings.iter().copied())
        {
            command.args(["--set", setting]);
        }
        self.start(command, cpus, |it, socket| it.arg("--socket").arg(socket))
    }

    /// Syncs every write, and is spared its snapshots and the rewriting of its log.
    pub fn start_valkey(&self, data: &Path) -> Result<Server> {
        let mut command = Command::new("valkey-server");
        command.args(["--port", "0", "--appendonly", "yes", "--appendfsync", "always"]);
        command.args(["--save", "", "--auto-aof-rewrite-percentage", "0", "--dir"]).arg(data);
        self.start(command, &[self.server_cpu], |it, socket| it.arg("--unixsocket").arg(socket))
    }

    /// It makes its sockets in its working directory, under names that look like addresses.
    pub fn start_etcd(&self, data: &Path) -> Result<Server> {
        let mut command = Command::new("etcd");
        command.arg("--data-dir").arg(data.join("etcd"));
        command.args(["--log-level=error", "--listen-peer-urls=unix://peers:0"]);
        command.args(["--heartbeat-interval=20", "--election-timeout=100"]);
        command
            .args(["listen", "advertise"].map(|it| format!("--{it}-client-urls=unix://{SOCKET}")));
        self.start(command, &[self.server_cpu], |it, socket| {
            it.current_dir(socket.with_file_name(""))
        })
    }

    /// Starts a program on the server's CPU, which all its threads and children inherit.
    pub fn spawn(&self, command: &mut Command) -> Result<Child> {
        self.spawn_on(&[self.server_cpu], command)
    }

    fn spawn_on(&self, cpus: &[usize], command: &mut Command) -> Result<Child> {
        confine_to(cpus)?;
        let child = command.spawn();
        confine_to(&[self.load_cpu])?;
        child.with_context(|| format!("cannot run {}", command.get_program().display()))
    }

    /// What `start` gives, unless the peer is to be skipped or its program is not installed.
    pub fn peer<T>(
        &self,
        name: &str,
        report: &mut Report,
        start: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        let is_named = |start: &String| name.to_lowercase().starts_with(&start.to_lowercase());
        if self.options.skipped.iter().any(is_named) {
            return report.skip(name, "--skip names it").map(|()| None);
        }
        let is_absent = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
        match start() {
            Err(why) if why.downcast_ref().is_some_and(is_absent) => {
                report.skip(name, &format!("{why:#}")).map(|()| None)
            }
            started => started.map(Some),
        }
    }

    /// `listen` tells the program where its socket is to be.
    fn start(
        &self,
        mut command: Command,
        cpus: &[usize],
        listen: for<'a> fn(&'a mut Command, &Path) -> &'a mut Command,
    ) -> Result<Server> {
        // Not under the data, whose path may be too long for a socket.
        let run_dir = tempfile::tempdir()?;
        let (socket, log) =
            (run_dir.path().join(SOCKET), File::create(run_dir.path().join("log"))?);
        listen(&mut command, &socket).stdin(Stdio::null());
        command.stdout(log.try_clone()?).stderr(log);
        let child = self.spawn_on(cpus, &mut command)?;
        let (mut server, started) = (Server { child, socket, run_dir }, Instant::now());
        while UnixStream::connect(&server.socket).is_err() {
            let is_starting = server.child.try_wait()?.is_none() && started.elapsed() < PATIENCE;
            ensure!(is_starting, "the server did not start: {}", server.log());
            thread::sleep(Duration::from_micros(100));
        }
        Ok(server)
    }
}

fn confine_to(cpus: &[usize]) -> Result<()> {
    let mut only = CpuSet::new();
    cpus.iter().for_each(|&cpu| only.set(cpu));
    sched_setaffinity(None, &only).with_context(|| format!("cannot run on CPUs {cpus:?}"))
}

/// A running server. Dropping it kills it.
pub struct Server {
    child: Child,
    socket: PathBuf,
    run_dir: TempDir,
}

impl Server {
    pub fn process(&self) -> Process {
        Process(self.child.id())
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// It needs the setting `api`, and must have answered a request.
    pub fn api_address(&self) -> Result<String> {
        let log = self.log();
        let address = log.split_once("API at http://").and_then(|(_, rest)| rest.split_once('/'));
        Ok(address.context("the daemon serves no API")?.0.to_owned())
    }

    pub fn target(&self, protocol: Protocol) -> Target {
        let address = Address::Unix(self.socket.clone());
        Target { address, protocol, process: Some(self.process()) }
    }

    pub fn target_of(&self, collection: &str) -> Target {
        self.target(Protocol::Esker(vec![collection.into()]))
    }

    pub fn collection(&self, name: &str) -> Result<Collection> {
        Ok(self.client().collection(name)?)
    }

    pub fn client(&self) -> Client {
        let options = Options::default()
            .server(Address::Unix(self.socket.clone()))
            .window(8)
            .silence_timeout(PATIENCE);
        Client::new(options)
    }

    pub fn create(&self, name: &str) -> Result<Collection> {
        let mut collection = self.collection(name)?;
        collection.create(CollectionOptions::default())?;
        Ok(collection)
    }

    /// Stops all its threads for a while.
    pub fn freeze(&self, span: Duration) -> Result<()> {
        self.signal(Signal::STOP)?;
        thread::sleep(span);
        self.signal(Signal::CONT)
    }

    pub fn stop(mut self) -> Result<()> {
        self.signal(Signal::TERM)?;
        let status = self.child.wait()?;
        ensure!(status.success(), "the server ended with {status}: {}", self.log());
        Ok(())
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    fn log(&self) -> String {
        fs::read_to_string(self.run_dir.path().join("log")).unwrap_or_else(|why| why.to_string())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
