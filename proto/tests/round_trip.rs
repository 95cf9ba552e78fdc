//! Whatever is encoded decodes to the same, and only once all of it has arrived.

use std::time::Duration;

use esker_model::{
    Action, Author, CollectionId, CollectionOptions, Consistency, ErrorCode, Expiry, Filter,
    Follows, KeyRange, Membership, Moment, Op, Provenance, ReadOptions, Retention, Retry, Role,
    Scan, Sort, Source, TextQuery, Timestamp, VectorQuery, WriteId, limits,
};
use esker_proto::{Ack, Command, Frame, Reply, Request, Row, RowsWriter};
use proptest::{collection::vec, option, prelude::*, sample::select};

/// Slices whose lengths lie on both sides of each step in the size of a field's length.
fn bytes() -> impl Strategy<Value = &'static [u8]> {
    static POOL: [u8; 17_000] = {
        let (mut pool, mut at) = ([0; 17_000], 0);
        while at < pool.len() {
            pool[at] = (at % 251) as u8;
            at += 1;
        }
        pool
    };
    let length = prop_oneof![8 => 0..4_usize, 4 => 126..130_usize, 1 => 16_382..16_386_usize];
    (0..256_usize, length).prop_map(|(start, length)| &POOL[start..][..length])
}

fn key() -> impl Strategy<Value = &'static [u8]> {
    bytes().prop_filter("a key", |key| limits::check_key(key).is_ok())
}

/// Numbers of every width.
fn number() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..=64_u32).prop_map(|(bits, shift)| bits.checked_shr(shift).unwrap_or(0))
}

fn timestamp() -> impl Strategy<Value = Timestamp> {
    number().prop_map(Timestamp)
}

fn span() -> impl Strategy<Value = Duration> {
    number().prop_map(Duration::from_nanos)
}

fn name() -> impl Strategy<Value = &'static str> {
    select(&["a", "bücher", "v1.2"][..])
}

fn moment() -> impl Strategy<Value = Option<Moment>> {
    option::of(prop_oneof![
        timestamp().prop_map(Moment::Timestamp),
        number().prop_map(Moment::ServerTime),
        name().prop_map(|name| Moment::Pin(name.into())),
    ])
}

fn read() -> impl Strategy<Value = ReadOptions> {
    let consistency = prop_oneof![
        Just(Consistency::Strict),
        Just(Consistency::BestEffort),
        span().prop_map(Consistency::Bounded),
    ];
    let select = vec(name().prop_map(String::from), 0..3);
    (consistency, moment(), moment(), any::<(bool, bool)>(), select).prop_map(
        |(consistency, as_of, at_least, (with_vector, with_state), select)| ReadOptions {
            consistency,
            as_of,
            at_least,
            with_vector,
            with_state,
            select,
        },
    )
}

fn range() -> impl Strategy<Value = KeyRange> {
    (bytes(), option::of(bytes()))
        .prop_map(|(start, end)| KeyRange { start: start.into(), end: end.map(Vec::from) })
}

fn filter() -> impl Strategy<Value = Option<Filter>> {
    option::of((".*", vec((name(), any::<i64>()), 0..3)).prop_map(|(text, parameters)| {
        parameters
            .into_iter()
            .fold(Filter::new(text), |filter, (name, value)| filter.bind(name, value))
    }))
}

fn vector() -> impl Strategy<Value = Vec<f32>> {
    vec(-9.0_f32..9.0, 0..5)
}

fn stored_vector() -> impl Strategy<Value = Option<&'static [u8]>> {
    option::of(vector().prop_map(|numbers| &*esker_model::vector::to_bytes(&numbers).leak()))
}

fn scan() -> impl Strategy<Value = Box<Scan>> {
    let field = || name().prop_map(String::from);
    let text = (".*", vec(field(), 0..3), any::<bool>()).prop_map(|(text, fields, all_terms)| {
        let matching = esker_model::Matching {
            typos: all_terms,
            min_terms: fields.len(),
            ..Default::default()
        };
        TextQuery { text, fields, all_terms, matching }
    });
    let vector = (vector(), any::<(bool, Option<u32>)>()).prop_map(|(vector, (exact, effort))| {
        VectorQuery {
            similar: (vector.is_empty() && exact).then(|| "some words".to_owned()),
            vector,
            exact,
            effort,
            sparse: None,
            idf: exact,
            using: effort.map(|it| format!("v{it}")),
        }
    });
    let sort = (field(), any::<bool>()).prop_map(|(field, descending)| Sort { field, descending });
    let page = (range(), any::<bool>(), 0..20_000_usize, option::of(bytes().prop_map(Vec::from)));
    let search = (filter(), vec(text, 0..3), vec(vector, 0..3), vec(sort, 0..3));
    (page, search, vec(field(), 0..3), 99..102_usize).prop_map(
        |(page, search, facets, facet_limit)| {
            let ((range, reverse, limit, continuation), (filter, texts, vectors, sort)) =
                (page, search);
            Scan {
                range_statistics: reverse,
                range,
                reverse,
                filter,
                texts,
                vectors,
                sort,
                options: esker_model::SearchOptions {
                    offset: limit % 3,
                    stats: facets.clone(),
                    ..Default::default()
                },
                facets,
                facet_limit,
                limit,
                continuation,
            }
            .into()
        },
    )
}

fn op() -> impl Strategy<Value = Op<'static>> {
    let expiry = prop_oneof![
        Just(Expiry::Never),
        span().prop_map(Expiry::After),
        timestamp().prop_map(Expiry::At),
    ];
    let keyed = (0..4, bytes(), stored_vector(), expiry, any::<bool>()).prop_map(
        |(kind, body, vector, expiry, must_exist)| match kind {
            0 => Action::Put { body, vector, expiry },
            1 => Action::Patch { patch: body, vector, expiry, must_exist },
            2 => Action::Crdt { op: body, expiry },
            _ => Action::Delete,
        },
    );
    prop_oneof![
        4 => (key(), keyed, option::of(timestamp())).prop_map(|(key, action, if_version)| Op { key, action, if_version }),
        1 => (bytes(), option::of(bytes())).prop_map(|(start, end)| Op::new(start, Action::DeleteRange { end })),
        1 => (name(), bytes()).prop_map(|(filter, parameters)| Op::new(&[], Action::DeleteWhere { filter, parameters })),
    ]
}

fn provenance() -> impl Strategy<Value = Option<Box<Provenance>>> {
    let follows = prop_oneof![
        Just(Follows::Anything),
        Just(Follows::Nothing),
        number().prop_map(Follows::Seq)
    ];
    let source = (name(), any::<u32>(), number(), number(), follows).prop_map(
        |(stream, partition, epoch, seq, follows)| {
            Source::new(stream, partition, epoch, seq).follows(follows)
        },
    );
    let author =
        (timestamp(), name()).prop_map(|(clock, origin)| Author { clock, origin: origin.into() });
    let retry = (number(), any::<Option<u128>>())
        .prop_map(|(count, id)| Retry { count, collection: id.map(CollectionId) });
    let id = (number(), number(), number(), timestamp(), option::of(retry)).prop_map(
        |(client, number, awaited_from, sent_at, retry)| WriteId {
            client,
            number,
            awaited_from,
            sent_at,
            retry,
        },
    );
    (option::of(source), option::of(timestamp()), any::<bool>(), option::of(author), option::of(id))
        .prop_map(|(source, commit_ts, more, author, id)| {
            let message = commit_ts.map(|at| format!("why {at}"));
            Some(Box::new(Provenance { source, commit_ts, more, author, id, message }))
                .filter(|it| **it != Provenance::default())
        })
}

fn options() -> impl Strategy<Value = CollectionOptions> {
    let retention = prop_oneof![Just(Retention::Forever), span().prop_map(Retention::For)];
    option::of(retention).prop_map(|retention| {
        retention.into_iter().fold(CollectionOptions::default(), CollectionOptions::retention)
    })
}

fn command() -> impl Strategy<Value = Command<'static>> {
    use Command::*;
    prop_oneof![
        select(vec![Ping, Drop, List, Status, Flush, ListPins, ShowAlias, BeginLoad]),
        (number(), number()).prop_map(|(oldest, newest)| Hello { oldest, newest, token: None }),
        (vec(op(), 0..5), provenance(), any::<(Option<u32>, bool)>()).prop_map(
            |(ops, provenance, (after, until_visible))| Write {
                ops: ops.into(),
                provenance,
                after,
                until_visible
            }
        ),
        (options(), option::of(name())).prop_map(|(options, label)| BeginImport { options, label }),
        any::<(Option<u128>, bool)>()
            .prop_map(|(id, allow_empty)| SetAlias { id: id.map(CollectionId), allow_empty }),
        number().prop_flat_map(|load| select(vec![LoadStatus { load }, AbortLoad { load }])),
        (number(), number(), option::of(number()), vec(op(), 0..3)).prop_map(
            |(load, number, checksum, ops)| AddChunk { load, number, checksum, ops: ops.into() }
        ),
        (number(), option::of(number()), provenance())
            .prop_map(|(load, chunks, provenance)| PublishLoad { load, chunks, provenance }),
        (vec(key(), 0..5), read()).prop_map(|(keys, read)| Get { keys: keys.into(), read }),
        (scan(), read()).prop_map(|(scan, read)| Scan { scan, read }),
        (range(), filter(), read()).prop_map(|(range, filter, read)| Count { range, filter, read }),
        (name(), any::<bool>(), any::<usize>()).prop_map(|(url, repair, keep)| BackUp {
            url,
            options: esker_model::BackupOptions {
                repair,
                keep: keep.try_into().ok(),
                erase: keep % 2 == 0
            }
        }),
        name().prop_map(|url| ListBackups { url }),
        (name(), moment()).prop_map(|(name, at)| Branch { name, at }),
        (moment(), moment(), any::<bool>()).prop_map(|(from, to, erasures)| {
            let mut query = esker_model::LogQuery::default();
            (query.from, query.to, query.erasures) = (from, to, erasures);
            Log(query.into())
        }),
        (moment(), timestamp(), range(), filter(), provenance()).prop_map(
            |(to, commit, range, filter, from)| {
                let mut request =
                    to.map_or(esker_model::Revert::commit(commit), esker_model::Revert::to);
                let from = from.unwrap_or_default();
                (request.range, request.filter, request.dry_run, request.message) =
                    (range, filter, from.more, from.message);
                Revert { request: request.into(), id: from.id }
            }
        ),
        (vec(key(), 0..3), option::of(range()), filter(), provenance()).prop_map(
            |(keys, range, filter, from)| {
                let (mut request, from) =
                    (esker_model::Erase::keys(keys), from.unwrap_or_default());
                (request.range, request.filter, request.dry_run, request.message) =
                    (range, filter, from.more, from.message);
                Erase { request: request.into(), id: from.id }
            }
        ),
        (name(), option::of(name()), option::of(number()), moment(), any::<bool>()).prop_map(
            |(url, original, backup, at, unannounced)| {
                Restore {
                    url,
                    original,
                    backup: backup.map(esker_model::BackupId),
                    at,
                    unannounced,
                }
            }
        ),
        read().prop_map(|read| Hold { read }),
        Just(Release),
        options().prop_map(Create),
        options().prop_map(Alter),
        moment().prop_map(|horizon| Compact { horizon }),
        (name(), moment()).prop_map(|(name, at)| AddPin { name, at }),
        name().prop_map(|name| DropPin { name }),
    ]
}

fn request() -> impl Strategy<Value = Request<'static>> {
    (option::of(name()), option::of(number().prop_map(Duration::from_millis)), command())
        .prop_map(|(collection, timeout, command)| Request { collection, timeout, command })
}

fn reply() -> impl Strategy<Value = Reply<'static>> {
    let row = (
        key(),
        timestamp(),
        bytes(),
        option::of(timestamp()),
        stored_vector(),
        option::of(-9.0_f32..9.0),
        option::of(bytes()),
    )
        .prop_map(|(key, commit_ts, body, expires_at, vector, score, state)| Row {
            vectors: state,
            key,
            commit_ts,
            body,
            expires_at,
            vector,
            score,
            state,
        });
    let membership = (
        select(&[Role::Writer, Role::Follower, Role::Superseded][..]),
        number(),
        any::<bool>(),
        option::of(".*"),
    )
        .prop_map(|(role, epoch, is_cut_off, writer)| Membership {
            role,
            epoch,
            is_cut_off,
            writer,
        });
    prop_oneof![
        Just(Reply::Done),
        (select(ErrorCode::ALL), ".*").prop_map(|(code, text)| Reply::Error(code.with(text))),
        (number(), name(), timestamp(), any::<Option<u128>>(), option::of(membership)).prop_map(
            |(version, server, time, id, membership)| Reply::Hello {
                version,
                server,
                time,
                collection: id.map(CollectionId),
                membership
            }
        ),
        (timestamp(), any::<bool>(), option::of(number())).prop_map(
            |(commit_ts, duplicate, deleted)| Reply::Ack(Ack { commit_ts, duplicate, deleted })
        ),
        (timestamp(), vec(option::of(row), 0..5), option::of(bytes()), option::of(bytes()))
            .prop_map(|(snapshot, rows, continuation, facets)| Reply::Rows {
                snapshot,
                rows: rows.into(),
                continuation,
                extras: esker_proto::Extras {
                    facets,
                    summary: continuation,
                    details: facets,
                    has_fields: facets.is_some()
                }
            }),
        (timestamp(), number()).prop_map(|(snapshot, count)| Reply::Count { snapshot, count }),
        bytes().prop_map(Reply::Json),
    ]
}

// Messages are compared as text: they are invariant in their lifetimes, so `==` cannot take both.
proptest! {
    #[test]
    fn a_stream_of_requests_comes_back(requests in vec((any::<u32>(), request()), 1..6)) {
        let mut stream = Vec::new();
        for (id, request) in &requests {
            request.encode(*id, &mut stream).unwrap();
        }
        let mut rest = &stream[..];
        for (id, request) in requests {
            let frame = Frame::first(rest).unwrap().unwrap();
            prop_assert_eq!(frame.id(), id);
            prop_assert_eq!(format!("{:?}", Request::decode(frame).unwrap()), format!("{request:?}"));
            rest = &rest[frame.bytes().len()..];
        }
        prop_assert!(rest.is_empty());
    }

    #[test]
    fn a_reply_comes_back_once_it_is_whole(id: u32, reply in reply(), cut: prop::sample::Index) {
        let mut bytes = Vec::new();
        reply.encode(id, &mut bytes);
        prop_assert!(Frame::first(&bytes[..cut.index(bytes.len())]).unwrap().is_none());
        let frame = Frame::first(&bytes).unwrap().unwrap();
        prop_assert_eq!(frame.id(), id);
        prop_assert_eq!(format!("{:?}", Reply::decode(frame).unwrap()), format!("{reply:?}"));
    }
}

#[test]
fn what_is_too_long_for_a_frame_leaves_no_part_of_itself() {
    let body = vec![0; limits::MAX_BODY_BYTES];
    let mut out = b"earlier".to_vec();

    let ops = vec![Op::put(b"k", &body); 4].into();
    let refusal = Request::new(
        None,
        Command::Write { ops, provenance: None, after: None, until_visible: false },
    )
    .encode(1, &mut out);
    assert_eq!(refusal.unwrap_err().code(), ErrorCode::LimitExceeded);
    assert_eq!(out, b"earlier");

    let row = Some(Row { key: b"k", commit_ts: Timestamp(1), body: &body, ..Row::default() });
    RowsWriter::begin(&mut out, 1, Timestamp(1)).push(row).unwrap();
    assert_eq!(out, b"earlier");

    let rows = vec![row; 4].into();
    Reply::Rows { snapshot: Timestamp(1), rows, continuation: None, extras: Default::default() }
        .encode(1, &mut out);
    let sent = Reply::decode(Frame::first(&out[7..]).unwrap().unwrap()).unwrap();
    assert!(matches!(sent, Reply::Error(error) if error.code() == ErrorCode::LimitExceeded));
}
