//! A snapshot import fills another collection, and a cutover points the name at it.

use esker_engine::IMPORT_LOAD;
use esker_model::{CollectionOptions, ErrorCode, Op, Provenance, Scan, Timestamp};

use crate::{
    documents::{filtered, notes_options},
    rig::{Rig, code, numbered, rows},
    streams::stamped,
};

#[test]
fn an_import_resumes_after_a_power_loss_and_its_cutover_can_be_undone() {
    let (rig, imported) = (Rig::new(&["flush.bytes=8KiB"]), numbered(0..400, 1000));
    let (books, chunks, options) =
        (rig.books(), Vec::from_iter(imported.chunks(40)), Default::default());
    let old = rows(&[("a", "1"), ("b", "2")]);
    books.put_all(&old).unwrap();
    let token = books.search(None, &Scan { limit: 1, ..Scan::default() }).unwrap().continuation;

    let import = books.begin_import(&options, "nightly").unwrap();
    import.resume_import(&chunks[..6]).unwrap();
    assert_eq!(code(import.write(&[Op::delete(b"k")])), ErrorCode::ReadOnly);
    assert_eq!(code(import.repoint()), ErrorCode::InvalidArgument);
    rig.lose_power_and_start();
    assert_eq!(books.begin_import(&options, "nightly").unwrap().name, import.name);
    assert!((4..=6).contains(&import.resume_import(&chunks).unwrap()));
    let sealed = import.publish(IMPORT_LOAD, Provenance::default()).unwrap();
    rig.lose_power_and_start();
    assert_eq!(
        import.publish(IMPORT_LOAD, Provenance::default()).unwrap().commit_ts,
        sealed.commit_ts
    );
    books.assert_shows(None, &old);

    import.repoint().unwrap();
    books.assert_shows(None, &imported);
    let stale = books.search(None, &Scan { continuation: token, ..Scan::default() });
    assert_eq!(code(stale), ErrorCode::InvalidToken);
    books.repoint().unwrap();
    rig.lose_power_and_start();
    books.assert_shows(None, &old);
    import.assert_shows(None, &imported);
}

#[test]
fn an_import_may_bring_another_schema_and_clock_and_streaming_resumes_above_it() {
    let rig = Rig::new(&[]);
    let books = rig.books();
    let import = books.begin_import(&notes_options().source_clock(2), "typed").unwrap();
    import.resume_import(&[&rows(&[("a", r#"{"n":1}"#), ("b", r#"{"n":2}"#)])]).unwrap();
    import.publish(IMPORT_LOAD, stamped(0, 100)).unwrap();
    import.repoint().unwrap();
    rig.lose_power_and_start();
    assert_eq!(books.search(None, &filtered("n = 2")).unwrap().keys, ["b"]);

    assert_eq!(code(books.send(&stamped(1, 100), &[])), ErrorCode::CommitTsTooOld);
    books.send(&stamped(1, 101), &[Op::delete(b"a")]).unwrap();
    books.send(&stamped(0, 101), &[]).unwrap();
    assert_eq!(books.search(None, &filtered("n > 0")).unwrap().keys, ["b"]);
    assert_eq!(books.search(Some(Timestamp(100)), &filtered("n > 0")).unwrap().keys, ["a", "b"]);
}

#[test]
fn an_import_that_is_replaced_or_abandoned_leaves_no_file() {
    let settings = ["flush.bytes=32KiB", "loads.import_timeout=1m", "loads.idle_timeout=10s"];
    let rig = Rig::new(&[&settings[..], &["collections.idle_timeout=10s"]].concat());
    let (books, imported) = (rig.books(), numbered(0..200, 1000));
    let [first, second] = ["first", "second"].map(|label| {
        let import = books.begin_import(&CollectionOptions::default(), label).unwrap();
        import.resume_import(&Vec::from_iter(imported.chunks(40))).unwrap();
        import.status().id.to_string()
    });
    assert!(rig.world.files(&first).is_empty() && !rig.world.files(&second).is_empty());
    rig.sleep(90_000);
    assert!(rig.world.files(&second).is_empty());
    assert_eq!(books.alias().unwrap().importing, None);
}
