//! Fuzzing guided by coverage, when tests/scripts/fuzz builds it. Otherwise it replays the files that it is given.

#![cfg_attr(fuzzing, no_main)]

#[path = "../harness/mod.rs"]
mod harness;

mod targets;

use std::{env, fs, path::Path, sync::LazyLock};

use targets::Target;

static TARGET: LazyLock<Target> = LazyLock::new(|| match env::var("FUZZ_TARGET").as_deref() {
    Ok("manifests") => targets::MANIFESTS,
    Ok("reviews") => targets::REVIEWS,
    Ok("releases") => targets::RELEASES,
    _ => panic!("set FUZZ_TARGET to manifests, reviews or releases"),
});

fn set_up() {
    if let Some(corpus) = env::var_os("FUZZ_CORPUS") {
        for seed in 0..1000 {
            fs::write(Path::new(&corpus).join(format!("seed-{seed}")), TARGET.input(seed)).unwrap();
        }
    }
    // What a target builds once must not count against the time of its first input.
    (0..20).for_each(|seed| _ = (TARGET.consume)(&TARGET.input(seed)));
}

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(init: set_up(), |input: &[u8]| {
    (TARGET.consume)(input);
});

#[cfg(not(fuzzing))]
fn main() {
    set_up();
    for file in env::args().skip(1) {
        println!("{file}: {}", if (TARGET.consume)(&fs::read(&file).unwrap()) { "accepted" } else { "refused" });
    }
}
