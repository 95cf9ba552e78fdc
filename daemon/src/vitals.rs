//! Whether the cores make progress, and the figures that they give when asked.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use esker_model::{Activity, CollectionGauges};

/// How often each core shows that it is alive.
pub const PULSE: Duration = Duration::from_millis(250);
/// A core that has not done so for this long has stalled.
const STALL: Duration = Duration::from_secs(5);

pub struct Vitals {
    cores: Vec<CoreVitals>,
    pub reload_failed: AtomicBool,
    pub disk_bytes: AtomicU64,
    pub disk_free_bytes: AtomicU64,
}

#[derive(Default)]
struct CoreVitals {
    /// When it last had a turn, and how many collections it was opening then.
    pulse: Mutex<Option<(Instant, usize)>>,
    is_asked: AtomicBool,
    figures: Mutex<CoreFigures>,
}

#[derive(Default)]
pub struct CoreFigures {
    pub activity: Activity,
    pub collections: BTreeMap<String, CollectionGauges>,
}

impl Vitals {
    pub fn new(cores: usize) -> Self {
        Self {
            cores: (0..cores).map(|_| CoreVitals::default()).collect(),
            reload_failed: false.into(),
            disk_bytes: 0.into(),
            disk_free_bytes: 0.into(),
        }
    }

    pub fn beat(&self, core: usize, opening: usize) {
        *lock(&self.cores[core].pulse) = Some((Instant::now(), opening));
    }

    /// Notes that a core's figures are wanted. False if they already were.
    pub fn ask(&self, core: usize) -> bool {
        !self.cores[core].is_asked.swap(true, SeqCst)
    }

    pub fn have_all_answered(&self) -> bool {
        !self.cores.iter().any(|core| core.is_asked.load(SeqCst))
    }

    /// What each core last published.
    pub fn figures(&self) -> impl Iterator<Item = MutexGuard<'_, CoreFigures>> {
        self.cores.iter().map(|core| lock(&core.figures))
    }

    pub fn publish(&self, core: usize, figures: CoreFigures) {
        *lock(&self.cores[core].figures) = figures;
        self.cores[core].is_asked.store(false, SeqCst);
    }

    fn pulses(&self) -> impl Iterator<Item = Option<(Instant, usize)>> {
        self.cores.iter().map(|core| *lock(&core.pulse))
    }

    pub fn have_all_started(&self) -> bool {
        self.pulses().all(|pulse| pulse.is_some())
    }

    pub fn have_all_moved_since(&self, moment: Instant) -> bool {
        self.pulses().all(|pulse| pulse.is_some_and(|(at, _)| at >= moment))
    }

    pub fn stalled_cores(&self) -> usize {
        self.pulses().flatten().filter(|(at, _)| at.elapsed() >= STALL).count()
    }

    /// How many collections are being read from disk, their WAL included.
    pub fn recovering(&self) -> usize {
        self.pulses().flatten().map(|(_, opening)| opening).sum()
    }
}

/// What these locks guard is only ever replaced whole.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
