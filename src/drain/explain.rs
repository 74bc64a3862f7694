//! Why a pod does not go, and what would let it.

use foldhash::HashSet;

use super::{Answer, LiveBudget, LiveBudgets, is_skipped};
use crate::{
    lint::{Analyzer, Fired, Linter, Settings, Severity, count, list},
    model::{Condition, Deletion, Kind, NodeStatus, PodStatus, Text},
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
pub(super) fn own_obstacle(pod: &PodStatus, node: &NodeStatus, drain: super::Drain) -> Option<Cause> {
    if pod.condition == Condition::Finished {
        return None;
    }
    if pod.owner.kind == Kind::Pod && !drain.force {
        let fix = "Give it a controller, or drain with --force, which deletes it for good.";
        return Some(cause(Reason::NeedsForce, "A pod without a controller makes kubectl drain refuse the node.", fix));
    }
    if node.lost {
        let fix = "Bring the node back or delete it, or drain with --skip-wait-for-delete-timeout.";
        return Some(cause(
            Reason::NodeLost,
            "The node's kubelet has stopped reporting, so an evicted pod stays Terminating.",
            fix,
        ));
    }
    stuck_terminating(pod, drain.now)
}

pub fn stuck_terminating(pod: &PodStatus, now: i64) -> Option<Cause> {
    let Deletion { due, finalizer } = pod.deletion.as_deref()?;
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

/// Which pods a budget keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Held {
    ReadyPods,
    OnlyUnreadyPods,
}

impl Held {
    pub fn among<'a>(mut pods: impl Iterator<Item = &'a PodStatus>) -> Self {
        if pods.any(|pod| pod.condition == Condition::Ready) { Self::ReadyPods } else { Self::OnlyUnreadyPods }
    }
}

fn needs(live: &LiveBudget) -> String {
    format!("{} needs {}", live.budget.id.name, count(live.status.desired_healthy, "healthy pod"))
}

pub(super) fn no_other_node(live: &LiveBudget) -> Cause {
    let message = format!("{}, and no other node can take the replacements of those that go first.", needs(live));
    cause(Reason::NoOtherNode, message, "Add or uncordon a node, or drain fewer at once.")
}

pub(super) fn not_replaced(live: &LiveBudget) -> Cause {
    let message = format!("{}, and nothing replaces the pods without a controller that go first.", needs(live));
    cause(Reason::NotReplaced, message, "Give them a controller, or lower the budget.")
}

/// Why the budget allows nothing even with every pod healthy, if it does not.
pub(super) fn flaw(live: &LiveBudget, analyzer: &Analyzer) -> Option<Cause> {
    // A forecast states facts, which no config switches off.
    let settings = Settings::default();
    let linter = Linter::at(&settings, jiff::Timestamp::UNIX_EPOCH);
    let analysis = analyzer.analyze(live.budget);
    let has_failed = live.status.sync_failure.is_some();
    // A Job that has yet to run fails no budget today.
    if analysis.counts.is_uncountable != has_failed && analysis.counts.expected_pods > 0 {
        return None;
    }
    let fired = linter.fired(&analysis, Severity::Warning).find(|Fired { rule, .. }| rule.means_no_room())?;
    let finding = linter.describe(analyzer, &analysis, fired);
    let reason = if has_failed { Reason::SyncFailed } else { Reason::NoRoom };
    Some(cause(reason, &finding.problem, finding.advice().unwrap_or_default()))
}

pub(super) fn present_state(live: &LiveBudget, lost_nodes: &HashSet<&str>, held: Held) -> Cause {
    let (name, status) = (&live.budget.id.name, live.status);
    if let Some(failure) = &status.sync_failure {
        let message = format!("The disruption controller cannot count the pods of {name}: {failure}.");
        let fix = "Keep pods without a replica count out of its selector, or use an integer minAvailable.";
        return cause(Reason::SyncFailed, message, fix);
    }
    if !status.observed {
        let message = format!("The disruption controller has not processed the latest change to {name}.");
        return cause(
            Reason::NotObserved,
            message,
            "Try again in a moment; if it lasts, look at kube-controller-manager.",
        );
    }
    let ailments = list(live.unhealthy_pods.iter().map(|pod| format!("{} {}", pod.name, ailment(pod, lost_nodes))));
    let missing = if ailments.is_empty() { "the others do not exist or are terminating".into() } else { ailments };
    let message = format!("{} and has {} of {}: {missing}.", needs(live), status.current_healthy, status.expected_pods);
    match held {
        Held::ReadyPods => cause(Reason::Spent, message, "Bring those pods back to health, or add replicas."),
        Held::OnlyUnreadyPods => cause(
            Reason::Unready,
            message + " Under its policy, an unready pod may not go either.",
            "Set unhealthyPodEvictionPolicy: AlwaysAllow, or delete the pod.",
        ),
    }
}

fn ailment(pod: &PodStatus, lost_nodes: &HashSet<&str>) -> String {
    match &pod.waiting {
        _ if lost_nodes.contains(pod.node.as_str()) => format!("was lost with the node {}", pod.node),
        Some(reason) => format!("is in {reason}"),
        None if pod.node.is_empty() => "is not scheduled".into(),
        None if pod.condition == Condition::Pending => "is Pending".into(),
        None => "is not Ready".into(),
    }
}

/// Why a budget holds some pod at this moment.
pub struct Hold {
    pub cause: Cause,
    /// Whether it looks like a rollout passing through.
    pub is_passing: bool,
}

pub fn held_now(budgets: &LiveBudgets, name: &str, now: i64) -> Option<Hold> {
    let live = budgets.get(name)?;
    let evicted_in_a_drain = || live.pods.iter().filter(|pod| !is_skipped(&pod.status));
    let held = || evicted_in_a_drain().filter(|pod| budgets.answer(&pod.status, &pod.budgets) != Answer::Evicted);
    let cause = match held().next()? {
        pod if pod.budgets.len() > 1 => overlap(&pod.budgets),
        _ => present_state(live, &HashSet::default(), Held::among(held().map(|pod| &pod.status))),
    };
    Some(Hold { is_passing: cause.reason == Reason::Spent && is_rolling_out(live, now), cause })
}

fn is_rolling_out(live: &LiveBudget, now: i64) -> bool {
    let is_starting = |pod: &&PodStatus| {
        let is_failing =
            pod.waiting.as_ref().is_some_and(|reason| reason.contains("BackOff") || reason.contains("Err"));
        now - pod.created < PATIENCE_SECONDS && !is_failing
    };
    let is_new_revision = |pod: &&PodStatus| {
        live.working_owners.iter().any(|owner| owner.kind == Kind::ReplicaSet && **owner != pod.owner)
    };
    let is_replacing = live.pods.iter().any(|pod| pod.status.condition == Condition::Terminating)
        || live.unhealthy_pods.iter().any(is_new_revision);
    let is_stuck = live.pods.iter().any(|pod| stuck_terminating(&pod.status, now).is_some());
    is_replacing && !is_stuck && live.unhealthy_pods.iter().all(is_starting)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        objects::{RawObject, RawPod},
        store::{SeenPod, SurveyedNamespace},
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
        let passes_at = |now| held_now(&LiveBudgets::of(&namespace), "db", now).unwrap().is_passing;
        assert!(passes_at(PATIENCE_SECONDS) && !passes_at(PATIENCE_SECONDS + 1));
    }
}
