//! Passwords, TLS, and libpq's ways to give them.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use rustix::process::Signal;

use super::Bed;
use crate::harness::{Run, files_under};

const RULES: &str = "
    local all postgres trust
    hostnossl all plain 127.0.0.1/32 password
    hostssl all holder 127.0.0.1/32 cert
    hostssl all app 127.0.0.1/32 scram-sha-256";

#[test]
#[ignore = "needs PostgreSQL"]
fn it_logs_in_as_libpq_does_and_keeps_no_password() {
    let mut bed = Bed::new(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE ROLE app SUPERUSER LOGIN PASSWORD 'hunter2 @/é';
         CREATE ROLE plain SUPERUSER LOGIN PASSWORD 'hunter2'; CREATE ROLE holder SUPERUSER LOGIN",
    );
    let Bed { daemon, postgres } = &mut bed;
    ["server", "holder"].into_iter().for_each(|name| daemon.make_certificate(name));
    for (from, to) in
        [("server.pem", "server.crt"), ("server.key", "server.key"), ("holder.pem", "root.crt")]
    {
        fs::copy(daemon.path(from), postgres.path("data").join(to)).unwrap();
        postgres.give(postgres.path("data").join(to));
    }
    fs::write(postgres.path("data/pg_hba.conf"), RULES).unwrap();
    postgres.stop(Signal::INT);
    postgres.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    postgres.resume("listen_addresses=127.0.0.1 ssl=on ssl_ca_file=root.crt");

    let port = postgres.port.to_string();
    let sync = |from: &str, variables: &[(&str, &str)]| {
        postgres.run("INSERT INTO t SELECT count(*) FROM t");
        let mut command = daemon.command(&format!("sync c --table t --once --from `{from}`"));
        let run = Run::of(command.env("HOME", daemon.path("")).envs(variables.iter().copied()), "");
        assert!(!format!("{run:?}").contains("hunter"), "{run:?}");
        run
    };
    let url = |rest: &str| {
        format!("postgresql://app:hunter2%20%40%2F%C3%A9@127.0.0.1:{port}/postgres?{rest}")
    };
    let list = |user: &str| format!("host=127.0.0.1 port={port} dbname=postgres user={user}");

    sync(&url("sslmode=verify-full&sslrootcert=server.pem&channel_binding=require"), &[]).ok();
    sync(&url("sslmode=require"), &[]).ok();
    sync(&url("sslmode=verify-ca&sslrootcert=holder.pem"), &[]).fails("tls-failed", "certificate");
    let by_name =
        format!("{} host=other.test hostaddr=127.0.0.1 sslrootcert=server.pem", list("app"));
    let password = [("PGPASSWORD", "hunter2 @/é")];
    sync(&format!("{by_name} sslmode=verify-full"), &password).fails("tls-failed", "other.test");
    sync(&format!("{by_name} sslmode=verify-ca"), &password).ok();
    sync(&url("sslmode=disable"), &[]).fails("unauthenticated", "pg_hba.conf");
    sync(&url("sslmod=require"), &[]).fails("invalid-argument", "sslmod");

    sync(&list("app"), &[]).fails("unauthenticated", "PGPASSWORD");
    sync(&format!("{} password=hunter3", list("app")), &password)
        .fails("unauthenticated", "password authentication failed");
    sync(&format!("{} password=hunter2", list("plain")), &[]).ok();
    sync(&format!("{} password=hunter2 channel_binding=require", list("plain")), &[])
        .fails("unauthenticated", "");
    sync(&format!("{} sslcert=holder.pem sslkey=holder.key", list("holder")), &[]).ok();

    daemon.save(".pg_service.conf", format!("[shop]\nhost=127.0.0.1\nport={port}\nuser=app"));
    daemon.save(".pgpass", "*:*:*:app:hunter2 @/é");
    fs::set_permissions(daemon.path(".pgpass"), fs::Permissions::from_mode(0o600)).unwrap();
    sync("service=shop", &[("PGDATABASE", "postgres")]).ok();
    sync(&url(""), &[]).ok();
    bed.assert_equal("TABLE t");

    let status = bed.daemon.run("status c").json();
    assert_eq!(status["sync"]["from"], format!("postgres://app@127.0.0.1:{port}/postgres"));
    for file in files_under(&bed.daemon.path("data")).into_iter().chain([bed.daemon.path("log")]) {
        let bytes = fs::read(&file).unwrap_or_default();
        assert_eq!(memchr::memmem::find(&bytes, b"hunter"), None, "{file:?}");
    }
}
