//! Tokens, grants, TLS and the pages of other origins, on every route.

use std::process::Command;

use serde_json::json;

use crate::harness::{API, Api, Daemon, Run, eventually};

/// A request for each route of the daemon's own table, with a body that the route takes.
fn every_route(api: &Api, daemon: &Daemon) -> Vec<(String, String)> {
    let document = api.ask("GET /v1/openapi.json").json();
    let (url, mut requests) = (format!("file://{}", daemon.path("backups").display()), Vec::new());
    for (path, methods) in document["paths"].as_object().unwrap() {
        let path = path.replace("{collection}", "c").replace("{load}", "1").replace(['{', '}'], "");
        for (method, operation) in methods.as_object().unwrap() {
            let (query, body) = match operation["operationId"].as_str().unwrap() {
                "put" | "patch" => (String::new(), json!({"value": {}})),
                "set_add" | "set_remove" => (String::new(), json!({"members": ["m"]})),
                "write" => (String::new(), json!({"ops": [{"delete": "key"}]})),
                "get_many" | "erase" => (String::new(), json!({"keys": ["key"]})),
                "delete_many" => (String::new(), json!({"prefix": "k"})),
                "analyze" => (String::new(), json!({"field": "f", "text": ""})),
                "revert" => (String::new(), json!({"to": "now"})),
                "branch" => (String::new(), json!({"name": "d"})),
                "alias_set" => (String::new(), json!({"id": "0".repeat(32)})),
                "view_create" => (String::new(), json!({"source": "d"})),
                "backup" => (String::new(), json!({"to": url})),
                "restore" => (String::new(), json!({"from": url})),
                "backups" => (format!("?from={url}"), json!({})),
                "diff" => ("?from=now".into(), json!({})),
                _ => (String::new(), json!({})),
            };
            requests.push((format!("{} {path}{query}", method.to_uppercase()), body.to_string()));
        }
    }
    assert!(requests.len() > 45);
    requests
}

#[test]
fn every_route_has_the_same_tokens_grants_and_tls() {
    let mut daemon = Daemon::stopped();
    let [admin, other, monitor, reader, writer] = [
        ("admin", "admin:*"),
        ("other", "admin:other"),
        ("monitor", "monitor:c"),
        ("reader", "read:c"),
        ("writer", "write:c"),
    ]
    .map(|(name, grant)| daemon.add_token(name, grant));
    daemon.make_certificate("own");
    daemon.resume(&format!(
        "{API} --set access.tokens=tokens.toml --set tls.cert=own.pem --set tls.key=own.key"
    ));
    daemon.run("create c").ok();
    daemon.run("put c key secret").ok();
    let api = daemon.api().with_flags(&["--cacert", daemon.path("own.pem").to_str().unwrap()]);
    let routes = every_route(&api.with_token(&admin), &daemon);

    // The routes on which a token gets past the gate.
    let allowed = |token: &str| {
        let passes = |(line, body): &&(String, String)| {
            let response = api.with_token(token).send(line, body);
            assert_eq!(
                response.status == 403,
                response.text().starts_with(r#"{"error":"permission-denied""#)
            );
            response.status != 403
        };
        let name = |(line, _): &(String, String)| {
            line.split('?').next().unwrap().replace("/v1/collections/", "")
        };
        Vec::from_iter(routes.iter().filter(passes).map(name))
    };
    for (line, body) in &routes {
        for stranger in [
            api.clone(),
            api.with_token("esker_wrong"),
            api.with_header("Authorization: Basic eA=="),
        ] {
            let response = stranger.send(line, body);
            response.fails(401, "unauthenticated", "token");
            assert_eq!(response.header("www-authenticate"), Some("Bearer"));
        }
        let in_the_clear = api.begin(line, &[&format!("Authorization: Bearer {admin}")]).response();
        in_the_clear.fails(400, "tls-failed", "needs TLS");
    }
    let mut expected = Vec::new();
    for (token, gains) in [
        // These show only what is granted.
        (
            &other,
            "GET /v1/access, GET /v1/collections, GET c/history/key, GET /v1/views, GET /v1/openapi.json",
        ),
        (&monitor, "GET c, POST c/analyze, GET c/alias, GET c/pins, DELETE /v1/views/c"),
        (
            &reader,
            "GET c/changes, GET c/count, POST c/count, GET c/diff, GET c/documents/key, GET c/export, \
            POST c/get, GET c/log, GET c/scan, POST c/scan, GET c/search, POST c/search",
        ),
        (
            &writer,
            "POST c/delete, PUT c/documents/key, PATCH c/documents/key, DELETE c/documents/key, \
            POST c/flush, POST c/import, POST c/increment/key, DELETE c/loads/1, PUT c/pins/pin, \
            POST c/propose, POST c/revert, POST c/set/add/key, POST c/set/remove/key, POST c/write",
        ),
    ] {
        assert_eq!(daemon.documents(), "key secret");
        expected.extend(gains.split(", "));
        let mut allowed = allowed(token);
        allowed.sort();
        expected.sort();
        assert_eq!(allowed, expected);
    }
    assert_eq!(api.with_token(&other).ask("GET /v1/collections").json(), json!([]));
    assert_eq!(api.with_token(&other).ask("GET c/history/key").json()["revisions"], json!([]));
}

#[test]
fn every_route_is_bounded_and_closed_to_other_origins() {
    let daemon = Daemon::start(&format!("{API} --set net.stall_timeout=300ms"));
    daemon.run("put c key secret").ok();
    let api = daemon.api();
    let routes = every_route(&api, &daemon);
    for (line, _) in &routes {
        for (header, cause) in [
            ("Origin: https://other.example", "access.origins"),
            ("Origin: http://127.0.0.1:1", "access.origins"),
            ("Origin: null", "access.origins"),
            ("Sec-Fetch-Site: cross-site", "CORS"),
            ("Sec-Fetch-Site: same-site", "CORS"),
        ] {
            let response = api.begin(line, &[header]).response();
            response.fails(403, "permission-denied", cause);
            assert_eq!(response.header("access-control-allow-origin"), None);
        }
        let mut rebound = api.connect();
        rebound.send(format!(
            "{line} HTTP/1.1\r\nHost: other.example\r\nOrigin: http://other.example\r\n\r\n"
        ));
        rebound.response().fails(403, "permission-denied", "access.hosts");
        // These two read a file of any length as it comes.
        if !line.ends_with("/import") && !line.ends_with("/propose") {
            api.begin(line, &["Content-Length: 67108865"]).response().fails(
                413,
                "limit-exceeded",
                "body",
            );
        }
    }
    for some in routes.chunks(16) {
        let stalled =
            Vec::from_iter(some.iter().map(|(line, _)| api.begin(line, &["Content-Length: 2"])));
        stalled
            .into_iter()
            .for_each(|mut it| _ = it.response().fails(408, "timeout", "stall_timeout"));
    }
    assert_eq!(daemon.documents(), "key secret");
}

#[test]
fn a_configured_origin_gets_cors_and_still_needs_its_token() {
    let mut daemon = Daemon::stopped();
    let token = daemon.add_token("page", "read:c");
    let settings = "access.tokens = 'tokens.toml'\naccess.hosts = ['db.example']\n";
    daemon.save("esker.toml", format!("{settings}access.origins = ['https://app.example']"));
    daemon.resume(&format!("{API} --http 127.0.0.1:0 --config esker.toml"));
    daemon.run("create c").ok();
    let (api, page) = (daemon.api(), daemon.api().with_header("Origin: https://app.example"));
    let asking =
        |api: &Api| api.with_header("Access-Control-Request-Method: POST").ask("OPTIONS c/search");
    let preflight = asking(&page);
    assert!(preflight.header("access-control-allow-headers").unwrap().contains("authorization"));
    let responses =
        [preflight, page.ask("POST c/search"), page.with_token(&token).ask("POST c/search")];
    assert_eq!(responses.each_ref().map(|it| it.status), [204, 401, 200]);
    for response in responses {
        assert_eq!(response.header("access-control-allow-origin"), Some("https://app.example"));
    }
    assert_eq!(asking(&api.with_header("Origin: https://app.example.org")).status, 403);
    for host in ["db.example", "LOCALHOST:80", "[::1]:9"] {
        let own = api
            .with_header(&format!("Host: {host}"))
            .with_header(&format!("Origin: http://{host}"));
        own.with_token(&token).ask("POST c/search").json();
    }

    daemon.save("esker.toml", settings);
    daemon.reload();
    assert_eq!(page.with_token(&token).ask("POST c/search").status, 403);
    let bearer = format!("Authorization: Bearer {}", daemon.add_token("metrics", "monitor:*"));
    let counted = r#"esker_errors_total{code="permission-denied"} 2"#;
    eventually("the refusals were counted", || {
        daemon.http("/metrics", &["-H", &bearer]).1.contains(counted)
    });
    assert_eq!(daemon.http("/v1/collections", &["-H", &bearer]).0, 404);
    assert!(!daemon.log().contains(&token));
}

#[test]
fn a_connection_keeps_no_rights_between_requests_and_a_dropped_token_ends_its_feed() {
    let mut daemon = Daemon::stopped();
    let [reader, other] =
        [("reader", "read:c"), ("other", "read:d")].map(|it| daemon.add_token(it.0, it.1));
    daemon.resume(&format!("{API} --set access.tokens=tokens.toml"));
    daemon.run("create c").ok();
    let (api, mut shared) = (daemon.api(), daemon.api().connect());
    let statuses = [&reader, &other, "", &reader].map(|token| {
        let header = if token.is_empty() {
            String::new()
        } else {
            format!("Authorization: Bearer {token}\r\n")
        };
        shared.send(format!(
            "GET /v1/collections/c/count HTTP/1.1\r\nHost: localhost\r\n{header}\r\n"
        ));
        shared.response().status
    });
    assert_eq!(statuses, [200, 403, 401, 200]);

    let mut feed = api.begin(
        "GET /v1/collections/c/changes?follow",
        &[&format!("Authorization: Bearer {reader}")],
    );
    assert_eq!(feed.response().status, 200);
    daemon.run("token drop reader --file tokens.toml").ok();
    assert!(feed.read_through("\n").contains("unauthenticated"));
}

#[test]
fn it_asks_for_a_clients_certificate_and_answers_to_the_name_in_its_own() {
    let mut daemon = Daemon::stopped();
    daemon.make_certificate("client");
    let line = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=own -addext \
        subjectAltName=IP:127.0.0.1,DNS:db.example -keyout own.key -out own.pem";
    Run::of(Command::new("openssl").args(line.split(' ')).current_dir(daemon.path("")), "").ok();
    daemon.resume(&format!(
        "{API} --set tls.cert=own.pem --set tls.key=own.key --set tls.client_ca=client.pem"
    ));
    let [own, cert, key] =
        ["own.pem", "client.pem", "client.key"].map(|it| daemon.path(it).display().to_string());
    let api = daemon.api().with_flags(&["--cacert", &own]);
    assert!(!Run::of(&mut api.curl("GET /v1/status"), "").0.status.success());
    let known = api.with_flags(&["--cert", &cert, "--key", &key]);
    let status =
        |host: &str| known.with_header(&format!("Host: {host}")).ask("GET /v1/status").status;
    assert_eq!(["db.example", "other.example"].map(status), [200, 403]);
}

#[test]
fn it_is_off_unless_asked_for_and_beyond_loopback_needs_tls_and_tokens() {
    let daemon = Daemon::start("");
    assert!(!daemon.log().contains("API"));
    let checked = Run::of(&mut daemon.serve("--check --api 0.0.0.0:0"), "");
    checked.fails("invalid-argument", "needs TLS (tls.cert and tls.key) and tokens");
}
