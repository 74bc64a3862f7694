use super::{Check, Diagnosis, Doc, Weight};
use crate::{
    lint::{Fix, Severity, count},
    model::{Requirement, Scene, Share},
};

pub const DOC: Doc = Doc {
    severity: Severity::Note,
    summary: "one budget spans unrelated workloads, so one can be emptied",
    why: "A budget counts all of its pods together and does not care whose go. Workloads are taken as unrelated \
          when their name or component labels differ, so the zones or shards of one application are left alone.",
    example: "# Both web (3 replicas) and cache (1) carry team: shop.\nspec:\n  maxUnavailable: 1\n  selector:\n    \
              matchLabels:\n      team: shop",
    check: Some(Check { fires: |scene| exposed(scene).map(|_| Weight::Full), diagnose }),
};

const IDENTITY: [&str; 5] = ["app.kubernetes.io/name", "app", "k8s-app", "app.kubernetes.io/component", "component"];

/// A workload that can be emptied, an unrelated one, and the label that tells them apart.
fn exposed<'a>(scene: &'a Scene<'a>) -> Option<(&'a Share<'a>, &'a Share<'a>, &'static str)> {
    let allowed = scene.room.allowed_of_some()?;
    let smallest = scene.scaled().min_by_key(|share| share.take.pods).filter(|share| u64::from(share.take.pods) <= allowed)?;
    scene.scaled().filter(|other| other.unit.id != smallest.unit.id).find_map(|other| {
        let key = IDENTITY.into_iter().find(|key| other.unit.template_label(key) != smallest.unit.template_label(key))?;
        Some((smallest, other, key))
    })
}

fn diagnose(scene: &Scene) -> Diagnosis {
    let Some((smallest, other, key)) = exposed(scene) else { return Diagnosis::default() };
    let only = |share: &Share| {
        let requirement = share.unit.template_label(key).map_or(Requirement::absent(key), |value| Requirement::equals(key, value));
        Some(Fix::selector(scene.budget.selector.as_ref()?.and(requirement)))
    };
    Diagnosis {
        problem: format!(
            "{} counts {} and {} together, so the {} that it allows can empty {}.",
            scene.budget.id.name,
            smallest.unit.id,
            other.unit.id,
            count(scene.room.allowed.unwrap_or_default(), "eviction"),
            smallest.unit.id,
        ),
        related: vec![smallest.unit.id.clone(), other.unit.id.clone()],
        options: vec![[other, smallest].into_iter().filter_map(only).collect()],
    }
}
