//! A ranking depends on the rows that its snapshot shows, and not on how they got there.

use esker_model::{ErrorCode, Scan};
use serde_json::json;

use crate::{
    documents::{Note, by_text, filtered, near, plain_notes},
    places::notes_in_every_place,
    rig::code,
};

fn saying(key: &str, text: &str) -> Note {
    Note::new(key, json!({"text": text}), [1.0, 0.0])
}

/// Ever farther from `[1, 0]`, as `fraction` goes from 0 to 1.
fn turned(fraction: f32) -> [f32; 2] {
    [(3.0 * fraction).cos(), (3.0 * fraction).sin()]
}

#[test]
fn rewrites_leave_no_trace_in_text_scores() {
    notes_in_every_place(|notes, place| {
        let last = || [saying("a", "red fox"), saying("b", "Red, red hen!"), saying("c", "a dog")];
        notes.put_notes(&last());
        for round in 0..50 {
            notes.put_notes(&[saying(["a", "b"][round % 2], &"red hen dog ".repeat(round))]);
            if round == 25 {
                notes.flush().unwrap();
            }
        }
        notes.put_notes(&last()[..2]);
        notes.move_to(place);
        let fresh = notes.rig.create_notes("fresh");
        fresh.put_notes(&last());

        let found = notes.search(None, &by_text("red dog")).unwrap();
        assert_eq!(found, fresh.search(None, &by_text("red dog")).unwrap());
        assert_eq!(found.keys, ["c", "b", "a"]);
        // N = 3 and avglen = 7/3. "dog" has df = 1, and "red" has df = 2.
        for (found, expected) in found.scores.iter().zip([1.041708, 0.598186, 0.499176]) {
            assert!((found - expected).abs() < 1e-5, "{found} is not {expected}");
        }
    });
}

#[test]
fn equal_notes_score_alike_wherever_they_lie_and_come_in_key_order() {
    notes_in_every_place(|notes, place| {
        let (mut all, keys) = plain_notes("k", 42);
        notes.put_notes(&[all.remove(30), all.remove(7)]);
        notes.flush().unwrap();
        all.reverse();
        notes.put_notes(&all);
        notes.move_to(place);
        let found = notes.search(None, &by_text("word")).unwrap();
        assert_eq!((found.keys, &found.scores), (keys.clone(), &vec![found.scores[0]; 42]));
        assert_eq!(
            notes.search(None, &Scan { limit: 9, ..by_text("word") }).unwrap().keys,
            keys[..9]
        );
    });
}

#[test]
fn a_filter_that_leaves_only_the_farthest_does_not_starve_a_search() {
    notes_in_every_place(|notes, place| {
        let note = |number: usize| {
            let rank = number * 7919 % 10_000;
            let body = if rank < 9988 { json!({}) } else { json!({"tenant": "x"}) };
            Note::new(rank.to_string(), body, turned(rank as f32 / 10_000.0))
        };
        for batch in (0..10_000).map(note).collect::<Vec<_>>().chunks(1000) {
            notes.put_notes(batch);
        }
        notes.flush().unwrap();
        notes.put_notes(&Vec::from_iter((0..100).map(note)));
        notes.move_to(place);
        let farthest: Vec<_> = (9988..10_000).map(|rank| rank.to_string()).collect();
        for limit in [10, 20] {
            let scan =
                Scan { limit, filter: filtered("tenant = 'x'").filter, ..near([1.0, 0.0], false) };
            assert_eq!(notes.search(None, &scan).unwrap().keys, farthest[..limit.min(12)]);
        }
    });
}

#[test]
fn pages_stay_at_the_first_snapshot_through_writes_and_merges() {
    notes_in_every_place(|notes, place| {
        let note = |number: u8, fraction| {
            Note::new(format!("{number:02}"), json!({"text": "word"}), turned(fraction))
        };
        let keys: Vec<_> = (0..25).map(|number| format!("{number:02}")).collect();
        notes.put_notes(&Vec::from_iter((0..25).map(|it| note(it, f32::from(it) / 25.0))));
        notes.move_to(place);

        let hybrid = Scan { texts: by_text("word").texts, ..near([1.0, 0.0], false) };
        let scans = [near([1.0, 0.0], false), near([1.0, 0.0], true), by_text("word"), hybrid];
        let mut scans = scans.map(|scan| Scan { limit: 10, ..scan });
        for (round, expected) in (1..).zip(keys.chunks(10)) {
            for scan in &mut scans {
                let page = notes.search(None, scan).unwrap();
                assert_eq!((&page.keys[..], page.continuation.is_some()), (expected, round < 3));
                scan.continuation = page.continuation;
            }
            notes.put_notes(&[note(0, 1.0), note(24, 0.0), note(30 + round, 0.5)]);
            notes.delete(&[&keys[usize::from(round) * 7]]);
            notes.rig.world.release();
            notes.compact(None).unwrap();
        }
    });
}

#[test]
fn a_token_is_refused_by_any_other_search() {
    notes_in_every_place(|notes, place| {
        notes.put_notes(&plain_notes("k", 3).0);
        notes.move_to(place);
        let first = Scan { limit: 1, ..by_text("word") };
        let continuation = notes.search(None, &first).unwrap().continuation;
        for other in [by_text("other"), near([1.0, 0.0], true), filtered("n = 1"), Scan::default()]
        {
            let other = Scan { continuation: continuation.clone(), ..other };
            assert_eq!(code(notes.search(None, &other)), ErrorCode::InvalidToken);
        }
    });
}
