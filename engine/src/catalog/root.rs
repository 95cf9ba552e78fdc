//! The root: the writer's epoch, and what each name stands for.
//!
//! It is a small *head*, which every change replaces, and the immutable *runs* of names that the
//! head lists. The head has the latest changes. A name's newest entry counts, and a vacant one hides
//! the older ones. Each run has more than twice the names of the next. So among `n` names a change
//! writes a head of bounded size, and is written again in about `log n` runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use esker_model::{
    CollectionId, CollectionInfo, CollectionName, ErrorCode, Result,
    envelope::{Enveloped, check_counters},
};
use serde::{Deserialize, Serialize};

use super::{
    alias::{Alias, not_found},
    registration::Registration,
    store_state::{WriterTerm, check_term},
};
use crate::cas::Epochal;

pub type Names = BTreeMap<CollectionName, Alias>;

/// One with no runs is a whole root, as in format 1 and in a repository of backups.
#[derive(Default, Serialize, Deserialize)]
pub struct Head {
    /// Raised at each start.
    pub epoch: u64,
    /// Raised at each swap, so that no two versions have the same bytes.
    pub version: u64,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<String>,
    pub names: Names,
    /// Only in a shared store or a backup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "tenure")]
    pub term: Option<WriterTerm>,
}

impl Head {
    /// Of a head with no runs: the views whose source has that name.
    pub fn views_of(&self, source: &CollectionName) -> Vec<(CollectionName, Registration)> {
        let views =
            self.names.iter().filter_map(|(name, alias)| Some((name.clone(), alias.view.clone()?)));
        views.filter(|(_, view)| view.definition.source == source.alias()).collect()
    }
}

impl Enveloped for Head {
    const MAGIC: [u8; 8] = *b"ESKRROOT";
    const FORMAT: u32 = 2;

    fn check(&self) -> Result<()> {
        if let Some(run) = self.runs.iter().find(|run| NameRun::epoch_of(run).is_none()) {
            return Err(ErrorCode::Corruption.with(format!("no run is called {run:?}")));
        }
        check_counters([self.epoch, self.version])?;
        self.term.iter().filter_map(|term| term.lease).try_for_each(check_term)?;
        check_names(&self.names)
    }
}

impl Epochal for Head {
    const NAME: &str = "root";

    fn epoch(&self) -> u64 {
        self.epoch
    }
}

#[derive(Serialize, Deserialize)]
pub struct NameRun {
    /// What it is stored as. That is never used twice.
    pub file: String,
    names: Names,
}

impl NameRun {
    /// Of the writer that made the file.
    pub fn epoch_of(file: &str) -> Option<u64> {
        let (epoch, salt) = file.split_once('-')?;
        u64::from_str_radix(salt, 16).and(u64::from_str_radix(epoch, 16)).ok()
    }
}

impl Enveloped for NameRun {
    const MAGIC: [u8; 8] = *b"ESKRNAME";
    const FORMAT: u32 = 1;

    fn check(&self) -> Result<()> {
        check_names(&self.names)
    }
}

fn check_names(names: &Names) -> Result<()> {
    names.values().flat_map(|alias| &alias.unopened).try_for_each(|it| it.options.check())
}

#[derive(Default)]
pub struct Root {
    pub head: Head,
    /// Those that the head lists.
    pub runs: Vec<Arc<NameRun>>,
}

impl Root {
    pub fn get(&self, name: &CollectionName) -> Option<&Alias> {
        self.head.names.get(name).or_else(|| self.in_runs(name)).filter(|it| !it.is_vacant())
    }

    /// In order. It takes time for each name.
    pub fn names(&self) -> impl Iterator<Item = (&CollectionName, &Alias)> {
        let mut all = BTreeMap::new();
        all.extend(self.runs.iter().flat_map(|run| &run.names).chain(&self.head.names));
        all.into_iter().filter(|(_, alias)| !alias.is_vacant())
    }

    /// Every collection that it keeps.
    pub fn ids(&self) -> impl Iterator<Item = CollectionId> {
        self.names().flat_map(|(_, alias)| alias.ids())
    }

    /// The same, each with the name that leads to it.
    pub fn collections(&self) -> impl Iterator<Item = CollectionInfo> {
        self.names().flat_map(|(name, alias)| {
            let name =
                move |id| if alias.current == Some(id) { name.clone() } else { name.with_id(id) };
            alias.ids().map(move |id| CollectionInfo { name: name(id), id })
        })
    }

    pub fn resolve(&self, name: &CollectionName) -> Result<CollectionId> {
        let alias = self.get(&name.alias());
        let id = alias.and_then(|it| name.physical_id().or(it.current).filter(|&id| it.holds(id)));
        id.ok_or_else(|| not_found(name))
    }

    pub fn is_unopened(&self, info: &CollectionInfo) -> bool {
        self.get(&info.name.alias()).is_some_and(|alias| alias.find_unopened(info.id).is_some())
    }

    /// The names that stand for something else in `other`. It looks at no run that both have.
    pub fn differences<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a CollectionName> {
        let shared =
            self.head.runs.iter().zip(&other.head.runs).take_while(|(a, b)| a == b).count();
        let runs = self.runs[shared..].iter().chain(&other.runs[shared..]).map(|run| &run.names);
        let names = runs.chain([&self.head.names, &other.head.names]).flat_map(Names::keys);
        names.filter(|name| self.get(name) != other.get(name)).collect()
    }

    /// Gives what the name had. One with no collection goes.
    pub fn set(&mut self, name: &CollectionName, alias: &Alias) -> Alias {
        let before = self.get(name).cloned().unwrap_or_default();
        if !alias.is_vacant() {
            self.head.names.insert(name.clone(), alias.clone());
        } else if self.in_runs(name).is_some_and(|older| !older.is_vacant()) {
            self.head.names.insert(name.clone(), Alias::default());
        } else {
            self.head.names.remove(name);
        }
        before
    }

    /// A shared store is never listed whole, so the root remembers what is to be deleted: those of
    /// `ids` that `name` does not have.
    pub fn note_dropped(&mut self, name: &CollectionName, ids: &[CollectionId]) {
        let kept: Vec<_> = self.get(name).into_iter().flat_map(Alias::ids).collect();
        if let Some(WriterTerm { dropped, .. }) = &mut self.head.term {
            dropped.extend(ids);
            kept.iter().for_each(|id| _ = dropped.remove(id));
        }
    }

    /// Plans a run that takes the place of the head's names, and of the runs that are not much
    /// larger. Gives how many runs stay, and the work of making it, for a helper thread.
    pub fn plan_run(&self, salt: u64) -> (usize, impl FnOnce() -> NameRun + Send + use<>) {
        let (mut kept, mut count) = (self.runs.len(), self.head.names.len());
        while kept > 0 && self.runs[kept - 1].names.len() <= 2 * count {
            kept -= 1;
            count += self.runs[kept].names.len();
        }
        let (runs, latest) = (self.runs[kept..].to_vec(), self.head.names.clone());
        let file = format!("{:08x}-{salt:016x}", self.head.epoch);
        let merge = move || {
            let mut names = Names::new();
            names.extend(runs.iter().flat_map(|run| run.names.clone()).chain(latest));
            // Beneath the oldest run there is nothing to hide.
            names.retain(|_, alias| kept > 0 || !alias.is_vacant());
            NameRun { file, names }
        };
        (kept, merge)
    }

    /// `run` is as it was planned, and durable. Gives those that it replaces.
    pub fn take_run(&mut self, kept: usize, run: NameRun) -> Vec<Arc<NameRun>> {
        self.head.names.clear();
        self.head.runs.splice(kept.., [run.file.clone()]);
        self.runs.splice(kept.., [Arc::new(run)]).collect()
    }

    fn in_runs(&self, name: &CollectionName) -> Option<&Alias> {
        self.runs.iter().rev().find_map(|run| run.names.get(name))
    }
}
