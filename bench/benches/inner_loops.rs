//! The loops that every request, flush and merge spends its time in, with no I/O around them.

use std::{hint::black_box, io, ops::Range, sync::Arc};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use esker_bench::dataset::{self, Dataset};
use esker_index::{
    Access, Chain, Columns, ExtentSet, HashedKey, Heap, Input, KeyMerge, Recipe, RowPolicy, Run,
    Supersessions,
};
use esker_model::{FieldReader, Op, Pages, Schema, Timestamp, Version, VersionId};
use esker_nrt::{Account, DeltaWriter};
use esker_proto::{Command, Frame, Request, Row, RowsWriter};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

const KEYS_A_LAYER: u32 = 50_000;
const LAYERS: u32 = 4;
const SALT: u64 = 1;

struct InMemory;

impl Pages for InMemory {
    fn is_resident(&self, _: Range<usize>) -> bool {
        true
    }

    fn fetch(&self, _: Range<usize>) -> io::Result<()> {
        Ok(())
    }
}

fn data() -> Dataset {
    Dataset::new(LAYERS * KEYS_A_LAYER, 256).unwrap()
}

/// Layers hold different keys, each from all over the range.
fn delta(data: &Dataset, layer: u32) -> DeltaWriter {
    let (mut writer, mut body) = (DeltaWriter::new(&Account::root(u64::MAX)), Vec::new());
    for position in (layer * KEYS_A_LAYER..).take(KEYS_A_LAYER as usize).map(u64::from) {
        let number = data.scattered(position);
        data.write_body(number, 1, &mut body);
        writer.append(&Version {
            note: None,
            id: VersionId { commit_ts: Timestamp(position + 1), position: 0 },
            key: dataset::key(number)[..].into(),
            body: Some(body.as_slice().into()),
            vector: None,
            expires_at: Timestamp::MAX,
        });
    }
    writer
}

/// A set in one file, whose rows a merge has to write again.
fn recipe() -> Recipe {
    let rows = RowPolicy { compresses: true, ..RowPolicy::TEMPORARY };
    Recipe {
        reader: FieldReader::new(Schema::default()).into(),
        rows,
        workspace: Heap::workspace(),
    }
}

fn flush(writer: &DeltaWriter, older: &[Arc<ExtentSet>], out: &mut dyn io::Write) {
    let planned = Arc::clone(writer.delta()).plan_set(Chain(older), recipe());
    planned.unwrap().write_set(SALT, out).unwrap();
}

fn protocol(criterion: &mut Criterion) {
    let (key, body) = (dataset::key(7), [7; 256]);
    let (mut group, mut bytes) = (criterion.benchmark_group("protocol"), Vec::new());
    let ops = [Op::put(&key, &body)].into();
    let put = Command::Write { provenance: None, ops, after: None, until_visible: false };
    Request::new(None, put).encode(1, &mut bytes).unwrap();
    group.bench_function("decode a put", |bencher| {
        bencher.iter(|| Request::decode(Frame::first(black_box(&bytes)).unwrap().unwrap()).unwrap())
    });
    let row = Row {
        vectors: None,
        state: None,
        key: &key,
        commit_ts: Timestamp(1),
        body: &body,
        expires_at: None,
        vector: None,
        score: None,
    };
    group.bench_function("encode a row", |bencher| {
        bencher.iter(|| {
            bytes.clear();
            let mut rows = RowsWriter::begin(black_box(&mut bytes), 1, Timestamp(1));
            rows.push(black_box(Some(row)))
                .and_then(|()| rows.finish(None, Default::default()))
                .unwrap()
        })
    });
}

fn deltas(criterion: &mut Criterion) {
    let (data, mut group) = (data(), criterion.benchmark_group("delta"));
    let writer = delta(&data, 0);
    group.bench_function("get", |bencher| {
        bencher.iter(|| {
            let key = dataset::key(data.scattered(fastrand::u32(..KEYS_A_LAYER).into()));
            writer.delta().winner(HashedKey::new(&key), Timestamp::MAX).unwrap().id
        })
    });
    group.sample_size(20).throughput(Throughput::Elements(KEYS_A_LAYER.into()));
    group.bench_function("append", |bencher| bencher.iter(|| delta(&data, 0)));
    group.bench_function("flush", |bencher| bencher.iter(|| flush(&writer, &[], &mut io::sink())));
}

fn sets(criterion: &mut Criterion) {
    let (data, mut sets) = (data(), Vec::new());
    for layer in 0..LAYERS {
        let mut file = Vec::new();
        flush(&delta(&data, layer), &sets, &mut file);
        let mapped = (esker_model::FileBytes::fixed(file), Arc::new(InMemory) as _);
        let set = ExtentSet::open(layer.to_string(), mapped, SALT, Vec::new());
        sets.push(Arc::new(set.unwrap()));
    }
    let (chain, any_number) = (Chain(&sets), || fastrand::u32(..data.keys()));

    let mut group = criterion.benchmark_group("four sets");
    group.bench_function("get", |bencher| {
        bencher.iter(|| {
            let key = dataset::key(any_number());
            chain
                .winner(HashedKey::new(&key), Timestamp::MAX, Columns::All, Access::Core)
                .unwrap()
                .unwrap()
                .id
        })
    });
    group.bench_function("walk 100 keys", |bencher| {
        bencher.iter(|| {
            let (range, _) = data.around(any_number(), 2);
            let runs = sets.iter().map(|set| &**set as &dyn Run);
            let mut keys = KeyMerge::new(runs, &range, false, Access::Core).unwrap();
            while black_box(keys.next_key().unwrap()).is_some() {}
        })
    });
    group.bench_function("count 100 keys", |bencher| {
        bencher.iter(|| {
            chain.count(&data.around(any_number(), 2).0, Timestamp::MAX, Access::Helper).unwrap()
        })
    });
    group.sample_size(20).throughput(Throughput::Elements(data.keys().into()));
    group.bench_function("merge", |bencher| {
        bencher.iter(|| {
            let inputs = sets.iter().map(|set| Input::whole(set.clone())).collect();
            let planned = recipe().plan(inputs, Supersessions::new(&Heap::workspace()));
            planned.unwrap().write_set(SALT, &mut io::sink()).unwrap()
        })
    });
}

criterion_group!(benches, protocol, deltas, sets);
criterion_main!(benches);
