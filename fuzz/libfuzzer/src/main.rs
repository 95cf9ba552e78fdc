//! Fuzzes the target that `ESKER_FUZZ_TARGET` names. `fuzz/run` starts it.

#![no_main]

use std::{env, fs, panic, sync::LazyLock};

use esker_fuzz::{TARGETS, Target, mutate};
use fastrand::Rng;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let (wanted, names) = (env::var("ESKER_FUZZ_TARGET"), TARGETS.iter().map(|it| it.name));
    let found = TARGETS.iter().find(|target| wanted.as_deref() == Ok(target.name));
    found.unwrap_or_else(|| panic!("the targets are {:?}", Vec::from_iter(names)))
});
static SAMPLES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| (TARGET.samples)());

fn start() {
    for (number, sample) in SAMPLES.iter().enumerate() {
        fs::write(format!("corpus/{}/sample-{number}", TARGET.name), sample).unwrap();
    }
    let abort = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !esker_import::catches_panics() {
            abort(panic);
        }
    }));
}

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    (TARGET.run)(input);
});

libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], length: usize, room: usize, seed: u32| {
    let mut rng = Rng::with_seed(seed.into());
    if length == 0 || rng.u8(..3) == 0 {
        return libfuzzer_sys::fuzzer_mutate(buffer, length, room);
    }
    let mut input = buffer[..length].to_vec();
    mutate(&mut rng, &mut input, &SAMPLES);
    input.truncate(room.min(buffer.len()));
    buffer[..input.len()].copy_from_slice(&input);
    input.len()
});
