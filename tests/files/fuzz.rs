//! Feeds mutated input to the two decoders and to all that follows them. `ROUNDS` and `SEED` make a longer run.

use std::panic::catch_unwind;

use clap::ValueEnum;
use drainguard::{
    admission::{Review, Reviewer},
    cluster::{Access, Index, LiveReader},
    inspect,
    lint::{Linter, Settings},
    manifest::Manifests,
    report::Format,
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    WEB,
    harness::{
        RUNTIME,
        control_plane::kubeconfig,
        manifests::{review, yaml},
        number_from_env,
        random::Scenario,
    },
};

const TOKENS: [&str; 40] = [
    "{",
    "}",
    "[",
    "]",
    ":",
    ": ",
    ",",
    "\"",
    "'",
    "\\",
    "\n",
    "\r",
    "\t",
    "  ",
    "- ",
    "? ",
    "---\n",
    "...\n",
    "&a ",
    "*a",
    "<<: ",
    "!!int ",
    "|\n",
    ">-\n",
    "#",
    "%",
    "{{",
    "null",
    "-1",
    "0x",
    "1e999",
    "2147483647",
    "100%",
    "\u{feff}",
    "\u{0}",
    "é",
    "\u{85}",
    "\u{2028}",
    "😀",
    "List",
];

fn mutate_bytes(mut bytes: Vec<u8>, random: &mut Rng) -> Vec<u8> {
    for _ in 0..random.usize(..4) {
        let start = random.usize(..=bytes.len());
        let range = start..bytes.len().min(start + [0, 1, 4, 40][random.usize(..4)]);
        let replacement = match random.u8(..4) {
            0 => vec![random.u8(..); random.usize(..2)],
            1 => bytes[random.usize(..=start)..start].iter().take(80).copied().collect(),
            _ => TOKENS[random.usize(..TOKENS.len())].into(),
        };
        bytes.splice(range, replacement);
    }
    bytes
}

/// Keeps the syntax whole, so that the damage reaches past the parser.
fn mutate_value(value: &mut Value, random: &mut Rng) {
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(child) = random.choice(children).filter(|_| random.u8(..12) > 0) {
        return mutate_value(child, random);
    }
    let token = TOKENS[random.usize(..TOKENS.len())];
    *value = random
        .choice([
            json!(null),
            json!(0),
            json!(i32::MAX),
            json!(-1),
            json!(""),
            json!(token),
            json!("w0"),
            json!([]),
            json!({}),
            json!([value]),
        ])
        .unwrap();
}

fn fuzz(make: impl Fn(&mut Rng, Vec<Value>) -> Vec<u8>, consume: impl Fn(&[u8]) -> bool) {
    let (first, rounds, mut accepted) = (number_from_env("SEED", 0), number_from_env("ROUNDS", 3000), 0);
    for seed in first..first + rounds {
        let (random, mut objects) = (&mut Rng::with_seed(seed), Scenario::new(seed).manifests());
        for _ in 0..random.usize(..4) {
            mutate_value(random.choice(&mut objects).unwrap(), random);
        }
        let input = mutate_bytes(make(random, objects), random);
        let outcome = catch_unwind(std::panic::AssertUnwindSafe(|| consume(&input)));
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
    let settings = Settings::default();
    let make = |random: &mut Rng, objects: Vec<Value>| match random.u8(..4) {
        0 => WEB.into(),
        1 => serde_json::to_vec_pretty(&json!({"apiVersion": "v1", "kind": "List", "items": objects})).unwrap(),
        _ => yaml(&objects).into(),
    };
    fuzz(make, |input| {
        let linter = Linter::at(&settings, jiff::Timestamp::UNIX_EPOCH);
        let report = inspect::check(&linter, Manifests::of_bytes("fuzz", input.into()), "default", Default::default());
        Format::value_variants().iter().for_each(|&format| report.write(format, &mut std::io::sink()).unwrap());
        report.problems.is_empty()
    });
}

#[test]
fn the_review_decoder() {
    // It holds a port that answers nothing, and each review is past its deadline, so no live read gets anywhere.
    let (silent, file) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, kubeconfig(json!({"server": format!("http://{}", silent.local_addr().unwrap())}), "none"))
        .unwrap();
    let api = RUNTIME.block_on(Access { kubeconfig: Some(file.path().into()), ..Access::default() }.prompt()).unwrap();
    let index = std::sync::Arc::new(Index::default());
    let reviewer = Reviewer::new(Default::default(), index.clone(), LiveReader::new(api, index, Default::default()));
    let make = |random: &mut Rng, objects: Vec<Value>| {
        let sound = Scenario::new(random.get_seed()).manifests();
        let mut review = review(
            &format!("ns-{}", random.u8(..)),
            random.choice(&sound).unwrap(),
            random.bool().then(|| &objects[0]),
        );
        for _ in 0..random.usize(..3) {
            mutate_value(&mut review["request"], random);
        }
        review.to_string().into()
    };
    fuzz(make, |input| {
        let Ok(review) = Review::decode(input) else { return false };
        let verdict =
            RUNTIME.block_on(reviewer.review(&review, tokio::time::Instant::now() - std::time::Duration::from_secs(1)));
        let response = serde_json::from_slice::<Value>(&verdict.encode(&review.uid)).unwrap()["response"].take();
        assert!(
            response["uid"] == *review.uid
                && verdict.warnings.iter().all(|warning| !warning.contains(char::is_control))
        );
        true
    });
}
