//! What each output format prints.

use std::{path::Path, process::Command};

use serde_json::{Value, json};

use crate::{
    WEB,
    harness::{Output, manifests::*, run},
    in_folder,
};

/// An error, a warning, a note, a waived finding, a sound budget and a broken file.
fn report(format: &str) -> Output {
    let waiver = json!({"annotations": {"drainguard/allow": "zero-budget", "drainguard/reason": "failover is manual"}});
    let mut objects = ["api", "db", "sound"].map(|name| deployment(name, 2)).to_vec();
    objects.extend([
        min_available("api", 0),
        with_metadata(max_unavailable("db", 0), waiver),
        min_available("sound", 1),
        deployment("bare", 2),
    ]);
    let others = serde_json::to_string_pretty(&json!({"apiVersion": "v1", "kind": "List", "items": objects})).unwrap();
    in_folder(
        &[("my app/web.yaml", WEB), ("others.json", &others), ("broken.yaml", "apiVersion: v1\n\tkind: x\n")],
        &format!("check . --format {format}"),
        "",
    )
}

#[test]
fn snapshots() {
    for format in ["text", "json", "junit", "github"] {
        let output = report(format);
        assert_eq!(output.code, 2);
        insta::assert_snapshot!(format, output.stdout);
    }
}

/// The OASIS schema, as a package that the tests depend on carries it.
fn sarif_schema() -> Value {
    let metadata =
        run(Command::new(env!("CARGO")).args(["metadata", "--locked", "--format-version=1"]), "").success().json();
    let package =
        metadata["packages"].as_array().unwrap().iter().find(|package| package["name"] == "serde-sarif").unwrap();
    let path = Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("src/schema.json");
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn sarif_is_valid_against_its_schema() {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.enable_format_assertions();
    compiler.add_resource("file:///sarif.json", sarif_schema()).unwrap();
    let schema = compiler.compile("file:///sarif.json", &mut schemas).unwrap();
    let sarif = report("sarif").json();
    for log in [&sarif, &in_folder(&[], "check - -o sarif", WEB).json()] {
        schemas.validate(log, schema).unwrap_or_else(|error| panic!("{error:#}"));
    }
    assert!(schemas.validate(&with(sarif.clone(), json!({"version": "2"})), schema).is_err());

    let (result, rules) = (&sarif["runs"][0]["results"][0], &sarif["runs"][0]["tool"]["driver"]["rules"]);
    assert_eq!(
        [&result["ruleId"], &rules[result["ruleIndex"].as_u64().unwrap() as usize]["id"]],
        ["too-few-replicas"; 2]
    );
    let place =
        json!({"artifactLocation": {"uri": "my%20app/web.yaml"}, "region": {"startLine": 24, "startColumn": 3}});
    assert_eq!(result["locations"][0]["physicalLocation"], place);
}

#[test]
fn users_text_stays_text() {
    let hostile = WEB
        .replace("name: web", r#"name: "a\e[2J\n::error::x ##[group]<b>\u202e\ufffe\uffff""#)
        .replace("80%", "80% # \u{202e} ##[error]");
    for format in ["text", "junit", "github"] {
        let output = in_folder(&[("a,b:c.yaml", &hostile)], &format!("check . --format {format}"), "");
        assert!(output.code == 1 && output.stdout.contains("too-few-replicas"), "{output:?}");
        assert!(
            !output.stdout.contains(['\u{1b}', '\u{202e}'])
                && !output.stdout.contains("##[")
                && !output.stdout.contains("\n::error::x"),
            "{output:?}"
        );
        assert!(format != "github" || output.stdout.starts_with("::error file=a%2Cb%3Ac.yaml,line=24,"));
        assert!(
            format != "junit" || !(output.stdout.contains("<b>") || output.stdout.contains(['\u{fffe}', '\u{ffff}']))
        );
    }
}

#[test]
fn colour_is_for_terminals() {
    let coloured = |variable| {
        run(Command::new(crate::BINARY).args(["check", "-"]).env_clear().env(variable, "1"), WEB)
            .stdout
            .contains('\u{1b}')
    };
    assert!(coloured("CLICOLOR_FORCE") && !coloured("UNRELATED"));
}
