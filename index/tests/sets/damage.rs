//! A damaged file gives the right answer or `corruption`, and nothing else.

use std::sync::Arc;

use bytes::Bytes;
use esker_index::{Effort, ExtentSet, RowPolicy, Sweep};
use esker_model::{Error, ErrorCode, FileBytes, KeyRange, Metric, Result, Timestamp, VectorSpace};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    history::History,
    model::Write,
    packing::noise,
    searches::{self, Ranking, Row, Search, commit},
    shelf::{Built, Resident, SALT, SMALL_ROW_FILES, Shelf, open, read},
};

const BLOCK_BYTES: usize = 4096;
const TRAILER_BYTES: usize = 24;

#[derive(PartialEq)]
enum Answer {
    Rows(Vec<Write>),
    Count(u64),
    Ranking(Ranking),
    Keys(Vec<Vec<u8>>),
    Facet(Vec<(i64, u64)>),
    Merged(Option<Built>),
}

/// Every kind of read, and a merge.
fn answers(shelf: &Shelf, keys: &[Write], now: Timestamp) -> Vec<Result<Answer>> {
    let (past, half) = (Timestamp(now.0 * 2 / 3), KeyRange { start: b"a".into(), end: None });
    let mut answers = Vec::new();
    for snapshot in [now, past] {
        for Write { key, .. } in keys {
            let row = read(|access| shelf.get(key, snapshot, access));
            answers.push(row.map(|row| Answer::Rows(Vec::from_iter(row))));
        }
        answers.push(read(|access| shelf.scan(&half, true, snapshot, access)).map(Answer::Rows));
        answers
            .push(read(|access| shelf.chain().count(&half, snapshot, access)).map(Answer::Count));
    }
    answers.push(shelf.merged(1..2, Sweep { horizon: past, graced: past }).map(Answer::Merged));
    answers
}

/// The offset that the error names.
fn blamed_offset(error: &Error) -> usize {
    assert_eq!(error.code(), ErrorCode::Corruption, "{error}");
    let place =
        ["the.set at offset ", "the.rows at offset "].map(|it| error.message().strip_prefix(it));
    let place = place.into_iter().flatten().next().expect("it names the file");
    place.split(':').next().unwrap().parse().unwrap()
}

fn one_file() -> Bytes {
    Shelf::of(&[&[Write::new(1, "k", Some(vec![1; 100]))]]).files.remove(0)
}

#[test]
fn a_flipped_bit_never_changes_an_answer() {
    let mut history = History::new(2, 300);
    history.flush(10);
    history.flush(300);
    let answers = |shelf: &Shelf| answers(shelf, &history.writes[..8], history.now);
    flip_bits(history.shelf.clone(), |shelf| &mut shelf.files[1], 331, answers);
}

#[test]
fn a_flipped_bit_in_a_row_file_never_changes_an_answer() {
    let mut history = History::new(2, 300);
    history.flush(10);
    history.shelf.rows = RowPolicy { max_file_bytes: u64::MAX, ..SMALL_ROW_FILES };
    history.flush(300);
    let answers = |shelf: &Shelf| answers(shelf, &history.writes[..8], history.now);
    flip_bits(
        history.shelf.clone(),
        |shelf| shelf.row_files.values_mut().next().unwrap(),
        127,
        answers,
    );
}

#[test]
fn a_flipped_bit_never_changes_a_search() {
    let (mut rng, mut shelf) =
        (fastrand::Rng::with_seed(1), searches::shelf(true, Some(VectorSpace::new(4, Metric::L2))));
    let mut rows = |count| -> Vec<Row> {
        let row = |key| {
            let (words, vector) = ([0; 4].map(|_| rng.usize(..90)), [0; 4].map(|_| rng.f32()));
            Row { key, n: rng.i64(..), words: words.into(), vector: vector.into() }
        };
        (0..count).map(row).collect()
    };
    shelf.flush(&commit(1, &rows(10)));
    shelf.flush(&[commit(2, &rows(120)), commit(3, &rows(70))].concat());
    flip_bits(
        shelf,
        |shelf| &mut shelf.files[1],
        331,
        |shelf| {
            let answers = |(snapshot, filter)| {
                let search = Search { shelf, snapshot: Timestamp(snapshot), filter };
                [
                    search.count().map(Answer::Count),
                    search.sorted(true, 3).map(Answer::Keys),
                    search.facet().map(Answer::Facet),
                    search.by_text(&[1, 50, 89], false, 3).map(Answer::Ranking),
                    search.nearest(&[0.5; 4], Effort::Approximate(1.0), 3).map(Answer::Ranking),
                ]
            };
            [(2, None), (3, Some("n > 0"))].into_iter().flat_map(answers).collect()
        },
    );
}

/// In a file of the second set, one at a time and `step` bytes apart.
fn flip_bits(
    mut shelf: Shelf,
    target: fn(&mut Shelf) -> &mut Bytes,
    step: usize,
    answers: impl Fn(&Shelf) -> Vec<Result<Answer>>,
) {
    let (file, expected) = (target(&mut shelf).clone(), answers(&shelf));
    assert!(file.len() > 5 * BLOCK_BYTES && expected.iter().all(Result::is_ok));

    // Within a block one checksum covers all bytes alike. In the checksums and the footer, each
    // byte has its own job.
    let tail = file.len() - 400;
    let (mut served, mut refused) = (0, 0);
    for offset in (0..tail).step_by(step).chain(tail..file.len()) {
        let mut damaged = file.to_vec();
        damaged[offset] ^= 1 << (offset % 8);
        *target(&mut shelf) = damaged.into();
        if let Err(error) = shelf.reopen(1) {
            assert!(offset >= tail && blamed_offset(&error) < file.len());
            continue;
        }
        for (answer, expected) in answers(&shelf).iter().zip(&expected) {
            let Err(error) = answer else {
                assert!(answer == expected, "a flip at {offset} changed an answer");
                served += 1;
                continue;
            };
            let blamed = blamed_offset(error);
            assert!(offset >= tail || blamed == offset - offset % BLOCK_BYTES, "{offset}: {error}");
            refused += 1;
        }
    }
    assert!(served > 500 && refused > 500, "{served} served, {refused} refused");
}

#[test]
fn a_file_that_lost_or_gained_bytes_does_not_open() {
    let file = one_file();
    for cut in 1..=file.len() {
        let padded = Bytes::from([&vec![0; cut], &file[..]].concat());
        for damaged in [file.slice(..file.len() - cut), file.slice(cut..), padded] {
            blamed_offset(&open(damaged).err().expect("it is refused"));
        }
    }
}

#[test]
fn a_block_in_the_wrong_place_is_corruption() {
    let mut shelf = Shelf::of(&[&[Write::new(1, "k", Some(noise(0, 20_000)))]]);
    let mut file = shelf.files[0].to_vec();
    file.copy_within(BLOCK_BYTES..2 * BLOCK_BYTES, 2 * BLOCK_BYTES);
    shelf.files[0] = file.into();
    shelf.reopen(0).unwrap();
    let error = read(|access| shelf.get(b"k", Timestamp(1), access)).unwrap_err();
    assert_eq!(blamed_offset(&error), 2 * BLOCK_BYTES);
}

#[test]
fn another_set_under_the_same_name_is_corruption() {
    let mapped = (FileBytes::fixed(one_file()), Arc::new(Resident) as _);
    let opened = ExtentSet::open("the.set".into(), mapped, SALT + 1, Vec::new());
    blamed_offset(&opened.err().expect("it is refused"));
}

#[test]
fn another_row_file_under_the_same_name_is_corruption() {
    let mut shelf = Shelf { rows: SMALL_ROW_FILES, ..Shelf::default() };
    (1..=2).for_each(|n| shelf.flush(&[Write::new(n, "k", Some(noise(n, 2000)))]));
    let (_, second) = shelf.row_files.pop_last().unwrap();
    shelf.row_files.insert(SALT + 1, second);
    shelf.reopen(0).unwrap();
    blamed_offset(&read(|access| shelf.get(b"k", Timestamp(1), access)).unwrap_err());
}

#[test]
fn a_newer_format_is_refused_as_such() {
    let mut file = one_file().to_vec();
    let start = file.len() - TRAILER_BYTES;
    let (front, trailer) = file.split_at_mut(start);
    let footer_bytes = u32::from_le_bytes(*trailer.first_chunk().unwrap()) as usize;
    trailer[4] = 3;
    let checksum = xxh3_64_with_seed(&front[start - footer_bytes..], 3);
    trailer[8..16].copy_from_slice(&checksum.to_le_bytes());
    assert_eq!(open(file.into()).err().unwrap().code(), ErrorCode::UnsupportedFormat);
}
