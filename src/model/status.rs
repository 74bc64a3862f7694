//! The state of pods, budgets and nodes at this moment, which decides a drain that starts now.

use super::{Id, Labels, Text};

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
    /// Why a container is waiting, such as `CrashLoopBackOff`.
    pub waiting: Option<Text>,
    /// In Unix seconds.
    pub created: i64,
    pub grace_seconds: u32,
    pub mirror: bool,
    pub local_storage: bool,
    /// Set for a terminating pod.
    pub deletion: Option<Box<Deletion>>,
    /// `None` where it asks for no node label and tolerates no taint of the cluster's own.
    pub placement: Option<Box<Placement>>,
}

#[derive(Clone, Debug)]
pub struct Deletion {
    /// When the pod should have gone, in Unix seconds.
    pub due: i64,
    /// The first, if it has any.
    pub finalizer: Option<Text>,
}

#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub node_selector: Labels,
    pub tolerations: Vec<Taint>,
}

/// Also a toleration, in which a part that is `None` matches any.
#[derive(Clone, Debug)]
pub struct Taint {
    pub key: Option<Text>,
    pub value: Option<Text>,
    pub effect: Option<Text>,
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

impl BudgetStatus {
    /// The evictions that the Eviction API will grant.
    pub fn usable(&self) -> u32 {
        if self.observed { self.disruptions_allowed } else { 0 }
    }
}

#[derive(Clone, Debug)]
pub struct NodeStatus {
    pub name: Text,
    pub labels: Labels,
    /// Neither cordoned nor unready.
    pub takes_pods: bool,
    /// Those that keep a pod from being scheduled.
    pub taints: Vec<Taint>,
    /// Its kubelet has stopped reporting.
    pub lost: bool,
}

impl NodeStatus {
    pub fn would_take(&self, pod: &PodStatus) -> bool {
        let anywhere = Placement::default();
        let fits = |wanted: &Option<Text>, found| wanted.is_none() || wanted == found;
        let Placement { node_selector, tolerations } = pod.placement.as_deref().unwrap_or(&anywhere);
        let tolerated = self.taints.iter().all(|taint| {
            tolerations.iter().any(|own| {
                fits(&own.key, &taint.key) && fits(&own.value, &taint.value) && fits(&own.effect, &taint.effect)
            })
        });
        self.takes_pods && self.labels.includes(node_selector) && tolerated
    }
}
