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
    /// For a terminating pod with a finalizer: when it should have gone, in Unix seconds, and that finalizer.
    pub finalizing: Option<Box<(i64, Text)>>,
    pub node_selector: Option<Box<Labels>>,
}

#[derive(Clone, Debug, Default)]
pub struct BudgetStatus {
    /// Whether the controller has seen the latest spec.
    pub observed: bool,
    pub allowed: u32,
    pub healthy: u32,
    pub required: u32,
    pub expected: u32,
    /// The controller's message, if it could not count the pods.
    pub sync_failure: Option<String>,
}

#[derive(Clone, Debug)]
pub struct NodeStatus {
    pub name: Text,
    pub labels: Labels,
    /// Neither cordoned nor unready.
    pub takes_pods: bool,
    /// Its kubelet has stopped reporting.
    pub lost: bool,
}
