//! `drainguard check` and the other commands that need no cluster.

#[path = "../harness/mod.rs"]
mod harness;

mod adoption;
mod charts;
mod fixes;
mod formats;
mod fuzz;
mod generated;
mod gitops;
mod input;
mod kustomizations;
mod pre_commit;
mod properties;
mod random_repositories;
mod repositories;
mod rules;
mod snapshots;
mod variables;

use harness::{Output, repository::Repository};
use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_drainguard");

/// A Deployment of 4 replicas, and a budget that rounds up to all of them.
const WEB: &str = include_str!("web.yaml");

fn repository<T: AsRef<[u8]>>(files: &[(&str, T)]) -> Repository {
    Repository::new(BINARY).with(files)
}

/// Runs in a new folder that holds `files`.
fn in_folder(files: &[(&str, &str)], words: &str, input: impl AsRef<[u8]>) -> Output {
    repository(files).finding_only(&[]).pipe(words, input)
}

fn check(input: impl AsRef<[u8]>) -> Output {
    in_folder(&[], "check - --format json", input)
}

/// Each finding as `budget severity rule`.
fn verdicts(output: &Output) -> Vec<String> {
    let line =
        |finding: &Value| ["budget", "severity", "rule"].map(|field| finding[field].as_str().unwrap_or("-")).join(" ");
    output.json()["findings"].as_array().unwrap().iter().map(line).collect()
}

/// Each finding as `file:line rule`, followed by the targets that render it.
fn places(output: &Output) -> Vec<String> {
    let line = |finding: &Value| {
        let line = finding["line"].as_u64().map(|line| format!(":{line}")).unwrap_or_default();
        let targets = finding["targets"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|own| format!(" [{}]", own["target"].as_str().unwrap()));
        format!(
            "{}{line} {}{}",
            finding["file"].as_str().unwrap(),
            finding["rule"].as_str().unwrap(),
            targets.collect::<String>()
        )
    };
    output.json()["findings"].as_array().unwrap().iter().map(line).collect()
}

/// `WEB` with other counts: the replicas stand on line 6, and the threshold on line 24.
fn web(replicas: &str, threshold: &str) -> String {
    WEB.replace("replicas: 4", &format!("replicas: {replicas}")).replace("minAvailable: 80%", threshold)
}

#[track_caller]
fn assert_problem(output: &Output, cause: &str) {
    assert!(
        output.code == 2 && (output.stdout.contains(cause) || output.stderr.contains(cause)),
        "no {cause:?} in {output:?}"
    );
}
