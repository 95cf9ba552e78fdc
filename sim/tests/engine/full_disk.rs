//! A full disk refuses puts, goes on serving, and heals.

use esker_io::Lane;
use esker_model::ErrorCode;

use crate::rig::{Case, Rig, code, numbered};

const MIB: u64 = 1 << 20;

#[test]
fn deletes_and_a_compaction_make_room_on_a_full_disk() {
    let small_reserve = ["disk.reserve=512KiB", "flush.bytes=128KiB"];
    // With small rows, the deletes alone take many times the disk in WAL blocks.
    let cases =
        [(&[][..], 8 * MIB, 4000), (&small_reserve, 3 * MIB, 4000), (&small_reserve, MIB, 100)];
    for (settings, capacity, row_bytes) in cases {
        for restarts in [false, true] {
            let _case = Case((settings, row_bytes, restarts));
            let rig = Rig::new(settings);
            let books = rig.books();
            rig.world.set_capacity(capacity);
            let (taken, refusal) = books.put_until_refused(row_bytes);
            assert_eq!(refusal, ErrorCode::DiskFull);
            assert!(
                (taken.len() * row_bytes) as u64 > capacity / 12,
                "only {} rows fit",
                taken.len()
            );
            if restarts {
                rig.lose_power_and_start();
            }
            books.assert_shows(None, &taken);

            let (deleted, kept) = taken.split_at(taken.len() / 2);
            deleted.chunks(1).for_each(|row| _ = books.delete_all(row));
            books.compact(Some(rig.world.now())).unwrap();
            books.assert_shows(None, kept);
            // Small rows give little back: their tombstones take a third as much, for an hour.
            let refill = if row_bytes < 1000 { 50 } else { deleted.len() / 2 };
            for row in deleted[..refill].chunks(1) {
                books.put_all(row).unwrap();
            }
        }
    }
}

#[test]
fn a_disk_with_no_byte_free_still_starts_and_serves() {
    let (rig, all) = (Rig::new(&[]), numbered(0..20, 100));
    rig.books().put_all(&all[..10]).unwrap();
    rig.books().flush().unwrap();
    rig.books().put_all(&all[10..]).unwrap();
    rig.world.set_capacity(rig.world.used_bytes());
    rig.lose_power_and_start();
    rig.books().assert_shows(None, &all);
    assert_eq!(code(rig.books().put_all(&all)), ErrorCode::DiskFull);
    assert_eq!(code(rig.books().flush()), ErrorCode::DiskFull);

    rig.world.set_capacity(64 * MIB);
    rig.books().put_all(&all).unwrap();
    rig.books().flush().unwrap();
}

#[test]
fn a_log_that_fitted_in_memory_opens_on_a_full_disk_whatever_others_hold() {
    let mut rig = Rig::new(&["memory.budget=4MiB", "flush.bytes=16KiB", "spill.budget=0"]);
    let all = numbered(0..40, 10 << 10);
    let clients = [rig.books(), rig.create("films"), rig.create("songs")];
    rig.world.stall(Lane::Flush);
    for client in clients {
        all.chunks(1).for_each(|row| _ = client.put_all(row).unwrap());
    }
    rig.world.set_capacity(rig.world.used_bytes());
    rig.config.memory.budget = MIB;
    rig.lose_power_and_start();
    for name in ["books", "films", "songs"] {
        rig.client(name).assert_shows(None, &all);
    }
}

#[test]
fn a_log_longer_than_memory_waits_for_room_to_open() {
    let (rig, all) = (Rig::new(&["memory.budget=1MiB"]), numbered(0..100, 16 << 10));
    rig.world.stall(Lane::Flush);
    all.chunks(1).for_each(|row| _ = rig.books().put_all(row).unwrap());
    rig.lose_power_and_start();
    rig.world.set_capacity(rig.world.used_bytes());
    assert_eq!(code(rig.books().open()), ErrorCode::Unavailable);
    assert_eq!(rig.node().host.delta_bytes(), 0);

    rig.world.set_capacity(64 * MIB);
    rig.books().assert_shows(None, &all);
}

#[test]
fn puts_behind_a_merge_that_does_not_fit_hear_why_and_resume_when_it_does() {
    let mut rig = Rig::new(&["merge.enabled=false", "merge.fan_out=2", "disk.reserve=256KiB"]);
    for rows in numbered(0..30, 30 << 10).chunks(1) {
        rig.books().put_all(rows).unwrap();
        rig.books().flush().unwrap();
    }
    rig.stop();
    rig.config.merge.enabled = true;
    // Beyond the reserve and one compaction, a small put fits and no two sets do.
    rig.world.set_capacity(rig.world.used_bytes() + ((256 + 32 + 40) << 10));
    rig.start().unwrap();
    let small = numbered(0..1, 10);
    assert_eq!(code(rig.books().put_all(&small)), ErrorCode::DiskFull);
    assert_eq!(rig.books().sets().len(), 30);

    rig.world.set_capacity(64 * MIB);
    rig.sleep(1000);
    rig.books().put_all(&small).unwrap();
}

#[test]
fn the_log_does_not_grow_into_the_reserve_after_another_program_took_the_room() {
    let rig = Rig::new(&["disk.reserve=512KiB"]);
    rig.books().put("a", "1");
    rig.sleep(10_000);
    let capacity = rig.world.used_bytes() + (512 << 10);
    rig.world.set_capacity(capacity);
    assert_eq!(rig.books().put_until_refused(100).1, ErrorCode::DiskFull);
    assert!(capacity - rig.world.used_bytes() >= 384 << 10);
    rig.books().flush().unwrap();
}

#[test]
fn the_sets_that_deletes_make_on_a_full_disk_are_merged() {
    let (rig, all) = (Rig::new(&[]), numbered(0..100, 1000));
    rig.books().put_all(&all).unwrap();
    rig.books().flush().unwrap();
    rig.world.set_capacity(rig.world.used_bytes() + 3 * MIB);
    assert_eq!(rig.books().put_until_refused(1000).1, ErrorCode::DiskFull);
    for row in all.chunks(1) {
        rig.books().delete_all(row);
        rig.books().flush().unwrap();
    }
    rig.sleep(1000);
    assert!(rig.books().sets().len() <= 15, "{:?}", rig.books().sets());
}
