//! Takes a request apart. A member that nothing takes is refused by its name, since it might have
//! changed the answer.

use esker_client::{Error, Result};
use esker_json::{Members, invalid, members, parse};
use serde::Deserialize;
use serde_json::value::RawValue;

/// Of filters within filters, and of prefetches.
pub const MAX_DEPTH: usize = 16;

/// A null counts as absent.
pub struct Object<'a>(Members<'a>);

impl<'a> Object<'a> {
    pub fn read<T>(json: &'a str, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut object = Self(members(json)?);
        object.0.retain(|_, value| value.get() != "null");
        let taken = read(&mut object)?;
        object
            .0
            .keys()
            .next()
            .map_or(Ok(taken), |name| Err(unsupported(format_args!("`{name:.60}`"))))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn raw(&mut self, name: &str) -> Option<&'a str> {
        self.0.shift_remove(name).map(RawValue::get)
    }

    pub fn with<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&'a str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.raw(name).map(read).transpose().map_err(|error| error.context(name))
    }

    pub fn take<T: Deserialize<'a>>(&mut self, name: &str) -> Result<Option<T>> {
        self.with(name, parse)
    }

    pub fn need<T: Deserialize<'a>>(&mut self, name: &str) -> Result<T> {
        self.take(name)?.ok_or_else(|| missing(name))
    }

    /// A list, or one element in its place.
    pub fn each<T>(
        &mut self,
        name: &str,
        mut read: impl FnMut(&'a str) -> Result<T>,
    ) -> Result<Vec<T>> {
        let all = |json: &'a str| match json.starts_with('[') {
            true => parse::<Vec<&RawValue>>(json)?.into_iter().map(|it| read(it.get())).collect(),
            false => Ok(vec![read(json)?]),
        };
        self.with(name, all).map(Option::unwrap_or_default)
    }

    /// At least 1.
    pub fn count(&mut self, name: &str, default: usize) -> Result<usize> {
        let count = self.take::<u32>(name)?.map_or(default, |it| it as usize);
        if count == 0 { Err(invalid(format!("{name} must be 1 or larger"))) } else { Ok(count) }
    }

    /// For the settings that only tune how Qdrant stores or searches. Gives those that are there.
    pub fn tuning(
        &mut self,
        names: &[&'static str],
    ) -> Result<serde_json::Map<String, serde_json::Value>> {
        names
            .iter()
            .filter_map(|&name| Some(self.take(name).transpose()?.map(|it| (name.to_owned(), it))))
            .collect()
    }
}

pub fn missing(name: &str) -> Error {
    invalid(format!("missing field `{name}`"))
}

pub fn unsupported(what: impl std::fmt::Display) -> Error {
    invalid(format!("{what} is not supported by Esker"))
}
