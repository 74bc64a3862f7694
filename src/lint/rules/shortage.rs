//! What the rules about too few pods have in common.

use std::sync::Arc;

use super::{
    Diagnosis, Weight,
    shared::{evidence, one_at_a_time, pods},
};
use crate::{
    lint::Fix,
    model::{Amount, Role, Scene, Share, Shortage, Threshold},
};

pub fn fires(scene: &Scene, cause: Shortage) -> Option<Weight> {
    (scene.room.shortage == Some(cause)).then(|| Weight::stopping_a_drain(scene.counted().any(Share::stops_a_drain)))
}

pub fn diagnose(scene: &Scene) -> Diagnosis {
    let (budget, room) = (scene.budget, &scene.room);
    let sum = match budget.threshold {
        Threshold::MinAvailable(Amount::Percent(_)) => format!("of {} rounds up to {}", pods(scene), room.required),
        _ if room.required > room.healthy => format!("is more than {}", pods(scene)),
        _ if room.healthy == 1 => format!("needs {}", pods(scene)),
        _ => format!("needs all of {}", pods(scene)),
    };
    Diagnosis {
        problem: format!("{} allows no eviction: {} {sum}.", budget.id.name, budget.threshold),
        related: evidence(scene.counted()),
        options: vec![one_at_a_time(scene), grow(scene).into_iter().collect()],
    }
}

/// The smallest rise in one workload's replicas that leaves an eviction.
fn grow(scene: &Scene) -> Option<Fix> {
    let enough = match scene.budget.threshold {
        Threshold::MinAvailable(Amount::Percent(percent)) => 100_u64.div_ceil(100 - u64::from(percent)),
        _ => scene.room.required + 1,
    };
    let growable = scene.counted().filter(|share| share.unit.role == Role::Scaled && !share.is_partial());
    let share = growable.min_by_key(|share| share.unit.autoscaler.is_none())?;
    let replicas =
        i32::try_from(u64::from(share.take.pods) + enough.checked_sub(scene.room.healthy)?).ok()?.unsigned_abs();
    Some(match share.unit.autoscaler {
        Some(autoscaler) => Fix::Floor { autoscaler: Arc::new(autoscaler.clone()), floor: replicas },
        None => Fix::Replicas { workload: share.unit.id.clone(), replicas, named: scene.counted().count() > 1 },
    })
}
