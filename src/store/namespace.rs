//! The objects of one namespace, filed so that a lookup does not grow with their number.

use std::hash::Hash;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    table::{Keyed, Slot, Table},
    tag::{self, Tag},
};
use crate::model::{
    Budget, Id, Kind, Object, Phase, Pod, PodGroup, PodGroupKey, Requirement, Selector, Template, Text, Workload,
    ordinal_of, stable_hash, well_known,
};

#[derive(Clone)]
pub struct Stored {
    pub object: Object,
    /// Its `resourceVersion`.
    pub version: u64,
}

impl Keyed for Stored {
    type Key = Id;
    fn key(&self) -> &Id {
        self.object.id()
    }
}

impl Keyed for PodGroup {
    type Key = PodGroupKey;
    fn key(&self) -> &PodGroupKey {
        &self.key
    }
}

/// Each pod's group, or `None` for one that is no part of the steady state.
type PodNames = HashMap<Text, Option<Slot>>;

#[derive(Clone, Default)]
pub struct Namespace {
    pub(super) objects: Table<Stored>,
    pub(super) groups: Table<PodGroup>,
    objects_by_kind: HashMap<Kind, usize>,
    /// Two watches deliver the active and the finished ones, in either order.
    active_pods: PodNames,
    finished_pods: PodNames,
    /// Kept only where it is asked for.
    checksum: Option<u64>,
}

impl Namespace {
    pub fn with_checksum() -> Self {
        Self { checksum: Some(0), ..Self::default() }
    }

    /// Adds an item to the checksum, or takes it out again.
    fn toggle(&mut self, item: impl Hash) {
        if let Some(sum) = &mut self.checksum {
            *sum ^= stable_hash(item);
        }
    }

    pub fn insert(&mut self, object: Object, version: u64) {
        self.toggle(&object);
        let stored = Stored { object, version };
        let slot = self.objects.find(stored.object.id());
        if let Some(slot) = slot.filter(|&slot| has_same_tags(&self.objects.at(slot).object, &stored.object)) {
            let old = std::mem::replace(self.objects.at_mut(slot), stored);
            return self.toggle(old.object);
        }
        self.remove_slot(slot);
        let mut tags = match &stored.object {
            Object::Budget(budget) => {
                budget.selector.as_ref().map(|own| self.tags_of_selector(own)).unwrap_or_default()
            }
            Object::Workload(workload) => tags_of_workload(workload),
            Object::Autoscaler(autoscaler) => vec![Tag::refers_to(&autoscaler.target)],
        };
        tags.extend(stored.object.origin().helm.map(Tag::of_helm_release));
        *self.objects_by_kind.entry(stored.object.id().kind.clone()).or_default() += 1;
        self.objects.insert(stored, &tags);
    }

    pub fn remove(&mut self, id: &Id) {
        self.remove_slot(self.objects.find(id));
    }

    fn remove_slot(&mut self, slot: Option<Slot>) {
        if let Some(stored) = slot.and_then(|slot| self.objects.remove(slot)) {
            self.objects_by_kind.entry(stored.object.id().kind.clone()).and_modify(|count| *count -= 1);
            self.toggle(stored.object);
        }
    }

    /// A budget anchors on its least crowded label, so a label that all share stays cheap.
    fn tags_of_selector(&self, selector: &Selector) -> Vec<Tag> {
        let mut tags: Vec<Tag> = Tag::of_selector(selector).map(Tag::mention).collect();
        let users = |tag: Tag| self.objects.tagged(tag.mention()).len() + self.objects.tagged(tag).len();
        let crowd = |requirement: &Requirement| Tag::of_exact_values(requirement).map(users).sum();
        match tag::rarest(selector, crowd) {
            Some(rarest) => {
                tags.extend(Tag::of_matching_pods(rarest).map(Tag::anchor));
                if well_known::BY_ORDINAL.contains(&rarest.key.as_str()) {
                    tags.extend(Tag::of_exact_values(rarest).map(Tag::anchor));
                }
            }
            None => tags.push(Tag::UNANCHORED),
        }
        tags
    }

    fn pods_in(&self, phase: Phase) -> &PodNames {
        match phase {
            Phase::Active => &self.active_pods,
            Phase::Finished => &self.finished_pods,
        }
    }

    fn pods_in_mut(&mut self, phase: Phase) -> &mut PodNames {
        match phase {
            Phase::Active => &mut self.active_pods,
            Phase::Finished => &mut self.finished_pods,
        }
    }

    pub fn insert_pod(&mut self, pod: Pod) {
        let (name, phase, created) = (pod.name.clone(), pod.phase, pod.created);
        let ordinal = ordinal_of(&pod.name, &pod.owner);
        let key = PodGroupKey::from(pod);
        if self.is_in_group(&name, &key) {
            return;
        }
        self.remove_pod(&name, phase);
        self.toggle((name.as_str(), &key));
        let slot = self.groups.find(&key).unwrap_or_else(|| {
            let tags: Vec<Tag> = Tag::of_pods(&key.owner, &key.labels).chain([Tag::refers_to(&key.owner)]).collect();
            self.groups.insert(PodGroup { key, count: 0, last_created: created, ordinals: SmallVec::new() }, &tags)
        });
        let group = self.groups.at_mut(slot);
        group.count += 1;
        group.last_created = group.last_created.max(created);
        if let Some(ordinal) = ordinal {
            group.ordinals.insert(group.ordinals.partition_point(|&other| other < ordinal), ordinal);
        }
        self.pods_in_mut(phase).insert(name, Some(slot));
    }

    pub fn group_of(&self, pod_name: &str, phase: Phase) -> Option<&PodGroup> {
        self.pods_in(phase).get(pod_name).copied().flatten().map(|slot| self.groups.at(slot))
    }

    fn is_in_group(&self, pod_name: &str, key: &PodGroupKey) -> bool {
        self.group_of(pod_name, key.phase).is_some_and(|group| group.key == *key)
    }

    /// Whether it has this pod, with the same owner, labels and phase.
    pub fn holds(&self, pod: Pod) -> bool {
        self.is_in_group(&pod.name.clone(), &pod.into())
    }

    /// It goes through all pods of the group's phase.
    pub(super) fn first_pod_of(&self, key: &PodGroupKey) -> Option<&Text> {
        let slot = self.groups.find(key)?;
        self.pods_in(key.phase).iter().filter(|(_, group)| **group == Some(slot)).map(|(name, _)| name).min()
    }

    /// Notes a pod that no verdict counts, such as a terminating one, so that `pod_count` is the API server's.
    pub fn insert_passing_pod(&mut self, name: &str, phase: Phase) {
        self.remove_pod(name, phase);
        self.pods_in_mut(phase).insert(name.into(), None);
    }

    pub fn remove_pod(&mut self, name: &str, phase: Phase) {
        let Some(Some(slot)) = self.pods_in_mut(phase).remove(name) else { return };
        let group = self.groups.at_mut(slot);
        if let Some(sum) = &mut self.checksum {
            *sum ^= stable_hash((name, &group.key));
        }
        if let Some(Ok(position)) = ordinal_of(name, &group.key.owner).map(|own| group.ordinals.binary_search(&own)) {
            group.ordinals.remove(position);
        }
        group.count -= 1;
        if group.count == 0 {
            self.groups.remove(slot);
        }
    }

    pub fn get(&self, id: &Id) -> Option<&Stored> {
        self.objects.get(id)
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().map(|stored| &stored.object)
    }

    pub fn budgets(&self) -> impl Iterator<Item = &Budget> {
        self.objects().filter_map(Object::as_budget)
    }

    pub fn has_pod(&self, name: &str) -> bool {
        self.active_pods.contains_key(name) || self.finished_pods.contains_key(name)
    }

    pub fn count_of(&self, kind: &Kind) -> usize {
        self.objects_by_kind.get(kind).copied().unwrap_or_default()
    }

    pub fn pod_count(&self) -> usize {
        self.active_pods.len() + self.finished_pods.len()
    }

    /// How many objects and pod groups a search may have to visit.
    pub fn size(&self) -> usize {
        self.objects.len() + self.groups.len()
    }

    pub fn pod_names(&self, phase: Phase) -> impl ExactSizeIterator<Item = &Text> {
        self.pods_in(phase).keys()
    }

    /// The direct owners of its pods, some more than once.
    pub fn pod_owners(&self) -> impl Iterator<Item = &Id> {
        self.groups.iter().map(|group| &group.key.owner)
    }

    /// Equal for equal contents, in whatever order they arrived; 0 unless it was made `with_checksum`.
    pub fn checksum(&self) -> u64 {
        self.checksum.unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.size() == 0 && self.pod_count() == 0
    }
}

fn tags_of_workload(workload: &Workload) -> Vec<Tag> {
    let mut tags = Vec::from_iter(workload.owner.iter().chain(workload.target.as_deref()).map(Tag::refers_to));
    // The Deployment's own template speaks for its ReplicaSets.
    if workload.parent().is_some_and(|parent| parent.kind == Kind::Deployment) {
        return tags;
    }
    match &workload.template {
        Template::Labels(labels) => tags.extend(Tag::of_pods(&workload.id, labels)),
        Template::Borrowed { from, .. } => tags.push(Tag::refers_to(from)),
        Template::Unknown => tags.extend(workload.is_opaque().then_some(Tag::OPAQUE)),
    }
    tags
}

/// As when only a count changes, which is most of what a watch delivers.
fn has_same_tags(old: &Object, new: &Object) -> bool {
    match (old, new) {
        _ if old.origin().helm != new.origin().helm => false,
        (Object::Budget(old), Object::Budget(new)) => old.selector == new.selector,
        (Object::Autoscaler(old), Object::Autoscaler(new)) => old.target == new.target,
        (Object::Workload(old), Object::Workload(new)) => {
            old.template == new.template
                && old.is_opaque() == new.is_opaque()
                && old.owner == new.owner
                && old.target == new.target
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::RawObject;

    #[test]
    fn an_object_counts_once_for_its_kind_however_it_is_rewritten() {
        let mut namespace = Namespace::default();
        for (name, target) in [("a", "web"), ("a", "web"), ("a", "api"), ("b", "web")] {
            let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": target});
            let text = json!({"metadata": {"name": name}, "spec": {"scaleTargetRef": target}}).to_string();
            let raw: RawObject = serde_json::from_str(&text).unwrap();
            namespace.insert(raw.into_object(Kind::Hpa).unwrap().unwrap(), 1);
        }
        assert_eq!([Kind::Hpa, Kind::Budget].map(|kind| namespace.count_of(&kind)), [2, 0]);
        for name in ["a", "a", "missing"] {
            namespace.remove(&Id::new(Kind::Hpa, name));
        }
        assert_eq!(namespace.count_of(&Kind::Hpa), 1);
    }
}
