//! A batch that names its source can be sent again safely.

use esker_model::{ErrorCode, Follows, Op, Provenance, Source, Write};
use esker_sim::Call;

use crate::{
    places::in_every_place,
    rig::{Rig, code, rows},
    streams::from,
};

#[test]
fn a_late_batch_of_an_old_epoch_is_refused_whatever_its_seq() {
    in_every_place(|books, place| {
        books.send(&from(0, 1, 5000), &[Op::put(b"k", b"first")]).unwrap();
        books.send(&from(0, 2, 200), &[Op::put(b"k", b"second")]).unwrap();
        books.move_to(place);
        let late = books.send(&from(0, 1, 5001), &[Op::put(b"k", b"late")]);
        assert_eq!(code(late), ErrorCode::StaleSourceEpoch);
        books.assert_shows(None, &rows(&[("k", "second")]));
        assert_eq!(books.positions(), [(2, 200)]);
    });
}

#[test]
fn a_repeat_changes_nothing_after_all_trace_of_its_rows_is_gone() {
    in_every_place(|books, place| {
        let first = books.send(&from(0, 1, 7), &[Op::put(b"k", b"v")]).unwrap();
        books.delete(&["k"]);
        books.move_to(place);
        books.rig.world.release();
        books.compact(Some(books.rig.world.now())).unwrap();
        books.rig.lose_power_and_start();
        assert!(books.sets().is_empty());

        let again = books.send(&from(0, 1, 7), &[Op::put(b"k", b"v")]).unwrap();
        assert_eq!(
            (first.duplicate, again.duplicate, again.commit_ts),
            (false, true, first.commit_ts)
        );
        books.assert_shows(None, &[]);
        assert!(!books.send(&from(1, 1, 7), &[]).unwrap().duplicate, "partitions are apart");
    });
}

#[test]
fn a_duplicate_is_acknowledged_only_once_its_original_is_durable() {
    let rig = Rig::new(&[]);
    rig.books().put("warm", "up");
    let (books, provenance) = (rig.books().open().unwrap(), from(0, 1, 1));
    rig.world.hold(|access| access.call == Call::WriteLog);
    let write = Write { who: "", ops: &[Op::put(b"k", b"v")], provenance: Some(&provenance) };
    let [original, duplicate] = [(); 2].map(|()| books.try_write(write).unwrap().unwrap());
    rig.sleep(1000);
    assert!(duplicate.is_duplicate() && duplicate.outcome().is_none());
    assert_eq!(rig.books().positions(), []);

    rig.world.release();
    assert_eq!(rig.run(duplicate.wait()), original.outcome().unwrap());
    assert_eq!(rig.books().positions(), [(1, 1)]);
}

#[test]
fn a_batch_that_names_its_predecessor_cannot_overtake_a_refused_one() {
    let rig = Rig::new(&[]);
    let send = |seq, follows, op| {
        let source = Some(Source::new("s", 0, 1, seq).follows(follows));
        rig.books().send(&Provenance { source, ..Provenance::default() }, &[op])
    };
    send(10, Follows::Nothing, Op::put(b"a", b"text")).unwrap();
    assert_eq!(code(send(20, Follows::Seq(10), Op::patch(b"a", b"{}"))), ErrorCode::WrongKind);
    let overtaking = send(30, Follows::Seq(20), Op::put(b"c", b"3"));
    assert_eq!(code(overtaking), ErrorCode::PredecessorFailed);

    assert!(!send(20, Follows::Seq(10), Op::put(b"b", b"2")).unwrap().duplicate);
    assert!(!send(30, Follows::Seq(20), Op::put(b"c", b"3")).unwrap().duplicate);
    rig.books().assert_shows(None, &rows(&[("a", "text"), ("b", "2"), ("c", "3")]));
}
