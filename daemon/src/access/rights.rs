//! The grants of one caller, and the questions that the gate asks of them.
//!
//! A refusal depends on the grants and the request alone, so it says nothing of what is stored.

use std::sync::Arc;

use esker_config::{Grant, Level, Scope};
use esker_model::{CollectionName, Error, ErrorCode, Filter, KeyRange, Result};

pub struct Rights {
    /// Such as `token reports`.
    holder: String,
    pub grants: Vec<Grant>,
    is_unlimited: bool,
    /// With one, no grant is on the whole of anything, and reads show only the documents that pass.
    pub filter: Option<Arc<Filter>>,
}

/// The rights on one collection.
pub struct On<'a> {
    rights: &'a Rights,
    collection: CollectionName,
}

impl Rights {
    pub fn new(holder: String, grants: Vec<Grant>) -> Self {
        Self {
            holder,
            is_unlimited: Grant::EVERYTHING.iter().all(|it| grants.contains(it)),
            grants,
            filter: None,
        }
    }

    pub fn bound_to(self, filter: Filter) -> Self {
        Self { filter: Some(filter.into()), is_unlimited: false, ..self }
    }

    pub fn unlimited() -> Self {
        Self::new(String::new(), Grant::EVERYTHING.into())
    }

    #[inline]
    pub fn is_unlimited(&self) -> bool {
        self.is_unlimited
    }

    pub fn on(&self, collection: CollectionName) -> On<'_> {
        On { rights: self, collection: collection.alias() }
    }

    pub fn need_everywhere(&self, level: Level) -> Result<()> {
        let suffices = |it: &Grant| {
            it.level.includes(level) && it.scope == Scope::Everything && it.prefix.is_empty()
        };
        (self.filter.is_none() && self.grants.iter().any(suffices))
            .then_some(())
            .ok_or_else(|| self.lack(level, "*"))
    }

    /// For a request that would not keep to the filter.
    pub fn need_no_filter(&self) -> Result<()> {
        let why =
            || format!("{} is bound to a filter, which this request cannot keep to", self.holder);
        self.filter.is_none().then_some(()).ok_or_else(|| ErrorCode::PermissionDenied.with(why()))
    }

    fn lack(&self, level: Level, what: &str) -> Error {
        let (holder, level) = (&self.holder, level.name());
        ErrorCode::PermissionDenied.with(format!("{holder} has no {level} grant on {what}"))
    }
}

impl On<'_> {
    /// The empty prefix stands for the whole collection.
    fn prefixes(&self, level: Level) -> impl Iterator<Item = &[u8]> {
        let applies =
            move |it: &&Grant| it.level.includes(level) && it.scope.includes(&self.collection);
        self.rights.grants.iter().filter(applies).map(|it| it.prefix.as_bytes())
    }

    fn demand(&self, holds: bool, level: Level, part: &str) -> Result<()> {
        let refusal = || self.rights.lack(level, &format!("{part}{}", self.collection));
        holds.then_some(()).ok_or_else(refusal)
    }

    pub fn need_any_part(&self, level: Level) -> Result<()> {
        self.demand(self.prefixes(level).next().is_some(), level, "")
    }

    pub fn need_whole(&self, level: Level) -> Result<()> {
        self.need_any_part(level)?;
        let is_whole = self.rights.filter.is_none() && self.prefixes(level).any(<[u8]>::is_empty);
        self.demand(is_whole, level, "all of ")
    }

    pub fn need_key(&self, level: Level, key: &[u8]) -> Result<()> {
        if self.prefixes(level).any(|prefix| key.starts_with(prefix)) {
            return Ok(());
        }
        self.demand(false, level, &format!("key \"{}\" of ", key.escape_ascii()))
    }

    /// The largest granted range that holds the key.
    pub fn widest_around(&self, level: Level, key: &[u8]) -> Option<KeyRange> {
        self.prefixes(level).filter(|prefix| key.starts_with(prefix)).min().map(KeyRange::prefix)
    }

    pub fn need_range(&self, level: Level, range: &KeyRange) -> Result<()> {
        let holds_it = |prefix| range.clone().intersection(KeyRange::prefix(prefix)) == *range;
        self.demand(self.prefixes(level).any(holds_it), level, "all these keys of ")
    }

    /// Cuts `range` down to the one granted prefix that it meets. False if all keys are granted.
    pub fn narrow(&self, level: Level, range: &mut KeyRange) -> Result<bool> {
        if self.prefixes(level).any(<[u8]>::is_empty) {
            return Ok(false);
        }
        self.need_any_part(level)?;
        let within = |prefix: &[u8]| range.clone().intersection(KeyRange::prefix(prefix));
        let meets = |prefix: &&[u8]| !within(prefix).is_empty();
        let mut met: Vec<_> = self.prefixes(level).filter(meets).collect();
        met.sort_unstable();
        met.dedup_by(|later, earlier| later.starts_with(earlier));
        match met[..] {
            [] => self.demand(false, level, "these keys of ")?,
            [prefix] => *range = within(prefix),
            _ => {
                let names: Vec<_> =
                    met.iter().map(|it| format!("\"{}\"", it.escape_ascii())).collect();
                let lack =
                    self.rights.lack(level, &format!("all these keys of {}", self.collection));
                let advice = format!("ask for one prefix at a time: {}", names.join(", "));
                return Err(lack.code().with(format!("{}; {advice}", lack.message())));
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn narrowed(grants: &[&str], mut range: KeyRange) -> Option<KeyRange> {
        let rights =
            Rights::new("it".into(), grants.iter().map(|it| it.parse().unwrap()).collect());
        rights.on("c".parse().unwrap()).narrow(Level::Read, &mut range).ok().map(|_| range)
    }

    #[test]
    fn a_range_is_cut_to_the_one_prefix_that_it_meets() {
        let (all, prefix, between) = (KeyRange::all, KeyRange::prefix, KeyRange::between);
        let two = ["read:c:a/", "write:c:a/x", "read:c:b/", "read:other", "monitor:*"];
        assert_eq!(narrowed(&two[..2], all()), Some(prefix("a/")));
        assert_eq!(narrowed(&two, between("", "b/")), Some(prefix("a/")));
        assert_eq!(narrowed(&two, between("b/5", "z")), Some(between("b/5", "b0")));
        assert_eq!(narrowed(&two, all()), None);
        assert_eq!(narrowed(&two, between("a0", "b/")), None);
        assert_eq!(narrowed(&two[3..], all()), None);
        assert_eq!(narrowed(&["read:c:a/", "admin:default/*"], all()), Some(all()));
    }
}
