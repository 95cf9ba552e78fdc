//! Queries of PostgreSQL's catalog. None locks a table, so none waits behind an application's DDL.

use std::collections::BTreeMap;

use esker_client::{ErrorCode, Result};
use serde::Deserialize;

use crate::{
    value::Type,
    wire::{Connection, literal},
};

/// A table, or a partition of one.
#[derive(Clone, Deserialize)]
pub struct Relation {
    pub oid: u32,
    /// With its schema, and quoted as SQL needs.
    pub name: String,
    pub schema: String,
    pub bare_name: String,
    /// These three are the letters of `pg_class`.
    pub kind: char,
    pub persistence: char,
    pub identity: char,
    /// The columns of the index that is its replica identity, if one is.
    pub identity_columns: Option<Vec<String>>,
    pub primary_key: Option<Vec<String>>,
    pub has_deferrable_key: bool,
    pub estimated_rows: f64,
}

#[derive(Deserialize)]
pub struct Attribute {
    pub name: String,
    pub type_oid: u32,
    pub modifier: i32,
    /// As a cast spells it, with any collation.
    pub sql_type: String,
    /// Empty, or `s` for stored and `v` for virtual.
    pub generated: String,
    /// Of a vector index on it.
    pub operator_class: Option<String>,
}

#[derive(Deserialize)]
struct TypeRow {
    oid: u32,
    name: String,
    kind: char,
    base: u32,
    modifier: i32,
    element: Option<u32>,
    delimiter: char,
}

/// The types of a table's columns, and those that they are made of.
pub struct Types(BTreeMap<u32, TypeRow>);

impl Relation {
    /// Whether an update or a delete of it would still succeed once it is published.
    pub fn has_identity(&self) -> bool {
        self.identity == 'f' || self.identity_columns.is_some()
    }
}

pub fn server_version(connection: &mut Connection) -> Result<u32> {
    let digits = connection.texts("SHOW server_version_num")?.concat();
    Ok(digits.parse::<u32>().unwrap_or_default() / 10_000)
}

/// `to_regclass` would fail for want of a right, where the checks should name that.
pub fn find_table(connection: &mut Connection, name: &str) -> Result<u32> {
    let found = connection.texts(&format!(
        "SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, parse_ident({}) part
         WHERE part = ARRAY[nspname, relname]::text[]
            OR (part = ARRAY[relname]::text[] AND pg_table_is_visible(c.oid))",
        literal(name)
    ))?;
    let missing = || ErrorCode::InvalidArgument.with(format!("PostgreSQL has no table {name}"));
    found.first().and_then(|oid| oid.parse().ok()).ok_or_else(missing)
}

/// Defines `tree`: the table, and its partitions at every depth.
pub fn with_tree(oid: u32) -> String {
    format!(
        "WITH RECURSIVE tree(oid, attached) AS (
            SELECT {oid}::oid, ''
            UNION ALL SELECT inhrelid, i.xmin::text FROM tree JOIN pg_inherits i ON inhparent = tree.oid
            JOIN pg_class c ON c.oid = inhrelid AND relispartition)"
    )
}

/// The table comes first.
pub fn relations(connection: &mut Connection, oid: u32) -> Result<Vec<Relation>> {
    let columns_of = |which: &str| {
        format!(
            "(SELECT array_agg(attname ORDER BY place)
              FROM pg_index, unnest(indkey) WITH ORDINALITY k(number, place), pg_attribute
              WHERE indrelid = c.oid AND attrelid = c.oid AND attnum = number
                AND place <= indnkeyatts AND {which})"
        )
    };
    let primary_key = columns_of("indisprimary");
    let identity_columns = columns_of(
        "indisvalid AND indimmediate
         AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END",
    );
    connection.select(&format!(
        "{} SELECT c.oid::int8, format('%I.%I', nspname, relname) AS name, quote_ident(nspname) \
         AS schema,
            quote_ident(relname) AS bare_name, relkind AS kind, relpersistence AS persistence,
            relreplident AS identity, {identity_columns} AS identity_columns, {primary_key} \
                AS primary_key,
            EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND NOT indimmediate)
                AS has_deferrable_key,
            greatest(reltuples, 0) AS estimated_rows
         FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
         ORDER BY c.oid <> {oid}, c.oid",
        with_tree(oid)
    ))
}

pub fn attributes(connection: &mut Connection, oid: u32) -> Result<Vec<Attribute>> {
    connection.select(&format!(
        "SELECT attname AS name, atttypid::int8 AS type_oid, atttypmod AS modifier, \
         attgenerated AS generated,
            format_type(atttypid, atttypmod)
                || coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation, '') AS sql_type,
            (SELECT min(opcname) FROM pg_index JOIN pg_opclass o ON o.oid = indclass[0]
             WHERE indrelid = attrelid AND indkey[0] = attnum AND opcname ~ '_(l2|ip|cosine)_ops$')
                AS operator_class
         FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
    ))
}

impl Types {
    pub fn of(connection: &mut Connection, table: u32) -> Result<Self> {
        let rows: Vec<TypeRow> = connection.select(&format!(
            "WITH RECURSIVE used(oid) AS (
                SELECT atttypid FROM pg_attribute WHERE attrelid = {table} AND attnum > 0
                UNION SELECT unnest(ARRAY[typbasetype, typelem]) FROM used JOIN pg_type USING (oid))
             SELECT oid::int8, typname AS name, typtype AS kind, typbasetype::int8 AS base,
                typtypmod AS modifier, typdelim AS delimiter,
                CASE WHEN typoutput = 'array_out'::regproc THEN typelem::int8 END AS element
             FROM used JOIN pg_type USING (oid)"
        ))?;
        Ok(Self(rows.into_iter().map(|row| (row.oid, row)).collect()))
    }

    /// With its modifier, which a domain has in the place of its column.
    pub fn resolve(&self, oid: u32, modifier: i32) -> (Type, i32) {
        let Some(row) = self.0.get(&oid) else { return (Type::Other, modifier) };
        let kind = match (row.kind, row.element.and_then(|element| self.0.get(&element))) {
            ('d', _) => return self.resolve(row.base, row.modifier),
            ('e', _) => Type::Keyword,
            (_, Some(it)) => Type::Array(self.resolve(it.oid, -1).0.into(), it.delimiter),
            ('b', _) => Type::named(&row.name),
            _ => Type::Other,
        };
        (kind, modifier)
    }

    pub fn enums(&self) -> impl Iterator<Item = u32> {
        self.0.values().filter(|row| row.kind == 'e').map(|row| row.oid)
    }
}
