//! Gathers a workload with its template, its autoscaler and its live pods.

use super::{View, tag::Tag};
use crate::model::{
    Autoscaler, Id, Kind, Labels, LivePods, Object, OldPods, Phase, PodGroup, Role, Size, Template, Workload,
    WorkloadPods,
    well_known::{POD_NAME, REVISION_HASH, ROLLOUT_HASH, TEMPLATE_HASH},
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
        if workload.and_then(Workload::parent).is_some_and(|gone| gone.kind == Kind::Deployment) {
            return None;
        }
        let (role, size) = match (workload.map(|workload| workload.size), &id.kind) {
            (Some(Size::Replicas(replicas)), _) => (Role::Scaled, Some(replicas)),
            (Some(Size::PerNode(nodes)), _) => (Role::Daemon, nodes),
            (Some(Size::Batch(pods)), _) => (Role::Batch, Some(pods)),
            (Some(Size::Ended), _) => (Role::Batch, Some(0)),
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
        let mut pods = WorkloadPods {
            id,
            workload,
            template,
            autoscaler: None,
            role,
            size,
            surplus: 0,
            is_rolling: false,
            live: Vec::new(),
        };
        pods.live = self.live_pods(&pods);
        match role {
            Role::Scaled => self.scale_to_floor(&mut pods),
            Role::Batch => pods.size = size.max(Some(pods.current_groups().map(|group| group.count).sum())),
            _ => {}
        }
        settle_old_pods(&mut pods);
        Some(pods)
    }

    /// Whether the StatefulSet or Deployment that will adopt these orphans is there, and so speaks for them.
    pub(super) fn has_adopter(&self, orphans: &WorkloadPods) -> bool {
        let Some(labels) = orphans.template.or_else(|| Some(&orphans.live.first()?.group.key.labels)) else {
            return false;
        };
        let kind = match orphans.id.kind {
            Kind::ReplicaSet => Kind::Deployment,
            _ if labels.has(POD_NAME) => Kind::StatefulSet,
            _ => return false,
        };
        // Both name what they make after themselves, with an ordinal or a hash at the end.
        let adopter = orphans.id.name.rsplit_once('-').and_then(|(name, _suffix)| self.workload(&Id::new(kind, name)));
        let template = adopter.and_then(Workload::template_labels);
        template.is_some_and(|template| template.lasting().all(|(key, value)| labels.get(key) == Some(value)))
    }

    /// The one workload that a custom resource runs its pods through, as a DeploymentConfig does.
    pub fn sole_child_of(&self, owner: &Id) -> Option<&'a Workload> {
        let mut running = self.owned_by(owner).filter(|child| matches!(child.size, Size::Replicas(1..)));
        running.next().filter(|_| running.next().is_none())
    }

    /// The custom resources that scale `id` or take it over.
    pub fn resources_targeting(&self, id: &Id) -> impl Iterator<Item = &'a Workload> {
        let workloads = self.tagged(Tag::refers_to(id)).filter_map(Object::as_workload);
        workloads.filter(move |resource| resource.target.as_deref() == Some(id))
    }

    fn scale_to_floor(&self, pods: &mut WorkloadPods<'a>) {
        if self.borrowers_of(pods.id).any(|rollout| rollout.retires(pods.id)) {
            pods.size = Some(0);
            return;
        }
        let of_parent = || {
            let parent = pods.workload?.owner.as_ref().filter(|owner| owner.kind.is_custom())?;
            let autoscaler = self.deciding_autoscaler(parent)?;
            (self.sole_child_of(parent)?.id == *pods.id).then_some(autoscaler)
        };
        if let Some(autoscaler) = self.deciding_autoscaler(pods.id).or_else(of_parent) {
            pods.size = pods.size.map(|replicas| autoscaler.fewest_pods(replicas));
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

/// Counts the pods of earlier templates in where nothing replaces them, and notes a rollout that is under way.
fn settle_old_pods(pods: &mut WorkloadPods) {
    let old_pods = pods.workload.map_or(OldPods::Replaced, |workload| workload.old_pods);
    if old_pods == OldPods::Replaced {
        pods.is_rolling = has_several_owners(pods);
        return;
    }
    for live in pods.live.iter_mut().filter(|live| !live.is_current && live.group.key.phase == Phase::Active) {
        live.is_current = true;
        if let OldPods::KeptBelow(partition) = old_pods {
            pods.is_rolling |= live.group.ordinals.last().is_some_and(|&last| last >= partition);
        }
    }
    if let Some(size) = pods.size.filter(|_| pods.autoscaler.is_none() && has_several_owners(pods)) {
        pods.surplus = pods.current_groups().map(|group| group.count).sum::<u32>().saturating_sub(size);
    }
}

fn has_several_owners(pods: &WorkloadPods) -> bool {
    let mut owners = pods.current_groups().map(|group| &group.key.owner);
    let first = owners.next();
    owners.any(|owner| Some(owner) != first)
}

/// Whether a ReplicaSet gives its pods the labels that its Deployment asks for now.
fn is_revision_of(replica_set: &Workload, template: Option<&Labels>) -> bool {
    replica_set
        .template_labels()
        .zip(template)
        .is_some_and(|(own, wanted)| own.equals_apart_from(TEMPLATE_HASH, wanted))
}
