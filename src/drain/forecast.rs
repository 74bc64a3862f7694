//! What a forecast says of each node.

use serde::Serialize;

use super::{Answer, Drainer, cause::Cause};
use crate::model::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Blocked,
    Uncertain,
    Paced,
    Free,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    /// The worst of the nodes'.
    pub verdict: Verdict,
    pub drainer: Drainer,
    /// Whether the nodes are drained at once.
    pub together: bool,
    pub upgrade: Option<UpgradeForecast>,
    /// Worst first.
    pub nodes: Vec<NodeForecast>,
    /// What could not be read, so that a verdict may be wrong.
    pub problems: Vec<String>,
    /// What could not be read, so that a verdict may be less sure.
    pub unweighed: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeForecast {
    pub surge: usize,
    pub max_unavailable: usize,
    /// For one that is not sure to finish: the smallest surge with which it is.
    pub smallest_surge: Option<usize>,
}

#[derive(Serialize)]
pub struct NodeForecast {
    pub name: Text,
    pub verdict: Verdict,
    /// Waves of evictions; each after the first waits for the replacements of the one before.
    pub rounds: u32,
    /// With the pods that an upgrade has moved here by then.
    #[serde(skip)]
    pub evictions: usize,
    /// The longest that the pods' grace periods allow, without the time that replacements take to start.
    pub seconds: u64,
    pub blockers: Vec<Obstacle>,
    /// What an uncertain drain hangs on.
    pub doubts: Vec<Obstacle>,
    pub warnings: Vec<Obstacle>,
    pub outages: Vec<Outage>,
    pub pods: Vec<PodForecast>,
}

#[derive(Serialize)]
pub struct Obstacle {
    /// Empty, like `pods`, where it is the node itself.
    pub namespace: Text,
    pub pods: Vec<Text>,
    pub budgets: Vec<Text>,
    #[serde(flatten)]
    pub cause: Cause,
}

/// A workload of several replicas that loses all of them at once.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Outage {
    pub namespace: Text,
    pub workload: String,
    pub replicas: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodForecast {
    pub namespace: Text,
    pub name: Text,
    /// What the Eviction API would answer now.
    pub eviction: Answer,
    /// Whether the drain leaves it alone.
    pub skipped: bool,
    pub budgets: Vec<Text>,
    pub local_storage: bool,
}
