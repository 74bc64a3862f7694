use super::{Check, Diagnosis, Doc, Weight, shared};
use crate::{
    lint::{BudgetAnalysis, Fix, Severity, list},
    model::{Requirement, Role, SelectedPods, Threshold, well_known::JOB_NAME},
};

pub const DOC: Doc = Doc {
    severity: Severity::Error,
    summary: "the budget needs its pods' scale, and some have none",
    why: "`maxUnavailable` and percentages make the controller ask each pod's owner for its replica count. \
          One pod of a Job, a DaemonSet or a custom resource without `/scale` fails the whole budget, \
          even once that pod has finished. Pods without an owner, alone, give a count of 0. \
          It is a warning where only DaemonSet pods are held, which a drain skips, or where only hook Jobs cause it.",
    example: "# A backup CronJob's pods carry app: db too.\nspec:\n  maxUnavailable: 1\n  selector:\n    matchLabels:\n      app: db",
    check: Some(Check { fires, diagnose }),
};

fn fires(analysis: &BudgetAnalysis) -> Option<Weight> {
    if !analysis.counts.is_uncountable || analysis.budget.threshold.is_zero() {
        return None;
    }
    let totals = &analysis.selection.totals;
    let outlasts_hooks = totals.scale == 0 || totals.has_lasting_owner_without_scale;
    let stops_a_drain = outlasts_hooks && analysis.selection.running().any(SelectedPods::stops_a_drain);
    Some(if stops_a_drain { Weight::Full } else { Weight::STOPS_NO_DRAIN })
}

fn diagnose(analysis: &BudgetAnalysis) -> Diagnosis {
    let BudgetAnalysis { budget, selection, counts, .. } = analysis;
    let lacks_owners = selection.without_scale().len() == 0;
    let culprits = if lacks_owners { selection.running() } else { selection.without_scale() };
    let names = list(culprits.clone().map(|pods| pods.owner.id));
    let have = if culprits.len() == 1 { "has" } else { "have" };
    let what = if lacks_owners { "no owner to give one" } else { "none" };
    let when = if selection.totals.all == selection.totals.daemon {
        ", though a drain skips its pods"
    } else if !lacks_owners && selection.without_scale().all(|pods| pods.owner.role == Role::Batch) {
        " while a Job pod exists, even a finished one"
    } else {
        ""
    };
    let mut options = vec![narrower(analysis)];
    if !selection.totals.has_uncounted_pods {
        options.push(vec![Fix::threshold(Threshold::all_but_one_of(counts.current_healthy))]);
    }
    Diagnosis {
        problem: format!(
            "{} allows no eviction{when}: {} needs a replica count for each pod, and {names} {have} {what}.",
            budget.id.name, budget.threshold
        ),
        related: shared::related(culprits),
        options,
    }
}

/// Selectors that keep every workload with a scale, and may drop the others.
fn narrower(analysis: &BudgetAnalysis) -> Vec<Fix> {
    const MOST_TRIED: usize = 16;
    let Some(selector) = analysis.budget.selector.as_ref().filter(|_| analysis.selection.totals.scaled > 0) else {
        return Vec::new();
    };
    let common = analysis.selection.common_labels().map(|(key, value)| Requirement::equals(key, value));
    let extra = common.take(MOST_TRIED).chain([Requirement::absent(JOB_NAME)]);
    extra.map(|requirement| Fix::selector(selector.and(requirement))).collect()
}
