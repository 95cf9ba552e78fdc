//! What a person at a terminal sees.

use std::{
    fs::{self, File},
    io::{Read, Write},
};

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

use crate::harness::Daemon;

/// Runs a command on a terminal, and types `answer` at its question. Returns its exit status and
/// all that it showed.
fn at_terminal(daemon: &Daemon, line: &str, answer: &str) -> (i32, String) {
    with_input(daemon, line, None, answer)
}

/// The same, with standard input from a file.
fn with_input(daemon: &Daemon, line: &str, input: Option<File>, answer: &str) -> (i32, String) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut terminal = File::from(openpt(flags).unwrap());
    unlockpt(&terminal).unwrap();
    let side = || ioctl_tiocgptpeer(&terminal, flags).unwrap();
    let mut command = daemon.command(line);
    command
        .env("TZ", "UTC0")
        .stdin(input.map_or_else(side, Into::into))
        .stdout(side())
        .stderr(side());
    let mut child = command.spawn().unwrap();
    drop(command);

    let (mut shown, mut byte) = (Vec::new(), [0]);
    // Reading fails once the command has closed its side.
    while terminal.read_exact(&mut byte).is_ok() {
        shown.push(byte[0]);
        if shown.ends_with(b"[y/N] ") {
            writeln!(terminal, "{answer}").unwrap();
        }
    }
    (child.wait().unwrap().code().unwrap(), String::from_utf8(shown).unwrap())
}

#[test]
fn a_terminal_gets_tables_that_stored_text_cannot_steer() {
    let daemon = Daemon::start("");
    let commit_ts = daemon.pipe("put c key -", "red\x1b[31m\nnext").commit_ts();
    let time = jiff::Timestamp::from_nanosecond(commit_ts.parse().unwrap()).unwrap();

    let (status, shown) = at_terminal(&daemon, "scan c", "");
    let lines: Vec<_> = shown.lines().collect();
    assert_eq!(status, 0);
    assert_eq!(lines[0].split_whitespace().collect::<Vec<_>>(), ["KEY", "COMMITTED", "BODY"]);
    let time = time.strftime("%F %T%.3f");
    assert_eq!(lines[1], format!(r"key  {time} UTC  red\u{{1b}}[31m\nnext"));
    assert!(lines[2].starts_with(&format!("1 row at snapshot {commit_ts}")));

    assert!(!at_terminal(&daemon, "get c key", "").1.contains('\x1b'));
    assert!(at_terminal(&daemon, "count c --json", "").1.starts_with(r#"{"snapshot":"#));
    let (status, shown) = at_terminal(&daemon, "get c absent", "");
    assert!(status == 1 && shown.starts_with("error: ") && shown.contains("not-found"), "{shown}");
    assert!(at_terminal(&daemon, "count absent", "").1.contains("hint: `esker create`"));
}

#[test]
fn a_search_gets_a_column_for_each_member_and_a_table_for_each_facet() {
    let daemon = Daemon::with_schema("", "--field t:text --field tag:keyword --vector 2:dot");
    daemon.run(r#"put c k {"id":"k","t":"sand\u001b","tag":"x"} --vector [1,2]"#).ok();
    let (_, shown) = at_terminal(&daemon, "search c --vector [1,1] --facet tag", "");
    let lines: Vec<_> = shown.lines().collect();
    assert_eq!(lines[..2], ["KEY  SCORE   t           tag", r"k    3.0000  sand\u{1b}  x"]);
    assert_eq!(lines[4..], ["tag  ROWS", "x    1"]);
    let (_, shown) = at_terminal(&daemon, "status c", "");
    for fact in ["t:text tag:keyword", "2:dot", "semantic_search"] {
        assert!(shown.contains(fact), "{shown}");
    }
}

#[test]
fn history_is_destroyed_only_after_a_yes() {
    let daemon = Daemon::start("");
    daemon.run("put c k v").ok();
    let before = daemon.run("status c").json();
    for line in ["drop c", "compact c --horizon now", "alter c --retention 1s"] {
        for answer in ["", "no"] {
            assert_eq!(at_terminal(&daemon, line, answer).0, 1, "{line}");
        }
    }
    for member in ["id", "retention", "horizon"] {
        assert_eq!(daemon.run("status c").json()[member], before[member]);
    }
    assert_eq!(at_terminal(&daemon, "alter c --retention 2d", "no").0, 0);
    assert_eq!(at_terminal(&daemon, "drop c", "y").0, 0);
    daemon.run("status c").fails("collection-not-found", "");
}

#[test]
fn an_import_whose_records_replace_each_other_says_so() {
    let daemon = Daemon::start("");
    fs::write(daemon.path("a.json"), r#"[{"id":1,"kind":"x"},{"id":2,"kind":"x"}]"#).unwrap();
    let (status, shown) = at_terminal(&daemon, "import c a.json --key kind", "");
    assert!(status == 0 && shown.contains("holds only 1 document;"), "{shown}");
    let (_, shown) = at_terminal(&daemon, "import c a.json", "");
    assert!(shown.contains("Imported 2 records") && !shown.contains("note:"), "{shown}");
}

#[test]
fn a_history_is_a_timeline_that_says_how_to_get_bodies() {
    let daemon = Daemon::with_schema("", "--history-mode metadata");
    for body in ["{\"n\":1,\"same\":0}", "{\"n\":2,\"same\":0}", "\x1b[2J"] {
        daemon.pipe("put c k -", body).ok();
    }
    let deleted = daemon.run("delete c k").commit_ts();
    let shown = at_terminal(&daemon, "history c k", "").1;
    assert!(shown.contains(&format!("○ {deleted} (")) && shown.contains("4 revisions"), "{shown}");
    assert!(shown.contains("--history-mode full") && !shown.contains("same"), "{shown}");

    daemon.run("alter c --history-mode full").ok();
    let shown = at_terminal(&daemon, "history c k --diff", "").1;
    assert!(shown.contains("│   - n: 1\r\n│   + n: 2\r\n●") && !shown.contains("hint"), "{shown}");
    for line in ["history c k", "history c k --diff", "changes c"] {
        assert!(!at_terminal(&daemon, line, "").1.contains('\x1b'), "{line}");
    }

    daemon.run("view create h --source c --history").ok();
    let (status, shown) = at_terminal(&daemon, "view drop h", "n");
    assert!(status == 1 && shown.contains("delete the history"), "{shown}");
    assert_eq!(daemon.revisions("k", "kind"), "set set set delete");
}

#[test]
fn a_bad_line_of_a_write_is_told_once() {
    let daemon = Daemon::start("");
    daemon.save("lines", "{\"ops\":[]}\nnonsense\n");
    let (status, shown) = with_input(&daemon, "write c", File::open(daemon.path("lines")).ok(), "");
    assert_eq!((status, shown.matches("line 2").count()), (1, 1), "{shown}");
    assert!(shown.contains("1 batch failed"), "{shown}");
}
