//! Who is writing, and which other objects it may change next.

use crate::model::{Budget, Labels, Object, Origin, Program};

/// By how much of the change is in sight, and by who reads the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriterKind {
    /// Helm, with the whole release in its record.
    HelmRelease,
    /// The same for a rollback.
    HelmRollback,
    /// Helm, with one object of a release that has been judged whole.
    HelmAfterItsRecord,
    /// Helm, with one object of a release whose record this replica has not judged. It may be a rollback.
    HelmWithoutRecord,
    /// kubectl, on an object without the marks of a release.
    Person,
    /// Any other program, or kubectl on an object of a release.
    Program,
    Restore,
    /// Of Kubernetes or of an operator.
    Controller,
}

#[derive(Clone, Debug)]
pub struct Writer {
    pub kind: WriterKind,
    /// The program, and those marks on the written object that may be its own.
    pub origin: Origin,
    /// Whether it is `kubectl apply`, which may have more objects to send, and may prune by label afterwards.
    pub is_kubectl_apply: bool,
    /// Whether a Helm release holds a custom resource that may make pods.
    pub holds_custom_resources: bool,
    /// Whether the record of the release that this object belongs to drew no error.
    pub follows_clean_record: bool,
}

impl Writer {
    pub fn new(kind: WriterKind) -> Self {
        Self {
            kind,
            origin: Origin::default(),
            is_kubectl_apply: false,
            holds_custom_resources: false,
            follows_clean_record: false,
        }
    }

    /// Whether it may write `other` after the object under review. Where that is unclear, it may.
    pub fn may_write(&self, other: &Object) -> bool {
        use WriterKind::{HelmAfterItsRecord, HelmWithoutRecord, Program};
        let (own, theirs) = (&self.origin, other.origin());
        match self.kind {
            Program | HelmWithoutRecord | HelmAfterItsRecord if own.helm.is_some() => own.helm == theirs.helm,
            Program | HelmWithoutRecord | HelmAfterItsRecord => {
                let is_same_program = own.programs.iter().any(|program| theirs.programs.contains(program));
                let has_same_instance = own.instance.is_some() && own.instance == theirs.instance;
                let has_no_history = theirs.programs.is_empty();
                is_same_program || own.same_release(theirs) || has_same_instance || has_no_history
            }
            _ => false,
        }
    }

    /// Whether a controller builds `other` from a custom resource, which this writer may change.
    pub fn may_have_rebuilt(&self, written: &Budget, other: &Object) -> bool {
        use WriterKind::{HelmAfterItsRecord, HelmRelease, HelmWithoutRecord, Program};
        let theirs = other.origin();
        // Whoever edits a budget of that same Helm release goes around its controller.
        let is_same_helm_release = theirs.helm.is_some() && theirs.helm == written.origin.helm;
        let is_installed_by_controller = theirs.is_from_embedded_helm && !is_same_helm_release;
        let is_built = other.id().kind.is_custom() || other.owner().is_some() || is_installed_by_controller;
        match self.kind {
            Program | HelmWithoutRecord | HelmAfterItsRecord => is_built,
            HelmRelease => is_built && self.holds_custom_resources,
            _ => false,
        }
    }

    /// An exact, labelled twin is how a rename looks before `kubectl apply --prune` removes the old name.
    pub fn may_prune(&self, written: &Budget, other: &Budget) -> bool {
        self.is_kubectl_apply
            && !written.labels.is_empty()
            && other.labels == written.labels
            && other.same_spec(written)
    }

    /// Who presumably wrote a budget that is already stored, if Helm's releases are judged whole.
    pub fn presumed(budget: &Budget) -> Self {
        let origin = &budget.origin;
        if restore_label(&budget.labels).is_some() {
            return Self::new(WriterKind::Restore);
        }
        if origin.helm.is_some() {
            return Self { holds_custom_resources: true, ..Self::new(WriterKind::HelmRelease) };
        }
        if !origin.is_marked() && origin.programs.iter().all(|&program| program == Program::kubectl()) {
            return Self::new(WriterKind::Person);
        }
        Self { origin: origin.clone(), ..Self::new(WriterKind::Program) }
    }
}

/// Backup tools label what they bring back, as Velero does with `velero.io/restore-name`.
pub fn restore_label(labels: &Labels) -> Option<&str> {
    let names_a_restore = |key: &str| key.ends_with("/restore-name") || key.contains("/restored");
    labels.iter().find_map(|(key, value)| names_a_restore(key).then_some(value))
}
