//! What holds for any release, tried on seeded random ones.

use std::collections::BTreeSet;

use drainguard::{
    inspect,
    lint::{Finding, Fix, Linter, Rule, Settings, Severity},
    manifest::Manifests,
    model::{Id, Kind},
};
use serde_json::Value;

use crate::harness::{
    client::name,
    manifests::{with, yaml},
    random::Scenario,
};

fn findings(text: String) -> Vec<Finding> {
    let settings = Settings::default();
    let report = inspect::check(
        &Linter::at(&settings, jiff::Timestamp::UNIX_EPOCH),
        Manifests::of_bytes("release", text.into()),
        "default",
        Default::default(),
    );
    assert!(report.problems.is_empty(), "{:?}", report.problems);
    report.entries.into_iter().map(|entry| entry.finding).collect()
}

#[test]
fn the_order_of_documents_never_changes_the_findings() {
    for seed in 0..400 {
        let mut objects = Scenario::new(seed).manifests();
        let sorted = |objects: &[Value]| {
            findings(yaml(objects)).iter().map(|finding| format!("{finding:?}")).collect::<BTreeSet<_>>()
        };
        let expected = sorted(&objects);
        fastrand::Rng::with_seed(seed).shuffle(&mut objects);
        assert_eq!(sorted(&objects), expected, "seed {seed}");
    }
}

/// Edits the manifests as a user would: by the YAML that the report shows.
fn apply(objects: &[Value], subject: &Id, fix: &Fix) -> String {
    let target = match fix {
        Fix::Add(_) => return format!("{}---\n{}", yaml(objects), fix.yaml().unwrap()),
        Fix::Replicas { workload: id, .. } | Fix::Delete(id) => id,
        Fix::Floor { autoscaler, .. } => &autoscaler.id,
        Fix::Spec { .. } | Fix::AllowUnhealthy => subject,
    };
    let is_target = |object: &Value| object["kind"] == target.kind.to_string() && name(object) == target.name;
    let (edited, others): (Vec<_>, Vec<_>) = objects.iter().cloned().partition(is_target);
    let Some(change) = fix.yaml() else { return yaml(&others) };
    let mut old = edited[0].clone();
    if let Fix::Spec { threshold: Some(_), .. } = fix {
        old = with(old, serde_json::json!({"spec": {"minAvailable": null, "maxUnavailable": null}}));
    }
    let header = with(old.clone(), serde_json::json!({"spec": null}));
    format!(
        "{}---\n<<: {header}\n{}",
        yaml(&others),
        change.replacen("spec:\n", &format!("spec:\n  <<: {}\n", old["spec"]), 1)
    )
}

#[test]
fn each_fix_clears_its_finding_and_adds_no_error() {
    let errors = |findings: &[Finding]| -> BTreeSet<_> {
        findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error)
            .map(|finding| (finding.subject.clone(), finding.rule))
            .collect()
    };
    let mut fixed = BTreeSet::new();
    for seed in 0..crate::harness::number_from_env("ROUNDS", 800) {
        let objects = Scenario::new(seed).manifests();
        let before = findings(yaml(&objects));
        for finding in &before {
            assert!(!finding.fixes.is_empty() || finding.severity < Severity::Error, "seed {seed}: {finding:?}");
            for fix in &finding.fixes {
                let text = apply(&objects, &finding.subject, fix);
                let after = findings(text.clone());
                let context = format!("seed {seed}: {}\n{fix}\n{text}", finding.message());
                assert!(
                    !after.iter().any(|other| other.subject == finding.subject && other.rule == finding.rule),
                    "{context}"
                );
                assert!(errors(&after).is_subset(&errors(&before)), "{context}");
                assert_eq!(finding.subject.kind == Kind::Budget, finding.rule != Rule::MissingBudget);
                fixed.insert(finding.rule);
            }
        }
    }
    let unfixed: Vec<_> = Rule::ALL.iter().filter(|rule| !fixed.contains(rule)).collect();
    assert_eq!(
        unfixed,
        [&Rule::InvalidBudget, &Rule::RemovedApiVersion, &Rule::BlockedNow],
        "these alone are checked outside the engine"
    );
}
