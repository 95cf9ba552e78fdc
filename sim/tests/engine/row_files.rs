//! Row files pass from set to set, and are deleted when no set has them and no read holds them.

use crate::rig::{Rig, numbered};

const SETTINGS: &[&str] = &["merge.enabled=false", "merge.fan_out=2", "flush.bytes=256KiB"];

fn flushed_twice() -> (Rig, Vec<(String, String)>) {
    let (rig, all) = (Rig::new(SETTINGS), numbered(0..300, 1000));
    for rows in all.chunks(150) {
        rig.books().put_all(rows).unwrap();
        rig.books().flush().unwrap();
    }
    assert_eq!(rig.file_names(".rows").len(), 2);
    (rig, all)
}

#[test]
fn a_merge_keeps_the_row_files_and_writes_only_keys() {
    let (rig, all) = flushed_twice();
    let (books, before) = (rig.books(), rig.file_names(".rows"));
    books.compact(None).unwrap();
    assert!(books.status().written.merge_bytes < 300 * 50);
    rig.lose_power_and_start();
    assert_eq!(
        (books.sets().len(), books.row_files(), rig.file_names(".rows")),
        (1, before.clone(), before)
    );
    books.assert_shows(None, &all);
}

#[test]
fn a_row_file_with_garbage_goes_when_the_last_read_of_it_ends() {
    let (rig, all) = flushed_twice();
    let (books, before) = (rig.books(), rig.file_names(".rows"));
    books.compact(None).unwrap();
    let held = books.snapshot(None).unwrap();
    books.delete_all(&all[..1]);
    books.compact(Some(rig.world.now())).unwrap();
    let after = books.row_files();
    assert_eq!([0, 1].map(|it| after.contains(&before[it])), [false, true]);
    assert!(
        books.status().retained_bytes > 150_000 && rig.file_names(".rows").contains(&before[0])
    );
    assert_eq!(books.scan(&held, false).unwrap(), all);

    drop(held);
    rig.sleep(500);
    assert_eq!((rig.file_names(".rows"), books.status().retained_bytes), (after, 0));
    books.assert_shows(None, &all[1..]);
}

#[test]
fn a_compaction_with_room_for_one_row_file_goes_through_them_all() {
    let rig = Rig::new(&[SETTINGS, &["disk.reserve=0B"]].concat());
    let (books, all) = (rig.books(), numbered(0..1200, 1000));
    for rows in all.chunks(150) {
        books.put_all(rows).unwrap();
        books.flush().unwrap();
    }
    books.compact(None).unwrap();
    let [deleted, kept] = [0, 1].map(|it| Vec::from_iter(all.iter().skip(it).step_by(2).cloned()));
    books.delete_all(&deleted);
    rig.restart();
    rig.world.set_capacity(rig.world.used_bytes() + (300 << 10));
    books.compact(Some(rig.world.now())).unwrap();
    assert!(books.status().sets.iter().map(|set| set.bytes).sum::<u64>() < 800_000);
    books.assert_shows(None, &kept);
}

#[test]
fn a_scan_goes_on_past_many_hidden_keys_in_either_direction() {
    let (rig, all) = (Rig::new(SETTINGS), numbered(0..2000, 10));
    let books = rig.books();
    books.put_all(&all[..1500]).unwrap();
    books.flush().unwrap();
    let whole = books.put_all(&all[1000..]).unwrap();
    let holed = books.delete_all(&[&all[10..700], &all[1200..1990]].concat());
    let left = [&all[..10], &all[700..1200], &all[1990..]].concat();
    books.put_all(&all[300..301]).unwrap();
    for _ in ["in the delta", "in sets"] {
        books.assert_shows(Some(whole), &all);
        books.assert_shows(Some(holed), &left);
        books.assert_shows(None, &[&left[..10], &all[300..301], &left[10..]].concat());
        books.compact(None).unwrap();
    }
}
