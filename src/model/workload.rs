//! The few facts about a workload that a verdict can depend on.

use super::{Id, Kind, Labels, Origin, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Workload {
    pub id: Id,
    pub template: Template,
    pub size: Size,
    pub replicas_source: ReplicasSource,
    pub first_ordinal: u32,
    /// The revision label that its up-to-date pods carry, once its controller has said so.
    pub revision: Option<Text>,
    pub old_pods: OldPods,
    pub hook: Option<Hook>,
    /// For a custom resource: the workload that it scales or takes over, as a Flagger Canary does.
    pub target: Option<Box<Id>>,
    /// Its own labels, which are not its pods'.
    pub labels: Labels,
    pub owner: Option<Id>,
    pub origin: Origin,
}

impl Workload {
    /// A custom owner, of which only the scale can be read.
    pub fn opaque(id: Id, size: Size) -> Self {
        Self {
            id,
            template: Template::Unknown,
            size,
            replicas_source: ReplicasSource::Other,
            first_ordinal: 0,
            revision: None,
            old_pods: OldPods::Replaced,
            hook: None,
            target: None,
            labels: Labels::default(),
            owner: None,
            origin: Origin::default(),
        }
    }

    /// Whether nothing is known of the pods that it may create.
    pub fn is_opaque(&self) -> bool {
        self.template == Template::Unknown && self.size == Size::Unknown
    }

    pub fn scaled_to(&self, replicas: u32) -> Self {
        Self { size: Size::Replicas(replicas), replicas_source: ReplicasSource::Other, ..self.clone() }
    }

    /// The labels of its own pod template.
    pub fn template_labels(&self) -> Option<&Labels> {
        if let Template::Labels(labels) = &self.template { Some(labels) } else { None }
    }

    pub fn borrows_template_of(&self, id: &Id) -> bool {
        matches!(&self.template, Template::Borrowed { from, .. } if from == id)
    }

    /// Whether it runs the template of `id` and scales `id` to zero.
    pub fn retires(&self, id: &Id) -> bool {
        matches!(&self.template, Template::Borrowed { from, scales_down: true, is_first_revision: true } if from == id)
    }

    /// The workload that this one is a revision or a run of.
    pub fn parent(&self) -> Option<&Id> {
        self.owner.as_ref().filter(|owner| {
            matches!(
                (&self.id.kind, &owner.kind),
                (Kind::ReplicaSet, Kind::Deployment | Kind::Rollout) | (Kind::Job, Kind::CronJob)
            )
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Template {
    Labels(Labels),
    /// An Argo Rollout's `workloadRef`.
    Borrowed {
        from: Id,
        scales_down: bool,
        /// Only then does `scaleDown` empty that workload.
        is_first_revision: bool,
    },
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    Replicas(u32),
    /// A DaemonSet, with its number of nodes where that is known.
    PerNode(Option<u32>),
    /// A Job or CronJob, with the pods that it runs at once: none if suspended.
    Batch(u32),
    /// A Job that has completed or failed.
    Ended,
    /// A custom resource without a `/scale` subresource.
    NoScale,
    Unknown,
}

/// Where `spec.replicas` comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReplicasSource {
    /// Its author left it out, and it is 1.
    Default,
    /// Helm alone owns it, and so resets it if the next revision leaves it out.
    Helm,
    Other,
}

/// What becomes of the pods of an earlier template.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OldPods {
    Replaced,
    /// A paused Deployment, or the update strategy `OnDelete`.
    Kept,
    /// A StatefulSet's `partition`, as the first ordinal that is replaced.
    KeptBelow(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hook {
    Test,
    Release,
}
