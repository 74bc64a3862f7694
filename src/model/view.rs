//! A namespace as it would be: stored objects, with later layers and edits laid over them.

use std::{ptr, sync::LazyLock};

use smallvec::SmallVec;

use super::{
    Id, Namespace, Object, Workload,
    namespace::{PodGroup, Stored},
    tag::Tag,
};

#[derive(Clone, Copy)]
pub struct View<'a> {
    /// The stored objects, and over them at most live pods, recent writes and a dry run's.
    layers: [Option<&'a Namespace>; 4],
    /// At most the write under review and a fix to try.
    edits: [Option<(&'a Id, Option<&'a Object>)>; 2],
    on_overlay: Option<&'a (dyn Fn(&Object) + Sync)>,
}

pub(super) type Objects<'a> = SmallVec<[&'a Object; 6]>;

impl<'a> View<'a> {
    pub fn of(stored: impl Into<Option<&'a Namespace>>) -> Self {
        static EMPTY: LazyLock<Namespace> = LazyLock::new(Namespace::default);
        let stored = stored.into().unwrap_or_else(|| &EMPTY);
        Self { layers: [Some(stored), None, None, None], edits: [None; 2], on_overlay: None }
    }

    /// Adds a layer, whose objects hide those below unless these have a higher version.
    pub fn overlaid_with(mut self, layer: Option<&'a Namespace>) -> Self {
        *self.layers.iter_mut().find(|place| place.is_none()).expect("a view has room for every layer") =
            layer.filter(|layer| !layer.is_empty());
        self
    }

    /// Calls `report` with each object from above the lowest layer that an answer has rested on.
    pub fn reporting_overlays(self, report: &'a (dyn Fn(&Object) + Sync)) -> Self {
        Self { on_overlay: Some(report), ..self }
    }

    /// The view with `id` replaced, or removed.
    pub fn with(mut self, id: &'a Id, object: Option<&'a Object>) -> Self {
        let place = self.edits.iter_mut().find(|place| place.is_none_or(|edit| edit.0 == id));
        *place.expect("a view has room for every edit") = Some((id, object));
        self
    }

    pub(super) fn layers(&self) -> impl Iterator<Item = &'a Namespace> {
        self.layers.iter().map_while(|layer| *layer)
    }

    #[inline(never)]
    pub fn get(&self, id: &Id) -> Option<&'a Object> {
        self.edit_of(id).unwrap_or_else(|| Some(&self.newest(id, None)?.object))
    }

    /// The version of `id` that hides the others, given one that need not be looked up again, with its depth.
    #[inline(never)]
    fn newest(&self, id: &Id, known: Option<(&'a Stored, usize)>) -> Option<&'a Stored> {
        let mut newest: Option<(&Stored, usize)> = None;
        for (depth, layer) in self.layers().enumerate() {
            let found = known.filter(|known| known.1 == depth).map(|known| known.0).or_else(|| layer.objects.get(id));
            let found = found.filter(|found| newest.is_none_or(|best| found.version >= best.0.version));
            newest = found.map(|found| (found, depth)).or(newest);
        }
        let (stored, depth) = newest?;
        if let Some(report) = self.on_overlay.filter(|_| depth > 0) {
            report(&stored.object);
        }
        Some(stored)
    }

    fn edit_of(&self, id: &Id) -> Option<Option<&'a Object>> {
        self.edits.iter().flatten().find(|edit| edit.0 == id).map(|edit| edit.1)
    }

    /// The object and its version in the lowest layer, whatever lies over it.
    pub fn stored(&self, id: &Id) -> Option<(&'a Object, u64)> {
        self.layers[0]?.get(id)
    }

    pub fn workload(&self, id: &Id) -> Option<&'a Workload> {
        self.get(id)?.as_workload()
    }

    /// What stands in the place of an object of the layer at `depth`, unless an edit does.
    fn in_place_of(&self, stored: &'a Stored, depth: usize) -> Option<&'a Stored> {
        let id = stored.object.id();
        self.edit_of(id).is_none().then(|| self.newest(id, Some((stored, depth))))?
    }

    pub(super) fn edited(&self) -> impl Iterator<Item = &'a Object> {
        self.edits.iter().flatten().filter_map(|edit| edit.1)
    }

    /// The visible objects with any of the tags, once for each, and the edited ones, which are not filed.
    #[inline(never)]
    pub(super) fn tagged(&self, tags: &[Tag]) -> Objects<'a> {
        let mut found = Objects::new();
        for (depth, layer) in self.layers().enumerate() {
            for &tag in tags {
                for stored in layer.objects.tagged(tag) {
                    // An object without tags of its own is found by those of the stored one that it hides.
                    let is_found = |shown: &&Stored| ptr::eq(*shown, stored) || (depth == 0 && !shown.has_own_tags);
                    if let Some(shown) = self.in_place_of(stored, depth).filter(is_found) {
                        found.push(&shown.object);
                    }
                }
            }
        }
        self.edited().for_each(|object| found.push(object));
        found
    }

    pub fn objects(&self) -> impl Iterator<Item = &'a Object> {
        let shown = move |(depth, layer): (usize, &'a Namespace)| {
            layer
                .objects
                .iter()
                .filter(move |&stored| self.in_place_of(stored, depth).is_some_and(|shown| ptr::eq(shown, stored)))
        };
        self.layers().enumerate().flat_map(shown).map(|stored| &stored.object).chain(self.edited())
    }

    #[inline(never)]
    pub(super) fn visit_groups(&self, tag: Tag, visit: &mut dyn FnMut(&'a PodGroup)) {
        for layer in self.layers().filter(|layer| !layer.groups.is_empty()) {
            layer.groups.tagged(tag).for_each(&mut *visit);
        }
    }

    /// How many objects and pod groups have the tag, hidden ones included.
    pub(super) fn crowd(&self, tag: Tag) -> usize {
        self.layers().map(|layer| layer.objects.tagged(tag).len() + layer.groups.tagged(tag).len()).sum()
    }
}
