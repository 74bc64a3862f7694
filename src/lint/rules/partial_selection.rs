use super::{Check, Diagnosis, Doc, shared, shortage};
use crate::{
    lint::{Fix, Severity, count, list},
    model::{Scene, Selector, Shortage, Threshold},
};

pub const DOC: Doc = Doc {
    severity: Severity::Error,
    summary: "the budget selects part of a workload, is measured against the whole, and so allows nothing",
    why: "`maxUnavailable` and percentages are taken from the owner's full replica count, \
          so each pod that the selector leaves out counts as unavailable for good.",
    example: "# The StatefulSet has 3 replicas: 2 must stay healthy, and the budget sees 1.\nspec:\n  maxUnavailable: 1\n  \
              selector:\n    matchLabels:\n      statefulset.kubernetes.io/pod-name: db-0",
    check: Some(Check { fires: |scene| shortage::fires(scene, Shortage::PartialSelection), diagnose }),
};

fn diagnose(scene: &Scene) -> Diagnosis {
    let (budget, room) = (scene.budget, &scene.room);
    let split = || scene.counted().filter(|share| share.is_partial());
    let whole = split().filter_map(|share| {
        let template = share.unit.template?;
        let requirements = budget.selector.iter().flat_map(Selector::requirements);
        let kept: Selector = requirements.filter(|own| own.sole_value().is_some_and(|v| template.get(&own.key) == Some(v))).cloned().collect();
        Some([kept, Selector::lasting(template)])
    });
    let whole = whole.flatten().filter(|selector| !selector.requirements().is_empty());
    Diagnosis {
        problem: format!(
            "{} allows no eviction: it selects {}, but {} is measured against all {} replicas of {}, so {} must stay healthy.",
            budget.id.name,
            count(room.healthy, "pod"),
            budget.threshold,
            room.scale,
            list(scene.counted().map(|share| share.unit.id)),
            room.required,
        ),
        related: shared::evidence(split()),
        options: vec![whole.take(4).map(Fix::selector).collect(), vec![Fix::threshold(Threshold::all_but_one_of(room.healthy))]],
    }
}
