//! A flag that others wait on, and that is lowered however its holder ends.

use std::cell::Cell;

use esker_io::Signal;

pub struct Raised<'a> {
    flag: &'a Cell<bool>,
    lowered: &'a Signal,
}

impl<'a> Raised<'a> {
    pub fn new(flag: &'a Cell<bool>, lowered: &'a Signal) -> Self {
        assert!(!flag.replace(true), "a flag has one holder");
        Self { flag, lowered }
    }
}

impl Drop for Raised<'_> {
    fn drop(&mut self) {
        self.flag.set(false);
        self.lowered.notify();
    }
}
