//! What the fuzzer in `fuzz/` runs, and what the tests run on seeded mutations.
//!
//! An input goes through its parser and on into the engine. Any error is a right answer, and a
//! panic or a hang is not. Most checksums are forged, or nothing behind them would be reached.

mod files;
mod objects;
mod requests;
mod searches;
mod specimen;
mod target;

pub use self::target::Target;

pub const TARGETS: &[Target] = &[
    requests::FRAMES,
    requests::FILTERS,
    requests::TOKENS,
    searches::TEXTS,
    searches::OPTIONS,
    files::WAL,
    files::SETS,
    files::METADATA,
    objects::RECORDS,
    objects::CHUNKS,
];
