//! Which rows a read covers.

use clap::{ArgAction, Args};
use esker_client::{Count, Filter, KeyRange, Read, Result, Scan, blocking::Collection};
use serde_json::Value;

use super::Bytes;

#[derive(Args)]
pub struct Selection {
    #[command(flatten)]
    pub keys: Keys,
    #[command(flatten)]
    pub condition: Condition,
}

#[derive(Args)]
pub struct Keys {
    /// Only keys that start with this
    #[arg(long, value_name = "P", allow_hyphen_values = true)]
    prefix: Option<Bytes>,

    /// Only keys from START up to, but not including, END; an END of '' means no end
    #[arg(long, num_args = 2, value_names = ["START", "END"], action = ArgAction::Set)]
    #[arg(allow_negative_numbers = true)]
    range: Vec<Bytes>,
}

#[derive(Args)]
pub struct Condition {
    /// Only rows that pass a filter, such as "year < 1970 AND tags IN ('a', :tag)"
    #[arg(long = "where", value_name = "FILTER")]
    filter: Option<String>,

    /// Bind :NAME in the filter to a value, which stays a value whatever it holds; repeats
    #[arg(long = "param", value_name = "NAME=JSON", value_parser = parameter)]
    parameters: Vec<(String, Value)>,
}

impl Selection {
    pub fn scan(&self) -> Scan {
        self.condition.filter().into_iter().fold(Scan::range(self.keys.range()), Scan::filter)
    }

    pub fn count(&self, collection: &mut Collection, read: Read) -> Result<Count> {
        match self.condition.filter() {
            Some(filter) => collection.count_where(self.keys.range(), filter, read),
            None => collection.count(self.keys.range(), read),
        }
    }
}

impl Condition {
    pub fn filter(&self) -> Option<Filter> {
        self.filter.clone().map(|text| self.bind(text))
    }

    /// The filter `text`, with these parameters.
    pub fn bind(&self, text: String) -> Filter {
        let mut filter = Filter::new(text);
        filter.parameters.extend(self.parameters.iter().cloned());
        filter
    }
}

impl Keys {
    pub fn are_given(&self) -> bool {
        self.prefix.is_some() || !self.range.is_empty()
    }

    /// Whether a bound is empty, as one from an unset shell variable is.
    pub fn has_empty_bound(&self) -> bool {
        self.prefix.iter().chain(&self.range).any(|Bytes(bound)| bound.is_empty())
    }

    pub fn range(&self) -> KeyRange {
        let range = match &self.range[..] {
            [Bytes(start), Bytes(end)] => {
                KeyRange { start: start.clone(), end: (!end.is_empty()).then(|| end.clone()) }
            }
            _ => KeyRange::all(),
        };
        match &self.prefix {
            Some(Bytes(prefix)) => range.intersection(KeyRange::prefix(prefix.clone())),
            None => range,
        }
    }
}

fn parameter(text: &str) -> Result<(String, Value), String> {
    let (name, json) = text.split_once('=').ok_or("expected NAME=JSON, as in year=1965")?;
    let value = serde_json::from_str(json).map_err(|_| {
        format!("the value is not JSON; a string needs double quotes, as in {name}='\"text\"'")
    })?;
    Ok((name.trim_start_matches(':').to_owned(), value))
}
