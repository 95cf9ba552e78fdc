//! `esker sync` beside a real PostgreSQL, with every commit of both synced.
//!
//! PostgreSQL and pgbench share the load's CPU. The daemon and the sync share the other.

use std::{
    fs::{self, File, Permissions},
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use esker_client::{KeyRange, Read, Search, blocking::Collection};
use esker_postgres::{Connection, Mode, Settings, Stop};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::{
    latency::Latencies,
    process::Process,
    report::{Figure, Report},
    rig::{Rig, Server},
};

const NOBODY: u32 = 65534;
const PATIENCE: Duration = Duration::from_mins(5);
const TABLES: [&str; 4] = ["accounts", "tellers", "branches", "history"];

pub fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let Some(postgres) = rig.peer("PostgreSQL", report, || Postgres::start(rig))? else {
        return Ok(());
    };
    let dir = rig.scratch()?;
    let bed = Bed { rig, server: rig.start_esker(dir.path(), &[])?, postgres };
    bed.time_commits(report)?;
    bed.keep_up(report)?;
    bed.take_a_large_transaction(report)
}

struct Bed<'a> {
    rig: &'a Rig,
    server: Server,
    postgres: Postgres,
}

impl Bed<'_> {
    /// From just before a row's COMMIT is sent until a search by its word has found it.
    fn time_commits(&self, report: &mut Report) -> Result<()> {
        let mut sql = self.postgres.connect()?;
        sql.execute("CREATE TABLE notes (id int PRIMARY KEY, body text)")?;
        self.finish("notes --table notes --once")?;
        let _sync = self.start("notes")?;
        let (mut notes, mut latencies) = (self.server.collection("notes")?, Latencies::default());
        for id in 0..=self.rig.shrunk(3000) {
            sql.execute(&format!(
                "BEGIN; INSERT INTO notes VALUES ({id}, 'a note with the word w{id}')"
            ))?;
            let committed = Instant::now();
            sql.execute("COMMIT")?;
            wait_until(|| {
                Ok(notes.search(Search::new().text(format!("w{id}")), Read::latest())?.rows.len()
                    == 1)
            })?;
            // The first waits for the sync to start.
            if id > 0 {
                latencies.record(committed.elapsed());
            }
        }
        let figure = |percent: f64| {
            Figure::new(
                format!("from COMMIT to a search that finds the row: p{percent}"),
                latencies.micros(percent) / 1e3,
                "ms",
            )
        };
        report.add(figure(50.0).at_most(5.0))?;
        report.add(figure(99.0))
    }

    /// All four of pgbench's tables, over one slot.
    fn keep_up(&self, report: &mut Report) -> Result<()> {
        let scale = self.rig.shrunk(10);
        self.postgres.pgbench(&format!("--initialize --quiet --scale={scale}"))?;
        self.postgres
            .connect()?
            .execute("ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY")?;
        let (names, started) = (TABLES.join(" "), Instant::now());
        self.finish(&format!(
            "{names} --once {}",
            TABLES.map(|it| format!("--table pgbench_{it}")).join(" ")
        ))?;
        report.add(Figure::new(
            "rows of the first snapshot",
            f64::from(scale) * 1e5 / started.elapsed().as_secs_f64(),
            "/s",
        ))?;

        let (sync, seconds) = (self.start(&names)?, self.rig.seconds(20).as_secs().max(1));
        let printed = self
            .postgres
            .pgbench(&format!("--no-vacuum --protocol=prepared --client=8 --time={seconds}"))?;
        let ended = Instant::now();
        let count = printed
            .split_once("actually processed: ")
            .and_then(|it| it.1.lines().next()?.parse().ok());
        let count: u64 = count.with_context(|| format!("pgbench printed {printed}"))?;
        let mut history = self.server.collection("history")?;
        wait_until(|| Ok(documents(&mut history)? == count))?;
        let behind = ended.elapsed();
        let cpu = Process(sync.0.id()).cpu_time()?;
        self.finish(&format!("{names} --check"))?;

        let rate = |span: Duration| count as f64 / (seconds as f64 + span.as_secs_f64());
        let figure =
            Figure::new("transactions stored, beside pgbench's own rate", rate(behind), "/s");
        report.add(figure.against(rate(Duration::ZERO)).at_least(0.99))?;
        report.add(Figure::new(
            "from pgbench's end to its last transaction",
            behind.as_secs_f64() * 1e3,
            "ms",
        ))?;
        report.add(Figure::new(
            "the sync's CPU a transaction",
            cpu.as_secs_f64() * 1e6 / count as f64,
            "µs",
        ))
    }

    fn take_a_large_transaction(&self, report: &mut Report) -> Result<()> {
        let (mut sql, rows) = (self.postgres.connect()?, self.rig.shrunk(1_000_000));
        sql.execute("CREATE TABLE large (id int PRIMARY KEY, body bytea)")?;
        self.finish("large --table large --once")?;
        sql.execute(&format!(
            "INSERT INTO large SELECT i, repeat(md5(i::text), 6)::bytea \
            FROM generate_series(1, {rows}) i"
        ))?;
        let (sync, mut large, started) =
            (self.start("large")?, self.server.collection("large")?, Instant::now());
        let (peak_mib, first_count) = Process(sync.0.id()).peak_anonymous_mib(|| {
            while documents(&mut large)? == 0 && started.elapsed() < PATIENCE {
                thread::sleep(Duration::from_millis(10));
            }
            documents(&mut large)
        })?;
        ensure!(
            first_count == u64::from(rows),
            "a read saw {first_count} of a transaction's {rows} rows"
        );
        report.add(Figure::new(
            "rows of one large transaction",
            f64::from(rows) / started.elapsed().as_secs_f64(),
            "/s",
        ))?;
        report.add(Figure::new("the sync's memory meanwhile", peak_mib, "MiB").at_most(128.0))
    }

    fn start(&self, line: &str) -> Result<Running> {
        let mut command = Command::new(self.rig.esker());
        command.arg("sync").args(line.split(' ')).args(["--from", &self.postgres.url()]);
        command.arg("--server").arg(self.server.socket()).stdout(Stdio::null());
        Ok(Running(self.rig.spawn(&mut command)?, Signal::KILL))
    }

    fn finish(&self, line: &str) -> Result<()> {
        ensure!(self.start(line)?.0.wait()?.success(), "esker sync {line} failed");
        Ok(())
    }
}

fn documents(collection: &mut Collection) -> Result<u64> {
    Ok(collection.count(KeyRange::all(), Read::latest())?.count)
}

fn wait_until(mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !holds()? {
        ensure!(started.elapsed() < PATIENCE, "nothing has come for {PATIENCE:?}");
        thread::sleep(Duration::from_micros(50));
    }
    Ok(())
}

/// Dropping it sends it the signal.
struct Running(Child, Signal);

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            _ = kill_process(Pid::from_child(&self.0), self.1);
            _ = self.0.wait();
        }
    }
}

struct Postgres {
    _running: Running,
    run_dir: TempDir,
    _data: TempDir,
}

impl Postgres {
    fn start(rig: &Rig) -> Result<Self> {
        let (data, run_dir) = (rig.scratch()?, tempfile::tempdir()?);
        // PostgreSQL refuses to run as root.
        let user = geteuid().is_root().then_some(NOBODY);
        let program = |name: &str, dir: &Path| {
            let mut command = Command::new(name);
            user.iter().for_each(|&user| _ = command.uid(user).gid(user));
            command.arg("-D").arg(dir).current_dir(run_dir.path());
            command
        };
        for dir in [&data, &run_dir] {
            fs::set_permissions(dir, Permissions::from_mode(0o700))?;
            chown(dir, user, None)?;
        }
        let dir = data.path().canonicalize()?;
        output(program("initdb", &dir).args([
            "--no-sync",
            "--auth=trust",
            "--username=bench",
            "--encoding=UTF8",
        ]))?;
        let mut command = program("postgres", &dir);
        command.args([
            "--wal_level=logical",
            "--listen_addresses=",
            "--port=5432",
            "--shared_buffers=512MB",
            "-k",
        ]);
        command.arg(run_dir.path()).stderr(File::create(run_dir.path().join("log"))?);
        let server =
            Self { _running: Running(command.spawn()?, Signal::QUIT), run_dir, _data: data };
        wait_until(|| Ok(server.connect().is_ok()))?;
        Ok(server)
    }

    fn url(&self) -> String {
        format!("postgres://bench@/postgres?port=5432&host={}", self.run_dir.path().display())
    }

    fn connect(&self) -> Result<Connection> {
        Ok(Settings::new(&self.url())?.connect(Mode::Sql, &Stop::default())?)
    }

    fn pgbench(&self, flags: &str) -> Result<String> {
        output(Command::new("pgbench").args(flags.split(' ')).arg(self.url()))
    }
}

fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
