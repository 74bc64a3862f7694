//! Reads who writes an object from its metadata.

use serde::{Deserialize, de::IgnoredAny};

use super::Metadata;
use crate::model::{Origin, Program, ReplicasSource, Text, mark};

const HELM_RELEASE: &str = "meta.helm.sh/release-name";

/// An entry of `managedFields`.
#[derive(Deserialize)]
pub struct FieldManager {
    #[serde(default, rename = "manager")]
    pub name: Text,
    /// When it last changed a field.
    #[serde(default)]
    pub time: Text,
    #[serde(default)]
    subresource: Text,
    #[serde(default, rename = "fieldsV1")]
    fields: OwnedFields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OwnedFields {
    #[serde(rename = "f:metadata")]
    metadata: OwnedMetadata,
    #[serde(rename = "f:spec")]
    spec: OwnedSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OwnedMetadata {
    #[serde(rename = "f:annotations")]
    annotations: OwnedAnnotations,
}

#[derive(Default, Deserialize)]
struct OwnedAnnotations {
    #[serde(rename = "f:drainguard/allow")]
    waiver: Option<IgnoredAny>,
    #[serde(rename = "f:autoscaling.keda.sh/paused")]
    pause: Option<IgnoredAny>,
    #[serde(rename = "f:autoscaling.keda.sh/paused-replicas")]
    pause_at: Option<IgnoredAny>,
    #[serde(rename = "f:meta.helm.sh/release-name")]
    helm_release: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct OwnedSpec {
    #[serde(rename = "f:replicas")]
    replicas: Option<IgnoredAny>,
    #[serde(rename = "f:selector")]
    selector: Option<IgnoredAny>,
    #[serde(rename = "f:scaleTargetRef")]
    target: Option<IgnoredAny>,
}

impl FieldManager {
    /// Helm's library writes under the name of the program that embeds it, so this is how it is known.
    pub fn owns_helm_mark(&self) -> bool {
        self.fields.metadata.annotations.helm_release.is_some()
    }

    fn only_annotates(&self) -> bool {
        let OwnedAnnotations { waiver, pause, pause_at, .. } = self.fields.metadata.annotations;
        let wrote_the_manifest = self.fields.spec.selector.or(self.fields.spec.target).is_some();
        waiver.or(pause).or(pause_at).is_some() && !wrote_the_manifest
    }
}

impl Metadata {
    /// Those of the object itself, and not of its status or scale.
    pub fn managers(&self) -> impl Iterator<Item = &FieldManager> {
        self.managed_fields.iter().flatten().filter(|manager| manager.subresource.is_empty())
    }

    pub fn has_helm_mark(&self) -> bool {
        self.annotation(HELM_RELEASE).is_some()
    }

    pub(super) fn origin(&self) -> Origin {
        let label = |key| self.labels.get(key);
        let helm = self.annotation(HELM_RELEASE);
        let flux =
            || Some(mark(label("kustomize.toolkit.fluxcd.io/name")?, label("kustomize.toolkit.fluxcd.io/namespace")));
        let argo = self.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
        let unscoped = argo
            .or_else(|| label("argocd.argoproj.io/instance"))
            .or_else(|| label("applyset.kubernetes.io/part-of"))
            .or_else(|| label("tanka.dev/environment"));
        let mut programs: Vec<_> = self.managers().map(|manager| Program::of_manager(&manager.name)).collect();
        programs.sort_unstable();
        programs.dedup();
        Origin {
            helm: helm.map(|name| mark(name, self.annotation("meta.helm.sh/release-namespace"))),
            release: flux().or(unscoped.map(|name| mark(name, None))),
            instance: label("app.kubernetes.io/instance").map(|name| mark(name, None)),
            is_rendered: ["app.kubernetes.io/managed-by", "helm.sh/chart", "heritage"]
                .iter()
                .any(|key| self.labels.has(key)),
            is_from_embedded_helm: self.labels.has("helm.toolkit.fluxcd.io/name")
                || self.managers().any(|manager| manager.owns_helm_mark() && manager.name != "helm"),
            is_kept_by_helm: self.annotation("helm.sh/resource-policy") == Some("keep"),
            is_annotated_by_hand: self.managers().any(FieldManager::only_annotates),
            programs: programs.into(),
        }
    }

    /// `replicas` is what the spec says, if anything.
    pub(super) fn replicas_source(&self, replicas: Option<u32>) -> ReplicasSource {
        let all_managers = || self.managed_fields.iter().flatten();
        let mut owners = all_managers().filter(|manager| manager.fields.spec.replicas.is_some()).peekable();
        let has_history = all_managers().next().is_some();
        // Client-side apply shows the omission in its annotation, and server-side apply by having no owner.
        let is_left_out = self.annotations.applied_replicas == Some(false) || (has_history && owners.peek().is_none());
        match replicas {
            None => ReplicasSource::Default,
            Some(1) if is_left_out => ReplicasSource::Default,
            _ if owners.peek().is_some() && owners.all(FieldManager::owns_helm_mark) => ReplicasSource::Helm,
            _ => ReplicasSource::Other,
        }
    }
}
