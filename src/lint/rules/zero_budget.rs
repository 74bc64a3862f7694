use super::{Check, Diagnosis, Doc, Weight, shared};
use crate::{
    lint::Severity,
    model::{Role, Scene, Threshold},
};

pub const DOC: Doc = Doc {
    severity: Severity::Error,
    summary: "`maxUnavailable` is 0 or 0%, `minAvailable` is 100%, or neither is set",
    why: "No number of replicas leaves such a budget an eviction. With neither field the controller expects no pod, \
          and then allows none to go. It is a warning where only DaemonSet pods are held, \
          or where pods without an owner happen to leave room.",
    example: "spec:\n  maxUnavailable: 0",
    check: Some(Check { fires, diagnose }),
};

fn fires(scene: &Scene) -> Option<Weight> {
    if !scene.budget.threshold.is_zero() {
        return None;
    }
    let has_room = !scene.room.uncountable && scene.room.allowed.is_some_and(|allowed| allowed > 0);
    let only_daemons = scene.running().next().is_some() && scene.running().all(|share| share.unit.role == Role::Daemon);
    Some(Weight::stopping_a_drain(!has_room && !only_daemons))
}

fn diagnose(scene: &Scene) -> Diagnosis {
    let budget = scene.budget;
    let cause = match budget.threshold {
        Threshold::Neither => "it sets neither minAvailable nor maxUnavailable".into(),
        threshold => format!("{threshold} keeps every replica, however many there are"),
    };
    Diagnosis {
        problem: format!("{} allows no eviction: {cause}.", budget.id.name),
        related: Vec::new(),
        options: vec![shared::one_at_a_time(scene)],
    }
}
