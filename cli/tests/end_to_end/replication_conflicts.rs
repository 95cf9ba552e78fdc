//! Two collections that write before they have heard of each other's writes.

use std::{thread, time::Duration};

use serde_json::json;

use crate::{
    harness::Daemon,
    replication::{HOUR, IMPORT, copy, hear, now},
};

/// Reads see an expiry at most 5 ms late.
const PAST_A_TTL: Duration = Duration::from_millis(10);

struct Pair([Daemon; 2]);

impl Pair {
    fn new() -> Self {
        Self([(); 2].map(|()| Daemon::with_schema("", "--field n:int")))
    }

    /// Runs commands in order, each on the side that its first letter names. `=` exchanges the feeds.
    fn run(&self, script: &str) {
        for line in script.split(';').map(str::trim) {
            match line.split_once(' ') {
                Some((side, command)) => _ = self.0[usize::from(side == "B")].run(command).ok(),
                None => self.exchange(),
            }
        }
    }

    fn exchange(&self) {
        let [a, b] = &self.0;
        thread::sleep(PAST_A_TTL);
        copy(a, "", b);
        copy(b, "", a);
    }

    #[track_caller]
    fn assert_both_show(&self, documents: &str) {
        assert_eq!(self.0.each_ref().map(Daemon::documents), [documents; 2]);
    }
}

#[test]
fn each_conflict_ends_as_the_rule_says() {
    let (one, two) = (r#"{"n":1}"#, r#"{"n":2}"#);
    let (counter, set) = (|n: u32| json!({"counter": n}), |it: &[&str]| json!({"set": it}));
    // Each has keys of its own, under its number.
    let cases = [
        ("B put c @a ONE; A delete c --prefix @; B put c @b TWO", format!("@b {two}")),
        ("A put c @ ONE; =; A delete c --prefix @; B patch c @ TWO", format!("@ {two}")),
        ("A put c @ ONE; =; B patch c @ TWO; A delete c --prefix @", String::new()),
        ("A increment c @ 2; B increment c @ 3", format!("@ {}", counter(5))),
        ("A increment c @ 2; =; A delete c @; B increment c @ 3", String::new()),
        ("A increment c @ 2; =; B increment c @ 3; A delete c --prefix @", String::new()),
        ("A increment c @ 2; A delete c @; B increment c @ 3", format!("@ {}", counter(3))),
        (
            "A increment c @ 9; =; A delete c @; A increment c @ 1; B increment c @ 3",
            format!("@ {}", counter(1)),
        ),
        (
            "A set add c @ x; =; A delete c @; A set add c @ y; B set remove c @ x",
            format!("@ {}", set(&["y"])),
        ),
        ("A increment c @; =; A put c @ ONE; B increment c @", format!("@ {one}")),
        ("A put c @ ONE; B increment c @", format!("@ {}", counter(1))),
        ("A increment c @; B set add c @ x", format!("@ {}", set(&["x"]))),
        (
            "A increment c @ 9 --ttl 1ms; =; A increment c @ 1; B increment c @ 2",
            format!("@ {}", counter(3)),
        ),
        ("A put c @ ONE; B put c @ TWO --ttl 1ms", String::new()),
        (r#"A put c @ {"n":7}; =; A delete c --where n=7; B put c @ TWO"#, format!("@ {two}")),
    ];
    let (mut pair, mut expected) = (Pair::new(), Vec::new());
    for (number, (script, outcome)) in (10..).zip(cases) {
        let key = format!("k{number}");
        pair.run(&script.replace('@', &key).replace("ONE", one).replace("TWO", two));
        pair.exchange();
        expected.extend((!outcome.is_empty()).then(|| outcome.replace('@', &key)));
        pair.assert_both_show(&expected.join("\n"));
    }
    let feeds = pair.0.each_ref().map(|it| it.run("changes c").ok());
    for (daemon, feed) in pair.0.iter_mut().zip(feeds.iter().rev()) {
        daemon.run("compact c --horizon now --yes").ok();
        daemon.crash_and_resume("");
        assert_eq!(daemon.pipe(IMPORT, feed.stdout()).json()["imported"], 0);
    }
    pair.assert_both_show(&expected.join("\n"));
}

#[test]
fn a_bulk_load_wins_over_what_its_collection_has_heard_however_far_ahead_that_is() {
    let mut pair = Pair::new();
    hear(&pair.0[1], "fast", now() + HOUR, json!({"put": "k", "value": {"n": 1}})).ok();
    pair.exchange();
    pair.0[0].pipe("import c - --lane batch", r#"{"id":"k","n":2}"#).ok();
    pair.exchange();
    pair.run("A compact c --horizon now --yes");
    pair.0[0].crash_and_resume("");
    hear(&pair.0[0], "slower", now() + HOUR / 2, json!({"delete": "k"})).ok();
    pair.exchange();
    pair.assert_both_show(r#"k {"id":"k","n":2}"#);
}

#[test]
fn a_repeat_does_not_revive_a_key_under_a_range_delete_of_an_older_author() {
    for grace in ["0s", "1h"] {
        let daemon = Daemon::start(&format!("--set retention.tombstone_grace={grace}"));
        let (early, put) = (now(), json!({"put": "r/k", "value": 1}));
        hear(&daemon, "a", early + 5, put.clone()).ok();
        hear(&daemon, "b", early + 1, json!({"delete_prefix": "r/"})).ok();
        assert_eq!(daemon.documents(), "r/k 1");
        daemon.run("delete c r/k").ok();
        daemon.run("compact c --horizon now --yes").ok();
        hear(&daemon, "c", early + 2, json!({"delete_prefix": "r/"})).ok();
        assert_eq!(hear(&daemon, "a", early + 5, put).json()["duplicates"], 1);
        assert_eq!(daemon.documents(), "");
    }
}

#[test]
fn a_counter_that_its_source_has_forgotten_starts_anew_on_the_replica_too() {
    let (here, there) = (Daemon::start("--set retention.tombstone_grace=0s"), Daemon::start(""));
    here.run("increment c n 9 --ttl 1ms").ok();
    thread::sleep(PAST_A_TTL);
    copy(&here, "", &there);
    here.run("compact c --horizon now --yes").ok();
    assert_eq!(here.versions("c"), 0);
    here.run("increment c n").ok();
    copy(&here, "", &there);
    assert_eq!(there.documents(), r#"n {"counter":1}"#);
}
