//! Tells the kinds of message apart. A plain row may have columns of any name, so a message that
//! changes nothing is known by all of its members, and never by one.

use esker_client::Result;
use esker_json::{self as json, Members, invalid};
use serde::Deserialize;
use serde_json::value::RawValue;

const CLOCKS: [&str; 3] = ["ts_ms", "ts_us", "ts_ns"];
const BOUNDARY: [&str; 4] = ["status", "id", "event_count", "data_collections"];
/// Other databases' connectors are built on PostgreSQL's, so one that is not known may be like it.
const UNLIKE_POSTGRES: [&str; 7] =
    ["mysql", "mariadb", "vitess", "sqlserver", "oracle", "db2", "informix"];

pub enum Message<'a> {
    Change(Box<Envelope<'a>>),
    Boundary(Boundary),
    /// A tombstone, a heartbeat, a change of schema or an application's own message.
    Other,
}

pub struct Envelope<'a> {
    pub op: String,
    pub before: Option<&'a str>,
    pub after: Option<&'a str>,
    pub source: SourceInfo<'a>,
    pub schema: Option<&'a str>,
    /// `None` for a row of a snapshot, and where the connector does not say.
    pub transaction: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct SourceInfo<'a> {
    connector: Option<String>,
    db: Option<String>,
    schema: Option<String>,
    table: Option<String>,
    #[serde(borrow)]
    pub lsn: Option<&'a RawValue>,
    // What names a transaction: in PostgreSQL and Oracle, in MySQL, and in SQL Server and Db2.
    #[serde(rename = "txId")]
    tx_id: Option<&'a RawValue>,
    gtid: Option<&'a RawValue>,
    commit_lsn: Option<&'a RawValue>,
}

/// The start or the end of a transaction, which `provide.transaction.metadata` adds.
#[derive(Deserialize)]
pub struct Boundary {
    pub status: Status,
    pub id: String,
    pub data_collections: Option<Vec<EventCount>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    Begin,
    End,
}

#[derive(Deserialize)]
pub struct EventCount {
    pub data_collection: String,
    pub event_count: u64,
}

impl<'a> Message<'a> {
    pub fn parse(line: &'a str) -> Result<Self> {
        // A tombstone only tells Kafka to forget a key.
        if line == "null" {
            return Ok(Self::Other);
        }
        let outer = json::members(line)?;
        let schema = value(&outer, "schema");
        match outer.get("payload").map(|it| it.get()).filter(|_| !outer.contains_key("op")) {
            Some("null") if has_only(&outer, &["schema", "payload"]) => Ok(Self::Other),
            Some(payload) if payload.starts_with('{') => {
                Self::of(payload, &json::members(payload)?, schema)
            }
            _ => Self::of(line, &outer, None),
        }
    }

    fn of(text: &str, members: &Members<'a>, schema: Option<&'a str>) -> Result<Self> {
        let has = |name: &str| members.contains_key(name);
        let has_source = value(members, "source").is_some_and(|it| it.starts_with('{'));
        let is_envelope =
            has_source || has("before") || has("after") || has_only(members, &["op", "message"]);
        if let Some(op) = value(members, "op").filter(|_| is_envelope) {
            return Ok(match json::unquote(op)? {
                op if op == "m" => Self::Other,
                op => Self::Change(Box::new(Envelope::new(op, members, schema)?)),
            });
        }
        if has_only(members, &BOUNDARY)
            && let Ok(boundary) = json::parse_object::<Boundary>(text)
        {
            return Ok(Self::Boundary(Boundary { id: without_position(boundary.id), ..boundary }));
        }
        let is_heartbeat = has("ts_ms") && has_only(members, &[]);
        if is_heartbeat || has("ddl") && (has_source || has("databaseName")) {
            return Ok(Self::Other);
        }
        Err(invalid(
            "it is not a change event, which has `op`, `before` and `after` (--format jsonl reads \
             plain records; a connector must not flatten its events with ExtractNewRecordState)",
        ))
    }
}

impl<'a> Envelope<'a> {
    fn new(op: String, members: &Members<'a>, schema: Option<&'a str>) -> Result<Self> {
        let source = value(members, "source").map(json::parse_object::<SourceInfo<'_>>).transpose();
        let source = source.map_err(|error| error.context("`source`"))?.unwrap_or_default();
        let logged = source.tx_id.or(source.gtid).or(source.commit_lsn).map(RawValue::get);
        let id = json::find(members, "transaction.id").filter(|id| *id != "null").or(logged);
        let transaction = id.filter(|_| op != "r").map(json::unquote).transpose()?;
        let (before, after) = (value(members, "before"), value(members, "after"));
        Ok(Self {
            op,
            before,
            after,
            source,
            schema,
            transaction: transaction.map(without_position),
        })
    }
}

impl SourceInfo<'_> {
    /// With its database and its schema, as far as they are given.
    pub fn table(&self) -> Option<String> {
        let parts = [self.db.as_deref(), self.schema.as_deref(), Some(self.table.as_deref()?)];
        Some(Vec::from_iter(parts.into_iter().flatten()).join("."))
    }

    pub fn may_be_postgres(&self) -> bool {
        self.connector.as_deref().is_none_or(|it| !UNLIKE_POSTGRES.contains(&it))
    }
}

fn value<'a>(members: &Members<'a>, name: &str) -> Option<&'a str> {
    members.get(name).map(|json| json.get()).filter(|json| *json != "null")
}

fn has_only(members: &Members<'_>, names: &[&str]) -> bool {
    members.keys().all(|name| names.contains(&&**name) || CLOCKS.contains(&&**name))
}

/// PostgreSQL's connector writes `793:26857448`, whose second number differs for each message.
fn without_position(mut id: String) -> String {
    if let Some((number, position)) = id.split_once(':')
        && [number, position].iter().all(|part| part.parse::<u64>().is_ok())
    {
        id.truncate(number.len());
    }
    id
}
