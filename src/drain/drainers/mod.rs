//! The programs that drain nodes, each with the pods that it skips and those at which it stops.

mod cluster_autoscaler;
mod karpenter;
mod kubectl;

pub(super) use cluster_autoscaler::is_present as has_cluster_autoscaler;
pub use karpenter::manages as is_karpenter_node;
pub use kubectl::{skips as is_skipped_by_kubectl, stuck_terminating};

use super::{Drain, cause::Objection};
use crate::{
    model::{Node, PodDetails, PodStatus},
    store::{SeenPod, SurveyedNamespace, View},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Drainer {
    #[default]
    Kubectl,
    Karpenter,
    ClusterAutoscaler,
}

/// A pod on a node that is to be drained.
pub struct Candidate<'a> {
    pub namespace: &'a str,
    pub seen: &'a SeenPod,
    pub details: &'a PodDetails,
    pub node: &'a Node,
    pub is_evicted: bool,
    /// `None` where some workloads could not be read.
    pub workloads: Option<&'a View<'a>>,
    pub drain: Drain,
}

impl Candidate<'_> {
    fn annotate(&self, arguments: &str) -> String {
        format!("kubectl annotate pod {} -n {} {arguments}", self.seen.status.name, self.namespace)
    }
}

impl Drain {
    pub fn evicts(self, namespace: &SurveyedNamespace, pod: &PodStatus, details: &PodDetails) -> bool {
        match self.drainer {
            Drainer::Kubectl => kubectl::evicts(pod, &View::of(&namespace.contents), self),
            Drainer::ClusterAutoscaler => !kubectl::skips(pod),
            Drainer::Karpenter => karpenter::evicts(pod, details),
        }
    }
}

impl Drainer {
    /// What keeps a pod on its node whatever its budget says.
    pub(super) fn objection(self, pod: &Candidate) -> Option<Objection> {
        match self {
            Self::Kubectl => kubectl::objection(pod),
            Self::Karpenter => karpenter::objection(pod),
            Self::ClusterAutoscaler => cluster_autoscaler::objection(pod),
        }
    }

    pub(super) fn objection_to_node(self, node: &Node) -> Option<Objection> {
        match self {
            Self::Kubectl => None,
            Self::Karpenter => karpenter::objection_to_node(node),
            Self::ClusterAutoscaler => cluster_autoscaler::objection_to_node(node),
        }
    }
}
