//! What pods, budgets and nodes report about themselves.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    Metadata, RawObject,
    decode::phase_of,
    metadata::{labels, unix_seconds},
    raw::{Status, StatusCondition},
};
use crate::model::{BudgetStatus, Condition, Deletion, Labels, NodeStatus, Phase, Placement, PodStatus, Taint, Text};

#[derive(Deserialize)]
pub struct RawPod {
    pub metadata: Metadata,
    spec: PodSpec,
    #[serde(default)]
    status: PodReport,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    #[serde(default)]
    node_name: Text,
    termination_grace_period_seconds: Option<i64>,
    #[serde(default, deserialize_with = "labels")]
    node_selector: Labels,
    #[serde(default)]
    volumes: Vec<Volume>,
    #[serde(default)]
    tolerations: Vec<RawTaint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawTaint {
    key: Text,
    operator: Text,
    value: Text,
    effect: Text,
}

/// Kubernetes' own taints only repeat a node's conditions, and every pod tolerates some of them.
fn taints(raw: &[RawTaint]) -> Vec<Taint> {
    let given = |text: &Text| (!text.is_empty()).then(|| text.clone());
    let binding =
        raw.iter().filter(|raw| !raw.key.starts_with("node.kubernetes.io/") && raw.effect != "PreferNoSchedule");
    binding
        .map(|raw| Taint {
            key: given(&raw.key),
            value: (raw.operator != "Exists").then(|| raw.value.clone()),
            effect: given(&raw.effect),
        })
        .collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    empty_dir: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodReport {
    phase: Option<Text>,
    conditions: Vec<StatusCondition>,
    container_statuses: Vec<Container>,
}

fn readiness(conditions: &[StatusCondition]) -> Option<&str> {
    conditions.iter().find(|flag| flag.r#type == "Ready").map(|flag| flag.status.as_str())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    state: ContainerState,
}

#[derive(Default, Deserialize)]
struct ContainerState {
    waiting: Option<Waiting>,
}

#[derive(Deserialize)]
struct Waiting {
    reason: Option<Text>,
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
        let placement = Placement { node_selector: spec.node_selector.clone(), tolerations: taints(&spec.tolerations) };
        PodStatus {
            name: metadata.name().into(),
            owner: metadata.pod_owner(),
            node: spec.node_name.clone(),
            condition,
            waiting: status.container_statuses.iter().find_map(|found| found.state.waiting.as_ref()?.reason.clone()),
            created: metadata.created_at().unwrap_or_default(),
            grace_seconds: spec.termination_grace_period_seconds.unwrap_or(30).clamp(0, u32::MAX.into()) as u32,
            mirror: metadata.annotation("kubernetes.io/config.mirror").is_some(),
            local_storage: spec.volumes.iter().any(|volume| volume.empty_dir.is_some()),
            deletion: due
                .map(|due| Box::new(Deletion { due, finalizer: metadata.finalizers.iter().flatten().next().cloned() })),
            placement: (!placement.node_selector.is_empty() || !placement.tolerations.is_empty())
                .then(|| placement.into()),
        }
    }
}

impl RawObject {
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

#[derive(Deserialize)]
pub struct RawNode {
    metadata: Metadata,
    #[serde(default)]
    spec: NodeSpec,
    #[serde(default)]
    status: NodeReport,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    unschedulable: bool,
    taints: Vec<RawTaint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeReport {
    conditions: Vec<StatusCondition>,
}

impl From<RawNode> for NodeStatus {
    fn from(node: RawNode) -> Self {
        let ready = readiness(&node.status.conditions);
        Self {
            name: node.metadata.name().into(),
            takes_pods: !node.spec.unschedulable && ready.is_none_or(|ready| ready == "True"),
            taints: taints(&node.spec.taints),
            lost: ready == Some("Unknown"),
            labels: node.metadata.labels,
        }
    }
}
