//! Bytes that only one version has, and the search of the disk and the store for them.
//!
//! Bodies are compressed without entropy coding and dictionaries share only prefixes, so a file
//! that holds a secret spells out the random end of it.

use std::{collections::BTreeMap, io::BufRead};

use fastrand::Rng;

use crate::{Machine, STORE};

const MARK: u8 = b'~';

/// What follows the mark.
pub type Secret = [u8; 11];

/// Each with a file or an object that holds it.
pub type Traces = BTreeMap<Secret, String>;

/// Letters and digits around a mark. They are four floats of moderate size too.
pub fn new_secret(rng: &mut Rng) -> String {
    let letter = |place| match place {
        4 => MARK.into(),
        3 | 7 | 11 | 15 => rng.digit(10),
        _ => rng.alphanumeric(),
    };
    (0..16).map(letter).collect()
}

pub fn secrets_in(mut bytes: &[u8]) -> Vec<Secret> {
    let mut found = Vec::new();
    while bytes.skip_until(MARK).is_ok_and(|skipped| skipped > 0) {
        found.extend(bytes.first_chunk().filter(|it| it.iter().all(u8::is_ascii_alphanumeric)));
    }
    found
}

/// Looks through the store, and the files under these directories.
pub fn search(machine: &Machine, directories: &[String]) -> Traces {
    let mut traces = Traces::new();
    let mut look = |place: String, bytes: &[u8]| {
        traces.extend(secrets_in(bytes).into_iter().map(|secret| (secret, place.clone())));
    };
    for file in directories.iter().flat_map(|directory| machine.files(directory)) {
        look(file.display().to_string(), &machine.read(&file));
        // What is fetched into a copy never reaches the simulated disk, so it counts as its original.
        let copied =
            file.file_name().and_then(|it| it.to_str()?.strip_suffix(".copy")?.split_once('-'));
        let url = copied.map(|(id, name)| format!("{STORE}/collections/{id}/sets/{name}"));
        if let Some(original) = url.and_then(|url| machine.objects().deleted.get(&url).cloned()) {
            look(file.display().to_string(), &original);
        }
    }
    // No erasure can know of an upload that was given up, and arrives after it.
    let objects = machine.objects();
    let timely =
        objects.by_url.iter().filter(|it| !objects.late.iter().any(|name| it.0.ends_with(name)));
    timely.for_each(|(url, bytes)| look(url.clone(), bytes));
    traces
}
