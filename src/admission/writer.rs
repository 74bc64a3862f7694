//! Who is writing: a release tool, a controller or a person.

use serde_json::Value;

use super::Review;
use crate::{
    judge::{Writer, WriterKind},
    model::{Budget, Object},
};

/// `object` is `None` for a scale.
pub fn identify(review: &Review, object: Option<&Object>) -> Writer {
    let kind = match object {
        Some(Object::Budget(budget)) => writer_of_budget(review, budget),
        _ if object.is_some_and(|object| object.owner().is_some()) || is_controller(review) => WriterKind::Controller,
        _ => WriterKind::Other,
    };
    Writer { kind }
}

fn writer_of_budget(review: &Review, budget: &Budget) -> WriterKind {
    let (manager, marks) = (review.field_manager(), &budget.marks);
    // Argo CD names no manager when it replaces an object.
    if manager.starts_with("argocd") || review.user.username.ends_with("argocd-application-controller") {
        return WriterKind::Argo;
    }
    match manager {
        "kubectl" | "kubectl-client-side-apply" if marks.apply_set.is_some() => WriterKind::ReleaseTool,
        "kubectl" | "kubectl-client-side-apply" => WriterKind::Apply,
        "kustomize-controller" if marks.flux.is_some() => WriterKind::ReleaseTool,
        _ if marks.helm.is_none() || manager.is_empty() || manager.starts_with("kubectl") => WriterKind::Other,
        _ if manager.contains("helm") || owns_helm_marker(review, manager) => WriterKind::ReleaseTool,
        _ => WriterKind::Other,
    }
}

/// Helm's library writes under the name of the program that embeds it, such as Fleet's agent.
fn owns_helm_marker(review: &Review, manager: &str) -> bool {
    let object: Value = review.object.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default();
    let mut entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries.any(|entry| {
        entry["manager"] == manager
            && entry["fieldsV1"]["f:metadata"]["f:annotations"]["f:meta.helm.sh/release-name"].is_object()
    })
}

fn is_controller(review: &Review) -> bool {
    let user = &*review.user.username;
    let account = user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
    user == "system:kube-controller-manager"
        || account.is_some_and(|(namespace, name)| {
            (namespace == "kube-system" && (name.ends_with("-controller") || name.contains("autoscaler")))
                || name.ends_with("keda-operator")
                || name.ends_with("argo-rollouts")
        })
}
