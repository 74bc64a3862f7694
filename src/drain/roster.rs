//! The pods and budgets of a forecast by number, as they are when it starts.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    Cluster, Drain, LiveBudget,
    pod_state::{is_being_created, is_new, is_stuck_terminating},
    scheduler::{Layout, PodShapes, Shape},
};
use crate::{
    model::{
        Condition, Id, Kind, PodDetails, PodStatus, Replacement, Size, Text, UnhealthyPolicy, Workload, ordinal_of,
    },
    store::{MOST_BUDGETS_OF_A_POD, SeenPod, SurveyedNamespace, View},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Health {
    Ready,
    Unready,
    /// In the phase Pending, in which a pod goes without a look at its budget.
    NotStarted,
}

/// Of a pod and of the replacements that follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum State {
    Gone,
    Unscheduled,
    On {
        node: usize,
        health: Health,
    },
    /// On a node that is being drained, where it has arrived after the drain listed the pods.
    Returned {
        node: usize,
        health: Health,
    },
}

impl State {
    pub fn node(self) -> Option<usize> {
        if let Self::On { node, .. } | Self::Returned { node, .. } = self { Some(node) } else { None }
    }

    pub fn is_ready(self) -> bool {
        matches!(self, Self::On { health: Health::Ready, .. } | Self::Returned { health: Health::Ready, .. })
    }
}

#[derive(Clone)]
pub struct Pod<'a> {
    pub namespace: &'a str,
    pub seen: &'a SeenPod,
    pub details: &'a PodDetails,
    /// Becomes `next_shape` with the drain of its node.
    pub shape: usize,
    /// That of its replacement.
    pub next_shape: usize,
    /// The node that it is on now.
    pub origin: Option<usize>,
    pub start: State,
    /// Where it has exactly one.
    pub budget: Option<usize>,
    /// Whether the drainer asks for its eviction.
    pub is_evicted: bool,
    /// False where the drainer skips it, or where two budgets keep it.
    pub moves: bool,
    /// What its replacement will be to its budget, if it gets one. One with other labels counts as never started.
    pub successor: Option<Health>,
    /// Whether its replacement falls under a budget that it does not, which the simulation does not follow.
    pub joins_a_budget: bool,
    /// The pod that its StatefulSet waits for before it makes this one.
    pub predecessor: Option<usize>,
}

#[derive(Clone)]
pub struct Budget<'a> {
    pub namespace: &'a str,
    pub live: &'a LiveBudget<'a>,
    pub pods: Vec<usize>,
    pub healthy: u32,
    pub desired_healthy: u32,
    pub always_allows_unready: bool,
    pub counting: Counting<'a>,
    /// Whether it selects the replacement of a pod that it does not select.
    pub gains_pods: bool,
}

/// Whether the disruption controller can count a budget's pods. Until it can, it allows no eviction.
#[derive(Clone, PartialEq)]
pub enum Counting<'a> {
    Works,
    /// Once the finished Job pods on these nodes are gone.
    AfterDrainOf(Vec<&'a str>),
    Fails,
}

impl<'a> Pod<'a> {
    pub fn status(&self) -> &'a PodStatus {
        &self.seen.status
    }

    pub fn shape<'l>(&self, layout: &'l Layout) -> &'l Shape {
        &layout.shapes[self.shape]
    }

    pub fn next_shape<'l>(&self, layout: &'l Layout) -> &'l Shape {
        &layout.shapes[self.next_shape]
    }

    pub fn comes_back_different(&self) -> bool {
        self.shape != self.next_shape
    }
}

#[derive(Default)]
pub struct Roster<'a> {
    pub pods: Vec<Pod<'a>>,
    pub budgets: Vec<Budget<'a>>,
}

impl<'a> Roster<'a> {
    /// The pods are numbered as the layout was given them.
    pub fn new(cluster: &'a Cluster, layout: &Layout, drain: Drain) -> Self {
        let mut roster = Self::default();
        for (&name, namespace) in &cluster.namespaces {
            let mut numbers = HashMap::default();
            for live in namespace.budgets.in_order() {
                numbers.insert(&live.budget.id.name, roster.budgets.len());
                roster.budgets.push(budget(name, live, cluster));
            }
            let (first, surveyed) = (roster.pods.len(), namespace.surveyed);
            let traits = Traits::of(surveyed, drain);
            for (seen, details) in surveyed.pods.iter().zip(&surveyed.pod_details) {
                let (number, status) = (roster.pods.len(), &seen.status);
                let origin = layout.nodes.named(&status.node);
                let start = traits.start(status, origin);
                let budget = if let [only] = &seen.budgets[..] { numbers.get(only).copied() } else { None };
                for own in seen.budgets.iter().filter_map(|name| numbers.get(name)) {
                    roster.budgets[*own].pods.push(number);
                    roster.budgets[*own].healthy += u32::from(start.is_ready());
                }
                let is_kept =
                    seen.budgets.len() > 1 && matches!(status.condition, Condition::Ready | Condition::Unready);
                let is_evicted = drain.evicts(surveyed, status, details);
                let moves = is_evicted && !is_kept && !is_stuck_terminating(status, drain.now);
                let PodShapes { own, replacement } = layout.shape_of_pod[number];
                let next_budgets = match cluster.replacement_of(name, status).filter(|_| moves) {
                    Some(Replacement::Revised(next)) => traits.budgets_of(next),
                    _ => seen.budgets.iter().collect(),
                };
                let joined = || next_budgets.iter().filter(|name| !seen.budgets.contains(name));
                joined().filter_map(|name| numbers.get(name)).for_each(|&own| roster.budgets[own].gains_pods = true);
                let leaves_its_budget = origin.is_some() && seen.budgets.iter().any(|own| !next_budgets.contains(&own));
                roster.pods.push(Pod {
                    namespace: name,
                    seen,
                    details,
                    shape: if start == State::Unscheduled && origin.is_some() { replacement } else { own },
                    next_shape: if origin.is_some() { replacement } else { own },
                    origin,
                    start,
                    budget,
                    is_evicted,
                    moves,
                    successor: if leaves_its_budget { Some(Health::NotStarted) } else { traits.successor(status) },
                    joins_a_budget: joined().next().is_some(),
                    predecessor: traits.predecessor(status).map(|position| first + position),
                });
            }
        }
        roster
    }
}

fn budget<'a>(namespace: &'a str, live: &'a LiveBudget<'a>, cluster: &Cluster) -> Budget<'a> {
    let mut budget = Budget {
        namespace,
        live,
        pods: Vec::new(),
        healthy: 0,
        desired_healthy: live.status.desired_healthy,
        always_allows_unready: live.budget.unhealthy_policy == Some(UnhealthyPolicy::AlwaysAllow),
        counting: if live.status.expected_pods > 0 { Counting::Works } else { Counting::Fails },
        gains_pods: false,
    };
    if live.status.observed && live.status.sync_failure.is_none() {
        return budget;
    }
    // Its status is out of date, or will be once the drain has deleted the finished Job pods that fail it.
    let analysis = cluster.namespaces[namespace].analyzer.analyze(live.budget);
    let mut without_scale = analysis.selection.without_scale();
    let is_due_to_jobs = without_scale.all(|pods| matches!(pods.owner.id.kind, Kind::Job | Kind::CronJob));
    let have_finished = live.job_pods.iter().all(|pod| pod.condition == Condition::Finished);
    budget.counting = if is_due_to_jobs && have_finished && !live.job_pods.is_empty() && analysis.counts.is_uncountable
    {
        Counting::AfterDrainOf(live.job_pods.iter().map(|pod| pod.node.as_str()).collect())
    } else if live.status.observed || analysis.counts.is_uncountable || live.budget.threshold.is_zero() {
        return Budget { counting: Counting::Fails, ..budget };
    } else {
        Counting::Works
    };
    Budget { desired_healthy: analysis.counts.desired_healthy as u32, ..budget }
}

/// What a pod's namespace tells about it.
struct Traits<'a> {
    surveyed: &'a SurveyedNamespace,
    now: i64,
    /// The direct owners that have a Ready pod, and whose template can thus work.
    working_owners: foldhash::HashSet<&'a Id>,
    /// The position of each pod of an ordered StatefulSet.
    ordered_pods: HashMap<&'a str, usize>,
}

impl<'a> Traits<'a> {
    fn of(surveyed: &'a SurveyedNamespace, drain: Drain) -> Self {
        let pods = || surveyed.pods.iter().map(|pod| &pod.status);
        let ordered = pods().enumerate().filter(|(_, pod)| surveyed.ordered_sets.contains(&pod.owner));
        Self {
            surveyed,
            now: drain.now,
            working_owners: pods().filter(|pod| pod.condition == Condition::Ready).map(|pod| &pod.owner).collect(),
            ordered_pods: ordered.map(|(position, pod)| (pod.name.as_str(), position)).collect(),
        }
    }

    fn start(&self, pod: &PodStatus, node: Option<usize>) -> State {
        let on_node = |health| node.map_or(State::Gone, |node| State::On { node, health });
        match pod.condition {
            Condition::Ready => on_node(Health::Ready),
            Condition::Unready => on_node(Health::Unready),
            Condition::Pending if pod.node.is_empty() => State::Unscheduled,
            Condition::Pending if is_being_created(pod, self.now) => on_node(Health::Ready),
            Condition::Pending => on_node(Health::NotStarted),
            Condition::Terminating if is_stuck_terminating(pod, self.now) => on_node(Health::NotStarted),
            Condition::Terminating if self.is_made_again(pod) => State::Unscheduled,
            Condition::Terminating | Condition::Finished => State::Gone,
        }
    }

    /// Other controllers have made the replacement of a terminating pod already.
    fn is_made_again(&self, pod: &PodStatus) -> bool {
        let set = View::of(&self.surveyed.contents).workload(&pod.owner);
        match (set, ordinal_of(&pod.name, &pod.owner)) {
            (Some(&Workload { size: Size::Replicas(replicas), first_ordinal, .. }), Some(ordinal)) => {
                ordinal.checked_sub(first_ordinal).is_some_and(|position| position < replicas)
            }
            _ => false,
        }
    }

    /// A broken pod's replacement is counted on only if its twins work and it brings no volume along.
    fn successor(&self, pod: &PodStatus) -> Option<Health> {
        let is_mended = pod.owner.kind != Kind::StatefulSet && self.working_owners.contains(&pod.owner);
        let is_on_its_way = is_being_created(pod, self.now) || (is_new(pod, self.now) && pod.waiting.is_none());
        match pod.condition {
            _ if pod.node.is_empty() => Some(Health::Ready),
            _ if matches!(pod.owner.kind, Kind::Pod | Kind::DaemonSet) => None,
            Condition::Unready if !is_mended => Some(Health::Unready),
            Condition::Pending if !is_mended && !is_on_its_way => Some(Health::NotStarted),
            _ => Some(Health::Ready),
        }
    }

    fn budgets_of(&self, pod: &PodDetails) -> SmallVec<[&'a Text; 1]> {
        let budgets = View::of(&self.surveyed.contents).budgets_of_pod(&pod.labels, MOST_BUDGETS_OF_A_POD);
        budgets.into_iter().map(|id| &id.name).collect()
    }

    fn predecessor(&self, pod: &PodStatus) -> Option<usize> {
        let before = ordinal_of(&pod.name, &pod.owner)?.checked_sub(1)?;
        self.ordered_pods.get(format!("{}-{before}", pod.owner.name).as_str()).copied()
    }
}
