//! Forgetting a person: in every snapshot, and in every file.

use std::{fs, path::Path, thread};

use esker_client::{Batch, Erase, ErrorCode, blocking::Client};
use serde_json::{Value, json};

use crate::harness::{Daemon, Socket, Store, eventually, files_under, keys_of};

const SCHEMA: &str =
    "--field owner:keyword --field note:text --vector 8 --vector terms=sparse --retention forever";

/// What one version of a document holds, and no other does.
struct Secret {
    word: String,
    vector: Vec<f32>,
}

impl Secret {
    fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self {
            word: (0..24).map(|_| rng.lowercase()).collect(),
            vector: (0..8).map(|_| rng.f32()).collect(),
        }
    }

    fn put(&self, key: &str, owner: &str) -> Value {
        let (value, terms) = (
            json!({"owner": owner, "note": format!("about {}", self.word)}),
            json!({"indices": [1, 2], "values": self.vector[..2]}),
        );
        json!({"put": key, "value": value, "vector": self.vector, "vectors": {"terms": terms}})
    }

    /// Bodies are compressed by LZ4 against others in the same file. It has no entropy coding, so a file
    /// whose decoded content has a random word spells that out once, though chance may split it.
    fn files(&self, dir: &Path) -> Vec<String> {
        let floats = esker_model::vector::to_bytes(&self.vector);
        let pieces = Vec::from_iter(self.word.as_bytes().chunks(8).chain(floats.chunks(8)));
        let holds = |bytes: Vec<u8>| {
            pieces.iter().any(|piece| memchr::memmem::find(&bytes, piece).is_some())
        };
        let files = files_under(dir).into_iter().filter(|file| fs::read(file).is_ok_and(holds));
        files.map(|file| file.display().to_string()).collect()
    }
}

#[track_caller]
fn assert_gone(secrets: &[Secret], dir: &Path) {
    assert_eq!(Vec::from_iter(secrets.iter().flat_map(|it| it.files(dir))), [""; 0]);
}

#[track_caller]
fn assert_kept(secrets: &[Secret], dir: &Path) {
    secrets.iter().for_each(|it| assert!(!it.files(dir).is_empty(), "{} is in no file", it.word));
}

/// Versions of `ann` in a merged set, a flushed one and the log, among other people's.
fn fill(daemon: &Daemon) -> (Vec<Secret>, String) {
    let (secrets, mut first) = (Vec::from_iter((0..3).map(Secret::new)), None);
    for (round, (secret, step)) in
        secrets.iter().zip(["compact c", "flush c", "status c"]).enumerate()
    {
        let others = (0..300)
            .map(|n| Secret::new(1000 * (1 + round as u64) + n).put(&format!("k{n}"), "other"));
        let at = daemon
            .commit(others.chain([secret.put("ann", if round == 0 { "ann" } else { "anon" })]));
        first.get_or_insert(at);
        daemon.run(step).ok();
    }
    (secrets, first.unwrap())
}

#[track_caller]
fn assert_forgotten(daemon: &Daemon, name: &str, first: &str) {
    for snapshot in [String::new(), format!("--as-of {first}")] {
        assert_eq!(daemon.run(&format!("count {name} {snapshot}")).json()["count"], 300);
        let search = format!("search {name} --text {} {snapshot}", Secret::new(0).word);
        assert_eq!(keys_of(&daemon.run(&search).json()), "");
    }
    assert_eq!(daemon.run(&format!("history {name} ann")).json()["revisions"], json!([]));
}

#[test]
fn no_file_holds_an_erased_key() {
    let mut daemon = Daemon::with_schema("", SCHEMA);
    for view in ["h --history", "all --where `owner IS NOT NULL`", "by_owner --key owner"] {
        daemon.run(&format!("view create {view} --source c")).ok();
    }
    let ((secrets, first), data) = (fill(&daemon), daemon.path("data"));
    daemon.run(&format!("pin add c audit --at {first}")).ok();
    daemon.run("branch c b").ok();
    daemon.run("branch b twig").ok();
    assert_kept(&secrets, &data);

    let dry = daemon.run("erase c --where owner='ann' --dry-run").json();
    assert_eq!(
        (&dry["keys"], &dry["past_only"], &dry["first_keys"]),
        (&json!(1), &json!(1), &json!(["ann"]))
    );
    daemon.run("erase c ann").exits(2, "invalid-argument", "1 key");
    assert_kept(&secrets, &data);
    let report = daemon.run("erase c --where owner='ann' --yes -m request-17").json();
    assert_eq!(report["branches"], json!(["default/b", "default/twig"]));
    assert_gone(&secrets, &data);
    assert_kept(&[Secret::new(1000), Secret::new(3299)], &data);

    daemon.in_every_place(|daemon| {
        ["c", "b", "twig", "all"].iter().for_each(|name| assert_forgotten(daemon, name, &first));
        assert_eq!(daemon.run("count by_owner").json()["count"], 300);
        let audit = daemon.run("log c --erasures").json();
        assert_eq!(
            (&audit["erased"], &audit["message"], audit["who"].is_string()),
            (&json!(1), &json!("request-17"), true)
        );
        assert_gone(&secrets, &data);
    });
    daemon.commit([Secret::new(9).put("ann", "new")]);
    daemon.in_every_place(|daemon| assert_eq!(daemon.revisions("ann", "kind"), "set"));
}

#[test]
fn a_branch_spares_its_origin() {
    let daemon = Daemon::with_schema("", SCHEMA);
    let (secrets, first) = fill(&daemon);
    daemon.run("branch c b").ok();
    assert_eq!(daemon.run("erase b --prefix an --yes").json()["spared_origin"], "default/c");
    assert_forgotten(&daemon, "b", &first);
    assert_eq!(daemon.revisions("ann", "kind"), "set set set");
    daemon.run("drop c --yes").ok();
    assert_gone(&secrets, &daemon.path("data"));
}

#[test]
fn a_filter_finds_what_only_a_branch_has_kept() {
    let (daemon, secrets) = (Daemon::with_schema("", SCHEMA), [Secret::new(0)]);
    daemon.commit([secrets[0].put("a", "ann"), Secret::new(1).put("b", "bob")]);
    daemon.run("branch c old").ok();
    daemon.run("put c a {}").ok();
    daemon.run("compact c --horizon now --yes").ok();
    // What is written in a branch takes nothing from its origin.
    daemon.run(r#"patch old b {"owner":"ann"}"#).ok();
    assert_eq!(daemon.run("erase c --where owner='ann' --yes").json()["keys"], 1);
    assert_gone(&secrets, &daemon.path("data"));
    assert_eq!(keys_of(&daemon.run("scan c").json()), "b");
}

#[test]
fn a_feed_that_resumes_at_an_erasure_misses_nothing() {
    let daemon = Daemon::with_schema("", "--clock source");
    daemon.run("put c a {} --commit-ts 10").ok();
    for key in ["a", "b"] {
        daemon.run(&format!("erase c {key} --yes")).ok();
    }
    daemon.run("put c next {} --commit-ts 11").ok();
    let feed = daemon.run("changes c").ok().lines();
    assert_eq!(feed.len(), 3);
    let resumed = format!("changes c --after {}", feed[0]["commit_ts"].as_str().unwrap());
    assert_eq!(daemon.run(&resumed).ok().lines(), feed);
}

#[test]
fn only_the_files_that_hold_the_key_are_rewritten() {
    let daemon = Daemon::start("");
    for key in ["a", "b", "c"] {
        daemon.commit([
            json!({"put": key, "text": "1"}),
            json!({"put": format!("{key}2"), "text": "1"}),
        ]);
        daemon.run("flush c").ok();
    }
    let sets = || Vec::from_iter(daemon.status("c").sets.into_iter().map(|set| set.name));
    let before = sets();
    daemon.run("erase c b --yes").ok();
    assert_eq!(
        Vec::from_iter(before.iter().map(|name| sets().contains(name))),
        [true, false, true]
    );
}

#[test]
fn an_erasure_reaches_the_store_and_its_followers() {
    let store = Store::directory();
    let writer = store.serve("");
    writer.run(&format!("create c {SCHEMA}")).ok();
    let ((secrets, first), follower) = (fill(&writer), store.serve("--follow"));
    writer.run("branch c b").ok();
    assert_eq!(follower.revisions("ann", "kind"), "set set set");
    assert_kept(&secrets, store.dir.path());
    assert_kept(&secrets[..2], &follower.path("data"));

    writer.run("erase c ann --yes").ok();
    assert_gone(&secrets, store.dir.path());
    assert_gone(&secrets, &writer.path("data"));
    ["c", "b"].iter().for_each(|name| assert_forgotten(&follower, name, &first));
    eventually("the follower dropped its copies", || {
        secrets.iter().all(|it| it.files(&follower.path("data")).is_empty())
    });
    store.run("verify").ok();
}

#[test]
fn the_feed_carries_an_erasure_to_a_replica() {
    let (source, replica) = (Daemon::with_schema("", SCHEMA), Daemon::with_schema("", SCHEMA));
    let (secrets, _) = fill(&source);
    let copy = |flags: &str| {
        let feed = source.run(&format!("changes c {flags}")).ok();
        replica.pipe("import c - --format changes", feed.stdout()).ok();
        feed.stdout().to_owned()
    };
    let (old_feed, last) = (copy(""), source.run("put c later {}").commit_ts());
    assert_kept(&secrets, &replica.path("data"));
    source.run("erase c ann --yes").ok();
    source.run("put c after {}").ok();
    assert!(copy(&format!("--after {last}")).contains("erase_range"));
    assert_gone(&secrets, &replica.path("data"));
    replica.run("get c after").ok();

    // A feed from before the erasure does not bring the key back.
    replica.pipe("import c - --format changes", old_feed).ok();
    assert_eq!(replica.revisions("ann", "kind"), "");
    assert!(!copy("").contains(&secrets[0].word));
    assert_gone(&secrets, &replica.path("data"));
}

#[test]
fn earlier_backups_are_counted_and_then_cleared() {
    let (daemon, backups) = (Daemon::with_schema("", SCHEMA), Store::directory());
    let ((secrets, first), back_up) = (fill(&daemon), format!("backup c --to {}", backups.url));
    assert_eq!(daemon.run(&back_up).json()["holding_erased"], 0);
    daemon.run("erase c ann --yes").ok();
    assert_eq!(daemon.run(&back_up).json()["holding_erased"], 1);
    assert_kept(&secrets, backups.dir.path());

    let restore = |name: &str| {
        daemon.run(&format!("restore {name} --original c --backup 1 --from {}", backups.url)).ok()
    };
    restore("c");
    assert_forgotten(&daemon, "c", &first);
    let report = daemon.run(&format!("{back_up} --erase")).json();
    assert_eq!(
        (&report["holding_erased"], report["erased_from"].as_array().unwrap().len()),
        (&json!(0), 1)
    );
    assert_gone(&secrets, backups.dir.path());
    backups.run("verify").ok();
    restore("again");
    assert_forgotten(&daemon, "again", &first);
}

#[test]
fn the_key_itself_goes_once_the_feed_has_passed_it() {
    const KEY: &str = "ann@example.com";
    let (mut daemon, backups) = (Daemon::with_schema("", SCHEMA), Store::directory());
    let (secrets, data) = ([Secret::new(0)], daemon.path("data"));
    let has_key = || {
        let holds = |bytes: Vec<u8>| memchr::memmem::find(&bytes, KEY.as_bytes()).is_some();
        files_under(&data).iter().any(|file| fs::read(file).is_ok_and(holds))
    };
    daemon.commit([secrets[0].put(KEY, "ann"), Secret::new(1).put("bob", "bob")]);
    let old_feed =
        daemon.run("changes c").ok().stdout().replace(&daemon.status("c").id.to_string(), "other");
    daemon.run(&format!("backup c --to {}", backups.url)).ok();
    daemon.run(&format!("erase c {KEY} --yes")).ok();
    assert!(has_key() && daemon.run("changes c").ok().stdout().contains(KEY));
    daemon.run("compact c --horizon now --yes").ok();
    assert!(!has_key());

    // Its hash still keeps out a late copy, a restore and the earlier backup.
    daemon.crash_and_resume("");
    daemon.pipe("import c - --format changes", old_feed).ok();
    assert_eq!(keys_of(&daemon.run("scan c").json()), "bob");
    daemon.run(&format!("restore c --from {}", backups.url)).ok();
    assert_eq!(keys_of(&daemon.run("scan c").json()), "bob");
    eventually("the restored rows are gone", || secrets[0].files(&data).is_empty());
    assert_eq!(daemon.run("log c --erasures").json()["erased"], 1);
    daemon.run(&format!("backup c --to {} --erase", backups.url)).ok();
    assert_gone(&secrets, backups.dir.path());
}

#[test]
fn the_reason_for_a_refused_change_quotes_no_erased_value() {
    let (daemon, secrets) = (Daemon::with_schema("", "--field owner:keyword"), [Secret::new(0)]);
    daemon.commit([json!({"put": "ann", "value": {"n": secrets[0].word}})]);
    daemon.run("alter c --add-field n:int").fails("invalid-argument", &secrets[0].word);
    daemon.run("branch c b").ok();
    daemon.run("erase c ann --yes").ok();
    assert_gone(&secrets, &daemon.path("data"));
}

#[test]
fn an_erasure_outlasts_a_crash() {
    let mut daemon = Daemon::with_schema("", SCHEMA);
    let (secrets, first) = fill(&daemon);
    let mut collection = daemon.collection("c");
    let erasing = thread::spawn(move || collection.erase(Erase::keys(["ann"])));
    eventually("it was recorded", || !daemon.run("log c --erasures").ok().lines().is_empty());
    daemon.crash_and_resume("");
    assert_forgotten(&daemon, "c", &first);
    assert_eq!(erasing.join().unwrap().unwrap().keys, 1);
    assert_gone(&secrets, &daemon.path("data"));
    assert_eq!(daemon.run("log c --erasures").ok().lines().len(), 1);
}

#[test]
fn it_needs_a_grant_of_its_own() {
    let mut daemon = Daemon::stopped();
    let [admin, eraser] = [("admin", "admin:*"), ("eraser", "erase:c")]
        .map(|(name, grant)| daemon.add_token(name, grant));
    daemon.resume("--listen 127.0.0.1:0 --set access.tokens=tokens.toml");
    daemon.run("create c --field n:int").ok();
    daemon.run("erase c --prefix `` --yes").exits(2, "invalid-argument", "empty");
    daemon.socket = Socket::Tcp;
    let [mut admin, mut eraser] = [admin, eraser]
        .map(|secret| Client::new(daemon.options().token(secret)).collection("c").unwrap());
    admin.put("a", "{}").unwrap();
    let mut batch = Batch::new();
    batch.erase_range(esker_client::KeyRange::all());
    let refusals = [
        admin.erase(Erase::keys(["a"])).unwrap_err(),
        admin.write(&batch).unwrap_err(),
        eraser.get("a").unwrap_err(),
        eraser.erase(Erase::matching("n = 1")).unwrap_err(),
    ];
    assert_eq!(refusals.map(|it| it.code()), [ErrorCode::PermissionDenied; 4]);
    assert_eq!(eraser.erase(Erase::keys(["a", "absent"])).unwrap().keys, 1);
}
