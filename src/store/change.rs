//! Objects written and removed together: one for a review, many for a release.

use foldhash::HashSet;

use super::Namespace;
use crate::model::{Id, Kind, Object, Pod};

#[derive(Clone, Default)]
pub struct Change {
    written: Namespace,
    removed: HashSet<Id>,
    /// Of these kinds, nothing is left but what the change writes. `Kind::Pod` stands for all pods.
    replaced_kinds: Vec<Kind>,
}

impl Change {
    /// The change that makes `id` into `object`, or removes it.
    pub fn setting(id: &Id, object: Option<Object>) -> Self {
        let mut change = Self::default();
        match object {
            Some(object) => change.write(object),
            None => change.remove(id.clone()),
        }
        change
    }

    pub fn write(&mut self, object: Object) {
        self.write_version(object, 0);
    }

    pub fn write_version(&mut self, object: Object, version: u64) {
        self.removed.remove(object.id());
        self.written.insert(object, version);
    }

    pub fn write_pod(&mut self, pod: Pod) {
        self.written.insert_pod(pod);
    }

    pub fn remove(&mut self, id: Id) {
        self.written.remove(&id);
        self.removed.insert(id);
    }

    pub fn replace_kind(&mut self, kind: Kind) {
        if !self.replaces_kind(&kind) {
            self.replaced_kinds.push(kind);
        }
    }

    pub fn written(&self) -> &Namespace {
        &self.written
    }

    pub fn removed(&self) -> impl Iterator<Item = &Id> {
        self.removed.iter()
    }

    pub fn writes(&self, id: &Id) -> bool {
        self.written.get(id).is_some()
    }

    pub fn replaces_kind(&self, kind: &Kind) -> bool {
        self.replaced_kinds.contains(kind)
    }

    /// Whether an object that lies under the change is gone, unless the change writes it.
    pub fn removes(&self, id: &Id) -> bool {
        self.replaces_kind(&id.kind) || self.removed.contains(id)
    }
}
