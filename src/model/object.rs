//! Any object that a verdict can depend on, other than a pod.

use std::sync::Arc;

use super::{Autoscaler, Budget, Id, Origin, Workload};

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

    pub fn origin(&self) -> &Origin {
        match self {
            Self::Budget(budget) => &budget.origin,
            Self::Workload(workload) => &workload.origin,
            Self::Autoscaler(autoscaler) => &autoscaler.origin,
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
