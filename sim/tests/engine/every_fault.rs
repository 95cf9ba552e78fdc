//! Each write of the tour fails in turn, each job panics, and the process crashes at each step of the disk.
//!
//! The step that meets the fault happens whole or not at all, and the rest go as if it had not.

use std::{cell::Cell, rc::Rc};

use esker_io::{Lane, Verb};
use esker_model::ErrorCode;
use esker_sim::{Access, Call, Failure, LATEST_ARRIVAL_MILLIS, check_stopped, check_store};

use crate::{
    rig::{Case, Rig},
    tour::{self, COLLECTIONS, Home, Picture, STEPS, picture},
};

/// The pictures before each step and after the last, and what the disk was asked to do.
fn undisturbed(home: Home) -> (Vec<Picture>, Vec<Access>) {
    let (rig, mut journal) = (tour::rig(home), Vec::new());
    let mut pictures = vec![picture(&rig)];
    for (_, step) in STEPS {
        rig.world.take_journal();
        step(&rig).unwrap();
        journal.extend(rig.world.take_journal());
        pictures.push(picture(&rig));
    }
    assert!(pictures.iter().flat_map(Picture::values).all(Result::is_ok));
    (pictures, journal)
}

fn is_write(access: &Access) -> bool {
    use Call::*;
    let reads_disk =
        matches!(access.call, ReadFile | MapFile | Touch | ReadLog | ListDir | FreeBytes);
    !reads_disk && !matches!(access.call, Store(Verb::Get | Verb::List))
}

/// Takes the steps until one fails or `has_struck`, calls `recover`, and takes `steps_after` more.
/// False if the tour ended first.
fn survives(
    rig: &Rig,
    pictures: &[Picture],
    has_struck: impl Fn() -> bool,
    recover: impl Fn(&Rig),
    steps_after: usize,
) -> bool {
    let mut outcomes = STEPS.iter().map(|(_, step)| step(rig)).enumerate();
    let Some((place, outcome)) = outcomes.find(|(_, it)| it.is_err() || has_struck()) else {
        return false;
    };
    let _case = Case((STEPS[place].0, &outcome));
    let code = outcome.as_ref().err().map(|error| error.code());
    assert!(has_struck() && code != Some(ErrorCode::Corruption));
    recover(rig);

    let found = picture(rig);
    let mut next = place + 1;
    if outcome.is_err() && found == pictures[place] {
        next = place;
    }
    assert_eq!(found, pictures[next]);
    let end = STEPS.len().min(next.saturating_add(steps_after));
    STEPS[next..end].iter().for_each(|(name, step)| step(rig).expect(name));
    rig.lose_power_and_start();
    assert_eq!(picture(rig), pictures[end]);
    assert_tidy(rig);
    true
}

/// A compaction and a clean stop leave only the files that are needed.
fn assert_tidy(rig: &Rig) {
    if rig.config.store.url.is_some() {
        // An upload that has failed may still be on its way.
        rig.sleep(LATEST_ARRIVAL_MILLIS);
    }
    let clients = COLLECTIONS.map(|name| rig.client(name)).into_iter();
    let statuses: Vec<_> = (clients.filter(|client| client.open().is_ok()))
        .map(|client| client.compact(None).map(|()| client.status()).unwrap())
        .collect();
    let node = rig.node();
    rig.run(node.stop());
    check_stopped(&node, &statuses);
    if rig.config.store.url.is_some() {
        rig.run(check_store(&node));
    }
}

/// A failed start is tried again, as a service manager would.
fn go_on(rig: &Rig) {
    if rig.is_running() { rig.sleep(3000) } else { rig.start().unwrap() }
}

/// Tries every `stride`th write.
fn fail_writes(home: Home, failure: Failure, stride: usize, steps_after: usize) {
    let (pictures, journal) = undisturbed(home);
    let writes = journal.iter().filter(|access| is_write(access)).count();
    let recoveries: [fn(&Rig); 2] = [go_on, Rig::lose_power_and_start];
    let mut survived = 0;
    for (way, recover) in recoveries.into_iter().enumerate() {
        for number in (way % stride..writes).step_by(stride) {
            let (_case, rig, seen) = (Case((number, way)), tour::rig(home), Rc::new(Cell::new(0)));
            let counter = seen.clone();
            let is_due = move |access: &Access| {
                is_write(access) && counter.replace(counter.get() + 1) == number
            };
            rig.world.fail_next(failure, is_due);
            survived += usize::from(survives(
                &rig,
                &pictures,
                || seen.get() > number,
                recover,
                steps_after,
            ));
        }
    }
    assert!(survived * stride >= 2 * (writes - 2 * stride), "{survived} of {writes} were reached");
    println!("{home:?}, {failure:?}: {survived} failed writes were survived");
}

fn crash(home: Home, stride: usize, steps_after: usize) {
    let (pictures, journal) = undisturbed(home);
    let kill_and_start = |rig: &Rig| {
        rig.kill();
        rig.start().unwrap();
    };
    let recoveries: [fn(&Rig); 2] = [kill_and_start, Rig::lose_power_and_start];
    for (way, recover) in recoveries.into_iter().enumerate() {
        let is_survived = |&steps: &usize| {
            let (_case, rig) = (Case((steps, way)), tour::rig(home));
            rig.world.crash_after(steps as u64);
            survives(&rig, &pictures, || !rig.world.is_running(), recover, steps_after)
        };
        let survived = (way % stride..).step_by(stride).take_while(is_survived).count();
        assert!(survived * stride >= journal.iter().filter(|access| is_write(access)).count());
        println!("{home:?}: {survived} crashes were survived");
    }
}

/// Makes every `stride`th job panic that a helper does for a collection.
fn panic_in_jobs(home: Home, stride: usize) {
    let pictures = undisturbed(home).0;
    let is_survived = |&number: &usize| {
        let (_case, rig, seen) = (Case(number), tour::rig(home), Rc::new(Cell::new(0)));
        let counter = seen.clone();
        rig.world.panic_next(move |lane| {
            !matches!(lane, Lane::File | Lane::Store)
                && counter.replace(counter.get() + 1) == number
        });
        survives(&rig, &pictures, || seen.get() > number, go_on, 1)
    };
    let survived = (0..).step_by(stride).take_while(is_survived).count();
    assert!(survived * stride > STEPS.len());
    println!("{home:?}: {survived} panics were survived");
}

#[test]
fn a_sample_of_the_jobs_panic() {
    panic_in_jobs(Home::Disk, 3);
    panic_in_jobs(Home::Store, 13);
}

#[test]
fn the_tour_writes_every_kind_of_file_and_object() {
    let journal = [Home::Disk, Home::Store].map(|home| undisturbed(home).1).concat();
    for kind in [
        "root", "names/", "catalog", "manifest", ".seg", ".set", ".rows", ".spill", "identity",
        ".copy",
    ] {
        assert!(journal.iter().any(|access| access.is(Call::CreateFile, kind)), "no {kind}");
    }
    for kind in ["root", "names/", "/catalog", "/sets/", "/log/", "journal/", "readers/"] {
        assert!(journal.iter().any(|it| it.is(Call::Store(Verb::Put), kind)), "no {kind}");
    }
}

#[test]
fn a_sample_of_the_writes_fail_before_taking_effect() {
    fail_writes(Home::Disk, Failure::Before, 7, 1);
    fail_writes(Home::Store, Failure::Before, 31, 1);
}

#[test]
fn a_sample_of_the_writes_fail_after_taking_effect() {
    fail_writes(Home::Disk, Failure::After, 7, 1);
    fail_writes(Home::Store, Failure::After, 31, 1);
}

#[test]
fn a_sample_of_the_steps_crash() {
    crash(Home::Disk, 9, 1);
    crash(Home::Store, 61, 1);
}

fn sweep(home: Home) {
    fail_writes(home, Failure::Before, 1, usize::MAX);
    fail_writes(home, Failure::After, 1, usize::MAX);
    crash(home, 1, usize::MAX);
    panic_in_jobs(home, 1);
}

#[test]
#[ignore = "takes minutes"]
fn every_write_fails_and_every_step_crashes_on_a_disk() {
    sweep(Home::Disk);
}

#[test]
#[ignore = "takes minutes"]
fn every_write_fails_and_every_step_crashes_with_a_store() {
    sweep(Home::Store);
}
