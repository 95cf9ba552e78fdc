//! The targets of the fuzzer, on seeded mutations of their samples and on all that it has found.

use std::{fs, panic::catch_unwind, path::Path};

use esker_fuzz::{TARGETS, Target, mutate};
use fastrand::Rng;

const MUTATIONS: u64 = 200;

fn mutation(seed: u64, samples: &[Vec<u8>]) -> Vec<u8> {
    let mut rng = Rng::with_seed(seed);
    let mut input = rng.choice(samples).unwrap().clone();
    (0..rng.usize(1..3)).for_each(|_| mutate(&mut rng, &mut input, samples));
    input
}

/// The inputs with which the fuzzer has made a target fail.
fn found_for(target: &str) -> impl Iterator<Item = Vec<u8>> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("found").join(target);
    fs::read_dir(directory).into_iter().flatten().map(|it| fs::read(it.unwrap().path()).unwrap())
}

#[test]
fn samples_are_accepted_and_no_mutation_panics() {
    let mut failed = Vec::new();
    for Target { name, samples, run } in TARGETS {
        let (samples, mut accepted) = (samples(), 0);
        let mut fail = |what, input: &[u8]| {
            failed.push(format!("{name} {what} {:.200}", input.escape_ascii().to_string()));
        };
        samples.iter().filter(|sample| !run(sample)).for_each(|sample| fail("refuses", sample));
        for input in found_for(name).chain((0..MUTATIONS).map(|seed| mutation(seed, &samples))) {
            match catch_unwind(|| run(&input)) {
                Ok(is_accepted) => accepted += u64::from(is_accepted),
                Err(_) => fail("panics at", &input),
            }
        }
        assert!(accepted < MUTATIONS, "{accepted} mutations of {name} got in");
    }
    assert!(failed.is_empty(), "{}", failed.join("\n"));
}
