//! Why a budget holds a pod as things are now. `audit` and `can-drain` share these words.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::{
    Answer, LiveBudget, LiveBudgets,
    cause::{Cause, Reason},
    drainers::is_skipped_by_kubectl,
    pod_state::{is_new, is_stuck_terminating},
};
use crate::{
    lint::{count, list},
    model::{Condition, Kind, PodStatus, Text},
};

/// Which pods a budget keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Held {
    ReadyPods,
    OnlyUnreadyPods,
}

pub(super) fn overlap(budgets: &[Text]) -> Cause {
    Cause::new(Reason::Overlap, format!("The budgets {} select the same pod, so its eviction fails.", list(budgets)))
}

pub(super) fn not_observed(live: &LiveBudget) -> Cause {
    let message = format!("The disruption controller has not processed the latest change to {}.", live.budget.id.name);
    Cause::new(Reason::NotObserved, message)
        .with_fix("Try again in a moment; if it lasts, look at kube-controller-manager.")
}

/// `db must keep 2 healthy pods`
pub(super) fn must_keep(live: &LiveBudget, desired_healthy: u32) -> String {
    format!("{} must keep {}", live.budget.id.name, count(desired_healthy, "healthy pod"))
}

pub(super) fn present_state(live: &LiveBudget, lost_nodes: &HashSet<&str>, held: Held) -> Cause {
    let (name, status) = (&live.budget.id.name, live.status);
    if let Some(failure) = &status.sync_failure {
        return Cause::new(
            Reason::SyncFailed,
            format!("The disruption controller cannot count the pods of {name}: {failure}."),
        );
    }
    let (needs, healthy) = (must_keep(live, status.desired_healthy), live.ready_pods);
    let ailments = list(live.unhealthy_pods.iter().map(|pod| format!("{} {}", pod.name, ailment(pod, lost_nodes))));
    if ailments.is_empty() && healthy >= status.expected_pods {
        return Cause::new(
            Reason::NoRoom,
            format!("{needs} and selects only {}, so it has none to spare.", count(healthy, "pod")),
        );
    }
    let missing = match (status.expected_pods.saturating_sub(healthy), live.creation_failure) {
        _ if !ailments.is_empty() => ailments,
        (_, Some(message)) => format!("the API server refuses new pods ({message})"),
        (1, None) => "the other does not exist or is terminating".into(),
        _ => "the others do not exist or are terminating".into(),
    };
    let is = if healthy == 1 { "is" } else { "are" };
    let sum = format!("only {healthy} of {} {is} healthy", status.expected_pods);
    match held {
        Held::ReadyPods => Cause::new(Reason::Spent, format!("{needs} and has none to spare, as {sum}: {missing}.")),
        Held::OnlyUnreadyPods => Cause::new(
            Reason::Unready,
            format!("{name} keeps even unready pods under its policy, while {sum}: {missing}."),
        ),
    }
}

fn ailment(pod: &PodStatus, lost_nodes: &HashSet<&str>) -> String {
    match (&pod.waiting, &pod.unschedulable) {
        _ if lost_nodes.contains(pod.node.as_str()) => format!("was lost with the node {}", pod.node),
        (Some(reason), _) => format!("is in {reason}"),
        (None, Some(reasons)) => format!("is not scheduled ({reasons})"),
        _ if pod.node.is_empty() => "is not scheduled".into(),
        _ if pod.condition == Condition::Pending => "is Pending".into(),
        _ => "is not Ready".into(),
    }
}

pub(super) fn healing(live: &LiveBudget, lost_nodes: &HashSet<&str>) -> String {
    let (lost, ailing): (Vec<&PodStatus>, Vec<_>) =
        live.unhealthy_pods.iter().partition(|pod| lost_nodes.contains(pod.node.as_str()));
    let nodes: BTreeSet<&Text> = lost.into_iter().map(|pod| &pod.node).collect();
    let of_nodes = (!nodes.is_empty()).then(|| format!("bring {} back into service", list(nodes)));
    let of_pods =
        (!ailing.is_empty()).then(|| format!("bring {} back to health", list(ailing.iter().map(|pod| &pod.name))));
    list(of_nodes.into_iter().chain(of_pods))
}

pub(super) const ADMIT_PODS: &str = "Mend what makes the API server refuse its new pods.";

/// Why a budget holds some pod at this moment.
pub struct Hold {
    pub cause: Cause,
    /// Whether it looks like a rollout passing through.
    pub is_passing: bool,
}

pub fn held_now(budgets: &LiveBudgets, name: &str, now: i64) -> Option<Hold> {
    let live = budgets.get(name)?;
    let evicted_in_a_drain = || live.pods.iter().filter(|pod| !is_skipped_by_kubectl(&pod.status));
    let held = || evicted_in_a_drain().filter(|pod| budgets.answer(&pod.status, &pod.budgets) != Answer::Evicted);
    let cause = match held().next()? {
        pod if pod.budgets.len() > 1 => overlap(&pod.budgets).with_fix("Delete one of them, or narrow its selector."),
        _ if !live.status.observed && live.status.sync_failure.is_none() => not_observed(live),
        _ => {
            let has_ready = held().any(|pod| pod.status.condition == Condition::Ready);
            let cause = present_state(
                live,
                &HashSet::default(),
                if has_ready { Held::ReadyPods } else { Held::OnlyUnreadyPods },
            );
            let fix = fix_by_arithmetic(live, cause.reason);
            cause.with_fix(fix)
        }
    };
    Some(Hold { is_passing: cause.reason == Reason::Spent && is_rolling_out(live, now), cause })
}

/// `audit` reads no nodes, so it gives only advice that needs none.
fn fix_by_arithmetic(live: &LiveBudget, reason: Reason) -> String {
    let once_healed = live.ready_pods + live.unhealthy_pods.len() as u32;
    match reason {
        Reason::SyncFailed => {
            "Keep pods without a replica count out of its selector, or use an integer minAvailable.".into()
        }
        Reason::Unready => "Set unhealthyPodEvictionPolicy: AlwaysAllow, or delete the pod.".into(),
        Reason::Spent if once_healed > live.status.desired_healthy => sentence([healing(live, &HashSet::default())]),
        Reason::Spent if live.creation_failure.is_some() => ADMIT_PODS.into(),
        Reason::Spent => "Find out why its workload has fewer pods than replicas.".into(),
        _ => "Lower the budget.".into(),
    }
}

/// `Do this, or do that.`
pub(super) fn sentence(choices: impl IntoIterator<Item = String>) -> String {
    let mut sentence = Vec::from_iter(choices).join(", or ");
    if let Some(first) = sentence.get_mut(..1) {
        first.make_ascii_uppercase();
        sentence.push('.');
    }
    sentence
}

fn is_rolling_out(live: &LiveBudget, now: i64) -> bool {
    let is_starting = |pod: &&PodStatus| {
        let is_failing = pod
            .waiting
            .as_ref()
            .is_some_and(|reason| ["BackOff", "Err", "OOM"].iter().any(|sign| reason.contains(sign)));
        is_new(pod, now) && !is_failing
    };
    let is_new_revision = |pod: &&PodStatus| {
        live.working_owners.iter().any(|owner| owner.kind == Kind::ReplicaSet && **owner != pod.owner)
    };
    let is_replacing = live.pods.iter().any(|pod| pod.status.condition == Condition::Terminating)
        || live.unhealthy_pods.iter().any(is_new_revision);
    let is_stuck = live.pods.iter().any(|pod| is_stuck_terminating(&pod.status, now));
    is_replacing && !is_stuck && live.unhealthy_pods.iter().all(is_starting)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        drain::pod_state::PATIENCE_SECONDS,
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
