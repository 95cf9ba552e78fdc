//! Settings with which a benchmark decides when the daemon flushes and merges, and what it may hold.

/// Leaves flushing to `flush` calls, so that a benchmark decides how many sets there are.
pub const FLUSH_BY_HAND: [&str; 3] =
    ["flush.bytes=1GiB", "flush.interval=1h", "memory.budget=8GiB"];

/// The same, and leaves merging to `compact` calls.
pub const ALL_BY_HAND: [&str; 4] =
    [FLUSH_BY_HAND[0], FLUSH_BY_HAND[1], FLUSH_BY_HAND[2], "merge.enabled=false"];

/// What the daemon's anonymous memory may exceed `memory.budget` by.
pub const FIXED_MIB: f64 = 96.0;
