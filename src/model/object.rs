//! The few facts about workloads and autoscalers that a verdict can depend on.

use std::{num::NonZeroU64, sync::Arc};

use super::{Budget, Id, Kind, Labels, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    Budget(Arc<Budget>),
    Workload(Arc<Workload>),
    Autoscaler(Arc<Autoscaler>),
}

impl Object {
    pub fn id(&self) -> &Id {
        match self {
            Self::Budget(budget) => &budget.id,
            Self::Workload(workload) => &workload.id,
            Self::Autoscaler(autoscaler) => &autoscaler.id,
        }
    }

    /// Whether the two are clones of one value, rather than only equal.
    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self.id(), other.id())
    }

    /// The workload whose pods it decides, or else itself.
    pub fn subject(&self) -> &Id {
        self.as_autoscaler().map_or(self.id(), |autoscaler| &autoscaler.target)
    }

    pub fn owner(&self) -> Option<&Id> {
        match self {
            Self::Budget(budget) => budget.owner.as_ref(),
            Self::Workload(workload) => workload.owner.as_ref(),
            Self::Autoscaler(autoscaler) => autoscaler.owner.as_ref(),
        }
    }

    pub fn marks(&self) -> &ReleaseMarks {
        match self {
            Self::Budget(budget) => &budget.marks,
            Self::Workload(workload) => &workload.marks,
            Self::Autoscaler(autoscaler) => &autoscaler.marks,
        }
    }

    pub fn as_budget(&self) -> Option<&Budget> {
        if let Self::Budget(budget) = self { Some(budget) } else { None }
    }

    pub fn as_workload(&self) -> Option<&Workload> {
        if let Self::Workload(workload) = self { Some(workload) } else { None }
    }

    pub fn as_autoscaler(&self) -> Option<&Autoscaler> {
        if let Self::Autoscaler(autoscaler) = self { Some(autoscaler) } else { None }
    }
}

impl From<Budget> for Object {
    fn from(budget: Budget) -> Self {
        Self::Budget(budget.into())
    }
}

impl From<Workload> for Object {
    fn from(workload: Workload) -> Self {
        Self::Workload(workload.into())
    }
}

impl From<Autoscaler> for Object {
    fn from(autoscaler: Autoscaler) -> Self {
        Self::Autoscaler(autoscaler.into())
    }
}

/// Hashes of the names that release tools stamp on what they apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ReleaseMarks {
    pub helm: Option<NonZeroU64>,
    pub flux: Option<NonZeroU64>,
    pub argo: Option<NonZeroU64>,
    pub apply_set: Option<NonZeroU64>,
    /// `app.kubernetes.io/instance`, which names a release only where Argo CD writes it.
    pub instance: Option<NonZeroU64>,
}

impl ReleaseMarks {
    pub fn is_marked(&self) -> bool {
        self.helm.or(self.flux).or(self.argo).or(self.apply_set).is_some()
    }

    /// Whether one tool has stamped both objects with one release.
    pub fn same_release(&self, other: &Self) -> bool {
        let pairs = [
            (self.helm, other.helm),
            (self.flux, other.flux),
            (self.argo, other.argo),
            (self.apply_set, other.apply_set),
        ];
        pairs.iter().any(|(own, theirs)| own.is_some() && own == theirs)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Workload {
    pub id: Id,
    pub template: Template,
    pub size: Size,
    pub first_ordinal: u32,
    /// The revision label that its up-to-date pods carry, once its controller has said so.
    pub revision: Option<Text>,
    /// When it was created, in Unix seconds, if its author left `replicas` out.
    pub replicas_defaulted_at: Option<i64>,
    pub hook: Option<Hook>,
    /// Its own labels, which are not its pods'.
    pub labels: Labels,
    pub owner: Option<Id>,
    pub marks: ReleaseMarks,
}

impl Workload {
    /// A custom owner, of which only the scale can be read.
    pub fn opaque(id: Id, size: Size) -> Self {
        Self {
            id,
            template: Template::Unknown,
            size,
            first_ordinal: 0,
            revision: None,
            replicas_defaulted_at: None,
            hook: None,
            labels: Labels::default(),
            owner: None,
            marks: ReleaseMarks::default(),
        }
    }

    /// Whether nothing is known of the pods that it may create.
    pub fn is_opaque(&self) -> bool {
        self.template == Template::Unknown && self.size == Size::Unknown
    }

    pub fn scaled_to(&self, replicas: u32) -> Self {
        Self { size: Size::Replicas(replicas), replicas_defaulted_at: None, ..self.clone() }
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
        matches!(&self.template, Template::Borrowed { from, scales_down: true } if from == id)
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
    /// An Argo Rollout's `workloadRef`, and whether the Rollout scales that workload to zero.
    Borrowed {
        from: Id,
        scales_down: bool,
    },
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    Replicas(u32),
    /// A DaemonSet, with its number of nodes where that is known.
    PerNode(Option<u32>),
    /// A Job or CronJob, with the pods that it runs at once: none if suspended or finished.
    Batch(u32),
    /// A custom resource without a `/scale` subresource.
    NoScale,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hook {
    Test,
    Release,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Autoscaler {
    pub id: Id,
    pub target: Id,
    /// The fewest pods that the target runs while it runs any.
    pub floor: u32,
    pub ceiling: u32,
    pub owner: Option<Id>,
    pub marks: ReleaseMarks,
}

impl Autoscaler {
    pub fn floor_field(&self) -> &'static str {
        if self.id.kind == Kind::Hpa { "minReplicas" } else { "minReplicaCount" }
    }

    pub fn ceiling_field(&self) -> &'static str {
        if self.id.kind == Kind::Hpa { "maxReplicas" } else { "maxReplicaCount" }
    }
}
