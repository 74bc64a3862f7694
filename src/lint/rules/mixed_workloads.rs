use super::{Check, Diagnosis, Doc, Weight};
use crate::{
    lint::{BudgetAnalysis, Fix, Severity, count, selection::Mix},
    model::{Requirement, SelectedPods},
};

pub const DOC: Doc = Doc {
    severity: Severity::Note,
    summary: "one budget spans unrelated workloads, so one can be emptied",
    why: "A budget counts all of its pods together and does not care whose go. Workloads are taken as unrelated \
          when their name or component labels differ, so the zones or shards of one application are left alone.",
    example: "# Both web (3 replicas) and cache (1) carry team: shop.\nspec:\n  maxUnavailable: 1\n  selector:\n    \
              matchLabels:\n      team: shop",
    check: Some(Check { fires, diagnose }),
};

fn fires(analysis: &BudgetAnalysis) -> Option<Weight> {
    let allowed = analysis.counts.allowed_of_some()?;
    let can_be_emptied = u64::from(analysis.selection.mix()?.smallest.count()) <= allowed;
    can_be_emptied.then_some(Weight::Full)
}

fn diagnose(analysis: &BudgetAnalysis) -> Diagnosis {
    let Some(Mix { smallest, other, key }) = analysis.selection.mix() else { return Diagnosis::default() };
    let only = |pods: &SelectedPods| {
        let requirement = match pods.owner.template_label(key) {
            Some(value) => Requirement::equals(key, value),
            None => Requirement::absent(key),
        };
        Some(Fix::selector(analysis.budget.selector.as_ref()?.and(requirement)))
    };
    Diagnosis {
        problem: format!(
            "{} counts {} and {} together, so the {} that it allows can empty {}.",
            analysis.name(),
            smallest.owner.id,
            other.owner.id,
            count(analysis.counts.disruptions_allowed.unwrap_or_default(), "eviction"),
            smallest.owner.id,
        ),
        related: vec![smallest.owner.id.clone(), other.owner.id.clone()],
        options: vec![[other, smallest].into_iter().filter_map(only).collect()],
    }
}
