use super::{Check, Diagnosis, Doc, Weight};
use crate::{
    lint::{Fix, Severity, list},
    model::{Meeting, Operator, Requirement, Scene},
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

fn fires(scene: &Scene) -> Option<Weight> {
    (!scene.rivals.is_empty()).then(|| Weight::stopping_a_drain(!scene.rivals.iter().all(|rival| rival.meeting.is_harmless())))
}

fn diagnose(scene: &Scene) -> Diagnosis {
    let name = &scene.budget.id.name;
    let rivals = list(scene.rivals.iter().map(|rival| &rival.budget.id.name));
    let mut shared: Vec<_> =
        scene.rivals.iter().filter_map(|rival| if let Meeting::Pods { of, .. } = rival.meeting { Some(of) } else { None }).collect();
    shared.sort_unstable();
    shared.dedup();
    let overlap = match scene.rivals.first().map(|rival| rival.meeting) {
        Some(Meeting::Inside) => format!("{name} selects no pod yet, but any that it selects will also fall under {rivals}"),
        Some(Meeting::Around) => format!("{name} will also select any pod that falls under {rivals}"),
        _ => format!("{name} shares pods of {} with {rivals}", list(&shared)),
    };
    let rival_ids = || scene.rivals.iter().map(|rival| rival.budget.id.clone());
    Diagnosis {
        problem: format!("{overlap}, and a pod under two budgets can never be evicted."),
        related: rival_ids().chain(shared.into_iter().cloned()).collect(),
        options: vec![narrower(scene), vec![Fix::Delete(scene.budget.id.clone())], rival_ids().take(1).map(Fix::Delete).collect()],
    }
}

/// Selectors that leave out the pods which the rivals name by one label.
fn narrower(scene: &Scene) -> Vec<Fix> {
    let (Some(selector), Some(first)) = (&scene.budget.selector, scene.rivals.first()) else { return Vec::new() };
    let listed = || scene.rivals.iter().filter_map(|rival| rival.budget.selector.as_ref()).flat_map(|theirs| theirs.listed());
    let keys = first.budget.selector.iter().flat_map(|theirs| theirs.listed()).map(|requirement| &requirement.key);
    let excluding = keys.map(|key| {
        let values = listed().filter(|requirement| requirement.key == *key).flat_map(Requirement::values);
        selector.and(Requirement::new(key, Operator::NotIn, values))
    });
    excluding.filter(|narrowed| narrowed.is_satisfiable()).take(8).map(Fix::selector).collect()
}
