//! Creating, listing, altering and dropping.

use std::{fs, thread};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Daemon, Run, esker, eventually, files_under, text};

fn names(daemon: &Daemon) -> Vec<String> {
    daemon.run("list").ok().lines().iter().map(|info| text(&info["name"])).collect()
}

#[test]
fn collections_and_their_settings_outlive_a_crash() {
    let mut daemon = Daemon::start("");
    let created = daemon.run("create shop/c --retention forever").json();
    daemon.run("create default/c").fails("already-exists", "default/c");
    assert_eq!(daemon.run("status c").json()["retention"], "1d");
    assert_eq!(daemon.run("alter c --retention 90m").json()["retention"], "90m");
    daemon.run("put shop/c k v").ok();

    daemon.crash_and_resume("");
    assert_eq!(names(&daemon), ["default/c", "shop/c"]);
    assert_eq!(daemon.run("status").json()["collections"], 2);
    assert_eq!(daemon.run("status c").json()["retention"], "90m");
    assert!(daemon.keys("").is_empty());
    let status = daemon.run("status shop/c").json();
    assert_eq!((&status["id"], &status["retention"]), (&created["id"], &json!("forever")));
}

#[test]
fn status_follows_a_flush() {
    let daemon = Daemon::start("");
    let commit_ts = daemon.run("put c k v").commit_ts();
    let status = daemon.run("status c").json();
    assert_eq!(status["safe_ts"], commit_ts);
    assert!(status["delta_bytes"].as_u64() > Some(0) && status["horizon"].is_string());
    let fixed = ["sets", "sources", "applied_ts", "spill_bytes", "retained_bytes"];
    assert_eq!(json!(fixed.map(|member| &status[member])), json!([[], [], {}, 0, 0]));

    let status = daemon.run("flush c").json();
    assert_eq!(status["flushed_ts"], commit_ts);
    assert!(status["sets"][0]["bytes"].as_u64() > Some(0));
}

#[test]
fn a_dropped_collection_is_gone_for_good() {
    let mut daemon = Daemon::start("");
    daemon.run("put c a 1").ok();
    daemon.run("flush c").ok();
    daemon.run("put c b 2").ok();
    daemon.run("drop c").exits(2, "invalid-argument", "--yes");
    assert_eq!(daemon.keys(""), ["a", "b"]);

    assert_eq!(daemon.run("drop c --yes").json(), json!({"dropped": "default/c"}));
    for line in ["get c a", "put c a 1", "status c", "import c -", "drop c --yes"] {
        daemon.run(line).fails("collection-not-found", "default/c");
    }
    eventually("its files went", || daemon.file_sizes().iter().sum::<u64>() < 4096);

    daemon.crash_and_resume("");
    assert!(names(&daemon).is_empty());
    daemon.run("create c").ok();
    assert!(daemon.keys("").is_empty());
}

#[test]
fn many_collections_outlive_a_crash_and_have_files_only_once_they_are_used() {
    let mut daemon = Daemon::start("");
    thread::scope(|scope| {
        for first in 0..4 {
            let daemon = &daemon;
            scope.spawn(move || {
                for number in (first..600).step_by(4) {
                    let mut collection = daemon.collection(&format!("n{number}"));
                    collection.create(Default::default()).unwrap();
                    if number % 3 == 0 {
                        collection.drop_collection().unwrap();
                    }
                }
            });
        }
    });
    daemon.run("create typed --field n:int").ok();
    daemon.run("view create big --source typed --where n>1").ok();
    let before = names(&daemon);
    daemon.crash_and_resume("");
    assert_eq!((names(&daemon), before.len()), (before, 403));
    daemon.run("put n1 k v").ok();
    assert_eq!(daemon.path("data/store/collections").read_dir().unwrap().count(), 3);

    daemon.stop(Signal::TERM);
    let verify = || Run::of(esker("verify --data").arg(daemon.path("data")), "");
    assert_eq!(verify().json()["collections"], 403);
    let run = files_under(&daemon.path("data/store/names")).pop().unwrap();
    fs::remove_file(&run).unwrap();
    assert!(verify().stdout().contains(run.to_str().unwrap()));
    Run::of(&mut daemon.serve(""), "").fails("corruption", run.to_str().unwrap());
}
