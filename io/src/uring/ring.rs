//! A core's io_uring.
//!
//! The ring holds a reference to each [`Operation`] until its last completion, and the operation
//! owns whatever the kernel uses. So a future or a stream can be dropped at any moment.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    future::poll_fn,
    io, mem,
    os::fd::{AsRawFd, BorrowedFd},
    rc::Rc,
    task::{Poll, Waker},
    time::Duration,
};

use io_uring::{
    EnterFlags, IoUring, cqueue, opcode, squeue,
    types::{Fd, SubmitArgs, Timespec},
};
use rustix::thread::CpuSet;
use slab::Slab;

use super::buffers::ReceiveBuffers;
use crate::sched;

const SUBMISSION_ENTRIES: u32 = 256;
const COMPLETION_ENTRIES: u32 = 2048;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// Marks an entry whose completion nobody wants.
const UNTRACKED: u64 = u64::MAX;

pub trait Operation {
    /// Takes one completion. After the last, the operation's ticket is void.
    fn complete(self: Rc<Self>, ring: &Ring, result: io::Result<usize>, flags: u32);
}

/// Names an operation in flight.
#[derive(Clone, Copy)]
pub struct Ticket(usize);

pub struct Ring {
    // Declared before the buffers, which must outlive it.
    uring: RefCell<IoUring>,
    pub buffers: ReceiveBuffers,
    /// Entries not yet handed to the kernel. Their order is kept, so a cancellation never meets a
    /// later holder of its ticket.
    queued: RefCell<VecDeque<squeue::Entry>>,
    in_flight: RefCell<Slab<Rc<dyn Operation>>>,
}

impl Ring {
    pub fn new(worker_cpus: &CpuSet) -> io::Result<Self> {
        let buffers = ReceiveBuffers::new()?;
        let uring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .setup_submit_all()
            .setup_cqsize(COMPLETION_ENTRIES)
            .build(SUBMISSION_ENTRIES)?;
        // SAFETY: both go into one value, which drops the ring first.
        unsafe { buffers.register(&uring.submitter())? };
        // The kernel's workers would otherwise leave the cpus that the daemon was given.
        uring.submitter().register_iowq_aff(&sched::to_libc(worker_cpus))?;
        Ok(Self {
            uring: RefCell::new(uring),
            buffers,
            queued: RefCell::default(),
            in_flight: RefCell::default(),
        })
    }

    /// Queues `entry` for the driver's next turn.
    ///
    /// # Safety
    ///
    /// `operation` must keep alive, and leave alone until its last completion, all memory that
    /// `entry` points to, and keep open a descriptor that it reads or writes.
    pub unsafe fn start(&self, entry: squeue::Entry, operation: Rc<dyn Operation>) -> Ticket {
        let index = self.in_flight.borrow_mut().insert(operation);
        self.queued.borrow_mut().push_back(entry.user_data(index as u64));
        Ticket(index)
    }

    /// Asks for an early end. The operation still gets its last completion.
    pub fn cancel(&self, ticket: Ticket) {
        let entry = opcode::AsyncCancel::new(ticket.0 as u64).build().user_data(UNTRACKED);
        self.queued.borrow_mut().push_back(entry);
    }

    /// Runs an entry that completes once, and gives `held` back.
    ///
    /// # Safety
    ///
    /// As for [`start`](Self::start), with `held` as the owner. It is moved.
    pub async unsafe fn run<T: 'static>(
        &self,
        entry: squeue::Entry,
        held: T,
    ) -> (io::Result<usize>, T) {
        let single = Rc::new(Single {
            held: Cell::new(Some(held)),
            result: RefCell::new(None),
            waker: Cell::new(None),
        });
        // SAFETY: `single` owns `held`, and gives it up only after the completion.
        let ticket = unsafe { self.start(entry, single.clone()) };
        let guard = CancelUnlessComplete { ring: self, ticket, single: &single };
        poll_fn(|cx| {
            if single.result.borrow().is_some() {
                return Poll::Ready(());
            }
            single.waker.set(Some(cx.waker().clone()));
            Poll::Pending
        })
        .await;
        drop(guard);
        single.result.take().zip(single.held.take()).expect("both are taken once")
    }

    /// Waits until `fd` can be read, and takes nothing from it.
    pub async fn readable(&self, fd: BorrowedFd<'_>) -> io::Result<()> {
        let entry = opcode::PollAdd::new(Fd(fd.as_raw_fd()), libc::POLLIN as u32).build();
        // SAFETY: a poll points to no memory, and neither reads nor writes its descriptor.
        unsafe { self.run(entry, ()) }.await.0.map(drop)
    }

    /// Hands over what is queued and collects what is ready. With neither, it makes no system call.
    pub fn submit(&self) -> io::Result<()> {
        let mut uring = self.uring.borrow_mut();
        while self.fill(&mut uring) {
            pass_over_transient(uring.submit())?;
            if self.queued.borrow().is_empty() || uring.submission().is_full() {
                break;
            }
        }
        Ok(())
    }

    /// Submits, then sleeps until a completion, a signal or the end of `timeout`.
    pub fn submit_and_wait(&self, timeout: Option<Duration>) -> io::Result<()> {
        let mut uring = self.uring.borrow_mut();
        self.fill(&mut uring);
        let wanted = usize::from(self.queued.borrow().is_empty());
        let timeout = Timespec::from(timeout.unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT));
        let args = SubmitArgs::new().timespec(&timeout);
        // Otherwise an idle daemon shows as a cpu that waits for the disk.
        let mut flags = EnterFlags::empty();
        flags.set(EnterFlags::NO_IOWAIT, uring.params().is_feature_no_iowait());
        pass_over_transient(uring.submitter().submit_with_args_and_flags(wanted, &args, flags))
    }

    /// Moves queued entries into the ring, and says whether the kernel has anything to do.
    fn fill(&self, uring: &mut IoUring) -> bool {
        let (mut queued, mut ring) = (self.queued.borrow_mut(), uring.submission());
        // SAFETY: whoever queued an entry vouched for what it points to.
        while queued.front().is_some_and(|entry| unsafe { ring.push(entry) }.is_ok()) {
            queued.pop_front();
        }
        !ring.is_empty() || ring.taskrun() || ring.cq_overflow()
    }

    pub fn reap(&self) {
        while let Some((operation, completion)) = self.next_completion() {
            let code = completion.result();
            let result = usize::try_from(code).map_err(|_| io::Error::from_raw_os_error(-code));
            operation.complete(self, result, completion.flags());
        }
    }

    fn next_completion(&self) -> Option<(Rc<dyn Operation>, cqueue::Entry)> {
        let mut uring = self.uring.borrow_mut();
        let completion = uring.completion().find(|entry| entry.user_data() != UNTRACKED)?;
        let (mut in_flight, index) = (self.in_flight.borrow_mut(), completion.user_data() as usize);
        let more = cqueue::more(completion.flags());
        Some((if more { in_flight[index].clone() } else { in_flight.remove(index) }, completion))
    }

    /// Cancels everything, and waits until the kernel has let go of it.
    pub fn drain(&self) {
        self.in_flight.borrow().iter().for_each(|(index, _)| self.cancel(Ticket(index)));
        while !self.in_flight.borrow().is_empty() {
            if self.submit_and_wait(None).is_err() {
                // The kernel may still write to these, so they can never be freed.
                mem::forget(self.in_flight.take());
                return;
            }
            while self.next_completion().is_some() {}
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        self.drain();
    }
}

/// A timeout, a signal or a shortage in the kernel: the next turn tries again.
fn pass_over_transient(entered: io::Result<usize>) -> io::Result<()> {
    entered.map(drop).or_else(|error| match error.raw_os_error() {
        Some(libc::ETIME | libc::EINTR | libc::EAGAIN | libc::EBUSY) => Ok(()),
        _ => Err(io::Error::new(error.kind(), format!("io_uring failed: {error}"))),
    })
}

struct Single<T> {
    held: Cell<Option<T>>,
    result: RefCell<Option<io::Result<usize>>>,
    waker: Cell<Option<Waker>>,
}

impl<T> Operation for Single<T> {
    fn complete(self: Rc<Self>, _: &Ring, result: io::Result<usize>, _: u32) {
        self.result.replace(Some(result));
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

struct CancelUnlessComplete<'a, T> {
    ring: &'a Ring,
    ticket: Ticket,
    single: &'a Single<T>,
}

impl<T> Drop for CancelUnlessComplete<'_, T> {
    fn drop(&mut self) {
        if self.single.result.borrow().is_none() {
            self.ring.cancel(self.ticket);
        }
    }
}
