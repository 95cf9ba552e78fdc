//! Files and exchanges as an earlier release left them. Every later build must open those files,
//! answer those frames and take those commands in the same way.
//!
//! `ESKER_RECORD=NAME` adds a recording, for a release in which a format has gained a version.
//! Those that are there are never replaced.

mod recording;
mod script;

use std::{
    collections::HashMap,
    env, fs,
    mem::discriminant,
    path::{Path, PathBuf},
    process::Command,
    sync::Once,
};

use esker_client::Durability;
use esker_proto::{Frame, Reply};
use serde_json::Value;

use self::recording::{Exchange, Step};
use crate::harness::{Daemon, Run, Wire, esker, read_frame};

/// A way to start on what a release left.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    /// On a data directory that holds everything.
    Alone,
    /// On a store, and the data directory of its writer.
    Writer,
    Follower,
    Successor,
}

/// Recorded requests and files name stores, so their URLs must not depend on where a test runs.
const STORE: &str = "--store file:///proc/self/cwd/store";

impl Role {
    const ALL: [Self; 4] = [Self::Alone, Self::Writer, Self::Follower, Self::Successor];

    fn flags(self) -> String {
        let own = match self {
            Self::Alone => String::new(),
            Self::Writer => STORE.into(),
            Self::Follower => format!("{STORE} --follow"),
            Self::Successor => format!("{STORE} --take-over"),
        };
        format!("--config esker.toml {own}")
    }

    fn archive(self, release: &Path) -> PathBuf {
        release.join(if self == Self::Alone { "alone.tar.gz" } else { "shared.tar.gz" })
    }

    fn steps(self, release: &Path) -> PathBuf {
        release.join(format!("{self:?}.jsonl").to_lowercase())
    }

    fn unpack(self, release: &Path) -> Daemon {
        let daemon = Daemon::stopped();
        tar(&daemon, "-xmzf", &self.archive(release), &[]);
        if matches!(self, Self::Follower | Self::Successor) {
            fs::remove_dir_all(daemon.path("data")).unwrap();
        }
        daemon
    }

    fn start(self, release: &Path) -> Daemon {
        let mut daemon = self.unpack(release);
        daemon.resume(&self.flags());
        daemon
    }
}

fn tar(daemon: &Daemon, mode: &str, archive: &Path, members: &[&str]) {
    let mut tar = Command::new("tar");
    tar.arg(mode).arg(archive).args(["--owner=0", "--group=0"]).args(members);
    Run::of(tar.current_dir(daemon.path("")), "").ok();
}

fn recordings() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/releases")
}

fn releases() -> Vec<PathBuf> {
    static RECORDING: Once = Once::new();
    if let Ok(name) = env::var("ESKER_RECORD") {
        RECORDING.call_once(|| recording::record(&recordings().join(name)));
    }
    let found: Vec<_> = fs::read_dir(recordings()).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!found.is_empty());
    found
}

fn read_steps(release: &Path, role: Role) -> Vec<Step> {
    let lines = fs::read_to_string(role.steps(release)).unwrap();
    let steps: Vec<Step> = lines.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert!(!steps.is_empty());
    steps
}

/// Objects may have gained members. Unless `is_exact`, only the types of values are compared.
fn covers(now: &Value, then: &Value, is_exact: bool) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => then
            .iter()
            .all(|(name, then)| now.get(name).is_some_and(|now| covers(now, then, is_exact))),
        (Value::Array(now), Value::Array(then)) => {
            (now.len() == then.len() || !is_exact)
                && now.iter().zip(then).all(|(now, then)| covers(now, then, is_exact))
        }
        _ => now == then || !is_exact && discriminant(now) == discriminant(then),
    }
}

/// The ids that the daemon draws at random, as it drew them then and now.
#[derive(Default)]
struct Aliases(Vec<[Vec<u8>; 2]>);

impl Aliases {
    /// A load's id has 53 bits. One in 32 is sent in fewer bytes, and must be recorded again.
    fn learn(&mut self, now: &Value, then: &Value) {
        let spell = |reply: &Value| match (reply["load"].as_u64(), reply["id"].as_str()) {
            (Some(load), _) => Some(load.to_le_bytes()[..7].to_vec()),
            (_, id) => id.map(Vec::from),
        };
        let pair = spell(then).zip(spell(now)).filter(|(then, now)| then != now);
        self.0.extend(pair.map(<[_; 2]>::from));
    }

    fn translate(&self, mut request: Vec<u8>) -> Vec<u8> {
        for [then, now] in &self.0 {
            if let Some(start) = memchr::memmem::find(&request, then) {
                request[start..][..now.len()].copy_from_slice(now);
            }
        }
        request
    }
}

fn decode(frame: &[u8]) -> Reply<'_> {
    Reply::decode(Frame::first(frame).unwrap().unwrap()).unwrap()
}

fn replay_frames(daemon: &Daemon, step: Step, aliases: &mut Aliases) {
    let mut wires = HashMap::new();
    for Exchange { connection, request, reply } in step.exchanges {
        let wire = wires.entry(connection).or_insert_with(|| Wire::connect(daemon));
        wire.send(&aliases.translate(request.0));
        let answer = read_frame(&wire.0).unwrap();
        let (mut now, then) = (decode(&answer), decode(&reply.0));
        // A client skips the fields that its release did not have.
        if let (Reply::Rows { extras, .. }, Reply::Rows { extras: had, .. }) = (&mut now, &then) {
            extras.details = had.details.and(extras.details);
            extras.has_fields &= had.has_fields;
        }
        let agrees = match (&now, &then) {
            (Reply::Hello { version, .. }, Reply::Hello { version: was, .. }) => version == was,
            (Reply::Error(now), Reply::Error(then)) => now.code() == then.code(),
            (Reply::Json(now), Reply::Json(then)) => {
                let [now, then] = [now, then].map(|it| serde_json::from_slice(it).unwrap());
                aliases.learn(&now, &then);
                assert!(covers(&now, &then, false), "{}: {then} has become {now}", step.command);
                true
            }
            _ if step.is_exact => now == then,
            _ => discriminant(&now) == discriminant(&then),
        };
        assert!(agrees, "{}: {then:?} has become {now:?}", step.command);
    }
}

fn check_frames(role: Role) {
    for release in releases() {
        let (daemon, aliases) = (role.start(&release), &mut Aliases::default());
        for step in read_steps(&release, role) {
            replay_frames(&daemon, step, aliases);
        }
    }
}

#[test]
fn a_data_directory_answers_the_frames_of_its_release() {
    check_frames(Role::Alone);
}

#[test]
fn a_writer_goes_on_with_its_store() {
    check_frames(Role::Writer);
}

#[test]
fn a_store_can_be_followed() {
    check_frames(Role::Follower);
}

#[test]
fn a_store_can_be_taken_over() {
    check_frames(Role::Successor);
}

#[test]
fn the_collections_of_a_store_of_format_1_become_remote_until_they_are_altered() {
    let mut daemon = Role::Writer.start(&recordings().join("0.1.0"));
    let durabilities = |daemon: &Daemon| {
        let names = daemon.run("list").ok().lines();
        let of = |it: &Value| daemon.status(it["name"].as_str().unwrap()).durability;
        names.iter().map(of).collect::<Vec<_>>()
    };
    assert!(durabilities(&daemon).iter().all(|&it| it == Durability::Remote));
    daemon.run("alter c --durability local").ok();
    daemon.crash_and_resume(&Role::Writer.flags());
    assert_eq!(daemon.status("c").durability, Durability::Local);
}

#[test]
fn a_backup_of_format_1_is_listed_and_outlasts_the_next() {
    const URL: &str = "file:///proc/self/cwd/backup";
    let daemon = Role::Alone.start(&recordings().join("0.1.0"));
    let listed = || daemon.run(&format!("backups c --from {URL}")).ok().lines();
    let restored = |name: &str| {
        let restore = format!("restore {name} --original c --from {URL} --backup 1");
        let views = daemon.run(&restore).json()["views"].as_array().unwrap().len();
        (views, daemon.run(&format!("export {name}")).ok().lines())
    };
    let (first, before) = (listed(), restored("before"));
    assert!(first.len() == 1 && before.0 == 3 && !before.1.is_empty());

    daemon.run("delete c --prefix `` --yes").ok();
    daemon.run("compact c --horizon now --yes").ok();
    assert_eq!(daemon.run(&format!("backup c --to {URL}")).json()["backup"], "2");
    assert_eq!((&listed()[0], restored("after")), (&first[0], before));
}

#[test]
fn commands_print_what_they_printed() {
    for release in releases() {
        let daemon = Role::Alone.start(&release);
        for Step { command, is_exact, printed, .. } in read_steps(&release, Role::Alone) {
            let now = recording::printed(&daemon.run(&command));
            assert!(covers(&now, &printed, is_exact), "{command}: {printed} has become {now}");
        }
    }
}

#[test]
fn every_file_passes_verification() {
    let backup = "--store file:///proc/self/cwd/backup";
    for release in releases() {
        for (role, place) in
            [(Role::Alone, "--data data"), (Role::Alone, backup), (Role::Writer, STORE)]
        {
            let files = role.unpack(&release);
            let mut verify = esker(&format!("verify {place}"));
            let report = Run::of(verify.current_dir(files.path("")), "").json();
            assert!(report["sets"].as_u64() > Some(0), "{report}");
        }
    }
}
