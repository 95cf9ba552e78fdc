//! What a history view keeps, and when it says that it lacks some.

use std::{thread, time::Duration};

use rustix::process::Signal;
use serde_json::json;

use crate::{
    harness::{Daemon, eventually, text},
    views::{copy_while_stopped, last_rebuild, put_back, whole},
};

const CREATE: &str = "view create h --source c --history";

fn put_each(daemon: &Daemon, values: &str) -> Vec<String> {
    values.split(' ').map(|value| daemon.run(&format!("put c k {value}")).commit_ts()).collect()
}

/// `None` if the history is not truncated.
fn complete_after(daemon: &Daemon) -> Option<String> {
    let page = daemon.run("history c k").json();
    assert_eq!(page["truncated"], page["earliest_available"] != "0");
    (page["truncated"] == true).then(|| text(&page["earliest_available"]))
}

#[test]
fn it_starts_from_all_that_the_source_holds_and_outlasts_the_horizon() {
    let mut daemon = Daemon::start("");
    daemon.run("put c gone v").ok();
    daemon.run("delete c gone").ok();
    let mut commits = put_each(&daemon, "1 2 3");
    daemon.run(&format!("compact c --horizon {} --yes", commits[1])).ok();
    daemon.run(CREATE).ok();
    commits.extend(put_each(&daemon, "4 5"));
    daemon.run("compact c --horizon now --yes").ok();
    daemon.run(&format!("get c k --as-of {}", commits[3])).fails("snapshot-too-old", "horizon");
    daemon.in_every_place(|daemon| {
        assert_eq!(daemon.revisions("k", "value"), "2 3 4 5");
        assert_eq!(daemon.revisions("k", "commit_ts"), commits[1..].join(" "));
        assert_eq!(daemon.revisions("gone", "kind"), "");
    });
    assert_eq!(daemon.run("view reconcile h").json()["rebuilt"], false);
}

#[test]
fn the_policy_in_force_shapes_a_revision_for_good_and_never_causes_a_rebuild() {
    let mut daemon = Daemon::with_schema("", "--history-mode metadata");
    put_each(&daemon, "1");
    daemon.run("alter c --history-mode full").ok();
    daemon.run(CREATE).ok();
    for (flags, value) in [
        ("--history-mode metadata", "2"),
        ("--history-mode hybrid", "3"),
        ("--hybrid-window 1ns", "4"),
        ("--history-mode full", "5"),
    ] {
        daemon.run(&format!("alter c {flags}")).ok();
        put_each(&daemon, value);
    }
    daemon.in_every_place(|daemon| assert_eq!(daemon.revisions("k", "value"), "1 - 3 - 5"));
    assert_eq!(last_rebuild(&daemon, "h"), "never");
}

#[test]
fn an_age_bound_expires_the_revisions_that_were_taken_under_it() {
    let daemon = Daemon::start("");
    daemon.run(CREATE).ok();
    put_each(&daemon, "1");
    assert_eq!(daemon.run("alter c --history-window 200ms").json()["history_window"], "200ms");
    put_each(&daemon, "2");
    assert_eq!(daemon.run("alter c --history-window none").json()["history_window"], "0s");
    put_each(&daemon, "3");
    eventually("it expired", || daemon.revisions("k", "value") == "1 3");
    assert_eq!(daemon.run("view reconcile h").json()["rebuilt"], false);

    daemon.run("alter c --history-window 0s").fails("invalid-argument", "above zero");
    daemon.run("alter c --history-window -5m").exits(2, "invalid-argument", "negative");
}

#[test]
fn an_expired_revision_is_never_served_and_the_history_says_that_some_are_gone() {
    let mut daemon = Daemon::with_schema("", "--history-window 1h");
    daemon.run(CREATE).ok();
    put_each(&daemon, "1");
    assert_eq!(complete_after(&daemon), None);
    daemon.run("alter c --history-window 1s").ok();
    let brief = put_each(&daemon, "2").remove(0);
    daemon.run("alter c --history-window none").ok();
    put_each(&daemon, "3");
    daemon.run("history c k").ok();
    daemon.stop(Signal::TERM);
    thread::sleep(Duration::from_millis(1100));
    daemon.resume("");
    assert_eq!(daemon.revisions("k", "value"), "1 3");
    assert_eq!(complete_after(&daemon), Some(brief));

    daemon.run("view rebuild h").ok();
    assert_eq!(daemon.revisions("k", "value"), "1 3");
}

#[test]
fn an_expired_revision_leaves_the_disk_with_no_compaction() {
    let daemon = Daemon::with_schema("", "--history-window 2s");
    daemon.run(CREATE).ok();
    daemon.run("put c k secret").ok();
    daemon.run("history c k").ok();
    let is_on_disk = || {
        daemon.run("flush h").ok();
        let files = std::fs::read_dir(daemon.store_of("h")).unwrap();
        let mut files = files.map(|it| std::fs::read(it.unwrap().path()).unwrap_or_default());
        files.any(|bytes| memchr::memmem::find(&bytes, b"secret").is_some())
    };
    assert!(is_on_disk());
    eventually("its bytes are gone", || !is_on_disk());
}

#[test]
fn a_rebuild_keeps_every_revision_and_only_a_drop_asks() {
    let mut daemon = Daemon::start("");
    assert!(daemon.run(&format!("{CREATE} --lag-budget 1h")).ok().remarks().is_empty());
    let mut commits = put_each(&daemon, "1 2");
    daemon.run("compact c --horizon now --yes").ok();
    let before = jiff::Timestamp::now().as_nanosecond() as u64;
    for (line, value) in [("view rebuild h", "3"), ("view rebuild h --yes", "4")] {
        daemon.run(line).ok();
        commits.extend(put_each(&daemon, value));
    }
    daemon.in_every_place(|daemon| {
        assert_eq!(daemon.revisions("k", "value"), "1 2 3 4");
        assert_eq!(daemon.revisions("k", "commit_ts"), commits.join(" "));
        assert_eq!(complete_after(daemon), None);
    });
    assert_eq!(last_rebuild(&daemon, "h"), "operator");
    assert!(daemon.status("h").view.unwrap().info.last_rebuild.unwrap().at.0 >= before);

    daemon.run("view drop h").exits(2, "invalid-argument", "--yes");
    daemon.run("view drop h --yes").ok();
    assert_eq!(daemon.run("history c k").json()["source"], "log_window");
}

#[test]
fn it_reads_truly_across_a_replacement_and_its_undoing() {
    let mut daemon = Daemon::start("");
    daemon.run(CREATE).ok();
    put_each(&daemon, "1 2");
    for line in ["put c old a", "put c erased a", "delete c --prefix erased", "increment c n 2"] {
        daemon.run(line).ok();
    }
    daemon.run("alias undo c").fails("not-found", "no other collection");
    let rows = "{\"id\":\"k\"}\n{\"id\":\"new\"}";
    let imported = daemon.pipe("import c - --lane replace", rows).commit_ts();
    put_each(&daemon, "4");
    assert_eq!(daemon.revisions("k", "value"), r#"1 2 {"id":"k"} 4"#);
    assert_eq!(daemon.revisions("new", "commit_ts"), imported);
    assert_eq!(daemon.revisions("old", "kind"), "set delete");
    assert_eq!(last_rebuild(&daemon, "h"), "source_repointed");

    let former = text(&daemon.run("alias undo c").json()["former"][0]);
    daemon.run(&format!("drop c@{former} --yes")).ok();
    assert_eq!(daemon.revisions("k", "value"), r#"1 2 {"id":"k"} 4 2"#);
    put_each(&daemon, "5");
    daemon.in_every_place(|daemon| {
        assert_eq!(daemon.revisions("k", "value"), r#"1 2 {"id":"k"} 4 2 5"#);
        assert!(daemon.revisions("k", "commit_ts").split(' ').is_sorted());
        assert_eq!(daemon.revisions("old", "text"), "a - a");
        assert_eq!(daemon.revisions("new", "kind"), "set delete");
        assert_eq!(daemon.revisions("erased", "kind"), "set range_tombstone");
        assert_eq!(daemon.revisions("n", "value"), r#"- - {"counter":2}"#);
        assert_eq!(complete_after(daemon), None);
        assert_eq!(daemon.run("view reconcile h").json()["rebuilt"], false);
    });
}

#[test]
fn bounds_and_pages_reach_across_collections_whose_timestamps_overlap() {
    let daemon = Daemon::with_schema("", "--clock source");
    daemon.run(CREATE).ok();
    for at in [10, 20, 30] {
        daemon.run(&format!("put c k {at} --commit-ts {at}")).ok();
    }
    daemon.pipe("import c - --lane replace --commit-ts 15", r#"{"id":"k"}"#).ok();
    daemon.run("put c k 20 --commit-ts 20").ok();
    daemon.run("delete c --prefix k --commit-ts 25").ok();
    daemon.run("alias undo c --yes").ok();
    daemon.run("put c k 40 --commit-ts 40").ok();
    assert_eq!(daemon.revisions("k", "commit_ts"), "10 20 30 15 20 25 30 40");
    assert_eq!(daemon.revisions("k --as-of 15", "commit_ts"), "10 15");

    let (mut listed, mut flags) = (Vec::new(), Some("--from 20 --to 30".to_owned()));
    while let Some(more) = flags {
        let page = daemon.run(&format!("history c k --limit 1 {more}")).json();
        listed.push(text(&page["revisions"][0]["commit_ts"]));
        flags = page["continuation"].as_str().map(|it| format!("--continue {it}"));
    }
    assert_eq!(listed.join(" "), "20 30 20 25 30");
}

#[test]
fn one_that_is_made_after_the_horizon_has_moved_says_so_for_good() {
    let daemon = Daemon::start("");
    let commits = put_each(&daemon, "1 2 3");
    daemon.run(&format!("compact c --horizon {} --yes", commits[1])).ok();
    daemon.run(CREATE).ok();
    assert_eq!(complete_after(&daemon).as_ref(), Some(&commits[1]));
    daemon.pipe("import c - --lane replace", r#"{"id":"k"}"#).ok();
    assert_eq!(complete_after(&daemon).as_ref(), Some(&commits[1]));
}

#[test]
fn one_that_passes_its_lag_budget_skips_nothing_that_its_source_retains() {
    let daemon = Daemon::start("");
    daemon.run(&format!("{CREATE} --lag-budget 1ns")).ok();
    daemon.run("history c k").ok();
    daemon.answers((0..50).map(|n| json!({"ops": [{"put": "k", "value": n}]})));
    eventually("it was late", || last_rebuild(&daemon, "h") == "lag_budget_exceeded");
    let all = Vec::from_iter((0..50).map(|n| n.to_string())).join(" ");
    assert_eq!((daemon.revisions("k", "value"), complete_after(&daemon)), (all, None));
}

#[test]
fn one_that_has_fallen_below_the_horizon_keeps_what_it_had_and_tells_of_the_gap() {
    let mut daemon = Daemon::start("");
    daemon.run(CREATE).ok();
    put_each(&daemon, "1 2");
    daemon.run("put c gone v").ok();
    daemon.run("history c k").ok();
    copy_while_stopped(&mut daemon, whole("data", "early"));
    daemon.run("delete c gone").ok();
    let commits = put_each(&daemon, "3 4 5 6");
    daemon.run(&format!("compact c --horizon {} --yes", commits[1])).ok();
    put_back(&mut daemon, "h", "early");
    assert_eq!(daemon.revisions("k", "value"), "1 2 4 5 6");
    assert_eq!(daemon.revisions("gone", "kind"), "set delete");
    assert_eq!(complete_after(&daemon).as_ref(), Some(&commits[1]));
    assert_eq!(last_rebuild(&daemon, "h"), "fell_below_horizon");
}

#[test]
fn reconcile_adds_the_revisions_that_it_lacks_and_takes_none_away() {
    let mut daemon = Daemon::start("");
    daemon.run(CREATE).ok();
    put_each(&daemon, "1");
    copy_while_stopped(&mut daemon, whole("data", "early"));
    put_each(&daemon, "2 3");
    copy_while_stopped(&mut daemon, whole("data", "fork"));
    copy_while_stopped(&mut daemon, whole("early", "data"));
    put_each(&daemon, "4");
    daemon.run("history c k").ok();
    copy_while_stopped(&mut daemon, whole("data", "other"));
    copy_while_stopped(&mut daemon, whole("fork", "data"));
    put_each(&daemon, "5");
    put_back(&mut daemon, "h", "other");
    assert_eq!(daemon.revisions("k", "value"), "1 4 5");

    let report = daemon.run("view reconcile h").json();
    assert_eq!((&report["missing"], &report["rebuilt"]), (&json!(2), &json!(true)));
    assert_eq!(daemon.revisions("k", "value"), "1 2 3 4 5");
    assert_eq!(daemon.run("view reconcile h").json()["rebuilt"], false);
}

#[test]
fn one_that_is_ahead_of_its_source_keeps_those_revisions_and_goes_on() {
    let mut daemon = Daemon::start("");
    daemon.run(CREATE).ok();
    put_each(&daemon, "1");
    copy_while_stopped(&mut daemon, whole("data", "early"));
    put_each(&daemon, "2");
    daemon.run("history c k").ok();
    put_back(&mut daemon, "c", "early");
    assert_eq!(daemon.revisions("k", "value"), "1 2 1");
    put_each(&daemon, "3");
    assert_eq!(daemon.revisions("k", "value"), "1 2 1 3");
    assert_eq!(last_rebuild(&daemon, "h"), "interrupted");
}

#[test]
fn no_revision_is_lost_or_doubled_by_crashes() {
    let mut daemon = Daemon::start("");
    daemon.run(CREATE).ok();
    for _ in 0..3 {
        daemon.answers((0..300).map(|n| json!({"ops": [{"put": "k", "value": n}]})));
        daemon.crash_and_resume("");
    }
    let commits = daemon.run("changes c").ok().lines();
    let commits: Vec<_> = commits.iter().map(|it| it["commit_ts"].as_str().unwrap()).collect();
    assert_eq!(commits.len(), 900);
    assert_eq!(daemon.revisions("k --limit 1000", "commit_ts"), commits.join(" "));
}

#[test]
fn a_restore_and_its_undoing_are_further_revisions() {
    let daemon = Daemon::start("");
    daemon.run(CREATE).ok();
    put_each(&daemon, "1 2");
    daemon.commit([json!({"put": "same", "value": 1}), json!({"put": "erased", "value": 1})]);
    let url = format!("file://{}", daemon.path("backup").display());
    daemon.run(&format!("backup c --to {url}")).ok();
    put_each(&daemon, "3");
    daemon.run("delete c --prefix erased").ok();
    daemon.run(&format!("restore c --from {url}")).ok();
    assert_eq!(daemon.revisions("k", "value"), "1 2 3 2");
    assert_eq!(daemon.revisions("same", "kind"), "set");
    assert_eq!(daemon.revisions("erased", "kind"), "set range_tombstone set");
    daemon.run("alias undo c").ok();
    assert_eq!(daemon.revisions("k", "value"), "1 2 3 2 3");

    daemon.run(&format!("backup c --to {url}")).ok();
    let elsewhere = Daemon::start("");
    elsewhere.run(CREATE).ok();
    put_each(&elsewhere, "9");
    for _ in 0..2 {
        elsewhere.run(&format!("restore c --from {url}")).ok();
        assert_eq!(elsewhere.revisions("k", "value"), "9 1 2 3 2 3");
        assert_eq!(complete_after(&elsewhere), None);
    }
}

#[test]
fn a_second_one_does_not_hide_what_the_first_has() {
    let daemon = Daemon::start("");
    daemon.run(CREATE).ok();
    put_each(&daemon, "1 2 3");
    daemon.run("compact c --horizon now --yes").ok();
    daemon.run("view create a --source c --history").ok();
    assert_eq!(daemon.revisions("k", "value"), "1 2 3");
    for (view, count) in [("h", 3), ("a", 1)] {
        let page = daemon.run(&format!("history {view} k")).json();
        assert_eq!(page["revisions"].as_array().unwrap().len(), count, "{view}");
    }
}
