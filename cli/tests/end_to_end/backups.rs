//! `backup`, `restore` and `verify`, for a daemon that has no shared store.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Daemon, files_under, keys_of, text};

fn url(daemon: &Daemon) -> String {
    format!("file://{}", daemon.path("backup").display())
}

#[test]
fn a_restore_swaps_in_another_collection_until_it_is_undone() {
    let daemon = Daemon::with_schema("", "--field t:text");
    let put = |key: &str| daemon.commit([json!({"put": key, "value": {"t": "word"}})]);
    let (first, backup) = (put("a"), url(&daemon));
    let last = put("b");
    let report = daemon.run(&format!("backup c --to {backup}")).json();
    assert_eq!((text(&report["end_ts"]), &report["copied_sets"]), (last, &json!(1)));
    put("c");
    let token = text(&daemon.run("scan c --limit 1").json()["continuation"]);

    daemon.run(&format!("restore c --from {backup}")).ok();
    daemon.run(&format!("scan c --continue {token}")).fails("invalid-token", "another collection");
    assert_eq!(keys_of(&daemon.run("search c --text word").json()), "a b");
    daemon.run("alias undo c").ok();
    assert_eq!(keys_of(&daemon.run(&format!("scan c --continue {token}")).json()), "b c");

    daemon.run(&format!("restore early --original c --from {backup} --at {first}")).ok();
    assert_eq!(keys_of(&daemon.run("search early --text word").json()), "a");
    assert_eq!(keys_of(&daemon.run(&format!("scan c --store {backup}")).json()), "a b");
    daemon.run(&format!("restore other --from {backup}")).fails("collection-not-found", &backup);
    daemon
        .run(&format!("restore c --from {backup} --at now"))
        .fails("invalid-argument", "the backup ends at");
}

#[test]
fn verify_finds_damage_in_a_backup_and_in_a_data_directory() {
    let mut daemon = Daemon::start("");
    daemon.run("put c flushed needle-in-a-set").ok();
    daemon.run(&format!("backup c --to {}", url(&daemon))).ok();
    daemon.run("put c logged needle-in-the-wal").ok();
    daemon.run("put c after-it 1").ok();
    daemon.run("verify --data data").fails("in-use", "data");
    daemon.stop(Signal::KILL);

    let in_backup = format!("--store {}", url(&daemon));
    for (flags, dir, needle) in [
        (&*in_backup, "backup", "needle-in-a-set"),
        ("--data data", "data/store", "needle-in-a-set"),
        ("--data data", "data/wal", "needle-in-the-wal"),
    ] {
        let verify = || daemon.run(&format!("verify {flags}"));
        assert_eq!(verify().json()["sets"], 1);
        let holds_it = |file| {
            let bytes = fs::read(&file).unwrap();
            Some((bytes.windows(needle.len()).position(|it| it == needle.as_bytes())?, bytes, file))
        };
        let (offset, sound, file) =
            files_under(&daemon.path(dir)).into_iter().find_map(holds_it).unwrap();
        let mut damaged = sound.clone();
        damaged[offset] ^= 1;
        fs::write(&file, damaged).unwrap();
        verify().fails("corruption", file.file_name().unwrap().to_str().unwrap());
        fs::write(&file, sound).unwrap();
    }
}

#[test]
fn a_later_backup_copies_a_damaged_set_again() {
    let daemon = Daemon::start("");
    daemon.run("put c k v").ok();
    let back_up = |flags| daemon.run(&format!("backup c --to {} {flags}", url(&daemon))).json();
    let verify = || daemon.run(&format!("verify --store {}", url(&daemon)));
    back_up("");
    assert_eq!(back_up("--repair")["copied_sets"], 0);
    let mut files = files_under(&daemon.path("backup")).into_iter();
    let set = files.find(|file| file.extension().is_some_and(|it| it == "set")).unwrap();
    let sound = fs::read(&set).unwrap();
    let flipped = |offset: usize| {
        let mut bytes = sound.clone();
        bytes[offset] ^= 1;
        (bytes, "--repair")
    };
    for (damaged, flags) in [(sound[..100].to_vec(), ""), flipped(40), flipped(sound.len() - 20)] {
        fs::write(&set, damaged).unwrap();
        verify().fails("corruption", ".set");
        assert_eq!(back_up(flags)["copied_sets"], 1);
        verify().ok();
    }
}
