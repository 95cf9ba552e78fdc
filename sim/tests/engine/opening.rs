//! Starting opens no collection, and opening one reads little of it.

use esker_sim::{Access, Call};

use crate::rig::{Rig, numbered};

fn bytes_of(journal: &[Access], call: Call, part_of_path: &str) -> usize {
    let accesses = journal.iter().filter(|access| access.is(call, part_of_path));
    accesses.map(|access| access.range.len()).sum()
}

#[test]
fn a_start_touches_no_collection_and_later_reads_only_its_catalog() {
    let rig = Rig::new(&[]);
    rig.books().put("a", "1");
    let id = rig.books().status().id.to_string();
    rig.world.take_journal();
    rig.lose_power_and_start();
    rig.sleep(500);
    let journal = rig.world.take_journal();
    assert!(journal.iter().any(|access| access.is(Call::ReadFile, "root")));
    assert!(!journal.iter().any(|access| access.is(access.call, &id)), "{journal:?}");

    rig.sleep(600_000);
    let mut later = rig.world.take_journal();
    later.retain(|access| access.is(access.call, &id));
    let is_on_the_log = |it: &Access| it.is(it.call, "wal/") && !it.path.ends_with(&id);
    assert_eq!(later.iter().filter(|it| it.is(Call::ReadFile, "")).count(), 1, "{later:?}");
    assert!(!later.iter().any(is_on_the_log), "{later:?}");
}

#[test]
fn opening_reads_no_log_below_the_anchor() {
    let (rig, all) = (Rig::new(&[]), numbered(0..40, 100));
    all[..37].chunks(1).for_each(|row| _ = rig.books().put_all(row).unwrap());
    let flushed = rig.world.take_journal();
    rig.books().flush().unwrap();
    all[37..].chunks(1).for_each(|row| _ = rig.books().put_all(row).unwrap());
    rig.lose_power_and_start();
    rig.world.take_journal();
    rig.books().assert_shows(None, &all);

    let journal = rig.world.take_journal();
    assert!(bytes_of(&journal, Call::ReadLog, ".seg") > 0);
    assert_eq!(bytes_of(&journal, Call::ReadFile, ".seg"), 0);
    for read in journal.iter().filter(|access| access.call == Call::ReadLog) {
        let mut writes =
            flushed.iter().filter(|it| it.call == Call::WriteLog && it.path == read.path);
        assert!(writes.all(|write| write.range.end <= read.range.start), "{read:?}");
    }
}

#[test]
fn opening_reads_the_footer_of_a_set_and_a_get_little_more() {
    let (rig, all) = (Rig::new(&[]), numbered(0..2000, 2000));
    rig.books().put_all(&all).unwrap();
    rig.restart();
    rig.world.take_journal();
    let set_bytes = rig.books().status().sets[0].bytes as usize;
    let journal = rig.world.take_journal();
    assert!(!journal.iter().any(|it| it.is(Call::ReadFile, ".set") || it.call == Call::ReadLog));
    assert!((1..4096).contains(&bytes_of(&journal, Call::Touch, ".set")));

    assert_eq!(rig.books().get(&all[700].0).unwrap().as_ref(), Some(&all[700].1));
    assert!(bytes_of(&rig.world.take_journal(), Call::Touch, ".set") < set_bytes / 10);
}
