//! Who is writing, and which other objects it may change next.

use crate::model::{Budget, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriterKind {
    /// Helm, Flux or kubectl with an ApplySet, applying the release that the budget belongs to.
    ReleaseTool,
    /// Argo CD, which may mark a release with any label.
    Argo,
    /// A plain `kubectl apply`, which may prune by label afterwards.
    Apply,
    /// Refusing it would only make it try again, with nobody reading the answer.
    Controller,
    Other,
}

#[derive(Clone, Debug)]
pub struct Writer {
    pub kind: WriterKind,
}

impl Writer {
    /// Who presumably wrote a budget that is already stored.
    pub fn presumed(budget: &Budget) -> Self {
        Self { kind: if budget.marks.is_marked() { WriterKind::ReleaseTool } else { WriterKind::Other } }
    }

    /// Whether the release that is being applied may change `other` next.
    pub fn may_change(&self, budget: &Budget, other: &Object) -> bool {
        let (own, theirs) = (&budget.marks, other.marks());
        // What an operator builds follows a custom resource, which the release may hold.
        let is_built = other.as_budget().is_none() && (other.id().kind.is_custom() || other.owner().is_some());
        match self.kind {
            WriterKind::ReleaseTool => is_built || own.same_release(theirs),
            WriterKind::Argo if own.argo.is_some() => is_built || own.same_release(theirs),
            WriterKind::Argo => is_built || own.instance.is_none() || own.instance == theirs.instance,
            // An exact, labelled twin is how a rename looks before `--prune` removes the old name.
            WriterKind::Apply => other.as_budget().is_some_and(|twin| {
                !budget.labels.is_empty() && twin.labels == budget.labels && twin.same_spec(budget)
            }),
            WriterKind::Controller | WriterKind::Other => false,
        }
    }
}
