//! What has expired leaves the disk although nobody opens its collection.

use std::time::Duration;

use esker_model::{
    Action, CollectionName, CollectionOptions, Expiry, HistoryWindow, Op, Retention, ViewDefinition,
};
use esker_sim::Call;

use crate::rig::{Case, Rig, rows};

const CLOSES_SOON: &[&str] = &["collections.idle_timeout=200ms"];
const SECRET: &str = "q7Zx9Lk2";

fn brief_retention() -> CollectionOptions {
    CollectionOptions::default().retention(Retention::For(Duration::from_secs(2)))
}

fn is_on_disk(rig: &Rig) -> bool {
    let has_it = |bytes: Vec<u8>| bytes.windows(SECRET.len()).any(|it| it == SECRET.as_bytes());
    rig.world.files("").into_iter().any(|file| has_it(rig.world.read(file)))
}

/// The process goes on, is restarted at once or after a while, or loses power.
fn in_every_life(test: impl Fn(&Rig, &dyn Fn())) {
    let lives: [fn(&Rig); 4] = [
        |_| {},
        Rig::restart,
        |rig| {
            rig.sleep(6000);
            rig.restart();
        },
        Rig::lose_power_and_start,
    ];
    for (number, life) in lives.into_iter().enumerate() {
        let (_case, rig) = (Case(number), Rig::new(CLOSES_SOON));
        test(&rig, &|| life(&rig));
    }
}

#[test]
fn an_expired_document_goes() {
    in_every_life(|rig, live| {
        let notes = rig.create_with("notes", &brief_retention());
        notes.put("stays", "1");
        let expiry = Expiry::After(Duration::from_secs(10));
        let action = Action::Put { body: SECRET.as_bytes(), vector: None, expiry };
        notes.write(&[Op::new(b"brief", action)]).unwrap();
        live();
        assert!(is_on_disk(rig));
        rig.sleep(20_000);
        assert_eq!((is_on_disk(rig), rig.node().host.open_collections()), (false, 0));
        notes.assert_shows(None, &rows(&[("stays", "1")]));
    });
}

#[test]
fn an_expired_revision_goes_from_the_view_and_its_source() {
    in_every_life(|rig, live| {
        let mut options = brief_retention();
        options.history_window = Some(HistoryWindow::For(Duration::from_secs(10)));
        let (notes, node) = (rig.create_with("notes", &options), rig.node());
        let [source, view] = ["notes", "past"].map(|it| it.parse::<CollectionName>().unwrap());
        let (views, definition) =
            (node.shard_of(&source).views(), ViewDefinition::history_of(source));
        rig.run(views.create(&view, &definition, node.deadline())).unwrap();
        drop(node);
        notes.put("k", SECRET);
        notes.put("k", "2");
        live();
        rig.sleep(1000);
        assert!(is_on_disk(rig));
        rig.sleep(40_000);
        assert_eq!((is_on_disk(rig), rig.node().host.open_collections()), (false, 0));
    });
}

#[test]
fn a_collection_with_nothing_to_drop_costs_one_read_of_its_catalog_after_a_start() {
    let rig = Rig::new(CLOSES_SOON);
    for number in 0..20 {
        rig.create_with(format!("c{number}").leak(), &brief_retention()).put("k", "v");
    }
    rig.sleep(10_000);
    rig.restart();
    rig.world.take_journal();
    rig.sleep(200_000);
    let mut journal = rig.world.take_journal();
    journal.retain(|access| access.path.to_string_lossy().contains("collections/"));
    let reads = journal.iter().filter(|access| access.is(Call::ReadFile, "catalog")).count();
    assert_eq!(reads, 20, "books were never opened, and have none");
    assert!(!journal.iter().any(|access| access.is(Call::Rename, "catalog")), "one was opened");
}
