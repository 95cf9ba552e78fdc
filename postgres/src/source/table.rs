//! A table as the sync reads it: its chosen columns, its key, and how to tell that it was altered.
//!
//! A row is a cell for each of [`Table::columns`], whether it comes from a query or from the stream.

use esker_client::{Metric, Result};
use esker_json::invalid;

use super::{
    catalog::{self, Relation, Types},
    condition::Condition,
};
use crate::{
    pgoutput::Cell,
    value::Type,
    wire::{Connection, identifier, literal},
};

/// From this version on, a publication can carry stored generated columns.
pub const PUBLISHES_GENERATED: u32 = 18;

/// A table, or part of one.
#[derive(Clone, PartialEq)]
pub struct Choice {
    pub table: String,
    pub columns: Option<Vec<String>>,
    pub condition: Option<String>,
}

pub struct Table {
    pub root: Relation,
    /// Those that hold its rows: itself, or its partitions.
    pub leaves: Vec<Relation>,
    pub columns: Vec<Column>,
    /// The generated columns, which the stream does not carry.
    pub unpublished: Vec<String>,
    /// Places in `columns`. Empty if the table has no key.
    pub key: Vec<usize>,
    /// The replica identity, if that lacks part of the key, so that a change names its row otherwise.
    pub alias: Vec<usize>,
    pub condition: Option<Condition>,
    pub stamp: Stamp,
}

pub struct Column {
    pub name: String,
    pub kind: Type,
    pub type_oid: u32,
    sql_type: String,
    /// Whether documents hold it. If not, only the condition needs it.
    pub is_stored: bool,
    pub is_tested: bool,
    /// Of a vector, if its type says.
    pub dimensions: Option<usize>,
    pub metric: Metric,
}

/// It changes with any DDL that can change rows, or hide their changes, with no event in the stream.
/// A column's `xmin` also tells of `ALTER COLUMN n TYPE int USING n * 2`, where no type changes.
#[derive(Clone)]
pub struct Stamp {
    query: String,
    pub value: String,
}

impl Stamp {
    fn take(
        connection: &mut Connection,
        oid: u32,
        types: &Types,
        publication: &str,
    ) -> Result<Self> {
        let enums = Vec::from_iter(types.enums().map(|oid| oid.to_string())).join(",");
        let query = format!(
            "{} SELECT format('%s', ROW(
                (SELECT ROW(oid, relnamespace, relname) FROM pg_class WHERE oid = {oid}),
                (SELECT array_agg(ROW(attnum, xmin) ORDER BY attnum) FROM pg_attribute
                 WHERE attrelid = {oid} AND attnum > 0),
                (SELECT array_agg(ROW(oid, attached, relreplident, relpersistence) ORDER BY oid)
                 FROM tree JOIN pg_class USING (oid)),
                (SELECT array_agg(DISTINCT ROW(indrelid, indkey, indisprimary, indisreplident, \
                    indimmediate)::text)
                 FROM tree JOIN pg_index ON indrelid = oid WHERE indisprimary OR indisreplident),
                (SELECT array_agg(enumlabel ORDER BY oid) FROM pg_enum \
                    WHERE enumtypid = ANY ('{{{enums}}}')),
                (SELECT ROW(p.oid, p.xmin, r.oid) FROM pg_publication p
                 LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = {oid} \
                     WHERE pubname = {})))",
            catalog::with_tree(oid),
            literal(publication),
        );
        Ok(Self { value: connection.texts(&query)?.concat(), query })
    }

    pub fn holds(&self, connection: &mut Connection) -> Result<bool> {
        Ok(connection.texts(&self.query)?.concat() == self.value)
    }
}

impl Table {
    /// Chosen columns that the table lacks are left out.
    pub fn describe(
        connection: &mut Connection,
        choice: &Choice,
        publication: &str,
    ) -> Result<Self> {
        let version = catalog::server_version(connection)?;
        if version < 13 {
            return Err(invalid(format!(
                "the sync needs PostgreSQL 13 or later, and this is {version}"
            )));
        }
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")?;
        let oid = catalog::find_table(connection, &choice.table)?;
        let mut leaves = catalog::relations(connection, oid)?;
        let (root, types) = (leaves[0].clone(), Types::of(connection, oid)?);
        if !matches!(root.kind, 'r' | 'p') {
            return Err(invalid(format!(
                "{} is not a table, so PostgreSQL cannot publish it",
                root.name
            )));
        }
        leaves.retain(|it| it.kind != 'p');
        let attributes = catalog::attributes(connection, oid)?;
        let compile = |text| Condition::compile(connection, &root.bare_name, &attributes, text);
        let condition = choice.condition.as_deref().map(compile).transpose()?;
        let stamp = Stamp::take(connection, oid, &types, publication)?;
        connection.execute("ROLLBACK")?;

        let key = root.primary_key.clone().or(root.identity_columns.clone()).unwrap_or_default();
        let mut alias =
            root.identity_columns.clone().filter(|_| root.kind == 'r').unwrap_or_default();
        if key.iter().all(|name| alias.contains(name)) {
            alias.clear();
        }
        let (mut columns, mut unpublished) = (Vec::new(), Vec::new());
        for attribute in attributes {
            let name = attribute.name;
            let is_needed = key.contains(&name) || alias.contains(&name);
            let is_named = choice.columns.as_ref().map(|names| names.contains(&name));
            let is_tested = condition.as_ref().is_some_and(|it| it.columns.contains(&name));
            if !matches!((&*attribute.generated, version), ("", _) | ("s", PUBLISHES_GENERATED..)) {
                if is_needed || is_tested || is_named == Some(true) {
                    return Err(invalid(format!(
                        "PostgreSQL {version} does not publish the generated column {name:?}"
                    )));
                }
                unpublished.push(name);
                continue;
            }
            let (kind, modifier) = types.resolve(attribute.type_oid, attribute.modifier);
            let metric = match attribute.operator_class {
                Some(class) if class.ends_with("_l2_ops") => Metric::L2,
                Some(class) if class.ends_with("_ip_ops") => Metric::Dot,
                _ => Metric::Cosine,
            };
            let is_stored = is_needed || is_named != Some(false);
            let is_dense = matches!(kind, Type::Vector | Type::HalfVector);
            let dimensions = usize::try_from(modifier).ok().filter(|_| is_dense);
            let (type_oid, sql_type) = (attribute.type_oid, attribute.sql_type);
            let column =
                Column { name, kind, type_oid, sql_type, is_stored, is_tested, dimensions, metric };
            columns.extend((is_stored || is_tested).then_some(column));
        }
        let places = |names: Vec<String>| {
            Vec::from_iter(
                names.iter().filter_map(|name| columns.iter().position(|it| it.name == *name)),
            )
        };
        let (key, alias) = (places(key), places(alias));
        Ok(Self { root, leaves, columns, unpublished, key, alias, condition, stamp })
    }

    pub fn name(&self) -> &str {
        &self.root.name
    }

    /// As a statement names it. The children of a table that is not partitioned are other tables.
    pub fn only(&self) -> String {
        format!("{}{}", if self.root.kind == 'p' { "" } else { "ONLY " }, self.name())
    }

    pub fn select(&self) -> String {
        let condition = self.condition.as_ref().map_or("true", |it| &it.sql);
        format!("SELECT {} FROM {} WHERE {condition}", self.names(), self.only())
    }

    /// Of a vector column whose type does not say, by one of its values.
    pub fn sample_dimensions(
        &self,
        connection: &mut Connection,
        column: &str,
    ) -> Result<Option<usize>> {
        let (table, column) = (self.only(), identifier(column));
        let condition = self.condition.as_ref().map_or("true", |it| &it.sql);
        let query = format!(
            "SELECT {column} FROM {table} WHERE {column} IS NOT NULL AND {condition} LIMIT 1"
        );
        Ok(connection.texts(&query)?.first().map(|list| list.split(',').count()))
    }

    /// Whether each row meets the condition. The cells that it tests must be known.
    pub fn test(&self, connection: &mut Connection, rows: &[&[Cell]]) -> Result<Vec<bool>> {
        let Some(condition) = self.condition.as_ref().filter(|_| !rows.is_empty()) else {
            return Ok(vec![true; rows.len()]);
        };
        let values = rows.iter().enumerate().map(|(number, row)| {
            let tested = self.columns.iter().zip(*row).filter(|it| it.0.is_tested);
            format!(
                "({number}{})",
                String::from_iter(tested.map(|it| format!(", {}", it.0.constant(it.1))))
            )
        });
        let tested = self.columns.iter().filter(|it| it.is_tested);
        let names = String::from_iter(tested.map(|it| format!(", {}", identifier(&it.name))));
        let verdicts = connection.texts(&format!(
            "SELECT ({}) IS TRUE FROM (VALUES {}) it(\"esker row\"{names}) ORDER BY \"esker row\"",
            condition.sql,
            Vec::from_iter(values).join(", "),
        ))?;
        Ok(verdicts.iter().map(|it| it == "t").collect())
    }

    /// The whole of a row whose key is known, if it is still as transaction `xid` left it.
    pub fn fetch(
        &self,
        connection: &mut Connection,
        row: &[Cell],
        xid: u32,
    ) -> Result<Option<Vec<Cell>>> {
        let equals = |&place: &usize| {
            let column: &Column = &self.columns[place];
            format!(" AND {} = {}", identifier(&column.name), column.constant(&row[place]))
        };
        let (key, mut found) = (String::from_iter(self.key.iter().map(equals)), None);
        let query =
            format!("SELECT {} FROM {} WHERE xmin = '{xid}'{key}", self.names(), self.only());
        connection.for_each_row(&query, |cells| {
            found = Some(Vec::from_iter(cells.into_iter().map(Cell::from)));
            Ok(())
        })?;
        let agrees = |(known, whole): (&Cell, &Cell)| *known == Cell::Unknown || known == whole;
        Ok(found.filter(|whole| row.iter().zip(whole).all(agrees)))
    }

    fn names(&self) -> String {
        Vec::from_iter(self.columns.iter().map(|it| identifier(&it.name))).join(", ")
    }
}

impl Column {
    fn constant(&self, cell: &Cell) -> String {
        let text = match cell {
            Cell::Text(text) => literal(&String::from_utf8_lossy(text)),
            Cell::Null | Cell::Unknown => "NULL".to_owned(),
        };
        format!("({text}::{})", self.sql_type)
    }
}
