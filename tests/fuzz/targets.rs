//! What is fuzzed: how to make an input, and what must hold for any input at all.

#[path = "mutate.rs"]
mod mutate;

use std::{
    net::TcpListener,
    sync::{Arc, LazyLock},
    time::Duration,
};

use clap::ValueEnum;
use drainguard::{
    admission::{Review, Reviewer},
    check::check,
    cluster::{Access, Index, LiveReader},
    lint::{Linter, Settings},
    manifest::Manifests,
    report::Format,
    store::Stored,
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{
    RUNTIME,
    control_plane::kubeconfig,
    manifests::{model_of, review, with, yaml},
    random::Scenario,
};
use mutate::{mutate_bytes, mutate_value};

pub struct Target {
    make: fn(&mut Rng, u64, Vec<Value>) -> Vec<u8>,
    /// Panics where something does not hold, and returns whether the input was accepted.
    pub consume: fn(&[u8]) -> bool,
}

impl Target {
    pub fn input(&self, seed: u64) -> Vec<u8> {
        let (random, mut objects) = (&mut Rng::with_seed(seed), Scenario::new(seed % SCENARIOS).manifests());
        for _ in 0..random.usize(..4) {
            mutate_value(random.choice(&mut objects).unwrap(), random);
        }
        mutate_bytes((self.make)(random, seed % SCENARIOS, objects), random)
    }
}

/// The reviewer's index holds this many, each in a namespace of its own.
const SCENARIOS: u64 = 1000;

/// The manifest reader, the engine and every report format.
pub const MANIFESTS: Target = Target {
    make: |random, _, objects| match random.u8(..4) {
        0 => include_str!("../files/web.yaml").into(),
        1 => serde_json::to_vec_pretty(&json!({"apiVersion": "v1", "kind": "List", "items": objects})).unwrap(),
        _ => yaml(&objects).into(),
    },
    consume: |input| {
        let settings = Settings::default();
        let linter = Linter::at(&settings, jiff::Timestamp::UNIX_EPOCH);
        let report = check(linter, Manifests::of_bytes("fuzz", input.into()), "default", Default::default());
        Format::value_variants().iter().for_each(|&format| report.write(format, &mut std::io::sink()).unwrap());
        report.problems.is_empty()
    },
};

/// The review decoder and the admission policy.
pub const REVIEWS: Target = Target {
    make: |random, scenario, damaged| {
        let (sound, namespace) = (Scenario::new(scenario).manifests(), format!("n{scenario}"));
        let position = random.usize(..sound.len());
        let mut review = review(&namespace, &sound[position], random.bool().then_some(&sound[position]));
        review["request"]["object"] = damaged[position].clone();
        let mut review = with(review, json!({"request": {"dryRun": random.bool()}}));
        for _ in 0..random.usize(..3) {
            mutate_value(&mut review["request"], random);
        }
        review.to_string().into()
    },
    consume: |input| {
        let Ok(review) = Review::decode(input) else { return false };
        let past = tokio::time::Instant::now() - Duration::from_secs(1);
        let verdict = RUNTIME.block_on(REVIEWER.0.review(&review, past));
        let response = serde_json::from_slice::<Value>(&verdict.encode(&review.uid)).unwrap()["response"].take();
        assert_eq!(response["uid"], *review.uid);
        assert!(verdict.warnings.iter().all(|warning| !warning.contains(char::is_control)));
        true
    },
};

/// Its API server is a port that answers nothing, and each review is past its deadline, so no live read gets anywhere.
static REVIEWER: LazyLock<(Reviewer, TcpListener)> = LazyLock::new(|| {
    let (silent, file) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::NamedTempFile::new().unwrap());
    let server = json!({"server": format!("http://{}", silent.local_addr().unwrap())});
    std::fs::write(&file, kubeconfig(server, "none")).unwrap();
    let api = RUNTIME.block_on(Access { kubeconfig: Some(file.path().into()), ..Access::default() }.prompt()).unwrap();
    let index = Arc::new(Index::default());
    for scenario in 0..SCENARIOS {
        for object in Scenario::new(scenario).manifests().into_iter().filter_map(model_of) {
            index.insert(&format!("n{scenario}"), Stored { object, version: 0 });
        }
    }
    (Reviewer::new(Default::default(), index.clone(), LiveReader::new(api, index, Default::default())), silent)
});
