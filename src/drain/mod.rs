//! Forecasts `kubectl drain --ignore-daemonsets --delete-emptydir-data` from live pods and budget status.

mod explain;
mod live_budget;
mod pacing;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

pub use explain::{Cause, held_now, stuck_terminating};
pub use live_budget::{Answer, LiveBudgets};

use crate::{
    lint::Analyzer,
    model::{Condition, Id, Kind, NodeStatus, PodStatus, Text},
    store::{SeenPod, SurveyedNamespace, View},
};
use live_budget::LiveBudget;
use pacing::{Memo, Pace, Pacer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Blocked,
    Paced,
    Free,
}

#[derive(Serialize)]
pub struct NodeForecast<'a> {
    pub name: &'a str,
    pub verdict: Verdict,
    /// Waves of evictions; each after the first waits for the replacements of the one before.
    pub rounds: u32,
    /// The longest that the pods' grace periods allow, without the time that replacements take to start.
    pub seconds: u64,
    pub blockers: Vec<Blocker<'a>>,
    pub outages: Vec<Outage<'a>>,
    pub pods: Vec<PodForecast<'a>>,
}

#[derive(Serialize)]
pub struct Blocker<'a> {
    pub namespace: &'a str,
    pub pods: Vec<&'a str>,
    pub budgets: &'a [Text],
    #[serde(flatten)]
    pub cause: Cause,
}

/// A workload of several replicas that loses all of them at once.
#[derive(Serialize)]
pub struct Outage<'a> {
    pub namespace: &'a str,
    pub workload: String,
    pub replicas: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodForecast<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    /// What the Eviction API would answer now.
    pub eviction: Answer,
    /// Whether the drain leaves it alone.
    pub skipped: bool,
    pub budgets: &'a [Text],
    pub local_storage: bool,
}

/// The nodes that are drained together.
type Drained<'a> = HashSet<&'a str>;

#[derive(Clone, Copy)]
pub struct Drain {
    /// Whether it is given `--force`.
    pub force: bool,
    /// When it starts, in Unix seconds.
    pub now: i64,
}

struct Nodes<'a> {
    all: &'a [NodeStatus],
    lost: HashSet<&'a str>,
}

struct NamespaceState<'a> {
    budgets: LiveBudgets<'a>,
    memos: HashMap<&'a str, Memo<'a>>,
    analyzer: Analyzer<'a>,
    /// The pods that serve, or are meant to, by top-level workload.
    replicas: HashMap<&'a Id, usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct InNamespace<'a, T> {
    namespace: &'a str,
    item: T,
}

/// What the drained nodes lose together.
struct Losses<'a> {
    /// By the name of the budget.
    paces: HashMap<InNamespace<'a, &'a str>, Pace>,
    /// The workloads without a budget that lose all of their replicas, and how many those are.
    outages: HashMap<InNamespace<'a, &'a Id>, usize>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Obstacle<'a> {
    namespace: &'a str,
    budgets: &'a [Text],
    cause: Cause,
}

pub struct Forecaster<'a> {
    nodes: Nodes<'a>,
    namespaces: BTreeMap<&'a str, NamespaceState<'a>>,
    /// By node, in order of namespace and name.
    pods: HashMap<&'a str, Vec<InNamespace<'a, &'a SeenPod>>>,
    drain: Drain,
}

fn is_skipped(pod: &PodStatus) -> bool {
    pod.mirror || (pod.owner.kind == Kind::DaemonSet && pod.condition != Condition::Finished)
}

fn is_replica(pod: &PodStatus) -> bool {
    matches!(pod.condition, Condition::Ready | Condition::Unready)
        && !matches!(pod.owner.kind, Kind::Job | Kind::DaemonSet | Kind::Pod | Kind::Node)
}

impl<'a> NamespaceState<'a> {
    fn of(namespace: &'a SurveyedNamespace) -> Self {
        let view = View::of(&namespace.contents);
        let mut replicas = HashMap::default();
        for pod in namespace.pods.iter().map(|pod| &pod.status).filter(|pod| is_replica(pod)) {
            *replicas.entry(view.root(&pod.owner)).or_default() += 1;
        }
        let memos = namespace.budget_status.keys().map(|name| (name.as_str(), Memo::default())).collect();
        Self { budgets: LiveBudgets::of(namespace), memos, analyzer: Analyzer::new(view), replicas }
    }
}

impl<'a> Forecaster<'a> {
    pub fn new(surveyed: &'a BTreeMap<Text, SurveyedNamespace>, nodes: &'a [NodeStatus], drain: Drain) -> Self {
        let mut pods: HashMap<_, Vec<_>> = HashMap::default();
        for (namespace, contents) in surveyed {
            for pod in &contents.pods {
                pods.entry(pod.status.node.as_str()).or_default().push(InNamespace { namespace, item: pod });
            }
        }
        let namespaces = surveyed.iter().map(|(name, found)| (name.as_str(), NamespaceState::of(found))).collect();
        let lost = nodes.iter().filter(|node| node.lost).map(|node| node.name.as_str()).collect();
        Self { nodes: Nodes { all: nodes, lost }, namespaces, pods, drain }
    }

    /// Drains the nodes at the same time, so that they share their budgets and none takes another's pods.
    pub fn forecast(&self, nodes: &[&'a NodeStatus]) -> Vec<NodeForecast<'a>> {
        let losses = self.losses(nodes);
        nodes.iter().map(|node| self.forecast_node(node, &losses)).collect()
    }

    fn pods_on(&self, node: &NodeStatus) -> &[InNamespace<'a, &'a SeenPod>] {
        self.pods.get(node.name.as_str()).map_or(&[], |pods| pods)
    }

    fn workload_of(&self, namespace: &'a str, pod: &'a PodStatus) -> InNamespace<'a, &'a Id> {
        InNamespace { namespace, item: self.namespaces[namespace].analyzer.view.root(&pod.owner) }
    }

    fn losses(&self, nodes: &[&'a NodeStatus]) -> Losses<'a> {
        let mut by_budget: HashMap<_, Vec<_>> = HashMap::default();
        let mut outages = HashMap::default();
        for &InNamespace { namespace, item: pod } in nodes.iter().flat_map(|node| self.pods_on(node)) {
            match &pod.budgets[..] {
                _ if is_skipped(&pod.status) => {}
                [budget] => {
                    by_budget.entry(InNamespace { namespace, item: budget.as_str() }).or_default().push(&pod.status)
                }
                [] if is_replica(&pod.status) => {
                    *outages.entry(self.workload_of(namespace, &pod.status)).or_default() += 1
                }
                _ => {}
            }
        }
        outages.retain(|workload, lost| {
            *lost >= 2 && self.namespaces[workload.namespace].replicas[workload.item] == *lost
        });

        let drained: Drained = nodes.iter().map(|node| node.name.as_str()).collect();
        let mut paces = HashMap::default();
        for (name, pods) in by_budget {
            let NamespaceState { budgets, memos, analyzer, .. } = &self.namespaces[name.namespace];
            let Some(budget) = budgets.get(name.item) else { continue };
            let memo = &memos[name.item];
            let pacer = Pacer { budget, memo, analyzer, nodes: &self.nodes, drained: &drained, now: self.drain.now };
            paces.insert(name, pacer.pace(pods));
        }
        Losses { paces, outages }
    }

    fn forecast_node(&self, node: &'a NodeStatus, losses: &Losses<'a>) -> NodeForecast<'a> {
        let (mut rounds, mut seconds) = (1, 0);
        let mut pods = Vec::new();
        let mut blocked: BTreeMap<Obstacle, Vec<&str>> = BTreeMap::new();
        let mut outages = BTreeMap::new();
        for &InNamespace { namespace, item: SeenPod { status, budgets } } in self.pods_on(node) {
            let eviction = self.namespaces[namespace].budgets.answer(status, budgets);
            let (skipped, local_storage) = (is_skipped(status), status.local_storage);
            pods.push(PodForecast { namespace, name: &status.name, eviction, skipped, budgets, local_storage });
            if skipped {
                continue;
            }
            let pace = match &budgets[..] {
                [budget] => losses.paces.get(&InNamespace { namespace, item: budget.as_str() }),
                _ => None,
            };
            rounds = rounds.max(pace.map_or(1, |pace| pace.rounds));
            seconds = seconds.max(pace.map_or(pacing::grace(status), |pace| pace.seconds));
            let by_budget = match eviction {
                Answer::SeveralBudgets => Some(explain::overlap(budgets)),
                _ => pace.and_then(|pace| pace.cause_for(status, eviction)),
            };
            if let Some(cause) = by_budget {
                blocked.entry(Obstacle { namespace, budgets, cause }).or_default().push(&status.name);
            }
            if let Some(cause) = explain::own_obstacle(status, node, self.drain) {
                blocked.entry(Obstacle { namespace, budgets: &[], cause }).or_default().push(&status.name);
            }
            outages.extend(losses.outages.get_key_value(&self.workload_of(namespace, status)));
        }
        let verdict = match rounds {
            _ if !blocked.is_empty() => Verdict::Blocked,
            1 => Verdict::Free,
            _ => Verdict::Paced,
        };
        let blockers = blocked
            .into_iter()
            .map(|(Obstacle { namespace, budgets, cause }, pods)| Blocker { namespace, pods, budgets, cause })
            .collect();
        let outages = outages
            .into_iter()
            .map(|(lost, &replicas)| Outage { namespace: lost.namespace, workload: lost.item.to_string(), replicas })
            .collect();
        NodeForecast { name: &node.name, verdict, rounds, seconds, blockers, outages, pods }
    }
}
