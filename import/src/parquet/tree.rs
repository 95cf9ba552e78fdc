//! Puts a row together from its columns, by their levels of definition and repetition.

use std::ops::Range;

use esker_client::{Error, Result, limits};
use esker_json::{invalid, string};
use parquet::{
    basic::{ConvertedType, LogicalType, Repetition},
    schema::types::{Type, TypePtr},
};

use super::{
    column::{Column, Levels},
    error::{cannot_read, damaged},
};
use crate::input::{MAX_RECORD_BYTES, too_long};

pub struct Node {
    repetition: Repetition,
    /// The levels that a value has where this node is present, and where it repeats.
    levels: Levels,
    /// The columns below it. The first tells whether it is present.
    leaves: Range<usize>,
    kind: Kind,
}

enum Kind {
    Leaf,
    /// The names are JSON strings.
    Object(Vec<(String, Node)>),
    /// A group that the encoding of a list or map needs, and that does not show.
    Wrapper(Box<Node>),
    /// A key and a value of a map.
    Entry(Box<[Node; 2]>),
}

/// The row so far. A value that JSON cannot hold spoils it, but its columns are read to its end.
#[derive(Default)]
struct RowBuilder {
    json: String,
    fault: Option<Error>,
}

impl Node {
    /// Its leaves are numbered as if the file had no other columns.
    pub fn root<'a>(fields: impl Iterator<Item = (&'a TypePtr, &'a String)>) -> Result<Self> {
        let (levels, mut leaves) = (Levels::default(), 0);
        let member = |(field, name): (&TypePtr, &String)| {
            let node = Self::new(field, None, levels, &mut leaves, 0);
            Ok((string(name), node.map_err(|error| cannot_read(name, &error))?))
        };
        let kind = Kind::Object(fields.map(member).collect::<Result<_>>()?);
        Ok(Self { repetition: Repetition::REQUIRED, levels, leaves: 0..leaves, kind })
    }

    fn new(
        field: &Type,
        parent: Option<&Type>,
        mut levels: Levels,
        leaves: &mut usize,
        depth: usize,
    ) -> Result<Self> {
        use ConvertedType::{LIST, MAP, MAP_KEY_VALUE, NONE};
        limits::check("levels of nesting", depth, limits::MAX_JSON_DEPTH)?;
        let (info, first) = (field.get_basic_info(), *leaves);
        let (repetition, own) = (info.repetition(), info.converted_type());
        levels.definition += i16::from(repetition != Repetition::REQUIRED);
        levels.repetition += i16::from(repetition == Repetition::REPEATED);
        let kind = if field.is_primitive() {
            *leaves += 1;
            Kind::Leaf
        } else {
            let mut child = |inner: &Type| Self::new(inner, Some(field), levels, leaves, depth + 1);
            // Older writers let a list's repeated group be the element itself.
            let is_element = |only: &Type| {
                only.get_basic_info().repetition() == Repetition::REPEATED
                    || field.name() == "array"
                    || field.name().strip_suffix("_tuple") == parent.map(Type::name)
            };
            let outer = parent.map_or(NONE, |parent| parent.get_basic_info().converted_type());
            match (outer, own, field.get_fields()) {
                (_, _, []) => return Err(invalid("a struct has no members")),
                _ if matches!(info.logical_type_ref(), Some(LogicalType::Variant(_))) => {
                    return Err(invalid("a variant cannot be read"));
                }
                (MAP | MAP_KEY_VALUE, _, [key, value]) if repetition == Repetition::REPEATED => {
                    Kind::Entry(Box::new([child(key)?, child(value)?]))
                }
                (_, LIST | MAP | MAP_KEY_VALUE, [only]) => Kind::Wrapper(Box::new(child(only)?)),
                (LIST, _, [only]) if !is_element(only) => Kind::Wrapper(Box::new(child(only)?)),
                (_, _, fields) => {
                    let members = fields.iter().map(|it| Ok((string(it.name()), child(it)?)));
                    Kind::Object(members.collect::<Result<_>>()?)
                }
            }
        };
        Ok(Self { repetition, levels, leaves: first..*leaves, kind })
    }

    /// The outer error ends the file, and the inner spoils this row alone.
    pub fn read_row(&self, columns: &mut [Column<'_>]) -> Result<Result<String>> {
        let mut draft = RowBuilder::default();
        columns.iter_mut().try_for_each(Column::start_row)?;
        self.read_one(columns, &mut draft)?;
        Ok(draft.fault.map_or(Ok(draft.json), Err))
    }

    fn read(&self, columns: &mut [Column<'_>], draft: &mut RowBuilder) -> Result<()> {
        let levels = columns[self.leaves.start].peek().ok_or_else(damaged)?;
        let is_present = levels.definition >= self.levels.definition;
        if !is_present {
            columns[self.leaves.clone()].iter_mut().for_each(Column::skip);
        }
        let brackets = if matches!(self.kind, Kind::Entry(_)) { "{}" } else { "[]" };
        match (self.repetition, is_present) {
            (Repetition::REPEATED, true) => {
                let repeats = |levels: Levels| levels.repetition >= self.levels.repetition;
                draft.json += &brackets[..1];
                self.read_one(columns, draft)?;
                while columns[self.leaves.start].peek().is_some_and(repeats) {
                    draft.json += ",";
                    self.read_one(columns, draft)?;
                }
                draft.json += &brackets[1..];
            }
            (Repetition::REPEATED, false) => draft.json += brackets,
            (_, true) => self.read_one(columns, draft)?,
            (_, false) => draft.json += "null",
        }
        Ok(())
    }

    fn read_one(&self, columns: &mut [Column<'_>], draft: &mut RowBuilder) -> Result<()> {
        match &self.kind {
            Kind::Leaf => match columns[self.leaves.start].take() {
                Ok(json) if draft.json.len() + json.len() <= MAX_RECORD_BYTES => {
                    draft.json += &json
                }
                other => _ = draft.fault.get_or_insert(other.err().unwrap_or_else(too_long)),
            },
            Kind::Wrapper(inner) => inner.read(columns, draft)?,
            Kind::Entry(entry) => {
                let mut key = RowBuilder { fault: draft.fault.take(), ..RowBuilder::default() };
                entry[0].read(columns, &mut key)?;
                draft.fault = key.fault;
                draft.json += &if key.json.starts_with('"') { key.json } else { string(&key.json) };
                draft.json += ":";
                entry[1].read(columns, draft)?;
            }
            Kind::Object(members) => {
                draft.json += "{";
                for (index, (name, node)) in members.iter().enumerate() {
                    draft.json.extend([if index == 0 { "" } else { "," }, name, ":"]);
                    node.read(columns, draft)?;
                }
                draft.json += "}";
            }
        }
        Ok(())
    }
}
