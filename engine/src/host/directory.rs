//! What each name stands for now, and on which core.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use esker_model::{CollectionId, CollectionInfo, CollectionName, ErrorCode, Result, Timestamp};

use crate::{
    catalog::{Alias, Ancestor, Registration, Root, Unopened, not_found},
    lock::lock,
};

/// A collection, and the core that owns it for as long as the process runs.
#[derive(Clone, Debug)]
pub struct Placement {
    pub info: CollectionInfo,
    pub core: usize,
}

pub struct Directory {
    cores: usize,
    placements: Mutex<BTreeMap<CollectionName, (Alias, usize)>>,
    /// By source.
    views: Mutex<BTreeMap<CollectionName, BTreeSet<CollectionName>>>,
    /// Those that the root on disk may have repointed, and whether there are any.
    unsettled: Mutex<BTreeSet<CollectionName>>,
    has_unsettled: AtomicBool,
    /// Those whose views have work, of which their core does not know yet.
    unattended: Mutex<BTreeSet<CollectionName>>,
    /// Those that have had an erasure, or are having one.
    erased: Mutex<BTreeSet<CollectionName>>,
    /// The collections that are being made, and are yet to be named.
    pub unfinished: Mutex<BTreeSet<CollectionId>>,
    placed: AtomicUsize,
    renames: AtomicU64,
}

impl Directory {
    pub fn new(root: &Root, cores: usize) -> Self {
        let (placements, views, unsettled, has_unsettled, unattended, placed, renames) =
            Default::default();
        let directory = Self {
            cores,
            placements,
            views,
            unsettled,
            has_unsettled,
            unattended,
            erased: Mutex::default(),
            unfinished: Mutex::default(),
            placed,
            renames,
        };
        directory.place_anew(root, root.names().map(|(name, _)| name).collect());
        directory
    }

    pub fn collection_count(&self) -> usize {
        lock(&self.placements).len()
    }

    pub fn list(&self) -> Vec<CollectionInfo> {
        let placements = lock(&self.placements);
        let named = |(name, (alias, _)): (&CollectionName, &(Alias, _))| {
            Some(CollectionInfo { name: name.clone(), id: alias.current? })
        };
        placements.iter().filter_map(named).collect()
    }

    /// All the collections of a name are on one core.
    pub fn locate(&self, name: &CollectionName) -> Result<Placement> {
        let placements = lock(&self.placements);
        let found = placements.get(&name.alias()).and_then(|(alias, core)| {
            Some((name.physical_id().or(alias.current).filter(|&id| alias.holds(id))?, *core))
        });
        let (id, core) = found.ok_or_else(|| not_found(name))?;
        Ok(Placement { info: CollectionInfo { name: name.clone(), id }, core })
    }

    pub fn check_exists(&self, info: &CollectionInfo) -> Result<()> {
        self.locate(&info.name.with_id(info.id)).map(drop).map_err(|_| not_found(&info.name))
    }

    pub fn core_of(&self, name: &CollectionName) -> Option<usize> {
        lock(&self.placements).get(&name.alias()).map(|&(_, core)| core)
    }

    pub fn alias(&self, name: &CollectionName) -> Option<Alias> {
        lock(&self.placements).get(&name.alias()).map(|(alias, _)| alias.clone())
    }

    pub fn unopened(&self, info: &CollectionInfo) -> Option<Unopened> {
        lock(&self.placements).get(&info.name.alias())?.0.find_unopened(info.id).cloned()
    }

    pub fn view_names(&self) -> BTreeSet<CollectionName> {
        lock(&self.views).values().flatten().cloned().collect()
    }

    pub fn view(&self, name: &CollectionName) -> Option<Registration> {
        lock(&self.placements).get(&name.alias())?.0.view.clone()
    }

    pub fn views_of(&self, source: &CollectionName) -> Vec<(CollectionName, Registration)> {
        let names = lock(&self.views).get(source).cloned().unwrap_or_default();
        names.into_iter().filter_map(|name| self.view(&name).map(|view| (name, view))).collect()
    }

    #[inline]
    pub fn generation(&self) -> u64 {
        self.renames.load(Relaxed)
    }

    #[inline]
    pub fn has_unsettled(&self) -> bool {
        self.has_unsettled.load(Relaxed)
    }

    /// Refuses a write that a crash could leave in a collection which the name has left.
    #[inline]
    pub fn check_settled(&self, name: &CollectionName) -> Result<()> {
        if self.has_unsettled() && lock(&self.unsettled).contains(name) {
            let why = format!("a change to the name {name} has failed, and is not settled yet");
            return Err(ErrorCode::Unavailable.with(why));
        }
        Ok(())
    }

    pub(super) fn unsettle(&self, name: &CollectionName) {
        lock(&self.unsettled).insert(name.clone());
        self.has_unsettled.store(true, Relaxed);
    }

    /// The root on disk is as the directory has it.
    pub(super) fn settle(&self) {
        lock(&self.unsettled).clear();
        self.has_unsettled.store(false, Relaxed);
    }

    pub fn note_unattended(&self, name: &CollectionName) {
        lock(&self.unattended).insert(name.clone());
    }

    pub fn take_unattended(&self, core: usize) -> Vec<CollectionName> {
        let is_ours = |name: &CollectionName| self.core_of(name).is_none_or(|it| it == core);
        lock(&self.unattended)
            .extract_if(.., is_ours)
            .filter(|it| self.locate(it).is_ok())
            .collect()
    }

    /// Every collection on `core` that has files, with the name that has it.
    pub fn collections_on(&self, core: usize) -> BTreeMap<CollectionId, CollectionName> {
        let placements = lock(&self.placements);
        let here = placements.iter().filter(|(_, (_, place))| *place == core);
        here.flat_map(|(name, (alias, _))| {
            alias.ids().filter(|&id| alias.find_unopened(id).is_none()).map(|id| (id, name.clone()))
        })
        .collect()
    }

    /// The imports on `core` that were last begun or resumed before `limit`.
    pub fn imports_before(&self, core: usize, limit: Timestamp) -> Vec<CollectionInfo> {
        let stale = |(name, (alias, place)): (&CollectionName, &(Alias, usize))| {
            let id = alias.import.as_ref().filter(|it| *place == core && it.began < limit)?.id;
            Some(CollectionInfo { name: name.with_id(id), id })
        };
        lock(&self.placements).iter().filter_map(stale).collect()
    }

    /// The names on `core` whose erasures are not done.
    pub fn erasing_on(&self, core: usize) -> Vec<CollectionName> {
        let (placements, erased) = (lock(&self.placements), lock(&self.erased));
        let is_due = |name: &&CollectionName| {
            placements.get(*name).is_some_and(|it| it.1 == core && it.0.erasing_after.is_some())
        };
        erased.iter().filter(is_due).cloned().collect()
    }

    /// The collections that an erasure has left no file of, each with when the last was made.
    pub fn erased(&self) -> Vec<(CollectionId, Timestamp)> {
        let (placements, erased) = (lock(&self.placements), lock(&self.erased));
        let aliases = erased.iter().filter_map(|name| Some(&placements.get(name)?.0));
        aliases
            .flat_map(|alias| alias.ids().filter_map(|id| Some((id, alias.erased_at?))))
            .collect()
    }

    /// The branches of a name, and theirs in turn, each after its origin.
    pub fn branches_of(&self, name: &CollectionName) -> Vec<CollectionName> {
        let placements = lock(&self.placements);
        let Some(family) = placements.get(name).and_then(|it| it.0.family) else {
            return Vec::new();
        };
        let branches =
            placements.iter().filter(|(_, it)| it.0.ancestors.iter().any(|it| it.family == family));
        let mut branches = Vec::from_iter(branches);
        branches.sort_by_key(|(_, it)| it.0.ancestors.len());
        branches.into_iter().map(|it| it.0.clone()).collect()
    }

    /// A name keeps its core. A view goes to that of its source, and a branch to that of its origin.
    pub(super) fn place(&self, name: &CollectionName, alias: Alias) {
        let (mut placements, mut views) = (lock(&self.placements), lock(&self.views));
        let (before, core) = placements.remove(name).unzip();
        if let Some(view) = before.and_then(|alias| alias.view) {
            let siblings = views.entry(view.definition.source.clone()).or_default();
            if siblings.remove(name) && siblings.is_empty() {
                views.remove(&view.definition.source);
            }
        }
        self.renames.fetch_add(core.is_some().into(), Relaxed);
        match !alias.is_vacant() && alias.erasing_after.or(alias.erased_at).is_some() {
            true => lock(&self.erased).insert(name.clone()),
            false => lock(&self.erased).remove(name),
        };
        if alias.is_vacant() {
            return;
        }
        let source = alias.view.as_ref().map(|view| &view.definition.source);
        source.iter().for_each(|&it| _ = views.entry(it.clone()).or_default().insert(name.clone()));
        let core = core.or_else(|| Some(placements.get(source?)?.1));
        let core_of = |it: &Ancestor| {
            placements.get(&it.name).filter(|found| found.0.family == Some(it.family))
        };
        let core = core.or_else(|| Some(alias.ancestors.iter().rev().find_map(core_of)?.1));
        let core = core.unwrap_or_else(|| self.placed.fetch_add(1, Relaxed) % self.cores);
        placements.insert(name.clone(), (alias, core));
    }

    /// Brings those names into line with a root that has been read.
    pub(super) fn place_anew(&self, root: &Root, names: BTreeSet<&CollectionName>) {
        let source = |alias: &Alias| alias.view.as_ref().map(|view| view.definition.source.clone());
        let stays = |name: &CollectionName| {
            let (old, new) = (self.alias(name), root.get(name));
            new.is_some_and(|new| old.is_some_and(|old| source(&old) == source(new)))
        };
        for name in names.iter().filter(|name| !stays(name)) {
            self.place(name, Alias::default());
        }
        let found = names.into_iter().filter_map(|name| Some((name, root.get(name)?)));
        let (views, mut others): (Vec<_>, Vec<_>) = found.partition(|it| it.1.view.is_some());
        others.sort_by_key(|it| it.1.ancestors.len());
        others.into_iter().chain(views).for_each(|(name, alias)| self.place(name, alias.clone()));
    }
}
