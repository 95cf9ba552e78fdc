//! Three standbys, and clients that follow their writer.

use std::{
    fs,
    net::TcpListener,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread,
};

use esker_client::{
    Address, Batch, CollectionOptions, CrdtOp, Options, Role, Row, blocking::Client,
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{
    API, Cluster, Conversation, Daemon, Run, Store, esker, eventually, files_under, noise,
};

/// No test waits for this one to lapse.
const ENDLESS: &str = "--set store.lease=1h";
const BRIEF: &str = "--set store.lease=500ms";

fn start(flags: &str) -> Cluster {
    let cluster = Cluster::start(Store::directory(), flags);
    cluster.run("create c").ok();
    cluster
}

fn value_of(counter: &Row) -> u64 {
    serde_json::from_slice::<Value>(&counter.body).unwrap()["counter"].as_u64().unwrap()
}

fn holds(daemon: &Daemon, folder: &str, bytes: &[u8]) -> bool {
    let has = |file| fs::read(file).is_ok_and(|it| it.windows(bytes.len()).any(|it| it == bytes));
    files_under(&daemon.path(folder)).into_iter().any(has)
}

#[test]
fn one_writes_and_the_others_name_it() {
    let cluster = start(&format!("{ENDLESS} --http 127.0.0.1:0"));
    cluster.run("put c k v").ok();
    for (index, daemon) in cluster.daemons.iter().enumerate() {
        let (store, role) =
            (&daemon.run("status").json()["store"], ["writer", "follower"][index.min(1)]);
        assert_eq!(
            (&store["role"], &store["writer"]),
            (&json!(role), &json!(cluster.addresses[0]))
        );
        assert_eq!(daemon.http("/health/ready", &[]).0, 200);
        assert_eq!(daemon.http("/health/writer", &[]).0, if index == 0 { 200 } else { 503 });
        assert_eq!(daemon.metrics().get("esker_store_holds_lease"), f64::from(index == 0));
        assert_eq!(daemon.documents(), "k v");
    }
    cluster.daemons[1].run("put c k w").fails("read-only", &cluster.addresses[0]);
}

#[test]
fn a_client_goes_only_to_the_addresses_that_it_was_given() {
    let cluster = start(ENDLESS);
    let followers = cluster.addresses[1..].join(",");
    let run = |line: &str| Run::of(&mut esker(&format!("{line} --server {followers}")), "");
    run("put c k v --retry-for 200ms").fails("unavailable", "found no writer");
    assert_eq!(run("count c").json()["count"], 0);

    assert_eq!(cluster.run("status").json()["store"]["role"], "writer");
    assert_eq!(cluster.run("status --spread-reads").json()["store"]["role"], "follower");
    cluster.run("put c k v --spread-reads").ok();
    assert_eq!(cluster.run("count c --spread-reads").json()["count"], 1);
}

#[test]
fn an_address_that_never_answers_does_not_hide_the_writer() {
    let (cluster, mute) = (start(ENDLESS), TcpListener::bind("127.0.0.1:0").unwrap());
    let servers = [mute.local_addr().unwrap().to_string(), cluster.addresses[0].clone()];
    let client = Client::new(Options::default().servers(servers.map(Address::Tcp)));
    client.collection("c").unwrap().put("k", "v").unwrap();
}

#[test]
fn a_rolling_restart_waits_for_no_lease_and_fails_no_request() {
    let mut cluster = start(ENDLESS);
    let (options, is_over, done) = (cluster.options(), AtomicBool::new(false), AtomicU64::new(0));
    let repeat = |step: &mut dyn FnMut(u64)| {
        (0..).take_while(|_| !is_over.load(Relaxed)).map(step).count() as u64
    };
    let (increments, created) = thread::scope(|scope| {
        let mut collection = Client::new(options.clone()).collection("c").unwrap();
        let (client, done) = (Client::new(options.clone()), &done);
        let mut reader = Client::new(options.spread_reads(true)).collection("c").unwrap();
        let counting = scope.spawn(move || {
            repeat(&mut |_| {
                let mut batch = Batch::new();
                batch.crdt("n", &CrdtOp::Increment(1));
                collection.write(&batch).unwrap();
                done.fetch_add(1, Relaxed);
            })
        });
        scope.spawn(move || {
            repeat(&mut |_| {
                let (least, row) = (done.load(Relaxed), reader.get("n").unwrap());
                assert!(row.as_ref().map_or(0, value_of) >= least);
            })
        });
        let creating = scope.spawn(move || {
            repeat(&mut |number| {
                client
                    .collection(&format!("c{number}"))
                    .unwrap()
                    .create(CollectionOptions::default())
                    .unwrap();
                thread::sleep(std::time::Duration::from_millis(50));
            })
        });
        for _ in 0..3 {
            let (writer, before) = (cluster.writer(), done.load(Relaxed));
            eventually("it counted on", || done.load(Relaxed) > before || counting.is_finished());
            cluster.strike(writer, Signal::TERM);
            assert_ne!(cluster.writer(), writer);
            cluster.revive(writer);
        }
        is_over.store(true, Relaxed);
        (counting.join().unwrap(), creating.join().unwrap())
    });
    assert_eq!(
        value_of(&cluster.daemons[0].collection("c").get("n").unwrap().unwrap()),
        increments
    );
    assert_eq!(cluster.run("list").ok().lines().len() as u64, created + 1);
}

#[test]
fn a_paused_writer_is_replaced_in_place_and_then_follows() {
    let mut cluster = start(BRIEF);
    let pids = |cluster: &Cluster| {
        cluster
            .daemons
            .each_ref()
            .map(|it| it.proc_file("stat").split(' ').next().unwrap().to_owned())
    };
    let (before, old) = (pids(&cluster), cluster.writer());
    let mut direct = cluster.daemons[old].collection("c");
    let mut collection = Client::new(cluster.options()).collection("c").unwrap();
    collection.put("k", "old secret").unwrap();
    assert_eq!(direct.get("k").unwrap().unwrap().body, b"old secret");

    cluster.strike(old, Signal::STOP);
    collection.put("k", "new").unwrap();
    cluster.revive(old);
    assert!(direct.get("k").ok().is_none_or(|row| row.unwrap().body == b"new"));
    eventually("it followed", || cluster.status(old).is_some_and(|it| it.role == Role::Follower));
    assert_eq!(cluster.daemons[old].documents(), "k new");
    assert_eq!(pids(&cluster), before);
    eventually("its log was deleted", || !holds(&cluster.daemons[old], "data", b"old secret"));
}

#[test]
fn a_standby_has_the_files_of_the_writer_before_it_is_asked_and_loses_what_is_erased() {
    let cluster = start("--set store.lease=2s");
    let (mut collection, secret) =
        (Client::new(cluster.options()).collection("c").unwrap(), noise(1, 300));
    collection.put("gone", secret.clone()).unwrap();
    collection.put("kept", noise(2, 300)).unwrap();
    collection.flush().unwrap();
    let standby = &cluster.daemons[(cluster.writer() + 1) % 3];
    eventually("it had the set", || holds(standby, "data/cache", &secret));
    assert_eq!(standby.client().status().unwrap().open_collections, 0);
    cluster.run("erase c gone --yes").ok();
    eventually("it lost the row", || !holds(standby, "data", &secret));
    eventually("it had the new set", || holds(standby, "data/cache", &noise(2, 300)));
}

#[test]
fn a_feed_and_an_import_carry_on() {
    let mut cluster = start(BRIEF);
    let mut feed = Conversation::start(&mut cluster.command("changes c --follow"));
    let mut import =
        Conversation::start(&mut cluster.command("import c - --format jsonl --key id"));
    for (id, signal) in [Signal::KILL, Signal::STOP, Signal::TERM].into_iter().enumerate() {
        let writer = cluster.writer();
        import.say(&json!({"id": format!("before {id}")}).to_string());
        assert_eq!(feed.hear()["ops"][0]["put"], format!("before {id}"));
        cluster.strike(writer, signal);
        import.say(&json!({"id": format!("after {id}")}).to_string());
        assert_eq!(feed.hear()["ops"][0]["put"], format!("after {id}"));
        cluster.revive(writer);
    }
    assert_eq!(import.end().json()["imported"], 6);
    feed.kill();
}

#[test]
fn a_bulk_import_of_a_file_carries_on() {
    let mut cluster = start(BRIEF);
    let line = |id| format!("{}\n", json!({"id": format!("{id}"), "text": "x".repeat(1000)}));
    fs::write(cluster.store.dir.path().join("in.jsonl"), String::from_iter((0..9000).map(line)))
        .unwrap();
    for lane in ["batch", "replace"] {
        let writer = cluster.writer();
        let import = Conversation::start(
            &mut cluster.command(&format!("import c in.jsonl --key id --lane {lane}")),
        );
        let mut client = cluster.daemons[writer].client();
        eventually("a chunk was staged", || {
            let names = client.list().unwrap().into_iter().map(|it| it.name.with_id(it.id));
            let pending = client.collection("c").unwrap().alias().unwrap().importing;
            let names = names.map(|it| it.to_string()).chain(pending.map(|id| format!("c@{id}")));
            names
                .into_iter()
                .any(|it| cluster.daemons[writer].status(&it).loads.iter().any(|it| it.chunks > 0))
        });
        cluster.strike(writer, Signal::KILL);
        assert_eq!(import.end().json()["imported"], 9000);
        assert_eq!(cluster.run("count c").json()["count"], 9000);
        cluster.revive(writer);
    }
}

#[test]
fn over_http_a_follower_names_the_writer_and_takes_writes_once_it_is_promoted() {
    let mut cluster = start(&format!("{ENDLESS} {API}"));
    let put = |daemon: &Daemon| daemon.api().post("PUT c/documents/k", json!({"text": "v"}));
    let refusal = put(&cluster.daemons[1]);
    refusal.fails(409, "read-only", &cluster.addresses[0]);
    assert_eq!(refusal.header("esker-writer"), Some(&*cluster.addresses[0]));
    cluster.strike(0, Signal::TERM);
    put(&cluster.daemons[cluster.writer()]).commit_ts();
}

#[test]
fn flags_that_cannot_work_are_refused() {
    let (store, daemon) = (Store::directory(), Daemon::stopped());
    for (flags, why) in [
        ("--standby", "needs --advertise"),
        ("--standby --advertise nowhere", "HOST:PORT"),
        ("--standby --advertise 127.0.0.1:7420 --set store.follow=true", "follows by itself"),
    ] {
        Run::of(&mut store.reach(daemon.serve(&format!("--check {flags}"))), "")
            .fails("invalid-argument", why);
    }
    Run::of(&mut daemon.serve("--check --standby"), "").fails("invalid-argument", "need --store");
}
