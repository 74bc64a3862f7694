//! What the rules about too few pods have in common.

use std::sync::Arc;

use super::{Diagnosis, Weight, shared};
use crate::{
    lint::{BudgetAnalysis, Fix},
    model::{Amount, Pause, SelectedPods, Shortage, Threshold},
};

const MOST_TO_GROW_ONE_OF: usize = 20;

pub fn fires(analysis: &BudgetAnalysis, cause: Shortage) -> Option<Weight> {
    if analysis.counts.shortage != Some(cause) {
        return None;
    }
    Some(if analysis.counted().any(SelectedPods::stops_a_drain) { Weight::Full } else { Weight::STOPS_NO_DRAIN })
}

pub fn diagnose(analysis: &BudgetAnalysis) -> Diagnosis {
    let BudgetAnalysis { budget, counts, .. } = analysis;
    let pods = shared::pods(analysis);
    let sum = match budget.threshold {
        Threshold::MinAvailable(Amount::Percent(_)) => format!("of {pods} rounds up to {}", counts.desired_healthy),
        _ if counts.desired_healthy > counts.current_healthy => format!("is more than {pods}"),
        _ if counts.current_healthy == 1 => format!("needs {pods}"),
        _ => format!("needs all of {pods}"),
    };
    Diagnosis {
        problem: format!("{} allows no eviction: {} {sum}.", budget.id.name, budget.threshold),
        related: shared::related(analysis.counted()),
        options: vec![shared::one_at_a_time(analysis), grow(analysis).unwrap_or_default()],
    }
}

/// Ways to the smallest rise in one workload's replicas that leaves an eviction.
fn grow(analysis: &BudgetAnalysis) -> Option<Vec<Fix>> {
    // Among so many no one is to blame, and trying the fix would mean counting them all again.
    if analysis.selection.workloads.len() > MOST_TO_GROW_ONE_OF {
        return None;
    }
    let enough = match analysis.budget.threshold {
        Threshold::MinAvailable(Amount::Percent(percent)) => 100_u64.div_ceil(100 - u64::from(percent)),
        _ => analysis.counts.desired_healthy + 1,
    };
    let missing = enough.checked_sub(analysis.counts.current_healthy)?;
    let pods = analysis.selection.autoscaled().chain(analysis.selection.scaled()).find(|pods| !pods.is_partial())?;
    // The field is an `int32`.
    let replicas = i32::try_from(u64::from(pods.count()) + missing).ok()?.unsigned_abs();
    let is_one_of_several = analysis.counted().len() > 1;
    let more_replicas = Fix::Replicas { workload: pods.owner.id.clone(), replicas, is_one_of_several };
    let Some(autoscaler) = pods.owner.autoscaler.cloned().map(Arc::new) else { return Some(vec![more_replicas]) };
    let resume = Fix::Pause { autoscaler: autoscaler.clone(), replicas: None };
    Some(match autoscaler.pause {
        None => vec![Fix::Floor { autoscaler, floor: replicas }],
        Some(Pause::InPlace) => vec![resume, more_replicas],
        Some(Pause::At(_)) => vec![resume, Fix::Pause { autoscaler, replicas: Some(replicas) }],
    })
}
