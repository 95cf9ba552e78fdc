//! One document: its key in a path, its version in headers, and its errors.

use serde_json::json;

use super::gzip;
use crate::harness::{API, Daemon};

#[test]
fn any_key_and_any_name_fit_in_a_path() {
    let daemon = Daemon::start(API);
    let api = daemon.api();
    assert_eq!(api.ask("PUT shop%2Fb%C3%BCcher").json()["name"], "shop/bücher");
    let long = "\u{e9}".repeat(512);
    let keys: [&[u8]; 9] =
        [b"a/b", b"a b+c", b"%41?#", b".", b"..", b"/", b"\xff\0\r\n", b"search", long.as_bytes()];
    for key in keys {
        let escaped: String = key.iter().map(|byte| format!("%{byte:02X}")).collect();
        let path = format!("shop%2Fb%C3%BCcher/documents/{escaped}");
        api.post(&format!("PUT {path}"), json!({"text": escaped})).json();
        assert_eq!(
            daemon.collection("shop/bücher").get(key).unwrap().unwrap().body,
            escaped.as_bytes()
        );
        assert_eq!(api.ask(&format!("GET {path}?raw")).text(), escaped);
    }
    let get = |key: &str| api.ask(&format!("GET shop%2Fb%C3%BCcher/documents/{key}"));
    assert_eq!(get("a/b").json()["key"], "a/b");
    assert_eq!(get("a%20b+c").json()["key"], "a b+c");
    assert_eq!(get("Li4?key_encoding=base64url").json()["key"], "..");
    assert_eq!(get("%FF%00%0D%0A").json()["key"], json!({"base64": "/wANCg=="}));
    get("").fails(400, "invalid-argument", "a key cannot be empty");
    get(&"k".repeat(1025)).fails(413, "limit-exceeded", "bytes in a key");
}

#[test]
fn a_row_is_what_the_command_prints() {
    let daemon = Daemon::with_schema(API, "--field n:int --vector 2 --vector terms=sparse");
    let api = daemon.api();
    let body = r#"{ "value": {"z": 1.10, "n": 12345678901234567}, "vector": [1, 0], "ttl": "1h",
        "vectors": {"terms": {"indices": [7], "values": [0.5]}} }"#;
    let at = api.send("PUT c/documents/k?message=first", body).commit_ts();
    let got = api.ask(&format!("GET c/documents/k?with_vector&as_of={at}"));
    assert_eq!(got.text(), daemon.run(&format!("get c k --with-vector --as-of {at}")).stdout());
    assert!(got.text().contains(r#""value":{"z":1.10,"n":12345678901234567}"#));
    assert_eq!(got.json()["vectors"]["terms"]["indices"], json!([7]));
    assert_eq!(daemon.revisions("k", "message"), "first");

    api.post("PATCH c/documents/k", json!({"value": {"z": null, "n": 2}})).json();
    let patched = api.ask("GET c/documents/k?with_vector").json();
    assert_eq!((&patched["value"], &patched["vector"]), (&json!({"n": 2}), &json!([1.0, 0.0])));

    // Only the schema says whether white space makes a body text.
    daemon.run("create bytes").ok();
    for (name, member) in [("c", "value"), ("bytes", "text")] {
        daemon.run(&format!("put {name} spaced `{{\"n\": 1}}`")).ok();
        assert!(!api.ask(&format!("GET {name}/documents/spaced")).json()[member].is_null());
        assert!(!api.ask(&format!("GET {name}/scan?prefix=s")).json()["rows"][0][member].is_null());
    }
}

#[test]
fn the_etag_is_the_version() {
    let daemon = Daemon::start(API);
    let api = daemon.api();
    let write = |method: &str, header: &str| {
        let body = if method == "DELETE" { "" } else { r#"{"value":{}}"# };
        api.with_header(header).send(&format!("{method} c/documents/k"), body)
    };
    write("PUT", "If-Match: *").fails(412, "version-conflict", "no document");
    let made = write("PUT", "If-None-Match: *");
    let first = format!("\"{}\"", made.commit_ts());
    assert_eq!(made.header("etag"), Some(&*first));
    assert_eq!(api.ask("GET c/documents/k").header("etag"), Some(&*first));
    assert_eq!(
        api.with_header(&format!("If-None-Match: {first}")).ask("GET c/documents/k").status,
        304
    );
    write("PUT", "If-None-Match: *").fails(412, "version-conflict", "");

    write("PATCH", &format!("If-Match: \"1\", {first}")).json();
    for method in ["PUT", "PATCH", "DELETE"] {
        write(method, &format!("If-Match: {first}")).fails(412, "version-conflict", "");
        write(method, "If-Match: \"other\"").fails(412, "version-conflict", "");
        write(method, "If-Match: nonsense").fails(400, "invalid-argument", "if-match");
    }
    api.with_header(&format!("If-Match: {first}")).ask("GET c/documents/k").fails(
        412,
        "version-conflict",
        "",
    );
    api.post("DELETE c/documents/k", json!({"if_version": "1"})).fails(409, "version-conflict", "");
    api.ask("DELETE c/documents/k?if_version=1").fails(409, "version-conflict", "");
    let twice =
        api.with_header("If-Match: *").post("DELETE c/documents/k", json!({"if_version": "1"}));
    twice.fails(400, "invalid-argument", "only one");
    assert_eq!(daemon.revisions("k", "kind"), "set set");
    write("DELETE", "If-Match: *").json();
    api.ask("GET c/documents/k").fails(404, "not-found", "\"k\"");
}

#[test]
fn a_mistake_is_named_and_changes_nothing() {
    let daemon = Daemon::with_schema(API, "--field n:int");
    let api = daemon.api();
    for (line, body, cause) in [
        ("PUT c/documents/k", r#"{"value":{},"if_verison":"1"}"#, "if_verison"),
        ("PUT c/documents/k", r#"{"value":{},"put":"other"}"#, "takes no `put`"),
        ("PUT c/documents/k?if_verison=1", r#"{"value":{}}"#, "if_verison"),
        ("PUT c/documents/k", r#"{"value":{"n":"x"}}"#, "\"n\""),
        ("PUT c/documents/k", r#"{"value":{}"#, "not valid JSON"),
        ("PUT c/documents/k", "", "a body is needed"),
        ("POST c/search", r#"{"were":"n = 1"}"#, "were"),
        ("POST c/search", r#"{"where":"n ="}"#, "position 4"),
        ("POST c/search", r#"{"exact":true,"limit":-1}"#, "`limit`: "),
        ("GET c/scan?prefix=a&as_of=yesterday", "", "`as_of`: "),
        ("POST c/search?limit=1", "{}", "limit"),
        ("POST c/scan", "[]", "a JSON object"),
        ("GET c/scan", r#"{"where":"n = 1"}"#, "takes no body"),
        ("POST c/delete", "{}", "give either"),
        ("POST c/delete", r#"{"prefix":""}"#, "yes"),
        ("POST c/erase", r#"{"prefix":""}"#, "yes"),
        ("PUT d", r#"{"fields":{"a":"int:text"}}"#, "not a type"),
        ("PUT a%2Fb%2Fc", "", "not a valid"),
    ] {
        api.send(line, body).fails(400, "invalid-argument", cause);
    }
    api.send("PUT c/documents/k", b"{\"text\":\"\xff\"}").fails(400, "invalid-argument", "UTF-8");
    api.ask("GET none/scan").fails(404, "collection-not-found", "none");
    api.ask("PUT c").fails(409, "already-exists", "c");
    api.ask("GET c/scan?as_of=1").fails(410, "snapshot-too-old", "");
    api.ask("GET shop/orders/scan").fails(404, "unknown-operation", "%2F");
    let wrong_method = api.ask("POST c");
    wrong_method.fails(405, "unknown-operation", "");
    assert_eq!(wrong_method.header("allow"), Some("PUT, GET, PATCH, DELETE"));
    let early = api.ask("GET c/scan?at_least=2400-01-01T00:00:00Z&timeout=1ms");
    early.fails(503, "not-ready", "");
    assert_eq!(early.header("retry-after"), Some("1"));
    assert_eq!(daemon.documents(), "");
}

#[test]
fn bodies_may_be_gzipped_both_ways() {
    let daemon = Daemon::start(API);
    let (api, text) = (daemon.api(), "words ".repeat(100_000));
    let (zipping, packed) =
        (api.with_header("Content-Encoding: gzip"), gzip(json!({"text": text}).to_string()));
    zipping.send("PUT c/documents/k", &packed[..packed.len() - 3]).fails(
        400,
        "invalid-argument",
        "gzip",
    );
    zipping.send("PUT c/documents/k", "{}").fails(400, "invalid-argument", "gzip");
    api.with_header("Content-Encoding: br").send("PUT c/documents/k", "{}").fails(
        415,
        "invalid-argument",
        "gzip",
    );
    assert_eq!(daemon.documents(), "");
    zipping.send("PUT c/documents/k", &packed).json();
    for line in ["GET c/documents/k", "GET c/export"] {
        let response = api.with_flags(&["--compressed"]).ask(line);
        assert_eq!(response.header("content-encoding"), Some("gzip"));
        assert_eq!(response.lines()[0]["text"], text);
        assert_eq!(
            api.with_header("Accept-Encoding: gzip;q=0").ask(line).header("content-encoding"),
            None
        );
    }
}
