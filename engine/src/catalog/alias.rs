//! What the root records of one name: which collections it has, and which of them it points to.

use esker_model::{
    AliasStatus, CollectionId, CollectionName, CollectionOptions, Error, ErrorCode, Result,
    Timestamp, limits,
};
use serde::{Deserialize, Serialize};

use super::registration::Registration;

const MAX_ABSENCES: usize = 64;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alias {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current: Option<CollectionId>,
    /// The latest last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former: Vec<CollectionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub import: Option<PendingImport>,
    /// Of the collections that it has, the latest last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub absences: Vec<Absence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub view: Option<Registration>,
    /// Those of its collections that have never been opened. Never in a shared store.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unopened: Vec<Unopened>,
    /// Drawn when the name is first branched. It tells it from an earlier name that was the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<u64>,
    /// Of a branch, its origin last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<Ancestor>,
    /// While erasures have yet to reach every file of the name, its views and its branches: a time
    /// before the first of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erasing_after: Option<Timestamp>,
    /// When the last one that did was made. A follower then drops the copies that it no longer needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erased_at: Option<Timestamp>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Ancestor {
    pub name: CollectionName,
    pub family: u64,
    /// Its last commit that the branch made from it has.
    pub at: Timestamp,
}

/// All that there is of a collection until it is first opened. It may have some of its files, or
/// none. It takes no write until this has left the root, and a missing file is damage from then on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Unopened {
    pub id: CollectionId,
    pub created_at: Timestamp,
    pub options: CollectionOptions,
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

    /// Whether it has no collection, and so is no name at all.
    pub fn is_vacant(&self) -> bool {
        self.ids().next().is_none()
    }

    pub fn find_unopened(&self, id: CollectionId) -> Option<&Unopened> {
        self.unopened.iter().find(|it| it.id == id)
    }

    pub fn without(&self, id: CollectionId) -> Self {
        Self {
            current: self.current.filter(|&it| it != id),
            former: self.former.iter().copied().filter(|&it| it != id).collect(),
            import: self.import.clone().filter(|import| import.id != id),
            absences: self.absences.iter().copied().filter(|it| it.id != id).collect(),
            view: self.view.clone().filter(|view| view.generation.id != id),
            unopened: self.unopened.iter().filter(|it| it.id != id).cloned().collect(),
            ancestors: self.ancestors.clone(),
            ..*self
        }
    }

    pub fn pointing_to(&self, id: CollectionId) -> Self {
        let (absences, unopened) = (self.absences.clone(), self.unopened.clone());
        let mut next = Self { absences, unopened, ..self.without(id) };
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
