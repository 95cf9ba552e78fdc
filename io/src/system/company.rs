//! Whether a core has lately worked for one connection alone.

use std::cell::Cell;

/// The arrivals in a row after which a connection is taken to be alone.
const STREAK: u32 = 16;

#[derive(Default)]
pub struct Company {
    /// The address of the one that was heard last.
    last: Cell<usize>,
    streak: Cell<u32>,
}

impl Company {
    #[inline]
    pub fn hear_from(&self, connection: usize) {
        let is_same = self.last.replace(connection) == connection;
        self.streak.update(|streak| if is_same { STREAK.min(streak + 1) } else { 1 });
    }

    #[inline]
    pub fn forget(&self) {
        self.streak.set(0);
    }

    #[inline]
    pub fn is_lone(&self) -> bool {
        self.streak.get() == STREAK
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_word_from_another_ends_it() {
        let company = Company::default();
        let hear = |connection, times| (0..times).for_each(|_| company.hear_from(connection));
        hear(1, STREAK);
        assert!(company.is_lone());
        hear(2, 1);
        hear(1, STREAK - 1);
        assert!(!company.is_lone());
        hear(1, 5);
        assert!(company.is_lone());
        company.forget();
        assert!(!company.is_lone());
    }
}
