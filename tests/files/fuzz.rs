//! A quick, seeded round of each fuzz target. `ROUNDS` and `SEED` make a longer run.

#[path = "../fuzz/targets.rs"]
mod targets;

use std::panic::catch_unwind;

use crate::harness::number_from_env;

fn fuzz(target: &targets::Target) {
    let (first, rounds, mut accepted) = (number_from_env("SEED", 0), number_from_env("ROUNDS", 3000), 0);
    for seed in first..first + rounds {
        let input = target.input(seed);
        let outcome = catch_unwind(|| (target.consume)(&input));
        accepted += u64::from(
            outcome.unwrap_or_else(|_| panic!("SEED={seed} ROUNDS=1: {:?}", String::from_utf8_lossy(&input))),
        );
    }
    assert!(
        rounds < 100 || (rounds / 10..rounds * 9 / 10).contains(&accepted),
        "{accepted} of {rounds} were accepted, so one side goes untried"
    );
}

#[test]
fn the_manifest_reader() {
    fuzz(&targets::MANIFESTS);
}

#[test]
fn the_review_decoder() {
    fuzz(&targets::REVIEWS);
}

#[test]
fn the_reader_of_helm_records() {
    fuzz(&targets::RELEASES);
}
