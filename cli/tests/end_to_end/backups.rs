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

fn ids(daemon: &Daemon, url: &str) -> Vec<String> {
    let backups = daemon.run(&format!("backups c --from {url}")).ok().lines();
    backups.iter().map(|backup| text(&backup["id"])).collect()
}

#[test]
fn a_backup_after_a_mistake_leaves_the_good_one() {
    let daemon = Daemon::start("");
    let url = url(&daemon);
    let good = daemon.run("put c k precious").commit_ts();
    daemon.run(&format!("backup c --to {url}")).ok();
    daemon.run("delete c k").ok();
    daemon.run("compact c --horizon now --yes").ok();
    let last = daemon.run(&format!("backup c --to {url}")).json();

    let listed = daemon.run(&format!("backups c --from {url}")).ok().lines();
    assert_eq!(
        (text(&listed[0]["snapshot"]), text(&listed[0]["horizon"])),
        (good.clone(), "0".into())
    );
    assert_eq!((&listed[1]["id"], &listed[1]["snapshot"]), (&last["backup"], &last["end_ts"]));
    for (flags, documents) in [
        (String::new(), ""),
        ("--backup 1".into(), "k precious"),
        (format!("--at {good}"), "k precious"),
    ] {
        daemon.run(&format!("restore c --from {url} {flags}")).ok();
        assert_eq!(daemon.documents(), documents, "{flags}");
    }
    daemon.run(&format!("restore c --from {url} --backup 3")).fails("not-found", "no backup 3");
    daemon
        .run(&format!("restore c --from {url} --backup 2 --at {good}"))
        .fails("snapshot-too-old", "");
}

#[test]
fn a_moment_is_restored_from_the_collection_that_had_the_name_then() {
    let (daemon, other) = (Daemon::start(""), Daemon::start(""));
    let url = url(&daemon);
    let at = daemon.run("put c k mine").commit_ts();
    daemon.run(&format!("backup c --to {url}")).ok();
    other.run(&format!("backup c --to {url}")).ok();
    other.run("put c k theirs").ok();
    other.run(&format!("backup c --to {url}")).ok();
    assert_eq!(ids(&daemon, &url), ["1", "2", "3"]);
    other.run(&format!("restore c --from {url} --at {at}")).ok();
    assert_eq!(other.documents(), "k mine");
}

#[test]
fn a_backup_covers_the_quiet_time_before_it() {
    let daemon = Daemon::start("");
    let url = url(&daemon);
    daemon.run("put c k v").ok();
    let quiet = jiff::Timestamp::now();
    daemon.run(&format!("backup c --to {url}")).ok();
    let restore = |at| daemon.run(&format!("restore c --from {url} --at {at}"));
    restore(jiff::Timestamp::now()).fails("invalid-argument", "the backup ends at");
    restore(quiet).ok();
    assert_eq!(daemon.keys(""), ["k"]);
}

#[test]
fn keep_spares_the_backups_of_another_daemons_collection() {
    let (first, second) = (Daemon::start(""), Daemon::start(""));
    let url = url(&first);
    first.run("put c k v").ok();
    for daemon in [&first, &second, &second] {
        daemon.run(&format!("backup c --to {url} --keep 1")).ok();
    }
    let ids = ids(&first, &url);
    assert_eq!(ids.len(), 2);
    second.run(&format!("restore c --from {url} --backup {}", ids[0])).ok();
    assert_eq!(second.keys(""), ["k"]);
}

#[test]
fn a_run_adds_one_backup_of_each_collection_however_many_views_it_has() {
    let daemon = Daemon::with_schema("", "--field n:int");
    let url = url(&daemon);
    for line in ["view create big --source c --where n>5", "create d"] {
        daemon.run(line).ok();
    }
    for _ in 0..3 {
        let reports = daemon.run(&format!("backup --all --to {url} --keep 2")).ok().lines();
        let names = Vec::from_iter(reports.iter().map(|it| text(&it["name"])));
        assert_eq!(names, ["default/c", "default/d"]);
    }
    daemon.run(&format!("backup big --to {url} --keep 2")).fails("invalid-argument", "is a view");
    assert_eq!(ids(&daemon, &url), ["2", "3"]);
}

#[test]
fn a_collection_that_cannot_be_backed_up_does_not_stop_the_others() {
    let mut daemon = Daemon::start("");
    for line in ["put c k v", "create d", "put d k v"] {
        daemon.run(line).ok();
    }
    let catalog = daemon.store_of("c").join("catalog");
    daemon.stop(Signal::TERM);
    fs::write(catalog, "damaged").unwrap();
    daemon.resume("");
    let run = daemon.run(&format!("backup --all --to {}", url(&daemon)));
    run.fails("corruption", "default/c");
    assert_eq!(run.lines()[0]["name"], "default/d");
}

#[test]
fn only_keep_removes_backups_and_then_the_sets_that_they_alone_had() {
    let daemon = Daemon::start("");
    let url = url(&daemon);
    let sets = || {
        let files = files_under(&daemon.path("backup"));
        files.iter().filter(|file| file.extension().is_some_and(|it| it == "set")).count()
    };
    let back_up = |flags: &str| daemon.run(&format!("backup c --to {url} {flags}")).json();
    daemon.run("put c k dropped").ok();
    back_up("");
    daemon.run("drop c --yes").ok();
    daemon.run("create c").ok();
    for body in ["compacted", "kept"] {
        daemon.run(&format!("put c k {body}")).ok();
        daemon.run("compact c --horizon now --yes").ok();
        back_up("");
    }
    assert_eq!((ids(&daemon, &url).len(), sets()), (3, 3));

    daemon.run("put c other new").ok();
    assert_eq!(back_up("--keep 2")["removed"], json!(["1", "2"]));
    assert_eq!((ids(&daemon, &url), sets()), (vec!["3".into(), "4".into()], 2));
    assert_eq!(daemon.run(&format!("verify --store {url}")).json()["collections"], 1);
    daemon.run(&format!("restore c --from {url} --backup 3")).ok();
    assert_eq!(daemon.documents(), "k kept");
    daemon.run(&format!("backup c --to {url} --keep 0")).exits(2, "invalid-argument", "--keep");
}

#[test]
fn verify_reads_the_sets_that_only_an_earlier_backup_has() {
    let daemon = Daemon::start("");
    let url = url(&daemon);
    daemon.run("put c k 1").ok();
    daemon.run(&format!("backup c --to {url}")).ok();
    let files = files_under(&daemon.path("backup"));
    daemon.run("put c k 2").ok();
    daemon.run("compact c --horizon now --yes").ok();
    daemon.run(&format!("backup c --to {url}")).ok();

    for part in [".set", "backups/"] {
        let file = files.iter().find(|file| file.to_str().unwrap().contains(part)).unwrap();
        let sound = fs::read(file).unwrap();
        fs::write(file, &sound[..sound.len() - 1]).unwrap();
        let name = file.file_name().unwrap().to_str().unwrap();
        daemon.run(&format!("verify --store {url}")).fails("corruption", name);
        daemon.run(&format!("restore c --from {url} --backup 1")).fails("corruption", name);
        daemon.run(&format!("restore c --from {url}")).ok();
        fs::write(file, sound).unwrap();
    }
}
