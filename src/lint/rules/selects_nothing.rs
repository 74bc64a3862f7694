use std::{cmp::Reverse, collections::BTreeSet};

use super::{Check, Diagnosis, Doc, Weight};
use crate::{
    lint::{BudgetAnalysis, Fix, Severity, list},
    model::{Budget, Id, Kind, Labels, Object, Requirement, Selector, Threshold, WorkloadPods},
};

pub const DOC: Doc = Doc {
    severity: Severity::Warning,
    summary: "no pod and no pod template matches the selector",
    why: "The budget protects nothing, and nothing says so. The usual slip is a label that the workload has \
          but its pods do not. A budget without a selector selects no pod. \
          It is a note where a custom resource may create the pods.",
    example: "# component: server is on the Deployment, not on its template.\nspec:\n  selector:\n    matchLabels:\n      \
              app: web\n      component: server",
    check: Some(Check { fires, diagnose }),
};

/// A label that more workloads than this share says little about which one was meant.
const MOST_NEIGHBOURS: usize = 64;
/// The distance between values that have nothing in common: no label value is as long.
const FARTHEST: usize = 64;

fn fires(analysis: &BudgetAnalysis) -> Option<Weight> {
    if !analysis.selection.is_empty() {
        return None;
    }
    Some(if likely_creator(analysis).is_some() { Weight::AtMost(Severity::Note) } else { Weight::Full })
}

/// The custom resource that may yet create the pods.
fn likely_creator<'a>(analysis: &BudgetAnalysis<'a>) -> Option<&'a Id> {
    let is_in_name = |id: &Id| analysis.name().contains(id.name.as_str());
    let resources = analysis.view.opaque_resources().map(|resource| &resource.id);
    let owner = analysis.budget.owner.as_ref().filter(|owner| owner.kind.is_custom());
    let creator = owner.or_else(|| resources.take(MOST_NEIGHBOURS).min_by_key(|id| (!is_in_name(id), *id)))?;
    if is_surely_a_slip(analysis) {
        return None;
    }
    Some(nearest_miss(analysis).and_then(|miss| taken_over_by(analysis, &miss)).unwrap_or(creator))
}

/// Flagger, for one, runs a copy of its target under other labels.
fn taken_over_by<'a>(analysis: &BudgetAnalysis<'a>, pods: &WorkloadPods) -> Option<&'a Id> {
    analysis.view.resources_targeting(pods.id).map(|resource| &resource.id).min()
}

/// Whether waiting for a workload that is yet to come cannot explain the empty selection.
pub fn is_surely_a_slip(analysis: &BudgetAnalysis) -> bool {
    let Some(selector) = analysis.budget.selector.as_ref().filter(|selector| selector.is_satisfiable()) else {
        return true;
    };
    let miss = nearest_miss(analysis).filter(|miss| taken_over_by(analysis, miss).is_none());
    miss.is_some_and(|miss| miss.id.name == analysis.name() || only_owner_matches(&miss, selector))
}

fn only_owner_matches(pods: &WorkloadPods, selector: &Selector) -> bool {
    selector.listed().next().is_some() && pods.workload.is_some_and(|workload| selector.matches(&workload.labels))
}

fn unmet<'a>(pods: &'a WorkloadPods, selector: &'a Selector) -> impl Iterator<Item = &'a Requirement> {
    selector.requirements().iter().filter(|requirement| !requirement.accepts(pods.template_label(&requirement.key)))
}

/// Orders workloads from the likeliest to have been meant.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Nearness<'a> {
    only_owner_matches: Reverse<bool>,
    is_namesake: Reverse<bool>,
    unmet_requirements: usize,
    edits: usize,
    id: &'a Id,
}

fn nearest_miss<'a>(analysis: &BudgetAnalysis<'a>) -> Option<WorkloadPods<'a>> {
    let (view, name) = (analysis.view, analysis.name());
    let everything = Selector::default();
    let selector = analysis.budget.selector.as_ref().unwrap_or(&everything);

    let namesakes = [Kind::Deployment, Kind::StatefulSet, Kind::Rollout].map(|kind| Id::new(kind, name));
    let mut workloads: Vec<_> = namesakes.iter().filter_map(|id| view.workload(id)).collect();
    workloads.extend(view.neighbours(selector, MOST_NEIGHBOURS));
    if view.objects().nth(MOST_NEIGHBOURS).is_none() {
        workloads.extend(view.objects().filter_map(Object::as_workload));
    }
    let ids: BTreeSet<&Id> = workloads.iter().filter(|found| found.parent().is_none()).map(|found| &found.id).collect();

    let candidates = ids.into_iter().take(4 * MOST_NEIGHBOURS).filter_map(|id| view.workload_pods(id));
    candidates.filter(|pods| pods.template.is_some()).min_by_key(|pods| Nearness {
        only_owner_matches: Reverse(only_owner_matches(pods, selector)),
        is_namesake: Reverse(pods.id.name == name),
        unmet_requirements: unmet(pods, selector).count(),
        edits: unmet(pods, selector).map(|requirement| edits_to_meet(pods, requirement)).sum(),
        id: pods.id,
    })
}

fn edits_to_meet(pods: &WorkloadPods, requirement: &Requirement) -> usize {
    match (requirement.sole_value(), pods.template_label(&requirement.key)) {
        (Some(wanted), Some(found)) if wanted.len().max(found.len()) < FARTHEST => strsim::levenshtein(wanted, found),
        _ => FARTHEST,
    }
}

fn diagnose(analysis: &BudgetAnalysis) -> Diagnosis {
    let creator = likely_creator(analysis);
    let miss = if creator.is_some() { None } else { nearest_miss(analysis) };
    let cause = match (&analysis.budget.selector, creator, &miss) {
        (None, ..) => "it has no selector".into(),
        (Some(selector), ..) if !selector.is_satisfiable() => format!("no labels can match {selector}"),
        (Some(selector), Some(creator), _) => {
            format!("nothing matches {selector}, unless a custom resource such as {creator} creates the pods")
        }
        (Some(selector), None, Some(miss)) => format!("nothing matches {selector}. {}", explain_miss(miss, selector)),
        (Some(selector), None, None) if selector.requirements().is_empty() => "its namespace has none".into(),
        (Some(selector), None, None) => format!("nothing matches {selector}"),
    };
    let mut fixes = Vec::new();
    for selector in miss.iter().filter_map(|miss| miss.template).flat_map(|own| selectors_for(analysis.budget, own)) {
        fixes.push(Fix::selector(selector.clone()));
        fixes.push(Fix::selector_and_threshold(selector, Threshold::ONE_AT_A_TIME));
    }
    Diagnosis {
        problem: format!("{} selects no pod: {cause}.", analysis.name()),
        options: vec![fixes],
        related: miss.map(|miss| miss.id.clone()).into_iter().collect(),
    }
}

fn explain_miss(miss: &WorkloadPods, selector: &Selector) -> String {
    if only_owner_matches(miss, selector) {
        return format!("{} has {} itself, but its pod template does not", miss.id, list(unmet(miss, selector)));
    }
    let found = unmet(miss, selector).map(|requirement| match miss.template_label(&requirement.key) {
        Some(value) => format!("{}={value}", requirement.key),
        None => format!("no label {}", requirement.key),
    });
    match list(found) {
        found if found.is_empty() => format!("The nearest is {}, which has no pod of that name", miss.id),
        found => format!("The nearest is {}, whose pods have {found}", miss.id),
    }
}

/// The template's values for the keys that the author chose, and then all of its labels.
fn selectors_for(budget: &Budget, template: &Labels) -> impl Iterator<Item = Selector> + use<> {
    let keys = budget.selector.iter().flat_map(Selector::requirements).map(|requirement| &requirement.key);
    let same_keys = keys.filter_map(|key| Some(Requirement::equals(key, template.get(key)?))).collect();
    [same_keys, Selector::lasting(template)].into_iter().filter(|selector| !selector.requirements().is_empty())
}
