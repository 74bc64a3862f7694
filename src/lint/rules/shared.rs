//! Pieces that several rules put in their findings.

use crate::{
    lint::{BudgetAnalysis, Fix, count, list, selection::Subset},
    model::{Autoscaler, Id, Role, Threshold},
};

/// A budget over thousands of workloads must not make each of its findings as long.
const MOST_RELATED: usize = 20;

/// Thresholds that let exactly one pod go, the one that follows the replica count first.
pub fn one_at_a_time(analysis: &BudgetAnalysis) -> Vec<Fix> {
    [Threshold::ONE_AT_A_TIME, Threshold::all_but_one_of(analysis.counts.current_healthy)].map(Fix::threshold).into()
}

/// The workloads, and their autoscalers.
pub fn related(workloads: Subset) -> Vec<Id> {
    let mut ids = Vec::new();
    for pods in workloads.take(MOST_RELATED) {
        ids.push(pods.owner.id.clone());
        ids.extend(pods.owner.autoscaler.map(|autoscaler| autoscaler.id.clone()));
    }
    ids
}

/// `Deployment/web's 4 replicas`, or `the 3 selected pods of A and B`.
pub fn pods(analysis: &BudgetAnalysis) -> String {
    let at_floor = at_floor(analysis);
    let mut counted = analysis.counted();
    match (counted.next(), counted.next()) {
        (Some(only), None) if only.owner.role == Role::Scaled && !only.is_partial() => {
            format!("{}'s {}{at_floor}", only.owner.id, count(only.count(), "replica"))
        }
        _ => {
            let owners = list(analysis.counted().map(|pods| pods.owner.id));
            format!("the {} of {owners}{at_floor}", count(analysis.counts.current_healthy, "selected pod"))
        }
    }
}

/// What keeps the pods that few, if an autoscaler does.
fn at_floor(analysis: &BudgetAnalysis) -> String {
    let autoscaled = analysis.selection.autoscaled();
    match autoscaled.clone().next().and_then(|first| first.owner.autoscaler) {
        None => String::new(),
        Some(Autoscaler { id, pause: Some(pause), .. }) => format!(" while {} pauses {id}", pause.annotation()),
        Some(_) => {
            let ids = autoscaled.map(|pods| pods.owner.autoscaler.map_or(pods.owner.id, |own| &own.id));
            format!(" at the minimum of {}", list(ids))
        }
    }
}
