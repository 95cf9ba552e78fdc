//! One short script that writes every kind of file, and a picture of all that clients can see.
//!
//! Each step is atomic, and can be taken again if it left no trace. A new feature adds its steps
//! to [`STEPS`] and its reads to [`picture`], and is then tried with every fault and all damage.

use std::{collections::BTreeMap, fmt::Debug};

use esker_engine::IMPORT_LOAD;
use esker_io::Lane;
use esker_model::{
    CollectionOptions, Error, ErrorCode, KeyRange, Op, Provenance, Result, Retention, Scan,
    Timestamp,
};
use esker_sim::STORE;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    documents::{NOTES, Note, by_text, near, notes_options},
    rig::{BOOKS, Client, Rig, numbered},
    streams::{from, stamped},
};

const SCRAP: &str = "scrap";
const FEED: &str = "feed";
const PRICES: &str = "prices";
pub const COLLECTIONS: [&str; 5] = [BOOKS, NOTES, SCRAP, FEED, PRICES];

const SETTINGS: &[&str] = &[
    "memory.collection_budget=256KiB",
    "merge.enabled=false",
    "merge.fan_out=2",
    "merge.max_set_bytes=2MiB",
    "retention.tombstone_grace=0s",
];

/// Room for about two names, so that the root has runs.
const HEAD_BYTES: usize = 150;

pub type Step = (&'static str, fn(&Rig) -> Result<()>);

pub const STEPS: &[Step] = &[
    ("put books", |rig| rig.books().put_all(&numbered(0..12, 900)).map(drop)),
    ("flush books", |rig| rig.books().flush()),
    ("create notes", |rig| rig.try_create(NOTES, &notes_options())),
    ("put notes", |rig| put_notes(rig, 0..6, "red fox")),
    ("pin notes", |rig| rig.client(NOTES).add_pin("first")),
    ("flush notes", |rig| rig.client(NOTES).flush()),
    ("rewrite notes", |rig| put_notes(rig, 3..8, "red hen")),
    ("merge notes", |rig| rig.client(NOTES).compact(None)),
    ("create scrap", |rig| rig.try_create(SCRAP, &CollectionOptions::default())),
    ("drop scrap", |rig| rig.request(rig.node().drop_collection(SCRAP))),
    ("rewrite a book", |rig| rewrite(rig.books(), b"k00001", b"k00002")),
    ("spill books", |rig| spill(rig.books())),
    ("compact books", |rig| rig.books().compact(Some(rig.world.now()))),
    ("keep books", |rig| {
        let options = CollectionOptions::default().retention(Retention::Forever);
        rig.request(rig.books().open()?.alter(&options))
    }),
    ("load books", |rig| load(rig.books())),
    ("create feed", |rig| rig.try_create(FEED, &CollectionOptions::default().source_clock(2))),
    ("feed one partition", |rig| feed(rig, 0, 20)),
    ("feed the other", |rig| feed(rig, 1, 10)),
    ("flush feed", |rig| rig.client(FEED).flush()),
    ("import prices", |rig| import(rig.client(PRICES))),
    ("restart", Rig::try_restart),
    ("close feed", |rig| feed(rig, 1, 30)),
    ("do everything to notes", |rig| {
        let (range, count) = (KeyRange::prefix(b"1"), br#"{"increment":2}"#);
        let ops = [
            Op::delete_range(&range),
            Op::delete_where("n = 2"),
            Op::patch(b"3", br#"{"tenant":"patched"}"#),
            Op::crdt(b"count", count),
        ];
        rig.client(NOTES).write(&ops).map(drop)
    }),
    ("rewrite another book", |rig| rewrite(rig.books(), b"k00003", b"k00004")),
    ("put more notes", |rig| put_notes(rig, 7..9, "a fox")),
];

/// Where the catalogs and the sets are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    Disk,
    Store,
}

pub fn rig(home: Home) -> Rig {
    let url = format!("store.url={STORE}");
    let settings =
        [SETTINGS, Vec::from_iter((home == Home::Store).then_some(&*url)).as_slice()].concat();
    Rig::with_head(0, &settings, HEAD_BYTES)
}

fn put_notes(rig: &Rig, numbers: std::ops::Range<u8>, text: &str) -> Result<()> {
    let note = |n: u8| {
        let body = json!({"n": n, "tenant": text, "text": format!("{text} {n}")});
        Note::new(n.to_string(), body, [n.into(), text.len() as f32])
    };
    let notes: Vec<_> = numbers.map(note).collect();
    rig.client(NOTES).write(&Vec::from_iter(notes.iter().map(Note::op))).map(drop)
}

fn rewrite(books: Client<'_>, put: &[u8], deleted: &[u8]) -> Result<()> {
    books.write(&[Op::put(put, b"rewritten"), Op::delete(deleted)]).map(drop)
}

fn load(books: Client<'_>) -> Result<()> {
    let load = books.stage(&[&numbered(10..14, 10_000), &numbered(13..16, 20)]);
    books.publish(load?, from(0, 1, 1)).map(drop)
}

fn feed(rig: &Rig, partition: u32, commit_ts: u64) -> Result<()> {
    let key = commit_ts.to_string();
    rig.client(FEED)
        .send(&stamped(partition, commit_ts), &[Op::put(key.as_bytes(), b"fed")])
        .map(drop)
}

/// Nothing shows before its cutover, and another attempt goes on from where this one ended.
fn import(prices: Client<'_>) -> Result<()> {
    let import = prices.begin_import(&CollectionOptions::default(), "tour")?;
    if import.open()?.loads().status(IMPORT_LOAD)?.commit_ts.is_none() {
        import.resume_import(&[&numbered(0..4, 10_000), &numbered(4..6, 20)])?;
    }
    import.publish(IMPORT_LOAD, Provenance::default())?;
    import.repoint().map(drop)
}

fn spill(books: Client<'_>) -> Result<()> {
    books.rig.world.stall(Lane::Flush);
    let padded = (0..5).try_for_each(|_| books.pad(60 << 10));
    books.rig.world.release();
    padded
}

/// The answer to each read, by collection and by name. No timestamp is in it, so runs that took
/// the same steps at other times have the same.
pub type Picture = BTreeMap<(&'static str, String), Result<String>>;

pub fn picture(rig: &Rig) -> Picture {
    let mut picture = Picture::new();
    for name in COLLECTIONS {
        let client = rig.client(name);
        let mut add = |read: &str, answer| _ = picture.insert((name, read.into()), answer);
        let collection = match client.open() {
            Err(error) if error.code() == ErrorCode::CollectionNotFound => continue,
            Err(error) => {
                add("open", Err(error));
                continue;
            }
            Ok(collection) => collection,
        };
        add("retention", shown(Ok(collection.status().retention)));
        add("sources", shown(Ok(client.positions())));
        let pins = collection.pins().into_iter().map(|pin| (pin.name, Some(pin.at)));
        for (moment, at) in pins.chain([("present".into(), None)]) {
            reads(client, at).for_each(|(read, answer)| add(&format!("{read}, {moment}"), answer));
        }
    }
    picture
}

fn reads(
    client: Client<'_>,
    at: Option<Timestamp>,
) -> impl Iterator<Item = (&str, Result<String>)> {
    let rows = client.snapshot(at).and_then(|snapshot| client.scan(&snapshot, false));
    let digest = |(key, body): (String, String)| (key, xxh3_64(body.as_bytes()));
    let rows = rows.map(|rows| Vec::from_iter(rows.into_iter().map(digest)));
    let count = client.snapshot(at).and_then(|snapshot| client.count_in(&snapshot, None));
    let searches = [
        ("text", by_text("fox 3")),
        ("vector", Scan { facets: vec!["tenant".into()], ..near([1.0, 2.0], false) }),
    ];
    let searches = searches.into_iter().filter(move |_| client.name == NOTES);
    let searches = searches.map(move |(read, scan)| (read, shown(client.search(at, &scan))));
    [("scan", shown(rows)), ("count", shown(count))].into_iter().chain(searches)
}

fn shown(answer: Result<impl Debug, Error>) -> Result<String> {
    answer.map(|answer| format!("{answer:?}"))
}
