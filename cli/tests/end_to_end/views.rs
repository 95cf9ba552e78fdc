//! Filtered and re-keyed views.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    bulk_loads::records,
    harness::{Daemon, eventually, keys_of, text},
};

fn put(key: &str, n: impl Into<Value>) -> Value {
    json!({"put": key, "value": {"n": n.into()}})
}

fn keys(daemon: &Daemon, view_and_flags: &str) -> String {
    keys_of(&daemon.run(&format!("scan {view_and_flags}")).json()).replace('\t', ":")
}

pub fn last_rebuild(daemon: &Daemon, view: &str) -> String {
    let status = daemon.run(&format!("status {view}")).json();
    status["view"]["last_rebuild"]["reason"].as_str().unwrap_or("never").to_owned()
}

/// Stops the daemon, replaces the directories `to` by copies of `from`, and starts it again.
pub fn copy_while_stopped(daemon: &mut Daemon, pairs: impl IntoIterator<Item = (String, String)>) {
    daemon.stop(Signal::TERM);
    for (from, to) in pairs {
        let _ = std::fs::remove_dir_all(daemon.path(&to));
        let copied =
            Command::new("cp").arg("-a").args([&from, &to].map(|it| daemon.path(it))).status();
        assert!(copied.unwrap().success());
    }
    daemon.resume("");
}

pub fn whole(from: &str, to: &str) -> [(String, String); 1] {
    [(from.to_owned(), to.to_owned())]
}

/// Puts the files of a collection back as they are in the copy `saved` of the data directory.
pub fn put_back(daemon: &mut Daemon, name: &str, saved: &str) {
    let id = daemon.status(name).id;
    let pair = |part| (format!("{saved}/{part}/{id}"), format!("data/{part}/{id}"));
    copy_while_stopped(daemon, ["store/collections", "wal"].map(pair));
}

#[test]
fn a_filtered_view_follows_every_kind_of_write_at_its_sources_timestamps() {
    let mut daemon = Daemon::with_schema("", "--field n:int --vector 2");
    daemon.commit([put("before", 5), put("leaves", 5), put("low", 1), put("r/1", 5), put("w", 9)]);
    daemon.run("view create v --source c --where n>:n --param n=2").ok();
    assert_eq!(keys(&daemon, "v"), "before leaves r/1 w");

    let noted = daemon.run(r#"put c vector {"n":3} --vector [1,0]"#).commit_ts();
    daemon.commit([put("leaves", 0), json!({"patch": "low", "value": {"n": 4}})]);
    daemon.commit([json!({"delete_prefix": "r/"}), json!({"delete_where": "n = 9"})]);
    daemon.pipe("import c - --lane batch", r#"{"id":"bulk","n":7}"#).ok();
    daemon.run(r#"put c brief {"n":3} --ttl 50ms"#).ok();
    eventually("it expired", || !keys(&daemon, "v").contains("brief"));
    daemon.in_every_place(|daemon| {
        assert_eq!(keys(daemon, "v"), "before bulk low vector");
        assert_eq!(daemon.run("export v").lines(), daemon.run("export c --where n>2").lines());
        assert_eq!(keys(daemon, &format!("v --as-of {noted}")), "before leaves r/1 vector w");
        assert_eq!(keys_of(&daemon.run("search v --vector [1,0]").json()), "vector");
    });
    assert_eq!(last_rebuild(&daemon, "v"), "never");
    let report = daemon.run("view reconcile v").json();
    assert_eq!((&report["checked"], &report["rebuilt"]), (&json!(4), &json!(false)));
}

#[test]
fn a_re_keyed_view_sorts_by_value_and_is_rebuilt_by_a_range_delete() {
    let mut daemon = Daemon::with_schema("", "--field n:keyword");
    daemon.run("view create v --source c --key n").ok();
    daemon.commit([
        put("1", "b"),
        put("2", json!(["a", "ab"])),
        put("3", "a"),
        put("4", Value::Null),
    ]);
    daemon.commit([put("1", "c"), put("5", "z")]);
    daemon.run("delete c --where n='z'").ok();
    daemon.run(r#"put c 6 {"n":"d"} --expires-at 2100-01-01T00:00:00Z"#).ok();
    daemon.in_every_place(|daemon| assert_eq!(keys(daemon, "v"), "a:2 a:3 ab:2 c:1 d:6"));
    assert_eq!(keys(&daemon, "v --prefix `a\t`"), "a:2 a:3");
    assert_eq!(daemon.run("get v `d\t6`").json()["expires_at"], "4102444800000000000");
    assert_eq!(last_rebuild(&daemon, "v"), "never");

    daemon.run("delete c --range 2 4").ok();
    assert_eq!(keys(&daemon, "v"), "c:1 d:6");
    assert_eq!(last_rebuild(&daemon, "v"), "range_delete");
}

#[test]
fn a_re_keyed_view_spells_numbers_and_times_in_order() {
    for (kind, values, spelled) in [
        ("int", json!([1965, -1]), "-9999999999999999998~:k 0000000000000001965:k"),
        ("float", json!([19.99, 3]), "0000000000000000003:k 0000000000000000019.99:k"),
        ("time", json!("2026-01-31T10:30:00+01:00"), "2026-01-31T09:30:00.000000000Z:k"),
    ] {
        let daemon = Daemon::with_schema("", &format!("--field n:{kind}"));
        daemon.run("view create v --source c --key n").ok();
        daemon.commit([put("k", values)]);
        assert_eq!(keys(&daemon, "v"), spelled);
    }
}

#[test]
fn a_huge_commit_shows_in_a_view_whole_or_not_at_all() {
    let mut daemon = Daemon::with_schema("", "--field t:keyword");
    daemon.run("view create v --source c --where t='in'").ok();
    daemon.run("count v").ok();
    daemon.pipe("import c - --lane batch", records(0..6000, "in")).ok();
    daemon.crash_and_resume("");
    eventually("the view had it", || {
        let count = daemon.run("count v --consistency best-effort").json()["count"].take();
        assert!(count == 0 || count == 6000, "{count}");
        count == 6000
    });
}

#[test]
fn a_rebuild_or_a_repointed_source_swaps_in_a_new_generation() {
    let daemon = Daemon::with_schema("", "--field n:int");
    daemon.commit([put("old", 1)]);
    let first = text(&daemon.run("view create v --source c").json()["id"]);
    daemon.run("view rebuild v").ok();
    assert_eq!((keys(&daemon, "v"), last_rebuild(&daemon, "v")), ("old".into(), "operator".into()));
    assert_ne!(daemon.status("v").id.to_string(), first);

    daemon.pipe("import c - --lane replace", r#"{"id":"new"}"#).ok();
    assert_eq!(keys(&daemon, "v"), "new");
    assert_eq!(last_rebuild(&daemon, "v"), "source_repointed");
    daemon.run("alias undo c").ok();
    assert_eq!(keys(&daemon, "v"), "old");
}

#[test]
fn a_view_that_passes_its_lag_budget_is_rebuilt() {
    let daemon = Daemon::with_schema("", "--field n:int");
    assert!(daemon.run("view create v --source c --lag-budget 1ns").ok().remarks().is_empty());
    daemon.run("count v").ok();
    daemon.commit([put("k", 1)]);
    eventually("it was rebuilt", || last_rebuild(&daemon, "v") == "lag_budget_exceeded");
    assert_eq!(keys(&daemon, "v"), "k");
}

#[test]
fn a_view_that_is_older_than_its_sources_horizon_is_rebuilt() {
    for kind in ["", "--history"] {
        let mut daemon = Daemon::with_schema("", "--field n:int");
        daemon.run(&format!("view create v --source c {kind}")).ok();
        daemon.commit([put("a", 1)]);
        daemon.run("count v").ok();
        copy_while_stopped(&mut daemon, whole("data", "early"));
        daemon.commit([put("b", 2)]);
        daemon.run("compact c --horizon now --yes").ok();
        put_back(&mut daemon, "v", "early");
        assert_eq!(daemon.run("count v").json()["count"], 2);
        assert_eq!(last_rebuild(&daemon, "v"), "fell_below_horizon");
    }
}

#[test]
fn reconcile_finds_rows_of_another_past_and_rebuilds() {
    let mut daemon = Daemon::with_schema("", "--field n:int");
    daemon.run("view create v --source c").ok();
    daemon.commit([put("differs", 1), put("missing", 1), put("same", 1)]);
    copy_while_stopped(&mut daemon, whole("data", "early"));
    daemon.commit([put("differs", 2), json!({"delete": "missing"}), put("unexpected", 2)]);
    daemon.run("count v").ok();
    copy_while_stopped(&mut daemon, whole("data", "fork"));
    copy_while_stopped(&mut daemon, whole("early", "data"));
    daemon.commit([put("later", 3)]);
    put_back(&mut daemon, "v", "fork");

    let reconcile = |flags| {
        let report = daemon.run(&format!("view reconcile v {flags}")).lines().remove(0);
        json!(["different", "missing", "unexpected", "rebuilt"].map(|it| &report[it]))
    };
    assert_eq!(reconcile("--dry-run"), json!([1, 1, 1, false]));
    assert_eq!(last_rebuild(&daemon, "v"), "never");
    assert_eq!(reconcile(""), json!([1, 1, 1, true]));
    assert_eq!(keys(&daemon, "v"), "differs later missing same");
    assert_eq!(last_rebuild(&daemon, "v"), "reconcile_found_difference");
    assert_eq!(reconcile(""), json!([0, 0, 0, false]));
}

#[test]
fn a_view_takes_no_writes_and_its_pin_goes_with_it() {
    let daemon = Daemon::with_schema("", "--field n:int --field t:text");
    daemon.run("view create v --source c").ok();
    daemon.run("put v k {}").fails("read-only", "view");
    daemon.pipe("import v - --lane batch", r#"{"id":1}"#).fails("read-only", "view");
    daemon.run("drop c --yes").fails("invalid-argument", "default/v");
    daemon.run("view drop c --yes").fails("invalid-argument", "not a view");
    daemon.run("view drop none").fails("collection-not-found", "none");
    for (flags, code, cause) in [
        ("v --source c", "already-exists", "default/v"),
        ("w --source none", "collection-not-found", "none"),
        ("w --source v", "invalid-argument", "a view itself"),
        ("w --source c --where m=1", "invalid-argument", "\"m\""),
        ("w --source c --key t", "invalid-argument", "text field"),
    ] {
        daemon.run(&format!("view create {flags}")).fails(code, cause);
    }
    assert_eq!(daemon.run("view list").json()["name"], "default/v");
    assert_eq!(daemon.status("c").view_pins.len(), 1);

    daemon.run("view drop v").ok();
    let last = daemon.commit([put("k", 1)]);
    let status = daemon.run(&format!("compact c --horizon {last} --yes")).json();
    assert_eq!((&status["view_pins"], text(&status["horizon"])), (&json!({}), last));
    assert!(daemon.run("view list").lines().is_empty());
}

#[test]
fn declared_views_stay_and_a_new_version_rebuilds_all_but_a_history() {
    let settings = |version: u32, filter: &str| {
        format!(
            "views.v = {{ source = 'c', where = '{filter}', version = {version} }}\n\
             views.h = {{ source = 'c', history = true, lag_budget = '1h', version = {version} }}"
        )
    };
    let mut daemon = Daemon::stopped();
    daemon.save("settings", settings(1, "n > 1"));
    daemon.resume("--config settings");
    daemon.run("create c --field n:int").ok();
    daemon.commit([put("a", 0), put("b", 2)]);
    daemon.commit([put("a", 1)]);
    assert_eq!(keys(&daemon, "v"), "b");
    for name in ["v", "h"] {
        daemon.run(&format!("view drop {name}")).fails("invalid-argument", "declared");
    }

    daemon.save("settings", settings(2, "n > 0"));
    daemon.crash_and_resume("--config settings");
    assert_eq!(keys(&daemon, "v"), "a b");
    assert_eq!(daemon.revisions("a", "kind"), "set set");
    assert_eq!(["v", "h"].map(|it| last_rebuild(&daemon, it)), ["projection_changed", "never"]);
}

#[test]
fn a_view_whose_field_a_replacement_lacks_is_mended_by_adding_the_field() {
    let daemon = Daemon::with_schema("", "--field n:int");
    daemon.run("view create v --source c --where n=1").ok();
    daemon.pipe("import c - --lane replace --no-fields", r#"{"id":"k","n":1}"#).ok();
    daemon.run("scan v --timeout 1s").fails("not-ready", r#"no field "n""#);
    daemon.run("alter c --add-field n:int").ok();
    assert_eq!(daemon.run("count v").json()["count"], 1);
}
