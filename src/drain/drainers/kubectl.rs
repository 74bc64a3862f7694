//! `kubectl drain --ignore-daemonsets --delete-emptydir-data`, whose library many other drainers use too.

use super::Candidate;
use crate::{
    drain::{
        Drain,
        cause::{Cause, Objection, Reason},
        pod_state::is_stuck_terminating,
    },
    model::{Condition, Id, Kind, PodStatus, Readiness},
    store::View,
};

pub fn skips(pod: &PodStatus) -> bool {
    pod.mirror || (pod.owner.kind == Kind::DaemonSet && pod.condition != Condition::Finished)
}

pub fn evicts(pod: &PodStatus, workloads: &View, drain: Drain) -> bool {
    !skips(pod) || (drain.force && !pod.mirror && lacks_its_daemon_set(pod, workloads))
}

/// kubectl looks for an apps/v1 DaemonSet, whatever the group of the owner.
fn lacks_its_daemon_set(pod: &PodStatus, workloads: &View) -> bool {
    pod.owner.kind.name() == "DaemonSet" && workloads.get(&Id::new(Kind::DaemonSet, &pod.owner.name)).is_none()
}

pub fn objection(pod: &Candidate) -> Option<Objection> {
    let status = &pod.seen.status;
    if status.condition != Condition::Finished && !pod.drain.force {
        if pod.workloads.is_some_and(|workloads| lacks_its_daemon_set(status, workloads)) {
            let message = format!("kubectl drain finds no DaemonSet {}, and so refuses the node.", status.owner.name);
            return Some(
                Cause::new(Reason::NeedsForce, message).with_fix("Delete the pod, or drain with --force.").blocks(),
            );
        }
        if status.owner.kind == Kind::Pod && !status.mirror {
            let cause =
                Cause::new(Reason::NeedsForce, "A pod without a controller makes kubectl drain refuse the node.");
            return Some(
                cause.with_fix("Give it a controller, or drain with --force, which deletes it for good.").blocks(),
            );
        }
    }
    if !pod.is_evicted {
        return None;
    }
    if pod.node.readiness == Readiness::Lost && status.condition != Condition::Finished {
        let cause = Cause::new(
            Reason::NodeLost,
            "The node's kubelet has stopped reporting, so an evicted pod stays Terminating.",
        );
        return Some(
            cause.with_fix("Bring the node back or delete it, or drain with --skip-wait-for-delete-timeout.").blocks(),
        );
    }
    let by_finalizer = |name| {
        let message =
            format!("A drain waits until the pod is gone, which takes a controller that removes its finalizer {name}.");
        Cause::new(Reason::Finalizer, message).may_block()
    };
    stuck_terminating(status, pod.drain.now)
        .map(Cause::blocks)
        .or_else(|| pod.details.finalizer.as_ref().map(by_finalizer))
}

pub fn stuck_terminating(pod: &PodStatus, now: i64) -> Option<Cause> {
    let deletion = pod.deletion.as_deref().filter(|_| is_stuck_terminating(pod, now) && !skips(pod))?;
    let (holder, fix) = match &deletion.finalizer {
        Some(name) => {
            (format!("The finalizer {name}"), "Mend the controller behind the finalizer, or remove the finalizer.")
        }
        None => (format!("The kubelet of {}", pod.node), "Mend or delete that node, or delete the pod with --force."),
    };
    let message =
        format!("{holder} keeps {} Terminating past its deadline, and a drain waits until it is gone.", pod.name);
    Some(Cause::new(Reason::Terminating, message).with_fix(fix))
}
