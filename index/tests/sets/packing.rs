//! What rows cost on disk, and how often they are written.

use esker_index::{RowPolicy, Sweep};
use esker_model::{KeyRange, Timestamp};
use fastrand::Rng;

use crate::{
    model::Write,
    shelf::{KEEP_ALL, SMALL_ROW_FILES, Shelf, read},
};

pub fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut body = vec![0; bytes];
    Rng::with_seed(seed).fill(&mut body);
    body
}

#[test]
fn revisions_that_resemble_each_other_take_little_more_than_one() {
    for body_bytes in [5000, 60_000] {
        let revision = |commit_ts: u64| {
            let mut body = noise(0, body_bytes);
            body[commit_ts as usize * 100] ^= 1;
            Write::new(commit_ts, "k", Some(body))
        };
        let writes: Vec<_> = (1..=20).map(revision).collect();
        let mut shelf = Shelf::of(&[&writes[..10], &writes[10..]]);
        shelf.merge(0..2, KEEP_ALL);
        assert!(shelf.files[0].len() < 3 * body_bytes, "{} bytes", shelf.files[0].len());
        for write in &writes {
            let found = read(|access| shelf.get(b"k", write.id.commit_ts, access)).unwrap();
            assert!(found.as_ref() == Some(write));
        }
    }
}

#[test]
fn bodies_longer_than_the_packing_window_read_back() {
    let body = |tail: u8| [noise(0, 1000).repeat(300), vec![tail]].concat();
    let writes = [1, 2, 3].map(|commit_ts| Write::new(commit_ts, "k", Some(body(commit_ts as u8))));
    let shelf = Shelf::of(&[&writes]);
    assert!(shelf.files[0].len() < 400_000);
    let found = read(|access| shelf.get(b"k", Timestamp(1), access)).unwrap();
    assert!(found.as_ref() == Some(&writes[0]));
}

/// The tightest case: the shortest keys, no bodies, no supersession records to shed, and every row
/// of the newer set gains a past.
#[test]
fn a_merge_of_bare_tombstones_is_no_larger_than_its_inputs() {
    let round = |first: u64| -> Vec<_> {
        (0..5000).map(|n| Write::new(first + n, (n as u16).to_be_bytes(), None)).collect()
    };
    let mut shelf = Shelf::of(&[&round(1), &round(10_000)]);
    let input_bytes = shelf.files[0].len() + shelf.files[1].len();
    shelf.merge(0..2, KEEP_ALL);
    assert!(shelf.files[0].len() <= input_bytes);
}

const LARGE_ROW_FILES: RowPolicy = RowPolicy { max_file_bytes: u64::MAX, ..SMALL_ROW_FILES };

fn rows(commit_ts: u64, keys: std::ops::Range<u64>) -> Vec<Write> {
    let write = |n| Write::new(commit_ts + n, format!("{n:04}"), Some(noise(commit_ts + n, 1000)));
    keys.map(write).collect()
}

#[test]
fn a_merge_writes_no_row_again() {
    let mut shelf = Shelf { rows: LARGE_ROW_FILES, ..Shelf::default() };
    shelf.flush(&rows(1, 0..500));
    shelf.flush(&rows(1000, 250..750));
    shelf.merge(0..2, KEEP_ALL);
    assert_eq!((shelf.row_files.len(), shelf.sets[0].files().count()), (2, 3));
    assert!(shelf.files[0].len() < 40_000, "{} bytes", shelf.files[0].len());
}

#[test]
fn a_row_file_is_written_anew_once_enough_of_it_is_dead_and_there_is_room() {
    let swept = |overwritten, max_moved_bytes| {
        let mut shelf = Shelf { rows: LARGE_ROW_FILES, ..Shelf::default() };
        shelf.flush(&rows(1, 0..1000));
        shelf.flush(&rows(2000, 0..overwritten));
        shelf.rows.max_moved_bytes = max_moved_bytes;
        shelf.merge(0..2, Sweep { horizon: Timestamp::MAX, graced: Timestamp::MAX });
        let found = read(|access| shelf.scan(&KeyRange::all(), false, Timestamp(9999), access));
        assert!(
            found.unwrap() == [rows(2000, 0..overwritten), rows(1, overwritten..1000)].concat()
        );
        (shelf.sets[0].dead_bytes() / 10_000, shelf.row_files.len(), shelf.stored_bytes() / 100_000)
    };
    assert_eq!(swept(105, u64::MAX), (10, 2, 11));
    assert_eq!(swept(305, u64::MAX), (0, 3, 10));
    assert_eq!(swept(305, 600_000), (29, 2, 13));
    assert_eq!(swept(1000, 0), (0, 2, 10));
}

#[test]
fn small_documents_shrink_by_what_they_share() {
    let body =
        |n: u64| format!(r#"{{"title":"Item {n}","in_stock":true,"category":"garden tools"}}"#);
    let writes = |body: &dyn Fn(u64) -> String| -> Vec<_> {
        (1..5000).map(|n| Write::new(n, format!("{n:04}"), Some(body(n).into()))).collect()
    };
    let [full, empty] = [writes(&body), writes(&|_| String::new())].map(|it| Shelf::of(&[&it]));
    let json_bytes: usize = (1..5000).map(|n| body(n).len()).sum();
    assert!(full.stored_bytes() - empty.stored_bytes() < json_bytes * 6 / 10);
}

/// The key of a view's row has a whole keyword in it.
#[test]
fn keys_of_any_length_read_back() {
    for (shared, own) in [(0, 7), (0, 8), (0, 2047), (0, 2048), (0, 65_535), (65_000, 535)] {
        let key = |n: u64| [vec![b'k'; shared], vec![n as u8; own]].concat();
        let writes: Vec<_> = (1..=70).map(|n| Write::new(n, key(n), Some(vec![1]))).collect();
        let shelf = Shelf::of(&[&writes]);
        let found = read(|access| shelf.scan(&KeyRange::all(), false, Timestamp(70), access));
        assert!(found.unwrap() == writes);
    }
}
