//! The state of pods and budgets at this moment, which decides a drain that starts now.

use std::sync::Arc;

use super::{Id, Labels, Scheduling, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Ready,
    Unready,
    Pending,
    Finished,
    Terminating,
}

#[derive(Clone, Debug)]
pub struct PodStatus {
    pub name: Text,
    /// Its controller, or the pod itself.
    pub owner: Id,
    /// Empty until it is scheduled.
    pub node: Text,
    pub condition: Condition,
    /// Why a container is not running, as kubectl shows it: `CrashLoopBackOff`, or `Init:Error`.
    pub waiting: Option<Text>,
    /// What the scheduler has said, if it has turned the pod down.
    pub unschedulable: Option<Box<str>>,
    /// In Unix seconds.
    pub created: i64,
    pub grace_seconds: u32,
    pub mirror: bool,
    pub local_storage: bool,
    /// Set for a terminating pod.
    pub deletion: Option<Box<Deletion>>,
}

/// What only a drain forecast reads of a pod. Pods that are alike share the large parts.
#[derive(Clone, Debug)]
pub struct PodDetails {
    pub labels: Arc<Labels>,
    pub scheduling: Arc<Scheduling>,
    /// The names of its PersistentVolumeClaims.
    pub claims: Box<[Text]>,
    /// The first that no controller of Kubernetes' own removes.
    pub finalizer: Option<Text>,
    /// Karpenter's annotation: `true`, or a time from the pod's start.
    pub do_not_disrupt: Option<Text>,
    /// Cluster Autoscaler's annotation.
    pub safe_to_evict: Option<bool>,
    /// Whether it has a volume on the node's disk that Cluster Autoscaler has not been told it may lose.
    pub keeps_data_on_node: bool,
    /// In Unix seconds.
    pub started: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Deletion {
    /// When the pod should have gone, in Unix seconds.
    pub due: i64,
    /// The first, if it has any.
    pub finalizer: Option<Text>,
}

#[derive(Clone, Debug, Default)]
pub struct BudgetStatus {
    /// Whether the controller has seen the latest spec.
    pub observed: bool,
    pub disruptions_allowed: u32,
    pub current_healthy: u32,
    pub desired_healthy: u32,
    pub expected_pods: u32,
    /// The controller's message, if it could not count the pods.
    pub sync_failure: Option<String>,
}

/// What the monitor needs of a stored budget besides its spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BudgetState {
    pub uid: Text,
    pub generation: i64,
    /// Since when its condition `DisruptionAllowed` is false, in Unix seconds. It is so without any pod too.
    pub disallows_since: Option<i64>,
    /// Set while it expects pods, and too few are healthy for a disruption.
    pub spent: Option<Spent>,
    /// drainguard's own.
    pub condition: Option<Box<Drainable>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spent {
    pub current_healthy: u32,
    pub desired_healthy: u32,
    pub expected_pods: u32,
}

/// The status condition that drainguard may keep on a budget.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drainable {
    pub status: Text,
    pub reason: Text,
    pub message: Text,
    pub observed_generation: i64,
}

impl Drainable {
    pub const TYPE: &str = "drainguard/Drainable";
}

impl BudgetStatus {
    /// The evictions that the Eviction API will grant.
    pub fn usable(&self) -> u32 {
        if self.observed { self.disruptions_allowed } else { 0 }
    }
}
