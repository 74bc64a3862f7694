//! All that stays the same during a forecast: the nodes, and each pod's demands in the form that the filters test.

use foldhash::HashMap;

use super::{
    Interned, NodeSet, Nodes, Refusal, Topology,
    filters::{
        host_ports, node_affinity,
        pod_affinity::Affinity,
        pod_anti_affinity::{self, Avoid},
        resources::{Request, Resources},
        spread::Spread,
        taints::{self, Taints},
        volumes::{self, Volumes},
    },
    groups::{Group, Groups},
};
use crate::{
    model::{NodeAffinity, PodDetails, Readiness, Replacement, Taint, Text, Toleration},
    store::Infrastructure,
};

pub struct Layout<'a> {
    pub nodes: Nodes<'a>,
    pub resources: Resources,
    pub topologies: Vec<Topology>,
    pub node_sets: Interned<NodeSet>,
    pub shapes: Interned<Shape>,
    /// In the order in which the pods were given.
    pub shape_of_pod: Vec<PodShapes>,
    pub tally_count: usize,
}

#[derive(Clone, Copy)]
pub struct PodShapes {
    pub own: usize,
    pub replacement: usize,
}

/// Pods of one shape are alike to the scheduler. Its numbers refer to the layout's lists.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The filters whose answer never changes.
    pub fences: Vec<Fence>,
    /// The set of nodes inside all of those.
    pub reach: usize,
    pub tolerates_cordon: bool,
    pub requests: Vec<Request>,
    pub avoids: Vec<Avoid>,
    pub affinity: Option<Affinity>,
    pub spreads: Vec<Spread>,
    /// The tallies that its pods count in.
    pub tallies: Vec<usize>,
    pub priority: i32,
    pub may_preempt: bool,
    pub unweighed: Option<Unweighed>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fence {
    /// The set of nodes that pass.
    pub nodes: usize,
    pub refusal: Refusal,
}

/// What bears on a pod's place, and is not known here.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unweighed {
    OtherScheduler(Text),
    ResourceClaims,
    UnreadVolume,
    NewVolume,
    SharedVolume,
    NamespaceLabels,
    NewTemplate,
    /// The API server's words, where it refuses the pods that the controller makes now.
    RefusedPods(Box<str>),
}

#[derive(Clone, Copy)]
pub struct PodInput<'a> {
    pub namespace: &'a str,
    pub details: &'a PodDetails,
    /// The node that its workload's template names.
    pub template_node: Option<&'a str>,
    pub replacement: Option<&'a Replacement>,
    pub creation_failure: Option<&'a str>,
}

impl PodInput<'_> {
    fn revised(&self) -> Option<Self> {
        let Replacement::Revised(details) = self.replacement? else { return None };
        Some(Self { details, ..*self })
    }

    fn unweighed(&self) -> Option<Unweighed> {
        let is_unknown = matches!(self.replacement, Some(Replacement::Unknown));
        let refused = self.creation_failure.map(|message| Unweighed::RefusedPods(message.into()));
        refused.or(is_unknown.then_some(Unweighed::NewTemplate))
    }
}

impl Shape {
    pub fn watched_tallies(&self) -> impl Iterator<Item = usize> {
        let of_spreads = self.spreads.iter().map(|spread| spread.tally);
        let of_affinity = self.affinity.iter().map(|affinity| affinity.tally);
        self.avoids.iter().map(|avoid| avoid.tally).chain(of_spreads).chain(of_affinity)
    }

    pub fn counts_in(&self, tally: usize) -> bool {
        self.tallies.binary_search(&tally).is_ok()
    }
}

/// What the filters share while they turn specs into shapes.
pub(super) struct Builder<'a> {
    pub nodes: Nodes<'a>,
    pub groups: Groups<'a>,
    pub node_sets: Interned<NodeSet>,
    pub topologies: Vec<Topology>,
    topology_keys: Interned<Option<&'a str>>,
    taints: Taints,
    by_affinity: HashMap<&'a NodeAffinity, usize>,
    by_tolerations: HashMap<&'a [Toleration], usize>,
    reaches: HashMap<Vec<Fence>, usize>,
}

impl<'a> Builder<'a> {
    pub fn topology(&mut self, key: Option<&'a str>) -> usize {
        let (number, is_new) = self.topology_keys.insert_full(key);
        self.topologies.extend(is_new.then(|| self.nodes.topology(key)));
        number
    }

    pub fn nodes_selected_by(&mut self, affinity: &'a NodeAffinity) -> usize {
        let select = || self.node_sets.insert_full(node_affinity::nodes(&self.nodes, affinity)).0;
        *self.by_affinity.entry(affinity).or_insert_with(select)
    }

    pub fn nodes_tolerated_by(&mut self, tolerations: &'a [Toleration]) -> usize {
        let select = || self.node_sets.insert_full(self.taints.nodes(&self.nodes, tolerations)).0;
        *self.by_tolerations.entry(tolerations).or_insert_with(select)
    }

    fn fence(&mut self, nodes: NodeSet, refusal: Refusal) -> Fence {
        Fence { nodes: self.node_sets.insert_full(nodes).0, refusal }
    }

    fn reach(&mut self, fences: &[Fence]) -> usize {
        *self.reaches.entry(fences.into()).or_insert_with(|| {
            let mut reach = self.nodes.all();
            fences.iter().for_each(|fence| reach.intersect_with(&self.node_sets[fence.nodes]));
            self.node_sets.insert_full(reach).0
        })
    }

    /// One for each group, with all but what a pod's own volumes and workload add.
    fn shapes_of_groups(&mut self) -> Vec<Shape> {
        let ready = self.fence(self.nodes.such_that(|node| node.readiness == Readiness::Ready), Refusal::NOT_READY);
        let mut shapes: Vec<Shape> =
            (0..self.groups.all.len()).map(|group| self.shape_of_group(group, ready)).collect();
        host_ports::add_to(&mut shapes, self);
        pod_anti_affinity::add_to(&mut shapes, self);
        for (tally, groups) in self.groups.tallies.iter().enumerate() {
            groups.iter().for_each(|&group| shapes[group].tallies.push(tally));
        }
        shapes
    }

    fn shape_of_group(&mut self, group: usize, ready: Fence) -> Shape {
        let scheduling = self.groups.all[group].scheduling;
        let tolerated = Fence { nodes: self.nodes_tolerated_by(&scheduling.tolerations), refusal: taints::REFUSAL };
        let selected =
            Fence { nodes: self.nodes_selected_by(&scheduling.node_affinity), refusal: node_affinity::REFUSAL };
        let unweighed = match &scheduling.scheduler {
            Some(name) => Some(Unweighed::OtherScheduler(name.clone())),
            None if self.groups.lacks_namespaces_for(scheduling) => Some(Unweighed::NamespaceLabels),
            None => scheduling.has_resource_claims.then_some(Unweighed::ResourceClaims),
        };
        Shape {
            fences: vec![ready, tolerated, selected],
            tolerates_cordon: Taint::of_cordon().is_tolerated_by(&scheduling.tolerations),
            affinity: Affinity::of(group, self),
            spreads: scheduling.spread.iter().map(|constraint| Spread::of(constraint, group, self)).collect(),
            priority: scheduling.priority,
            may_preempt: scheduling.may_preempt,
            unweighed,
            ..Shape::default()
        }
    }

    /// Such a pod never meets the scheduler. Only the kubelet looks whether it fits.
    fn bound_to(&mut self, node: &str, shape: Shape) -> Shape {
        let fence = self.fence(self.nodes.set_of(self.nodes.named(node)), Refusal::NOT_NAMED);
        let Shape { requests, tallies, priority, .. } = shape;
        Shape { fences: vec![fence], tolerates_cordon: true, requests, tallies, priority, ..Shape::default() }
    }
}

impl<'a> Layout<'a> {
    pub fn new(infrastructure: &'a Infrastructure, pods: &[PodInput<'a>]) -> Self {
        let mut groups = Interned::default();
        let inputs = || pods.iter().copied().chain(pods.iter().filter_map(PodInput::revised));
        let group_of = |PodInput { namespace, details, .. }: PodInput<'a>| {
            groups.insert_full(Group { namespace, labels: &details.labels, scheduling: &details.scheduling }).0
        };
        let group_of_input: Vec<usize> = inputs().map(group_of).collect();
        let nodes = Nodes::new(&infrastructure.nodes);
        let mut builder = Builder {
            taints: Taints::of(&nodes),
            nodes,
            groups: Groups::new(groups, infrastructure.namespace_labels.as_ref()),
            node_sets: Interned::default(),
            topologies: Vec::new(),
            topology_keys: Interned::default(),
            by_affinity: HashMap::default(),
            by_tolerations: HashMap::default(),
            reaches: HashMap::default(),
        };
        let of_groups = builder.shapes_of_groups();

        let volumes = Volumes::new(infrastructure.storage.as_ref(), &builder.nodes, pods);
        let (mut resources, mut shapes) = (Resources::default(), Interned::default());
        let shape_of = |(pod, group): (PodInput<'a>, usize)| {
            let (mut shape, demands) = (of_groups[group].clone(), volumes.demands(&pod, &builder.nodes));
            shape.requests = resources.requests(&pod.details.scheduling.requests, &demands.attachments);
            shape.fences.extend(demands.nodes.map(|nodes| builder.fence(nodes, volumes::REFUSAL)));
            shape.unweighed = shape.unweighed.or(demands.unweighed);
            if let Some(node) = pod.template_node {
                shape = builder.bound_to(node, shape);
            }
            shape.unweighed = shape.unweighed.or_else(|| pod.unweighed());
            shape.reach = builder.reach(&shape.fences);
            shapes.insert_full(shape).0
        };
        let mut own_shapes: Vec<usize> = inputs().zip(group_of_input).map(shape_of).collect();
        let mut revised_shapes = own_shapes.split_off(pods.len()).into_iter();
        let with_replacement = |(pod, own): (&PodInput, usize)| PodShapes {
            own,
            replacement: pod.revised().and_then(|_| revised_shapes.next()).unwrap_or(own),
        };
        let shape_of_pod = pods.iter().zip(own_shapes).map(with_replacement).collect();
        let Builder { nodes, groups, node_sets, topologies, .. } = builder;
        resources.measure(&nodes, infrastructure.storage.as_ref());
        Self { nodes, resources, topologies, node_sets, shapes, shape_of_pod, tally_count: groups.tallies.len() }
    }

    pub fn reach(&self, shape: &Shape) -> &NodeSet {
        &self.node_sets[shape.reach]
    }

    pub fn domain(&self, topology: usize, node: usize) -> Option<usize> {
        self.topologies[topology].domain_of[node]
    }
}
