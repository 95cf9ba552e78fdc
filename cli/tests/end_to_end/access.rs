//! Tokens and their grants, on every path to the data.

use serde_json::json;

use crate::harness::{Conversation, Daemon, Run, Socket, eventually, keys_of, scores_of, text};

const GUARDED: &str = "--listen 127.0.0.1:0 --http 127.0.0.1:0 --set access.tokens=tokens.toml";

/// A daemon on TCP that knows these tokens, and their secrets. `c` holds two tenants' documents.
pub fn guarded<const N: usize>(grants: [&str; N]) -> (Daemon, [String; N]) {
    let mut daemon = Daemon::stopped();
    let secrets = std::array::from_fn(|n| daemon.add_token(&format!("t{n}"), grants[n]));
    daemon.resume(&format!("{GUARDED} --log trace"));
    daemon.run("create c --field t:text --field tag:keyword --vector 2").ok();
    daemon.commit(
        [("a/1", "red fox"), ("a/2", "red red hen"), ("b/1", "red"), ("b/2", "secret")].map(
            |(key, t)| json!({"put": key, "value": {"t": t, "tag": key}, "vector": [1, t.len()]}),
        ),
    );
    daemon.socket = Socket::Tcp;
    (daemon, secrets)
}

pub fn run_as(daemon: &Daemon, secret: &str, line: &str) -> Run {
    Run::of(daemon.command(line).env("ESKER_TOKEN", secret), "")
}

#[test]
fn each_level_allows_its_commands_and_none_above() {
    let levels = ["monitor", "read", "write", "admin"];
    let grants = levels.map(|level| format!("{level}:default/*"));
    let (daemon, secrets) = guarded(grants.each_ref().map(String::as_str));
    let commands: [&[&str]; 4] = [
        &["status c", "pin list c", "alias show c"],
        &["get c a/1", "scan c", "count c", "search c --text red", "export c"],
        &["put c k {}", "delete c k", "flush c", "pin add c p", "import c - --lane batch"],
        &[
            "pin drop c p",
            "alter c --retention 2d",
            "compact c",
            "create d",
            "import d - --lane replace --allow-empty",
            "alias undo d",
            "drop d --yes",
        ],
    ];
    for (needed, lines) in commands.into_iter().enumerate() {
        for line in lines {
            for secret in &secrets[..needed] {
                run_as(&daemon, secret, line).fails("permission-denied", levels[needed]);
            }
            run_as(&daemon, &secrets[needed], line).ok();
        }
    }
    for line in ["status", "top --count 1", "create other/c", "get other/c k"] {
        run_as(&daemon, &secrets[3], line).fails("permission-denied", "token t3");
    }
}

#[test]
fn tcp_needs_a_known_token_and_no_secret_is_ever_shown() {
    let (daemon, [secret]) = guarded(["admin:*"]);
    let near_miss = format!("{secret}0");
    daemon.run("list").fails("unauthenticated", "needs a token");
    let refusal = run_as(&daemon, &near_miss, "list").fails("unauthenticated", "not one");
    daemon.save("secret", format!("{secret}\r\n"));
    let shown = ["status", "status c", "top --count 1", "token list --file tokens.toml"]
        .map(|line| daemon.run(&format!("{line} --token-file secret")).ok().stdout().to_owned());
    let help = run_as(&daemon, &secret, "get --help").stdout().to_owned();
    let file = std::fs::read_to_string(daemon.path("tokens.toml")).unwrap();
    let all = [shown.concat(), help, file, refusal.to_string(), daemon.log()].concat();
    assert!(all.contains("refused a connection") && !all.contains(&secret[6..]), "{all}");
}

#[test]
fn a_listing_shows_only_what_is_granted() {
    let (daemon, [admin, shop]) = guarded(["admin:*", "read:shop/* read:c:a/"]);
    for name in ["shop/a", "shopping/a", "d"] {
        run_as(&daemon, &admin, &format!("create {name}")).ok();
    }
    let listed = run_as(&daemon, &shop, "list").ok().lines();
    let names: Vec<_> = listed.iter().map(|it| text(&it["name"])).collect();
    assert_eq!(names, ["default/c", "shop/a"]);
    for name in ["d", "absent"] {
        run_as(&daemon, &shop, &format!("count {name}")).fails("permission-denied", name);
    }
}

#[test]
fn the_holder_of_a_prefix_sees_a_collection_of_its_own_rows() {
    let (daemon, [admin, tenant]) = guarded(["admin:*", "write:c:a/"]);
    let ask = |line: &str| run_as(&daemon, &tenant, line);
    for line in ["scan c", "scan c --sort tag", "search c --vector [0,1] --sort tag"] {
        assert_eq!(keys_of(&ask(line).json()), "a/1 a/2", "{line}");
    }
    assert_eq!(ask("export c").ok().lines().len(), 2);
    assert_eq!(ask("count c").json()["count"], 2);
    assert_eq!(ask("count c --where `tag = 'b/1'`").json()["count"], 0);
    assert_eq!(keys_of(&ask("search c --text secret").json()), "");
    let facets = ask("scan c --facet tag").json()["facets"].to_string();
    assert!(facets.contains("a/2") && !facets.contains("b/"), "{facets}");
    assert_eq!(ask("status c").json()["delta_bytes"], 0);

    let scores = scores_of(&ask("search c --text red").json());
    run_as(&daemon, &admin, "delete c b/1").ok();
    assert_eq!(scores_of(&ask("search c --text red").json()), scores);

    for line in ["get c a/1 b/2", "get c b/9", "scan c --prefix b/", "put c b/1 {}", "flush c"] {
        ask(line).fails("permission-denied", "token t1");
    }
    let mixed = r#"{"ops":[{"delete":"a/1"},{"delete":"b/2"}]}"#;
    let refused = Run::of(daemon.command("write c").env("ESKER_TOKEN", &tenant), mixed);
    assert_eq!(refused.lines()[0]["error"], "permission-denied");
    assert_eq!(keys_of(&run_as(&daemon, &admin, "scan c").json()), "a/1 a/2 b/2");
}

#[test]
fn a_continuation_is_of_no_use_to_another_tenant() {
    let (daemon, [admin, a, b]) = guarded(["admin:*", "read:c:a/", "read:c:b/"]);
    let next = |secret, token: &str| run_as(&daemon, secret, &format!("scan c --continue={token}"));
    let first = |secret| text(&run_as(&daemon, secret, "scan c --limit 1").json()["continuation"]);
    assert_eq!(keys_of(&next(&b, &first(&b)).json()), "b/2");
    for owner in [&admin, &b] {
        next(&a, &first(owner)).fails("invalid-token", "");
    }
}

#[test]
fn a_dropped_token_stops_working_on_its_open_connections() {
    let (daemon, [secret]) = guarded(["write:c"]);
    let mut writer = Conversation::start(daemon.command("write c").env("ESKER_TOKEN", &secret));
    let mut write = || {
        writer.say(r#"{"ops":[]}"#);
        writer.hear()["error"].take()
    };
    assert_eq!(write(), json!(null));
    daemon.run("token drop t0 --file tokens.toml").ok();
    eventually("the token was refused", || write() == "unauthenticated");

    let successor = daemon.add_token("t0", "read:c");
    eventually("the new token worked", || {
        run_as(&daemon, &successor, "count c").0.status.success()
    });
    run_as(&daemon, &secret, "count c").fails("unauthenticated", "");
}

#[test]
fn metrics_need_a_monitor_of_everything_and_health_needs_nothing() {
    let (daemon, [monitor, narrow]) = guarded(["monitor:*", "admin:default/*"]);
    let status = |secret| daemon.http("/metrics", &["--oauth2-bearer", secret]).0;
    assert_eq!([&*monitor, &narrow, "esker_guess"].map(status), [200, 403, 401]);
    assert_eq!(["/metrics", "/health/ready"].map(|path| daemon.http(path, &[]).0), [401, 200]);
}

#[test]
fn an_unguarded_address_beyond_loopback_is_refused() {
    let daemon = Daemon::stopped();
    let check = |flags: &str| Run::of(&mut daemon.serve(&format!("--check {flags}")), "");
    daemon.add_token("t", "admin:*");
    daemon.make_certificate("own");
    let (tokens, tls) =
        ("--set access.tokens=tokens.toml", "--set tls.cert=own.pem --set tls.key=own.key");
    for open in ["--listen 0.0.0.0:0", "--http [::]:0"] {
        check(&format!("{open} {tokens}")).fails("invalid-argument", "tls.cert");
        check(&format!("{open} {tls}")).fails("invalid-argument", "access.tokens");
        check(&format!("{open} {tls} {tokens}")).ok();
        check(&format!("{open} --insecure")).ok();
    }
}

#[test]
fn a_prefix_reaches_nothing_that_all_keys_share() {
    let (daemon, [tenant]) = guarded(["write:c:a/"]);
    for line in [
        "delete c --prefix a",
        "delete c --where tag='a/1'",
        r#"put c a/1 {} --source {"seq":1}"#,
        "import c - --lane batch",
        "increment c b/n",
        "patch c b/1 {}",
    ] {
        run_as(&daemon, &tenant, line).fails("permission-denied", "write grant");
    }
    run_as(&daemon, &tenant, "delete c --prefix a/").ok();
}

#[test]
fn a_history_that_the_caller_cannot_see_outlasts_a_replacement() {
    let (daemon, [admin, owner]) = guarded(["admin:*", "admin:c"]);
    run_as(&daemon, &admin, "view create h --source c --history").ok();
    run_as(&daemon, &owner, "put c k {}").ok();
    run_as(&daemon, &owner, "import c - --lane replace --allow-empty").ok();
    let revisions = run_as(&daemon, &admin, "history h k").json()["revisions"].take();
    assert!(revisions[0]["kind"] == "set" && revisions[1]["kind"] == "delete", "{revisions}");
}
