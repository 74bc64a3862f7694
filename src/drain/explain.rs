//! Why a pod does not go, and what would let it.

use super::{Answer, Guard, Guards, is_skipped};
use crate::{
    lint::{Linter, Rule, Settings, Severity, count, list},
    model::{Condition, Kind, NodeStatus, PodStatus, Scene, Text, View},
};

/// How long a new pod may take to turn Ready, or a finalizer to finish, before it counts as stuck.
const PATIENCE_SECONDS: i64 = 120;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Cause {
    pub reason: &'static str,
    pub message: String,
    pub fix: String,
}

fn cause(reason: &'static str, message: impl Into<String>, fix: impl Into<String>) -> Cause {
    Cause { reason, message: message.into(), fix: fix.into() }
}

pub(super) fn overlap(budgets: &[Text]) -> Cause {
    let message = format!("The budgets {} select the same pod, so its eviction fails.", list(budgets));
    cause("overlap", message, "Delete one of them, or narrow its selector.")
}

/// What keeps a pod on its node whatever its budget says.
pub(super) fn own_obstacle(pod: &PodStatus, node_is_lost: bool, force: bool, now: i64) -> Option<Cause> {
    if pod.condition == Condition::Finished {
        return None;
    }
    if pod.owner.kind == Kind::Pod && !force {
        let fix = "Give it a controller, or drain with --force, which deletes it for good.";
        return Some(cause("needs-force", "A pod without a controller makes kubectl drain refuse the node.", fix));
    }
    if node_is_lost {
        let fix = "Bring the node back or delete it, or drain with --skip-wait-for-delete-timeout.";
        return Some(cause(
            "node-lost",
            "The node's kubelet has stopped reporting, so an evicted pod stays Terminating.",
            fix,
        ));
    }
    stuck_terminating(pod, now)
}

pub fn stuck_terminating(pod: &PodStatus, now: i64) -> Option<Cause> {
    let (_, finalizer) = pod
        .finalizing
        .as_deref()
        .filter(|(due, _)| now - due > PATIENCE_SECONDS && !is_skipped(pod) && !pod.node.is_empty())?;
    let message = format!(
        "The finalizer {finalizer} keeps a terminating pod past its deadline, and a drain waits until it is gone."
    );
    Some(cause("finalizer", message, "Mend the controller behind the finalizer, or remove the finalizer."))
}

pub(super) fn stall(
    guard: &Guard,
    view: &View,
    nodes: &[NodeStatus],
    homeless: bool,
    shrank: bool,
    holds_ready: bool,
) -> Cause {
    let (name, status) = (&guard.budget.id.name, guard.status);
    let needs = format!("{name} needs {}", count(status.required, "healthy pod"));
    if homeless {
        let message = format!("{needs}, and no other node can take the replacements of those that go first.");
        return cause("no-other-node", message, "Add or uncordon a node, or drain fewer at once.");
    }
    if shrank {
        let message = format!("{needs}, and nothing replaces the pods without a controller that go first.");
        return cause("not-replaced", message, "Give them a controller, or lower the budget.");
    }
    let settings = Settings::default();
    let (linter, scene) = (Linter::at(&settings, jiff::Timestamp::UNIX_EPOCH), Scene::new(view, guard.budget));
    // A Job that has yet to run fails no budget today.
    let applies = |fired: &(Rule, _)| {
        fired.0.means_no_room() && (scene.room.uncountable == status.sync_failure.is_some() || scene.room.scale == 0)
    };
    let unsound = linter.fired(&scene, Severity::Warning).into_iter().find(applies).filter(|_| holds_ready);
    match unsound.map(|(rule, severity)| linter.describe(&scene, rule, severity)) {
        Some(finding) if status.sync_failure.is_some() => {
            cause("sync-failed", &finding.problem, finding.advice().unwrap_or_default())
        }
        Some(finding) => cause("no-room", &finding.problem, finding.advice().unwrap_or_default()),
        None => present_state(guard, nodes, holds_ready),
    }
}

fn present_state(guard: &Guard, nodes: &[NodeStatus], holds_ready: bool) -> Cause {
    let (name, status) = (&guard.budget.id.name, guard.status);
    if let Some(failure) = &status.sync_failure {
        let message = format!("The disruption controller cannot count the pods of {name}: {failure}.");
        return cause(
            "sync-failed",
            message,
            "Keep pods without a replica count out of its selector, or use an integer minAvailable.",
        );
    }
    if !status.observed {
        let message = format!("The disruption controller has not processed the latest change to {name}.");
        return cause("not-observed", message, "Try again in a moment; if it lasts, look at kube-controller-manager.");
    }
    let ailments = list(unhealthy(guard).map(|pod| format!("{} {}", pod.name, ailment(pod, nodes))));
    let missing = if ailments.is_empty() { "the others do not exist or are terminating".into() } else { ailments };
    let message = format!(
        "{name} needs {} and has {} of {}: {missing}.",
        count(status.required, "healthy pod"),
        status.healthy,
        status.expected
    );
    if holds_ready {
        return cause("spent", message, "Bring those pods back to health, or add replicas.");
    }
    let fix = "Set unhealthyPodEvictionPolicy: AlwaysAllow, or delete the pod.";
    cause("unready", message + " Under its policy, an unready pod may not go either.", fix)
}

fn unhealthy<'a>(guard: &'a Guard) -> impl Iterator<Item = &'a PodStatus> {
    guard
        .pods
        .iter()
        .map(|pod| &pod.status)
        .filter(|pod| matches!(pod.condition, Condition::Unready | Condition::Pending))
}

fn ailment(pod: &PodStatus, nodes: &[NodeStatus]) -> String {
    match &pod.waiting {
        _ if nodes.iter().any(|node| node.lost && node.name == pod.node) => {
            format!("was lost with the node {}", pod.node)
        }
        Some(reason) => format!("is in {reason}"),
        None if pod.node.is_empty() => "is not scheduled".into(),
        None if pod.condition == Condition::Pending => "is Pending".into(),
        None => "is not Ready".into(),
    }
}

/// Why a budget holds some pod at this moment, and whether that looks like a rollout passing through.
pub fn held_now(guards: &Guards, name: &str, now: i64) -> Option<(Cause, bool)> {
    let guard = guards.get(name)?;
    let held = || {
        guard
            .pods
            .iter()
            .filter(|pod| !is_skipped(&pod.status) && guards.answer(&pod.status, &pod.budgets) != Answer::Evicted)
    };
    let cause = match held().next()? {
        pod if pod.budgets.len() > 1 => overlap(&pod.budgets),
        _ => present_state(guard, &[], held().any(|pod| pod.status.condition == Condition::Ready)),
    };
    let is_starting = |pod: &PodStatus| {
        now - pod.created < PATIENCE_SECONDS
            && !pod.waiting.as_ref().is_some_and(|reason| reason.contains("BackOff") || reason.contains("Err"))
    };
    let is_new_revision = |pod: &PodStatus| {
        guard.working_owners.iter().any(|owner| owner.kind == Kind::ReplicaSet && **owner != pod.owner)
    };
    let replacing = guard.pods.iter().any(|pod| pod.status.condition == Condition::Terminating)
        || unhealthy(guard).any(is_new_revision);
    let passing = cause.reason == "spent" && replacing && unhealthy(guard).all(is_starting);
    Some((cause, passing))
}
