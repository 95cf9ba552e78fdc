//! A commit that is copied as a load appears whole or not at all, and yields to later authors.

use std::time::Duration;

use esker_io::Lane;
use esker_model::{Author, Birth, CrdtOp, KeyRange, Op};
use fastrand::Rng;

use super::site::{Site, authored};
use crate::rig::{Case, rows};

const INCREMENT: &[u8] = br#"{"increment":1}"#;
const DELTA: &[u8] = br#"{"delta":{"counter":{"far":[10,0]}}}"#;
const COPIED: &[u8] = br#"{"n":2}"#;

/// A site, and an author who is later than all that it holds.
fn site(settings: &[&str]) -> (Site, Author) {
    let site = Site::new(&mut Rng::with_seed(0), settings);
    site.client().put_all(&rows(&[("k", "{}"), ("r/old", "{}")])).unwrap();
    site.client().write(&[Op::crdt(b"n", INCREMENT)]).unwrap();
    site.rig.sleep(1);
    let author = Author { clock: site.rig.world.now(), origin: "far".into() };
    site.rig.sleep(1);
    (site, author)
}

fn ops(range: &KeyRange) -> [Op<'_>; 4] {
    let put = |key| Op::put(key, COPIED);
    [Op::delete_range(range), put(b"k"), put(b"x"), Op::crdt(b"n", DELTA)]
}

#[test]
fn a_kill_or_a_power_loss_at_any_step_leaves_all_of_it_or_none() {
    let (range, mut outcomes) = (KeyRange::prefix("r/"), [0, 0]);
    let before = rows(&[("k", "{}"), ("n", r#"{"counter":1}"#), ("r/new", "{}"), ("r/old", "{}")]);
    let copied = r#"{"n":2}"#;
    let after = rows(&[("k", copied), ("n", r#"{"counter":11}"#), ("r/new", "{}"), ("x", copied)]);
    for (step, loses_power) in (0..).flat_map(|step| [(step, false), (step, true)]) {
        let (_case, (site, author)) = (Case((step, loses_power)), site(&[]));
        site.client().put("r/new", "{}");
        site.rig.world.crash_after(step);
        let is_done = site.publish(ops(&range).chunks(1), authored(&author)).is_ok();
        site.rig.kill();
        if loses_power {
            site.rig.world.cut_power();
        }
        site.rig.start().unwrap();
        let has_appeared = site.client().get("x").unwrap().is_some();
        assert!(has_appeared || !is_done);
        site.client().assert_shows(None, if has_appeared { &after } else { &before });
        if is_done {
            break;
        }
        outcomes[usize::from(has_appeared)] += 1;
        site.publish(ops(&range).chunks(1), authored(&author)).unwrap();
        site.client().assert_shows(None, &after);
    }
    assert!(outcomes.iter().all(|&count| count > 0), "{outcomes:?}");
}

#[test]
fn what_is_written_while_its_sets_are_built_is_kept_however_soon_deletes_are_forgotten() {
    let (site, author) = site(&["retention.tombstone_grace=0s"]);
    let (client, range, node) = (site.client(), KeyRange::prefix("r/"), site.rig.node());
    let collection = client.open().unwrap();
    let id = collection.loads().begin().unwrap().load;
    site.rig.run(collection.loads().add(id, 0, None, &ops(&range))).unwrap();
    site.rig.world.stall(Lane::Bulk);
    let deadline = node.deadline() + Duration::from_mins(1);
    let published = site.rig.begin(async move {
        collection.loads().publish(id, (authored(&author), ""), deadline).await
    });
    site.rig.sleep(100);

    client.put("r/new", "{}");
    let x = KeyRange::prefix("x");
    client.write(&[Op::delete(b"k"), Op::delete_range(&x), Op::crdt(b"n", INCREMENT)]).unwrap();
    site.rig.sleep(1);
    client.compact(Some(site.rig.world.now())).unwrap();
    assert!(published.borrow().is_none());
    site.rig.world.release();
    site.rig.sleep(100);
    assert!(!published.take().unwrap().unwrap().duplicate);

    let expected = rows(&[("n", r#"{"counter":12}"#), ("r/new", "{}")]);
    client.assert_shows(None, &expected);
    client.compact(Some(site.rig.world.now())).unwrap();
    site.rig.restart();
    client.assert_shows(None, &expected);
}

#[test]
fn a_put_between_its_two_passes_still_loses_to_a_later_one() {
    let site = Site::new(&mut Rng::with_seed(0), &[]);
    let born = site.client().write(&[Op::crdt(b"k", INCREMENT)]).unwrap();
    let far = |minutes| {
        let clock = born.saturating_add(Duration::from_mins(minutes));
        Author { clock, origin: format!("far{minutes}") }
    };
    let life = Birth { by: Author { clock: born, origin: site.origin.clone() }, after: None };
    let delta = CrdtOp::parse(DELTA).unwrap();
    let (join, provenance) = (delta.with_life(Some(life)).to_json(), authored(&far(2)));

    site.rig.world.stall(Lane::Bulk);
    let (collection, deadline) = (site.client().open().unwrap(), site.rig.node().deadline());
    let published = site.rig.begin(async move {
        let (loads, id) = (collection.loads(), collection.loads().begin()?.load);
        loads.add(id, 0, None, &[Op::crdt(b"k", &join)]).await?;
        loads.publish(id, (provenance, ""), deadline).await
    });
    site.rig.sleep(100);
    site.client().put("k", r#"{"n":1}"#);
    site.rig.world.release();
    site.rig.sleep(100);
    published.take().unwrap().unwrap();

    site.client().send(&authored(&far(1)), &[Op::put(b"k", br#"{"n":2}"#)]).unwrap();
    assert_eq!(site.client().get("k").unwrap().as_deref(), Some(r#"{"n":2}"#));
}
