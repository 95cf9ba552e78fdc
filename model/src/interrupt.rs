//! Stops work that nobody waits for any more.
//!
//! A request runs [within](Interrupt::within) its interrupt, and so do the jobs that it gives to helper
//! threads. Long loops call [`check`], which fails like any other step, so every caller cleans up.

use std::{
    cell::RefCell,
    future::poll_fn,
    pin::pin,
    sync::{Arc, OnceLock},
};

use crate::{Error, Result};

thread_local! {
    static CURRENT: RefCell<Option<Interrupt>> = const { RefCell::new(None) };
}

#[derive(Clone, Default)]
pub struct Interrupt(Arc<OnceLock<Error>>);

/// Puts back the interrupt that was current before, also after a panic.
struct Restore(Option<Interrupt>);

impl Drop for Restore {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

impl Interrupt {
    pub fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub fn is_raised(&self) -> bool {
        self.0.get().is_some()
    }

    /// Only the first cause counts.
    pub fn raise(&self, cause: Error) {
        self.0.get_or_init(|| cause);
    }

    pub async fn within<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|cx| enter(Some(self.clone()), || work.as_mut().poll(cx))).await
    }
}

/// Fails once the request that this thread is working for has been interrupted.
#[inline]
pub fn check() -> Result<()> {
    CURRENT.with_borrow(|current| match current.as_ref().and_then(|it| it.0.get()) {
        Some(cause) => Err(cause.clone()),
        None => Ok(()),
    })
}

/// Makes `job` work for the present request, on whichever thread it runs.
pub fn inherit<T>(job: impl FnOnce() -> Result<T>) -> impl FnOnce() -> Result<T> {
    let interrupt = Interrupt::current();
    move || enter(interrupt, || check().and_then(|()| job()))
}

fn enter<T>(interrupt: Option<Interrupt>, work: impl FnOnce() -> T) -> T {
    let _restore = Restore(CURRENT.replace(interrupt));
    work()
}
