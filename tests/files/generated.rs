//! What is generated from the code stays current, and the test programs' last resort works.

use std::process::Command;

use crate::{
    assert_problem,
    harness::{programs::Download, run},
    in_folder,
};

#[test]
fn the_rule_reference_is_current() {
    let generated = in_folder(&[], "explain --markdown", "").success().stdout;
    assert!(generated == include_str!("../../docs/rules.md"), "run: cargo run -- explain --markdown > docs/rules.md");
}

#[test]
fn explain_and_completions() {
    assert!(in_folder(&[], "explain zero-budget", "").success().stdout.contains("maxUnavailable: 0"));
    assert_eq!(in_folder(&[], "explain", "").success().stdout.lines().count(), drainguard::lint::Rule::ALL.len());
    assert_problem(&in_folder(&[], "explain zero-budgte", ""), "did you mean zero-budget?");
    for shell in ["bash", "zsh", "fish"] {
        assert!(in_folder(&[], &format!("completions {shell}"), "").success().stdout.contains("can-drain"));
    }
}

#[test]
fn a_release_download_is_used_only_with_its_published_checksum() {
    let folder = tempfile::tempdir().unwrap();
    let script = "mkdir linux && echo tool > linux/tool && tar -czf tool.tar.gz linux && sha256sum linux/tool tool.tar.gz > good && sha256sum good | cut -c-64 > bad";
    run(Command::new("sh").args(["-c", script]).current_dir(&folder), "").success();
    let url = |name| format!("file://{}/{name}", folder.path().display());
    let fetch = |checksums| {
        Download { url: url("tool.tar.gz"), checksums: url(checksums), member: Some("linux/tool".into()) }
            .fetch(&folder.path().join("bin"))
    };
    assert!(fetch("bad").unwrap_err().contains("checksum") && !folder.path().join("bin/tool").exists());
    fetch("good").unwrap();
    assert_eq!(std::fs::read_to_string(folder.path().join("bin/tool")).unwrap(), "tool\n");
}
