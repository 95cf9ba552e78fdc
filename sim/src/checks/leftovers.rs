//! What may be left once there is nothing more to do.

use std::path::Path;

use esker_engine::Inspector;
use esker_model::{Clock, CollectionStatus, StorageReport};

use crate::{Node, Process};

const ENVELOPE_BYTES: usize = 20;

/// After a compaction at the present, with no pins and past every grace period. `rows` are those
/// that are visible, the versions that they rest on, and the commit notes that name their authors.
pub fn check_compacted(status: &CollectionStatus, rows: usize) {
    let versions: u64 = status.sets.iter().map(|set| set.versions).sum();
    // A source clock keeps the server time of its last advance.
    let needed = rows as u64 + u64::from(status.clock == Clock::Source);
    assert_eq!(versions, needed, "garbage is left in {status:?}");
    assert_eq!(status.maintenance_error, None);
}

/// After a clean stop of a process that met no fault and had opened every collection.
pub fn check_stopped(node: &Node, statuses: &[CollectionStatus]) {
    let (machine, host) = (node.env.machine(), &node.host);
    assert_eq!((host.open_collections(), host.delta_bytes(), host.spill_bytes()), (0, 0, 0));
    assert_eq!(machine.handles(), 0, "a file is still open or mapped");

    let data = host.config().data.as_ref().map_or("/data".into(), |it| it.display().to_string());
    let mut needed = vec![format!("{data}/store/root"), format!("{data}/identity")];
    for root in machine.files(&format!("{data}/store/root")).iter().take(1) {
        let runs = runs_of_root(&machine.read(root));
        needed.extend(runs.iter().map(|run| format!("{data}/store/names/{run}")));
    }
    for CollectionStatus { id, sets, .. } in statuses {
        let row_files = sets.iter().flat_map(|set| &set.row_files).map(|file| &*file.name);
        let of_sets = sets.iter().map(|set| &*set.name).chain(row_files);
        let objects = of_sets.clone().chain(["catalog"]);
        needed.extend(objects.map(|name| format!("{data}/store/collections/{id}/{name}")));
        needed.extend(of_sets.map(|name| format!("{data}/cache/{id}-{name}.copy")));
        needed.push(format!("{data}/wal/{id}/manifest"));
    }
    let mut files = machine.files(&format!("{data}/"));
    files.retain(|file| !needed.iter().any(|needed| file == Path::new(needed)));
    // Only the WAL has a batch that waits for its timestamp to close.
    for CollectionStatus { id, .. } in statuses.iter().filter(|status| status.waiting_bytes > 0) {
        files.retain(|file| !file.starts_with(format!("{data}/wal/{id}")));
    }
    assert!(files.is_empty(), "nothing needs {files:?}");
}

/// The runs of names that the head of a root lists.
pub fn runs_of_root(head: &[u8]) -> Vec<String> {
    let head: serde_json::Value =
        serde_json::from_slice(&head[ENVELOPE_BYTES..]).expect("it is JSON");
    serde_json::from_value::<Option<_>>(head["runs"].clone()).expect("a list").unwrap_or_default()
}

/// Forgets the records of all readers but `reader`, as an operator does for machines that are gone.
pub async fn forget_readers(node: &Node, reader: &str) {
    let store = inspector(node).await;
    for StorageReport { name, readers, .. } in store.storage(None).await.expect("it is there") {
        for gone in readers.iter().map(|it| &it.interval).filter(|it| it.reader != reader) {
            store.forget(&name, gone).await.expect("a record that nobody writes is forgotten");
        }
    }
}

/// After a compaction of every collection, when no reader holds anything.
pub async fn check_store(node: &Node) {
    let store = inspector(node).await;
    assert_eq!(store.verify(None, true).await.expect("it is there").problems, [""; 0]);
    let reports = store.storage(None).await.expect("it is there");
    let named: Vec<_> = reports
        .iter()
        .flat_map(|it| it.sets.iter().map(|set| format!("{}/sets/{}", it.id, set.name)))
        .collect();
    let mut sets = node.env.machine().object_urls("/sets/");
    sets.retain(|url| !named.iter().any(|name| url.ends_with(name)));
    assert!(sets.is_empty(), "nothing needs {sets:?}");
}

async fn inspector(node: &Node) -> Inspector<Process> {
    let settings = &node.host.config().store;
    let address = settings.address(settings.url.as_ref().expect("it has a store"));
    Inspector::open(&node.env, address.expect("it is valid")).await.expect("it is there")
}
