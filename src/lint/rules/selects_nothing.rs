use std::cmp::Reverse;

use super::{Check, Diagnosis, Doc, Weight};
use crate::{
    lint::{Fix, Severity, list},
    model::{Id, Kind, Labels, Requirement, Scene, Selector, Threshold, Unit},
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

fn fires(scene: &Scene) -> Option<Weight> {
    if !scene.shares.is_empty() {
        return None;
    }
    Some(if creator(scene).is_some() && !is_surely_a_slip(scene) { Weight::AtMost(Severity::Note) } else { Weight::Full })
}

fn creator<'a>(scene: &Scene<'a>) -> Option<&'a Id> {
    let name = &scene.budget.id.name;
    let likeliest = || scene.view.opaque_resources().min_by_key(|id| (!name.contains(id.name.as_str()), *id));
    scene.budget.owner.as_ref().filter(|owner| owner.kind.is_custom()).or_else(likeliest)
}

/// Whether waiting for a workload that is yet to come cannot explain the empty selection.
pub fn is_surely_a_slip(scene: &Scene) -> bool {
    let Some(selector) = scene.budget.selector.as_ref().filter(|selector| selector.is_satisfiable()) else { return true };
    nearest_miss(scene).is_some_and(|unit| unit.id.name == scene.budget.id.name || only_owner_matches(&unit, selector))
}

fn only_owner_matches(unit: &Unit, selector: &Selector) -> bool {
    selector.listed().next().is_some() && unit.workload.is_some_and(|workload| selector.matches(&workload.labels))
}

fn misses<'a>(unit: &'a Unit, selector: &'a Selector) -> impl Iterator<Item = &'a Requirement> {
    selector.requirements().iter().filter(|requirement| !requirement.accepts(unit.template_label(&requirement.key)))
}

fn nearest_miss<'a>(scene: &Scene<'a>) -> Option<Unit<'a>> {
    let (view, name) = (scene.view, &scene.budget.id.name);
    let everything = Selector::default();
    let selector = scene.budget.selector.as_ref().unwrap_or(&everything);
    let namesakes = [Kind::Deployment, Kind::StatefulSet, Kind::Rollout].map(|kind| view.workload(&Id::new(kind, name)));
    let few = view.objects().nth(MOST_NEIGHBOURS).is_none();
    let all = view.objects().take_while(|_| few).filter_map(|object| object.as_workload());
    let workloads = namesakes.into_iter().flatten().chain(view.neighbours(selector, MOST_NEIGHBOURS)).chain(all);
    let units = workloads.filter(|workload| workload.parent().is_none()).filter_map(|workload| Unit::of(view, &workload.id));
    let distance = |unit: &Unit| -> usize {
        let of = |requirement: &Requirement| match (requirement.sole_value(), unit.template_label(&requirement.key)) {
            (Some(wanted), Some(found)) if wanted.len().max(found.len()) < 64 => strsim::levenshtein(wanted, found),
            _ => 64,
        };
        misses(unit, selector).map(of).sum()
    };
    units.filter(|unit| unit.template.is_some()).min_by_key(|unit| {
        let signs = (only_owner_matches(unit, selector), unit.id.name == *name);
        (Reverse(signs), misses(unit, selector).count(), distance(unit), unit.id)
    })
}

fn diagnose(scene: &Scene) -> Diagnosis {
    let name = &scene.budget.id.name;
    let miss = nearest_miss(scene);
    let cause = match (&scene.budget.selector, creator(scene).filter(|_| !is_surely_a_slip(scene)), &miss) {
        (None, ..) => "it has no selector".into(),
        (Some(selector), ..) if !selector.is_satisfiable() => format!("no labels can match {selector}"),
        (Some(selector), Some(creator), _) => format!("nothing matches {selector}, unless a custom resource such as {creator} creates the pods"),
        (Some(selector), None, Some(unit)) => format!("nothing matches {selector}. {}", explain_miss(unit, selector)),
        (Some(selector), None, None) if selector.requirements().is_empty() => "its namespace has none".into(),
        (Some(selector), None, None) => format!("nothing matches {selector}"),
    };
    let miss = miss.filter(|_| creator(scene).is_none() || is_surely_a_slip(scene));
    let selectors = miss.iter().filter_map(|unit| unit.template).flat_map(|template| selectors_for(scene, template));
    let fixes = selectors.flat_map(|selector| {
        [None, Some(Threshold::ONE_AT_A_TIME)].map(|threshold| Fix::Spec { threshold, selector: Some(selector.clone()) })
    });
    Diagnosis {
        problem: format!("{name} selects no pod: {cause}."),
        options: vec![fixes.collect()],
        related: miss.map(|unit| unit.id.clone()).into_iter().collect(),
    }
}

fn explain_miss(unit: &Unit, selector: &Selector) -> String {
    if only_owner_matches(unit, selector) {
        return format!("{} has {} itself, but its pod template does not", unit.id, list(misses(unit, selector)));
    }
    let found = misses(unit, selector).map(|requirement| match unit.template_label(&requirement.key) {
        Some(value) => format!("{}={value}", requirement.key),
        None => format!("no label {}", requirement.key),
    });
    match list(found) {
        found if found.is_empty() => format!("The nearest is {}, which has no pod of that name", unit.id),
        found => format!("The nearest is {}, whose pods have {found}", unit.id),
    }
}

/// The template's values for the keys that the author chose, and then all of its labels.
fn selectors_for(scene: &Scene, template: &Labels) -> impl Iterator<Item = Selector> + use<> {
    let keys = scene.budget.selector.iter().flat_map(Selector::requirements).map(|requirement| &requirement.key);
    let same_keys = keys.filter_map(|key| Some(Requirement::equals(key, template.get(key)?))).collect();
    [same_keys, Selector::lasting(template)].into_iter().filter(|selector| !selector.requirements().is_empty())
}
