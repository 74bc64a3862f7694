//! Pieces that several rules put in their findings.

use crate::{
    lint::{Fix, count, list},
    model::{Id, Role, Scene, Share, Threshold},
};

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
