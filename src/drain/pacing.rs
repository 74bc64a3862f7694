//! Plays one budget's pods through a drain, round by round.

use super::{Answer, Cause, Drained, Guard, explain};
use crate::model::{BudgetStatus, Condition, Kind, NodeStatus, PodStatus, Scene, View};

pub struct Pace {
    pub rounds: u32,
    pub seconds: u64,
    /// Why some pods never go, and whether any Ready one is among them.
    stall: Option<(Cause, bool)>,
}

impl Pace {
    /// Which of a budget's Ready pods go first is a race, so each may be one that stays.
    pub fn cause_for(&self, pod: &PodStatus, answer: Answer) -> Option<Cause> {
        let (cause, holds_ready) = self.stall.as_ref()?;
        (answer == Answer::Held || (*holds_ready && pod.condition == Condition::Ready)).then(|| cause.clone())
    }
}

pub fn grace(pod: &PodStatus) -> u64 {
    if pod.condition == Condition::Finished { 0 } else { pod.grace_seconds.into() }
}

pub fn pace(
    guard: &Guard,
    view: &View,
    pods: &[&PodStatus],
    drained: &Drained,
    nodes: &[NodeStatus],
    now: i64,
) -> Pace {
    let stays = |node: &str| !drained.contains(node);
    let has_a_place = |pod: &PodStatus| nodes.iter().any(|node| node.would_take(pod) && stays(&node.name));
    let elsewhere = guard.pods.iter().map(|pod| &pod.status).filter(|pod| stays(&pod.node));
    let mut arriving = elsewhere.filter(|pod| explain::is_being_created(pod, now)).count() as u32;
    let (mut status, mut waiting) = (guard.status.clone(), pods.to_vec());
    let (mut pace, mut homeless) = (Pace { rounds: 0, seconds: 0, stall: None }, false);
    loop {
        let mut allowed = status.usable();
        let mut goes =
            |pod| guard.goes_free(pod, &status) || allowed.checked_sub(1).inspect(|&left| allowed = left).is_some();
        let gone: Vec<_> = waiting.extract_if(.., |pod| goes(pod)).collect();
        let is_stalled = gone.is_empty() && arriving == 0;
        pace.rounds += u32::from(!is_stalled);
        pace.seconds += gone.iter().map(|pod| grace(pod)).max().unwrap_or(0);
        if waiting.is_empty() {
            return pace;
        }
        if is_stalled {
            let holds_ready = waiting.iter().any(|pod| pod.condition == Condition::Ready);
            let shrank = status.healthy < guard.status.healthy;
            let cause = explain::stall(guard, view, nodes, homeless, shrank, holds_ready);
            return Pace { stall: Some((cause, holds_ready)), ..pace };
        }

        if pace.rounds == 1 && status.sync_failure.is_some() {
            status = after_job_pods_went(guard, view, drained).unwrap_or(status);
        }
        status.healthy += std::mem::take(&mut arriving);
        for pod in gone {
            let is_replaced = returns_healthy(guard, pod);
            homeless |= is_replaced && !has_a_place(pod);
            status.healthy += u32::from(is_replaced && has_a_place(pod));
            status.healthy = status.healthy.saturating_sub(u32::from(pod.condition == Condition::Ready));
        }
        let counts = status.expected > 0 && status.sync_failure.is_none();
        status.allowed = if counts { status.healthy.saturating_sub(status.required) } else { 0 };
    }
}

/// A broken pod's replacement is counted on only if its twins work and it brings no volume along.
fn returns_healthy(guard: &Guard, pod: &PodStatus) -> bool {
    match pod.condition {
        _ if pod.owner.kind == Kind::Pod => false,
        Condition::Ready => true,
        Condition::Unready | Condition::Pending => {
            pod.owner.kind != Kind::StatefulSet && guard.working_owners.contains(&pod.owner)
        }
        Condition::Finished | Condition::Terminating => false,
    }
}

/// The status once the drain has deleted the finished Job pods that fail the budget, if it deletes them all.
fn after_job_pods_went(guard: &Guard, view: &View, drained: &Drained) -> Option<BudgetStatus> {
    let pods = || guard.pods.iter().map(|pod| &pod.status);
    let goes = |pod: &PodStatus| pod.condition == Condition::Finished && drained.contains(pod.node.as_str());
    let scene = Scene::new(view, guard.budget);
    let mut job_pods = pods().filter(|pod| pod.owner.kind == Kind::Job).peekable();
    let only_jobs = scene.without_scale().all(|share| matches!(share.unit.id.kind, Kind::Job | Kind::CronJob));
    (only_jobs && job_pods.peek().is_some() && job_pods.all(goes)).then(|| BudgetStatus {
        observed: true,
        healthy: pods().filter(|pod| pod.condition == Condition::Ready).count() as u32,
        required: scene.room.required as u32,
        expected: scene.room.scale as u32,
        ..BudgetStatus::default()
    })
}
