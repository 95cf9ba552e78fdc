//! The collections that share a slot, each with what it has recorded and what the user asks of it.
//!
//! The slot moves on for all of them at once, so a run that names one takes the others along.

use esker_client::{
    CollectionName, CollectionOptions, CollectionStatus, ErrorCode, Options, Result,
    blocking::{Client, Collection},
};
use esker_json::invalid;
use esker_model::{Schema, SyncSource};

use crate::{
    layout::Layout,
    request::{Part, Request},
    source::{Choice, Slot, Table},
    wire::{Connection, Settings},
};

pub struct Group {
    /// Those that the request names come first.
    pub members: Vec<Member>,
    /// `None` if none has been synced.
    pub slot: Option<Slot>,
}

pub struct Member {
    pub part: Part,
    pub collection: Collection,
    /// `None` if the collection does not exist.
    pub status: Option<CollectionStatus>,
}

impl Group {
    pub fn load(request: &Request) -> Result<Self> {
        let load = |part: Part| Member::load(&request.options, part);
        let mut members: Vec<Member> =
            request.parts.iter().cloned().map(load).collect::<Result<_>>()?;
        let mut sources = members.iter().filter_map(Member::source);
        let Some(first) = sources.next().cloned() else { return Ok(Self { members, slot: None }) };
        if let Some(other) = sources.find(|it| it.slot != first.slot) {
            let slots = format!("{} and {}", first.slot, other.slot);
            return Err(invalid(format!(
                "the collections have the slots {slots}; sync them apart, or --drop one"
            )));
        }
        let peers = Vec::from_iter(
            members.iter().filter_map(Member::source).flat_map(|it| it.peers.clone()),
        );
        for name in peers {
            if members.iter().all(|member| *member.name() != name) {
                let peer = load(Part::new(name))?;
                members
                    .extend(peer.source().is_some_and(|it| it.slot == first.slot).then_some(peer));
            }
        }
        Ok(Self { members, slot: Some(Slot::named(&first.slot)?) })
    }

    pub fn settings(&self, request: &Request) -> Result<Settings> {
        let recorded = || self.members.iter().find_map(Member::source).map(|it| &it.from);
        let first = self.first();
        let unknown =
            || invalid(format!("{first} is not synced yet, so --from must name a database"));
        Settings::new(request.from.as_ref().or_else(recorded).ok_or_else(unknown)?)
    }

    pub fn first(&self) -> &CollectionName {
        self.members[0].name()
    }

    pub fn stem(&self) -> String {
        self.slot
            .as_ref()
            .map_or_else(|| Slot::stem_for(self.first()), |slot| slot.stem().to_owned())
    }
}

impl Member {
    fn load(options: &Options, part: Part) -> Result<Self> {
        let mut collection = Client::new(options.clone()).collection(part.collection.as_str())?;
        let status = match collection.status() {
            Err(error) if error.code() == ErrorCode::CollectionNotFound => None,
            status => Some(status?),
        };
        Ok(Self { part, collection, status })
    }

    pub fn name(&self) -> &CollectionName {
        &self.part.collection
    }

    pub fn source(&self) -> Option<&SyncSource> {
        Some(&self.status.as_ref()?.sync.as_ref()?.source)
    }

    pub fn choice(&self) -> Result<Choice> {
        let (Part { table, columns, condition, .. }, source) = (&self.part, self.source());
        let unknown =
            || invalid(format!("{} is not synced yet, so it needs a --table", self.name()));
        Ok(Choice {
            table: table.clone().or(source.map(|it| it.table.clone())).ok_or_else(unknown)?,
            columns: columns
                .clone()
                .or_else(|| source?.columns.clone())
                .filter(|names| *names != ["*"]),
            condition: condition
                .clone()
                .or_else(|| source?.condition.clone())
                .filter(|sql| sql != "true"),
        })
    }

    pub fn describe(&self, connection: &mut Connection, publication: &str) -> Result<Table> {
        let choice = self.choice()?;
        let table = Table::describe(connection, &choice, publication)?;
        // A column that was chosen before and has been dropped since is no mistake.
        let chosen_before = self.source().and_then(|it| it.columns.as_deref()).unwrap_or_default();
        let is_mistake = |name: &&String| {
            !chosen_before.contains(name) && table.columns.iter().all(|it| it.name != **name)
        };
        match choice.columns.iter().flatten().find(is_mistake) {
            Some(name) => Err(invalid(format!("{} has no column {name:?}", table.name()))),
            None => Ok(table),
        }
    }

    pub fn plan(&self, connection: &mut Connection, table: &Table) -> Result<Layout> {
        let last = self.source().and_then(|it| it.shape.as_ref());
        Layout::plan(connection, table, &self.part, self.status.as_ref().map(Schema::from), last)
    }

    pub fn record(&mut self, source: Option<SyncSource>) -> Result<()> {
        if self.source() != source.as_ref() {
            self.status = Some(self.collection.alter(CollectionOptions::default().sync(source))?);
        }
        Ok(())
    }
}
