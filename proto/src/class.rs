//! The few classes that requests are counted and timed by.

use crate::{Frame, numbers::kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Write,
    Get,
    /// Every other read of documents.
    Query,
    Admin,
}

impl Class {
    pub const ALL: [Self; 4] = [Self::Write, Self::Get, Self::Query, Self::Admin];

    pub fn name(self) -> &'static str {
        ["write", "get", "query", "admin"][self as usize]
    }
}

impl Frame<'_> {
    /// Whether it is a get, a scan or a count.
    #[inline]
    pub fn reads_documents(self) -> bool {
        matches!(self.kind(), kind::GET | kind::SCAN | kind::COUNT)
    }

    /// Of a request. Kinds are numbered in blocks, so this needs no decoding.
    #[inline]
    pub fn class(self) -> Class {
        match self.kind() {
            kind::WRITE..kind::GET => Class::Write,
            kind::GET => Class::Get,
            kind::SCAN..kind::CREATE => Class::Query,
            _ => Class::Admin,
        }
    }
}
