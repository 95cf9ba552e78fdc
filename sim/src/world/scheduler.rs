//! Tasks and virtual time. Which runnable task goes next is the seed's choice.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    future::poll_fn,
    pin::{Pin, pin},
    rc::Rc,
    sync::{Arc, Mutex},
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use fastrand::Rng;

/// A run that takes this many turns is taken to hang.
const MAX_TURNS: u64 = 5_000_000;

/// Whether a process still runs. Its tasks end with it.
pub type Alive = Rc<Cell<bool>>;

type TaskId = u64;

struct Task {
    future: Pin<Box<dyn Future<Output = ()>>>,
    waker: Waker,
    alive: Alive,
}

struct Wakeup {
    task: TaskId,
    runnable: Arc<Mutex<Vec<TaskId>>>,
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        let mut runnable = self.runnable.lock().unwrap();
        if !runnable.contains(&self.task) {
            runnable.push(self.task);
        }
    }
}

pub struct Scheduler {
    rng: RefCell<Rng>,
    now: Cell<Duration>,
    last_id: Cell<u64>,
    tasks: RefCell<BTreeMap<TaskId, Task>>,
    runnable: Arc<Mutex<Vec<TaskId>>>,
    timers: RefCell<BTreeMap<(Duration, u64), Waker>>,
    /// The processes that are paused, each with the tasks that have been woken meanwhile.
    paused: RefCell<Vec<(Alive, Vec<Waker>)>>,
}

impl Scheduler {
    pub fn new(rng: Rng) -> Self {
        Self {
            rng: RefCell::new(rng),
            now: Cell::default(),
            last_id: Cell::default(),
            tasks: RefCell::default(),
            runnable: Arc::default(),
            timers: RefCell::default(),
            paused: RefCell::default(),
        }
    }

    pub fn now(&self) -> Duration {
        self.now.get()
    }

    pub fn spawn(&self, alive: &Alive, future: impl Future<Output = ()> + 'static) {
        if alive.get() {
            let (id, waker) = self.new_task();
            let task = Task { future: Box::pin(future), waker, alive: alive.clone() };
            self.tasks.borrow_mut().insert(id, task);
        }
    }

    pub fn pause(&self, alive: &Alive, is_paused: bool) {
        let mut paused = self.paused.borrow_mut();
        let woken = paused.extract_if(.., |it| Rc::ptr_eq(&it.0, alive)).flat_map(|it| it.1);
        woken.for_each(Waker::wake);
        paused.extend(is_paused.then(|| (alive.clone(), Vec::new())));
    }

    pub async fn sleep_until(&self, due: Duration) {
        let timer = Timer { scheduler: self, key: (due, self.next_id()) };
        poll_fn(|cx| {
            if self.now() >= due {
                return Poll::Ready(());
            }
            self.timers.borrow_mut().insert(timer.key, cx.waker().clone());
            Poll::Pending
        })
        .await;
    }

    /// Runs every task until `main` ends, or gives `None` if its process does first.
    pub fn run<T>(&self, alive: &Alive, main: impl Future<Output = T>) -> Option<T> {
        let mut main = pin!(main);
        let (main_id, waker) = self.new_task();
        for _ in 0..MAX_TURNS {
            if !alive.get() {
                return None;
            }
            let id = self.choose();
            if id != main_id {
                self.poll(id);
            } else if let Poll::Ready(output) = main.as_mut().poll(&mut Context::from_waker(&waker))
            {
                return Some(output);
            }
        }
        panic!("no end after {MAX_TURNS} turns and {:?}", self.now());
    }

    /// Drops the tasks that `ended` picks by their process. Destructors may use the scheduler.
    pub fn reap(&self, ended: impl Fn(&Alive) -> bool) {
        let tasks: Vec<_> =
            self.tasks.borrow_mut().extract_if(.., |_, task| ended(&task.alive)).collect();
        drop(tasks);
    }

    fn next_id(&self) -> u64 {
        self.last_id.set(self.last_id.get() + 1);
        self.last_id.get()
    }

    fn new_task(&self) -> (TaskId, Waker) {
        let task = self.next_id();
        let waker = Waker::from(Arc::new(Wakeup { task, runnable: self.runnable.clone() }));
        waker.wake_by_ref();
        (task, waker)
    }

    /// Every turn takes a little time, so that a task which only yields cannot stop the clock.
    fn choose(&self) -> TaskId {
        let mut rng = self.rng.borrow_mut();
        self.now.set(self.now() + Duration::from_nanos(rng.u64(..2000)));
        loop {
            let mut timers = self.timers.borrow_mut();
            while let Some(timer) = timers.first_entry().filter(|it| it.key().0 <= self.now()) {
                timer.remove().wake();
            }
            let mut runnable = self.runnable.lock().unwrap();
            if !runnable.is_empty() {
                let choice = rng.usize(..runnable.len());
                return runnable.swap_remove(choice);
            }
            drop(runnable);
            match timers.first_key_value() {
                Some((&(due, _), _)) if due < Duration::MAX => self.now.set(due),
                _ => panic!("deadlock: every task waits for another"),
            }
        }
    }

    fn poll(&self, id: TaskId) {
        let Some(mut task) = self.tasks.borrow_mut().remove(&id) else { return };
        if let Some(it) =
            self.paused.borrow_mut().iter_mut().find(|it| Rc::ptr_eq(&it.0, &task.alive))
        {
            it.1.push(task.waker.clone());
            self.tasks.borrow_mut().insert(id, task);
            return;
        }
        if task.alive.get()
            && task.future.as_mut().poll(&mut Context::from_waker(&task.waker)).is_pending()
        {
            self.tasks.borrow_mut().insert(id, task);
        }
    }
}

struct Timer<'a> {
    scheduler: &'a Scheduler,
    key: (Duration, u64),
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.scheduler.timers.borrow_mut().remove(&self.key);
    }
}
