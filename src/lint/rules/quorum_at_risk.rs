use super::{Check, Diagnosis, Doc, Weight, shared};
use crate::{
    lint::Severity,
    model::{Kind, Scene, Share},
};

pub const DOC: Doc = Doc {
    severity: Severity::Note,
    summary: "a StatefulSet of three or more may lose its majority",
    why: "Databases and queues that elect a leader stop taking writes once half of their members are gone. \
          Not every StatefulSet elects one, so this is only a note.",
    example: "# The StatefulSet has 3 replicas, and 2 may go.\nspec:\n  minAvailable: 1",
    check: Some(Check { fires: |scene| at_risk(scene).map(|_| Weight::Full), diagnose }),
};

/// The StatefulSet, and how many of its pods may go.
fn at_risk<'a>(scene: &'a Scene<'a>) -> Option<(&'a Share<'a>, u64)> {
    // Where all may go, protects-nothing has said so.
    let allowed = scene.room.allowed_of_some()?;
    let sets = scene.running().filter(|share| share.unit.id.kind == Kind::StatefulSet && !share.is_partial());
    let mut losses = sets.map(|share| (share, allowed.min(share.take.pods.into())));
    losses.find(|(share, lost)| share.take.pods >= 3 && lost * 2 >= share.take.pods.into())
}

fn diagnose(scene: &Scene) -> Diagnosis {
    let Some((share, lost)) = at_risk(scene) else { return Diagnosis::default() };
    let (budget, set) = (scene.budget, share.unit.id);
    Diagnosis {
        problem: format!(
            "{} puts a quorum at risk: {} lets {lost} of {set}'s {} replicas go at once, which leaves no majority.",
            budget.id.name, budget.threshold, share.take.pods,
        ),
        related: vec![set.clone()],
        options: vec![shared::one_at_a_time(scene)],
    }
}
