//! Commits the edits that wait for the root in one swap, so that groups grow with the load.
//!
//! Each edit is judged against the names as they stood before its group, in which no two change one
//! name. All of them are in flight together, so any order among them is a true one.

use esker_io::Env;
use esker_model::{CollectionInfo, CollectionName, ErrorCode, Result};
use tokio::sync::oneshot::error::TryRecvError;

use super::{
    directory::Placement,
    edits::{Edit, Edited},
    registrar::Registrar,
    state::Host,
};
use crate::catalog::{Alias, Registration};

type Changes = Vec<(CollectionName, Alias)>;

impl Host {
    /// The caller must not hold a [`Registrar`]. After `outcome-unknown`, what the edit would drop is
    /// gone from this process too: a write to it could be acknowledged and then lost.
    pub(crate) async fn edit_names(&self, env: &impl Env, edit: Edit) -> Edited {
        let mut answer = self.edits.push(edit);
        loop {
            let registrar = Registrar::lock(self, env).await;
            match answer.try_recv() {
                Ok(edited) => return edited,
                Err(TryRecvError::Empty) => self.commit_group(registrar).await,
                Err(TryRecvError::Closed) => {
                    let lost = ErrorCode::OutcomeUnknown.with("the swap of the root was cut short");
                    return Edited { outcome: Err(lost), unnamed: Vec::new() };
                }
            }
            if let Ok(edited) = answer.try_recv() {
                return edited;
            }
        }
    }

    /// Fails if the name points to a collection.
    pub(crate) fn check_free(&self, name: &CollectionName) -> Result<Alias> {
        let alias = self.names.alias(name).unwrap_or_default();
        match alias.current {
            Some(_) => Err(ErrorCode::AlreadyExists.with(format!("collection {name} exists"))),
            None => Ok(alias),
        }
    }

    async fn commit_group(&self, mut registrar: Registrar<'_, impl Env>) {
        let (mut changes, mut members, mut deferred) = (Changes::new(), Vec::new(), Vec::new());
        for (edit, answer) in self.edits.take_group() {
            let is_changed = |name: &CollectionName| changes.iter().any(|it| it.0 == *name);
            match self.plan(&edit) {
                Err(error) => _ = answer.send(Edited { outcome: Err(error), unnamed: Vec::new() }),
                Ok(own) if own.iter().any(|it| is_changed(&it.0)) => deferred.push((edit, answer)),
                Ok(own) => {
                    let before =
                        |name: &CollectionName| Some((name.clone(), self.names.alias(name)?));
                    let before: Changes = own.iter().filter_map(|it| before(&it.0)).collect();
                    members.push((answer, before));
                    changes.extend(own);
                }
            }
        }
        self.edits.put_back(deferred);
        if members.is_empty() {
            return;
        }
        let outcome = registrar.change_all(changes).await;
        for (answer, before) in members {
            let mut unnamed = Vec::new();
            for (name, before) in before {
                let after = self.names.alias(&name).unwrap_or_default();
                unnamed.extend(before.ids().filter(|&id| !after.holds(id)));
            }
            let _ = answer.send(Edited { outcome: outcome.clone(), unnamed });
        }
    }

    fn plan(&self, edit: &Edit) -> Result<Changes> {
        self.check_writer()?;
        match edit {
            Edit::Create(CollectionInfo { name, id }, unopened) => {
                let mut next = self.check_free(name)?.pointing_to(*id);
                next.unopened.extend(unopened.as_deref().cloned());
                Ok(vec![(name.clone(), next)])
            }
            Edit::Open(info) => {
                self.names.check_exists(info)?;
                let mut next = self.names.alias(&info.name).unwrap_or_default();
                next.unopened.retain(|it| it.id != info.id);
                Ok(vec![(info.name.alias(), next)])
            }
            Edit::Drop(Placement { info, core }) => {
                // A rebuild may have replaced the collection behind a view's name meanwhile.
                let view = self.names.view(&info.name).and(self.locate(&info.name).ok());
                let view = view.filter(|it| it.core == *core);
                self.plan_drop(view.as_ref().map_or(info, |it| &it.info))
            }
        }
    }

    fn plan_drop(&self, info: &CollectionInfo) -> Result<Changes> {
        let names = &self.names;
        names.check_exists(info)?;
        let alias = names.alias(&info.name).unwrap_or_default();
        let next = info.name.physical_id().map(|id| alias.without(id)).unwrap_or_default();
        self.check_droppable(&info.name, &alias, &next)?;
        let mut changes = Vec::new();
        for (name, mut view) in names.views_of(&info.name.alias()) {
            if view.kept.extract_if(.., |kept| !next.holds(kept.source)).count() > 0 {
                let alias = Alias { view: Some(view), ..names.alias(&name).unwrap_or_default() };
                changes.push((name, alias));
            }
        }
        changes.push((info.name.alias(), next));
        Ok(changes)
    }

    fn check_droppable(&self, name: &CollectionName, alias: &Alias, next: &Alias) -> Result<()> {
        let views = self.names.views_of(&name.alias());
        let is_needed = |view: &Registration| {
            next.current.is_some()
                && name
                    .physical_id()
                    .is_some_and(|id| view.has_yet_to_record(id) || view.has_set_aside(id))
        };
        if let Some((history, _)) = views.iter().find(|(_, view)| is_needed(view)) {
            let why = format!("view {history} has yet to record the last revisions of {name}");
            return Err(ErrorCode::NotReady.with(why));
        }
        let views: Vec<_> = views.iter().map(|(view, _)| view.as_str()).collect();
        let problem = match &alias.view {
            Some(_) if name.physical_id().is_some() => return alias.refuse_view(name),
            Some(_) if self.config.views.contains_key(name) => {
                format!(
                    "view {name} is declared in the daemon's settings; take it out of them first"
                )
            }
            None if next.current.is_none() && !views.is_empty() => {
                format!("{name} has views, which must be dropped first: {}", views.join(", "))
            }
            _ => return Ok(()),
        };
        Err(ErrorCode::InvalidArgument.with(problem))
    }
}
