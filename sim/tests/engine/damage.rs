//! Damage is reported as `corruption`, with the file. It is never served and never skipped.

use std::path::{Path, PathBuf};

use esker_io::{BLOCK_BYTES, Lane};
use esker_model::{ErrorCode, Result};
use esker_sim::{Call, Failure};

use crate::{
    places::MERGE_ON_REQUEST,
    rig::{Case, Rig, numbered, rows},
};

#[track_caller]
fn assert_blames<T>(outcome: Result<T>, file: &Path) {
    let error = outcome.err().expect("the damage went unnoticed");
    assert_eq!(error.code(), ErrorCode::Corruption, "{error}");
    assert!(error.message().contains(&format!("{} at offset", file.display())), "{error}");
}

fn only_file(rig: &Rig, part_of_path: &str) -> PathBuf {
    let [file] = rig.world.files(part_of_path).try_into().unwrap();
    file
}

#[test]
fn a_flipped_cut_or_missing_file_is_named_and_nothing_is_deleted() {
    let harms: [fn(&Rig, &Path); 3] = [
        |rig, file| rig.world.edit(file, |bytes| bytes[30] ^= 1),
        |rig, file| rig.world.edit(file, |bytes| bytes.truncate(bytes.len() - 1)),
        |rig, file| rig.world.delete(file),
    ];
    for name in ["root", "catalog", "manifest", ".seg", ".set"] {
        for (number, harm) in harms.iter().enumerate() {
            let _case = Case((name, number));
            let rig = Rig::new(&[]);
            rig.books().put("a", "flushed");
            rig.restart();
            rig.books().put("b", "logged");
            rig.books().put("c", "logged");
            rig.kill();
            let file = only_file(&rig, name);
            let intact = rig.world.read(&file);

            harm(&rig, &file);
            assert_blames(rig.start().and_then(|()| rig.books().get("a")), &file);
            rig.world.write(&file, intact);
            rig.lose_power_and_start();
            rig.books()
                .assert_shows(None, &rows(&[("a", "flushed"), ("b", "logged"), ("c", "logged")]));
        }
    }
}

#[test]
fn damage_to_the_last_commit_of_an_idle_log_is_not_taken_for_a_torn_write() {
    let rig = Rig::new(&[]);
    rig.books().put("a", "1");
    rig.sleep(200);
    rig.kill();
    let segment = only_file(&rig, ".seg");
    rig.world.edit(&segment, |bytes| bytes[60] ^= 1);
    rig.start().unwrap();
    assert_blames(rig.books().open(), &segment);
}

#[test]
fn a_bad_block_fails_only_what_needs_it_and_is_never_merged_away() {
    let (rig, all) = (Rig::new(MERGE_ON_REQUEST), numbered(0..100, 1000));
    let books = rig.books();
    books.put_all(&all).unwrap();
    rig.stop();
    let set = only_file(&rig, ".set");
    rig.world.edit(&set, |bytes| bytes[10 * BLOCK_BYTES] ^= 1);
    rig.start().unwrap();

    let mut failed = 0;
    for (key, body) in &all {
        match books.get(key) {
            Ok(found) => assert_eq!(found.as_ref(), Some(body)),
            error => {
                assert_blames(error, &set);
                failed += 1;
            }
        }
    }
    assert!((1..=6).contains(&failed), "{failed} gets failed");
    assert_blames(books.scan(&books.snapshot(None).unwrap(), false), &set);

    books.put_all(&numbered(100..200, 1000)).unwrap();
    assert_blames(books.compact(None), &set);
    assert!(books.status().maintenance_error.is_some_and(|error| error.contains("corruption")));
    assert_eq!((rig.set_files(), books.sets().len()), (books.sets(), 2));
}

#[test]
fn a_damaged_spill_file_is_rebuilt_from_the_log() {
    let (rig, all) = (Rig::new(&["memory.budget=1MiB"]), numbered(0..24, 16 << 10));
    let books = rig.books();
    rig.world.stall(Lane::Flush);
    rig.world.hold(|access| access.is(Call::MapFile, ".spill"));
    for row in all.chunks(1) {
        books.put_all(row).unwrap();
    }
    rig.sleep(2100);
    // The first delta's flush began in memory. If that fails, the next attempt reads the file.
    rig.world.edit(only_file(&rig, ".spill"), |bytes| bytes[100] ^= 1);
    rig.world.fail_next(Failure::Before, |access| access.is(Call::SyncFile, ".set"));
    rig.world.release();
    rig.world.stall(Lane::Flush);
    rig.sleep(100);
    assert_eq!(books.get(&all[0].0).unwrap_err().code(), ErrorCode::Corruption);

    rig.world.release();
    rig.sleep(1000);
    books.assert_shows(None, &all);
}
