//! Connections that only read are served by other cores than the owner of their collection.

use std::{fs, time::Duration};

use esker_client::{Batch, ErrorCode, Read, Scan, Search, blocking::Collection};
use esker_model::{Op, ReadOptions};
use esker_proto::{Command, VERSION};

use crate::harness::{Daemon, Wire, frame, frame_for};

fn start(flags: &str) -> Daemon {
    Daemon::with_schema(&format!("--cores 2 {flags}"), "--field n:int --vector 2")
}

/// The first takes the seat on the owner's core, so the second has moved to the other.
fn readers(daemon: &Daemon) -> [Collection; 2] {
    [(); 2].map(|()| {
        let mut reader = daemon.collection("c");
        (0..40).for_each(|_| _ = reader.get("absent").unwrap());
        reader
    })
}

/// How often each core's thread has gone to sleep: the owner's, and the other's.
fn sleeps(daemon: &Daemon) -> [u64; 2] {
    let tasks = format!("/proc/{}/task", daemon.run("status").json()["pid"]);
    let statuses = fs::read_dir(tasks).unwrap().map(|it| it.unwrap().path().join("status"));
    let statuses = Vec::from_iter(statuses.filter_map(|it| fs::read_to_string(it).ok()));
    let owner = daemon.status("c").core;
    [owner, 1 - owner].map(|core| {
        let name = format!("Name:\tesker-core-{core}\n");
        let lines = statuses.iter().find(|it| it.starts_with(&name)).unwrap().lines();
        let switches = lines.filter_map(|it| it.split_once("ctxt_switches:\t"));
        switches.map(|it| it.1.parse::<u64>().unwrap()).sum()
    })
}

fn put(collection: &mut Collection, key: &str, n: usize) {
    let mut batch = Batch::new();
    batch.put(key, format!(r#"{{"n":{n}}}"#)).vector(&[1.0, n as f32]);
    collection.write(&batch).unwrap();
}

#[test]
fn the_owner_is_not_woken_for_a_visitors_reads() {
    let daemon = start("");
    daemon.commit(
        (0..5000).map(
            |n| serde_json::json!({"put": n.to_string(), "value": {"n": n}, "vector": [1, n]}),
        ),
    );
    let [mut owners, mut visitor] = readers(&daemon);
    let searches =
        [Scan::all().filter("n < 7"), Search::new().vector([1.0, 2.0]).exact(true).into()];
    let pages = searches.clone().map(|it| owners.scan(it, Read::latest()).unwrap().rows);

    let before = sleeps(&daemon);
    for n in 0..2000 {
        assert_eq!(
            visitor.get(n.to_string()).unwrap().unwrap().body,
            format!(r#"{{"n":{n}}}"#).as_bytes()
        );
        if n % 100 == 0 {
            assert_eq!(
                searches.clone().map(|it| visitor.scan(it, Read::latest()).unwrap().rows),
                pages
            );
        }
    }
    let after = sleeps(&daemon);
    assert!(2 * (after[0] - before[0]) < after[1] - before[1], "{before:?} {after:?}");
}

#[test]
fn a_visitor_sees_each_change_once_it_is_acknowledged() {
    let daemon = start("--set flush.bytes=8KiB");
    let (mut writer, [_seated, mut visitor]) = (daemon.collection("c"), readers(&daemon));
    let mut keys = |filter: &str| {
        let page =
            visitor.scan(Scan::all().filter(filter), Read::latest()).map_err(|it| it.code())?;
        Ok(Vec::from_iter(page.rows.into_iter().map(|it| String::from_utf8(it.key).unwrap())))
    };
    for n in 0..300 {
        put(&mut writer, "k", n);
        assert_eq!(keys(&format!("n = {n}")), Ok(vec!["k".into()]));
    }
    daemon.run(r#"put c brief {"n":-1} --ttl 200ms"#).json();
    std::thread::sleep(Duration::from_millis(250));
    assert_eq!(keys("n < 0"), Ok(vec![]));

    daemon.run("erase c k --yes").json();
    assert_eq!(keys("n > 0"), Ok(vec![]));
    daemon
        .pipe("import c - --format jsonl --key id --lane replace", r#"{"id":"new","n":1}"#)
        .json();
    assert_eq!(keys("n > 0"), Ok(vec!["new".into()]));
    daemon.run("drop c --yes").json();
    assert_eq!(keys("n > 0"), Err(ErrorCode::CollectionNotFound));
}

#[test]
fn no_request_is_lost_when_a_connection_moves_away_and_back() {
    let daemon = start("");
    let (_seated, mut wire) = (readers(&daemon).into_iter().next(), Wire::connect(&daemon));
    let get =
        |id| frame(id, Command::Get { keys: vec![&b"k"[..]].into(), read: ReadOptions::default() });
    let put = |id, after| {
        let ops = vec![Op::put(b"k", br#"{"n":1}"#)].into();
        frame(id, Command::Write { ops, provenance: None, after, until_visible: false })
    };
    let hello = Command::Hello { oldest: VERSION, newest: VERSION, token: None };
    let frames = [frame_for(Some("c"), 1, hello)].into_iter().chain((2..500).map(get));
    let frames = frames.chain([put(500, None), get(501), put(502, Some(500))]);
    wire.send(&frames.flatten().collect::<Vec<_>>());
    let mut outcomes = Vec::from_iter((1..=502).map(|_| wire.outcome()));
    outcomes.sort_by_key(|it| it.0);
    assert_eq!(outcomes, Vec::from_iter((1..=502).map(|id| (id, None))));
}
