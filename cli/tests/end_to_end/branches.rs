//! Collections that share the files of another.

use std::{collections::BTreeMap, os::unix::fs::MetadataExt, path::Path};

use esker_client::Batch;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Daemon, Store, eventually, files_under, keys_of, noise};

/// A file with several names counts once.
fn disk_bytes(dir: &Path) -> u64 {
    let files = files_under(dir).into_iter().filter_map(|file| file.metadata().ok());
    BTreeMap::from_iter(files.map(|it| (it.ino(), it.len()))).values().sum()
}

fn fill(daemon: &Daemon) {
    let mut batch = Batch::new();
    (0..2000).for_each(|n| _ = batch.put(format!("k{n:04}"), noise(n, 4000)));
    daemon.collection("c").write(&batch).unwrap();
    daemon.run("flush c").ok();
}

#[test]
fn a_branch_has_the_history_so_far_and_then_its_own() {
    let mut daemon = Daemon::with_schema("", "--field title:text");
    let put = |name: &str, key: &str, title: &str| {
        daemon.run(&format!("put {name} {key} {}", json!({"title": title}))).commit_ts()
    };
    let (first, second) = (put("c", "a", "one"), put("c", "a", "two"));
    put("c", "a", "three");
    put("c", "b", "three");
    daemon.run(&format!("branch c then --at {second}")).ok();
    daemon.run("branch c now").ok();
    daemon.run("branch c now").fails("already-exists", "now");
    put("then", "z", "two");
    put("c", "y", "two");
    daemon.run("alter now --add-field n:int").ok();

    let check = |daemon: &Daemon| {
        let found = |name: &str, flags: &str| {
            keys_of(&daemon.run(&format!("search {name} {flags}")).json())
        };
        assert_eq!(
            [
                found("then", "--text two"),
                found("then", "--text three"),
                found("now", "--text three")
            ],
            ["a z", "", "a b"]
        );
        assert_eq!(found("then", &format!("--text one --as-of {first}")), "a");
        assert_eq!(daemon.run("history then a").json()["revisions"].as_array().unwrap().len(), 2);
        assert_eq!(daemon.run("log then").ok().lines().len(), 3);
    };
    daemon.in_every_place(check);
    assert_eq!(daemon.status("c").fields.len(), 1);
    daemon.run("drop c --yes").ok();
    daemon.crash_and_resume("");
    check(&daemon);
    daemon.run("compact then").ok();
    check(&daemon);
}

#[test]
fn a_branch_copies_no_file() {
    let daemon = Daemon::start("");
    fill(&daemon);
    let before = disk_bytes(&daemon.path("data/store"));
    daemon.run("branch c b").ok();
    assert!(disk_bytes(&daemon.path("data/store")) < before + before / 100);
    daemon.run("drop b --yes").ok();
    assert_eq!(daemon.collection("c").get("k1999").unwrap().unwrap().body, noise(1999, 4000));
}

#[test]
fn in_a_store_the_files_stay_until_no_branch_needs_them() {
    let store = Store::directory();
    let writer = store.serve("");
    writer.run("create c").ok();
    fill(&writer);
    let (dir, before) = (store.dir.path(), disk_bytes(store.dir.path()));
    writer.run("branch c b").ok();
    writer.run("branch b twig").ok();
    assert!(disk_bytes(dir) < before + before / 100);

    let now = writer.run("delete c --prefix k").commit_ts();
    writer.run(&format!("compact c --horizon {now} --yes")).ok();
    for dropped in ["c", "b"] {
        writer.run(&format!("drop {dropped} --yes")).ok();
        store.run("verify").ok();
        let mut follower = store.serve("--follow");
        assert_eq!(
            follower.collection("twig").get("k1999").unwrap().unwrap().body,
            noise(1999, 4000)
        );
        // One that is killed holds its files until it is forgotten.
        follower.stop(Signal::TERM);
    }
    writer.run("drop twig --yes").ok();
    eventually("the files were deleted", || disk_bytes(dir) < before / 100);
}
