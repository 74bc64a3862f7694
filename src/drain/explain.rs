//! Why a pod does not go, and what would let it.

use super::{Answer, Guard, Guards, is_skipped};
use crate::{
    lint::{Linter, Rule, Settings, Severity, count, list},
    model::{Condition, Kind, NodeStatus, PodStatus, Scene, Text, View},
};

/// How long a new pod may take to turn Ready, or an old one to go, before it counts as stuck.
const PATIENCE_SECONDS: i64 = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Overlap,
    NoRoom,
    Spent,
    Unready,
    SyncFailed,
    NotObserved,
    NoOtherNode,
    NotReplaced,
    NeedsForce,
    NodeLost,
    Terminating,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Cause {
    pub reason: Reason,
    pub message: String,
    pub fix: String,
}

fn cause(reason: Reason, message: impl Into<String>, fix: impl Into<String>) -> Cause {
    Cause { reason, message: message.into(), fix: fix.into() }
}

pub(super) fn overlap(budgets: &[Text]) -> Cause {
    let message = format!("The budgets {} select the same pod, so its eviction fails.", list(budgets));
    cause(Reason::Overlap, message, "Delete one of them, or narrow its selector.")
}

/// What keeps a pod on its node whatever its budget says.
pub(super) fn own_obstacle(pod: &PodStatus, node_is_lost: bool, force: bool, now: i64) -> Option<Cause> {
    if pod.condition == Condition::Finished {
        return None;
    }
    if pod.owner.kind == Kind::Pod && !force {
        let fix = "Give it a controller, or drain with --force, which deletes it for good.";
        return Some(cause(Reason::NeedsForce, "A pod without a controller makes kubectl drain refuse the node.", fix));
    }
    if node_is_lost {
        let fix = "Bring the node back or delete it, or drain with --skip-wait-for-delete-timeout.";
        return Some(cause(
            Reason::NodeLost,
            "The node's kubelet has stopped reporting, so an evicted pod stays Terminating.",
            fix,
        ));
    }
    stuck_terminating(pod, now)
}

pub fn stuck_terminating(pod: &PodStatus, now: i64) -> Option<Cause> {
    let (due, finalizer) = pod.deletion.as_deref()?;
    if now - due <= PATIENCE_SECONDS || is_skipped(pod) || pod.node.is_empty() {
        return None;
    }
    let (holder, fix) = match finalizer {
        Some(name) => {
            (format!("The finalizer {name}"), "Mend the controller behind the finalizer, or remove the finalizer.")
        }
        None => (format!("The kubelet of {}", pod.node), "Mend or delete that node, or delete the pod with --force."),
    };
    Some(cause(
        Reason::Terminating,
        format!("{holder} keeps {} Terminating past its deadline, and a drain waits until it is gone.", pod.name),
        fix,
    ))
}

/// Whether a kubelet is setting a new pod up, with no sign of trouble yet.
pub(super) fn is_being_created(pod: &PodStatus, now: i64) -> bool {
    let is_early = matches!(pod.waiting.as_deref(), Some("ContainerCreating" | "PodInitializing"));
    is_early && pod.condition == Condition::Pending && now - pod.created < PATIENCE_SECONDS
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
        return cause(Reason::NoOtherNode, message, "Add or uncordon a node, or drain fewer at once.");
    }
    if shrank {
        let message = format!("{needs}, and nothing replaces the pods without a controller that go first.");
        return cause(Reason::NotReplaced, message, "Give them a controller, or lower the budget.");
    }
    // A forecast states facts, which no config switches off.
    let settings = Settings::default();
    let (linter, scene) = (Linter::at(&settings, jiff::Timestamp::UNIX_EPOCH), Scene::new(view, guard.budget));
    // A Job that has yet to run fails no budget today.
    let applies = |fired: &(Rule, _)| {
        fired.0.means_no_room() && (scene.room.uncountable == status.sync_failure.is_some() || scene.room.scale == 0)
    };
    let unsound = linter.fired(&scene, Severity::Warning).into_iter().find(applies).filter(|_| holds_ready);
    match unsound.map(|(rule, severity)| linter.describe(&scene, rule, severity)) {
        Some(finding) if status.sync_failure.is_some() => {
            cause(Reason::SyncFailed, &finding.problem, finding.advice().unwrap_or_default())
        }
        Some(finding) => cause(Reason::NoRoom, &finding.problem, finding.advice().unwrap_or_default()),
        None => present_state(guard, nodes, holds_ready),
    }
}

fn present_state(guard: &Guard, nodes: &[NodeStatus], holds_ready: bool) -> Cause {
    let (name, status) = (&guard.budget.id.name, guard.status);
    if let Some(failure) = &status.sync_failure {
        let message = format!("The disruption controller cannot count the pods of {name}: {failure}.");
        return cause(
            Reason::SyncFailed,
            message,
            "Keep pods without a replica count out of its selector, or use an integer minAvailable.",
        );
    }
    if !status.observed {
        let message = format!("The disruption controller has not processed the latest change to {name}.");
        return cause(
            Reason::NotObserved,
            message,
            "Try again in a moment; if it lasts, look at kube-controller-manager.",
        );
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
        return cause(Reason::Spent, message, "Bring those pods back to health, or add replicas.");
    }
    let fix = "Set unhealthyPodEvictionPolicy: AlwaysAllow, or delete the pod.";
    cause(Reason::Unready, message + " Under its policy, an unready pod may not go either.", fix)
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
    let is_stuck = guard.pods.iter().any(|pod| stuck_terminating(&pod.status, now).is_some());
    let passing = cause.reason == Reason::Spent && replacing && !is_stuck && unhealthy(guard).all(is_starting);
    Some((cause, passing))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        cluster::{SeenPod, SurveyedNamespace},
        objects::{RawObject, RawPod},
    };

    /// A real API server cannot be made to show a deletion that began minutes ago.
    #[test]
    fn a_pod_that_stays_terminating_is_no_passing_rollout() {
        let status = json!({"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 2});
        let budget: RawObject =
            serde_json::from_value(json!({"metadata": {"name": "db", "generation": 1}, "status": status})).unwrap();
        let mut namespace = SurveyedNamespace::default();
        namespace.budget_status.insert("db".into(), budget.budget_status());
        namespace.contents.insert(budget.into_object(Kind::Budget).unwrap().unwrap(), 1);
        for deleted in [None, Some("1970-01-01T00:00:00Z")] {
            let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            let pod = json!({"metadata": {"name": "db-0", "deletionTimestamp": deleted}, "spec": {"nodeName": "a"}, "status": ready});
            let status = serde_json::from_value::<RawPod>(pod).unwrap().status();
            namespace.pods.push(SeenPod { status, budgets: ["db".into()].into() });
        }
        let passes_at = |now| held_now(&Guards::of(&namespace), "db", now).unwrap().1;
        assert!(passes_at(PATIENCE_SECONDS) && !passes_at(PATIENCE_SECONDS + 1));
    }
}
