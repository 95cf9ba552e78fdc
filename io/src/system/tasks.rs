//! Tasks whose wakers work on any thread.
//!
//! A glommio waker used from another thread would signal glommio's reactor, in which this core
//! never sleeps. So each future is kept here and polled with a waker of ours, by a shell that
//! glommio schedules. That also tells the driver exactly when nothing can run. glommio cannot
//! start without io_uring, so the portable back end has a plain queue in the place of the shells.

use std::{
    any::Any,
    cell::{Cell, RefCell},
    collections::VecDeque,
    convert::Infallible,
    future::poll_fn,
    io,
    os::fd::{AsFd, OwnedFd},
    panic::{self, AssertUnwindSafe},
    rc::Rc,
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicBool, Ordering, fence},
    },
    task::{Context, Poll, Wake, Waker},
};

use crossbeam::queue::SegQueue;
use futures_lite::future::{BoxedLocal, yield_now};
use rustix::event::{EventfdFlags, eventfd};
use slab::Slab;

use super::{backend::Reactor, company::Company, courtesy::Courtesy};

thread_local! {
    static CURRENT: Cell<Option<Rc<Tasks>>> = const { Cell::new(None) };
}

/// Of all cores, so that a helper can tell which sleep.
static MAILBOXES: Mutex<Vec<Weak<Mailbox>>> = Mutex::new(Vec::new());

pub fn sleeping_cores() -> usize {
    let all = MAILBOXES.lock().unwrap_or_else(PoisonError::into_inner);
    all.iter().filter_map(Weak::upgrade).filter(|it| it.asleep.load(Ordering::Relaxed)).count()
}

/// Why a core stops.
pub enum Exit {
    Finished,
    Failed(io::Error),
    Panicked(Box<dyn Any + Send>),
}

pub struct Tasks {
    /// Never borrowed while a future is polled or dropped.
    slots: RefCell<Slab<Slot>>,
    /// How many slots have `runnable` set.
    runnable: Cell<usize>,
    /// The runnable slots in their order, unless glommio keeps that.
    queue: Option<RefCell<VecDeque<usize>>>,
    mailbox: Arc<Mailbox>,
    pub company: Rc<Company>,
    pub courtesy: Courtesy,
    exit: Cell<Option<Exit>>,
    closed: Cell<bool>,
}

struct Slot {
    /// With its waker. Absent while it is polled.
    future: Option<(BoxedLocal<()>, Waker)>,
    /// Absent until the shell first runs.
    shell: Option<Waker>,
    runnable: bool,
}

/// Wake-ups from other threads. A task is in the queue at most once.
struct Mailbox {
    woken: SegQueue<Arc<TaskWaker>>,
    asleep: AtomicBool,
    doorbell: OwnedFd,
}

/// One that outlives its task wakes whichever has the slot next, which is harmless.
struct TaskWaker {
    slot: usize,
    queued: AtomicBool,
    mailbox: Arc<Mailbox>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mailbox = &self.mailbox;
        if let Some(tasks) = Tasks::current()
            && Arc::ptr_eq(&tasks.mailbox, mailbox)
        {
            tasks.wake(self.slot);
        } else if !self.queued.swap(true, Ordering::AcqRel) {
            mailbox.woken.push(self.clone());
            // Pairs with the fence in `sleep_in`: it sees our entry, or we see that it sleeps.
            fence(Ordering::SeqCst);
            if mailbox.asleep.swap(false, Ordering::Relaxed) {
                // It can fail only with a full counter, which rings the bell as well.
                _ = rustix::io::write(&mailbox.doorbell, &1u64.to_ne_bytes());
            }
        }
    }
}

impl Tasks {
    pub fn new(reactor: &Reactor) -> io::Result<Self> {
        let doorbell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let mailbox = Mailbox { woken: SegQueue::new(), asleep: AtomicBool::new(false), doorbell };
        let mailbox = Arc::new(mailbox);
        let mut all = MAILBOXES.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|it| it.strong_count() > 0);
        all.push(Arc::downgrade(&mailbox));
        Ok(Self {
            slots: RefCell::default(),
            runnable: Cell::new(0),
            queue: matches!(reactor, Reactor::Portable(_)).then(RefCell::default),
            mailbox,
            company: Rc::default(),
            courtesy: Courtesy::new(),
            exit: Cell::new(None),
            closed: Cell::new(false),
        })
    }

    /// The tasks of this thread, if it is a core.
    #[inline]
    pub fn current() -> Option<Rc<Self>> {
        let peek = |current: &Cell<Option<Rc<Self>>>| {
            let tasks = current.take();
            current.set(tasks.clone());
            tasks
        };
        CURRENT.try_with(peek).ok().flatten()
    }

    /// Makes these the calling thread's tasks, until it calls [`Self::leave`].
    pub fn enter(self: &Rc<Self>) {
        CURRENT.set(Some(self.clone()));
    }

    pub fn leave(&self) {
        CURRENT.set(None);
    }

    pub fn spawn(self: &Rc<Self>, future: impl Future<Output = ()> + 'static) {
        if self.closed.get() {
            return;
        }
        let (slot, mailbox) = (self.slots.borrow().vacant_key(), self.mailbox.clone());
        let waker = Arc::new(TaskWaker { slot, queued: AtomicBool::new(false), mailbox }).into();
        let future = Some((Box::pin(future) as BoxedLocal<()>, waker));
        self.slots.borrow_mut().insert(Slot { future, shell: None, runnable: true });
        self.runnable.update(|count| count + 1);
        if let Some(queue) = &self.queue {
            return queue.borrow_mut().push_back(slot);
        }
        let tasks = self.clone();
        glommio::spawn_local(poll_fn(move |shell| tasks.poll(slot, Some(shell.waker())))).detach();
    }

    /// Lets each task that can run now do so once.
    pub async fn run_round(&self) {
        let Some(queue) = &self.queue else { return yield_now().await };
        let runnable = queue.borrow().len();
        for slot in (0..runnable).map_while(|_| queue.borrow_mut().pop_front()) {
            // A task that woke itself and then ended has left its slot in the queue.
            if self.slots.borrow().get(slot).is_some_and(|slot| slot.runnable) {
                _ = self.poll(slot, None);
            }
        }
    }

    fn poll(&self, index: usize, shell: Option<&Waker>) -> Poll<()> {
        let mut slots = self.slots.borrow_mut();
        let Some(slot) = slots.get_mut(index) else { return Poll::Ready(()) };
        if let (None, Some(shell)) = (&slot.shell, shell) {
            // glommio makes this first poll inside `spawn`, where the future must not run.
            slot.shell.insert(shell.clone()).wake_by_ref();
            return Poll::Pending;
        }
        self.set_runnable(slot, false);
        let (mut future, waker) = slot.future.take().expect("a task does not poll itself");
        drop(slots);
        self.courtesy.now_and_then();

        let step = AssertUnwindSafe(move || {
            let is_pending = future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending();
            is_pending.then_some((future, waker))
        });
        let unfinished = panic::catch_unwind(step).unwrap_or_else(|why| {
            self.stop(Exit::Panicked(why));
            None
        });

        let mut slots = self.slots.borrow_mut();
        if unfinished.is_some() {
            slots[index].future = unfinished;
            return Poll::Pending;
        }
        self.set_runnable(&mut slots.remove(index), false);
        Poll::Ready(())
    }

    fn wake(&self, index: usize) {
        if let Some(slot) = self.slots.borrow_mut().get_mut(index)
            && !slot.runnable
        {
            self.set_runnable(slot, true);
            match &self.queue {
                Some(queue) => queue.borrow_mut().push_back(index),
                None => slot.shell.iter().for_each(Waker::wake_by_ref),
            }
        }
    }

    fn set_runnable(&self, slot: &mut Slot, runnable: bool) {
        self.runnable.update(|count| count + usize::from(runnable) - usize::from(slot.runnable));
        slot.runnable = runnable;
    }

    pub fn any_runnable(&self) -> bool {
        self.runnable.get() > 0
    }

    /// Passes on the wake-ups of other threads.
    pub fn collect_mail(&self) {
        let woken = &self.mailbox.woken;
        for task in (0..woken.len()).map_while(|_| woken.pop()) {
            // A swap, to acquire what was written by a waker that found the task queued.
            task.queued.swap(false, Ordering::AcqRel);
            self.wake(task.slot);
            // It may bring another core's request.
            self.company.forget();
        }
    }

    /// Calls `wait` unless mail has come. Mail that comes meanwhile rings the doorbell.
    pub fn sleep_in(&self, wait: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.mailbox.asleep.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        let outcome = if self.mailbox.woken.is_empty() { wait() } else { Ok(()) };
        self.mailbox.asleep.store(false, Ordering::Relaxed);
        outcome
    }

    /// Keeps the reactor listening for the doorbell.
    pub async fn answer_doorbell(&self, reactor: &Reactor) -> io::Result<Infallible> {
        loop {
            reactor.readable(self.mailbox.doorbell.as_fd()).await?;
            // It can fail only with an empty counter, which is the aim.
            _ = rustix::io::read(&self.mailbox.doorbell, &mut [0; 8]);
        }
    }

    /// Asks the driver to stop. A fault outranks a clean finish, and the first fault the rest.
    pub fn stop(&self, why: Exit) {
        let fault = self.exit.take().filter(|earlier| !matches!(earlier, Exit::Finished));
        self.exit.set(fault.or(Some(why)));
    }

    pub fn take_exit(&self) -> Option<Exit> {
        self.exit.take()
    }

    /// Drops every future, and lets the shells end.
    pub fn drop_all(&self) {
        self.closed.set(true);
        for (_, slot) in self.slots.take() {
            slot.shell.into_iter().for_each(Waker::wake);
        }
        self.collect_mail();
    }
}
