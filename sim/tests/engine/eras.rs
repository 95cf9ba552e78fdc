//! A history view across repoints and rebuilds, when power is lost at each step of them.

use std::time::Duration;

use esker_engine::{IMPORT_LOAD, Past};
use esker_model::{
    CollectionName, CollectionOptions, ErrorCode, HistoryPage, HistoryQuery, HistoryWindow,
    Provenance, ReadOptions, Result, Retention, Span, ViewDefinition,
};
use esker_sim::Call;

use crate::rig::{BOOKS, Case, Client, Rig, code, numbered, rows};

const HISTORY: &str = "history";

fn name(text: &str) -> CollectionName {
    text.parse().unwrap()
}

/// Gives a sealed import too, which has `k` and lacks `old`.
fn prepare(rig: &Rig) -> Client<'_> {
    let (node, books) = (rig.node(), rig.books());
    let (views, definition) =
        (node.shard_of(&name(BOOKS)).views(), ViewDefinition::history_of(name(BOOKS)));
    rig.run(views.create(&name(HISTORY), &definition, node.deadline())).unwrap();
    books.put_all(&rows(&[("k", "1"), ("old", "a")])).unwrap();
    let import = books.begin_import(&Default::default(), "nightly").unwrap();
    import.resume_import(&[&rows(&[("k", "3")])]).unwrap();
    import.publish(IMPORT_LOAD, Provenance::default()).unwrap();
    import
}

fn page(rig: &Rig, key: &str) -> HistoryPage {
    let node = rig.node();
    let placement = &node.host.locate(&name(BOOKS)).unwrap();
    let past = Past { shard: node.shard_of(&name(BOOKS)), placement, deadline: node.deadline() };
    rig.run(past.history(HistoryQuery::new(key), &ReadOptions::default())).unwrap()
}

/// The bodies of a key's revisions, with `-` for a delete.
fn history(rig: &Rig, key: &str) -> String {
    let bodies = page(rig, key).revisions.into_iter().map(|it| it.content.unwrap_or(b"-".into()));
    String::from_utf8(bodies.flatten().collect()).unwrap()
}

/// Until the world is released, the view can write nothing.
fn hold_view(rig: &Rig) {
    let id = rig.client(HISTORY).status().id.to_string();
    rig.world.hold(move |access| access.is(Call::WriteLog, &id));
}

/// Counts the changes to `k` that it has begun.
fn script(rig: &Rig, import: Client<'_>, begun: &mut usize) -> Result<()> {
    let (node, books) = (rig.node(), rig.books());
    let put = |body| books.put_all(&rows(&[("k", body)])).map(drop);
    let mut change = |change: &dyn Fn() -> Result<()>| {
        *begun += 1;
        change()
    };
    change(&|| put("2"))?;
    change(&|| import.repoint().map(drop))?;
    change(&|| put("4"))?;
    books.compact(Some(rig.world.now()))?;
    change(&|| books.repoint().map(drop))?;
    rig.request(node.shard_of(&name(BOOKS)).views().rebuild(&name(HISTORY), node.deadline()))?;
    change(&|| put("5"))?;
    rig.request(node.drop_collection(import.name))
}

#[test]
fn no_revision_is_lost_or_repeated() {
    let mut interrupted = 0;
    for steps in 0.. {
        let (_case, mut begun) = (Case(steps), 0);
        let rig = Rig::with_seed(steps, &["retention.tombstone_grace=0s"]);
        let import = prepare(&rig);
        rig.world.crash_after(steps);
        if script(&rig, import, &mut begun).is_ok() {
            break;
        }
        assert!(!rig.world.is_running());
        rig.lose_power_and_start();
        interrupted += usize::from(rig.node().host.list_views()[0].rebuilding);

        // Only pins now keep what the view has yet to take.
        let alias = rig.books().alias().unwrap();
        for id in alias.former.iter().chain(&alias.id) {
            let collection = rig.run(rig.node().open(name(BOOKS).with_id(*id).as_str())).unwrap();
            rig.run(collection.compact(Some(&rig.world.now().into()), rig.node().deadline()))
                .unwrap();
        }
        let (found, live) = (history(&rig, "k"), rig.books().get("k").unwrap().unwrap());
        assert!(
            "123425".starts_with(&found) && found.ends_with(&live),
            "{found}, and {live} is live"
        );
        assert!((begun..=begun + 1).contains(&found.len()), "{found} after {begun} changes");
        assert_eq!(history(&rig, "old"), ["a", "a-", "a-a"][(found.len() - 1) / 2]);
        assert!(!page(&rig, "k").truncated);
    }
    assert!(interrupted > 10);
}

#[test]
fn a_view_that_is_behind_records_each_collection_in_its_turn_and_keeps_it_until_then() {
    let rig = Rig::new(&[]);
    let (import, books) = (prepare(&rig), rig.books());
    assert_eq!(history(&rig, "k"), "1");
    hold_view(&rig);
    books.put("k", "2");
    import.repoint().unwrap();
    books.put("k", "4");
    books.repoint().unwrap();
    books.put("k", "5");
    [books, import].into_iter().for_each(|it| it.compact(Some(rig.world.now())).unwrap());
    assert_eq!(code(rig.run(rig.node().drop_collection(import.name))), ErrorCode::NotReady);

    rig.world.release();
    rig.run(rig.node().drop_collection(import.name)).unwrap();
    assert_eq!((history(&rig, "k"), history(&rig, "old")), ("123425".into(), "a-a".into()));
}

#[test]
fn a_round_that_began_before_its_name_left_and_came_back_keeps_to_its_era() {
    let rig = Rig::new(&[]);
    let (import, books) = (prepare(&rig), rig.books());
    let catalog = format!("{}/catalog", rig.client(HISTORY).status().id);
    rig.stop();
    rig.world.hold(move |access| access.is(Call::ReadFile, &catalog));
    rig.start().unwrap();
    books.put("k", "2");
    rig.sleep(100);
    import.repoint().unwrap();
    books.repoint().unwrap();
    books.put_all(&rows(&[("k", "5"), ("new", "n")])).unwrap();
    rig.world.release();
    assert_eq!((history(&rig, "k"), history(&rig, "new")), ("12325".into(), "n".into()));
}

#[test]
fn an_opening_of_many_pieces_misses_no_key() {
    let rig = Rig::new(&[]);
    let (import, books) = (prepare(&rig), rig.books());
    books.put_all(&numbered(0..9000, 6)).unwrap();
    (0..40).for_each(|_| _ = books.put("k00001", "busy"));
    import.repoint().unwrap();
    books.repoint().unwrap();
    assert_eq!(history(&rig, "k08999"), "008999-008999");
    let (view, rows) =
        (rig.client(HISTORY).open().unwrap(), rig.client(HISTORY).snapshot(None).unwrap());
    let count = view.read(move |access| rows.count(&Default::default(), None, access));
    assert_eq!(rig.run(count).unwrap(), 3 * 9002 + 40);
}

#[test]
fn a_history_goes_on_without_a_damaged_collection_and_says_so() {
    let rig = Rig::new(&[]);
    let (import, id) = (prepare(&rig), rig.books().status().id);
    assert_eq!(history(&rig, "k"), "1");
    rig.stop();
    rig.world.edit(&rig.world.files(&format!("{id}/catalog"))[0], |bytes| bytes[30] ^= 1);
    rig.start().unwrap();
    import.repoint().unwrap();
    assert_eq!(history(&rig, "k"), "13");
    assert!(page(&rig, "k").truncated);
}

#[test]
fn a_late_view_skips_only_what_is_older_than_the_retention_and_says_so() {
    let rig = Rig::new(&[]);
    let (node, books) = (rig.node(), rig.books());
    let retention = CollectionOptions::default().retention(Retention::For(Duration::from_secs(2)));
    rig.run(books.open().unwrap().alter(&retention)).unwrap();
    let mut definition = ViewDefinition::history_of(name(BOOKS));
    definition.lag_budget = Some(Span(Duration::from_secs(1)));
    let views = node.shard_of(&name(BOOKS)).views();
    rig.run(views.create(&name(HISTORY), &definition, node.deadline())).unwrap();
    books.put("k", "1");
    assert_eq!(history(&rig, "k"), "1");
    hold_view(&rig);
    books.put("k", "2");
    rig.sleep(100);
    let skipped = ["3", "4"].map(|body| books.put("k", body));
    rig.sleep(3000);
    let retained = ["5", "6"].map(|body| books.put("k", body));
    rig.world.release();
    rig.sleep(100);
    assert_eq!(history(&rig, "k"), "12456");
    assert!((skipped[1]..retained[0]).contains(&page(&rig, "k").earliest_available));
}

#[test]
fn a_revision_that_expires_while_its_view_is_closed_is_not_served() {
    let rig = Rig::new(&["collections.idle_timeout=200ms", "merge.enabled=false"]);
    let mut options = CollectionOptions::default();
    options.history_window = Some(HistoryWindow::For(Duration::from_secs(5)));
    rig.run(rig.books().open().unwrap().alter(&options)).unwrap();
    prepare(&rig);
    assert_eq!((history(&rig, "k"), page(&rig, "k").truncated), ("1".into(), false));
    rig.sleep(3000);
    let second = rig.books().put("k", "2");
    rig.sleep(2500);
    assert_eq!(rig.node().host.open_collections(), 0);
    let HistoryPage { revisions, truncated, earliest_available, .. } = page(&rig, "k");
    assert_eq!(Vec::from_iter(revisions.iter().map(|it| it.commit_ts)), [second]);
    assert!(truncated && earliest_available < second);
}
