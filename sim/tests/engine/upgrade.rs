//! A data directory of format 1, as its release left it, is upgraded whatever gets in the way.

use std::{fs, path::Path, process::Command};

use esker_io::Lane;
use esker_model::{ErrorCode, Result, Timestamp};

use crate::rig::{Case, Client, Rig, Row, code};

const ARCHIVE: &str = "../cli/tests/data/releases/0.1.0/alone.tar.gz";
/// It has three sets, an unflushed log, pins and views.
const NAME: &str = "c";

fn as_released() -> Rig {
    let (rig, dir) = (
        Rig::unused(0, &["merge.enabled=false", "flush.bytes=2KiB"]),
        tempfile::tempdir().unwrap(),
    );
    let archive = Path::new(env!("CARGO_MANIFEST_DIR")).join(ARCHIVE);
    let mut tar = Command::new("tar");
    assert!(tar.arg("-xzf").arg(archive).arg("data").current_dir(&dir).status().unwrap().success());
    let mut unvisited = vec![dir.path().join("data")];
    while let Some(path) = unvisited.pop() {
        let copy = Path::new("/").join(path.strip_prefix(&dir).unwrap());
        if let Ok(entries) = fs::read_dir(&path) {
            rig.world.make_dir(copy);
            unvisited.extend(entries.map(|entry| entry.unwrap().path()));
        } else {
            rig.world.write(copy, fs::read(path).unwrap());
        }
    }
    rig
}

/// The rows at each pin, and at the end of each set.
fn snapshots(client: Client<'_>) -> Vec<(Timestamp, Result<Vec<Row>>)> {
    let (pins, sets) = (client.open().unwrap().pins(), client.status().sets);
    let moments = pins.iter().map(|pin| pin.at).chain(sets.iter().map(|set| set.last_ts).take(3));
    let rows = |at| client.snapshot(Some(at)).and_then(|snapshot| client.scan(&snapshot, false));
    moments.map(|at| (at, rows(at))).collect()
}

fn upgraded() -> Vec<(Timestamp, Result<Vec<Row>>)> {
    let rig = as_released();
    rig.start().unwrap();
    let found = snapshots(rig.client(NAME));
    assert!(found.iter().filter(|it| it.1.as_ref().is_ok_and(|rows| !rows.is_empty())).count() > 2);
    assert!(!rig.client(NAME).row_files().is_empty());
    found
}

#[test]
fn a_crash_at_any_step_changes_no_answer_and_leaves_no_file_behind() {
    let (released, expected) = (as_released(), upgraded());
    for (steps, restart) in
        (0..).flat_map(|it| [Rig::kill_and_start, Rig::lose_power_and_start].map(|how| (it, how)))
    {
        let (_case, rig) = (Case(steps), released.copy());
        rig.start().unwrap();
        rig.world.crash_after(steps);
        if rig.client(NAME).open().is_ok() {
            return assert!(steps > 20);
        }
        restart(&rig);
        let client = rig.client(NAME);
        assert_eq!(snapshots(client), expected);
        client.flush().unwrap();
        let mut named = [client.sets(), client.row_files(), vec!["catalog".into()]].concat();
        named.sort();
        assert_eq!(rig.file_names(&format!("collections/{}/", client.status().id)), named);
    }
}

#[test]
fn a_full_disk_is_named_as_the_cause_and_the_upgrade_goes_on_when_there_is_room() {
    let rig = as_released();
    rig.start().unwrap();
    rig.world.set_capacity(rig.world.used_bytes());
    assert_eq!(code(rig.client(NAME).open()), ErrorCode::DiskFull);
    rig.world.set_capacity(u64::MAX);
    rig.sleep(10_000);
    assert_eq!(snapshots(rig.client(NAME)), upgraded());
}

#[test]
fn its_progress_is_shown_while_it_lasts() {
    let rig = as_released();
    rig.start().unwrap();
    rig.world.stall(Lane::Bulk);
    let refusal = rig.client(NAME).open().err().unwrap();
    assert!(refusal.message().contains("still being upgraded, and 0% is done"), "{refusal}");
    let progress = rig.node().host.upgrades();
    assert!(
        progress
            .iter()
            .any(|it| it.collection.alias() == NAME.parse().unwrap() && it.total_bytes > 0)
    );
    rig.world.release();
    rig.client(NAME).open().unwrap();
    rig.sleep(1000);
    assert_eq!(rig.node().host.upgrades(), []);
}
