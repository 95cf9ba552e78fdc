//! A token that is bound to a filter sees a collection that has only the documents that pass.

use esker_client::KeyRange;
use esker_proto::{Command, Frame, Reply, Secret, VERSION};
use serde_json::{Value, json};

use crate::harness::{
    API, Daemon, Run, Wire, frame, frame_for, keys_of, read_frame, scores_of, text,
};

const FLAGS: &str = "--set access.tokens=tokens.toml";
const SCHEMA: &str = "--field tenant:keyword --field words:text --field tag:keyword --vector 2";

/// A daemon, and the secret of tenant `a`.
fn start() -> (Daemon, String) {
    let mut daemon = Daemon::stopped();
    let add = "token add a --file tokens.toml --grant read:* --where `tenant = 'a'`";
    let token = text(&daemon.run(add).json()["token"]);
    daemon.resume(&format!("{API} {FLAGS}"));
    daemon.run(&format!("create c {SCHEMA}")).ok();
    (daemon, token)
}

fn put(key: &str, tenant: &str, words: &str) -> Value {
    let tag = format!("tag-{tenant}");
    json!({"put": key, "value": {"tenant": tenant, "words": words, "tag": tag}, "vector": [words.len(), 1]})
}

fn run_as(daemon: &Daemon, token: &str, line: &str) -> Run {
    daemon.run(&format!("--token {token} {line}"))
}

#[test]
fn reads_are_those_of_a_collection_with_no_other_documents() {
    let (mut daemon, token) = start();
    let own = [put("1", "a", "red fox"), put("3", "a", "red red hen"), put("5", "a", "blue")];
    daemon
        .commit(own.clone().into_iter().chain([put("2", "b", "red"), put("4", "b", "secret fox")]));
    daemon.run(&format!("create alone {SCHEMA}")).ok();
    daemon.pipe("write alone", json!({"ops": own}).to_string()).ok();
    let check = |daemon: &Daemon| {
        for (command, flags) in [
            ("scan", "--facet tag"),
            ("scan", "--reverse --limit 2"),
            ("scan", "--sort tag:desc --where `tenant = 'b' OR tenant != 'b'`"),
            ("search", "--text `red fox secret` --facet tag"),
            ("search", "--text red --range 2 4"),
            ("search", "--text `secrat reds` --typos --total"),
            ("search", "--text `fox sec` --type-ahead --explain"),
            ("search", "--like 1 --text-field words --group-by tag"),
            ("scan", "--where `tag = 'x'` --facet tag:unfiltered --total"),
            ("search", "--vector [3,1] --limit 2"),
            ("search", "--text fox --vector [10,1] --where `NOT tag = 'x'`"),
        ] {
            let seen = run_as(daemon, &token, &format!("{command} c {flags}")).json();
            let alone = daemon.run(&format!("{command} alone {flags}")).json();
            assert_eq!(
                (keys_of(&seen), &seen["facets"]),
                (keys_of(&alone), &alone["facets"]),
                "{flags}"
            );
            assert_eq!(seen["continuation"].is_null(), alone["continuation"].is_null());
            assert_eq!(
                (&seen["total"], &seen["rows"][0]["explain"]),
                (&alone["total"], &alone["rows"][0]["explain"])
            );
            if command == "search" {
                assert_eq!(scores_of(&seen), scores_of(&alone), "{flags}");
            }
        }
        let run = |line: &str| run_as(daemon, &token, line);
        assert_eq!(run("count c").json()["count"], 3);
        assert_eq!(run("count c --where `tenant = 'b'`").json()["count"], 0);
        assert_eq!(run("export c").ok().lines().len(), 3);
        assert_eq!(run("get c 1 --select words").json()["value"], json!({"words": "red fox"}));
        run("search c --like 2").fails("not-found", "no document");
        run("get c 2 --select words").fails("not-found", "has no");
        run("scan c --where `tag = 'x') OR (tenant = 'b'`")
            .fails("invalid-argument", "position 10");
    };
    check(&daemon);
    daemon.crash_and_resume(&format!("{API} {FLAGS}"));
    daemon.run("flush c").ok();
    check(&daemon);

    // Another's token for the next page gives no more.
    let next = text(&daemon.run("scan c --limit 1").json()["continuation"]);
    assert_eq!(
        keys_of(&run_as(&daemon, &token, &format!("scan c --continue {next}")).json()),
        "3 5"
    );
    let page = daemon.api().with_token(&token);
    assert_eq!(keys_of(&page.post("POST c/search", json!({"text": "fox"})).json()), "1");
    page.ask("GET c/documents/4").fails(404, "not-found", "");
}

#[test]
fn it_holds_for_requests_that_one_core_forwards_to_another() {
    let (daemon, token) = start();
    let fill = |name: &&str| {
        daemon.run(&format!("create {name} {SCHEMA}")).ok();
        let batch = json!({"ops": [put("1", "a", ""), put("2", "b", "")]});
        daemon.pipe(&format!("write {name}"), batch.to_string()).ok();
        daemon.status(name).core != daemon.status("c").core
    };
    let other = ["d", "e", "f", "g"].into_iter().find(fill);

    let mut wire = Wire::connect(&daemon);
    let token = Some(Secret(token.as_bytes()));
    wire.send(&frame(1, Command::Hello { oldest: VERSION, newest: VERSION, token }));
    assert_eq!(wire.outcome(), (1, None));
    let count = Command::Count { range: KeyRange::all(), filter: None, read: Default::default() };
    wire.send(&frame_for(Some(other.unwrap()), 2, count));
    let reply = read_frame(&wire.0).unwrap();
    let reply = Reply::decode(Frame::first(&reply).unwrap().unwrap()).unwrap();
    assert!(matches!(reply, Reply::Count { count: 1, .. }), "{reply:?}");
}

#[test]
fn the_past_shows_a_document_only_while_it_passes() {
    let (mut daemon, token) = start();
    let start = daemon.commit([
        put("k", "b", "secret"),
        put("m", "a", "mine"),
        put("theirs", "b", "secret"),
    ]);
    let came = daemon.commit([put("k", "a", "first")]);
    daemon.commit([put("k", "a", "second"), put("theirs", "b", "secret again")]);
    let left = daemon.commit([put("k", "b", "secret")]);
    daemon.commit([json!({"delete": "k"})]);
    daemon.commit([put("n", "a", "mine")]);
    daemon.commit([json!({"delete_range": ["secret", "zz"]})]);
    daemon.commit([json!({"delete_range": ["l-secret", "secret"]})]);
    let check = |daemon: &Daemon| {
        let run = |line: &str| {
            let run = run_as(daemon, &token, line).ok();
            assert!(
                !run.stdout().contains("secret") && !run.stdout().contains("theirs"),
                "{run:?}"
            );
            run
        };
        let revisions = |flags: &str| daemon.revisions(&format!("{flags} --token {token}"), "kind");
        assert_eq!(revisions("k"), "set set delete");
        assert_eq!(revisions(&format!("k --from {left}")), "delete");
        assert_eq!(revisions("m"), "set delete");
        let first = run("history c k --limit 2 --preview 3").json();
        assert_eq!(first["revisions"][0]["text"], "{\"t");
        assert_eq!(revisions(&format!("k --continue {}", text(&first["continuation"]))), "delete");
        let [theirs, nobodys] = ["theirs", "none"]
            .map(|key| run(&format!("history c {key} --limit 1 --as-of {left}")).json());
        assert_eq!(theirs, nobodys);

        let diff = |from: &str, to: &str| {
            let lines = run(&format!("diff c {from} {to} --bodies")).lines();
            Vec::from_iter(lines.iter().map(|it| text(&it["key"]) + " " + &text(&it["change"])))
                .join(", ")
        };
        assert_eq!(
            [diff(&start, &came), diff(&came, &left), diff(&start, &left)],
            ["k added", "k removed", ""]
        );
        assert_eq!(run(&format!("diff c {start} {came} --where `tenant = 'b'`")).stdout(), "");
        assert_eq!(keys_of(&run(&format!("scan c --as-of {start}")).json()), "m");

        let commits = run("changes c --after 0").lines();
        let ops =
            Vec::from_iter(commits.iter().flat_map(|commit| commit["ops"].as_array().unwrap()));
        let puts = Vec::from_iter(ops.iter().map(|op| op["put"].as_str().unwrap_or("-"))).join(" ");
        assert_eq!((commits.len(), &*puts), (6, "m k k - n -"));
        assert_eq!(
            (ops[3], ops[5]),
            (&json!({"delete": "k"}), &json!({"delete_range": ["m", "n\0"]}))
        );
        assert_eq!(
            run(&format!("changes c --snapshot --after {came}")).lines()[0]["ops"]
                .as_array()
                .unwrap()
                .len(),
            2
        );
    };
    check(&daemon);
    daemon.crash_and_resume(FLAGS);
    daemon.run("flush c").ok();
    check(&daemon);
    daemon.run("view create audit --source c --history").ok();
    check(&daemon);
    for line in ["scan audit", "changes audit", "count audit"] {
        run_as(&daemon, &token, line).fails("invalid-argument", "the token's filter");
    }
    daemon.run("erase c theirs --yes").ok();
    check(&daemon);
}

#[test]
fn nothing_else_tells_of_the_other_documents() {
    let (daemon, token) = start();
    daemon.commit([put("2", "b", "secret")]);
    let run = |line: &str| run_as(&daemon, &token, line);
    assert_eq!(run("status c").json()["written"]["user_bytes"], 0);
    for line in [
        "log c",
        "status",
        "top --count 1",
        "put c k {}",
        "revert c --to now --dry-run",
        "branch c d",
    ] {
        run(line).fails("permission-denied", "token a");
    }
    // A filter that cannot be judged passes nothing.
    daemon.run("alter c --drop-field tenant").ok();
    for line in ["get c 2", "scan c", "count c", "history c 2", "changes c", "diff c now"] {
        run(line).fails("invalid-argument", "the token's filter");
    }

    let add = |flags: &str| daemon.run(&format!("token add new --file tokens.toml {flags}"));
    add("--grant write:c --where `tenant = 'a'`").fails("invalid-argument", "can only read");
    add("--grant read:c --where `tenant = `").fails("invalid-argument", "position");
    add("--grant read:c --where ``").fails("invalid-argument", "position");
    assert_eq!(daemon.run("token list --file tokens.toml").json()["where"], "tenant = 'a'");
}
