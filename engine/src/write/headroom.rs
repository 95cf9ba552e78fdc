//! Makes the WAL's next segment ahead of need.

use std::{cell::Cell, rc::Rc};

use esker_io::{Env, wal::Segments};
use esker_model::Result;

use crate::instance::Context;

pub struct Headroom<E: Env> {
    context: Rc<Context<E>>,
    segments: Rc<Segments<E>>,
    is_making_room: Cell<bool>,
}

impl<E: Env> Headroom<E> {
    pub fn new(context: &Rc<Context<E>>, segments: &Rc<Segments<E>>) -> Rc<Self> {
        let (context, segments) = (Rc::clone(context), Rc::clone(segments));
        Rc::new(Self { context, segments, is_making_room: false.into() })
    }

    pub fn keep(self: &Rc<Self>) {
        self.segments.set_frugal(self.context.disk.is_tight());
        if self.segments.has_room(self.segments.headroom_bytes())
            || self.is_making_room.replace(true)
        {
            return;
        }
        let headroom = Rc::clone(self);
        self.context.spawn(async move {
            // A writer that runs out of room asks for itself, and hears of any error.
            let _ = headroom.make().await;
            headroom.is_making_room.set(false);
        });
    }

    /// Measures first, so that puts stop within a segment of others filling the disk.
    async fn make(&self) -> Result<()> {
        self.context.disk.measure().await?;
        self.segments.set_frugal(self.context.disk.is_tight());
        self.segments.make_room(self.segments.headroom_bytes()).await
    }
}
