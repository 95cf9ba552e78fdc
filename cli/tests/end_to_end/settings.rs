//! The config file and the flags of `serve`.

use std::fs;

use crate::harness::{Daemon, Run, esker};

#[test]
fn a_bad_setting_is_named_and_nothing_is_created() {
    let daemon = Daemon::stopped();
    let file = daemon.path("esker.toml");
    fs::write(&file, "[flush]\nbites = \"1MiB\"\n").unwrap();
    for (flags, cause) in [
        (&*format!("--config {}", file.display()), "bites"),
        ("--set memory.budjet=1GiB", "budjet"),
        ("--set flush.interval=soon", "flush.interval"),
        ("--set merge.fan_out=1", "merge.fan_out"),
        ("--cores 0", "cores"),
    ] {
        Run::of(&mut daemon.serve(flags), "").fails("invalid-argument", cause);
    }
    let missing = format!("--config {}", daemon.path("missing.toml").display());
    Run::of(&mut daemon.serve(&missing), "").fails("io-error", "missing.toml");
    assert!(!daemon.path("data").exists());
}

#[test]
fn flags_override_set_which_overrides_the_sample_file() {
    let mut daemon = Daemon::stopped();
    let sample = Run::of(&mut daemon.serve("--sample-config"), "").ok();
    let file = daemon.path("esker.toml");
    fs::write(&file, sample.stdout().replace("\"4GiB\"", "\"2GiB\"")).unwrap();
    daemon.resume(&format!("--config {} --set memory.budget=8MiB --cores 3", file.display()));
    let status = daemon.run("status").json();
    let settings = ["spill_budget", "memory_budget", "cores"].map(|name| &status[name]);
    assert_eq!(settings, [2_u64 << 30, 8 << 20, 3]);
}

#[test]
fn with_no_flags_the_daemon_and_its_clients_find_each_other() {
    let mut daemon = Daemon::stopped();
    let (home, runtime) = (daemon.path("home"), daemon.path("runtime"));
    let plain = |line| {
        let mut command = esker(line);
        command.env("HOME", &home).env("XDG_RUNTIME_DIR", &runtime);
        command
    };
    daemon.launch(plain("serve"), runtime.join("esker.sock"));
    let id = Run::of(&mut plain("create c"), "").json()["id"].take();
    Run::of(&mut plain("put c k v"), "").ok();
    assert!(home.join(".local/share/esker/wal").join(id.as_str().unwrap()).exists());
}
