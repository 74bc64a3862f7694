//! From the raw shape to the model, with the API server's defaults.

use super::{
    Metadata,
    raw::{Count, LabelSelector, RawObject, Reference, Spec, Status},
};
use crate::{
    model::{
        Autoscaler, Budget, Id, Kind, Object, Phase, Pod, Requirement, Selector, Size, Template, Threshold, Workload,
    },
    store::Stored,
};

impl RawObject {
    /// `Ok(None)` for an object that makes no pod and bounds none.
    pub fn into_object(self, kind: Kind) -> Result<Option<Object>, String> {
        let Self { metadata, spec, status } = self;
        let (id, spec) = (Id::new(kind, metadata.name()), *spec.unwrap_or_default());
        Ok(match id.kind {
            // A budget holds pods until its last finalizer has gone.
            Kind::Budget => Some(budget(id, metadata, spec)?.into()),
            _ if metadata.is_being_deleted() => None,
            Kind::Hpa | Kind::ScaledObject => autoscaler(id, &metadata, &spec).map(Into::into),
            Kind::Pod | Kind::Node => None,
            _ => {
                let status = status.filter(|_| has_telling_status(&id.kind)).unwrap_or_default();
                workload(id, metadata, spec, status).map(Into::into)
            }
        })
    }

    /// The same, with its version.
    pub fn into_stored(self, kind: &Kind) -> Result<Option<Stored>, String> {
        let version = self.metadata.version();
        Ok(self.into_object(kind.clone())?.map(|object| Stored { object, version }))
    }

    pub fn into_pod(self) -> Option<Pod> {
        self.metadata.into_pod(phase_of(self.status.and_then(|status| status.phase).as_deref()))
    }

    /// A Scale leaves out a count of 0.
    pub fn replicas(&self) -> Option<u32> {
        self.spec.as_ref()?.replicas.map(|count| count.0)
    }
}

/// Whether its status gives a current revision, a number of nodes, or an end.
fn has_telling_status(kind: &Kind) -> bool {
    matches!(kind, Kind::StatefulSet | Kind::Rollout | Kind::DaemonSet | Kind::Job | Kind::Custom(_))
}

pub(super) fn phase_of(phase: Option<&str>) -> Phase {
    if matches!(phase, Some("Succeeded" | "Failed")) { Phase::Finished } else { Phase::Active }
}

fn or(count: Option<Count>, default: u32) -> u32 {
    count.map_or(default, |count| count.0)
}

fn budget(id: Id, metadata: Metadata, spec: Spec) -> Result<Budget, String> {
    let threshold = match (spec.min_available, spec.max_unavailable) {
        (Some(_), Some(_)) => return Err("minAvailable and maxUnavailable cannot both be set".into()),
        (Some(amount), None) => Threshold::MinAvailable(amount.0),
        (None, Some(amount)) => Threshold::MaxUnavailable(amount.0),
        (None, None) => Threshold::Neither,
    };
    Ok(Budget {
        selector: spec.selector.map(selector),
        threshold,
        unhealthy_policy: spec.unhealthy_pod_eviction_policy,
        ..metadata.into_bare_budget(id)
    })
}

impl Metadata {
    /// A budget with an empty spec.
    pub fn into_bare_budget(self, id: Id) -> Budget {
        Budget {
            id,
            selector: None,
            threshold: Threshold::Neither,
            unhealthy_policy: None,
            owner: self.any_owner(),
            marks: self.marks(),
            labels: self.labels,
            annotations: self.annotations.short,
        }
    }
}

fn selector(raw: LabelSelector) -> Selector {
    let labels = raw.match_labels.iter().map(|(key, value)| Requirement::equals(key, value));
    let expressions = raw.match_expressions.iter().flatten();
    labels
        .chain(expressions.map(|found| Requirement::new(&found.key, found.operator, found.values.iter().flatten())))
        .collect()
}

impl Reference {
    fn id(&self, default_version: &str) -> Option<Id> {
        let kind = Kind::new(
            self.api_version.as_deref().unwrap_or(default_version),
            self.kind.as_deref().unwrap_or("Deployment"),
        );
        Some(Id::new(kind, self.name.as_deref()?))
    }
}

fn autoscaler(id: Id, metadata: &Metadata, spec: &Spec) -> Option<Autoscaler> {
    let is_keda = id.kind == Kind::ScaledObject;
    let target = spec.scale_target_ref.as_ref()?.id(if is_keda { "apps/v1" } else { "" })?;
    let paused = metadata.annotation("autoscaling.keda.sh/paused-replicas").filter(|_| is_keda);
    let floor = paused.and_then(|replicas| replicas.parse().ok()).unwrap_or(or(spec.min_replicas, 1).max(1));
    Some(Autoscaler {
        id,
        target,
        floor,
        ceiling: or(spec.max_replicas, 100),
        owner: metadata.controller(),
        marks: metadata.marks(),
    })
}

fn workload(id: Id, metadata: Metadata, mut spec: Spec, status: Status) -> Option<Workload> {
    let generation = metadata.generation.unwrap_or_default();
    let observed =
        status.observed_generation.as_ref().and_then(|seen| seen.as_i64().or_else(|| seen.as_str()?.parse().ok()));
    let is_observed = observed == Some(generation);
    let size = match id.kind {
        Kind::DaemonSet => Size::PerNode(status.desired_number_scheduled.filter(|_| is_observed)),
        Kind::Job => {
            let mut conditions = status.conditions.iter().flatten();
            let ended =
                conditions.any(|found| matches!(&*found.r#type, "Complete" | "Failed") && found.status == "True");
            Size::Batch(if ended { 0 } else { pods_at_once(&spec) })
        }
        Kind::CronJob => {
            let suspended = spec.suspend == Some(true);
            spec = spec.job_template.and_then(|job| job.spec).map(|job| *job).unwrap_or_default();
            Size::Batch(if suspended { 0 } else { pods_at_once(&spec) })
        }
        // Whether or not such a resource has a scale, it runs this many pods.
        Kind::Custom(_) => {
            spec.template =
                spec.template.filter(|template| template.spec.as_ref().is_some_and(|pod| pod.containers.is_some()));
            spec.replicas.filter(|_| spec.template.is_some()).map_or(Size::Unknown, |count| Size::Replicas(count.0))
        }
        _ => Size::Replicas(or(spec.replicas, 1)),
    };
    let borrowed = spec.workload_ref.as_ref().filter(|_| id.kind == Kind::Rollout).and_then(|reference| {
        let scales_down = matches!(reference.scale_down.as_deref(), Some("onsuccess" | "progressively"));
        Some(Template::Borrowed { from: reference.id("apps/v1")?, scales_down })
    });
    let own =
        spec.template.map(|template| Template::Labels(template.metadata.map(|found| found.labels).unwrap_or_default()));
    let defaulted = size == Size::Replicas(1) && (spec.replicas.is_none() || metadata.leaves_replicas_out());
    let workload = Workload {
        id,
        template: borrowed.or(own).unwrap_or(Template::Unknown),
        size,
        first_ordinal: or(spec.ordinals.and_then(|ordinals| ordinals.start), 0),
        revision: status.update_revision.filter(|_| is_observed),
        // An object that has no creation time yet is being created now.
        replicas_defaulted_at: defaulted.then(|| metadata.created_at().unwrap_or(i64::MAX)),
        hook: metadata.hook(),
        owner: metadata.controller(),
        marks: metadata.marks(),
        labels: metadata.labels,
    };
    if workload.parent().is_none() {
        return Some(workload);
    }
    // A Deployment keeps ten emptied ReplicaSets, and a child is judged through its parent.
    (size != Size::Replicas(0)).then(|| Workload { labels: Default::default(), marks: Default::default(), ..workload })
}

fn pods_at_once(job: &Spec) -> u32 {
    if job.suspend == Some(true) { 0 } else { or(job.parallelism, 1).min(or(job.completions, u32::MAX)) }
}
