//! What holds for any release, tried on seeded random ones.

use std::collections::BTreeSet;

use drainguard::{
    judge::Judge,
    lint::{Finding, Fix, Linter, Rule, Settings, Severity},
    model::{Id, Kind},
    store::{Change, Namespace, View},
};
use serde_json::Value;

use crate::harness::{
    client::name,
    in_process::check,
    manifests::{model_of, with, yaml},
    random::Scenario,
};

fn findings(text: String) -> Vec<Finding> {
    let report = check(text.into());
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

#[test]
fn a_layer_of_writes_gives_the_findings_of_the_stored_writes() {
    let (settings, mut findings_seen) = (Settings::default(), 0);
    let linter = Linter::at(&settings, jiff::Timestamp::UNIX_EPOCH);
    let judge = |view: View| -> BTreeSet<_> {
        let judge = Judge::of_stored(linter, "default", view);
        let of = |budget| {
            let judged = judge.budget(budget);
            judged.findings.iter().map(|finding| format!("{:?}", judge.describe(&judged, finding))).collect::<Vec<_>>()
        };
        judge.budgets().into_iter().flat_map(of).collect()
    };
    for seed in 0..400 {
        let (before, [mut stored, mut layer, mut flat]) = (Scenario::new(seed), <[Namespace; 3]>::default());
        let mut change = Change::default();
        for object in before.manifests().into_iter().filter_map(model_of) {
            stored.insert(object.clone(), 1);
            flat.insert(object, 1);
        }
        // Another scenario reuses the names, with other labels.
        let mut writes = [before.manifests(), Scenario::new(seed + 1000).manifests()].concat();
        fastrand::Rng::with_seed(seed).shuffle(&mut writes);
        let counts = serde_json::json!({"spec": {"replicas": 2, "minReplicas": 2, "minReplicaCount": null}});
        for object in writes.into_iter().take(6).filter_map(|write| model_of(with(write, counts.clone()))) {
            layer.insert(object.clone(), 1);
            change.write(object.clone());
            flat.insert(object, 2);
        }
        let expected = judge(View::of(&flat));
        assert_eq!(judge(View::of(&stored).with_newer(&layer)), expected, "seed {seed}");
        assert_eq!(judge(View::of(&stored).with(&change)), expected, "seed {seed}");
        findings_seen += expected.len();
    }
    assert!(findings_seen > 1000);
}

/// Edits the manifests as a user would: by the YAML that the report shows.
fn apply(objects: &[Value], subject: &Id, fix: &Fix) -> String {
    let is_the_object = |id: &Id, object: &Value| object["kind"] == id.kind.to_string() && name(object) == id.name;
    let target = match fix {
        Fix::Add { .. } => return format!("{}---\n{}", yaml(objects), fix.yaml().unwrap()),
        Fix::Delete(budgets) => {
            let is_kept = |object: &&Value| !budgets.iter().any(|id| is_the_object(id, object));
            return yaml(&objects.iter().filter(is_kept).cloned().collect::<Vec<_>>());
        }
        Fix::Replicas { workload, .. } => workload,
        Fix::Floor { autoscaler, .. } | Fix::Pause { autoscaler, .. } => &autoscaler.id,
        Fix::Spec { .. } | Fix::AllowUnhealthy => subject,
    };
    let (edited, others): (Vec<_>, Vec<_>) = objects.iter().cloned().partition(|object| is_the_object(target, object));
    let change = fix.yaml().unwrap();
    let mut old = edited[0].clone();
    if let Fix::Pause { .. } = fix {
        // As in a merge patch, null removes an annotation.
        let annotation =
            |line: &str| line.trim().split_once(": ").map(|(key, value)| (key.into(), value.parse().unwrap()));
        let annotations: serde_json::Map<String, Value> = change.lines().filter_map(annotation).collect();
        return yaml(
            &[others, vec![with(old, serde_json::json!({"metadata": {"annotations": annotations}}))]].concat(),
        );
    }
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
