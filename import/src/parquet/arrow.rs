//! The Arrow schema that pyarrow, pandas and polars keep in a file's footer. Only it says what
//! some columns hold, since Parquet has no type for them.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use esker_client::limits;
use polars_arrow_format::ipc::{
    FieldRef, MessageHeaderRef, MessageRef, TimeUnit, TypeRef, planus::ReadAsRoot,
};
use serde::Deserialize;

use super::hint::Hint;
use crate::decimal::{MICROSECOND, MILLISECOND, SECOND};

/// By the name of each top-level column, a hint for each of its leaves in order. `None` if the
/// schema is damaged, or has more than `most_leaves`.
pub fn hints(encoded: &str, mut most_leaves: usize) -> Option<HashMap<String, Vec<Hint>>> {
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    // A message follows its length, and in all but old files a marker before that.
    let message = bytes.strip_prefix(&[0xFF; 4]).unwrap_or(&bytes).get(4..)?;
    let MessageHeaderRef::Schema(schema) =
        MessageRef::read_as_root(message).ok()?.header().ok()??
    else {
        return None;
    };
    let mut columns = HashMap::new();
    for field in schema.fields().ok()?.into_iter().flatten() {
        let (field, mut leaves) = (field.ok()?, Vec::new());
        add_leaves(field, &mut leaves, most_leaves, 0)?;
        most_leaves -= leaves.len();
        columns.insert(field.name().ok()?.unwrap_or_default().to_owned(), leaves);
    }
    Some(columns)
}

/// Fields may share their children, so a short schema can stand for any number of leaves.
fn add_leaves(
    field: FieldRef<'_>,
    leaves: &mut Vec<Hint>,
    most: usize,
    depth: usize,
) -> Option<()> {
    if leaves.len() >= most || depth > 2 * limits::MAX_JSON_DEPTH {
        return None;
    }
    match field.children().ok()?.filter(|children| !children.is_empty()) {
        Some(children) => {
            children.iter().try_for_each(|child| add_leaves(child.ok()?, leaves, most, depth + 1))
        }
        None => {
            // A type that is newer than this code is read as Parquet describes it.
            leaves.push(of_extension(field).or_else(|| of_type(field)).unwrap_or_default());
            Some(())
        }
    }
}

fn of_type(field: FieldRef<'_>) -> Option<Hint> {
    Some(match field.type_().ok()?? {
        TypeRef::Duration(duration) => Hint::Duration(match duration.unit().ok()? {
            TimeUnit::Second => SECOND,
            TimeUnit::Millisecond => MILLISECOND,
            TimeUnit::Microsecond => MICROSECOND,
            TimeUnit::Nanosecond => 1,
        }),
        TypeRef::Timestamp(timestamp) => match timestamp.timezone().ok()? {
            None | Some("") => Hint::Local,
            Some(_) => Hint::Instant,
        },
        TypeRef::Int(int) if int.bit_width().ok()? == 128 => {
            Hint::Int128 { is_signed: int.is_signed().ok()? }
        }
        _ => return None,
    })
}

fn of_extension(field: FieldRef<'_>) -> Option<Hint> {
    #[derive(Deserialize)]
    struct Period {
        freq: String,
    }
    let pairs = field.custom_metadata().ok()??;
    let value = |key| {
        let pair = pairs.iter().flatten().find(|pair| pair.key().ok().flatten() == Some(key))?;
        pair.value().ok()?
    };
    Some(match value("ARROW:extension:name")? {
        "pandas.period" => {
            let period: Period = serde_json::from_str(value("ARROW:extension:metadata")?).ok()?;
            Hint::Period(period.freq)
        }
        "arrow.bool8" => Hint::Bool,
        _ => return None,
    })
}
