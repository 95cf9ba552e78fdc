//! Matches a file's columns with the names that the schema and the flags use.

use std::collections::HashSet;

use esker_client::Result;
use esker_json::invalid;

/// `Unit Price`, `unit_price` and `unitPrice` are all the same by this.
pub fn loose(name: &str) -> String {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub fn is_like(one: &str, other: &str) -> bool {
    one == other || (loose(one) == loose(other) && !loose(one).is_empty())
}

/// Gives each `wanted` name to the column that is like it, unless one has exactly that name.
pub fn adopt(columns: &mut [String], wanted: &[&str]) -> Result<()> {
    let mut seen = HashSet::new();
    if let Some(name) = columns.iter().find(|&name| !name.is_empty() && !seen.insert(name)) {
        return Err(invalid(format!("two columns are called {name:?}")));
    }
    for &name in wanted {
        if columns.iter().any(|column| column == name) {
            continue;
        }
        let is_free = |column: &&mut String| !wanted.contains(&column.as_str());
        let mut alike = columns.iter_mut().filter(is_free).filter(|column| is_like(column, name));
        match (alike.next(), alike.next()) {
            (Some(one), Some(other)) => {
                return Err(invalid(format!(
                    "columns {one:?} and {other:?} could both be {name:?}"
                )));
            }
            (Some(column), None) => name.clone_into(column),
            (None, _) => {}
        }
    }
    Ok(())
}

/// The first few names, for a message.
pub fn some_of<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    format!("{:?}", Vec::from_iter(names.into_iter().take(12).map(|name| format!("{name:.40}"))))
}
