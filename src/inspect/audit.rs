//! Every rule on what a cluster holds now.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{
    admission::mode_that_denies,
    cluster::{Gap, SurveyedNamespace},
    drain::{self, Cause, Guards},
    lint::{Excuse, Finding, Linter, Rule, Severity},
    model::{Id, Kind, Object, Scene, Text, View},
    report::{Entry, Report},
};

pub fn audit(linter: &Linter, namespaces: &BTreeMap<Text, SurveyedNamespace>, gaps: Vec<Gap>, now: i64) -> Report {
    let mut report =
        Report { is_audit: true, problems: gaps.into_iter().map(Into::into).collect(), ..Report::default() };
    let mut entries = Vec::new();
    for (name, namespace) in namespaces {
        let first = entries.len();
        audit_namespace(linter, name, namespace, now, &mut entries);
        if linter.settings.exempts_namespace(name) {
            for entry in &mut entries[first..] {
                (entry.finding.excuse, entry.denied_in) = (Some(Excuse::Exempt), None);
            }
        }
        report.budgets.extend(namespace.contents.budgets().map(|budget| (name.clone(), budget.id.name.clone())));
    }
    entries.sort_by_cached_key(|Entry { finding, namespace, .. }| {
        (Reverse(finding.severity), namespace.clone(), finding.subject.clone(), finding.rule)
    });
    report.budgets.sort_unstable();
    // A waiver lets a write through, but not a drain.
    let counts = |Entry { finding, .. }: &Entry| match finding.excuse {
        Some(Excuse::Waived(_)) => finding.severity == Severity::Error,
        Some(Excuse::Exempt) => false,
        None => true,
    };
    (report.entries, report.excused) = entries.into_iter().partition(counts);
    report
}

fn audit_namespace(linter: &Linter, name: &str, namespace: &SurveyedNamespace, now: i64, entries: &mut Vec<Entry>) {
    let (view, guards) = (View::of(&namespace.contents), Guards::of(namespace));
    for budget in namespace.contents.budgets() {
        let (scene, first) = (Scene::new(&view, budget), entries.len());
        entries.extend(
            linter
                .judge(&scene)
                .map(|finding| Entry { denied_in: mode_that_denies(&finding, &scene), ..Entry::new(name, finding) }),
        );
        let is_explained = |Entry { finding, .. }: &Entry| {
            finding.severity == Severity::Error
                && (finding.rule.means_no_room() || finding.rule == Rule::OverlappingBudgets)
        };
        if !entries[first..].iter().any(is_explained)
            && let Some((Cause { message, fix, .. }, passing)) = drain::held_now(&guards, &budget.id.name, now)
            && let Some(mut finding) = linter.finding(Rule::BlockedNow, budget, message)
        {
            finding
                .remarks
                .insert(0, if passing { "It is replacing pods, so this may pass by itself.".into() } else { fix });
            finding.severity = finding.severity.min(if passing { Severity::Warning } else { Severity::Error });
            entries.push(Entry::new(name, finding));
        }
    }
    let workloads = namespace.contents.objects().filter_map(Object::as_workload);
    entries.extend(
        workloads
            .filter_map(|workload| linter.judge_workload(&view, workload))
            .map(|finding| Entry::new(name, finding)),
    );
    for pod in &namespace.pods {
        if let Some((cause, severity)) =
            drain::stuck_terminating(&pod.status, now).zip(linter.settings.severity(Rule::BlockedNow))
        {
            let finding = Finding::new(Rule::BlockedNow, severity, Id::new(Kind::Pod, &pod.status.name), cause.message);
            entries.push(Entry::new(name, Finding { remarks: vec![cause.fix], ..finding }));
        }
    }
}
