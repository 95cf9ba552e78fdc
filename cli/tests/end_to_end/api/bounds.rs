//! Slow, huge and half-sent requests.

use std::{thread, time::Duration};

use serde_json::json;

use super::gzip;
use crate::harness::{API, Daemon, eventually, noise};

const WRITE: &str = "POST /v1/collections/c/write";

fn connections(daemon: &Daemon) -> usize {
    daemon.client().status().unwrap().connections
}

#[test]
fn a_request_that_stalls_or_drips_is_ended_and_commits_nothing() {
    let daemon = Daemon::start(&format!(
        "{API} --set net.stall_timeout=500ms --set net.handshake_timeout=500ms"
    ));
    let (api, batch) = (daemon.api(), r#"{"ops":[{"put":"k","text":""}]}"#);
    let (silent, mut half_a_head) = (api.connect(), api.connect());
    half_a_head.send("GET /v1/status HTTP/1.1\r\nHo");
    let mut idle = api.begin("GET /v1/status", &[]);
    assert_eq!(idle.response().status, 200);
    let mut cut = api.begin(WRITE, &["Content-Length: 999"]);
    cut.send(batch);
    drop(cut);

    let mut drip = api.begin(WRITE, &["Content-Length: 999"]);
    drip.send(batch);
    for _ in 0..8 {
        thread::sleep(Duration::from_millis(100));
        drip.send(" ");
    }
    drip.response().fails(408, "timeout", "too slowly");
    for connection in [silent, half_a_head, idle, drip] {
        assert_eq!(connection.rest(), b"");
    }
    assert_eq!(daemon.documents(), "");
    eventually("only this connection was left", || connections(&daemon) == 1);
}

#[test]
fn a_huge_request_is_refused_however_it_is_sent() {
    let daemon = Daemon::start(API);
    let (api, spaces) = (daemon.api(), vec![b' '; (4 << 20) + 1]);
    api.with_header("Transfer-Encoding: chunked").send("POST c/search", &spaces).fails(
        413,
        "limit-exceeded",
        "body",
    );
    let bomb = gzip(&spaces).repeat(250);
    api.with_header("Content-Encoding: gzip").send("POST c/search", bomb).fails(
        413,
        "limit-exceeded",
        "body",
    );
    let ops = format!(r#"{{"ops":[{}0]}}"#, "0,".repeat(100_000));
    api.send("POST c/write", ops).fails(413, "limit-exceeded", "operations");
    let deep = format!(r#"{{"params":{{"p":{}}}}}"#, "[".repeat(100_000));
    api.send("POST c/search", deep).fails(400, "invalid-argument", "recursion");
    assert_eq!(
        api.begin("GET /v1/status", &[&format!("Long: {}", "x".repeat(200_000))]).response().status,
        431
    );
    api.ask("GET c/count").json();
}

#[test]
fn announcing_a_large_body_takes_no_room_from_others() {
    let daemon = Daemon::start(API);
    let api = daemon.api();
    let _announced = [(); 32].map(|()| api.begin(WRITE, &["Content-Length: 67108864"]));
    api.post("PUT c/documents/k", json!({"text": "x".repeat(1 << 20)})).json();
}

#[test]
fn a_client_that_does_not_read_loses_its_snapshot_and_its_place() {
    let daemon = Daemon::start(&format!("{API} --set net.stall_timeout=1s"));
    let mut collection = daemon.collection("c");
    (0..24).for_each(|n| _ = collection.put(format!("{n}"), noise(n, 1 << 20)).unwrap());
    drop(collection);
    let mut unread = daemon.api().begin("GET /v1/collections/c/export", &[]);
    assert_eq!(unread.response().status, 200);
    assert!(connections(&daemon) > 1);
    assert_eq!(daemon.api().ask("GET c/count").json()["count"], 24);
    eventually("only this connection was left", || connections(&daemon) == 1);
    assert!(!unread.rest().ends_with(b"0\r\n\r\n"));
}

#[test]
fn strangers_cannot_shut_out_the_socket_and_a_full_daemon_says_so() {
    let daemon =
        Daemon::start(&format!("{API} --set net.max_connections=8 --set net.handshake_timeout=1m"));
    let api = daemon.api();
    let strangers = [(); 4].map(|()| api.connect());
    eventually("all were accepted", || connections(&daemon) == 5);
    let refused = api.ask("GET c/count");
    refused.fails(503, "unavailable", "handshake");
    assert_eq!(refused.header("retry-after"), Some("1"));
    daemon.run("put c k v").ok();
    drop(strangers);
    eventually("there was room again", || api.ask("GET c/count").status == 200);
}
