//! An import takes one table. The keys of two would collide, and a truncation of one would empty
//! both.

use std::collections::BTreeSet;

use esker_client::Result;
use esker_json::invalid;

use crate::names;

const MAX_NAMES_KEPT: usize = 100;

#[derive(Default)]
pub struct Tables {
    /// The full name of the first that was taken.
    pub chosen: Option<String>,
    passed_over: BTreeSet<String>,
}

impl Tables {
    /// Whether an event of `table` is taken. `wanted` is what `--table` says.
    pub fn takes(&mut self, table: Option<String>, wanted: Option<&str>) -> Result<bool> {
        match (table, wanted) {
            (None, None) => Ok(true),
            (None, Some(_)) => Err(invalid("the event has no `source.table` for --table to go by")),
            (Some(table), Some(wanted)) if !is_called(&table, wanted) => {
                if self.passed_over.len() < MAX_NAMES_KEPT {
                    self.passed_over.insert(table);
                }
                Ok(false)
            }
            (Some(table), _) => match self.chosen.get_or_insert_with(|| table.clone()) {
                first if *first == table => Ok(true),
                first => Err(invalid(format!(
                    "the events are of {first} and of {table}; which is meant? --table chooses one \
                     by its full name"
                ))),
            },
        }
    }

    pub fn finish(&self, wanted: Option<&str>) -> Result<()> {
        match wanted {
            Some(wanted) if self.chosen.is_none() && !self.passed_over.is_empty() => {
                let others = names::some_of(&self.passed_over);
                Err(invalid(format!("--table {wanted} matches none of the tables {others}")))
            }
            _ => Ok(()),
        }
    }
}

/// A name may leave out the database, or the schema too.
pub fn is_called(full_name: &str, name: &str) -> bool {
    full_name.strip_suffix(name).is_some_and(|start| start.is_empty() || start.ends_with('.'))
}
