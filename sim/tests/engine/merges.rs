//! A merge holds up no commit, flush or read.

use esker_io::Lane;

use crate::rig::{Rig, numbered};

#[test]
fn a_merge_rebases_over_a_flush_that_came_first() {
    let (rig, all) = (Rig::new(&[]), numbered(0..40, 100));
    let books = rig.books();
    rig.world.stall(Lane::Merge);
    for rows in all.chunks(10) {
        books.put_all(rows).unwrap();
        books.flush().unwrap();
    }
    rig.sleep(100);
    let (before, inputs) = (books.status().safe_ts, books.sets());
    books.delete_all(&all[5..]);
    books.flush().unwrap();
    let flushed = books.sets().pop().unwrap();

    rig.world.release();
    rig.sleep(500);
    for _ in 0..2 {
        // The merge chose its inputs first, and swapped last.
        assert!(
            matches!(&books.sets()[..], [merged, last] if !inputs.contains(merged) && *last == flushed)
        );
        assert!(rig.set_files().iter().rev().eq(&books.sets()));
        books.assert_shows(None, &all[..5]);
        books.assert_shows(Some(before), &all);
        rig.lose_power_and_start();
    }
}

#[test]
fn a_replaced_set_stays_until_the_last_read_lets_go_of_it() {
    let (rig, all) = (Rig::new(&["retention.tombstone_grace=0s"]), numbered(0..40, 100));
    let books = rig.books();
    books.put_all(&all).unwrap();
    books.flush().unwrap();
    let (snapshot, held) = (books.snapshot(None).unwrap(), books.sets());
    books.compact(Some(books.delete_all(&all))).unwrap();
    rig.sleep(1000);
    assert!(books.sets().is_empty() && books.status().retained_bytes > 0);
    assert_eq!(rig.set_files(), held);
    assert_eq!(books.scan(&snapshot, false).unwrap(), all);

    drop(snapshot);
    rig.sleep(1000);
    assert!(rig.set_files().is_empty() && books.status().retained_bytes == 0);
}
