//! A swap whose outcome is unknown counts as published until a later one shows otherwise.

use std::{cell::Cell, rc::Rc};

use esker_engine::IMPORT_LOAD;
use esker_model::{CollectionOptions, ErrorCode, Op, Provenance};
use esker_sim::{Call, Failure};

use crate::{
    places::MERGE_ON_REQUEST,
    rig::{BOOKS, Case, Rig, code, numbered, rows},
};

/// Fails the next rename to `object`, and then the read that would tell whether it happened.
pub fn blind_next_swap(rig: &Rig, object: &'static str, failure: Failure) {
    let has_renamed = Rc::new(Cell::new(false));
    let flag = has_renamed.clone();
    rig.world
        .fail_next(failure, move |access| access.is(Call::Rename, object) && !flag.replace(true));
    rig.world.fail_next(Failure::Before, move |access| {
        has_renamed.get() && access.is(Call::ReadFile, object)
    });
}

/// The swap happened or not, and the process goes on or loses power at once.
fn in_every_outcome(test: impl Fn(&Rig, Failure, bool)) {
    for seed in 0..6 {
        for failure in [Failure::Before, Failure::After] {
            for loses_power in [false, true] {
                let _case = Case((seed, failure, loses_power));
                test(&Rig::with_seed(seed, MERGE_ON_REQUEST), failure, loses_power);
            }
        }
    }
}

#[test]
fn a_flush_in_doubt_keeps_both_its_set_and_its_log() {
    in_every_outcome(|rig, failure, loses_power| {
        let (books, all) = (rig.books(), numbered(0..10, 20 << 10));
        books.put_all(&all).unwrap();
        blind_next_swap(rig, "catalog", failure);
        assert_eq!(code(books.flush()), ErrorCode::OutcomeUnknown);
        assert_eq!((rig.set_files().len(), books.sets().len()), (1, 0));

        if loses_power {
            rig.lose_power_and_start();
        }
        books.assert_shows(None, &all);
        books.flush().unwrap();
        assert_eq!(rig.set_files(), books.sets());
        assert_eq!(books.status().sets.iter().map(|set| set.versions).sum::<u64>(), 10);
    });
}

#[test]
fn a_merge_in_doubt_keeps_both_its_inputs_and_its_output() {
    in_every_outcome(|rig, failure, loses_power| {
        let (books, all) = (rig.books(), numbered(0..2, 100));
        for row in all.chunks(1) {
            books.put_all(row).unwrap();
            books.flush().unwrap();
        }
        blind_next_swap(rig, "catalog", failure);
        assert_eq!(code(books.compact(None)), ErrorCode::OutcomeUnknown);
        assert_eq!(rig.set_files().len(), 3);

        if loses_power {
            rig.lose_power_and_start();
        }
        books.assert_shows(None, &all);
        books.compact(None).unwrap();
        assert_eq!((rig.set_files(), books.sets().len()), (books.sets(), 1));
    });
}

#[test]
fn a_swap_that_reports_failure_and_is_found_to_have_happened_succeeds() {
    let rig = Rig::new(&[]);
    rig.books().put("a", "1");
    rig.world.fail_next(Failure::After, |access| access.is(Call::Rename, "catalog"));
    rig.books().flush().unwrap();
    let sets = rig.books().sets();
    rig.lose_power_and_start();
    assert_eq!(rig.books().sets(), sets);
}

#[test]
fn a_collection_whose_drop_is_in_doubt_takes_no_writes_and_is_whole_or_gone() {
    in_every_outcome(|rig, failure, loses_power| {
        rig.books().put("a", "1");
        blind_next_swap(rig, "root", failure);
        assert_eq!(code(rig.run(rig.node().drop_collection(BOOKS))), ErrorCode::OutcomeUnknown);
        assert!(rig.node().host.locate(&BOOKS.parse().unwrap()).is_err());

        if loses_power {
            rig.lose_power_and_start()
        } else {
            rig.restart()
        }
        match rig.node().host.collection_count() {
            0 => assert_eq!(rig.world.files("").len(), 1, "only the root is left"),
            _ => rig.books().assert_shows(None, &rows(&[("a", "1")])),
        }
    });
}

#[test]
fn a_collection_that_is_not_found_after_a_drop_in_doubt_stays_gone() {
    in_every_outcome(|rig, failure, asks| {
        rig.books().put("a", "1");
        blind_next_swap(rig, "root", failure);
        assert_eq!(code(rig.run(rig.node().drop_collection(BOOKS))), ErrorCode::OutcomeUnknown);
        if asks {
            assert_eq!(code(rig.books().write(&[])), ErrorCode::CollectionNotFound);
        } else {
            rig.sleep(200);
        }
        rig.lose_power_and_start();
        assert_eq!(rig.node().host.collection_count(), 0);
    });
}

#[test]
fn a_repoint_in_doubt_leaves_the_name_on_one_collection_and_loses_no_write() {
    in_every_outcome(|rig, failure, loses_power| {
        let books = rig.books();
        books.put("a", "old");
        let import = books.begin_import(&CollectionOptions::default(), "nightly").unwrap();
        import.resume_import(&[&rows(&[("a", "new")])]).unwrap();
        import.publish(IMPORT_LOAD, Provenance::default()).unwrap();
        let load = books.stage(&[&numbered(0..3, 10)]).unwrap();
        blind_next_swap(rig, "root", failure);
        assert_eq!(code(import.repoint()), ErrorCode::OutcomeUnknown);
        assert_eq!(code(books.write(&[Op::delete(b"a")])), ErrorCode::Unavailable);
        assert_eq!(code(books.publish(load, Provenance::default())), ErrorCode::Unavailable);
        assert_eq!(books.get("a").unwrap().unwrap(), "old");

        if loses_power {
            rig.lose_power_and_start()
        } else {
            rig.sleep(200)
        }
        let shown = books.get("a").unwrap().unwrap();
        assert!(shown == "old" || loses_power);
        books.put("b", "kept");
        rig.lose_power_and_start();
        books.assert_shows(None, &rows(&[("a", &shown), ("b", "kept")]));
        import.repoint().unwrap();
        assert_eq!(books.get("a").unwrap().unwrap(), "new");
    });
}

#[test]
fn a_creation_in_doubt_can_be_repeated() {
    in_every_outcome(|rig, failure, loses_power| {
        blind_next_swap(rig, "root", failure);
        let create = || rig.run(rig.node().create("films", &CollectionOptions::default()));
        assert_eq!(code(create()), ErrorCode::OutcomeUnknown);
        if loses_power {
            rig.lose_power_and_start();
        }
        assert!(matches!(create().map_err(|it| it.code()), Ok(()) | Err(ErrorCode::AlreadyExists)));
        rig.client("films").put("a", "1");

        rig.lose_power_and_start();
        rig.client("films").assert_shows(None, &rows(&[("a", "1")]));
        assert_eq!(rig.world.files("catalog").len(), 1, "books were never opened");
    });
}

#[test]
fn a_flush_in_doubt_leaves_no_doubt_about_a_load_that_waited_for_it() {
    let rig = Rig::new(MERGE_ON_REQUEST);
    let books = rig.books();
    let load = books.stage(&[&numbered(0..3, 10)]).unwrap();
    books.put("a", "1");
    blind_next_swap(&rig, "catalog", Failure::After);
    assert_eq!(code(books.publish(load, Provenance::default())), ErrorCode::Io);
    books.abort(load).unwrap();
    rig.lose_power_and_start();
    books.assert_shows(None, &rows(&[("a", "1")]));
}
