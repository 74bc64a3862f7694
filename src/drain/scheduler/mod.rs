//! kube-scheduler's hard filters, over a cluster whose pods can be moved.
//!
//! It tells where a pod may go. Which of those nodes the scheduler would pick is left open, as its scores are tunable.

pub mod filters;
mod groups;
mod layout;
mod nodes;

use std::ops::Range;

use foldhash::HashMap;

pub use layout::{Layout, PodInput, PodShapes, Shape, Unweighed};
pub use nodes::{NodeSet, Nodes, Topology};

use crate::lint::count;
use filters::{pod_affinity::Anchors, pod_anti_affinity::Taken, resources, spread::Skew};

/// Numbers each distinct value.
type Interned<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;

/// Why a filter turns a node down, said of one node and of several.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Refusal {
    of_one: &'static str,
    of_several: &'static str,
    /// Named after those words.
    resource: Option<usize>,
}

impl Refusal {
    const CORDONED: Self = Self::new("is cordoned", "are cordoned");
    const NOT_READY: Self = Self::new("is not ready", "are not ready");
    const NOT_NAMED: Self =
        Self::new("is not the node that its template names", "are not the node that its template names");

    const fn new(of_one: &'static str, of_several: &'static str) -> Self {
        Self { of_one, of_several, resource: None }
    }
}

/// Which nodes are in the cluster, and which of them are cordoned.
#[derive(Clone)]
pub struct NodeStates {
    pub present: NodeSet,
    pub cordoned: NodeSet,
}

pub struct Scheduler<'a> {
    pub layout: &'a Layout<'a>,
    pub nodes: NodeStates,
    /// By node and resource.
    free: Vec<Vec<i64>>,
    /// The pods of each tally, by node.
    tallies: Vec<HashMap<usize, u32>>,
}

/// Pods by domain. One without any is left out.
pub type DomainCounts = HashMap<usize, u32>;

impl<'a> Scheduler<'a> {
    /// Without pods.
    pub fn new(layout: &'a Layout<'a>) -> Self {
        let present = layout.nodes.set_of(0..layout.nodes.real().len());
        let nodes = NodeStates { present, cordoned: layout.nodes.such_that(|node| node.is_cordoned) };
        let tallies = vec![HashMap::default(); layout.tally_count];
        Self { layout, nodes, free: layout.resources.allocatable.clone(), tallies }
    }

    pub fn add(&mut self, shape: &Shape, node: usize) {
        shape.requests.iter().for_each(|request| self.free[node][request.resource] -= request.amount);
        shape.tallies.iter().for_each(|&tally| *self.tallies[tally].entry(node).or_default() += 1);
    }

    pub fn remove(&mut self, shape: &Shape, node: usize) {
        shape.requests.iter().for_each(|request| self.free[node][request.resource] += request.amount);
        for &tally in &shape.tallies {
            match self.tallies[tally].get_mut(&node) {
                Some(pods @ 2..) => *pods -= 1,
                _ => _ = self.tallies[tally].remove(&node),
            }
        }
    }

    pub fn free(&self, node: usize) -> &[i64] {
        &self.free[node]
    }

    pub fn count(&self, tally: usize, topology: usize, is_counted: impl Fn(usize) -> bool) -> DomainCounts {
        let mut counts = DomainCounts::default();
        for (&node, pods) in &self.tallies[tally] {
            if let Some(domain) = self.layout.domain(topology, node)
                && self.nodes.present[node]
                && is_counted(node)
            {
                *counts.entry(domain).or_default() += pods;
            }
        }
        counts
    }

    pub fn fit<'s>(&'s self, shape: &'s Shape) -> Fit<'s> {
        Fit {
            anchors: shape.affinity.as_ref().map(|affinity| affinity.anchors(self)),
            skews: shape.spreads.iter().map(|spread| spread.skew(self)).collect(),
            ..self.fit_at_best(shape)
        }
    }

    /// Without the filters that a further pod could satisfy, so that a node that it turns down stays so as pods arrive.
    pub fn fit_at_best<'s>(&'s self, shape: &'s Shape) -> Fit<'s> {
        let taken = shape.avoids.iter().map(|avoid| avoid.taken(self)).collect();
        Fit { scheduler: self, shape, taken, anchors: None, skews: Vec::new() }
    }
}

/// The filters for one pod at one moment.
pub struct Fit<'s> {
    scheduler: &'s Scheduler<'s>,
    shape: &'s Shape,
    pub taken: Vec<Taken<'s>>,
    pub anchors: Option<Anchors<'s>>,
    pub skews: Vec<Skew<'s>>,
}

impl Fit<'_> {
    pub fn admits(&self, node: usize) -> bool {
        let Scheduler { layout, nodes, .. } = self.scheduler;
        nodes.present[node] && layout.reach(self.shape)[node] && !self.is_closed(node) && self.by_pods(node).is_none()
    }

    pub fn nodes(&self) -> impl Iterator<Item = usize> {
        let Scheduler { layout, nodes, .. } = self.scheduler;
        layout.reach(self.shape).intersection(&nodes.present).filter(|&node| self.admits(node))
    }

    pub fn nodes_in(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        range.filter(|&node| self.admits(node))
    }

    pub fn is_closed(&self, node: usize) -> bool {
        self.scheduler.nodes.cordoned[node] && !self.shape.tolerates_cordon
    }

    /// The first refusal that is due to other pods.
    pub fn by_pods(&self, node: usize) -> Option<Refusal> {
        resources::refusal(&self.shape.requests, self.scheduler.free(node))
            .or_else(|| self.taken.iter().find_map(|taken| taken.refusal(node)))
            .or_else(|| self.skews.iter().find_map(|skew| skew.refusal(node)))
            .or_else(|| self.anchors.as_ref()?.refusal(node))
    }

    /// How many nodes each filter is the first to turn down.
    fn refusals(&self) -> Vec<(Refusal, usize)> {
        let Scheduler { layout, nodes, .. } = self.scheduler;
        let (mut left, mut refusals) = (nodes.present.clone(), Vec::new());
        if !self.shape.tolerates_cordon {
            refusals.push((Refusal::CORDONED, left.intersection_count(&nodes.cordoned)));
            left.difference_with(&nodes.cordoned);
        }
        for fence in &self.shape.fences {
            refusals.push((fence.refusal, left.difference_count(&layout.node_sets[fence.nodes])));
            left.intersect_with(&layout.node_sets[fence.nodes]);
        }
        for refusal in left.ones().filter_map(|node| self.by_pods(node)) {
            match refusals.iter_mut().rfind(|(known, _)| *known == refusal) {
                Some((_, nodes)) => *nodes += 1,
                None => refusals.push((refusal, 1)),
            }
        }
        refusals.retain(|&(_, nodes)| nodes > 0);
        refusals
    }

    /// For a pod that fits nowhere: `0 of 3 nodes: 2 lack CPU, 1 is cordoned`.
    pub fn in_words(&self) -> String {
        let Scheduler { layout, nodes, .. } = self.scheduler;
        let mut refusals = self.refusals();
        refusals.sort_by_key(|&(refusal, nodes)| (std::cmp::Reverse(nodes), refusal == Refusal::CORDONED));
        let words = refusals.iter().map(|&(Refusal { of_one, of_several, resource }, nodes)| {
            let resource = resource.map(|resource| layout.resources.in_words(resource)).unwrap_or_default();
            format!("{nodes} {}{resource}", if nodes == 1 { of_one } else { of_several })
        });
        format!("0 of {}: {}", count(nodes.present.count_ones(..), "node"), words.collect::<Vec<_>>().join(", "))
    }
}
