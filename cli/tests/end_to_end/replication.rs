//! `changes` piped into `import --format changes`.

use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::harness::{Daemon, Run, eventually, text};

pub const IMPORT: &str = "import c - --format changes";
pub const HOUR: u64 = 3_600_000_000_000;

pub fn copy(from: &Daemon, flags: &str, to: &Daemon) -> Value {
    to.pipe(IMPORT, from.run(&format!("changes c {flags}")).ok().stdout()).json()
}

pub fn hear(daemon: &Daemon, origin: &str, clock: u64, op: Value) -> Run {
    let commit = json!({"commit_ts": clock, "origin": origin, "author_clock": clock, "ops": [op]});
    daemon.pipe(IMPORT, commit.to_string())
}

pub fn now() -> u64 {
    jiff::Timestamp::now().as_nanosecond() as u64
}

/// Runs until it is dropped.
struct Link([Child; 2]);

impl Link {
    fn new(from: &Daemon, to: &Daemon) -> Self {
        let mut feed = from.command("changes c --follow").stdout(Stdio::piped()).spawn().unwrap();
        let import =
            to.command(IMPORT).stdin(feed.stdout.take().unwrap()).stdout(Stdio::null()).spawn();
        Self([import.unwrap(), feed])
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|child| _ = (child.kill(), child.wait()));
    }
}

#[test]
fn a_copy_keeps_its_origin_and_repeats_and_echoes_change_nothing() {
    let (here, mut there) = (Daemon::start(""), Daemon::start(""));
    there.run("view create h --source c --history").ok();
    let written = here.pipe("put c k -", b"\xff").commit_ts();
    for line in ["increment c n 2", "set add c s a", "put c r v", "delete c --prefix r"] {
        here.run(line).ok();
    }
    assert_eq!(copy(&here, "", &there)["imported"], 5);
    let revision = there.run("history c k").json()["revisions"][0].take();
    assert_eq!(revision["origin"], here.status("c").id.to_string());
    assert!(revision["author_clock"] == written && text(&revision["commit_ts"]) > written);

    let feeds = |there: &Daemon| [&here, there].map(|it| it.run("changes c").ok().lines());
    let before = feeds(&there);
    there.in_every_place(|there| {
        assert_eq!(copy(&here, "", there)["duplicates"], 5);
        assert_eq!(copy(there, "", &here)["duplicates"], 5);
        assert_eq!(feeds(there), before);
        assert_eq!(there.run("get c k --raw").0.stdout, b"\xff");
        assert_eq!(there.keys(""), ["k", "n", "s"]);
    });
}

#[test]
fn the_later_author_wins_and_the_loser_enters_the_history() {
    for has_view in [false, true] {
        let mut daemon = Daemon::with_schema("", "--history-mode full");
        if has_view {
            daemon.run("view create h --source c --history").ok();
        }
        let (put, ahead) = (|value: u32| json!({"put": "k", "value": value}), now() + HOUR);
        hear(&daemon, "b", ahead, put(1)).ok();
        hear(&daemon, "a", ahead, put(2)).ok();
        hear(&daemon, "c", ahead - 1, json!({"delete": "k"})).ok();
        assert_eq!(daemon.documents(), "k 1");
        daemon.run("put c k 3").ok();
        daemon.in_every_place(|daemon| {
            assert_eq!(daemon.documents(), "k 3");
            assert_eq!(daemon.revisions("k", "value"), "1 2 - 3");
            assert_eq!(daemon.revisions("k", "origin"), "b a c -");
            assert_eq!(daemon.revisions("k", "lost"), "- true true -");
            let feed = daemon.run("changes c").lines();
            assert_eq!(feed.len(), 2);
            assert!(text(&feed[1]["author_clock"]).parse::<u64>().unwrap() > ahead);
        });
    }
}

#[test]
fn a_commit_that_comes_after_later_ones_of_its_origin_is_kept_once() {
    for start in [now() - HOUR, now() + HOUR] {
        let mut daemon = Daemon::with_schema("", "--history-mode full");
        let put = |key: &str, value: u32| json!({"put": key, "value": value});
        let commits = [
            (1, put("r/old", 1)),
            (4, put("r/new", 4)),
            (5, put("k", 5)),
            (2, put("k", 2)),
            (3, json!({"delete_prefix": "r/"})),
        ];
        let send = |daemon: &Daemon, member: &str| {
            for (step, op) in commits.clone() {
                assert_eq!(hear(daemon, "a", start + step, op).json()[member], 1, "{step}");
            }
        };
        send(&daemon, "imported");
        daemon.in_every_place(|daemon| {
            send(daemon, "duplicates");
            assert_eq!(daemon.documents(), "k 5\nr/new 4");
            assert_eq!(daemon.revisions("k", "value"), "5 2");
            assert_eq!(daemon.revisions("k", "lost"), "- true");
        });
        daemon.run("compact c --horizon now --yes").ok();
        send(&daemon, "duplicates");
    }
}

#[test]
fn feeds_of_two_prefixes_each_bring_their_part_of_a_range_delete() {
    let (here, there) = (Daemon::start(""), Daemon::start(""));
    here.commit(["a1", "a2", "b1", "b2"].map(|key| json!({"put": key, "value": 1})));
    here.commit([json!({"delete_range": ["a2", "b2"]})]);
    for prefix in ["a", "b", "a", "b"] {
        copy(&here, &format!("--prefix {prefix}"), &there);
    }
    assert_eq!(there.keys(""), ["a1", "b2"]);
}

#[test]
fn a_delete_outlasts_the_horizon_for_its_grace_period() {
    let (daemon, early) = (Daemon::start(""), now());
    daemon.run("delete c k").ok();
    daemon.run("compact c --horizon now --yes").ok();
    hear(&daemon, "unseen", early, json!({"put": "k", "value": 1})).ok();
    assert_eq!((daemon.documents(), daemon.revisions("k", "lost")), (String::new(), "true".into()));
}

#[test]
fn a_range_delete_beats_earlier_puts_that_come_later_and_spares_its_own() {
    let (daemon, early) = (Daemon::start(""), now());
    let put = |key: &str| json!({"put": key, "value": 1});
    hear(&daemon, "a", early + 1, put("r/erased")).ok();
    hear(&daemon, "a", early + 3, json!({"delete_prefix": "r/"})).ok();
    hear(&daemon, "a", early + 3, put("r/same-commit")).ok();
    hear(&daemon, "a", early + 2, put("r/overtaken")).ok();
    daemon.run("compact c --horizon now --yes").ok();
    hear(&daemon, "b", early, put("r/erased")).ok();
    hear(&daemon, "b", early + 4, put("r/later")).ok();
    assert_eq!(daemon.keys(""), ["r/later", "r/same-commit"]);
}

#[test]
fn a_copy_that_has_expired_and_been_compacted_keeps_its_author() {
    let (daemon, early) = (Daemon::start(""), now() - HOUR);
    hear(&daemon, "a", early, json!({"put": "k", "value": 1, "expires_at": early + 1})).ok();
    daemon.run("compact c --horizon now --yes").ok();
    hear(&daemon, "b", early - 1, json!({"put": "k", "value": 0})).ok();
    assert_eq!(daemon.documents(), "");
    hear(&daemon, "a", early + 2, json!({"put": "k", "value": 2})).ok();
    assert_eq!(daemon.documents(), "k 2");
}

#[test]
fn two_daemons_with_skewed_clocks_that_follow_each_other_converge() {
    let daemons = [Daemon::start(""), Daemon::start("")];
    // From now on its authors' clocks run an hour ahead.
    hear(&daemons[0], "elsewhere", now() + HOUR, json!({"delete": "a"})).ok();
    let (mut random, mut total) = (fastrand::Rng::with_seed(7), 0);
    let mut write = |daemon: &Daemon| {
        let batches = (0..60).map(|n| {
            let (key, member) = (random.char('a'..='f'), random.char('p'..='t'));
            let op = match random.u8(..6) {
                0 | 1 => json!({"put": key, "value": n}),
                2 => json!({"delete": key}),
                3 => json!({"add": "set", "members": [member]}),
                4 => json!({"remove": "set", "members": [member]}),
                _ => {
                    total += n;
                    json!({"increment": "total", "by": n})
                }
            };
            json!({"ops": [op]})
        });
        assert_eq!(daemon.answers(batches), ["ok"; 60].join(" "));
    };
    daemons.iter().for_each(&mut write);
    let _links = [Link::new(&daemons[0], &daemons[1]), Link::new(&daemons[1], &daemons[0])];
    daemons.iter().cycle().take(6).for_each(&mut write);
    for (daemon, key) in daemons.iter().zip(["y", "z"]) {
        daemon.run(&format!("put c {key} last")).ok();
    }
    eventually("both had all", || {
        daemons.iter().all(|it| it.documents().ends_with("y last\nz last"))
    });
    assert_eq!(daemons[0].documents(), daemons[1].documents());
    assert!(daemons[0].documents().contains(&format!("total {{\"counter\":{total}}}")));
}

#[test]
fn a_revision_older_than_a_forgotten_delete_stops_the_import() {
    let daemon = Daemon::start("--set retention.tombstone_grace=0s");
    let early = now();
    hear(&daemon, "known", early, json!({"put": "k", "value": 1})).ok();
    daemon.run("delete c k").ok();
    daemon.run("compact c --horizon now --yes").ok();
    let put = json!({"put": "k", "value": 1});
    assert_eq!(hear(&daemon, "known", early, put.clone()).json()["duplicates"], 1);
    hear(&daemon, "unseen", early, put.clone()).fails("replication-too-old", "line 1");
    assert_eq!(daemon.documents(), "");
    hear(&daemon, "unseen", now(), put).ok();
}

#[test]
fn a_snapshot_seeds_a_copy_and_a_bookmark_says_where_to_go_on() {
    let schema = "--field n:int --vector 2";
    let (here, there) = (Daemon::with_schema("", schema), Daemon::with_schema("", schema));
    here.run(r#"put c a {"n":1} --vector [1,0] --ttl 1h"#).ok();
    here.run("increment c n").ok();
    here.run("compact c --horizon now --yes").ok();
    let seed = here.run("changes c --snapshot").ok();
    here.run(r#"patch c a {"n":2}"#).ok();
    here.run("increment c n").ok();

    let import = |feed: &str| there.pipe(&format!("{IMPORT} --stream here"), feed).json();
    import(seed.stdout());
    let rest = here.run(&format!("changes c --after {}", text(&import("")["through"]))).ok();
    assert_eq!(import(rest.stdout())["imported"], 2);
    let rows = |daemon: &Daemon| {
        let mut rows = daemon.run("export c").lines();
        rows.iter_mut().for_each(|row| row["commit_ts"] = Value::Null);
        rows
    };
    assert_eq!(rows(&there), rows(&here));

    assert_eq!(import(seed.stdout())["duplicates"], 1);
}

#[test]
fn a_second_seed_is_refused_whether_it_is_later_or_earlier_or_empty() {
    let (here, there) = (Daemon::start(""), Daemon::start(""));
    let seed = || {
        let snapshot = here.run("changes c --snapshot").ok();
        there.pipe(&format!("{IMPORT} --stream here"), snapshot.stdout())
    };
    let backups = format!("file://{}", here.path("backups").display());
    for line in ["put c a 1", &format!("backup c --to {backups}"), "put c b 2"] {
        here.run(line).ok();
    }
    seed().ok();
    for line in ["delete c a", "delete c b", &format!("restore c --from {backups}")] {
        here.run(line).ok();
        seed().fails("out-of-order", "--after");
    }
}

#[test]
fn what_is_not_a_feed_stops_the_import_at_its_line() {
    let daemon = Daemon::start("");
    let good = r#"{"commit_ts":1,"origin":"a","author_clock":1,"ops":[{"put":"k","value":1}]}"#;
    for (bad, cause) in [
        (r#"{"commit_ts":2,"ops":[]}"#, "needs `commit_ts`, `origin`"),
        (r#"{"id":1}"#, "no `id`"),
        (&good[..70], "ends before"),
        (&good.replace("put", "patch"), "cannot hold a patch"),
    ] {
        let error =
            daemon.pipe(IMPORT, format!("{good}\n\n{bad}")).fails("invalid-argument", cause);
        assert_eq!((&error["line"], daemon.documents()), (&json!(3), "k 1".into()));
    }
    daemon.pipe("import c -", good).fails("invalid-argument", "--format changes");
    daemon.run(&format!("{IMPORT} --lane batch")).exits(2, "invalid-argument", "stream lane");
}
