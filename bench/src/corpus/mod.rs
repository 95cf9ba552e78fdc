//! Documents with vectors, and queries to ask of them.

mod seeded;
mod truth;
mod vectors;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};

pub use self::{
    truth::{TOP, Truth, terms},
    vectors::Vectors,
};

const QUERIES: &str = "queries";

pub struct Corpus {
    pub documents: Items,
    pub queries: Items,
}

/// Documents or queries. Each is known by its place.
#[derive(Clone)]
pub struct Items {
    pub files: Files,
    pub records: Vec<Record>,
    pub vectors: Vectors,
}

#[derive(Clone, Serialize)]
pub struct Files {
    records: PathBuf,
    vectors: PathBuf,
}

#[derive(Clone, Deserialize)]
pub struct Record {
    /// Queries need none.
    #[serde(default)]
    pub id: String,
    #[serde(default)]
    pub section: String,
    #[serde(default)]
    pub summary: String,
    pub text: String,
    /// The whole line, with whatever other members it has.
    #[serde(skip)]
    pub json: String,
}

impl Corpus {
    /// `dir` holds `queries.jsonl` and one other such file, each beside a `.npy` of its vectors.
    pub fn read(dir: &Path) -> Result<Self> {
        let mut names = Vec::new();
        for entry in fs::read_dir(dir).with_context(|| format!("cannot read {}", dir.display()))? {
            let name = entry?.file_name();
            let stem = name.to_str().and_then(|name| name.strip_suffix(".npy"));
            names.extend(stem.filter(|&stem| stem != QUERIES).map(str::to_owned));
        }
        let [name] = &names[..] else {
            bail!("{} must hold one .npy file besides queries.npy, not {names:?}", dir.display());
        };
        let (documents, queries) = (Items::read(dir, name)?, Items::read(dir, QUERIES)?);
        let (ours, theirs) = (queries.vectors.dimensions(), documents.vectors.dimensions());
        ensure!(ours == theirs, "the queries have {ours} dimensions, and the documents {theirs}");
        ensure!(queries.len() <= documents.len(), "there are more queries than documents");
        let mut places = BTreeMap::new();
        for (place, Record { id, .. }) in (1..).zip(&documents.records) {
            ensure!(!id.is_empty(), "document {place} has no id");
            if let Some(first) = places.insert(id, place) {
                bail!("documents {first} and {place} both have the id {id:?}");
            }
        }
        Ok(Self { documents, queries })
    }

    /// The section whose share of the documents is nearest to `wanted`, and that share.
    pub fn section_near(&self, wanted: f64) -> (&str, f64) {
        let mut shares = BTreeMap::<&str, f64>::new();
        for record in &self.documents.records {
            *shares.entry(&record.section).or_default() += 1.0 / self.documents.len() as f64;
        }
        let distance = |share: f64| (share / wanted).ln().abs();
        let nearest = shares.into_iter().min_by(|a, b| distance(a.1).total_cmp(&distance(b.1)));
        nearest.expect("there is a document")
    }

    /// With every `count`th document, from the one at `first`.
    pub fn part(&self, first: usize, count: usize) -> Self {
        let Items { files, records, vectors } = &self.documents;
        let (files, empty) = (files.clone(), Vectors::new(vectors.dimensions()));
        let mut documents = Items { files, records: Vec::new(), vectors: empty };
        for (record, vector) in records.iter().zip(vectors.iter()).skip(first).step_by(count) {
            documents.records.push(record.clone());
            documents.vectors.push(vector.iter().copied());
        }
        Self { documents, queries: self.queries.clone() }
    }

    /// With `times` as many documents. Each new one has the body of an old one, and a vector that
    /// is the old one's moved by the difference of two others, so they spread as the corpus does.
    pub fn multiplied(&self, times: usize) -> Self {
        const DRIFT: f32 = 0.5;
        let (old, mut documents) = (&self.documents, self.documents.clone());
        let mut random = fastrand::Rng::with_seed(0);
        for copy in 1..times {
            for (record, vector) in old.records.iter().zip(old.vectors.iter()) {
                let [from, to] = [(); 2].map(|()| old.vectors.get(random.usize(..old.len())));
                let moved = (0..vector.len()).map(|at| vector[at] + DRIFT * (to[at] - from[at]));
                documents.vectors.push(moved);
                let id = format!("{}\t{copy}", record.id);
                documents.records.push(Record { id, ..record.clone() });
            }
        }
        Self { documents, queries: self.queries.clone() }
    }
}

impl Items {
    fn read(dir: &Path, name: &str) -> Result<Self> {
        let packed = dir.join(format!("{name}.jsonl.gz"));
        let records = if packed.exists() { packed } else { dir.join(format!("{name}.jsonl")) };
        let files = Files { records, vectors: dir.join(format!("{name}.npy")) };
        let naming = |path: &Path| format!("cannot read {}", path.display());
        let records = read_records(&files.records).with_context(|| naming(&files.records))?;
        let vectors = Vectors::read(&files.vectors).with_context(|| naming(&files.vectors))?;
        let (count, vector_count) = (records.len(), vectors.iter().len());
        ensure!(count > 0, "{} is empty", files.records.display());
        ensure!(count == vector_count, "{name} has {count} records and {vector_count} vectors");
        Ok(Self { files, records, vectors })
    }

    #[expect(clippy::len_without_is_empty, reason = "there are never none")]
    pub fn len(&self) -> usize {
        self.records.len()
    }
}

fn read_records(path: &Path) -> Result<Vec<Record>> {
    let mut file: Box<dyn Read> = Box::new(File::open(path)?);
    if path.extension().is_some_and(|it| it == "gz") {
        file = Box::new(MultiGzDecoder::new(file));
    }
    let text = io::read_to_string(file)?;
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let parse = |(number, line): (usize, &str)| {
        let record = serde_json::from_str(line).with_context(|| format!("line {number}"))?;
        Ok(Record { json: line.into(), ..record })
    };
    lines.filter(|(_, line)| !line.trim().is_empty()).map(parse).collect()
}
