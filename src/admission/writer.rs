//! Who is writing: a release tool, a controller or a person.

use serde_json::Value;

use super::Review;
use crate::model::{Budget, Object};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    /// Helm, Flux or kubectl with an ApplySet, applying the release that the budget belongs to.
    ReleaseTool,
    /// Argo CD, which may mark a release with any label.
    Argo,
    /// A plain `kubectl apply`, which may prune by label afterwards.
    Apply,
    Other,
}

impl Writer {
    pub fn of(review: &Review, budget: &Budget) -> Self {
        let (manager, marks) = (&*review.field_manager(), &budget.marks);
        // Argo CD names no manager when it replaces an object.
        if manager.starts_with("argocd") || review.user().username.ends_with("argocd-application-controller") {
            return Self::Argo;
        }
        match manager {
            "kubectl" | "kubectl-client-side-apply" if marks.apply_set.is_some() => Self::ReleaseTool,
            "kubectl" | "kubectl-client-side-apply" => Self::Apply,
            "kustomize-controller" if marks.flux.is_some() => Self::ReleaseTool,
            _ if marks.helm.is_none() || manager.is_empty() || manager.starts_with("kubectl") => Self::Other,
            _ if manager.contains("helm") || owns_helm_marker(review, manager) => Self::ReleaseTool,
            _ => Self::Other,
        }
    }

    /// Who presumably wrote a budget that is already stored.
    pub fn presumed(budget: &Budget) -> Self {
        if budget.marks.is_marked() { Self::ReleaseTool } else { Self::Other }
    }

    /// Whether the release that is being applied may change `other` next.
    pub fn may_change(self, budget: &Budget, other: &Object) -> bool {
        let (own, theirs) = (&budget.marks, other.marks());
        // What an operator builds follows a custom resource, which the release may hold.
        let is_built = other.as_budget().is_none() && (other.id().kind.is_custom() || other.owner().is_some());
        match self {
            Self::ReleaseTool => is_built || own.same_release(theirs),
            Self::Argo if own.argo.is_some() => is_built || own.same_release(theirs),
            Self::Argo => is_built || own.instance.is_none() || own.instance == theirs.instance,
            // An exact, labelled twin is how a rename looks before `--prune` removes the old name.
            Self::Apply => other.as_budget().is_some_and(|twin| {
                !budget.labels.is_empty() && twin.labels == budget.labels && twin.same_spec(budget)
            }),
            Self::Other => false,
        }
    }
}

/// Helm's library writes under the name of the program that embeds it, such as Fleet's agent.
fn owns_helm_marker(review: &Review, manager: &str) -> bool {
    let object: Value = serde_json::from_slice(review.object).unwrap_or_default();
    let mut entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries.any(|entry| {
        entry["manager"] == manager
            && entry["fieldsV1"]["f:metadata"]["f:annotations"]["f:meta.helm.sh/release-name"].is_object()
    })
}

/// Refusing these would only make them try again, with nobody reading the answer.
pub fn is_controller(review: &Review, object: &Object) -> bool {
    let user = &*review.user().username;
    let account = user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
    object.owner().is_some()
        || user == "system:kube-controller-manager"
        || account.is_some_and(|(namespace, name)| {
            (namespace == "kube-system" && (name.ends_with("-controller") || name.contains("autoscaler")))
                || name.ends_with("keda-operator")
                || name.ends_with("argo-rollouts")
        })
}
