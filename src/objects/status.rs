//! What pods and budgets report about themselves.

use serde::Deserialize;

use super::{
    Metadata, RawObject,
    decode::phase_of,
    metadata::unix_seconds,
    raw::{Status, StatusCondition},
    scheduling::{PodSpec, PodVolume},
};
use crate::model::{
    BudgetState, BudgetStatus, Condition, Deletion, Drainable, Phase, PodDetails, PodStatus, Spent, Text,
};

/// Their controllers are part of Kubernetes.
const OWN_FINALIZERS: [&str; 3] = ["batch.kubernetes.io/job-tracking", "foregroundDeletion", "orphan"];

#[derive(Deserialize)]
pub struct RawPod {
    pub metadata: Metadata,
    spec: PodSpec,
    #[serde(default)]
    status: PodReport,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodReport {
    phase: Option<Text>,
    start_time: Option<Text>,
    conditions: Vec<StatusCondition>,
    init_container_statuses: Vec<Container>,
    container_statuses: Vec<Container>,
}

pub(super) fn readiness(conditions: &[StatusCondition]) -> Option<&str> {
    conditions.iter().find(|flag| flag.r#type == "Ready").map(|flag| flag.status.as_str())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    state: ContainerState,
}

#[derive(Default, Deserialize)]
struct ContainerState {
    waiting: Option<Reason>,
    terminated: Option<Reason>,
}

#[derive(Deserialize)]
struct Reason {
    reason: Option<Text>,
}

impl Container {
    fn why_not_running(&self) -> Option<&str> {
        let reason = self.state.waiting.as_ref().or(self.state.terminated.as_ref())?.reason.as_deref();
        reason.filter(|&reason| reason != "Completed")
    }
}

impl PodReport {
    /// While an init container fails, the others only say `PodInitializing`.
    fn waiting(&self) -> Option<Text> {
        let mut of_init = self.init_container_statuses.iter().filter_map(Container::why_not_running);
        match of_init.find(|&reason| reason != "PodInitializing") {
            Some(reason) => Some(format!("Init:{reason}").into()),
            None => self.container_statuses.iter().find_map(Container::why_not_running).map(Text::new),
        }
    }

    fn unschedulable(&self) -> Option<Box<str>> {
        let refusal = self.conditions.iter().find(|flag| flag.r#type == "PodScheduled" && flag.status == "False")?;
        let message = refusal.message.as_deref().or(refusal.reason.as_deref()).unwrap_or_default();
        let (of_filters, _) = message.split_once(" preemption: ").unwrap_or((message, ""));
        let of_filters = of_filters.replace(" no new claims to deallocate", "");
        Some(of_filters.trim_end_matches(['.', ',']).into())
    }
}

impl RawPod {
    pub fn status(&self) -> PodStatus {
        let Self { metadata, spec, status } = self;
        let condition = match status.phase.as_deref() {
            _ if metadata.is_being_deleted() => Condition::Terminating,
            phase if phase_of(phase) == Phase::Finished => Condition::Finished,
            Some("Pending") => Condition::Pending,
            _ if readiness(&status.conditions) == Some("True") => Condition::Ready,
            _ => Condition::Unready,
        };
        let due = metadata.deletion_timestamp.as_deref().and_then(unix_seconds);
        PodStatus {
            name: metadata.name().into(),
            owner: metadata.pod_owner(),
            node: spec.node_name.clone(),
            condition,
            waiting: status.waiting(),
            unschedulable: status.unschedulable(),
            created: metadata.created_at().unwrap_or_default(),
            grace_seconds: spec.termination_grace_period_seconds.unwrap_or(30).clamp(0, u32::MAX.into()) as u32,
            mirror: metadata.annotation("kubernetes.io/config.mirror").is_some(),
            local_storage: spec.volumes.iter().any(|volume| volume.empty_dir.is_some()),
            deletion: due
                .map(|due| Box::new(Deletion { due, finalizer: metadata.finalizers.iter().flatten().next().cloned() })),
        }
    }

    pub fn details(&self) -> Result<PodDetails, String> {
        let Self { metadata, spec, status } = self;
        let of_autoscaler = |name| metadata.annotation(&format!("cluster-autoscaler.kubernetes.io/{name}"));
        let expendable = of_autoscaler("safe-to-evict-local-volumes").unwrap_or_default();
        let is_kept =
            |volume: &PodVolume| volume.is_on_disk() && !expendable.split(',').any(|name| name == volume.name);
        let mut finalizers = metadata.finalizers.iter().flatten();
        Ok(PodDetails {
            labels: metadata.labels.clone().into(),
            scheduling: spec.scheduling(metadata).map_err(|flaw| format!("{}: {flaw}", metadata.name()))?.into(),
            claims: spec.volumes.iter().filter_map(|volume| volume.claim(metadata.name())).collect(),
            finalizer: finalizers.find(|name| !OWN_FINALIZERS.contains(&name.as_str())).cloned(),
            do_not_disrupt: metadata.annotation("karpenter.sh/do-not-disrupt").map(Text::new),
            safe_to_evict: of_autoscaler("safe-to-evict").and_then(|value| value.parse().ok()),
            keeps_data_on_node: spec.volumes.iter().any(is_kept),
            started: status.start_time.as_deref().and_then(unix_seconds),
        })
    }
}

impl RawObject {
    /// The node that its template names, to which its pods go without the scheduler.
    pub fn template_node(&self) -> Option<&Text> {
        self.spec.as_ref()?.template.as_ref()?.spec.as_ref()?.node_name.as_ref().filter(|name| !name.is_empty())
    }

    /// Whether it is a StatefulSet that makes a pod only once those before it are Ready.
    pub fn starts_pods_in_order(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.pod_management_policy.as_deref() == Some("OrderedReady"))
    }

    /// The API server fills `rollingUpdate` in only where the type is left out too.
    pub fn rolls_without_a_partition(&self) -> bool {
        let strategy = self.spec.as_ref().and_then(|spec| spec.update_strategy.as_ref());
        strategy.is_some_and(|own| own.r#type.as_deref() == Some("RollingUpdate") && own.rolling_update.is_none())
    }

    pub fn creation_failure(&self) -> Option<Box<str>> {
        let is_failure = |own: &&StatusCondition| own.status == "True" && own.reason.as_deref() == Some("FailedCreate");
        self.status.as_ref()?.conditions.iter().flatten().find(is_failure)?.message.as_deref().map(Into::into)
    }

    pub fn budget_state(&self) -> BudgetState {
        let condition = |name| self.status.as_ref()?.conditions.iter().flatten().find(|found| found.r#type == name);
        let BudgetStatus { disruptions_allowed, current_healthy, desired_healthy, expected_pods, .. } =
            self.budget_status();
        let refusal = condition("DisruptionAllowed").filter(|found| found.status == "False");
        let lacks_pods = refusal.is_some_and(|found| found.reason.as_deref() == Some("InsufficientPods"));
        let is_spent = lacks_pods && disruptions_allowed == 0 && expected_pods > 0;
        let own = |found: &StatusCondition| Drainable {
            status: found.status.clone(),
            reason: found.reason.clone().unwrap_or_default(),
            message: found.message.clone().unwrap_or_default(),
            observed_generation: found
                .observed_generation
                .as_ref()
                .and_then(serde_json::Value::as_i64)
                .unwrap_or_default(),
        };
        BudgetState {
            uid: self.metadata.uid.clone().unwrap_or_default(),
            generation: self.metadata.generation.unwrap_or_default(),
            disallows_since: refusal.and_then(|found| unix_seconds(found.last_transition_time.as_deref()?)),
            spent: is_spent.then_some(Spent { current_healthy, desired_healthy, expected_pods }),
            condition: condition(Drainable::TYPE).map(own).map(Box::new),
        }
    }

    pub fn budget_status(&self) -> BudgetStatus {
        let Some(status @ Status { observed_generation, conditions, .. }) = &self.status else {
            return BudgetStatus::default();
        };
        let failure = conditions.iter().flatten().find(|found| found.reason.as_deref() == Some("SyncFailed"));
        BudgetStatus {
            observed: observed_generation.as_ref().and_then(serde_json::Value::as_i64) >= self.metadata.generation,
            disruptions_allowed: status.disruptions_allowed.unwrap_or_default(),
            current_healthy: status.current_healthy.unwrap_or_default(),
            desired_healthy: status.desired_healthy.unwrap_or_default(),
            expected_pods: status.expected_pods.unwrap_or_default(),
            sync_failure: failure.map(|failure| failure.message.as_deref().unwrap_or_default().into()),
        }
    }
}
