//! Parquet, read a few hundred rows at a time.
//!
//! The crate's own row reader cuts INT96 times to milliseconds and gives nanosecond times as bare
//! numbers, so rows are put together here from its column readers.

mod arrow;
mod column;
mod error;
mod file;
mod hint;
mod pandas;
mod tree;
mod values;

use esker_client::{FieldKind, Result};
use esker_json::string;
use parquet::basic::Type as Physical;

use self::{
    column::Column,
    error::{cannot_read, catch_damage},
    file::ParquetFile,
    hint::Hint,
    tree::Node,
    values::ValueType,
};
use crate::{
    input::{Input, Sink, SplitResult},
    mapping::Mapping,
    names,
    reporter::Reporter,
};

pub fn split(
    input: Input,
    mapping: &Mapping,
    reporter: &dyn Reporter,
    sink: &mut Sink<'_>,
) -> SplitResult {
    let mut row = 1;
    catch_damage(|| read(input, mapping, reporter, &mut row, sink)).map_err(|error| (row, error))
}

fn read(
    input: Input,
    mapping: &Mapping,
    reporter: &dyn Reporter,
    row: &mut u64,
    sink: &mut Sink<'_>,
) -> Result<()> {
    let total_bytes = input.length.unwrap_or_default() as f64;
    let file = ParquetFile::open(input.seekable()?)?;
    let (schema, total_rows) = {
        let footer = file.footer.file_metadata();
        (footer.schema_descr(), footer.num_rows() as u64)
    };
    let fields = schema.root_schema().get_fields();
    let mut names: Vec<_> = fields.iter().map(|field| field.name().to_owned()).collect();
    let index = file.frame().range_index(total_rows).filter(|it| !names.contains(&it.name));
    names.extend(index.iter().map(|index| index.name.clone()));
    names::adopt(&mut names, &mapping.names())?;
    mapping.check_columns(&names, reporter)?;
    let index = index.map(|index| (string(&names[fields.len()]), index));

    let members = fields.iter().zip(&names).filter(|(_, name)| is_needed(name, mapping));
    let root = Node::root(members)?;
    let leaves = leaves(&file, &names, mapping, reporter)?;

    for group in file.footer.row_groups().iter().filter(|group| group.num_rows() > 0) {
        let open = |&(leaf, value_type): &(usize, ValueType)| {
            let reader = file.column(group, leaf)?;
            Ok(Column::new(reader, schema.column(leaf), value_type, &mapping.options.spelling))
        };
        let mut columns = leaves.iter().map(open).collect::<Result<Vec<_>>>()?;
        for _ in 0..group.num_rows() {
            let mut record = root.read_row(&mut columns)?;
            if let (Ok(json), Some((name, index))) = (&mut record, &index) {
                let comma = if columns.is_empty() { "" } else { "," };
                json.insert_str(json.len() - 1, &format!("{comma}{name}:{}", index.at(*row - 1)));
            }
            sink(*row, record.as_deref().map_err(Clone::clone));
            reporter.position((*row as f64 / total_rows.max(1) as f64 * total_bytes) as u64);
            *row += 1;
        }
    }
    Ok(())
}

/// An omitted column is read only for a key or a vector.
fn is_needed(column: &String, mapping: &Mapping) -> bool {
    let leads_into = |path: &String| path == column || path.split('.').next() == Some(column);
    !mapping.options.omitted.contains(column)
        || mapping.keys().iter().chain(&mapping.options.vector_field).any(leads_into)
}

/// The leaves to read, each with what it holds. `names` are those of the top-level columns.
fn leaves(
    file: &ParquetFile,
    names: &[String],
    mapping: &Mapping,
    reporter: &dyn Reporter,
) -> Result<Vec<(usize, ValueType)>> {
    let schema = file.footer.file_metadata().schema_descr();
    let (hints, writer) = (file.hints()?, file.writer());
    let root_of = |leaf: &usize| schema.get_column_root_idx(*leaf);
    let (all, mut needed) = (Vec::from_iter(0..schema.num_columns()), Vec::new());
    for leaves in all.chunk_by(|one, other| root_of(one) == root_of(other)) {
        let name = &names[root_of(&leaves[0])];
        if !is_needed(name, mapping) {
            continue;
        }
        let hints = hints.get(schema.get_column_root(leaves[0]).name());
        let hints = hints.filter(|hints| hints.len() == leaves.len());
        for (place, &leaf) in leaves.iter().enumerate() {
            let column = schema.column(leaf);
            let hint = match (hints.map_or(&Hint::None, |it| &it[place]), column.physical_type()) {
                (Hint::None, Physical::INT96) => int96_hint(&writer.int96, name, mapping, reporter),
                // Impala and Hive may not mark their strings, and nobody searches base64.
                (Hint::None, _) if mapping.kind_of(name) == Some(FieldKind::Text) => &Hint::Text,
                (hint, _) => hint,
            };
            let value_type = ValueType::of(&column, hint, &writer);
            needed.push((leaf, value_type.map_err(|error| cannot_read(name, &error))?));
        }
    }
    Ok(needed)
}

/// INT96 has no mark for its zone. Most of its writers mean UTC, and some the local time.
fn int96_hint<'a>(
    of_writer: &'a Hint,
    name: &str,
    mapping: &Mapping,
    reporter: &dyn Reporter,
) -> &'a Hint {
    match of_writer {
        Hint::None if mapping.options.spelling.has_timezone() => &Hint::Local,
        Hint::None => {
            reporter.note(format!(
                "the file does not say which zone the times in {name:?} are in, so they are read \
                 as UTC; --timezone names another"
            ));
            &Hint::Instant
        }
        known => known,
    }
}
