//! A cluster as the commands that run once see it: with the state of its budgets and pods at this moment.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::Namespace;
use crate::model::{BudgetStatus, Id, Labels, Node, PodDetails, PodStatus, Quantities, Replacement, Text, Volume};

/// Two already fail its eviction, and a thousand budgets on one label must not be listed for each pod.
pub const MOST_BUDGETS_OF_A_POD: usize = 20;

#[derive(Default)]
pub struct SurveyedNamespace {
    pub contents: Namespace,
    pub budget_status: HashMap<Text, BudgetStatus>,
    pub pods: Vec<SeenPod>,
    /// In the order of `pods`, and read only for a drain forecast.
    pub pod_details: Vec<PodDetails>,
    /// The workloads whose template names a node, and that node.
    pub template_nodes: HashMap<Id, Text>,
    /// The StatefulSets that make a pod only once those before it are Ready.
    pub ordered_sets: HashSet<Id>,
    /// The StatefulSets that make a pod from the old or the new template, by how far their rollout has got.
    pub sets_without_partition: HashSet<Id>,
    /// Why the API server refuses a ReplicaSet's new pods, as for a quota or Pod Security.
    pub creation_failures: HashMap<Id, Box<str>>,
}

pub struct SeenPod {
    pub status: PodStatus,
    /// The names of the budgets that select it.
    pub budgets: SmallVec<[Text; 1]>,
}

/// What a drain forecast reads beyond the namespaces. A part that is `None` could not be read.
#[derive(Default)]
pub struct Infrastructure {
    pub nodes: Vec<Node>,
    pub storage: Option<Storage>,
    pub namespace_labels: Option<HashMap<Text, Labels>>,
    /// By namespace. They are kept apart, since a drain meets today's replica counts and not their floors.
    pub autoscalers: HashMap<Text, Namespace>,
    /// Whether Cluster Autoscaler has left its status ConfigMap.
    pub has_autoscaler_status: bool,
    /// By namespace and pod, where it is not like the pod.
    pub replacements: HashMap<Text, HashMap<Text, Replacement>>,
}

#[derive(Default)]
pub struct Storage {
    /// The name of each bound claim's volume, by namespace and claim.
    pub bindings: HashMap<Text, HashMap<Text, Text>>,
    pub volumes: HashMap<Text, Volume>,
    /// The most volumes that a node attaches, by node and CSI driver.
    pub limits: HashMap<Text, Quantities>,
}

impl Storage {
    pub fn volume_of(&self, namespace: &str, claim: &str) -> Option<&Volume> {
        self.volumes.get(self.bindings.get(namespace)?.get(claim)?)
    }
}
