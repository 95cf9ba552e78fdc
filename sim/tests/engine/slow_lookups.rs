//! A batch that waits for a helper to look its keys up sees what compaction has dropped meanwhile.

use esker_io::Lane;
use esker_model::{Author, KeyRange, Op, Provenance, Write};

use crate::rig::{BOOKS, Client, Rig, Row, numbered, write};

/// More than a core looks up itself.
const KEYS: usize = 100;

fn with_body(body: &str) -> Vec<Row> {
    numbered(0..KEYS, 6).into_iter().map(|(key, _)| (key, body.into())).collect()
}

fn patch_across_a_compaction(before: fn(Client<'_>), meanwhile: fn(Client<'_>)) {
    let rig = Rig::new(&["retention.tombstone_grace=0s"]);
    let (books, node) = (rig.books(), rig.node());
    books.put_all(&with_body(r#"{"deleted":1}"#)).unwrap();
    before(books);
    books.flush().unwrap();

    rig.world.stall(Lane::Query);
    let patched = rig.begin(async move {
        let patches = with_body(r#"{"new":1}"#);
        let ops = patches.iter().map(|(key, body)| Op::patch(key.as_bytes(), body.as_bytes()));
        write(&node, BOOKS, &Vec::from_iter(ops)).await
    });
    rig.sleep(1);
    meanwhile(books);
    books.compact(Some(rig.world.now())).unwrap();
    assert!(books.sets().is_empty() && patched.borrow().is_none());
    rig.world.release();
    rig.sleep(100);
    books.assert_shows(None, &with_body(r#"{"new":1}"#));
}

fn erase(books: Client<'_>) {
    books.write(&[Op::delete_range(&KeyRange::prefix("k"))]).unwrap();
}

#[test]
fn a_range_delete_from_before_the_lookup() {
    patch_across_a_compaction(erase, |_| ());
}

#[test]
fn a_delete_from_after_the_lookup() {
    patch_across_a_compaction(|_| (), |books| _ = books.delete_all(&with_body("")));
}

#[test]
fn a_copy_loses_to_a_range_delete_that_is_forgotten_during_its_lookup() {
    let rig = Rig::new(&["retention.tombstone_grace=0s"]);
    let (books, node) = (rig.books(), rig.node());
    books.put_all(&with_body("old")).unwrap();
    let author = Some(Author { clock: rig.world.now(), origin: "north".into() });
    rig.sleep(1);
    erase(books);
    books.flush().unwrap();

    rig.world.stall(Lane::Query);
    let copied = rig.begin(async move {
        let (rows, provenance) = (with_body("copied"), Provenance { author, ..Default::default() });
        let ops = Vec::from_iter(rows.iter().map(|it| Op::put(it.0.as_bytes(), it.1.as_bytes())));
        let copy = Write::new(&ops, Some(&provenance));
        node.open(BOOKS).await?.write(copy, node.deadline()).await?.wait().await
    });
    rig.sleep(1);
    books.compact(Some(rig.world.now())).unwrap();
    assert!(books.sets().is_empty() && copied.borrow().is_none());
    rig.world.release();
    rig.sleep(100);
    assert!(copied.borrow().is_some());
    books.assert_shows(None, &[]);
}
