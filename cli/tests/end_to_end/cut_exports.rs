//! An export that is not whole cannot replace a collection.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::Daemon;

const REPLACE: &str = "import c - --format rows --lane replace";

/// With the export of its three rows.
fn exported() -> (Daemon, String) {
    let daemon = Daemon::with_schema("", "--field n:int");
    daemon.commit(["a", "b", "é"].map(|key| json!({"put": key, "value": {"n": 1}})));
    let export = daemon.run("export c").ok().stdout().to_owned();
    (daemon, export)
}

#[test]
fn an_export_that_is_cut_between_rows_or_within_one_replaces_nothing() {
    let (daemon, export) = exported();
    let id = daemon.status("c").id;
    let line_ends = export.match_indices('\n').take(2).flat_map(|(at, _)| [at, at + 1]);
    let within_rows = [9, export.find('é').unwrap() + 1, export.len() - 2];
    for end in line_ends.chain(within_rows) {
        let cut = &export.as_bytes()[..end];
        daemon.pipe(REPLACE, cut).fails("invalid-argument", "stored nothing");
        let lenient = format!("{REPLACE} --skip-bad --allow-empty");
        daemon.pipe(&lenient, cut).fails("invalid-argument", "cut short");
    }
    daemon.pipe(REPLACE, "").fails("invalid-argument", "--allow-empty");

    let first_row = export.split_inclusive('\n').next().unwrap();
    for joined in [[first_row, &export], [&export, first_row]] {
        daemon.pipe(REPLACE, joined.concat()).fails("invalid-argument", "cut short");
    }
    assert_eq!((daemon.status("c").id, daemon.keys("").len()), (id, 3));

    let sampled = daemon.pipe("import c - --format rows", first_row).ok();
    assert!(sampled.remarks()[0]["note"].as_str().unwrap().contains("cut short"));
    daemon.pipe(&format!("{REPLACE} --allow-partial"), first_row).ok();
    assert_eq!(daemon.keys(""), ["a"]);
}

#[test]
fn a_whole_export_may_be_reordered_or_unmarked() {
    let (daemon, export) = exported();
    let reversed = String::from_iter(export.split_inclusive('\n').rev());
    let rows = daemon.run("export c").lines();
    let unmarked = String::from_iter(rows.iter().map(|row| format!("{row}\n")));
    for input in [export.trim_end(), &reversed, &unmarked] {
        let run = daemon.pipe(REPLACE, input).ok();
        assert!(run.remarks().is_empty(), "{run:?}");
        assert_eq!(run.json()["imported"], 3);
    }
}

#[test]
fn an_export_that_fails_after_a_page_replaces_nothing_even_when_it_is_rewritten() {
    let mut daemon = Daemon::start("");
    let records = String::from_iter((0..10_001).map(|id| format!("{{\"id\":{id}}}\n")));
    daemon.pipe("import c - --lane batch", records).ok();
    let whole = daemon.run("export c").ok();
    assert_eq!(daemon.pipe(REPLACE, whole.stdout()).json()["imported"], 10_001);

    // The first page overfills the pipe, so the second is asked for only after the daemon has gone.
    let mut command = daemon.command("export c");
    let mut export = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut output = BufReader::new(export.stdout.take().unwrap());
    output.fill_buf().unwrap();
    daemon.stop(Signal::KILL);
    let lines = Vec::from_iter(output.lines().map(Result::unwrap));
    assert_eq!(export.wait().unwrap().code(), Some(1));
    daemon.resume("");

    let lenient = format!("{REPLACE} --skip-bad");
    daemon.pipe(&lenient, lines.join("\n")).fails("invalid-argument", "cut short");
    let rewrite = |line: &String| format!("{}\n", line.parse::<Value>().unwrap());
    let rewritten = String::from_iter(lines.iter().map(rewrite));
    daemon.pipe(&lenient, rewritten).fails("invalid-argument", "cut short");
    assert_eq!(daemon.run("count c").json()["count"], 10_001);
}
