//! What names an object inside its namespace.

use std::{fmt, sync::Arc};

use unicase::Ascii;

use super::Text;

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
    Custom(Arc<CustomKind>),
}

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CustomKind {
    group: Text,
    /// An autoscaler may name it in any letter case.
    name: Ascii<Text>,
}

struct KnownKind {
    kind: Kind,
    group: &'static str,
    name: &'static str,
}

const fn known(kind: Kind, group: &'static str, name: &'static str) -> KnownKind {
    KnownKind { kind, group, name }
}

static KNOWN: [KnownKind; 13] = [
    known(Kind::Deployment, "apps", "Deployment"),
    known(Kind::Budget, "policy", "PodDisruptionBudget"),
    known(Kind::ReplicaSet, "apps", "ReplicaSet"),
    known(Kind::StatefulSet, "apps", "StatefulSet"),
    known(Kind::Rollout, "argoproj.io", "Rollout"),
    known(Kind::ReplicationController, "", "ReplicationController"),
    known(Kind::DaemonSet, "apps", "DaemonSet"),
    known(Kind::CronJob, "batch", "CronJob"),
    known(Kind::Job, "batch", "Job"),
    known(Kind::Hpa, "autoscaling", "HorizontalPodAutoscaler"),
    known(Kind::ScaledObject, "keda.sh", "ScaledObject"),
    known(Kind::Pod, "", "Pod"),
    known(Kind::Node, "", "Node"),
];

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _version)| group)
}

impl Kind {
    pub fn new(api_version: &str, name: &str) -> Self {
        Self::in_group(group_of(api_version), name)
    }

    pub fn in_group(group: &str, name: &str) -> Self {
        match KNOWN.iter().find(|known| known.name == name && known.group == group) {
            Some(known) => known.kind.clone(),
            None => Self::custom(group, name),
        }
    }

    /// As an autoscaler names its target, which its controller takes in any letter case.
    pub fn in_any_case(api_version: &str, name: &str) -> Self {
        let group = group_of(api_version);
        let known = KNOWN.iter().find(|known| known.name.eq_ignore_ascii_case(name) && known.group == group);
        Self::in_group(group, known.map_or(name, |known| known.name))
    }

    pub fn custom(group: &str, name: &str) -> Self {
        Self::Custom(Arc::new(CustomKind { group: group.into(), name: Ascii::new(name.into()) }))
    }

    fn known(&self) -> &'static KnownKind {
        KNOWN.iter().find(|known| known.kind == *self).expect("every kind but a custom one is in the table")
    }

    pub fn group(&self) -> &str {
        match self {
            Self::Custom(custom) => &custom.group,
            _ => self.known().group,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Custom(custom) => &custom.name,
            _ => self.known().name,
        }
    }

    pub fn is_custom(&self) -> bool {
        matches!(self, Self::Custom(_))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id {
    pub kind: Kind,
    pub name: Text,
}

impl Id {
    pub fn new(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.into() }
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}/{:?}", self.kind, self.name)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.kind, self.name)
    }
}
