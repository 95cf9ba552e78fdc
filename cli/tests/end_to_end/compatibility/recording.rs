//! Runs the script, and keeps the files that it leaves and the frames that it causes.

use std::{
    fs,
    io::Write,
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    sync::Mutex,
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Role, script, tar};
use crate::harness::{Daemon, Run, Wire, read_frame, text};

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub command: String,
    /// False if the answers depend on the time or on chance.
    pub is_exact: bool,
    pub printed: Value,
    /// In the order of their replies.
    pub exchanges: Vec<Exchange>,
}

#[derive(Serialize, Deserialize)]
pub struct Exchange {
    pub connection: usize,
    pub request: Base64,
    pub reply: Base64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Base64(pub Vec<u8>);

impl From<Base64> for String {
    fn from(bytes: Base64) -> Self {
        BASE64_STANDARD.encode(bytes.0)
    }
}

impl TryFrom<String> for Base64 {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self)
    }
}

/// What a script may rely on.
pub fn printed(run: &Run) -> Value {
    let error = (!run.0.status.success()).then(|| run.remarks().pop().unwrap()["error"].take());
    json!({"status": run.0.status.code(), "error": error, "lines": run.lines()})
}

pub fn record(release: &Path) {
    fs::create_dir_all(release.parent().unwrap()).unwrap();
    fs::create_dir(release).expect("a recording is never replaced");
    for role in Role::ALL {
        if matches!(role, Role::Alone | Role::Writer) {
            fill(release, role);
        }
        let steps = converse(&role.start(release), role);
        let lines = steps.iter().map(|step| serde_json::to_string(step).unwrap() + "\n");
        fs::write(role.steps(release), String::from_iter(lines)).unwrap();
    }
}

fn fill(release: &Path, role: Role) {
    let mut daemon = Daemon::stopped();
    script::save_inputs(&daemon);
    daemon.save("secret", daemon.add_token("reader", "read:c"));
    let bound = daemon.run("token add bound --grant read:shop --where stars=5 --file tokens.toml");
    daemon.save("bound", text(&bound.json()["token"]));
    // Small enough for a set to have row files.
    daemon.resume(&format!("{} --set flush.bytes=512KiB", role.flags()));
    let members = String::from_iter((0..400).map(|n| format!("m{n} ")));
    for line in script::FILLING {
        daemon.run(&line.replace("MEMBERS", &members)).ok();
    }
    daemon.pipe("write c", script::BATCH).ok();
    daemon.pipe("import replica - --format changes", script::COPIES).ok();
    script::SETTLING.iter().for_each(|line| drop(daemon.run(line).ok()));
    // So the logs stay unflushed, and the reader records stay.
    daemon.stop(Signal::KILL);
    let members = ["data", "backup", "esker.toml", "tokens.toml", "secret", "bound", "notes.jsonl"];
    let store = Vec::from_iter((role == Role::Writer).then_some("store"));
    tar(&daemon, "-czf", &role.archive(release), &[&members[..], &store].concat());
}

fn converse(daemon: &Daemon, role: Role) -> Vec<Step> {
    let mut steps = Vec::new();
    for &question in script::QUESTIONS {
        let step = steps.push_mut(overhear(daemon, question, true));
        assert_eq!(step.printed["status"], 0, "{question} gave {}", step.printed);
        let token = &step.printed["lines"][0]["continuation"];
        if token.is_string() {
            let next_page = format!("{question} --continue {}", text(token));
            steps.push(overhear(daemon, &next_page, true));
        }
    }
    for refused in script::REFUSALS {
        let step = steps.push_mut(overhear(daemon, refused, true));
        assert_eq!(step.printed["status"], 1, "{refused} gave {}", step.printed);
    }
    for order in script::ORDERS.iter().filter(|_| role != Role::Follower) {
        let step = steps.push_mut(overhear(daemon, order, false));
        assert_eq!(step.printed["status"], 0, "{order} gave {}", step.printed);
    }
    steps
}

/// Runs a command through a relay.
fn overhear(daemon: &Daemon, command: &str, is_exact: bool) -> Step {
    let exchanges = Mutex::new(Vec::new());
    let relay = |connection, mut client: UnixStream| {
        let mut server = Wire::connect(daemon);
        while let Ok(request) = read_frame(&client) {
            server.send(&request);
            let (request, reply) = (Base64(request), Base64(read_frame(&server.0).unwrap()));
            exchanges.lock().unwrap().push(Exchange { connection, request, reply: reply.clone() });
            client.write_all(&reply.0).unwrap();
        }
    };
    let (open, closed) = (daemon.path("relay"), daemon.path("closed"));
    let listener = UnixListener::bind(&open).unwrap();
    let run = thread::scope(|scope| {
        scope.spawn(|| {
            for (number, client) in listener.incoming().take_while(|_| open.exists()).enumerate() {
                scope.spawn(move || relay(number, client.unwrap()));
            }
        });
        let run = Run::of(daemon.command(command).env("ESKER_SERVER", &open), "");
        // One more connection wakes the listener, which then finds its name gone.
        fs::rename(&open, &closed).unwrap();
        UnixStream::connect(&closed).unwrap();
        run
    });
    let exchanges = exchanges.into_inner().unwrap();
    Step { command: command.into(), is_exact, printed: printed(&run), exchanges }
}
