use super::{Check, Diagnosis, Doc, Weight};
use crate::{
    lint::{BudgetAnalysis, Fix, OverlapKind, Severity, list},
    model::{Operator, Requirement, Selector},
};

pub const DOC: Doc = Doc {
    severity: Severity::Error,
    summary: "two budgets select one pod, or this one selects no pod yet and its selector lies inside another's",
    why: "The Eviction API refuses a pod that has two budgets, whatever room they have, and the drain fails. \
          Each of the two gets a finding. Selectors that could meet, but meet on no pod or template, are left alone. \
          It is a warning where they share only DaemonSet pods or those of hook Jobs.",
    example: "# Another budget selects app: web, and an empty selector takes every pod.\nspec:\n  maxUnavailable: 1\n  selector: {}",
    check: Some(Check { fires, diagnose }),
};

/// As many as a sentence names.
const MOST_DELETED: usize = 3;

fn fires(analysis: &BudgetAnalysis) -> Option<Weight> {
    // The worst comes first.
    let worst = analysis.overlaps.first()?;
    Some(if worst.kind.is_harmless() { Weight::STOPS_NO_DRAIN } else { Weight::Full })
}

fn diagnose(analysis: &BudgetAnalysis) -> Diagnosis {
    let name = analysis.name();
    let other_ids = || analysis.overlaps.iter().map(|overlap| overlap.other.id.clone());
    let others = list(other_ids().map(|id| id.name));
    let mut shared: Vec<_> = analysis.overlaps.iter().filter_map(|overlap| overlap.kind.workload()).collect();
    shared.sort_unstable();
    shared.dedup();
    let overlap = match analysis.overlaps.first().map(|overlap| overlap.kind) {
        Some(OverlapKind::Inside) => {
            format!("{name} selects no pod yet, but any that it selects will also fall under {others}")
        }
        Some(OverlapKind::Around) => format!("{name} will also select any pod that falls under {others}"),
        _ => format!("{name} shares pods of {} with {others}", list(&shared)),
    };
    let (delete_it, delete_the_others) = (Fix::delete(analysis.budget), Fix::Delete(other_ids().collect()));
    let deletions = match analysis.overlaps.len() {
        1 => vec![vec![delete_it], vec![delete_the_others]],
        // Without this budget, those would still overlap on its pods.
        ..=MOST_DELETED if analysis.overlaps.iter().all(|overlap| overlap.other.is_wider_than(analysis.budget)) => {
            vec![vec![delete_the_others]]
        }
        _ => vec![vec![delete_it]],
    };
    Diagnosis {
        problem: format!("{overlap}, and a pod under two budgets can never be evicted."),
        related: other_ids().chain(shared.into_iter().cloned()).collect(),
        options: [vec![narrower(analysis)], deletions].concat(),
    }
}

/// Selectors that leave out the pods which the other budgets name by one label.
fn narrower(analysis: &BudgetAnalysis) -> Vec<Fix> {
    const MOST_TRIED: usize = 8;
    let Some(selector) = &analysis.budget.selector else { return Vec::new() };
    let theirs = || analysis.overlaps.iter().filter_map(|overlap| overlap.other.selector.as_ref());
    // Excluding what this selector asks for too would leave nothing.
    let is_only_theirs = |listed: &&Requirement| selector.requirements().binary_search(listed).is_err();
    let keys = theirs().take(1).flat_map(Selector::listed).filter(is_only_theirs).map(|listed| &listed.key);
    let excluding = keys.take(MOST_TRIED).map(|key| {
        let on_key = theirs().flat_map(Selector::listed).filter(|listed| listed.key == *key);
        selector.and(Requirement::new(key, Operator::NotIn, on_key.flat_map(Requirement::values)))
    });
    excluding.filter(Selector::is_satisfiable).map(Fix::selector).collect()
}
