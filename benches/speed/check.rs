//! `drainguard check` against the time that its YAML parser takes alone.

use std::{path::Path, process::Stdio};

use serde_json::{Value, json};

use crate::{
    BINARY, against,
    fixtures::{budget, workload},
    harness::{
        manifests::{block_yaml, with_metadata, with_spec},
        sandbox::Sandbox,
    },
    quantile, seconds,
};

/// Reads the parser's events and builds nothing from them.
pub fn parse_only(file: &str) {
    let text = std::fs::read_to_string(file).unwrap();
    assert!(granit_parser::Parser::new_from_str(&text).all(|event| std::hint::black_box(event).is_ok()));
}

fn release(workloads: usize, namespaces: usize, spec: &Value) -> impl Iterator<Item = Value> {
    (0..workloads).flat_map(move |number| {
        let (name, place) =
            (format!("service-{number}"), json!({"namespace": format!("team-{}", number % namespaces)}));
        [workload("Deployment", &name, 3), with_spec(budget(&name, 2), spec.clone())]
            .map(|object| with_metadata(object, place.clone()))
    })
}

pub fn run() {
    let sandbox = Sandbox::new();
    let measure = |title: &str, text: String, runs: usize, code: i32| {
        let file = sandbox.write("release.yaml", &text);
        let time = |program: &Path, word, code| {
            seconds(|| {
                assert_eq!(
                    sandbox.command(program).arg(word).arg(&file).stdout(Stdio::null()).status().unwrap().code(),
                    Some(code)
                )
            })
        };
        let pairs = (0..runs)
            .map(|_| (time(BINARY.as_ref(), "check", code), time(&std::env::current_exe().unwrap(), "parse", 0)));
        let (own, parse): (Vec<_>, Vec<_>) = pairs.unzip();
        let (own, parse) = (quantile(own, 0.5) * 1e3, quantile(parse, 0.5) * 1e3);
        println!(
            "{title}, {:.2} MB: {own:.1} / {parse:.1} ms = {}",
            text.len() as f64 / 1e6,
            against(own / parse, 1.5)
        );
        own
    };
    let sound = json!({});
    println!(
        "a usual chart, ms: {}",
        against(measure("20 workloads", block_yaml(release(20, 1, &sound)), 51, 0), 10.0)
    );
    let tenth = measure("10,000 workloads in one namespace", block_yaml(release(10_000, 1, &sound)), 7, 0);
    measure("10,000 in 500 namespaces", block_yaml(release(10_000, 500, &sound)), 7, 0);
    measure(
        "10,000, each with a warning",
        block_yaml(release(10_000, 1, &json!({"unhealthyPodEvictionPolicy": null}))),
        5,
        0,
    );
    measure("10,000, each with an error", block_yaml(release(10_000, 1, &json!({"minAvailable": 3}))), 5, 1);
    let whole = measure("100,000 in one namespace", block_yaml(release(100_000, 1, &sound)), 3, 0);
    println!("ten times the input takes {:.1} times as long", whole / tenth);
    let dump = json!({"apiVersion": "v1", "kind": "List", "items": release(45_000, 500, &sound).collect::<Vec<_>>()});
    measure("one List in JSON", dump.to_string(), 1, 0);
    measure("one List in YAML", block_yaml([dump]), 1, 0);
}
