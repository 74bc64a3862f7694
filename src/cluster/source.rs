//! The collections that are read, and how to list one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Api, ApiError, api::escape, items};
use crate::model::{Kind, Phase};

#[derive(Debug, PartialEq)]
pub(super) enum Holds {
    Objects(Kind),
    /// Metadata does not show a pod's phase, so each half of the pods has its own watch.
    Pods(Phase),
    /// Those of the active pods that a drain evicts without asking a budget.
    PendingPods,
    Namespaces,
    Other,
}

#[derive(Debug, PartialEq)]
pub struct Source {
    /// As metrics and messages call it.
    pub name: &'static str,
    pub(super) plural: &'static str,
    pub(super) api: &'static str,
    pub(super) holds: Holds,
}

const fn objects(api: &'static str, plural: &'static str, kind: Kind) -> Source {
    Source { name: plural, plural, api, holds: Holds::Objects(kind) }
}

const fn unwatched(api: &'static str, plural: &'static str) -> Source {
    Source { name: plural, plural, api, holds: Holds::Other }
}

static WATCHED: [Source; 15] = [
    objects("/apis/policy/v1", "poddisruptionbudgets", Kind::Budget),
    objects("/apis/apps/v1", "deployments", Kind::Deployment),
    objects("/apis/apps/v1", "replicasets", Kind::ReplicaSet),
    objects("/apis/apps/v1", "statefulsets", Kind::StatefulSet),
    objects("/apis/apps/v1", "daemonsets", Kind::DaemonSet),
    objects("/api/v1", "replicationcontrollers", Kind::ReplicationController),
    objects("/apis/batch/v1", "jobs", Kind::Job),
    objects("/apis/batch/v1", "cronjobs", Kind::CronJob),
    objects("/apis/autoscaling/v2", "horizontalpodautoscalers", Kind::Hpa),
    objects("/apis/argoproj.io/v1alpha1", "rollouts", Kind::Rollout),
    objects("/apis/keda.sh/v1alpha1", "scaledobjects", Kind::ScaledObject),
    Source { name: "pods", plural: "pods", api: "/api/v1", holds: Holds::Pods(Phase::Active) },
    Source { name: "finished-pods", plural: "pods", api: "/api/v1", holds: Holds::Pods(Phase::Finished) },
    Source { name: "pending-pods", plural: "pods", api: "/api/v1", holds: Holds::PendingPods },
    Source { name: "namespaces", plural: "namespaces", api: "/api/v1", holds: Holds::Namespaces },
];

/// In any phase, and with their spec and status.
pub(super) static ALL_PODS: Source = unwatched("/api/v1", "pods");
pub(super) static WEBHOOK_CONFIGURATIONS: Source =
    unwatched("/apis/admissionregistration.k8s.io/v1", "validatingwebhookconfigurations");
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
pub(super) static NODES: Source = unwatched("/api/v1", "nodes");
pub(super) static CLAIMS: Source = unwatched("/api/v1", "persistentvolumeclaims");
pub(super) static VOLUMES: Source = unwatched("/api/v1", "persistentvolumes");
pub(super) static CSI_NODES: Source = unwatched("/apis/storage.k8s.io/v1", "csinodes");

#[derive(Clone, Copy, Default)]
pub(super) struct Query<'a> {
    pub namespace: Option<&'a str>,
    pub labels: &'a str,
    /// Objects a page; 500 if not given, as kubectl asks for.
    pub page: Option<u32>,
}

impl Source {
    pub fn watched() -> &'static [Self] {
        &WATCHED
    }

    pub fn of_objects() -> impl Iterator<Item = (&'static Self, &'static Kind)> {
        WATCHED
            .iter()
            .filter_map(|source| if let Holds::Objects(kind) = &source.holds { Some((source, kind)) } else { None })
    }

    pub fn of_kind(kind: &Kind) -> Option<&'static Self> {
        Self::of_objects().find_map(|(source, held)| (held == kind).then_some(source))
    }

    pub(super) fn holding(wanted: &Holds) -> &'static Self {
        WATCHED
            .iter()
            .find(|source| source.holds == *wanted)
            .expect("namespaces and both halves of the pods are watched")
    }

    pub(super) fn of_pods(phase: Phase) -> &'static Self {
        Self::holding(&Holds::Pods(phase))
    }

    /// The kind that a review's `resource` names.
    pub fn kind_of(group: &str, plural: &str) -> Option<&'static Kind> {
        Self::of_objects().find_map(|(source, kind)| (source.plural == plural && kind.group() == group).then_some(kind))
    }

    pub(super) fn position(&self) -> usize {
        WATCHED.iter().position(|watched| watched == self).expect("only a watched source has a health")
    }

    pub(super) fn path(&self, namespace: Option<&str>) -> String {
        match namespace {
            Some(namespace) => format!("{}/namespaces/{}/{}", self.api, escape(namespace), self.plural),
            None => format!("{}/{}", self.api, self.plural),
        }
    }

    pub(super) fn url(&self, namespace: Option<&str>) -> String {
        let fields = match self.holds {
            Holds::Pods(Phase::Active) => "status.phase!=Succeeded,status.phase!=Failed",
            Holds::Pods(Phase::Finished) => "status.phase!=Running,status.phase!=Pending,status.phase!=Unknown",
            Holds::PendingPods => "status.phase=Pending",
            _ => "",
        };
        format!("{}?fieldSelector={}", self.path(namespace), escape(fields))
    }

    pub(super) fn is_metadata_only(&self) -> bool {
        matches!(self.holds, Holds::Pods(_) | Holds::PendingPods | Holds::Namespaces)
    }

    /// Hands each object to `each` as it arrives, or the reason why it could not be decoded.
    ///
    /// Returns the version to watch from, or `None` where the resource's definition is not installed.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        api: &Api,
        query: Query<'_>,
        each: impl FnMut(Result<T, String>),
    ) -> Result<Option<String>, ApiError> {
        let accept = if self.is_metadata_only() { METADATA_LIST } else { "application/json" };
        let (labels, limit) = (escape(query.labels), query.page.unwrap_or(500));
        // No denial rests on these, so the API server's cache may answer, and etcd is spared a pass over all pods.
        let version = if self.holds == Holds::PendingPods { "&resourceVersion=0" } else { "" };
        let url = format!("{}&labelSelector={labels}&limit={limit}{version}", self.url(query.namespace));
        match api.list(&url, accept, each).await {
            Err(error) if self.is_not_installed(api, &error).await => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// How many objects a namespace has, by a consistent read that fetches only one of them.
    pub(super) async fn count(&self, api: &Api, namespace: &str) -> Result<Option<usize>, ApiError> {
        let answer = api.open(&format!("{}?limit=1", self.path(Some(namespace))), METADATA_LIST).await?;
        let mut listed = 0;
        let page = items::read::<IgnoredAny>(answer, &mut |_| listed += 1).await?;
        let is_last = page.continue_.is_none_or(|token| token.is_empty());
        let remaining =
            if is_last { Some(0) } else { page.remaining_item_count.and_then(|count| count.try_into().ok()) };
        Ok(remaining.map(|remaining: usize| listed + remaining))
    }

    /// Authorization comes first, so a missing definition may also show as a missing permission.
    async fn is_not_installed(&self, api: &Api, error: &ApiError) -> bool {
        let unlisted = |found: Option<APIResourceList>| {
            found.is_none_or(|list| list.resources.iter().all(|r| r.name != self.plural))
        };
        matches!(self.holds, Holds::Objects(Kind::Rollout | Kind::ScaledObject))
            && match error.code() {
                Some(404) => true,
                Some(403) => api.get(self.api).await.is_ok_and(unlisted),
                _ => false,
            }
    }
}
