//! Every rule on what a cluster holds now.

mod denied_in;

use std::cmp::Reverse;

use crate::{
    cluster::Surveyed,
    drain::{self, LiveBudgets},
    judge::{Judge, Judged},
    lint::{Excuse, Finding, Linter, Rule, Severity},
    model::{Budget, Id, Kind},
    report::{CheckedBudget, Entry, Report},
    store::View,
};

/// `now` is in Unix seconds.
pub fn audit(linter: Linter, cluster: Surveyed, now: i64) -> Report {
    let mut report = Report { is_audit: true, ..Report::default() };
    report.problems.extend(cluster.gaps.iter().cloned().map(Into::into));
    let mut entries = Vec::new();
    for (name, namespace) in &cluster.namespaces {
        entries.extend(audit_namespace(linter, &cluster, name, now));
        report.budgets.extend(namespace.contents.budgets().map(|budget| CheckedBudget::new(name, budget)));
    }
    entries.sort_by_cached_key(|Entry { finding, namespace, .. }| {
        (Reverse(finding.severity), namespace.clone(), finding.subject.clone(), finding.rule)
    });
    report.budgets.sort_unstable();
    // A waiver lets a write through, but not a drain.
    let counts = |Entry { finding, .. }: &Entry| match finding.standing.excuse {
        Some(Excuse::Waived(_)) => finding.severity == Severity::Error,
        Some(Excuse::Exempt) => false,
        None => true,
    };
    (report.entries, report.excused) = entries.into_iter().partition(counts);
    report
}

fn audit_namespace(linter: Linter, cluster: &Surveyed, name: &str, now: i64) -> Vec<Entry> {
    let namespace = &cluster.namespaces[name];
    let judge = Judge::of_stored(linter, name, View::of(&namespace.contents));
    let live_budgets = LiveBudgets::of(namespace);
    let mut entries = Vec::new();
    for budget in judge.budgets() {
        let judged = judge.budget(budget);
        for (finding, denied_in) in judged.findings.iter().zip(denied_in::mildest_modes(cluster, name, &judged)) {
            entries.push(Entry { denied_in, ..Entry::new(name, judge.describe(&judged, finding)) });
        }
        if !judged.findings.iter().any(explains_a_held_pod) {
            entries.extend(blocked_now(&judge, &live_budgets, budget, now).map(|finding| Entry::new(name, finding)));
        }
    }
    for workload in judge.workloads() {
        let finding = judge.workload(workload).map(|judged| judge.describe_workload(workload, &judged));
        entries.extend(finding.map(|finding| Entry::new(name, finding)));
    }
    for pod in &namespace.pods {
        let Some(cause) = drain::stuck_terminating(&pod.status, now) else { continue };
        let finding =
            judge.outside_finding(Rule::BlockedNow, &Id::new(Kind::Pod, &pod.status.name), None, cause.message);
        entries.extend(finding.map(|finding| Entry::new(name, Finding { remarks: vec![cause.fix], ..finding })));
    }
    entries
}

fn explains_a_held_pod(finding: &Judged) -> bool {
    finding.severity == Severity::Error && (finding.rule.means_no_room() || finding.rule == Rule::OverlappingBudgets)
}

fn blocked_now(judge: &Judge, live_budgets: &LiveBudgets, budget: &Budget, now: i64) -> Option<Finding> {
    let hold = drain::held_now(live_budgets, &budget.id.name, now)?;
    let mut finding = judge.outside_finding(Rule::BlockedNow, &budget.id, Some(budget), hold.cause.message)?;
    if hold.is_passing {
        finding.severity = finding.severity.min(Severity::Warning);
        finding.remarks.insert(0, "It is replacing pods, so this may pass by itself.".into());
    } else {
        finding.remarks.insert(0, hold.cause.fix);
    }
    Some(finding)
}
