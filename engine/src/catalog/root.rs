//! The root: which physical collections each name has, and which of them it points to.

use std::collections::BTreeMap;

use esker_model::{
    AliasStatus, CollectionId, CollectionInfo, CollectionName, Error, ErrorCode, Result, Timestamp,
    envelope::{Enveloped, check_counters},
    limits,
};
use serde::{Deserialize, Serialize};

use super::{registration::Registration, store_state::WriterTerm};
use crate::cas::Epochal;

const MAX_ABSENCES: usize = 64;

#[derive(Default, Serialize, Deserialize)]
pub struct Root {
    /// Raised at each start.
    pub epoch: u64,
    /// Raised at each swap, so that no two versions have the same bytes.
    pub version: u64,
    pub names: BTreeMap<CollectionName, Alias>,
    /// Only in a shared store or a backup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "tenure")]
    pub term: Option<WriterTerm>,
}

impl Root {
    /// Every collection that it keeps.
    pub fn ids(&self) -> impl Iterator<Item = CollectionId> {
        self.names.values().flat_map(Alias::ids)
    }

    /// The same, each with the name that leads to it.
    pub fn collections(&self) -> impl Iterator<Item = CollectionInfo> {
        self.names.iter().flat_map(|(name, alias)| {
            let name =
                move |id| if alias.current == Some(id) { name.clone() } else { name.with_id(id) };
            alias.ids().map(move |id| CollectionInfo { name: name(id), id })
        })
    }

    /// Gives what the name had. One with no collection goes.
    pub fn set(&mut self, name: &CollectionName, alias: &Alias) -> Alias {
        let before = match alias.ids().next() {
            Some(_) => self.names.insert(name.clone(), alias.clone()),
            None => self.names.remove(name),
        };
        before.unwrap_or_default()
    }

    /// The views whose source has that name.
    pub fn views_of(&self, source: &CollectionName) -> Vec<(CollectionName, Registration)> {
        let views =
            self.names.iter().filter_map(|(name, alias)| Some((name.clone(), alias.view.clone()?)));
        views.filter(|(_, view)| view.definition.source == source.alias()).collect()
    }

    pub fn resolve(&self, name: &CollectionName) -> Result<CollectionId> {
        let alias = self.names.get(&name.alias());
        let id = alias.and_then(|it| name.physical_id().or(it.current).filter(|&id| it.holds(id)));
        id.ok_or_else(|| not_found(name))
    }

    /// A shared store is never listed whole, so the root remembers what is to be deleted.
    pub fn note_dropped(&mut self, touched: &[CollectionId]) {
        let kept: Vec<_> = self.ids().filter(|id| touched.contains(id)).collect();
        if let Some(WriterTerm { dropped, .. }) = &mut self.term {
            dropped.extend(touched);
            dropped.retain(|id| !kept.contains(id));
        }
    }
}

impl Enveloped for Root {
    const MAGIC: [u8; 8] = *b"ESKRROOT";
    const FORMAT: u32 = 2;

    fn check(&self) -> Result<()> {
        check_counters([self.epoch, self.version])
    }
}

impl Epochal for Root {
    const NAME: &str = "root";

    fn epoch(&self) -> u64 {
        self.epoch
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Alias {
    pub current: Option<CollectionId>,
    /// The latest last.
    pub former: Vec<CollectionId>,
    pub import: Option<PendingImport>,
    /// Of the collections that it has, the latest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub absences: Vec<Absence>,
    pub view: Option<Registration>,
}

/// The time between a collection's last commit and the moment at which the name came to it. A
/// timestamp from then, got through the name, is another collection's.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Absence {
    pub id: CollectionId,
    pub after: Timestamp,
    pub before: Timestamp,
}

impl Absence {
    pub fn covers(self, at: Timestamp) -> bool {
        self.after < at && at < self.before
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PendingImport {
    pub id: CollectionId,
    /// A hash of its label and options. An import that has the same goes on with this one.
    pub label: u64,
    /// When it was last begun or resumed.
    pub began: Timestamp,
}

impl Alias {
    pub fn ids(&self) -> impl Iterator<Item = CollectionId> {
        let importing = self.import.iter().map(|import| import.id);
        let newest = self.view.iter().flat_map(Registration::ids);
        let others = importing.chain(newest.filter(|&id| Some(id) != self.current));
        self.current.into_iter().chain(self.former.iter().copied()).chain(others)
    }

    pub fn holds(&self, id: CollectionId) -> bool {
        self.ids().any(|held| held == id)
    }

    pub fn without(&self, id: CollectionId) -> Self {
        Self {
            current: self.current.filter(|&it| it != id),
            former: self.former.iter().copied().filter(|&it| it != id).collect(),
            import: self.import.clone().filter(|import| import.id != id),
            absences: self.absences.iter().copied().filter(|it| it.id != id).collect(),
            view: self.view.clone().filter(|view| view.generation.id != id),
        }
    }

    pub fn pointing_to(&self, id: CollectionId) -> Self {
        let mut next = Self { absences: self.absences.clone(), ..self.without(id) };
        next.former.extend(next.current.replace(id));
        next
    }

    /// Notes that the name comes to a collection on the server's clock, whose frontier is `after`.
    pub fn note_absence(&mut self, id: CollectionId, after: Timestamp, now: Timestamp) {
        self.absences.retain(|it| (it.id, it.after) != (id, after));
        self.absences.push(Absence { id, after, before: now });
        self.absences.drain(..self.absences.len().saturating_sub(MAX_ABSENCES));
    }

    /// What is safe to go by while the root on disk may hold either this or `next`. A write to a
    /// collection that `next` drops could be acknowledged and then lost.
    pub fn in_doubt_with(&self, next: &Self) -> Self {
        // Either generation of a view can be brought up to date, and both have their files.
        if self.view.is_some() && next.view.is_some() {
            return self.clone();
        }
        self.ids().filter(|&id| !next.holds(id)).fold(self.clone(), |it, id| it.without(id))
    }

    pub fn refuse_view(&self, name: &CollectionName) -> Result<()> {
        let refusal = || format!("{} is a view, so only a rebuild replaces it", name.alias());
        self.view.as_ref().map_or(Ok(()), |_| Err(ErrorCode::ReadOnly.with(refusal())))
    }

    /// Whether the name may be given one more collection.
    pub fn check_room(&self) -> Result<()> {
        let what = "former collections of a name, which stay until they are dropped";
        limits::check(what, self.former.len() + 1, limits::MAX_FORMER_COLLECTIONS)
    }

    pub fn status(&self, name: &CollectionName) -> AliasStatus {
        AliasStatus {
            name: name.alias(),
            id: self.current,
            former: self.former.clone(),
            importing: self.import.as_ref().map(|import| import.id),
        }
    }
}

pub fn not_found(name: &CollectionName) -> Error {
    ErrorCode::CollectionNotFound.with(format!("there is no collection {name}"))
}
