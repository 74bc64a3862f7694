//! What the rules about too few pods have in common.

use std::sync::Arc;

use super::{Diagnosis, Weight};
use crate::{
    lint::{Fix, count, list},
    model::{Amount, Id, Role, Scene, Share, Shortage, Threshold},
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

/// Thresholds that let exactly one pod go, the one that follows the replica count first.
pub fn one_at_a_time(scene: &Scene) -> Vec<Fix> {
    [Threshold::ONE_AT_A_TIME, Threshold::all_but_one_of(scene.room.healthy)].map(Fix::threshold).into()
}

/// The workloads of some shares, and their autoscalers.
pub fn evidence<'a>(shares: impl Iterator<Item = &'a Share<'a>>) -> Vec<Id> {
    let ids = shares.flat_map(|share| [Some(share.unit.id), share.unit.autoscaler.map(|autoscaler| &autoscaler.id)]);
    ids.flatten().cloned().collect()
}

/// `Deployment/web's 4 replicas`, or `the 3 pods of A and B`.
pub fn pods(scene: &Scene) -> String {
    let at_floor = list(scene.counted().filter_map(|share| Some(&share.unit.autoscaler?.id)));
    let at_floor = if at_floor.is_empty() { at_floor } else { format!(" at the minimum of {at_floor}") };
    let mut shares = scene.counted();
    match (shares.next(), shares.next()) {
        (Some(only), None) if only.unit.role == Role::Scaled && !only.is_partial() => {
            format!("{}'s {}{at_floor}", only.unit.id, count(only.take.pods, "replica"))
        }
        _ => {
            let owners = list(scene.counted().map(|share| share.unit.id));
            format!("the {} of {owners}{at_floor}", count(scene.room.healthy, "selected pod"))
        }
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
