//! Finds where the source's transactions begin and end, from the events alone and never from their
//! timing.
//!
//! A transaction ends at the table's next event that is not of it, or at its `END`. Heartbeats and
//! other tables' events prove nothing, since they travel in other topics and may overtake it. So
//! may an `END`, which is why it counts only if all the events that it tells of have come.

use super::{
    envelope::{Boundary, Status},
    tables::is_called,
};

/// How a message stands to the transaction that is open.
#[derive(Clone, Copy, Default)]
pub struct Bounds {
    pub ends_before: bool,
    pub ends_after: bool,
    pub leaves_open: Open,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Open {
    #[default]
    Nothing,
    /// A transaction that may have more events, or none.
    MayContinue,
    /// A transaction whose `BEGIN` or early `END` shows that more of it is due.
    Incomplete,
}

#[derive(Default)]
pub struct Transactions {
    open: Option<String>,
    events: u64,
    /// The one whose `BEGIN` has come, and whose `END` has not.
    begun: Option<String>,
    /// How many events the open one has in all, if its `END` has overtaken some.
    total: Option<u64>,
}

impl Transactions {
    /// An event that names no transaction is one by itself.
    pub fn event(&mut self, id: Option<String>) -> Bounds {
        let ends_before = id.is_none() || id != self.open;
        self.events = if ends_before { 1 } else { self.events + 1 };
        self.total.take_if(|_| ends_before);
        let is_last = self.total.take_if(|total| *total <= self.events).is_some();
        self.open = id.filter(|_| !is_last);
        Bounds { ends_before, ends_after: self.open.is_none(), ..self.other() }
    }

    pub fn boundary(&mut self, boundary: Boundary, table: Option<&str>) -> Bounds {
        if boundary.status == Status::Begin {
            self.begun = Some(boundary.id);
            return self.other();
        }
        let mut tallies = boundary.data_collections.iter().flatten();
        let own = tallies.find(|it| table.is_some_and(|name| is_called(name, &it.data_collection)));
        let total = own.map(|it| it.event_count).filter(|&total| total > self.events);
        if self.open.as_ref() == Some(&boundary.id) {
            self.total = total;
        }
        self.begun.take_if(|id| *id == boundary.id);
        let ends_after = self.open.take_if(|id| *id == boundary.id && total.is_none()).is_some();
        Bounds { ends_after, ..self.other() }
    }

    pub fn other(&self) -> Bounds {
        let leaves_open = match &self.open {
            None => Open::Nothing,
            open if *open == self.begun || self.total.is_some() => Open::Incomplete,
            Some(_) => Open::MayContinue,
        };
        Bounds { leaves_open, ..Bounds::default() }
    }
}
