//! jemalloc, set to give freed memory back to the system within a few seconds.
//!
//! That is long enough for the next delta to take the pages of the last, with no faults.

use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

/// Without a background thread only further allocations would purge, and an idle daemon makes
/// none. The thread sleeps for good once nothing is left to purge.
// SAFETY: jemalloc declares this symbol weak, for a program to define as a pointer to a C string.
#[expect(unsafe_code)]
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &u8 =
    &b"background_thread:true,max_background_threads:1,dirty_decay_ms:4000,muzzy_decay_ms:0\0"[0];
