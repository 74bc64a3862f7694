use super::{Check, Diagnosis, Doc, Weight};
use crate::{
    lint::{Fix, Severity, list},
    model::{JOB_NAME, Requirement, Role, Scene, Share, Threshold},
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

fn fires(scene: &Scene) -> Option<Weight> {
    if !scene.room.uncountable || scene.budget.threshold.is_zero() {
        return None;
    }
    let lasting = scene.room.scale == 0 || scene.without_scale().any(|share| !share.unit.is_hook());
    Some(Weight::stopping_a_drain(lasting && scene.running().any(Share::stops_a_drain)))
}

fn diagnose(scene: &Scene) -> Diagnosis {
    let budget = scene.budget;
    let mut culprits: Vec<_> = scene.without_scale().map(|share| share.unit.id.clone()).collect();
    let has = |culprits: &[_]| if culprits.len() == 1 { "has" } else { "have" };
    let cause = if culprits.is_empty() {
        culprits.extend(scene.running().map(|share| share.unit.id.clone()));
        format!("{} {} no owner to give one", list(&culprits), has(&culprits))
    } else {
        format!("{} {} none", list(&culprits), has(&culprits))
    };
    let when = if scene.running().all(|share| share.unit.role == Role::Daemon) {
        ", though a drain skips its pods"
    } else if scene.without_scale().next().is_some() && scene.without_scale().all(|share| share.unit.role == Role::Batch) {
        " while a Job pod exists, even a finished one"
    } else {
        ""
    };
    let is_counted = scene.running().all(|share| share.take.counted);
    let by_number = is_counted.then(|| Fix::threshold(Threshold::all_but_one_of(scene.room.healthy)));
    Diagnosis {
        problem: format!("{} allows no eviction{when}: {} needs a replica count for each pod, and {cause}.", budget.id.name, budget.threshold),
        related: culprits,
        options: vec![narrower(scene), by_number.into_iter().collect()],
    }
}

/// Selectors that keep every workload with a scale, and may drop the others.
fn narrower(scene: &Scene) -> Vec<Fix> {
    let (Some(selector), Some(first)) = (&scene.budget.selector, scene.scaled().next()) else { return Vec::new() };
    let shared = first.unit.template.into_iter().flat_map(|labels| labels.lasting());
    let shared = shared.filter(|&(key, value)| scene.scaled().all(|share| share.unit.template_label(key) == Some(value)));
    let extra = shared.map(|(key, value)| Requirement::equals(key, value)).take(16).chain([Requirement::absent(JOB_NAME)]);
    extra.map(|requirement| Fix::selector(selector.and(requirement))).collect()
}
