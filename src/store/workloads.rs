//! Gathers a workload with its template, its autoscaler and its live pods.

use super::{View, tag::Tag};
use crate::model::{
    Autoscaler, Id, Kind, Labels, LivePods, Object, Phase, PodGroup, Role, Size, Template, Workload, WorkloadPods,
    well_known::{REVISION_HASH, ROLLOUT_HASH, TEMPLATE_HASH},
};

impl<'a> View<'a> {
    /// The top-level workload that `id` belongs to.
    pub fn root(&self, id: &'a Id) -> &'a Id {
        if !matches!(id.kind, Kind::ReplicaSet | Kind::Job) {
            return id;
        }
        self.workload(id).and_then(Workload::parent).filter(|parent| self.get(parent).is_some()).unwrap_or(id)
    }

    /// The workloads whose controller is `owner`.
    pub fn owned_by(&self, owner: &Id) -> impl Iterator<Item = &'a Workload> {
        let workloads = self.tagged(Tag::refers_to(owner)).filter_map(Object::as_workload);
        workloads.filter(move |workload| workload.owner.as_ref() == Some(owner))
    }

    /// The Rollouts that run the template of `id`.
    pub(super) fn borrowers_of(&self, id: &Id) -> impl Iterator<Item = &'a Workload> {
        let workloads = self.tagged(Tag::refers_to(id)).filter_map(Object::as_workload);
        workloads.filter(move |rollout| rollout.borrows_template_of(id))
    }

    pub fn autoscalers_of(&self, target: &Id) -> impl Iterator<Item = &'a Autoscaler> {
        let autoscalers = self.tagged(Tag::refers_to(target)).filter_map(Object::as_autoscaler);
        autoscalers.filter(move |autoscaler| autoscaler.target == *target)
    }

    fn pods_of(&self, owner: &Id) -> impl Iterator<Item = &'a PodGroup> {
        self.pod_groups(Tag::refers_to(owner)).filter(move |group| group.key.owner == *owner)
    }

    /// `None` where a built-in owner is gone, since its pods are about to follow.
    pub fn workload_pods(&self, id: &'a Id) -> Option<WorkloadPods<'a>> {
        let workload = self.workload(id);
        let (role, size) = match (workload.map(|workload| workload.size), &id.kind) {
            (Some(Size::Replicas(replicas)), _) => (Role::Scaled, Some(replicas)),
            (Some(Size::PerNode(nodes)), _) => (Role::Daemon, nodes),
            (Some(Size::Batch(pods)), _) => (Role::Batch, Some(pods)),
            (Some(Size::NoScale), _) => (Role::Unscaled, None),
            (Some(Size::Unknown), _) | (None, Kind::Custom(_)) => (Role::Unknown, None),
            (None, Kind::Pod) => (Role::Ownerless, None),
            (None, Kind::Node) => (Role::Daemon, None),
            (None, _) => return None,
        };
        let template = workload.and_then(|workload| match &workload.template {
            Template::Borrowed { from, .. } => self.workload(from)?.template_labels(),
            _ => workload.template_labels(),
        });
        let mut pods = WorkloadPods { id, workload, template, autoscaler: None, role, size, live: Vec::new() };
        pods.live = self.live_pods(&pods);
        match role {
            Role::Scaled => self.scale_to_floor(&mut pods),
            Role::Batch => pods.size = size.max(Some(pods.current_groups().map(|group| group.count).sum())),
            _ => {}
        }
        Some(pods)
    }

    fn scale_to_floor(&self, pods: &mut WorkloadPods<'a>) {
        if self.borrowers_of(pods.id).any(|rollout| rollout.retires(pods.id)) {
            pods.size = Some(0);
            return;
        }
        // An HPA leaves a target at zero alone, while KEDA wakes it.
        let acts = |autoscaler: &&Autoscaler| pods.size != Some(0) || autoscaler.id.kind == Kind::ScaledObject;
        if let Some(autoscaler) = self.deciding_autoscaler(pods.id).filter(acts) {
            pods.size = Some(autoscaler.floor);
            pods.autoscaler = Some(autoscaler);
        }
    }

    /// The autoscaler whose floor holds. KEDA's own HPA only repeats its ScaledObject.
    fn deciding_autoscaler(&self, target: &Id) -> Option<&'a Autoscaler> {
        let is_scaled_object = |owner: &Id| owner.kind == Kind::ScaledObject && self.get(owner).is_some();
        let own = self.autoscalers_of(target).filter(|found| !found.owner.as_ref().is_some_and(is_scaled_object));
        own.max_by_key(|found| (found.floor, &found.id))
    }

    fn live_pods(&self, pods: &WorkloadPods<'a>) -> Vec<LivePods<'a>> {
        let (id, template) = (pods.id, pods.template);
        let fits_template = |group: &PodGroup| template.is_none_or(|template| group.key.labels.includes(template));
        // A bare ReplicaSet or ReplicationController never replaces a pod over its template.
        let never_rolls = matches!(id.kind, Kind::ReplicaSet | Kind::ReplicationController);
        let own = self.pods_of(id).map(|group| LivePods { group, is_current: never_rolls || fits_template(group) });
        let mut live: Vec<LivePods> = own.collect();
        for child in self.owned_by(id).filter(|child| child.parent().is_some()) {
            for group in self.pods_of(&child.id) {
                let is_current =
                    if id.kind == Kind::Deployment { is_revision_of(child, template) } else { fits_template(group) };
                live.push(LivePods { group, is_current });
            }
        }
        if let Some(revision) = pods.workload.and_then(|workload| workload.revision.as_deref()) {
            let key = if id.kind == Kind::Rollout { ROLLOUT_HASH } else { REVISION_HASH };
            let is_updated = |pods: &LivePods| pods.group.key.labels.get(key) == Some(revision);
            if live.iter().any(is_updated) {
                live.iter_mut().for_each(|pods| pods.is_current = is_updated(pods));
            }
        }
        live.iter_mut().for_each(|pods| pods.is_current &= pods.group.key.phase == Phase::Active);
        live
    }
}

/// Whether a ReplicaSet gives its pods the labels that its Deployment asks for now.
fn is_revision_of(replica_set: &Workload, template: Option<&Labels>) -> bool {
    replica_set
        .template_labels()
        .zip(template)
        .is_some_and(|(own, wanted)| own.equals_apart_from(TEMPLATE_HASH, wanted))
}
