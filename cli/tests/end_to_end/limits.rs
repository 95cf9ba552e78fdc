//! Input past each stated limit is refused with its cause, by a daemon with little memory to spare.
//!
//! Most inputs are far past their limit, so that doing the work first would break the cap.

use esker_model::{
    CollectionOptions, ErrorCode, Field, FieldKind, Filter, KeyRange, Metric, Op, Provenance,
    ReadOptions, Scan, TextQuery, Timestamp, VectorQuery, VectorSpace, limits::*,
};
use esker_proto::{Command, Frame, Reply};

use crate::harness::{Daemon, Wire, frame, frame_for, read_frame};

const SPARE_MEMORY_BYTES: u64 = 256 << 20;

fn capped() -> (Daemon, Wire) {
    let daemon = Daemon::with_schema("", "--field k:keyword --field t:text --vector 2");
    daemon.cap_memory(SPARE_MEMORY_BYTES);
    let wire = Wire::greet(&daemon);
    (daemon, wire)
}

#[track_caller]
fn assert_refused(wire: &mut Wire, request: &[u8], cause: &str, limit: usize) {
    wire.send(request);
    let bytes = read_frame(&wire.0).unwrap();
    let Ok(Reply::Error(error)) = Reply::decode(Frame::first(&bytes).unwrap().unwrap()) else {
        panic!("too many {cause} got in");
    };
    assert_eq!(error.code(), ErrorCode::LimitExceeded, "{error}");
    let names = |part: &str| error.message().contains(part);
    assert!(names(cause) && names(&limit.to_string()), "{error} is not about {cause}");
}

fn write_as(provenance: Option<Provenance>, ops: Vec<Op<'_>>) -> Vec<u8> {
    let (ops, provenance) = (ops.into(), provenance.map(Box::new));
    frame(2, Command::Write { ops, provenance, after: None, until_visible: false })
}

#[test]
fn in_a_write() {
    let write = |ops| write_as(None, ops);
    let (nested, all) = (format!(r#"{{"x":{}"#, "[".repeat(8 << 20)), KeyRange::prefix("k"));
    let (large, keyword) = (vec![b' '; 3 * MAX_BODY_BYTES], "k".repeat(MAX_KEYWORD_BYTES + 1));
    let keyword = format!(r#"{{"k":"{keyword}"}}"#);
    let late = Provenance { commit_ts: Some(Timestamp::MAX), ..Provenance::default() };
    let cases = [
        (write(vec![Op::delete(&large[..1 << 20])]), "key", MAX_KEY_BYTES),
        (write(vec![Op::put(b"k", &large)]), "body", MAX_BODY_BYTES),
        (write(vec![Op::delete(b"k"); 10 * MAX_BATCH_OPS]), "operations", MAX_BATCH_OPS),
        (write(vec![Op::put(b"k", nested.as_bytes())]), "nesting", MAX_JSON_DEPTH),
        (write(vec![Op::patch(b"k", nested.as_bytes())]), "nesting", MAX_JSON_DEPTH),
        (write(vec![Op::put(b"k", keyword.as_bytes())]), "keyword", MAX_KEYWORD_BYTES),
        (write(vec![Op::delete_range(&all); MAX_BATCH_OPS]), "range", MAX_RANGE_DELETES),
        (write_as(Some(late), Vec::new()), "timestamp", MAX_TIMESTAMP as usize),
    ];
    let (daemon, mut wire) = capped();
    cases.iter().for_each(|(bytes, cause, limit)| assert_refused(&mut wire, bytes, cause, *limit));
    assert!(daemon.keys("").is_empty());
}

#[test]
fn in_a_read() {
    let (all, read) = (Scan::default, ReadOptions::default);
    let scan = |scan: Scan| frame(2, Command::Scan { scan: scan.into(), read: read() });
    let filter = |text: String| scan(Scan { filter: Some(Filter::new(text)), ..all() });
    let text = |text| scan(Scan { texts: vec![TextQuery { text, ..Default::default() }], ..all() });
    let near = |vector, effort| {
        scan(Scan {
            vectors: vec![VectorQuery { vector, effort, ..VectorQuery::default() }],
            ..all()
        })
    };
    let keys = vec![&b"k"[..]; 100 * MAX_PAGE_ROWS].into();
    let cases = [
        (frame(2, Command::Get { keys, read: read() }), "keys", MAX_PAGE_ROWS),
        (scan(Scan { limit: usize::MAX, ..all() }), "rows", MAX_PAGE_ROWS),
        (scan(Scan { facets: vec!["k".into(); 1 << 20], ..all() }), "facets", MAX_FIELDS),
        (filter(" ".repeat(32 << 20)), "filter", MAX_FILTER_BYTES),
        (filter("(".repeat(MAX_FILTER_BYTES)), "nesting", MAX_JSON_DEPTH),
        (filter("NOT ".repeat(MAX_FILTER_BYTES / 4)), "nesting", MAX_JSON_DEPTH),
        (filter("k='' OR ".repeat(100_000) + "k=''"), "comparisons", MAX_COMPARISONS),
        (filter(format!("k IN ({}'')", "'',".repeat(300_000))), "values", MAX_FILTER_VALUES),
        (text("a ".repeat(16 << 20)), "text", MAX_FILTER_BYTES),
        (text((0..100_000).map(|n| format!("w{n} ")).collect()), "terms", MAX_QUERY_TERMS),
        (near(vec![1.0; 4 << 20], None), "dimensions", MAX_DIMENSIONS),
        (near(vec![1.0; 2], Some(u32::MAX)), "effort", MAX_EFFORT),
    ];
    let (daemon, mut wire) = capped();
    cases.iter().for_each(|(bytes, cause, limit)| assert_refused(&mut wire, bytes, cause, *limit));
    assert!(daemon.keys("").is_empty());
}

#[test]
fn in_a_schema() {
    let (plain, long) = (CollectionOptions::default, "n".repeat(MAX_NAME_BYTES + 1));
    let create = |name, options| frame_for(Some(name), 2, Command::Create(options));
    let field = |name: String| Field::new(name, FieldKind::Int);
    let wide = (0..=MAX_FIELDS).map(|n| field(format!("f{n}"))).fold(plain(), |it, f| it.field(f));
    let space = VectorSpace::new(1 << 40, Metric::L2);
    let cases = [
        (create(&long, plain()), "name", MAX_NAME_BYTES),
        (create("d", plain().field(field(long.clone()))), "name", MAX_NAME_BYTES),
        (create("d", wide), "fields", MAX_FIELDS),
        (create("d", plain().vector(space)), "dimensions", MAX_DIMENSIONS),
        (create("d", plain().source_clock(u32::MAX)), "partitions", MAX_PARTITIONS),
        (frame(2, Command::AddPin { name: &long, at: None }), "name", MAX_NAME_BYTES),
    ];
    let (daemon, mut wire) = capped();
    cases.iter().for_each(|(bytes, cause, limit)| assert_refused(&mut wire, bytes, cause, *limit));
    assert_eq!(daemon.run("list").ok().lines().len(), 1);
}

#[test]
fn in_what_a_collection_gathers() {
    let (_daemon, mut wire) = capped();
    let mut fill = |cause, limit, request: &dyn Fn(usize) -> Vec<u8>| {
        for number in 0..limit {
            wire.send(&request(number));
            assert_eq!(wire.outcome(), (2, None));
        }
        assert_refused(&mut wire, &request(limit), cause, limit);
    };
    fill("loads", MAX_LOADS, &|_| frame(2, Command::BeginLoad));
    fill("pins", MAX_PINS, &|n| frame(2, Command::AddPin { name: &format!("p{n}"), at: None }));
    fill("sources", MAX_SOURCES, &|partition| {
        let source = Some(esker_model::Source::new("s", partition as u32, 1, 1));
        write_as(Some(Provenance { source, ..Provenance::default() }), Vec::new())
    });
}
