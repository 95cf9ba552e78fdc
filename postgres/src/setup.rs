//! Brings a group to where it can be followed: checked, created, locked, recorded and published.

use std::{thread, time::Duration};

use esker_client::{Clock, ErrorCode, KeyRange, Read, Result, blocking::Load};
use esker_json::invalid;
use esker_model::SyncSource;

use crate::{
    group::{Group, Member},
    request::{Reporter, Request, Stage},
    source::{self, Publication, Slot, SlotState, Table},
    wire::{Connection, Mode, Settings},
};

pub struct Setup {
    pub settings: Settings,
    /// It holds the slot's lock.
    pub control: Connection,
    pub members: Vec<(Member, Table)>,
    pub slot: Slot,
    pub has_slot: bool,
    pub publication: Publication,
}

impl Setup {
    /// `resyncs` allows whatever would otherwise lose documents, or leave a gap in them unnoticed.
    pub fn new(
        request: &Request,
        resyncs: bool,
        may_create: bool,
        reporter: &dyn Reporter,
    ) -> Result<Self> {
        let mut group = Group::load(request)?;
        let settings = group.settings(request)?;
        let mut control = settings.connect(Mode::Sql, &request.stop)?;
        if let Some(gone) = group.members.iter().find(|it| it.status.is_none() && !may_create) {
            return Err(
                ErrorCode::CollectionNotFound.with(format!("{} has been dropped", gone.name()))
            );
        }
        if group.members.iter().any(|it| it.status.is_none()) {
            create_missing(&mut group, &mut control, resyncs)?;
        }
        // Of two first runs, only one may choose a slot.
        for member in &mut group.members {
            source::lock(
                &mut control,
                &member.collection.status()?.id.to_string(),
                member.name().as_str(),
            )?;
        }
        let slot = Group::load(request)?.slot.unwrap_or_else(|| Slot::new(group.first()));
        let state = slot.lock(&mut control)?;
        let mut group = settled(request, reporter)?;
        group.slot = Some(slot.clone());
        let has_slot = state.as_ref().is_some_and(|it| !it.is_lost);
        if !resyncs {
            group.members.iter().try_for_each(|it| check_position(it, &slot, state.as_ref()))?;
        }
        if state.is_some() && !has_slot {
            slot.remove(&mut control)?;
        }
        let (publication, mut tables) = inspect(&mut group, &mut control, resyncs)?;
        let names = Vec::from_iter(group.members.iter().map(|it| it.name().clone()));
        for (member, table) in group.members.iter_mut().zip(&tables) {
            let (choice, id) = (member.choice()?, member.collection.status()?.id);
            member.record(Some(SyncSource {
                collection: id,
                from: settings.url(),
                table: table.name().to_owned(),
                columns: choice.columns,
                condition: choice.condition,
                slot: slot.name.clone(),
                peers: names.iter().filter(|name| *name != member.name()).cloned().collect(),
                shape: member.source().and_then(|it| it.shape.clone()),
            }))?;
        }
        let mends = publication.mends(&mut control, &Vec::from_iter(&tables))?;
        if !mends.is_empty() {
            control.execute(&mends.concat()).map_err(|error| error.context(mends.join(" ")))?;
            tables = inspect(&mut group, &mut control, resyncs)?.1;
        }
        let members = group.members.into_iter().zip(tables).collect();
        Ok(Self { settings, control, members, slot, has_slot, publication })
    }
}

/// The group, once nothing that an earlier run began is under way.
fn settled(request: &Request, reporter: &dyn Reporter) -> Result<Group> {
    for mut member in Group::load(request)?.members.into_iter().filter(|it| it.source().is_some()) {
        for load in member.status.iter().flat_map(|it| &it.loads) {
            // It may have been published or discarded just now. To abort an import is to drop it.
            let load = member.collection.resume_load(load.load).ok().filter(|it| !it.is_import());
            let _ = load.map(Load::abort);
        }
    }
    loop {
        let group = Group::load(request)?;
        if group.members.iter().flat_map(|it| &it.status).all(|it| it.schema_change.is_none()) {
            return Ok(group);
        }
        reporter.stage(Stage::Indexing);
        thread::sleep(Duration::from_millis(100));
    }
}

fn create_missing(group: &mut Group, control: &mut Connection, resyncs: bool) -> Result<()> {
    let tables = inspect(group, control, resyncs)?.1;
    for (member, table) in group.members.iter_mut().zip(&tables).filter(|it| it.0.status.is_none())
    {
        let options = member.plan(control, table)?.options();
        match member.collection.create(options) {
            Err(error) if error.code() != ErrorCode::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// Describes the tables, and makes every check that does not concern the slot.
fn inspect(
    group: &mut Group,
    control: &mut Connection,
    resyncs: bool,
) -> Result<(Publication, Vec<Table>)> {
    let publication = Publication::find(control, group.slot.as_ref(), group.first())?;
    let describe = |member: &Member| member.describe(control, &publication.name);
    let tables: Vec<Table> = group.members.iter().map(describe).collect::<Result<_>>()?;
    for (member, table) in group.members.iter_mut().zip(&tables) {
        check_collection(member, table, resyncs)?;
    }
    let has_slot =
        group.slot.as_ref().map(|slot| slot.state(control)).transpose()?.flatten().is_some();
    source::preflight(
        control,
        &Vec::from_iter(&tables),
        &publication,
        &group.stem(),
        2 - u32::from(has_slot),
    )?;
    Ok((publication, tables))
}

fn check_collection(member: &mut Member, table: &Table, resyncs: bool) -> Result<()> {
    let (Some(status), name) = (&member.status, member.name().clone()) else { return Ok(()) };
    if status.view.is_some() || status.clock == Clock::Source {
        return Err(invalid(format!(
            "{name} is a view or has a source clock, so it cannot be synced"
        )));
    }
    let fault = match member.source().map(|it| (it.table.clone(), it.shape.is_some())) {
        _ if resyncs => return Ok(()),
        Some((other, true)) if other != table.name() => format!("{name} follows {other}"),
        None if member.collection.count(KeyRange::all(), Read::latest())?.count > 0 => {
            format!("{name} holds documents, and follows no table")
        }
        _ => return Ok(()),
    };
    Err(invalid(format!(
        "{fault}; --resync makes it equal to {}, and keeps its history",
        table.name()
    )))
}

fn check_position(member: &Member, slot: &Slot, state: Option<&SlotState>) -> Result<()> {
    let Some(lsn) = member.status.as_ref().and_then(|it| it.sync.as_ref()?.lsn) else {
        return Ok(());
    };
    let (name, slot) = (member.name(), &slot.name);
    let cause = match state {
        None => "this database does not have it".to_owned(),
        Some(it) if it.is_lost => "PostgreSQL has removed WAL that it needs".to_owned(),
        Some(SlotState { confirmed: Some(at), .. }) if *at > lsn => {
            format!("it is at {at}, and {name} only at {lsn}")
        }
        Some(it) if it.end < lsn => format!("the WAL ends at {}, and {name} is at {lsn}", it.end),
        Some(_) => return Ok(()),
    };
    Err(ErrorCode::SnapshotLost.with(format!(
        "the slot {slot} was lost: {cause}; --resync commits the difference from the table, \
         and keeps the history"
    )))
}
