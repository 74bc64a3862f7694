use super::{Check, Diagnosis, Doc, shared, shortage};
use crate::{
    lint::{BudgetAnalysis, Fix, Severity, count, list},
    model::{Budget, Labels, Requirement, Selector, Shortage, Threshold},
};

pub const DOC: Doc = Doc {
    severity: Severity::Error,
    summary: "the budget selects part of a workload, is measured against the whole, and so allows nothing",
    why: "`maxUnavailable` and percentages are taken from the owner's full replica count, \
          so each pod that the selector leaves out counts as unavailable for good.",
    example: "# The StatefulSet has 3 replicas: 2 must stay healthy, and the budget sees 1.\nspec:\n  maxUnavailable: 1\n  \
              selector:\n    matchLabels:\n      statefulset.kubernetes.io/pod-name: db-0",
    check: Some(Check { fires: |analysis| shortage::fires(analysis, Shortage::PartialSelection), diagnose }),
};

fn diagnose(analysis: &BudgetAnalysis) -> Diagnosis {
    let BudgetAnalysis { budget, counts, selection, .. } = analysis;
    let templates = selection.partial().filter_map(|pods| pods.owner.template);
    let whole = templates.flat_map(|template| [met_by(template, budget), Selector::lasting(template)]);
    let whole = whole.filter(|selector| !selector.requirements().is_empty());
    Diagnosis {
        problem: format!(
            "{} allows no eviction: it selects {}, but {} is measured against all {} replicas of {}, \
             so {} must stay healthy.",
            budget.id.name,
            count(counts.current_healthy, "pod"),
            budget.threshold,
            counts.expected_pods,
            list(analysis.counted().map(|pods| pods.owner.id)),
            counts.desired_healthy,
        ),
        related: shared::related(selection.partial()),
        options: vec![
            whole.take(4).map(Fix::selector).collect(),
            vec![Fix::threshold(Threshold::all_but_one_of(counts.current_healthy))],
        ],
    }
}

/// The part of the budget's selector that every pod of the template meets.
fn met_by(template: &Labels, budget: &Budget) -> Selector {
    let is_met = |own: &&Requirement| own.sole_value().is_some_and(|value| template.get(&own.key) == Some(value));
    budget.selector.iter().flat_map(Selector::requirements).filter(is_met).cloned().collect()
}
