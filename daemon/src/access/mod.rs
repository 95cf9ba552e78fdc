//! Who may do what. A connection shows its credentials once; what they are worth is worked out
//! again whenever the policy changes, so a token that is dropped stops working at once.

mod caller;
mod gate;
mod needs;
mod policy;
mod rights;
mod tls;
mod token;

use nix::unistd::User;
use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

pub use self::{
    caller::{Binding, Caller, Identity},
    gate::{Gate, collection_named},
    policy::{Credentials, Policy, load_policy, read_tokens},
    token::new_token,
};

/// The policy in force.
pub struct Guard {
    policy: Mutex<Arc<Policy>>,
    edition: AtomicU64,
    /// A lookup may go to a directory service, so each user is looked up once.
    user_names: Mutex<BTreeMap<u32, Arc<str>>>,
}

impl Guard {
    pub fn new(policy: Policy) -> Self {
        Self {
            policy: Mutex::new(Arc::new(policy)),
            edition: 0.into(),
            user_names: Mutex::default(),
        }
    }

    pub fn policy(&self) -> Arc<Policy> {
        Arc::clone(&self.policy.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn replace(&self, policy: Policy) {
        *self.policy.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(policy);
        self.edition.fetch_add(1, Ordering::Release);
    }

    /// Its number, if it has no name.
    fn user_name(&self, uid: u32) -> Arc<str> {
        let look_up = || {
            User::from_uid(uid.into()).ok().flatten().map_or(uid.to_string(), |it| it.name).into()
        };
        Arc::clone(
            self.user_names
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(uid)
                .or_insert_with(look_up),
        )
    }

    #[inline]
    fn edition(&self) -> u64 {
        self.edition.load(Ordering::Acquire)
    }
}
