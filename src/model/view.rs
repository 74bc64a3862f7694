//! A namespace as it would be: stored objects, with later layers and edits laid over them.

use std::sync::atomic::{AtomicBool, Ordering};

use smallvec::SmallVec;

use super::{
    Budget, Id, Kind, Labels, Namespace, Object, Selector, Unit, Workload,
    namespace::{PodGroup, Stored},
    tag::Tag,
};

#[derive(Clone, Copy, Default)]
pub struct View<'a> {
    /// At most stored objects, live pods, recent writes and a dry run's.
    layers: [Option<&'a Namespace>; 4],
    /// At most the write under review and a fix to try.
    edits: [Option<(&'a Id, Option<&'a Object>)>; 2],
    overlay_seen: Option<&'a AtomicBool>,
}

pub type Ids<'a> = SmallVec<[&'a Id; 4]>;
pub type Budgets<'a> = SmallVec<[&'a Budget; 4]>;

impl<'a> View<'a> {
    pub fn of(namespace: &'a Namespace) -> Self {
        Self::default().overlaid_with(Some(namespace))
    }

    /// Adds a layer, whose objects hide those below unless these have a higher version.
    pub fn overlaid_with(mut self, layer: Option<&'a Namespace>) -> Self {
        *self.layers.iter_mut().find(|place| place.is_none()).expect("a view has room for every layer") =
            layer.filter(|layer| !layer.is_empty());
        self
    }

    /// Sets `seen` once an answer has come from any layer but the lowest.
    pub fn noting_overlays(self, seen: &'a AtomicBool) -> Self {
        Self { overlay_seen: Some(seen), ..self }
    }

    /// The view with `id` replaced, or removed.
    pub fn with(mut self, id: &'a Id, object: Option<&'a Object>) -> Self {
        let place = self.edits.iter_mut().find(|place| place.is_none_or(|edit| edit.0 == id));
        *place.expect("a view has room for every edit") = Some((id, object));
        self
    }

    fn layers(&self) -> impl Iterator<Item = &'a Namespace> {
        self.layers.iter().map_while(|layer| *layer)
    }

    pub fn get(&self, id: &Id) -> Option<&'a Object> {
        if let Some(edit) = self.edits.iter().flatten().find(|edit| edit.0 == id) {
            return edit.1;
        }
        let found = self.layers().enumerate().filter_map(|(depth, layer)| Some((layer.get(id)?, depth)));
        let ((object, _), depth) = found.max_by_key(|((_, version), _)| *version)?;
        self.note(depth);
        Some(object)
    }

    /// The highest version of `id` in any layer, or 0.
    pub fn version(&self, id: &Id) -> u64 {
        self.layers().filter_map(|layer| layer.get(id)).map(|found| found.1).max().unwrap_or(0)
    }

    pub fn workload(&self, id: &Id) -> Option<&'a Workload> {
        self.get(id)?.as_workload()
    }

    fn note(&self, depth: usize) {
        if let Some(seen) = self.overlay_seen.filter(|_| depth > 0) {
            seen.store(true, Ordering::Relaxed);
        }
    }

    /// Whether no edit and no other layer hides what the layer at `depth` holds.
    fn shows(&self, stored: &Stored, depth: usize) -> bool {
        let id = stored.object.id();
        if self.edits.iter().flatten().any(|edit| edit.0 == id) {
            return false;
        }
        let mut others = self.layers().enumerate().filter(|&(other, _)| other != depth);
        let hider = others
            .find(|(other, layer)| layer.get(id).is_some_and(|found| (found.1, *other) > (stored.version, depth)));
        self.note(hider.map_or(depth, |hider| hider.0));
        hider.is_none()
    }

    fn visible<I: Iterator<Item = &'a Stored>>(
        &self,
        of: impl Fn(&'a Namespace) -> I,
    ) -> impl Iterator<Item = &'a Object> {
        let shown = move |(depth, layer)| of(layer).filter(move |stored| self.shows(stored, depth));
        self.layers().enumerate().flat_map(shown).map(|stored| &stored.object)
    }

    fn edited(&self) -> impl Iterator<Item = &'a Object> {
        self.edits.iter().flatten().filter_map(|edit| edit.1)
    }

    /// The layers' visible objects with the tag.
    fn tagged(&self, tag: Tag) -> impl Iterator<Item = &'a Object> {
        self.visible(move |layer| layer.objects.tagged(tag))
    }

    pub fn objects(&self) -> impl Iterator<Item = &'a Object> {
        self.visible(|layer| layer.objects.iter()).chain(self.edited())
    }

    fn groups_tagged(&self, tag: Tag) -> impl Iterator<Item = &'a PodGroup> {
        self.layers().flat_map(move |layer| layer.groups.tagged(tag))
    }

    pub(super) fn pods_of(&self, owner: &Id) -> impl Iterator<Item = &'a PodGroup> {
        self.groups_tagged(Tag::refers_to(owner)).filter(move |group| group.like.owner == *owner)
    }

    /// Includes every object that names `id` as its parent, target or template, and maybe others.
    pub(super) fn referrers(&self, id: &Id) -> SmallVec<[&'a Object; 6]> {
        let mut referrers = SmallVec::new();
        self.tagged(Tag::refers_to(id)).chain(self.edited()).for_each(|object| referrers.push(object));
        referrers
    }

    /// The Rollouts that run `id`'s template.
    fn borrowers(&self, id: &Id) -> impl Iterator<Item = &'a Workload> {
        let is_possible = id.kind == Kind::Deployment
            && (self.layers().any(|layer| layer.objects.tagged(Tag::BORROWER).len() > 0)
                || self.edited().any(|object| object.id().kind == Kind::Rollout));
        let referrers = if is_possible { self.referrers(id) } else { SmallVec::new() };
        referrers.into_iter().filter_map(Object::as_workload).filter(move |workload| workload.borrows(id).is_some())
    }

    /// The top-level workload that `id` belongs to.
    pub fn root(&self, id: &'a Id) -> &'a Id {
        if !matches!(id.kind, Kind::ReplicaSet | Kind::Job) {
            return id;
        }
        self.workload(id).and_then(Workload::parent).filter(|parent| self.get(parent).is_some()).unwrap_or(id)
    }

    fn crowd(&self, tag: Tag) -> usize {
        self.layers().map(|layer| layer.objects.tagged(tag).len() + layer.groups.tagged(tag).len()).sum()
    }

    /// Includes every top-level workload with a pod or template that `selector` takes, in order.
    pub fn candidates(&self, selector: &Selector) -> Ids<'a> {
        let rarest =
            selector.listed().min_by_key(|listed| Tag::of_values(listed).map(|tag| self.crowd(tag)).sum::<usize>());
        let mut ids = Ids::new();
        let workload_id = |object: &'a Object| object.as_workload().map(|workload| &workload.id);
        match rarest {
            Some(rarest) => {
                for tag in Tag::of_values(rarest) {
                    ids.extend(self.tagged(tag).filter_map(workload_id));
                    ids.extend(self.groups_tagged(tag).map(|group| &group.like.owner));
                }
                ids.extend(self.edited().filter_map(workload_id));
            }
            None => {
                ids.extend(self.objects().filter_map(workload_id));
                ids.extend(self.layers().flat_map(|layer| layer.pod_owners()));
            }
        }
        ids.iter_mut().for_each(|id| *id = self.root(id));
        ids.sort_unstable();
        ids.dedup();
        let borrowers: Ids = ids.iter().flat_map(|id| self.borrowers(id)).map(|rollout| &rollout.id).collect();
        if !borrowers.is_empty() {
            ids.extend(borrowers);
            ids.sort_unstable();
            ids.dedup();
        }
        ids
    }

    /// The workloads that share a label with `selector`, leaving out labels that over `most` carry.
    pub fn neighbours(&self, selector: &Selector, most: usize) -> impl Iterator<Item = &'a Workload> {
        let tags = selector.listed().flat_map(Tag::of_values).filter(move |&tag| self.crowd(tag) <= most);
        tags.flat_map(|tag| self.tagged(tag)).chain(self.edited()).filter_map(Object::as_workload)
    }

    /// Custom resources that may create pods of their own.
    pub fn opaque_resources(&self) -> impl Iterator<Item = &'a Id> {
        self.tagged(Tag::OPAQUE).map(Object::id)
    }

    fn budgets_tagged(&self, tags: impl Iterator<Item = Tag>) -> Budgets<'a> {
        sorted(tags.flat_map(|tag| self.tagged(tag)).chain(self.edited()))
    }

    /// Includes every budget that takes a pod or the template of `unit`, in order.
    pub(super) fn budgets_near(&self, unit: &Unit) -> Budgets<'a> {
        self.budgets_tagged(unit.label_tags().map(Tag::anchor).chain([Tag::UNANCHORED]))
    }

    /// Includes every budget whose selector `inner` lies inside, in order.
    pub(super) fn budgets_around(&self, inner: &Selector) -> Budgets<'a> {
        self.budgets_tagged(inner.listed().flat_map(Tag::of_values).map(Tag::anchor).chain([Tag::UNANCHORED]))
    }

    /// Includes every budget whose selector lies inside `outer`, in order.
    pub(super) fn budgets_within(&self, outer: &Selector) -> Budgets<'a> {
        let mentions = |listed| Tag::of_values(listed).map(Tag::mention);
        match outer.listed().min_by_key(|listed| mentions(listed).map(|tag| self.crowd(tag)).sum::<usize>()) {
            Some(rarest) => self.budgets_tagged(mentions(rarest)),
            None => sorted(self.objects()),
        }
    }

    /// The budgets that take one pod, in order.
    pub fn budgets_of_pod(&self, labels: &Labels) -> impl Iterator<Item = &'a Budget> {
        let tags = labels.iter().map(|(key, value)| Tag::label(key, value).anchor()).chain([Tag::UNANCHORED]);
        self.budgets_tagged(tags)
            .into_iter()
            .filter(|budget| budget.selector.as_ref().is_some_and(|own| own.matches(labels)))
    }

    pub fn budgets_taking(&self, unit: &Unit) -> impl Iterator<Item = &'a Budget> {
        let takes = |budget: &&Budget| budget.selector.as_ref().is_some_and(|own| unit.take(&[own]).matched);
        self.budgets_near(unit).into_iter().filter(takes)
    }

    /// The budgets that take a pod or template of the workload `id`, or of a Rollout that borrows it.
    pub fn budgets_over(&self, id: &'a Id) -> Budgets<'a> {
        let ids = [self.root(id)].into_iter().chain(self.borrowers(id).map(|rollout| &rollout.id));
        let mut budgets = Budgets::new();
        for unit in ids.filter_map(|id| Unit::of(self, id)) {
            budgets.extend(self.budgets_taking(&unit));
        }
        in_order(budgets)
    }
}

fn sorted<'a>(objects: impl Iterator<Item = &'a Object>) -> Budgets<'a> {
    in_order(objects.filter_map(Object::as_budget))
}

/// By name, each once.
pub fn in_order<'a>(budgets: impl IntoIterator<Item = &'a Budget>) -> Budgets<'a> {
    let mut budgets = Budgets::from_iter(budgets);
    budgets.sort_unstable_by_key(|budget| &budget.id);
    budgets.dedup_by_key(|budget| &budget.id);
    budgets
}
