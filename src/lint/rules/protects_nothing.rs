use super::{Check, Diagnosis, Doc, Weight, shared};
use crate::{
    lint::Severity,
    model::Scene,
};

pub const DOC: Doc = Doc {
    severity: Severity::Warning,
    summary: "all of two or more replicas may go at once",
    why: "A drain may then take the whole application down, which is what a budget is there to prevent. \
          A single replica is left alone: letting it go is the only way to drain its node.",
    example: "# The Deployment has 3 replicas.\nspec:\n  minAvailable: 0",
    check: Some(Check { fires, diagnose }),
};

fn fires(scene: &Scene) -> Option<Weight> {
    let room = &scene.room;
    let replicas = || scene.scaled().map(|share| u64::from(share.take.pods));
    (room.allowed == Some(room.healthy) && !room.uncountable && replicas().sum::<u64>() >= 2).then_some(Weight::Full)
}

fn diagnose(scene: &Scene) -> Diagnosis {
    let budget = scene.budget;
    Diagnosis {
        problem: format!("{} protects nothing: {} lets all of {} go at once.", budget.id.name, budget.threshold, shared::pods(scene)),
        related: shared::evidence(scene.counted()),
        options: vec![shared::one_at_a_time(scene)],
    }
}
