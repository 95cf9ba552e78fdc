//! Which objects a new version of a catalog leaves behind.

use crate::catalog::{Catalog, Objects, Retired, parse_file_name};

/// Notes in `next`, which has its version, what only `previous` names.
pub fn retire(previous: &Catalog, next: &mut Catalog) {
    let retired = next.version;
    let kept = next.file_names();
    let unnamed = previous.files().filter(|entry| !kept.contains(&*entry.name)).map(|entry| {
        let born = parse_file_name(&entry.name).map_or(0, |(_, sequence)| sequence);
        Retired { objects: Objects::Set(entry.name.clone()), born, retired }
    });
    let unnamed: Vec<_> = unnamed.collect();
    let is_retired = |name: &String| {
        let mut retired = next.store.retired.iter().chain(&unnamed);
        retired.any(|it| matches!(&it.objects, Objects::Set(it) if it == name))
    };
    let borrowed =
        next.store.borrowed.iter().filter(|it| kept.contains(&**it.0) || is_retired(it.0));
    next.store.borrowed = borrowed.map(|(name, &lender)| (name.clone(), lender)).collect();
    next.store.retired.extend(unnamed);
    let chunks = previous.store.first_chunk..next.store.first_chunk;
    if !chunks.is_empty() {
        let born = previous.store.first_chunk_since.saturating_sub(1);
        next.store.retired.push(Retired { objects: Objects::Chunks(chunks), born, retired });
        next.store.first_chunk_since = retired;
    }
}
