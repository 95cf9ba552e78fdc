//! Nested budgets: the daemon's, a namespace's, a collection's.
//!
//! A budget that fills up presses only on those who hold more than their share of it, so a noisy
//! collection is flushed, spilled and held back while a quiet one goes on. Somebody always holds
//! at least a share, so pressure always finds someone to relieve it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pressure {
    None,
    FlushSooner,
    Spill,
    HoldBack,
}

/// How full a budget is, in percent, when each kind of pressure starts.
const STEPS: [(u64, Pressure); 3] =
    [(85, Pressure::HoldBack), (70, Pressure::Spill), (50, Pressure::FlushSooner)];

/// Bytes in use against a limit. They count against every account above, too.
pub struct Account {
    limit_bytes: u64,
    used_bytes: AtomicU64,
    /// How many of the accounts just below hold anything.
    holders: AtomicU64,
    parent: Option<Arc<Self>>,
}

impl Account {
    pub fn root(limit_bytes: u64) -> Arc<Self> {
        Self::new(limit_bytes, None)
    }

    pub fn child(self: &Arc<Self>, limit_bytes: u64) -> Arc<Self> {
        Self::new(limit_bytes, Some(Arc::clone(self)))
    }

    fn new(limit_bytes: u64, parent: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self { limit_bytes, used_bytes: 0.into(), holders: 0.into(), parent })
    }

    #[inline]
    pub fn used_bytes(&self) -> u64 {
        self.used_bytes.load(Relaxed)
    }

    /// Charges whether or not there is room.
    pub fn charge(self: &Arc<Self>, bytes: u64) -> Charge {
        let charge = Charge { account: Arc::clone(self), bytes: 0.into() };
        charge.grow_to(bytes);
        charge
    }

    pub fn try_charge(self: &Arc<Self>, bytes: u64) -> Option<Charge> {
        let has_room_for = |more: u64| {
            self.lineage().all(|level| level.used_bytes().saturating_add(more) <= level.limit_bytes)
        };
        // It looks first, so that what is refused does not press on others even for a moment.
        has_room_for(bytes).then(|| self.charge(bytes)).filter(|_| has_room_for(0))
    }

    /// Whether this budget or one above it is used up, by whomever.
    pub fn is_exhausted(&self) -> bool {
        self.lineage().any(|level| level.used_bytes() >= level.limit_bytes)
    }

    /// What this account's holder should do about the memory that it holds.
    #[inline]
    pub fn pressure(&self) -> Pressure {
        let pressure_from = |level: &Self| {
            let step = STEPS.iter().find(|(percent, _)| {
                let threshold = level.limit_bytes / 100 * percent;
                level.used_bytes() >= threshold && self.exceeded_share(level, threshold).is_some()
            });
            step.map_or(Pressure::None, |&(_, pressure)| pressure)
        };
        self.lineage().map(pressure_from).max().unwrap_or(Pressure::None)
    }

    /// This account's share of `bytes` at `level`, if it and each account between hold at least
    /// theirs.
    fn exceeded_share(&self, level: &Self, bytes: u64) -> Option<u64> {
        let Some(parent) = self.parent.as_deref().filter(|_| !std::ptr::eq(self, level)) else {
            return Some(bytes);
        };
        let share = parent.exceeded_share(level, bytes)? / parent.holders.load(Relaxed).max(1);
        (self.used_bytes() >= share.max(1)).then_some(share)
    }

    #[inline]
    fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |level| level.parent.as_deref())
    }
}

/// Bytes held against an account until this is dropped.
pub struct Charge {
    account: Arc<Account>,
    bytes: AtomicU64,
}

impl Charge {
    /// Another charge on the same account.
    pub(crate) fn sibling(&self, bytes: u64) -> Self {
        self.account.charge(bytes)
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// For one thread at a time.
    #[inline]
    pub fn grow_to(&self, bytes: u64) {
        let Some(growth @ 1..) = bytes.checked_sub(self.bytes()) else { return };
        self.bytes.store(bytes, Relaxed);
        for level in self.account.lineage() {
            if let (0, Some(parent)) = (level.used_bytes.fetch_add(growth, Relaxed), &level.parent)
            {
                parent.holders.fetch_add(1, Relaxed);
            }
        }
    }

    /// For one thread at a time.
    pub fn shrink_by(&self, bytes: u64) {
        let 1.. = bytes else { return };
        self.bytes.store(self.bytes() - bytes, Relaxed);
        for level in self.account.lineage() {
            let is_empty = level.used_bytes.fetch_sub(bytes, Relaxed) == bytes;
            if let (true, Some(parent)) = (is_empty, &level.parent) {
                parent.holders.fetch_sub(1, Relaxed);
            }
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.shrink_by(self.bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pressure_rises_in_steps_and_ends_with_the_charge() {
        let collection = Account::root(10_000).child(1000);
        let pressure_at = |bytes| {
            let _held = collection.charge(bytes);
            collection.pressure()
        };
        assert_eq!(pressure_at(499), Pressure::None);
        assert_eq!(pressure_at(500), Pressure::FlushSooner);
        assert_eq!(pressure_at(700), Pressure::Spill);
        assert_eq!(pressure_at(850), Pressure::HoldBack);
        assert_eq!((collection.used_bytes(), collection.pressure()), (0, Pressure::None));
    }

    #[test]
    fn a_full_budget_presses_on_the_noisy_alone() {
        let daemon = Account::root(1000);
        let (shop, blog) = (daemon.child(1000), daemon.child(1000));
        let (noisy, neighbour, stranger) = (shop.child(1000), shop.child(1000), blog.child(1000));
        let _held = [noisy.charge(800), neighbour.charge(50), stranger.charge(50)];
        assert_eq!(noisy.pressure(), Pressure::HoldBack);
        assert_eq!([neighbour.pressure(), stranger.pressure()], [Pressure::None; 2]);
        assert!(!stranger.is_exhausted());

        assert!(neighbour.try_charge(101).is_none());
        let _rest = neighbour.try_charge(100).unwrap();
        assert!(stranger.is_exhausted());
    }
}
