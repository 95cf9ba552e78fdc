//! TLS on the protocol's port and on HTTP.

use std::{fs, process::Command};

use esker_client::{Batch, Tls, blocking::Client};

use crate::harness::{Daemon, Run, Socket, noise};

const SECURED: &str =
    "--listen 127.0.0.1:0 --http 127.0.0.1:0 --set tls.cert=own.pem --set tls.key=own.key";

fn secured(flags: &str) -> Daemon {
    let mut daemon = Daemon::stopped();
    ["own", "other"].into_iter().for_each(|name| daemon.make_certificate(name));
    daemon.resume(&format!("{SECURED} {flags}"));
    daemon.socket = Socket::Tcp;
    daemon
}

#[test]
fn large_and_pipelined_requests_pass_on_every_core_and_back_end() {
    for backend in ["auto", "portable"] {
        let daemon = secured(&format!("--set io.backend={backend}"));
        let client =
            Client::new(daemon.options().tls(Tls::with_ca(daemon.path("own.pem")).unwrap()));
        for name in ["a", "b", "c", "d"] {
            client.collection(name).unwrap().create(Default::default()).unwrap();
            let mut collection = client.collection(name).unwrap();
            let bodies = [1, 70_000, 0, 1 << 20, 16_384].map(|length| noise(7, length));
            let started = bodies.each_ref().map(|body| {
                let mut batch = Batch::new();
                batch.put(body.len().to_string(), body.clone());
                collection.start_write(&batch).unwrap()
            });
            for (pending, body) in started.into_iter().zip(bodies) {
                collection.wait(pending).unwrap();
                assert!(collection.get(body.len().to_string()).unwrap().unwrap().body == body);
            }
        }
    }
}

#[test]
fn each_mistake_with_tls_is_named() {
    let daemon = secured("");
    daemon.run("list --tls-ca own.pem").ok();
    daemon.run("list").fails("tls-failed", "needs TLS");
    daemon.run("list --tls-ca other.pem").fails("tls-failed", "authority");
    daemon.run("list --tls-ca own.pem --tls-name db.example.com").fails("tls-failed", "name");
    daemon.run("list --tls-ca own.key").fails("invalid-argument", "own.key");
    assert_eq!(daemon.http("/health/ready", &["--cacert", "own.pem"]).0, 200);

    for (key, cause) in [("other.key", "does not go with"), ("own.pem", "no unencrypted")] {
        let mut check = daemon.serve(&format!("--check {SECURED} --set tls.key={key}"));
        Run::of(&mut check, "").fails("invalid-argument", cause);
    }
    let mut plain = Daemon::start("--listen 127.0.0.1:0");
    plain.socket = Socket::Tcp;
    plain.make_certificate("own");
    plain.run("list --tls-ca own.pem").fails("tls-failed", "does not use TLS");
}

#[test]
fn a_key_of_a_type_that_cannot_be_used_is_named_as_such() {
    let daemon = secured("");
    let openssl = |line: &str| {
        let mut openssl = Command::new("openssl");
        Run::of(openssl.args(line.split(' ')).current_dir(daemon.path("")), "").ok()
    };
    let check = |flags: &str| Run::of(&mut daemon.serve(&format!("--check {SECURED} {flags}")), "");
    for (new_key, kind) in [
        ("ed448", "Ed448"),
        ("rsa:1024", "RSA of another size"),
        ("ec -pkeyopt ec_paramgen_curve:secp256k1", "secp256k1"),
        ("ec -pkeyopt ec_paramgen_curve:P-521", "ECDSA P-521"),
    ] {
        openssl(&format!(
            "req -x509 -newkey {new_key} -nodes -subj /CN=x -keyout x.key -out x.pem"
        ));
        check("--set tls.cert=x.pem --set tls.key=x.key").fails("invalid-argument", kind);
        let list = "list --tls-ca own.pem --tls-cert x.pem --tls-key x.key";
        daemon.run(list).fails("invalid-argument", kind);
    }
    openssl("ec -in x.key -out sec1.key");
    check("--set tls.cert=x.pem --set tls.key=sec1.key").fails("invalid-argument", "P-521");
    check("--set tls.client_ca=x.pem").fails("invalid-argument", "P-521");
    daemon.run("list --tls-ca x.pem").fails("invalid-argument", "P-521");
}

#[test]
fn client_certificates_can_be_required() {
    let daemon = secured("--set tls.client_ca=other.pem");
    let list = |flags: &str| daemon.run(&format!("list --tls-ca own.pem {flags}"));
    list("").fails("tls-failed", "client certificate");
    list("--tls-cert own.pem --tls-key own.key").fails("tls-failed", "");
    list("--tls-cert other.pem --tls-key other.key").ok();
    assert_eq!(daemon.http("/health/live", &["--cacert", "own.pem"]).0, 200);
}

#[test]
fn a_reload_takes_a_new_certificate_only_with_its_key() {
    let daemon = secured("");
    fs::copy(daemon.path("own.pem"), daemon.path("old.pem")).unwrap();
    let trust_old = Tls::with_ca(daemon.path("old.pem")).unwrap();
    let mut open = Client::new(daemon.options().tls(trust_old));
    open.ping().unwrap();

    fs::copy(daemon.path("other.pem"), daemon.path("own.pem")).unwrap();
    daemon.reload();
    daemon.run("list --tls-ca old.pem").ok();

    fs::copy(daemon.path("other.key"), daemon.path("own.key")).unwrap();
    daemon.reload();
    daemon.run("list --tls-ca other.pem").ok();
    daemon.run("list --tls-ca old.pem").fails("tls-failed", "");
    open.ping().unwrap();
}
