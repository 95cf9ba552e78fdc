//! Something scarce, of which no one caller gets more than half.

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, Mutex, PoisonError},
};

pub struct Budget {
    limit: usize,
    /// By token.
    used: Mutex<HashMap<String, usize>>,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: Mutex::default() })
    }

    /// It holds nothing yet.
    pub fn share(self: &Arc<Self>, token: Option<&str>) -> Share {
        Share { budget: Arc::clone(self), caller: token.unwrap_or_default().to_owned(), held: 0 }
    }
}

/// What one request holds, until it is dropped.
pub struct Share {
    budget: Arc<Budget>,
    caller: String,
    held: usize,
}

impl Share {
    /// False if there is no room. It does not wait, since half-received bodies could wait for each other.
    #[must_use]
    pub fn grow_to(&mut self, amount: usize) -> bool {
        let mut used = self.budget.used.lock().unwrap_or_else(PoisonError::into_inner);
        let (more, limit) = (amount.saturating_sub(self.held), self.budget.limit);
        let own = used.get(&self.caller).copied().unwrap_or_default() + more;
        let has_room = own <= limit / 2 && used.values().sum::<usize>() + more <= limit;
        if has_room {
            used.insert(self.caller.clone(), own);
            self.held += more;
        }
        has_room
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.held > 0 {
            let mut used = self.budget.used.lock().unwrap_or_else(PoisonError::into_inner);
            used.entry(mem::take(&mut self.caller)).and_modify(|own| *own -= self.held);
            used.retain(|_, own| *own > 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_caller_gets_half() {
        let budget = Budget::new(10);
        let take = |caller, amount| {
            let mut share = budget.share(Some(caller));
            (share.grow_to(1) && share.grow_to(amount)).then_some(share)
        };
        assert!(take("a", 6).is_none());
        let (first, _second) = (take("a", 5).unwrap(), take("b", 5).unwrap());
        assert!(take("c", 1).is_none());
        drop(first);
        assert!(take("b", 1).is_none() && take("c", 5).is_some());
    }
}
