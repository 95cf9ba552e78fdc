//! What clients send.

use esker_engine::Snapshot;
use esker_model::{
    CollectionOptions, Condition, FieldReader, Filter, KeyRange, ReadOptions, Result, Scan, Schema,
    Write,
};
use esker_proto::{Command, Frame, Reply, Request};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Target,
    specimen::{self, Opened, page, scans, visit},
};
use esker_sim::Node;

/// A frame without its length and id.
pub const FRAMES: Target = Target { name: "frames", samples: frame_samples, run: run_frame };
/// The text of a filter, and after a zero byte its parameters.
pub const FILTERS: Target = Target { name: "filters", samples: filter_samples, run: run_filter };
/// Which scan it continues, and then a token without its checksum.
pub const TOKENS: Target = Target { name: "tokens", samples: token_samples, run: run_token };

const LENGTH_AND_ID_BYTES: usize = 8;

fn frame_samples() -> Vec<Vec<u8>> {
    let encode = |command| {
        let mut bytes = Vec::new();
        Request::new(Some(specimen::NAME), command).encode(1, &mut bytes).expect("it is short");
        bytes.split_off(LENGTH_AND_ID_BYTES)
    };
    let read = ReadOptions::default;
    let mut samples =
        Vec::from(scans().map(|it| encode(Command::Scan { scan: it.into(), read: read() })));
    samples.push(encode(Command::Get { keys: vec![&b"k1"[..]].into(), read: read() }));
    samples.push(encode(Command::Create(CollectionOptions::default().source_clock(2))));
    specimen::with_ops(0, |ops| {
        for ops in ops[4..].chunks(1).chain([ops]) {
            let (mut bytes, ops) = (Vec::new(), ops.iter().copied().collect());
            let write = Command::Write { ops, provenance: None, after: None, until_visible: false };
            Request::new(None, write).encode(1, &mut bytes).expect("it is short");
            samples.push(bytes.split_off(LENGTH_AND_ID_BYTES));
        }
    });
    samples
}

fn run_frame(input: &[u8]) -> bool {
    let bytes = [&(input.len() as u32 + 4).to_le_bytes(), &1u32.to_le_bytes(), input].concat();
    let Ok(Some(frame)) = Frame::first(&bytes) else { return false };
    let _ = Reply::decode(frame);
    let Ok(Request { command, .. }) = Request::decode(frame) else { return false };
    match command {
        Command::Write { ops, provenance, .. } => serve(async |node, collection| {
            let write = Write::new(&ops, provenance.as_deref());
            collection.write(write, node.deadline()).await?.wait().await?;
            let present = present(node, collection).await.expect("a write left it readable");
            for scan in scans() {
                page(collection, &present, scan).await.expect("a write left it readable");
            }
            collection.flush().await.expect("what was taken can be flushed");
            Ok(())
        }),
        Command::Scan { scan, read } => serve(async |node, collection| {
            let snapshot =
                collection.snapshot(&read, scan.continuation.as_deref(), node.deadline());
            page(collection, &snapshot.await?, *scan).await.map(drop)
        }),
        Command::Create(options) => serve(async |node, _| node.create("other", &options).await),
        _ => true,
    }
}

fn serve(work: impl AsyncFnOnce(&Node, &Opened) -> Result<()>) -> bool {
    visit(&specimen::copy(), work).is_ok()
}

async fn present(node: &Node, collection: &Opened) -> Result<Snapshot> {
    collection.snapshot(&ReadOptions::default(), None, node.deadline()).await
}

fn filter_samples() -> Vec<Vec<u8>> {
    let samples = [
        "n >= 1 AND (x < 1e3 OR NOT ok = true) AND tag IS NOT NULL",
        "tag IN ('a', 'it''s') or at BETWEEN '2026-01-01' AND '2026-02-01T10:00:00+01:00'",
        "\"tag\" NOT LIKE 't%' AND tag STARTS WITH 't' AND vector IS NULL AND x != -2.5",
        "n = :n OR tag IN :tags\0{\"n\":3,\"tags\":[\"t1\"]}",
    ];
    samples.map(Vec::from).into()
}

/// The indexes and the judging of single rows must agree.
fn run_filter(input: &[u8]) -> bool {
    let mut parts = input.splitn(2, |&byte| byte == 0);
    let text = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let Ok(filter) = Filter::new(text).bind_all(parts.next().unwrap_or_default()) else {
        return false;
    };
    let reader = FieldReader::new(Schema::from(&specimen::options()));
    let Ok(condition) = Condition::new(&filter, &reader) else { return false };
    let world = specimen::copy();
    let counts = visit(&world, async |node, collection| {
        let snapshot = present(node, collection).await?;
        let count = move |access| {
            let mut by_row = 0;
            snapshot.scan(&Scan::default(), access, |row, _| {
                let body = row.body.expect("it is shown");
                by_row +=
                    u64::from(condition.holds_for(&reader, &row.key, &body, row.vector.as_deref()));
                Ok(())
            })?;
            Ok((by_row, snapshot.count(&KeyRange::all(), Some(&filter), access)?))
        };
        collection.read(count).await
    });
    let (by_row, by_index) = counts.expect("a filter that parses can be run");
    assert_eq!(by_row, by_index);
    true
}

fn token_samples() -> Vec<Vec<u8>> {
    let samples = visit(&specimen::copy(), async |node, collection| {
        let (present, mut samples) = (present(node, collection).await?, Vec::new());
        for (which, scan) in (0..).zip(scans()) {
            let token = page(collection, &present, scan).await?.expect("there is more");
            samples.push([&[which], &token[..token.len() - size_of::<u64>()]].concat());
        }
        Ok(samples)
    });
    samples.expect("the specimen opens")
}

fn run_token(input: &[u8]) -> bool {
    let Some((&which, token)) = input.split_first() else { return false };
    let Some(scan) = scans().into_iter().nth(which.into()) else { return false };
    let token = [token, &xxh3_64(token).to_le_bytes()].concat();
    serve(async |node, collection| {
        let options = ReadOptions::default();
        let snapshot = collection.snapshot(&options, Some(&token), node.deadline()).await?;
        page(collection, &snapshot, Scan { continuation: Some(token), ..scan }).await.map(drop)
    })
}
