//! An import as the JSON of a request. Its members are the flags of `esker import`.

use std::time::Duration;

use esker_client::{
    CollectionName, CollectionOptions, CollectionStatus, ErrorCode, Options, Result, Timestamp,
};
use esker_json::{DurationJson, Names, SourceJson, invalid};
use esker_model::NamedVector;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    format::Format,
    mapping::Mapping,
    options::{
        CsvOptions, DebeziumOptions, LastTransaction, ParseOptions, parse_delimiter,
        parse_encoding, parse_list, parse_scale,
    },
    run::{Import, LaneKind},
    spelling::{DecimalMark, Spelling, parse_zone},
};

/// It names no file, since whoever sends it may not read those of the machine that gets it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ImportRequest {
    /// By default what the media type says, and else jsonl
    format: Option<Format>,
    /// By default stream, and batch with `commit_ts` or `source`
    lane: Option<LaneKind>,
    /// Records how far the import has got under this name, and goes on from there if sent again
    stream: Option<String>,
    /// Reports bad records, counts them, and goes on
    skip_bad: bool,
    /// Lets an export that lacks its last row replace the collection
    allow_partial: bool,
    /// How long a batch may wait for the daemon to have room; by default 5m
    timeout: Option<DurationJson>,
    /// Answers only once every read can see the records
    until_visible: bool,
    /// The place of its one commit in a stream
    source: Option<SourceJson>,
    /// The timestamp of its one commit, which a source clock needs
    commit_ts: Option<Timestamp>,
    /// Why, for history and the log
    message: Option<String>,

    /// The fields that hold a record's key, which are joined with /; by default id
    key: Names,
    /// The field that holds a record's vector
    vector_field: Option<String>,
    /// Members to leave out of the bodies
    omit: Names,
    /// Applies each record as a JSON merge patch
    patch: bool,
    /// Of text with no byte order mark, such as windows-1252; by default UTF-8
    encoding: Option<String>,
    /// The zone of times that name none, such as Europe/Oslo
    timezone: Option<String>,
    /// A pattern such as %d/%m/%Y, or unix, unix-ms, unix-us, unix-ns or excel
    date_format: Option<String>,
    /// The mark before a table's decimals: point or comma
    decimal: Option<String>,
    /// Cells that mean no value, such as n/a
    null: Names,
    /// Reads a JSON string in an int, float or bool field as a table's cell is read
    unquote: bool,

    /// CSV: the character between cells, or tab
    delimiter: Option<String>,
    /// CSV: the line that holds the header
    header_line: Option<std::num::NonZeroU16>,
    /// CSV: the names of the columns
    columns: Names,
    /// CSV: FIELD or FIELD=SEPARATOR, for a column whose cells are lists
    list: Names,
    /// CSV: reads quotes as ordinary text
    no_quotes: bool,
    /// CSV: takes keys and keywords as they stand
    verbatim: bool,

    /// Debezium: takes only this table's events
    table: Option<String>,
    /// Debezium: FIELD=N, for a base64 decimal with N places
    scale: Names,
    /// Debezium: `key` is the table's primary key or replica identity
    trust_key: bool,
    /// Debezium: the connector's unavailable.value.placeholder
    placeholder: Option<String>,
    /// Debezium: columns in which an update's null removes the value
    null_removes: Names,
    /// Debezium: columns in which it keeps the value
    null_keeps: Names,
    /// Debezium: what to do with a last transaction that may not have ended
    last_transaction: Option<LastTransaction>,

    /// Replace lane: NAME:TYPE of the new collection's fields
    field: Names,
    /// Replace lane: [NAME=]DIMENSIONS[:METRIC][:PRECISION] of its vectors
    vector: Names,
    /// Replace lane: [VECTOR=]EMBEDDER:MEMBER,... of the vectors that the daemon is to compute
    embed: Names,
    /// Replace lane: whether it indexes members that no field declares
    dynamic: Option<bool>,
    /// Replace lane: keeps none of the old fields
    no_fields: bool,
    /// Replace lane: declares no vector, and leaves out those that rows have
    no_vector: bool,
    /// Replace lane: cuts over even if there are no records
    allow_empty: bool,
}

impl ImportRequest {
    /// For the client that sends the records.
    pub fn apply(&self, options: Options) -> Options {
        let options =
            options.timeout(self.timeout.clone().map_or(Duration::from_mins(5), Into::into));
        self.message.iter().fold(options, Options::message)
    }

    /// Whether it declares a collection, which then need not exist.
    pub fn may_create(&self) -> bool {
        !self.field.as_slice().is_empty()
            || !self.vector.as_slice().is_empty()
            || !self.embed.as_slice().is_empty()
            || self.dynamic.is_some()
            || self.no_fields
            || self.no_vector
            || self.allow_empty
    }

    /// `status` is the collection's, if there is one.
    pub fn describe(
        self,
        collection: CollectionName,
        media_type: Option<&str>,
        status: Option<&CollectionStatus>,
    ) -> Result<Import> {
        if let Some(view) = status.and_then(|it| it.view.as_ref()) {
            let why = format!("{collection} is a view; import into {}", view.info.source);
            return Err(ErrorCode::ReadOnly.with(why));
        }
        let format = self.format(media_type);
        let declares = self.may_create();
        let mut options = self.parse_options()?;
        if self.no_vector && format == Format::Rows {
            options.omitted.extend(["vector", "vectors"].map(str::to_owned));
        }
        let is_one_commit = self.commit_ts.is_some() || self.source.is_some();
        let import = Import {
            collection,
            collection_options: self.collection_options(status)?,
            format,
            options,
            lane: self.lane.unwrap_or(if is_one_commit {
                LaneKind::Batch
            } else {
                LaneKind::Stream
            }),
            stream: self.stream,
            source: self.source.map(Into::into),
            commit_ts: self.commit_ts,
            until_visible: self.until_visible,
            skip_bad: self.skip_bad,
            allow_partial: self.allow_partial,
            allow_empty: self.allow_empty,
            label: None,
        };
        import.check_usage(declares).map(|()| import)
    }

    /// For a file whose collection is yet to be proposed.
    pub fn mapping(&self, media_type: Option<&str>) -> Result<Mapping> {
        match self.format(media_type) {
            Format::Changes => {
                Err(invalid("a change feed has no records to propose a schema from"))
            }
            format => Ok(Mapping::new(self.parse_options()?, format, None)),
        }
    }

    fn format(&self, media_type: Option<&str>) -> Format {
        self.format.unwrap_or_else(|| Format::of_media_type(media_type.unwrap_or_default()))
    }

    fn collection_options(&self, old: Option<&CollectionStatus>) -> Result<CollectionOptions> {
        let mut options = CollectionOptions::default();
        options.fields =
            self.field.as_slice().iter().map(|it| it.parse()).collect::<Result<_>>()?;
        for vector in self.vector.as_slice() {
            let NamedVector { name, kind } = vector.parse()?;
            options = options.named_vector(name, kind);
        }
        let declared = esker_model::Schema::from(&options);
        options.embed = esker_json::embeddings(&self.embed, declared.all_vectors().map(|it| it.0))?;
        (options.dynamic, options.no_fields, options.no_vector) =
            (self.dynamic, self.no_fields, self.no_vector);
        Ok(old.map(|old| options.inheriting(old)).unwrap_or(options))
    }

    fn parse_options(&self) -> Result<ParseOptions> {
        let decimal = |mark: &str| match mark {
            "point" | "." => Ok(DecimalMark::Point),
            "comma" | "," => Ok(DecimalMark::Comma),
            _ => Err("expected point or comma"),
        };
        Ok(ParseOptions {
            keys: self.key.as_slice().to_vec(),
            vectors: None,
            vector_field: self.vector_field.clone(),
            omitted: self.omit.as_slice().to_vec(),
            patch: self.patch,
            encoding: each("encoding", &self.encoding, parse_encoding)?.pop(),
            spelling: Spelling {
                timezone: each("timezone", &self.timezone, parse_zone)?.pop(),
                date_format: each("date_format", &self.date_format, str::parse)?.pop(),
                decimal: each("decimal", &self.decimal, decimal)?.pop(),
                nulls: self.null.as_slice().to_vec(),
                unquote: self.unquote,
                distrusts_points: false,
            },
            csv: CsvOptions {
                delimiter: each("delimiter", &self.delimiter, parse_delimiter)?.pop(),
                header_line: self.header_line.map(Into::into),
                columns: self.columns.split().map(str::to_owned).collect(),
                lists: each("list", self.list.as_slice(), parse_list)?,
                no_quotes: self.no_quotes,
                verbatim: self.verbatim,
            },
            debezium: DebeziumOptions {
                table: self.table.clone(),
                scales: each("scale", self.scale.as_slice(), parse_scale)?,
                trust_key: self.trust_key,
                placeholder: each("placeholder", &self.placeholder, str::parse)?
                    .pop()
                    .unwrap_or_default(),
                null_removes: self.null_removes.as_slice().to_vec(),
                null_keeps: self.null_keeps.as_slice().to_vec(),
                last_transaction: self.last_transaction,
            },
        })
    }
}

fn each<'a, T, E: std::fmt::Display>(
    member: &str,
    texts: impl IntoIterator<Item = &'a String>,
    parse: impl Fn(&'a str) -> Result<T, E>,
) -> Result<Vec<T>> {
    let parse = |text: &'a String| parse(text).map_err(|why| invalid(format!("`{member}`: {why}")));
    texts.into_iter().map(parse).collect()
}
