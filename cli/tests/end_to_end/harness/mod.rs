//! A daemon in a directory of its own, and ways to talk to it.

mod api;
mod cluster;
mod daemon;
mod embedder;
mod http;
mod run;
mod secrets;
mod store;
mod wire;

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

pub use self::{
    api::{API, Api},
    cluster::Cluster,
    daemon::{Daemon, Socket},
    embedder::{Embedder, Fault},
    run::{Conversation, Run, esker, keys_of, scores_of, text},
    store::Store,
    wire::{Wire, frame, frame_for, read_frame},
};

/// Far longer than anything takes. It turns a hang into a failure, and measures nothing.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never happened that {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

pub fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.exists().then(|| path.to_owned())),
    }
}

/// An array as `numpy.save` writes it, such as `npy("<f4", "(2, 3)", bytes)`.
pub fn npy(kind: &str, shape: &str, numbers: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let header = format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': {shape}, }}");
    let header = format!("{header:117}\n");
    b"\x93NUMPY\x01\x00\x76\x00".iter().copied().chain(header.bytes()).chain(numbers).collect()
}

/// A body that differs from every other, and that compression does not shrink.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
