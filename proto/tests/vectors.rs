//! The documents say what the code does: docs/reference/protocol.md byte by byte, and docs/reference/errors.md.

use std::time::Duration;

use esker_model::{
    Action, Author, Change, ChangePage, ChangeQuery, CollectionOptions, Commit, Consistency,
    DiffPage, DiffQuery, Difference, ErrorCode, Expiry, Filter, Follows, HistoryMode, HistoryPage,
    HistoryQuery, HistorySource, KeyRange, Moment, Op, Provenance, ReadOptions, Retention,
    Revision, RevisionKind, Scan, Sort, Source, TextQuery, Timestamp, VectorQuery, chunk_checksum,
};
use esker_proto::{Ack, Command, Frame, Reply, Request, Row};
use smallvec::smallvec;

/// `[1.0, -0.5]`.
const VECTOR: &[u8] = &[0, 0, 0x80, 0x3F, 0, 0, 0, 0xBF];

/// Each `hex` block's name, which is its first comment, and its bytes.
fn vectors() -> Vec<(&'static str, Vec<u8>)> {
    let blocks = include_str!("../../docs/reference/protocol.md").split("```hex\n").skip(1);
    blocks
        .map(|block| {
            let block = block.split_once("```").unwrap().0;
            let lines: Vec<_> = block.lines().map(|line| line.split_once('#').unwrap()).collect();
            let digits = lines.iter().flat_map(|(hex, _)| hex.split_whitespace());
            (lines[0].1.trim(), digits.map(|pair| u8::from_str_radix(pair, 16).unwrap()).collect())
        })
        .collect()
}

fn request<'a>(name: &str) -> Option<Request<'a>> {
    let plain = |command| Request::new(None, command);
    let at_70 = Provenance { commit_ts: Some(Timestamp(70)), ..Provenance::default() };
    Some(match name {
        "hello" => {
            Request::new(Some("books"), Command::Hello { oldest: 1, newest: 1, token: None })
        }
        "write" => {
            let action = Action::Put {
                body: b"one",
                vector: None,
                expiry: Expiry::After(Duration::from_secs(5)),
            };
            let ops = smallvec![
                Op { key: b"a", action, if_version: Some(Timestamp::ZERO) },
                Op { if_version: Some(Timestamp(70)), ..Op::delete(b"b") },
            ];
            let timeout = Some(Duration::from_millis(500));
            Request {
                timeout,
                ..plain(Command::Write {
                    ops,
                    provenance: None,
                    after: Some(2),
                    until_visible: false,
                })
            }
        }
        "get" => plain(Command::Get {
            keys: vec![&b"a"[..], b"b"].into(),
            read: ReadOptions::as_of(Timestamp(1000)),
        }),
        "scan" => plain(Command::Scan {
            scan: Scan { range: KeyRange::prefix("a"), reverse: true, limit: 1, ..Scan::default() }
                .into(),
            read: ReadOptions::as_of(Moment::Pin("v1".into())),
        }),
        "count" => plain(Command::Count {
            range: KeyRange::all(),
            filter: None,
            read: ReadOptions {
                consistency: Consistency::BestEffort,
                at_least: Some(Moment::ServerTime(1_000_000_000)),
                ..ReadOptions::default()
            },
        }),
        "create" => {
            let day = Retention::For(Duration::from_hours(24));
            Request::new(Some("a/b"), Command::Create(CollectionOptions::default().retention(day)))
        }
        "put with a vector" => {
            let action = Action::Put { body: b"{}", vector: Some(VECTOR), expiry: Expiry::Never };
            let ops = smallvec![Op { key: b"a", action, if_version: None }];
            plain(Command::Write { ops, provenance: None, after: None, until_visible: true })
        }
        "search" => plain(Command::Scan {
            scan: Box::new(Scan {
                filter: Some(Filter::new("n>:p").bind("p", 1)),
                texts: vec![TextQuery {
                    text: "sand".into(),
                    fields: vec!["t".into()],
                    all_terms: true,
                    ..Default::default()
                }],
                vectors: vec![VectorQuery {
                    vector: vec![1.0, 0.0],
                    exact: true,
                    effort: Some(20),
                    ..Default::default()
                }],
                sort: vec![Sort { field: "n".into(), descending: true }],
                facets: vec!["n".into()],
                facet_limit: 5,
                limit: 10,
                ..Scan::default()
            }),
            read: ReadOptions { with_vector: true, select: vec!["n".into()], ..Default::default() },
        }),
        "write from a stream" => {
            let patch = Action::Patch {
                patch: b"{}",
                vector: None,
                expiry: Expiry::Never,
                must_exist: true,
            };
            let ops = smallvec![
                Op::new(b"a", patch),
                Op::new(b"d", Action::DeleteRange { end: Some(b"f") }),
                Op::new(b"", Action::DeleteWhere { filter: "n>:p", parameters: br#"{"p":1}"# }),
                Op::crdt(b"n", br#"{"add":[]}"#),
            ];
            let source = Some(Source::new("s", 1, 2, 12).follows(Follows::Seq(9)));
            let provenance = Some(Provenance { source, more: true, ..at_70 }.into());
            plain(Command::Write { ops, provenance, after: None, until_visible: false })
        }
        "add chunk" => {
            let ops = smallvec![Op::put(b"a", b"one")];
            plain(Command::AddChunk {
                load: 7,
                number: 1,
                checksum: Some(chunk_checksum(&ops)),
                ops,
            })
        }
        "publish load" => {
            plain(Command::PublishLoad { load: 7, chunks: None, provenance: Some(at_70.into()) })
        }
        "history" => {
            let mut query = HistoryQuery::new("a");
            query.from = Some(Timestamp(60).into());
            plain(Command::History { query: query.into(), read: ReadOptions::default() })
        }
        "changes" => {
            let mut query = ChangeQuery::default();
            (query.after, query.waits) = (Some(Timestamp(60).into()), true);
            plain(Command::Changes(query.into()))
        }
        "diff" => plain(Command::Diff(DiffQuery::new(Timestamp(60), Timestamp(70)).into())),
        "list pins" => plain(Command::ListPins),
        _ => return None,
    })
}

fn reply<'a>(name: &str) -> Reply<'a> {
    let row = |key, commit_ts, body, expires_at| {
        Some(Row { key, commit_ts: Timestamp(commit_ts), body, expires_at, ..Row::default() })
    };
    let (at_60, at_70) = (Timestamp(60), Timestamp(70));
    let author = Author { clock: Timestamp(50), origin: "b".into() };
    match name {
        "hello reply" => Reply::Hello {
            version: 1,
            server: "esker",
            time: Timestamp(1000),
            collection: None,
            membership: None,
        },
        "ack" => Reply::Ack(Ack::new(Timestamp(1000))),
        "duplicate" => Reply::Ack(Ack::duplicate(Timestamp(70))),
        "rows" => Reply::Rows {
            snapshot: Timestamp(1000),
            rows: smallvec![row(b"a", 1000, b"one", Some(Timestamp(5_000_001_000))), None],
            continuation: None,
            extras: Default::default(),
        },
        "page" => Reply::Rows {
            snapshot: Timestamp(70),
            rows: smallvec![row(b"az", 60, b"", None)],
            continuation: Some(&[0xCA, 0xFE]),
            extras: Default::default(),
        },
        "hits" => Reply::Rows {
            snapshot: Timestamp(70),
            rows: smallvec![row(b"a", 60, b"{}", None).map(|row| Row {
                vector: Some(VECTOR),
                score: Some(0.25),
                ..row
            })],
            continuation: None,
            extras: esker_proto::Extras { facets: Some(br#"{"n":[]}"#), ..Default::default() },
        },
        "revisions" => Reply::History(HistoryPage {
            snapshot: at_70,
            source: HistorySource::View,
            mode: HistoryMode::Full,
            revisions: vec![
                Revision {
                    commit_ts: at_60,
                    hash: Some(0xCAFE),
                    length: Some(3),
                    content: Some("one".into()),
                    ..Revision::default()
                },
                Revision {
                    commit_ts: at_70,
                    kind: RevisionKind::Delete,
                    author: Some(author),
                    is_loser: true,
                    ..Revision::default()
                },
            ],
            ..HistoryPage::default()
        }),
        "commits" => {
            let changes = vec![Change::Delete { key: "a".into() }];
            let commits = vec![Commit {
                commit_ts: at_70,
                author,
                attribution: Default::default(),
                changes,
                more: false,
            }];
            Reply::Changes(ChangePage {
                snapshot: at_70,
                through: at_70,
                commits,
                continuation: vec![0xCA, 0xFE],
            })
        }
        "differences" => {
            let differences = vec![Difference { key: "a".into(), from: Some(at_60), to: None }];
            Reply::Diff(DiffPage { from: at_60, to: at_70, differences, continuation: None })
        }
        "count reply" => Reply::Count { snapshot: Timestamp(1_000_000_000), count: 0 },
        "json" => Reply::Json(b"[]"),
        "error" => Reply::Error(ErrorCode::NotReady.with("late")),
        _ => panic!("the vector {name:?} has no counterpart here"),
    }
}

#[test]
fn every_vector_decodes_and_encodes_as_documented() {
    let vectors = vectors();
    assert_eq!(vectors.len(), 27);
    for (name, bytes) in vectors {
        let frame = Frame::first(&bytes).unwrap().unwrap();
        let mut encoded = Vec::new();
        if let Some(request) = request(name) {
            assert_eq!(Request::decode(frame).unwrap(), request, "{name}");
            request.encode(frame.id(), &mut encoded).unwrap();
        } else {
            assert_eq!(Reply::decode(frame).unwrap(), reply(name), "{name}");
            reply(name).encode(frame.id(), &mut encoded);
        }
        assert_eq!(encoded, bytes, "{name}");
    }
}

#[test]
fn the_table_of_requests_is_the_set_that_decodes() {
    let manual = include_str!("../../docs/reference/protocol.md");
    let table = manual.split_once("## Requests").unwrap().1.split_once("Any request").unwrap().0;
    for kind in 0..=u8::MAX {
        let bytes = [5, 0, 0, 0, 1, 0, 0, 0, kind];
        let decoded = Request::decode(Frame::first(&bytes).unwrap().unwrap()).ok().map(|request| {
            let debug = format!("{:?}", request.command);
            debug.chars().take_while(char::is_ascii_alphabetic).collect::<String>()
        });
        let row = table.split_once(&format!("| `{kind:02x}` | "));
        let documented = row.and_then(|(_, rest)| rest.split(' ').next());
        assert_eq!(decoded.as_deref(), documented, "{kind:#04x}");
    }
}

#[test]
fn the_table_of_errors_is_the_registry() {
    let rows =
        include_str!("../../docs/reference/errors.md").lines().filter(|row| row.starts_with("| `"));
    let documented: Vec<_> = rows
        .map(|row| row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect::<Vec<_>>())
        .map(|cells| (cells[1], cells[2] == "yes"))
        .collect();
    let registry = ErrorCode::ALL.iter().map(|code| (code.name(), code.is_retryable()));
    assert_eq!(documented, registry.collect::<Vec<_>>());
}
