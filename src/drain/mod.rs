//! Forecasts `kubectl drain --ignore-daemonsets --delete-emptydir-data` from live pods and budget status.

mod explain;
mod guard;
mod pacing;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

pub use explain::{Cause, held_now, stuck_terminating};
pub use guard::{Answer, Guards};

use crate::{
    cluster::{SeenPod, SurveyedNamespace},
    model::{Condition, Id, Kind, NodeStatus, PodStatus, Text, View},
};
use guard::Guard;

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

struct Area<'a> {
    guards: Guards<'a>,
    view: View<'a>,
    /// The pods that serve, or are meant to, by top-level workload.
    replicas: HashMap<&'a Id, usize>,
}

pub struct Forecaster<'a> {
    nodes: &'a [NodeStatus],
    areas: BTreeMap<&'a str, Area<'a>>,
    /// By node, in order of namespace and name.
    pods: HashMap<&'a str, Vec<(&'a str, &'a SeenPod)>>,
    /// Whether the drain is given `--force`.
    force: bool,
    now: i64,
}

fn is_skipped(pod: &PodStatus) -> bool {
    pod.mirror || (pod.owner.kind == Kind::DaemonSet && pod.condition != Condition::Finished)
}

fn is_replica(pod: &PodStatus) -> bool {
    matches!(pod.condition, Condition::Ready | Condition::Unready)
        && !matches!(pod.owner.kind, Kind::Job | Kind::DaemonSet | Kind::Pod | Kind::Node)
}

impl<'a> Forecaster<'a> {
    pub fn new(
        namespaces: &'a BTreeMap<Text, SurveyedNamespace>,
        nodes: &'a [NodeStatus],
        force: bool,
        now: i64,
    ) -> Self {
        let mut forecaster = Self { nodes, areas: BTreeMap::new(), pods: HashMap::default(), force, now };
        for (name, namespace) in namespaces {
            let mut area = Area {
                guards: Guards::of(namespace),
                view: View::of(&namespace.contents),
                replicas: HashMap::default(),
            };
            for pod in &namespace.pods {
                forecaster.pods.entry(&pod.status.node).or_default().push((name, pod));
                *area.replicas.entry(area.view.root(&pod.status.owner)).or_default() +=
                    usize::from(is_replica(&pod.status));
            }
            forecaster.areas.insert(name, area);
        }
        forecaster
    }

    /// Drains the nodes at the same time, so that they share their budgets and none takes another's pods.
    pub fn forecast(&self, nodes: &[&'a NodeStatus]) -> Vec<NodeForecast<'a>> {
        let drained: Drained = nodes.iter().map(|node| node.name.as_str()).collect();
        let (mut guarded, mut exposed) = (HashMap::<_, Vec<_>>::default(), HashMap::<_, usize>::default());
        for &(namespace, pod) in
            nodes.iter().flat_map(|node| self.pods_on(node)).filter(|found| !is_skipped(&found.1.status))
        {
            match &pod.budgets[..] {
                [budget] => guarded.entry((namespace, budget.as_str())).or_default().push(&pod.status),
                [] if is_replica(&pod.status) => {
                    *exposed.entry((namespace, self.areas[namespace].view.root(&pod.status.owner))).or_default() += 1
                }
                _ => {}
            }
        }
        exposed.retain(|(namespace, workload), lost| *lost >= 2 && self.areas[namespace].replicas[workload] == *lost);
        let pace = |((namespace, budget), pods): (_, Vec<_>)| {
            let Area { guards, view, .. } = &self.areas[namespace];
            Some(((namespace, budget), pacing::pace(guards.get(budget)?, view, &pods, &drained, self.nodes, self.now)))
        };
        let paces = guarded.into_iter().filter_map(pace).collect();
        nodes.iter().map(|node| self.forecast_node(node, &paces, &exposed)).collect()
    }

    fn pods_on(&self, node: &NodeStatus) -> &[(&'a str, &'a SeenPod)] {
        self.pods.get(node.name.as_str()).map_or(&[], |pods| pods)
    }

    fn forecast_node(
        &self,
        node: &'a NodeStatus,
        paces: &HashMap<(&str, &str), pacing::Pace>,
        exposed: &HashMap<(&str, &Id), usize>,
    ) -> NodeForecast<'a> {
        let (mut rounds, mut seconds, mut pods) = (1, 0, Vec::new());
        let (mut blocked, mut outages) = (BTreeMap::<_, Vec<&str>>::new(), BTreeMap::new());
        for &(namespace, SeenPod { status, budgets }) in self.pods_on(node) {
            let (area, skipped) = (&self.areas[namespace], is_skipped(status));
            let eviction = area.guards.answer(status, budgets);
            pods.push(PodForecast {
                namespace,
                name: &status.name,
                eviction,
                skipped,
                budgets,
                local_storage: status.local_storage,
            });
            if skipped {
                continue;
            }
            let pace = if let [budget] = &budgets[..] { paces.get(&(namespace, budget.as_str())) } else { None };
            rounds = rounds.max(pace.map_or(1, |pace| pace.rounds));
            seconds = seconds.max(pace.map_or(pacing::grace(status), |pace| pace.seconds));
            let by_budget = match eviction {
                Answer::SeveralBudgets => Some(explain::overlap(budgets)),
                _ => pace.and_then(|pace| pace.cause_for(status, eviction)),
            };
            let causes =
                [(&budgets[..], by_budget), (&[], explain::own_obstacle(status, node.lost, self.force, self.now))];
            for (budgets, cause) in causes {
                cause
                    .into_iter()
                    .for_each(|cause| blocked.entry((namespace, budgets, cause)).or_default().push(&status.name));
            }
            let workload = area.view.root(&status.owner);
            outages.extend(exposed.get(&(namespace, workload)).map(|&replicas| ((namespace, workload), replicas)));
        }
        let verdict = match rounds {
            _ if !blocked.is_empty() => Verdict::Blocked,
            1 => Verdict::Free,
            _ => Verdict::Paced,
        };
        let blockers = blocked
            .into_iter()
            .map(|((namespace, budgets, cause), pods)| Blocker { namespace, pods, budgets, cause })
            .collect();
        let outages = outages
            .into_iter()
            .map(|((namespace, id), replicas)| Outage { namespace, workload: id.to_string(), replicas })
            .collect();
        NodeForecast { name: &node.name, verdict, rounds, seconds, blockers, outages, pods }
    }
}
