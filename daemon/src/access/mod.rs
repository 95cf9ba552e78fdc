//! Who may do what. A connection shows its credentials once; what they are worth is worked out
//! again whenever the policy changes, so a token that is dropped stops working at once.

mod caller;
mod gate;
mod needs;
mod policy;
mod rights;
mod tls;
mod token;

use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicU64, Ordering},
};

pub use self::{
    caller::Caller,
    gate::{Gate, collection_named},
    policy::{Credentials, Policy, load_policy, read_tokens},
    token::new_token,
};

/// The policy in force.
pub struct Guard {
    policy: Mutex<Arc<Policy>>,
    edition: AtomicU64,
}

impl Guard {
    pub fn new(policy: Policy) -> Self {
        Self { policy: Mutex::new(Arc::new(policy)), edition: 0.into() }
    }

    pub fn policy(&self) -> Arc<Policy> {
        Arc::clone(&self.policy.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn replace(&self, policy: Policy) {
        *self.policy.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(policy);
        self.edition.fetch_add(1, Ordering::Release);
    }

    #[inline]
    fn edition(&self) -> u64 {
        self.edition.load(Ordering::Acquire)
    }
}
