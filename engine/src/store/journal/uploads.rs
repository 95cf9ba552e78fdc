//! Sends the journal's objects, and decides when.
//!
//! A lone commit is sent at once. Under load, the uploads that may be on their way are spread evenly
//! over a round trip, so a commit waits for a quarter of one on average, however many there are.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    mem,
    pin::pin,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use esker_io::Env;
use esker_model::{Error, ErrorCode};

use super::{
    DEPTH,
    objects::{Object, Objects},
    state::Journal,
};
use crate::{backoff::backoff, cas::superseded, lock::lock};

/// After an upload that has answered several groups, their clients have this part of a round trip
/// to come back. Otherwise the first of them would take the next upload alone.
const LINGER_PART: u32 = 8;
const MAX_LINGER: Duration = Duration::from_millis(10);
/// An upload is overdue after this long, and four round trips. Commits then go around it.
const OVERDUE: Duration = Duration::from_millis(500);

struct Uploader<E> {
    env: E,
    journal: Arc<Journal>,
    objects: Objects<E>,
    /// Told why the journal can take nothing any more.
    on_end: Box<dyn Fn(&Error)>,
    /// The objects that are stored while an earlier one is not.
    early: RefCell<BTreeSet<u64>>,
    /// A moving average.
    round_trip: Cell<Option<Duration>>,
    lingers_until: Cell<Duration>,
}

impl Journal {
    /// For one core of the writer. If that stops first, the others' commits go to their own logs.
    pub async fn upload<E: Env>(self: Arc<Self>, env: E, on_end: impl Fn(&Error) + 'static) {
        let uploader = Uploader {
            objects: Objects::new(&env, &self.store),
            on_end: Box::new(on_end),
            early: RefCell::default(),
            round_trip: None.into(),
            lingers_until: Duration::ZERO.into(),
            journal: self,
            env,
        };
        Rc::new(uploader).run().await;
    }
}

impl<E: Env> Uploader<E> {
    async fn run(self: Rc<Self>) {
        let (Self { env, journal, .. }, mut last_sent) = (&*self, Duration::ZERO);
        loop {
            match self.due(last_sent) {
                None => journal.work.notified().await,
                Some(due) if due > env.uptime() => {
                    _ = env.until(due, journal.work.notified()).await
                }
                Some(_) => {
                    let state = &mut *lock(&journal.state);
                    let (number, entries) = (state.next, mem::take(&mut state.waiting));
                    (state.next, state.waiting_bytes, last_sent) = (number + 1, 0, env.uptime());
                    env.spawn(Rc::clone(&self).send(Object {
                        number,
                        epoch: journal.epoch,
                        entries,
                    }));
                }
            }
        }
    }

    /// When to send the next object. `None` if there is nothing, or it must wait for an earlier one.
    fn due(&self, last_sent: Duration) -> Option<Duration> {
        let state = lock(&self.journal.state);
        let spacing = match state.next - state.stored {
            _ if state.waiting.is_empty() => return None,
            0 => Duration::ZERO,
            DEPTH.. => return None,
            _ => self.round_trip.get().unwrap_or_default() / DEPTH as u32,
        };
        Some(self.lingers_until.get().max(last_sent + spacing))
    }

    /// It is sent until it is there, since the objects after it count only then.
    async fn send(self: Rc<Self>, object: Object) {
        let (Self { env, journal, objects, .. }, number) = (&*self, object.number);
        let (bytes, began, is_failing) = (object.seal(), env.uptime(), Cell::new(false));
        let note_failing = || {
            lock(&journal.state).failing += usize::from(!is_failing.replace(true));
            journal.moved.notify_waiters();
        };
        let mut created = pin!(async {
            let mut failures = 0;
            loop {
                match objects.create(number, &bytes).await {
                    Ok(other) => return other,
                    Err(error) => tracing::debug!(%error, "cannot write the journal; will retry"),
                }
                lock(&journal.state).failed_at = Some(env.monotonic_clock());
                note_failing();
                failures += 1;
                env.sleep(backoff(failures)).await;
            }
        });
        let overdue = began + OVERDUE + 4 * self.round_trip.get().unwrap_or_default();
        let other = match env.until(overdue, &mut created).await {
            Some(other) => other,
            None => {
                note_failing();
                created.await
            }
        };
        if let Some(other) = other {
            let place = objects.locate(number);
            (self.on_end)(&match other.epoch > journal.epoch {
                true => superseded(&place, other.epoch, journal.epoch),
                false => ErrorCode::Io.with(format!("{place} exists, and is not what was sent")),
            });
            return note_failing();
        }

        // One long request must not change the pace by much.
        let took = env.uptime().min(overdue) - began;
        let round_trip =
            self.round_trip.get().map_or(took, |usual| (7 * usual + took.min(2 * usual)) / 8);
        self.round_trip.set(Some(round_trip));
        if object.entries.len() > 1 {
            self.lingers_until.set(env.uptime() + MAX_LINGER.min(round_trip / LINGER_PART));
        }
        let (mut state, mut early) = (lock(&journal.state), self.early.borrow_mut());
        early.insert(number);
        while early.remove(&state.stored) {
            state.stored += 1;
        }
        state.failing -= usize::from(is_failing.get());
        drop(state);
        journal.moved.notify_waiters();
        journal.work.notify_one();
    }
}
