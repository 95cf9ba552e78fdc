//! A write that is sent again gets the answer of its first try, and is never stored twice.

use esker_model::{
    CollectionId, ErrorCode, Follows, Op, Provenance, Retry, Timestamp, WriteId,
    limits::{MAX_AWAITED_WRITES, MAX_REMEMBERED_CLIENTS},
};

use crate::{
    places::{in_every_place, notes_in_every_place},
    rig::{Client, Rig, code, rows},
    streams::{from, stamped},
};

const INCREMENT: &[u8] = br#"{"increment":1}"#;

impl Client<'_> {
    pub fn first_try(self, client: u64, number: u64) -> Provenance {
        let id = WriteId { client, number, sent_at: self.rig.world.now(), ..WriteId::default() };
        Provenance { id: Some(id), ..Provenance::default() }
    }

    pub fn second_try(self, first: &Provenance) -> Provenance {
        sent_before_to(self.status().id, first)
    }

    /// Empty writes, in one group.
    fn send_all(self, writes: impl Iterator<Item = Provenance>) {
        let (collection, deadline) = (self.open().unwrap(), self.rig.node().deadline());
        self.rig.run(async {
            for provenance in writes {
                let write = esker_model::Write::new(&[], Some(&provenance));
                collection.write(write, deadline).await.unwrap();
            }
        });
        self.write(&[]).unwrap();
    }
}

fn sent_before_to(collection: CollectionId, first: &Provenance) -> Provenance {
    let retry = Some(Retry { count: 1, collection: Some(collection) });
    Provenance { id: first.id.map(|id| WriteId { retry, ..id }), ..first.clone() }
}

#[test]
fn each_write_of_a_pipeline_gets_its_own_answer_again() {
    in_every_place(|books, place| {
        let create = Op { if_version: Some(Timestamp::ZERO), ..Op::put(b"k", b"first") };
        let writes = [create, Op::crdt(b"n", INCREMENT), Op::put(b"k", b"last")];
        let tries = [1, 2, 3].map(|number| books.first_try(7, number));
        let acks = [0, 1, 2].map(|at| books.send(&tries[at], &[writes[at]]).unwrap());
        books.move_to(place);
        for at in [2, 0, 1] {
            assert_eq!(books.send(&books.second_try(&tries[at]), &[writes[at]]), Ok(acks[at]));
        }
        books.assert_shows(None, &rows(&[("k", "last"), ("n", r#"{"counter":1}"#)]));
    });
}

#[test]
fn a_delete_by_filter_tells_again_how_many_it_deleted() {
    notes_in_every_place(|notes, place| {
        notes.put_all(&rows(&[("a", r#"{"n":1}"#), ("b", r#"{"n":2}"#)])).unwrap();
        let (first, delete) = (notes.first_try(7, 1), [Op::delete_where("n < 5")]);
        let ack = notes.send(&first, &delete).unwrap();
        notes.put("c", r#"{"n":3}"#);
        notes.move_to(place);
        assert_eq!(
            (ack.deleted, notes.send(&notes.second_try(&first), &delete)),
            (Some(2), Ok(ack))
        );
        notes.assert_shows(None, &rows(&[("c", r#"{"n":3}"#)]));
    });
}

#[test]
fn on_a_source_clock_a_retry_is_neither_too_old_nor_a_duplicate() {
    let rig = Rig::new(&[]);
    let orders = rig.create_on_source_clock("orders", 2);
    let first = Provenance { id: orders.first_try(7, 1).id, ..stamped(0, 70) };
    let ack = orders.send(&first, &[Op::put(b"k", b"v")]).unwrap();
    rig.lose_power_and_start();
    assert_eq!(orders.send(&orders.second_try(&first), &[Op::put(b"k", b"v")]), Ok(ack));
}

#[test]
fn a_write_is_not_stored_behind_a_later_one_of_its_client() {
    let rig = Rig::new(&[]);
    let (books, patch) = (rig.books(), Op::patch(b"k", b"{}"));
    let [lost, refused, last] = [1, 2, 3].map(|number| books.first_try(7, number));
    books.send(&last, &[Op::put(b"k", b"last")]).unwrap();
    let late = books.send(&books.second_try(&lost), &[Op::put(b"k", b"first")]);
    assert_eq!(code(late), ErrorCode::OutOfOrder);
    assert_eq!(code(books.send(&books.second_try(&refused), &[patch])), ErrorCode::WrongKind);
    books.assert_shows(None, &rows(&[("k", "last")]));
}

#[test]
fn a_first_try_that_arrives_after_the_second_changes_nothing() {
    let rig = Rig::new(&[]);
    let books = rig.books();
    let (stored, increment) = (books.first_try(7, 1), [Op::crdt(b"n", INCREMENT)]);
    books.send(&books.second_try(&stored), &increment).unwrap();
    assert_eq!(code(books.send(&stored, &increment)), ErrorCode::OutcomeUnknown);

    books.put("k", "taken");
    let create = [Op { if_version: Some(Timestamp::ZERO), ..Op::put(b"k", b"mine") }];
    let refused = books.first_try(7, 2);
    assert_eq!(code(books.send(&books.second_try(&refused), &create)), ErrorCode::VersionConflict);
    books.delete(&["k"]);
    assert_eq!(code(books.send(&refused, &create)), ErrorCode::OutcomeUnknown);
    books.assert_shows(None, &rows(&[("n", r#"{"counter":1}"#)]));
}

#[test]
fn what_may_have_been_forgotten_is_unknown_and_the_rest_is_not() {
    let rig = Rig::new(&[]);
    let (books, increment) = (rig.books(), [Op::crdt(b"n", INCREMENT)]);
    let old = books.first_try(0, 1);
    books.send(&old, &increment).unwrap();
    books.flush().unwrap();
    for crowd in 0..6 {
        rig.sleep(1);
        let size = MAX_REMEMBERED_CLIENTS as u64 / 2;
        books.send_all((1..=size).map(|client| books.first_try(crowd * size + client, 1)));
    }
    rig.sleep(1);
    let (recent, unsent) = (books.first_try(0, 2), books.first_try(u64::MAX, 1));
    let ack = books.send(&recent, &increment).unwrap();
    for restart in [Rig::lose_power_and_start, Rig::restart] {
        restart(&rig);
        let forgotten = books.send(&books.second_try(&old), &increment);
        assert_eq!(code(forgotten), ErrorCode::OutcomeUnknown);
        assert_eq!(books.send(&books.second_try(&recent), &increment), Ok(ack));
        books.send(&books.second_try(&unsent), &increment).unwrap();
    }
    books.assert_shows(None, &rows(&[("n", r#"{"counter":3}"#)]));
}

#[test]
fn a_client_that_awaits_too_many_answers_loses_the_oldest() {
    let rig = Rig::new(&[]);
    let books = rig.books();
    books.send_all((0..=MAX_AWAITED_WRITES as u64).map(|number| books.first_try(7, number)));
    let again = |number| books.send(&books.second_try(&books.first_try(7, number)), &[]);
    assert_eq!(code(again(0)), ErrorCode::OutcomeUnknown);
    assert!(again(1).unwrap().commit_ts < books.status().safe_ts);
}

#[test]
fn a_write_that_was_sent_to_another_collection_is_unknown() {
    let rig = Rig::new(&[]);
    let (books, before) = (rig.books(), rig.create("other").status().id);
    let retry = sent_before_to(before, &books.first_try(7, 1));
    assert_eq!(code(books.send(&retry, &[Op::put(b"k", b"v")])), ErrorCode::OutcomeUnknown);
    books.assert_shows(None, &[]);
}

#[test]
fn the_answer_to_a_publication_outlives_its_load() {
    let rig = Rig::new(&[]);
    let (books, chunk) = (rig.books(), rows(&[("k", "v")]));
    let [published, abandoned] = [(); 2].map(|()| books.stage(&[&chunk]).unwrap());
    let first = books.first_try(7, 1);
    let ack = books.publish(published, first.clone()).unwrap();
    books.put("later", "v");
    for restart in [Rig::lose_power_and_start, Rig::restart] {
        restart(&rig);
        assert_eq!(books.publish(published, books.second_try(&first)), Ok(ack));
        let never = books.publish(abandoned, books.second_try(&books.first_try(8, 1)));
        assert_eq!(code(never), ErrorCode::NotFound);
    }
}

#[test]
fn a_seq_that_comes_late_is_told_from_a_repeat() {
    in_every_place(|books, place| {
        for seq in [2, 3, 6] {
            books.send(&from(0, 1, seq), &[Op::put(b"k", b"v")]).unwrap();
        }
        books.move_to(place);
        for seq in 0..=6 {
            let answer = books.send(&from(0, 1, seq), &[Op::put(b"late", b"v")]);
            let expected =
                if [2, 3, 6].contains(&seq) { Ok(true) } else { Err(ErrorCode::OutOfOrder) };
            assert_eq!(answer.map(|it| it.duplicate).map_err(|it| it.code()), expected, "{seq}");
        }
        books.assert_shows(None, &rows(&[("k", "v")]));
    });
}

#[test]
fn among_forgotten_gaps_only_a_writer_that_named_predecessors_gets_duplicate() {
    let rig = Rig::new(&[]);
    let (books, seqs) = (rig.books(), || (1..5000).map(|it| 2 * it));
    books.send_all(seqs().map(|seq| from(0, 1, seq)));
    books.send_all(seqs().map(|seq| {
        let follows = if seq == 2 { Follows::Nothing } else { Follows::Seq(seq - 2) };
        Provenance {
            source: from(1, 1, seq).source.map(|it| it.follows(follows)),
            ..from(1, 1, seq)
        }
    }));
    rig.restart();
    assert_eq!(code(books.send(&from(0, 1, 3), &[])), ErrorCode::OutcomeUnknown);
    assert!(books.send(&from(0, 1, 4000), &[]).unwrap().duplicate);
    assert!(books.send(&from(1, 1, 4), &[]).unwrap().duplicate);
}
