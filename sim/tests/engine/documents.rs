//! What the rig's client can do with a collection that has a schema.

use esker_engine::Snapshot;
use esker_model::{
    Action, CollectionOptions, Expiry, Facets, KeyRange, Op, ReadOptions, Result, Scan, Sort,
    TextQuery, Timestamp, VectorQuery, vector,
};
use serde_json::{Value, json};

use crate::rig::{Client, Rig};

/// Has both modalities.
pub const NOTES: &str = "notes";

pub struct Note {
    key: String,
    body: String,
    vector: Vec<u8>,
    pub expiry: Expiry,
}

impl Note {
    pub fn new(key: impl Into<String>, body: Value, vector: [f32; 2]) -> Self {
        let (body, vector) = (body.to_string(), vector::to_bytes(&vector));
        Self { key: key.into(), body, vector, expiry: Expiry::Never }
    }

    /// One that every kind of search in [`assert_finds`](Client::assert_finds) matches.
    pub fn plain(key: impl Into<String>) -> Self {
        Self::new(key, json!({"n": 1, "tenant": "t", "text": "word"}), [1.0, 0.0])
    }

    pub fn op(&self) -> Op<'_> {
        let Self { key, body, vector, expiry } = self;
        let action = Action::Put { body: body.as_bytes(), vector: Some(vector), expiry: *expiry };
        Op { action, ..Op::delete(key.as_bytes()) }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Page {
    pub keys: Vec<String>,
    pub scores: Vec<f32>,
    pub facets: Facets,
    pub continuation: Option<Vec<u8>>,
}

pub fn by_text(text: &str) -> Scan {
    Scan { texts: vec![TextQuery { text: text.into(), ..TextQuery::default() }], ..Scan::default() }
}

pub fn near(vector: [f32; 2], exact: bool) -> Scan {
    Scan {
        vectors: vec![VectorQuery { vector: vector.into(), exact, ..VectorQuery::default() }],
        ..Scan::default()
    }
}

pub fn filtered(filter: &str) -> Scan {
    Scan { filter: Some(filter.into()), ..Scan::default() }
}

pub fn notes_options() -> CollectionOptions {
    let options = CollectionOptions::default().vector("2".parse().unwrap());
    let fields = ["n:int", "tenant:keyword", "text:text"].map(|field| field.parse().unwrap());
    fields.into_iter().fold(options, CollectionOptions::field)
}

impl Rig {
    pub fn create_notes(&self, name: &'static str) -> Client<'_> {
        self.create_with(name, &notes_options())
    }
}

impl Client<'_> {
    pub fn put_notes(self, notes: &[Note]) -> Timestamp {
        self.write(&notes.iter().map(Note::op).collect::<Vec<_>>()).unwrap()
    }

    pub fn delete(self, keys: &[impl AsRef<[u8]>]) -> Timestamp {
        self.write(&keys.iter().map(|key| Op::delete(key.as_ref())).collect::<Vec<_>>()).unwrap()
    }

    /// At `at`, at the snapshot of its continuation, or at the present.
    pub fn search(self, at: Option<Timestamp>, scan: &Scan) -> Result<Page> {
        let options = at.map_or_else(ReadOptions::default, ReadOptions::as_of);
        self.search_in(&self.snapshot_for(&options, scan.continuation.as_deref())?, scan)
    }

    pub fn search_in(self, snapshot: &Snapshot, scan: &Scan) -> Result<Page> {
        let (snapshot, scan) = (snapshot.clone(), scan.clone());
        self.rig.run(self.open()?.read(move |access| {
            let mut page = Page::default();
            let end = snapshot.scan(&scan, access, |row, score| {
                page.keys.push(String::from_utf8_lossy(&row.key).into());
                page.scores.extend(score);
                Ok(())
            })?;
            Ok(Page { facets: end.facets, continuation: end.continuation, ..page })
        }))
    }

    pub fn count_in(self, snapshot: &Snapshot, filter: Option<&str>) -> Result<u64> {
        let (snapshot, filter) = (snapshot.clone(), filter.map(Into::into));
        let count = move |access| snapshot.count(&KeyRange::all(), filter.as_ref(), access);
        self.rig.run(self.open()?.read(count))
    }

    #[track_caller]
    pub fn assert_finds(self, at: Option<Timestamp>, keys: &[impl AsRef<str>]) {
        self.assert_finds_in(&self.snapshot(at).unwrap(), keys);
    }

    /// Every kind of read finds these [plain](Note::plain) notes, and no others.
    #[track_caller]
    pub fn assert_finds_in(self, snapshot: &Snapshot, keys: &[impl AsRef<str>]) {
        let keys: Vec<_> = keys.iter().map(AsRef::as_ref).collect();
        let sort = Some(Sort { field: "n".into(), descending: true });
        for scan in [
            Scan::default(),
            filtered("n = 1"),
            filtered("NOT tenant = 'other' AND vector IS NOT NULL"),
            Scan { sort: Vec::from_iter(sort), ..Scan::default() },
            by_text("word"),
            near([1.0, 1.0], true),
            near([1.0, 1.0], false),
            Scan { texts: by_text("word").texts, ..near([1.0, 1.0], false) },
        ] {
            let scan = Scan { limit: 10_000, ..scan };
            assert_eq!(self.search_in(snapshot, &scan).unwrap().keys, keys, "{scan:?}");
        }
        let facets = Scan { facets: vec!["tenant".into()], ..Scan::default() };
        let tenants = &self.search_in(snapshot, &facets).unwrap().facets["tenant"];
        assert_eq!(tenants.iter().map(|it| it.count).sum::<u64>(), keys.len() as u64);
        for filter in [None, Some("n >= 1")] {
            assert_eq!(self.count_in(snapshot, filter), Ok(keys.len() as u64));
        }
    }
}

/// `count` plain notes, and their keys in order.
pub fn plain_notes(prefix: &str, count: usize) -> (Vec<Note>, Vec<String>) {
    (0..count).map(|number| format!("{prefix}{number:05}")).map(|it| (Note::plain(&it), it)).unzip()
}

pub const NOTHING: &[&str] = &[];
