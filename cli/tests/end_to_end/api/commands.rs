//! Each route gives what its command does.

use serde_json::{Value, json};

use crate::harness::{API, Api, Daemon, keys_of, text};

fn books() -> (Daemon, Api) {
    let mut daemon = Daemon::stopped();
    daemon.resume(API);
    let api = daemon.api();
    let schema = json!({"fields": {"title": "text:english", "year": "int"}, "vector": "2:cosine"});
    assert_eq!(api.post("PUT c", schema).status, 201);
    let book = |key, title, year, x| json!({"put": key, "value": {"title": title, "year": year}, "vector": [x, 1]});
    let ops = [
        book("a", "Sands of Mars", 1951, 0),
        book("b", "Dune sand", 1965, 1),
        book("c", "Sea", 1990, 9),
    ];
    api.post("POST c/write", json!({"ops": ops})).json();
    (daemon, api)
}

#[test]
fn a_read_answers_as_its_command_does() {
    let (daemon, api) = books();
    let at = text(&api.ask("PUT c/pins/p").json()["at"]);
    daemon.run("patch c a {\"year\":1952} --message why").ok();
    daemon.run("delete c b").ok();
    let end = text(&api.ask("PUT c/pins/end").json()["at"]);
    let same = |line: &str, body: Value, command: &str| {
        let (response, printed) = (api.post(line, body), daemon.run(command).ok());
        assert!(!printed.stdout().is_empty());
        assert_eq!(response.text(), printed.stdout(), "{line}");
    };
    same(
        "POST c/search",
        json!({"text": "sand", "vector": [1, 1], "where": "year<:y", "params": {"y": 1980}, "limit": 1,
            "as_of": "pin:p", "facet": ["year"], "select": "title", "with_vector": true}),
        "search c --text sand --vector [1,1] --where year<:y --param y=1980 --limit 1 --as-of pin:p \
         --facet year --select title --with-vector",
    );
    same("POST c/analyze", json!({"field": "title", "text": "Sands"}), "analyze c title Sands");
    api.post("PATCH c", json!({"synonyms": ["ocean, sea"]})).json();
    same(
        "POST c/search",
        json!({"text": "ocean", "highlight": "title", "total": true, "stats": "year", "as_of": "pin:p"}),
        "search c --text ocean --highlight title --total --stats year --as-of pin:p",
    );
    assert_eq!(keys_of(&api.ask("GET c/search?text=ocean").json()), "c");
    for (line, command) in [
        (
            "c/search?text=sand&as_of=pin:p&sort=year:desc",
            "search c --text sand --as-of pin:p --sort year:desc",
        ),
        (
            "c/scan?reverse&range=a&range=c&as_of=pin:p",
            "scan c --reverse --range a c --as-of pin:p",
        ),
        ("c/count?where=year%3E1960&as_of=pin:end", "count c --where year>1960 --as-of pin:end"),
        ("c/export?as_of=pin:p", "export c --as-of pin:p"),
        ("c/history/a?diff&as_of=pin:end", "history c a --diff --as-of pin:end"),
        ("c/diff?from=pin:p&to=pin:end&bodies", "diff c pin:p pin:end --bodies"),
        ("c/changes?after=pin:p", "changes c --after pin:p"),
        ("c/changes?after=pin:p&snapshot", "changes c --after pin:p --snapshot"),
        ("c/alias", "alias show c"),
    ] {
        same(&format!("GET {line}"), json!({}), command);
    }
    assert_eq!(api.ask("GET c/pins").json(), Value::from(daemon.run("pin list c").lines()));
    assert_eq!(api.ask("GET /v1/collections").json(), Value::from(daemon.run("list").lines()));
    assert_eq!(api.ask("GET c/log").json()["commits"], Value::from(daemon.run("log c").lines()));
    assert_eq!(api.ask("GET /v1/status").json()["collections"], 1);
    assert_eq!(api.ask("GET /v1/top").json()["daemon"]["cores"], 2);
    assert_eq!(api.ask("GET c/export?as_of=pin:p").header("esker-snapshot"), Some(&*at));
    assert_eq!(api.ask("GET c/diff?from=pin:p&to=pin:end").header("esker-to"), Some(&*end));

    let rows = &api.post("POST c/get", json!({"keys": ["b", "c"]})).json()["rows"];
    assert_eq!((&rows[0], &rows[1]["key"]), (&Value::Null, &json!("c")));
    let unset =
        json!({"text": null, "vector": null, "where": null, "params": null, "select": null});
    assert_eq!(keys_of(&api.post("POST c/search", unset).json()), "a c");
    let first = api.post("POST c/scan", json!({"limit": 1})).json();
    assert_eq!(
        keys_of(&api.post("POST c/scan", json!({"continue": first["continuation"]})).json()),
        "c"
    );
    assert_eq!(api.ask("DELETE c/pins/p").json()["dropped"], "p");
}

#[test]
fn every_kind_of_write_commits() {
    let (daemon, api) = books();
    let sourced = json!({"ops": [{"delete": "a"}], "source": {"seq": 1}, "message": "once"});
    let duplicates = [(); 2].map(|()| {
        api.post("POST c/write?until_visible", sourced.clone()).json()["duplicate"].clone()
    });
    assert_eq!(duplicates, [false, true]);
    assert_eq!(
        api.post("POST c/delete", json!({"where": "year > 1960", "dry_run": true})).json()["count"],
        2
    );
    assert_eq!(api.post("POST c/delete", json!({"where": "year > 1970"})).json()["deleted"], 1);
    api.post("POST c/delete", json!({"prefix": "b"})).json();
    api.ask("POST c/increment/n").json();
    api.post("POST c/increment/n", json!({"by": 4})).json();
    api.post("POST c/set/add/s", json!({"members": ["x", "y"]})).json();
    api.post("POST c/set/remove/s", json!({"members": ["x"]})).json();
    assert_eq!(daemon.documents(), "n {\"counter\":5}\ns {\"set\":[\"y\"]}");
}

#[test]
fn a_schema_is_patched() {
    let (daemon, api) = books();
    let patch = json!({"fields": {"year": "float", "title": null, "tag": "keyword"}, "vector": null,
        "vectors": {"new": 3, "terms": "sparse"}, "retention": "90d", "merge_max_set_bytes": "1MiB"});
    let status = api.post("PATCH c", patch.clone()).json();
    assert_eq!(
        status["fields"],
        json!([{"name": "year", "type": "float"}, {"name": "tag", "type": "keyword"}])
    );
    assert_eq!((&status["vector"], &status["vectors"]["terms"]), (&Value::Null, &json!("sparse")));
    assert_eq!(
        (&status["retention"], &status["merge_max_set_bytes"]),
        (&json!("90d"), &json!(1 << 20))
    );
    assert_eq!(api.post("PATCH c", patch).json()["fields"], status["fields"]);
    api.post("PATCH c", json!({"add_fields": {"title": "int"}})).fails(
        400,
        "invalid-argument",
        "title",
    );

    let sparse = json!({"indices": [4], "values": [2]});
    api.post("PATCH c/documents/b", json!({"value": {}, "vectors": {"terms": sparse}})).json();
    assert_eq!(
        keys_of(&api.post("POST c/search", json!({"vector": sparse, "using": "terms"})).json()),
        "b"
    );
    api.post("PUT copy", json!({"fields": status["fields"], "vectors": status["vectors"]})).json();
    assert_eq!(daemon.status("copy").vectors, daemon.status("c").vectors);
}

#[test]
fn the_past_is_branched_reverted_and_erased() {
    let (daemon, api) = books();
    let mistake = api.ask("DELETE c/documents/a").commit_ts();
    assert_eq!(api.post("POST c/branch", json!({"name": "trial"})).json()["origin"], "default/c");
    assert_eq!(api.post("POST c/revert", json!({"commit": mistake})).json()["puts"], 1);
    assert_eq!(keys_of(&api.ask("GET trial/scan").json()), "b c");
    assert_eq!(
        api.post("POST c/erase", json!({"where": "year = 1965", "dry_run": true})).json()["keys"],
        1
    );
    assert_eq!(daemon.keys(""), ["a", "b", "c"]);
    api.post("POST c/erase", json!({"keys": ["b"]})).json();
    assert_eq!(api.ask("GET c/history/b").json()["revisions"], json!([]));
    assert_eq!(api.ask("GET c/log?erasures").json()["commits"][0]["erased"], 1);
    assert_eq!(api.ask("DELETE trial").json()["dropped"], "default/trial");
}

#[test]
fn views_backups_and_upkeep() {
    let (daemon, api) = books();
    api.post("PUT /v1/views/old", json!({"source": "c", "where": "year < 1970"})).json();
    assert_eq!(keys_of(&api.ask("GET old/scan").json()), "a b");
    assert_eq!(api.ask("POST /v1/views/old/reconcile").json()["checked"], 2);
    assert_eq!(api.ask("POST /v1/views/old/rebuild").json()["last_rebuild"]["reason"], "operator");
    assert_eq!(api.ask("GET /v1/views").json()[0]["name"], "default/old");
    api.ask("DELETE /v1/views/c").fails(400, "invalid-argument", "not a view");
    api.ask("DELETE /v1/views/old").json();

    assert_eq!(api.ask("POST c/flush").json()["sets"][0]["versions"], 3);
    let url = format!("file://{}", daemon.path("backups").display());
    let backup = api.post("POST c/backup", json!({"to": url, "keep": 1})).json();
    assert_eq!(api.ask(&format!("GET c/backups?from={url}")).json()[0]["id"], backup["backup"]);
    let before = api.ask("DELETE c/documents/a").commit_ts();
    api.ask("DELETE c/documents/b").json();
    api.post("POST c/compact", json!({"horizon": "now"})).json();
    api.ask(&format!("GET c/scan?as_of={before}")).fails(410, "snapshot-too-old", "");
    let restored = api.post("POST c/restore", json!({"from": url})).json();
    assert_eq!(keys_of(&api.ask("GET c/scan").json()), "a b c");
    api.ask("POST c/alias/undo").json();
    assert_eq!(keys_of(&api.ask("GET c/scan").json()), "c");
    assert_eq!(api.post("PUT c/alias", json!({"id": restored["id"]})).json()["id"], restored["id"]);

    let load = daemon.collection("c").begin_load().unwrap().id();
    api.ask(&format!("DELETE c/loads/{load}")).json();
    assert_eq!(daemon.status("c").loads, []);
}

/// A new command must get a route, or be named here.
#[test]
fn every_client_command_has_a_route() {
    let daemon = Daemon::start(API);
    let document = daemon.api().ask("GET /v1/openapi.json").text().to_owned();
    let local = [
        "serve",
        "demo",
        "sync",
        "doctor",
        "token",
        "verify",
        "storage",
        "completions",
        "man",
        "help",
    ];
    let help = daemon.run("help").ok();
    let listing = help.stdout().split_once("Commands:\n").unwrap().1.split_once("\n\n").unwrap().0;
    let commands = listing.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands = Vec::from_iter(commands.filter(|it| !it.is_empty() && !local.contains(it)));
    assert!(commands.len() > 20, "{listing}");
    for command in commands {
        let ids = ['"', '_'].map(|end| format!(r#""operationId":"{command}{end}"#));
        assert!(ids.iter().any(|id| document.contains(id)), "{command}");
    }
}
