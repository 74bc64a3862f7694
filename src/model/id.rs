//! What names an object inside its namespace.

use std::{
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
    sync::Arc,
};

use super::{Text, stable_hash};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Budget,
    Deployment,
    StatefulSet,
    Rollout,
    ReplicaSet,
    ReplicationController,
    DaemonSet,
    CronJob,
    Job,
    Hpa,
    ScaledObject,
    /// A pod that has no owner, and so stands for itself.
    Pod,
    /// The owner of a mirror pod.
    Node,
    /// Any other kind, as its API group and its name.
    Custom(Arc<(Text, Text)>),
}

static KNOWN: [(Kind, &str, &str); 13] = [
    (Kind::Deployment, "apps", "Deployment"),
    (Kind::Budget, "policy", "PodDisruptionBudget"),
    (Kind::ReplicaSet, "apps", "ReplicaSet"),
    (Kind::StatefulSet, "apps", "StatefulSet"),
    (Kind::Rollout, "argoproj.io", "Rollout"),
    (Kind::ReplicationController, "", "ReplicationController"),
    (Kind::DaemonSet, "apps", "DaemonSet"),
    (Kind::CronJob, "batch", "CronJob"),
    (Kind::Job, "batch", "Job"),
    (Kind::Hpa, "autoscaling", "HorizontalPodAutoscaler"),
    (Kind::ScaledObject, "keda.sh", "ScaledObject"),
    (Kind::Pod, "", "Pod"),
    (Kind::Node, "", "Node"),
];

impl Kind {
    pub fn new(api_version: &str, name: &str) -> Self {
        Self::in_group(api_version.split_once('/').map_or("", |(group, _)| group), name)
    }

    pub fn in_group(group: &str, name: &str) -> Self {
        let known = KNOWN.iter().find(|known| known.2 == name && known.1 == group);
        known.map_or_else(|| Self::custom(group, name), |known| known.0.clone())
    }

    pub fn custom(group: &str, name: &str) -> Self {
        Self::Custom(Arc::new((group.into(), name.into())))
    }

    pub fn group_and_name(&self) -> (&str, &str) {
        match self {
            Self::Custom(custom) => (&custom.0, &custom.1),
            _ => KNOWN.iter().find(|known| known.0 == *self).map_or(("", ""), |known| (known.1, known.2)),
        }
    }

    pub fn is_custom(&self) -> bool {
        matches!(self, Self::Custom(_))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.group_and_name().1)
    }
}

/// Reads as its `Naming`, which cannot be changed under the hash.
#[derive(Clone, Eq, PartialOrd, Ord)]
pub struct Id {
    naming: Naming,
    /// A review looks an id up, and tells it from others, dozens of times.
    pub(super) hash: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Naming {
    pub kind: Kind,
    pub name: Text,
}

impl Id {
    pub fn new(kind: Kind, name: &str) -> Self {
        Self { hash: stable_hash((&kind, name)), naming: Naming { kind, name: name.into() } }
    }

    #[inline(never)]
    fn is_named_like(&self, other: &Self) -> bool {
        self.naming == other.naming
    }
}

impl Deref for Id {
    type Target = Naming;

    fn deref(&self) -> &Naming {
        &self.naming
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash && self.is_named_like(other)
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}/{:?}", self.kind, self.name)
    }
}

impl Hash for Id {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.kind, self.name)
    }
}
