//! A deterministic world: tasks, clocks and a faulty disk, all driven by one seed.
//!
//! A [`World`] is the machine, and outlives the [`Process`]es that run on it.

mod directory;
mod env;
mod faults;
mod file;
mod objects;
mod operation;
mod pages;
mod process;
mod scheduler;
mod store;
mod volume;

use std::{
    cell::{Cell, RefCell},
    hash::Hash,
    ops::Deref,
    path::{Path, PathBuf},
    rc::{Rc, Weak},
    sync::{Arc, Mutex},
    time::Duration,
};

use esker_io::{Lane, Signal};
use esker_model::Timestamp;
use fastrand::Rng;
use xxhash_rust::xxh3::Xxh3Default;

use self::{
    directory::Node,
    pages::PageCache,
    scheduler::{Alive, Scheduler},
    volume::Volume,
};
pub use self::{
    faults::{Access, Call, Failure, Faults},
    file::SECTOR_BYTES,
    process::Process,
    store::LATEST_ARRIVAL_MILLIS,
};
use crate::Tally;

/// What the wall clock shows at first: the start of 2030.
const FIRST_MOMENT: Timestamp = Timestamp(1_893_456_000_000_000_000);

type Matcher = Box<dyn FnMut(&Access) -> bool>;

/// Owns a [`Machine`], and ends its processes when dropped: their tasks keep it alive.
pub struct World(Rc<Machine>);

impl World {
    /// A machine with an empty disk and no faults.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self(Rc::new_cyclic(|this| Machine {
            this: this.clone(),
            objects: Arc::default(),
            scheduler: Scheduler::new(rng.fork()),
            pages: Arc::new(Mutex::new(PageCache::new(rng.fork()))),
            rng: RefCell::new(rng),
            volume: RefCell::default(),
            processes: RefCell::default(),
            wall_at_start: Cell::new(FIRST_MOMENT),
            faults: Cell::new(Faults::NONE),
            lie: Cell::default(),
            traps: RefCell::default(),
            holds: RefCell::default(),
            stalled_lanes: RefCell::default(),
            panic_trap: RefCell::default(),
            released: Signal::default(),
            steps_to_crash: Cell::default(),
            journal: RefCell::default(),
            trace: RefCell::default(),
            tally: Tally::default(),
        }))
    }

    /// Another world with the same files, objects and time.
    pub fn copy(&self) -> Self {
        let copy = Self::new(self.trace());
        copy.wall_at_start.set(self.now());
        copy.objects().by_url = self.objects().by_url.clone();
        for (path, node) in self.volume.borrow().tree(Path::new("/")).into_iter().skip(1) {
            match node {
                Node::File(file) => copy.write(path, file.borrow().bytes()),
                Node::Directory(_) => copy.volume.borrow_mut().plant_dir(&path).unwrap(),
            }
        }
        copy
    }
}

impl Deref for World {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.0
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // A destructor that panics in turn would abort, and hide the first message.
        if !std::thread::panicking() {
            self.halt();
            self.scheduler.reap(|_| true);
        }
    }
}

/// The controls of a world.
pub struct Machine {
    this: Weak<Self>,
    objects: Arc<Mutex<objects::Objects>>,
    scheduler: Scheduler,
    pages: Arc<Mutex<PageCache>>,
    rng: RefCell<Rng>,
    volume: RefCell<Volume>,
    processes: RefCell<Vec<Alive>>,
    wall_at_start: Cell<Timestamp>,
    faults: Cell<Faults>,
    lie: Cell<Option<Call>>,
    traps: RefCell<Vec<(Matcher, Failure)>>,
    holds: RefCell<Vec<Matcher>>,
    stalled_lanes: RefCell<Vec<Lane>>,
    panic_trap: RefCell<Option<PanicTrap>>,
    released: Signal,
    steps_to_crash: Cell<Option<u64>>,
    journal: RefCell<Vec<Access>>,
    trace: RefCell<Xxh3Default>,
    tally: Tally,
}

/// Processes and crashes.
impl Machine {
    /// Ends every process where it stands. The cache stays, and nothing becomes durable. Requests
    /// that are late stay on their way.
    pub fn kill(&self) {
        self.halt();
        self.scheduler.reap(|alive| !alive.get());
    }

    pub fn is_running(&self) -> bool {
        self.processes.borrow().iter().any(|alive| alive.get())
    }

    pub fn cut_power(&self) {
        self.kill();
        self.volume.borrow_mut().lose_power(&mut self.rng.borrow_mut(), &self.tally);
    }

    /// Ends every process once the disk has taken this many more steps. An operation has one step
    /// for each state in which a crash can find it.
    pub fn crash_after(&self, steps: u64) {
        self.steps_to_crash.set(Some(steps));
    }

    fn halt(&self) {
        self.steps_to_crash.set(None);
        self.processes.take().iter().for_each(|alive| alive.set(false));
    }
}

type PanicTrap = Box<dyn FnMut(Lane) -> bool>;

struct PlannedPanic;

/// Faults.
impl Machine {
    pub fn set_faults(&self, faults: Faults) {
        self.faults.set(faults);
        self.pages.lock().unwrap().faults = faults;
    }

    /// From now on `WriteLog`, `SyncFile` or `SyncDir` reports success and makes nothing durable.
    /// No store survives that, so it shows whether a check can fail.
    pub fn lie_about(&self, call: Call) {
        self.lie.set(Some(call));
    }

    fn is_honest_about(&self, call: Call) -> bool {
        self.lie.get() != Some(call)
    }

    /// Fails the next operation that `matches`.
    pub fn fail_next(&self, failure: Failure, matches: impl FnMut(&Access) -> bool + 'static) {
        self.traps.borrow_mut().push((Box::new(matches), failure));
    }

    /// Makes the next job panic whose lane `matches`. The engine may survive no other panic.
    pub fn panic_next(&self, matches: impl FnMut(Lane) -> bool + 'static) {
        self.panic_trap.replace(Some(Box::new(matches)));
    }

    /// In the task that waited for the job, as the real helpers do it.
    fn spring_panic(&self, lane: Lane) {
        if self.panic_trap.borrow_mut().take_if(|matches| matches(lane)).is_some() {
            std::panic::resume_unwind(Box::new(PlannedPanic));
        }
    }

    /// Keeps operations that match from starting, until [`release`](Self::release).
    pub fn hold(&self, matches: impl FnMut(&Access) -> bool + 'static) {
        self.holds.borrow_mut().push(Box::new(matches));
    }

    /// Keeps a lane's jobs from starting, until [`release`](Self::release).
    pub fn stall(&self, lane: Lane) {
        self.stalled_lanes.borrow_mut().push(lane);
    }

    pub fn release(&self) {
        self.holds.take();
        self.stalled_lanes.take();
        self.released.notify();
    }

    pub fn evict_pages(&self) {
        self.pages.lock().unwrap().evict();
    }

    pub fn set_capacity(&self, bytes: u64) {
        self.volume.borrow_mut().capacity_bytes = bytes;
    }

    pub fn now(&self) -> Timestamp {
        self.wall_at_start.get().saturating_add(self.scheduler.now())
    }

    pub fn set_clock_forward(&self, span: Duration) {
        self.wall_at_start.set(self.wall_at_start.get().saturating_add(span));
    }

    pub fn set_clock_back(&self, span: Duration) {
        self.wall_at_start.set(self.wall_at_start.get().saturating_sub(span));
    }
}

/// The disk, from outside. A path that is not there is a panic.
impl Machine {
    /// Every file whose path contains `part_of_path`, sorted.
    pub fn files(&self, part_of_path: &str) -> Vec<PathBuf> {
        let tree = self.volume.borrow().tree(Path::new("/")).into_iter();
        let mut files: Vec<_> =
            tree.filter_map(|(path, node)| matches!(node, Node::File(_)).then_some(path)).collect();
        files.retain(|path| path.to_string_lossy().contains(part_of_path));
        files.sort();
        files
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Vec<u8> {
        self.volume.borrow().file(path.as_ref()).unwrap().borrow().bytes().to_vec()
    }

    /// Creates or replaces a file, durably. What is open or mapped keeps the old contents.
    pub fn write(&self, path: impl AsRef<Path>, bytes: impl Into<Vec<u8>>) {
        self.volume.borrow_mut().plant(path.as_ref(), Some(bytes.into())).unwrap();
    }

    pub fn make_dir(&self, path: impl AsRef<Path>) {
        self.volume.borrow_mut().plant_dir(path.as_ref()).unwrap();
    }

    /// Flips bytes, truncates, or does whatever else `change` does.
    pub fn edit(&self, path: impl AsRef<Path>, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.read(&path);
        change(&mut bytes);
        self.write(path, bytes);
    }

    pub fn delete(&self, path: impl AsRef<Path>) {
        self.volume.borrow_mut().plant(path.as_ref(), None).unwrap();
    }

    pub fn used_bytes(&self) -> u64 {
        self.volume.borrow_mut().used_bytes()
    }

    /// How many descriptors and mappings there are.
    pub fn handles(&self) -> usize {
        self.volume.borrow_mut().handles()
    }
}

/// What happened.
impl Machine {
    /// The operations started since the last call, then the mapped ranges looked at.
    pub fn take_journal(&self) -> Vec<Access> {
        let touched = std::mem::take(&mut self.pages.lock().unwrap().touched);
        let mut journal = self.journal.take();
        journal.extend(touched.into_iter().map(|(path, range)| Access {
            call: Call::Touch,
            path: PathBuf::clone(&path),
            range,
        }));
        journal
    }

    /// Adds `event`, and the time, to the trace.
    pub fn record(&self, event: impl Hash) {
        (self.scheduler.now(), event).hash(&mut *self.trace.borrow_mut());
    }

    /// A hash of every operation, every byte written, and their times.
    pub fn trace(&self) -> u64 {
        self.trace.borrow().digest()
    }

    pub fn tally(&self) -> &Tally {
        self.tally.add("cold page", std::mem::take(&mut self.pages.lock().unwrap().misses));
        &self.tally
    }
}
