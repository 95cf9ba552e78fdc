//! The console's files, and the routes that it has called for. `console/tests` drives the page itself.

use serde_json::json;

use crate::harness::{API, Daemon};

#[test]
fn the_page_needs_no_token_and_any_site_may_link_to_it() {
    let mut daemon = Daemon::stopped();
    daemon.add_token("all", "admin:*");
    daemon.resume(&format!("{API} --set access.tokens=tokens.toml"));
    let visitor = daemon.api().with_header("Sec-Fetch-Site: cross-site");
    for (path, media_type) in [("/", "text/html"), ("/console.js", "text/javascript")] {
        let response = visitor.ask(&format!("GET {path}"));
        assert_eq!(response.status, 200);
        assert!(response.header("content-type").unwrap().starts_with(media_type));
        let policy = response.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"));
        assert!(policy.contains("frame-ancestors 'none'"));
    }
    visitor.ask("GET /v1/collections").fails(403, "permission-denied", "origin");
    daemon.api().ask("POST /").fails(401, "unauthenticated", "token");
}

#[test]
fn a_caller_learns_its_own_grants() {
    let open = Daemon::start(API).api().ask("GET /v1/access").json();
    assert_eq!(open, json!({"name": null, "grants": ["admin:*", "erase:*"], "filtered": false}));

    let mut daemon = Daemon::stopped();
    let token = daemon.add_token("eu", "write:c:eu/");
    daemon.resume(&format!("{API} --set access.tokens=tokens.toml"));
    assert_eq!(
        daemon.api().with_token(&token).ask("GET /v1/access").json(),
        json!({"name": "eu", "grants": ["write:default/c:eu/"], "filtered": false})
    );
}

#[test]
fn a_schema_is_proposed_for_a_file() {
    let daemon = Daemon::start(API);
    let api = daemon.api();
    let rows = (0..20_000).map(|n| format!("s{n},A kettle of some size,{},\"[1,{n}]\"\n", n % 7));
    let file = format!("sku,title,stock,embedding\n{}", String::from_iter(rows));
    let fit = api.send("POST new/propose?format=csv", &file).json();
    assert_eq!(
        fit["fields"],
        json!([{"name": "sku", "type": "keyword"}, {"name": "title", "type": "text"},
            {"name": "stock", "type": "int"}])
    );
    assert_eq!((&fit["records"], &fit["keys"]), (&json!(5000), &json!(["sku"])));
    assert_eq!((&fit["vector"], &fit["vector_field"]), (&json!(2), &json!("embedding")));
    assert_eq!(fit["examples"]["title"], "A kettle of some size");
    daemon.run("status new").fails("collection-not-found", "new");

    assert_eq!(api.send("POST new/propose", "{\"id\":1}").json()["keys"], json!(["id"]));
    api.send("POST new/propose", "").fails(400, "invalid-argument", "no records");
    api.send("POST new/propose?format=parquet", "a,b\n1,2\n").fails(
        400,
        "invalid-argument",
        "arquet",
    );
}
