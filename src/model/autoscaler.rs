//! An HPA or a KEDA ScaledObject, and the fewest pods that it leaves.

use super::{Id, Kind, Origin};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Autoscaler {
    pub id: Id,
    pub target: Id,
    /// The fewest pods that the target runs while it runs any, and is not paused.
    pub floor: u32,
    pub ceiling: u32,
    pub pause: Option<Pause>,
    pub owner: Option<Id>,
    pub origin: Origin,
}

/// Only KEDA can be paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pause {
    /// The target keeps the replicas that it has.
    InPlace,
    At(u32),
}

impl Pause {
    pub const IN_PLACE: &str = "autoscaling.keda.sh/paused";
    pub const AT: &str = "autoscaling.keda.sh/paused-replicas";

    pub fn annotation(self) -> &'static str {
        if self == Self::InPlace { Self::IN_PLACE } else { Self::AT }
    }
}

impl Autoscaler {
    /// The fewest pods of a target that has `replicas` now.
    pub fn fewest_pods(&self, replicas: u32) -> u32 {
        match self.pause {
            Some(Pause::InPlace) => replicas,
            Some(Pause::At(pods)) => pods,
            // An HPA leaves a target at zero alone, while KEDA wakes it.
            None if replicas == 0 && self.id.kind == Kind::Hpa => 0,
            None => self.floor,
        }
    }

    pub fn floor_field(&self) -> &'static str {
        if self.id.kind == Kind::Hpa { "minReplicas" } else { "minReplicaCount" }
    }

    pub fn ceiling_field(&self) -> &'static str {
        if self.id.kind == Kind::Hpa { "maxReplicas" } else { "maxReplicaCount" }
    }
}
