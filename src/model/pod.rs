//! Pods, and the groups in which they are kept.

use smallvec::SmallVec;

use super::{Id, Kind, Labels, Text, well_known};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    /// Pending, Running or Unknown.
    Active,
    /// Succeeded or Failed.
    Finished,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pod {
    pub name: Text,
    /// Its controller, or the pod itself.
    pub owner: Id,
    pub labels: Labels,
    pub phase: Phase,
    /// In Unix seconds.
    pub created: i64,
}

/// Pods that no selector can tell apart, other than by their ordinal.
#[derive(Clone)]
pub struct PodGroup {
    pub key: PodGroupKey,
    pub count: u32,
    /// The creation time of the newest pod that it has had, in Unix seconds.
    pub last_created: i64,
    /// In ascending order. Only a StatefulSet's pods have one.
    pub ordinals: SmallVec<[u32; 4]>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PodGroupKey {
    pub owner: Id,
    /// Without the two labels that a StatefulSet derives from the ordinal.
    pub labels: Labels,
    pub phase: Phase,
}

impl From<Pod> for PodGroupKey {
    fn from(Pod { name, owner, mut labels, phase, .. }: Pod) -> Self {
        if ordinal_of(&name, &owner).is_some() {
            labels = Labels::new(labels.iter().filter(|(key, _)| !well_known::BY_ORDINAL.contains(key)));
        }
        Self { owner, labels, phase }
    }
}

impl PodGroup {
    pub fn has_ordinal(&self, ordinal: u32) -> bool {
        self.ordinals.binary_search(&ordinal).is_ok()
    }
}

pub fn ordinal_of(pod_name: &str, owner: &Id) -> Option<u32> {
    if owner.kind != Kind::StatefulSet {
        return None;
    }
    pod_name.strip_prefix(owner.name.as_str())?.strip_prefix('-')?.parse().ok()
}
