//! The objects of one namespace, filed so that a lookup does not grow with their number.

use std::hash::Hash;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    Budget, Id, Kind, Labels, Object, POD_INDEX, POD_NAME, Pod, Template, Text, stable_hash,
    table::{Keyed, Slot, Table},
    tag::{Tag, Tags},
};

pub(super) struct Stored {
    pub object: Object,
    /// Its `resourceVersion`, which decides between the layers of a view.
    pub version: u64,
    pub has_own_tags: bool,
}

impl Keyed for Stored {
    type Key = Id;
    fn key(&self) -> &Id {
        self.object.id()
    }
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Likeness {
    pub owner: Id,
    /// Without the two labels that a StatefulSet derives from the ordinal.
    pub labels: Labels,
    pub finished: bool,
}

/// Pods that no selector can tell apart, other than by their ordinal.
pub(super) struct PodGroup {
    pub like: Likeness,
    pub count: u32,
    pub ordinals: SmallVec<[u32; 4]>,
}

impl Keyed for PodGroup {
    type Key = Likeness;
    fn key(&self) -> &Likeness {
        &self.like
    }
}

#[derive(Default)]
pub struct Namespace {
    pub(super) objects: Table<Stored>,
    pub(super) groups: Table<PodGroup>,
    /// Each pod's group, by whether it has finished: two watches deliver them, in either order.
    pods: [HashMap<Text, Slot>; 2],
    checksum: Checksum,
}

/// Kept only where it is asked for.
#[derive(Default)]
struct Checksum(Option<u64>);

impl Checksum {
    /// Adds an item, or takes it out again.
    fn toggle(&mut self, item: impl Hash) {
        if let Some(sum) = &mut self.0 {
            *sum ^= stable_hash(item);
        }
    }
}

impl Namespace {
    pub fn with_checksum() -> Self {
        Self { checksum: Checksum(Some(0)), ..Self::default() }
    }

    pub fn insert(&mut self, object: Object, version: u64) {
        let stored = self.objects.find(object.id()).and_then(|slot| self.objects.at_mut(slot));
        match stored.filter(|stored| stored.has_own_tags && is_filed_alike(&stored.object, &object)) {
            Some(stored) => {
                self.checksum.toggle(&stored.object);
                self.checksum.toggle(&object);
                (stored.object, stored.version) = (object, version);
            }
            None => self.insert_over(None, object, version),
        }
    }

    /// For an upper layer. Where only a count differs from the object `below`, this one is not filed, which saves most
    /// of the work. A view then finds it by the tags of `below`, so that one must be in the view's lowest layer.
    pub fn insert_over(&mut self, below: Option<&Object>, object: Object, version: u64) {
        self.remove(object.id());
        self.checksum.toggle(&object);
        let borrows_tags = below.is_some_and(|below| is_filed_alike(below, &object));
        let tags = if borrows_tags { Tags::new() } else { self.tags_of(&object) };
        self.objects.insert(Stored { object, version, has_own_tags: !borrows_tags }, &tags);
    }

    pub fn remove(&mut self, id: &Id) {
        if let Some(stored) = self.objects.find(id).and_then(|slot| self.objects.remove(slot)) {
            self.checksum.toggle(&stored.object);
        }
    }

    fn tags_of(&self, object: &Object) -> Tags {
        let mut tags = Tags::new();
        match object {
            Object::Budget(budget) => self.tag_budget(budget, &mut tags),
            Object::Autoscaler(autoscaler) => tags.push(Tag::refers_to(&autoscaler.target)),
            Object::Workload(workload) => {
                let parent = workload.parent();
                tags.extend(parent.map(Tag::refers_to));
                match &workload.template {
                    // The Deployment's own template speaks for it.
                    _ if parent.is_some_and(|parent| parent.kind == Kind::Deployment) => {}
                    Template::Labels(labels) => Tag::add_of_pods(&workload.id, labels, &mut tags),
                    Template::Borrowed { from, .. } => tags.extend([Tag::refers_to(from), Tag::BORROWER]),
                    Template::Unknown => tags.extend(workload.is_opaque().then_some(Tag::OPAQUE)),
                }
            }
        }
        tags
    }

    /// A budget anchors on its least crowded label, so a label that all share stays cheap.
    fn tag_budget(&self, budget: &Budget, tags: &mut Tags) {
        let Some(selector) = &budget.selector else { return };
        tags.extend(selector.listed().flat_map(Tag::of_values).map(Tag::mention));
        let crowd = |tag: Tag| self.objects.tagged(tag.mention()).len() + self.objects.tagged(tag).len();
        match selector.rarest(&crowd) {
            Some(rarest) => tags.extend(Tag::of_values(rarest).map(Tag::anchor)),
            None => tags.push(Tag::UNANCHORED),
        }
    }

    pub fn insert_pod(&mut self, pod: Pod) {
        let Pod { name, owner, mut labels, finished } = pod;
        let ordinal = ordinal_of(&name, &owner);
        if ordinal.is_some() {
            labels = Labels::new(labels.iter().filter(|(key, _)| ![POD_NAME, POD_INDEX].contains(key)));
        }
        let like = Likeness { owner, labels, finished };
        let current = self.pods[usize::from(finished)].get(&name);
        if current.and_then(|&slot| self.groups.at(slot)).is_some_and(|group| group.like == like) {
            return;
        }
        self.remove_pod(&name, finished);
        self.checksum.toggle((name.as_str(), &like));
        let slot = self.groups.find(&like).unwrap_or_else(|| {
            let mut tags = Tags::from_elem(Tag::refers_to(&like.owner), 1);
            Tag::add_of_pods(&like.owner, &like.labels, &mut tags);
            self.groups.insert(PodGroup { like, count: 0, ordinals: SmallVec::new() }, &tags)
        });
        if let Some(group) = self.groups.at_mut(slot) {
            group.count += 1;
            group.ordinals.extend(ordinal);
        }
        self.pods[usize::from(finished)].insert(name, slot);
    }

    pub fn remove_pod(&mut self, name: &str, finished: bool) {
        let Some(slot) = self.pods[usize::from(finished)].remove(name) else { return };
        let Some(group) = self.groups.at_mut(slot) else { return };
        self.checksum.toggle((name, &group.like));
        let ordinal = ordinal_of(name, &group.like.owner);
        group.ordinals.retain(|other| Some(*other) != ordinal);
        group.count -= 1;
        if group.count == 0 {
            self.groups.remove(slot);
        }
    }

    /// The object and its version.
    pub fn get(&self, id: &Id) -> Option<(&Object, u64)> {
        self.objects.get(id).map(|stored| (&stored.object, stored.version))
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().map(|stored| &stored.object)
    }

    pub fn budgets(&self) -> impl Iterator<Item = &Budget> {
        self.objects().filter_map(Object::as_budget)
    }

    pub fn has_pod(&self, name: &str) -> bool {
        self.pods.iter().any(|pods| pods.contains_key(name))
    }

    pub fn pod_names(&self, finished: bool) -> impl ExactSizeIterator<Item = &Text> {
        self.pods[usize::from(finished)].keys()
    }

    /// The direct owners of its pods, some more than once.
    pub fn pod_owners(&self) -> impl Iterator<Item = &Id> {
        self.groups.iter().map(|group| &group.like.owner)
    }

    /// Equal for equal contents, in whatever order they arrived; 0 unless it was made `with_checksum`.
    pub fn checksum(&self) -> u64 {
        self.checksum.0.unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.groups.is_empty()
    }
}

/// Whether the tags of one version of an object hold for another, as they do when only a count changes.
fn is_filed_alike(old: &Object, new: &Object) -> bool {
    match (old, new) {
        (Object::Budget(old), Object::Budget(new)) => old.selector == new.selector,
        (Object::Autoscaler(old), Object::Autoscaler(new)) => old.target == new.target,
        (Object::Workload(old), Object::Workload(new)) => {
            old.template == new.template && new.template != Template::Unknown && old.parent() == new.parent()
        }
        _ => false,
    }
}

pub(super) fn ordinal_of(pod_name: &str, owner: &Id) -> Option<u32> {
    if owner.kind != Kind::StatefulSet {
        return None;
    }
    pod_name.strip_prefix(owner.name.as_str())?.strip_prefix('-')?.parse().ok()
}
