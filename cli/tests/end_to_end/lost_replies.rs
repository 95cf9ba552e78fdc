//! Whatever is lost on the way, each write takes effect once, and no call outlasts its deadline.

use std::{
    io::Write,
    os::unix::net::{UnixListener, UnixStream},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread,
    time::Duration,
};

use esker_client::{
    Ack, Address, Batch, CrdtOp, ErrorCode, Options, Pending, Result, asynchronous, blocking,
};
use esker_proto::{Command, Frame, Request};
use rustix::process::Signal;

use crate::harness::{Daemon, PATIENCE, eventually, read_frame};

/// Relays to the daemon while `client` runs. In place of the first reply to a write it calls
/// `meanwhile`, and cuts the connection.
fn with_a_lost_reply<T: Send>(
    daemon: &mut Daemon,
    meanwhile: impl FnOnce(&mut Daemon),
    client: impl FnOnce(Options) -> T + Send,
) -> T {
    let (path, socket) = (daemon.path("relay"), daemon.path("socket"));
    let listener = UnixListener::bind(&path).unwrap();
    let (lost, was_lost) = std::sync::mpsc::sync_channel(0);
    thread::spawn(move || {
        for mut client in listener.incoming().map(std::io::Result::unwrap) {
            let (mut server, lost) = (UnixStream::connect(&socket).unwrap(), lost.clone());
            thread::spawn(move || {
                while let Ok(request) = read_frame(&client) {
                    server.write_all(&request).unwrap();
                    let reply = read_frame(&server).unwrap();
                    let request = Request::decode(Frame::first(&request).unwrap().unwrap());
                    let is_write = matches!(
                        request.unwrap().command,
                        Command::Write { .. } | Command::PublishLoad { .. }
                    );
                    // The second send fails once `meanwhile` has run.
                    if is_write && lost.send(()).is_ok() {
                        let _ = lost.send(());
                        return;
                    }
                    client.write_all(&reply).unwrap();
                }
            });
        }
    });
    let options = Options::default().server(Address::Unix(path.clone())).reconnect_for(PATIENCE);
    let outcome = thread::scope(|scope| {
        let client = scope.spawn(|| client(options));
        was_lost.recv_timeout(PATIENCE).unwrap();
        meanwhile(daemon);
        drop(was_lost);
        client.join().unwrap()
    });
    std::fs::remove_file(path).unwrap();
    outcome
}

fn collection(options: Options) -> blocking::Collection {
    blocking::Client::new(options).collection("c").unwrap()
}

fn increment() -> Batch {
    let mut batch = Batch::new();
    batch.crdt("n", &CrdtOp::Increment(1));
    batch
}

fn restart(daemon: &mut Daemon, signal: Signal) {
    daemon.stop(signal);
    daemon.resume("");
}

#[test]
fn a_conditional_write_gets_its_own_answer_whatever_happened_meanwhile() {
    let mut daemon = Daemon::start("");
    for (key, signal) in [("a", None), ("b", Some(Signal::TERM)), ("c", Some(Signal::KILL))] {
        let mut batch = increment();
        batch.put(key, "mine").if_absent();
        let meanwhile = |daemon: &mut Daemon| signal.into_iter().for_each(|it| restart(daemon, it));
        let ack = with_a_lost_reply(&mut daemon, meanwhile, |it| collection(it).write(&batch));
        let stored = daemon.collection("c").get(key).unwrap().unwrap();
        assert_eq!(ack.map(|it| (it.commit_ts, it.duplicate)), Ok((stored.commit_ts, false)));
    }
    assert_eq!(daemon.run("get c n").json()["value"]["counter"], 3);
}

#[test]
fn the_asynchronous_client_does_the_same() {
    let mut daemon = Daemon::start("");
    let write = |options| {
        let mut collection = asynchronous::Client::new(options).collection("c").unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.unwrap().block_on(collection.write(&increment()))
    };
    with_a_lost_reply(&mut daemon, |_| (), write).unwrap();
    assert_eq!(daemon.documents(), r#"n {"counter":1}"#);
}

#[test]
fn a_writer_that_has_taken_over_knows_the_answer() {
    let store = tempfile::tempdir().unwrap();
    let flags = format!("--store file://{}", store.path().display());
    let mut daemon = Daemon::start(&flags);
    let take_over = |daemon: &mut Daemon| {
        daemon.stop(Signal::KILL);
        std::fs::remove_dir_all(daemon.path("data")).unwrap();
        daemon.resume(&format!("{flags} --take-over"));
    };
    with_a_lost_reply(&mut daemon, take_over, |it| collection(it).write(&increment())).unwrap();
    assert_eq!(daemon.documents(), r#"n {"counter":1}"#);
}

#[test]
fn a_grant_on_a_prefix_is_enough() {
    let mut daemon = Daemon::start("");
    let added = daemon.run("token add t --grant write:c:n --file tokens.toml").json();
    daemon.stop(Signal::TERM);
    daemon.resume("--set access.tokens=tokens.toml");
    let write = |options: Options| {
        let mut collection = collection(options.token(added["token"].as_str().unwrap()));
        let ack = collection.write(&increment());
        (ack.map(drop), collection.get("other").map_err(|error| error.code()))
    };
    let answers = with_a_lost_reply(&mut daemon, |_| (), write);
    assert_eq!(answers, (Ok(()), Err(ErrorCode::PermissionDenied)));
    assert_eq!(daemon.documents(), r#"n {"counter":1}"#);
}

#[test]
fn a_write_is_not_applied_again_to_a_copy_that_has_taken_the_name() {
    let mut daemon = Daemon::start("");
    let replace = |daemon: &mut Daemon| {
        let export = daemon.run("export c").ok();
        daemon.pipe("import c - --format rows --lane replace", export.stdout()).ok();
    };
    let answer = with_a_lost_reply(&mut daemon, replace, |it| collection(it).write(&increment()));
    assert_eq!(answer.unwrap_err().code(), ErrorCode::OutcomeUnknown);
    assert_eq!(daemon.documents(), r#"n {"counter":1}"#);
}

#[test]
fn a_load_that_was_published_before_a_crash_says_so() {
    let mut daemon = Daemon::start("");
    let load = |options| {
        let (mut load, mut chunk) = (collection(options).begin_load()?, Batch::new());
        chunk.put("k", "v");
        load.add(chunk)?;
        load.publish()
    };
    let ack = with_a_lost_reply(&mut daemon, |it| restart(it, Signal::KILL), load).unwrap();
    assert_eq!(daemon.collection("c").get("k").unwrap().unwrap().commit_ts, ack.commit_ts);
}

#[test]
fn writers_see_a_restart_only_as_a_delay() {
    let mut daemon = Daemon::start("");
    let (acks, is_over) = ([(); 3].map(|()| AtomicU64::new(0)), AtomicBool::new(false));
    let options = daemon.options().reconnect_for(PATIENCE);
    let mut command = daemon.command("increment c n --retry-for 60s");
    let repeat = |acks: &AtomicU64, write: &mut dyn FnMut() -> u64| {
        while !is_over.load(Relaxed) {
            acks.fetch_add(write(), Relaxed);
        }
    };
    let pipeline = |start: fn(&mut blocking::Collection, &Batch) -> _, acks| {
        let mut collection = collection(options.clone());
        repeat(acks, &mut || {
            let sent: [Result<Pending<Ack>>; 20] =
                [(); 20].map(|()| start(&mut collection, &increment()));
            let acks = sent.map(|it| collection.wait(it.unwrap()).unwrap().commit_ts);
            assert!(acks.is_sorted_by(|a, b| a < b), "{acks:?}");
            20
        });
    };
    thread::scope(|scope| {
        let writers = [
            scope.spawn(|| pipeline(blocking::Collection::start_write, &acks[0])),
            scope.spawn(|| pipeline(blocking::Collection::start_chained, &acks[1])),
            scope.spawn(|| {
                repeat(&acks[2], &mut || {
                    let output = command.output().unwrap();
                    assert!(output.status.success(), "{output:?}");
                    1
                })
            }),
        ];
        for signal in [Signal::TERM, Signal::KILL].repeat(2) {
            let before = acks.each_ref().map(|it| it.load(Relaxed));
            let went_on =
                |at: usize| acks[at].load(Relaxed) > before[at] || writers[at].is_finished();
            eventually("all went on", || (0..3).all(went_on));
            restart(&mut daemon, signal);
        }
        is_over.store(true, Relaxed);
    });
    let acknowledged: u64 = acks.iter().map(|it| it.load(Relaxed)).sum();
    assert_eq!(daemon.run("get c n").json()["value"]["counter"], acknowledged);
}

#[test]
fn no_call_waits_for_a_frozen_daemon_for_ever() {
    let (daemon, second) = (Daemon::start(""), Duration::from_secs(1));
    let options = daemon.options().timeout(second).reconnect_for(second);
    let [mut reader, mut writer, mut flusher] = [(); 3].map(|()| {
        let mut collection = collection(options.clone());
        eventually("it connected", || collection.get("k").is_ok());
        collection
    });
    daemon.signal(Signal::STOP);
    eventually("it froze", || daemon.proc_file("stat").contains(") T "));
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(reader.get("k").unwrap_err().code(), ErrorCode::Timeout));
        scope.spawn(|| assert_eq!(flusher.flush().unwrap_err().code(), ErrorCode::Timeout));
        scope.spawn(|| daemon.run("get c k --timeout 1s").fails("timeout", "no answer"));
        scope.spawn(|| daemon.run("put c k v --timeout 1s --retry-for 1s").fails("timeout", ""));
        assert_eq!(writer.put("sent", "").unwrap_err().code(), ErrorCode::OutcomeUnknown);
    });
    daemon.signal(Signal::CONT);
    eventually("it answered again", || reader.get("k") == Ok(None));
}
