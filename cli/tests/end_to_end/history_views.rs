//! What a history view keeps, and what collapses it.

use serde_json::json;

use crate::{
    harness::{Daemon, eventually},
    views::last_rebuild,
};

const CREATE: &str = "view create h --source c --history";

fn put_each(daemon: &Daemon, values: &str) -> Vec<String> {
    values.split(' ').map(|value| daemon.run(&format!("put c k {value}")).commit_ts()).collect()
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
fn what_would_collapse_it_says_so_and_needs_confirmation() {
    let daemon = Daemon::start("");
    let warned = daemon.run(&format!("{CREATE} --lag-budget 1h")).ok();
    assert!(warned.remarks()[0]["warning"].as_str().unwrap().contains("collapsed"));
    put_each(&daemon, "1 2");
    daemon.save("file", r#"{"id":"k"}"#);
    daemon.run("alias undo c").fails("not-found", "no other collection");
    for line in ["view rebuild h", "import c file --lane replace"] {
        daemon.run(line).exits(2, "invalid-argument", "collapse the history in default/h");
    }
    daemon.run("view drop h").exits(2, "invalid-argument", "--yes");
    assert_eq!(daemon.revisions("k", "value"), "1 2");

    let before = jiff::Timestamp::now().as_nanosecond() as u64;
    daemon.run("view rebuild h --yes").ok();
    put_each(&daemon, "3");
    assert_eq!(daemon.revisions("k", "value"), "2 3");
    assert_eq!(last_rebuild(&daemon, "h"), "operator");
    assert!(daemon.status("h").view.unwrap().info.last_rebuild.unwrap().at.0 >= before);

    daemon.run("import c file --lane replace --yes").ok();
    put_each(&daemon, "4");
    assert_eq!(daemon.revisions("k", "value"), r#"{"id":"k"} 4"#);
    assert_eq!(last_rebuild(&daemon, "h"), "source_repointed");

    daemon.run("alias undo c").exits(2, "invalid-argument", "collapse the history");

    daemon.run("view drop h --yes").ok();
    assert_eq!(daemon.run("history c k").json()["source"], "log_window");
    daemon.run(CREATE).ok();
    assert_eq!(daemon.revisions("k", "value"), "4");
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
fn undoing_a_restore_collapses_nothing_and_so_asks_nothing() {
    let daemon = Daemon::start("");
    daemon.run(CREATE).ok();
    put_each(&daemon, "1 2");
    let url = format!("file://{}", daemon.path("backup").display());
    daemon.run(&format!("backup c --to {url}")).ok();
    put_each(&daemon, "3");
    daemon.run(&format!("restore c --from {url}")).ok();
    assert_eq!(daemon.revisions("k", "value"), "1 2");
    daemon.run("alias undo c").ok();
    assert_eq!(daemon.revisions("k", "value"), "1 2 3");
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
