//! `drainguard check` and the other commands that need no cluster.

#[path = "../harness/mod.rs"]
mod harness;

mod formats;
mod fuzz;
mod generated;
mod input;
mod properties;
mod repositories;
mod rules;
mod snapshots;

use std::process::Command;

use harness::{Output, run};
use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_drainguard");

/// A Deployment of 4 replicas, and a budget that rounds up to all of them.
const WEB: &str = include_str!("web.yaml");

/// Runs in a new folder that holds `files`.
fn in_folder(files: &[(&str, &str)], words: &str, input: impl AsRef<[u8]>) -> Output {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    run(Command::new(BINARY).args(words.split_whitespace()).current_dir(&folder).env_clear(), input)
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

#[track_caller]
fn assert_problem(output: &Output, cause: &str) {
    assert!(
        output.code == 2 && (output.stdout.contains(cause) || output.stderr.contains(cause)),
        "no {cause:?} in {output:?}"
    );
}
