//! Manifests as a change to a live namespace: what applying them leaves, and what it takes away.

use super::Content;
use crate::{
    lint::WAIVER_PREFIX,
    model::{Autoscaler, Budget, Id, Labels, Mark, Object, ReplicasSource, Size, Template, Workload},
    store::{Change, View},
};

/// How the manifests get to the cluster.
#[derive(Clone, Copy)]
pub enum Overlay {
    /// By a tool that is not known, or by Helm's first install. Nothing is taken to be deleted.
    Files,
    /// As the next revision of this release.
    HelmUpgrade(Mark),
}

impl Overlay {
    pub fn change<'a>(self, manifests: impl Iterator<Item = &'a Content>, live: &View) -> Change {
        let mut change = Change::default();
        if let Self::HelmUpgrade(release) = self {
            // What a controller makes may carry a copy of its owner's marks.
            let owned = live.of_helm_release(release).filter(|object| object.owner().is_none());
            owned.filter(|object| !object.origin().is_kept_by_helm).for_each(|old| change.remove(old.id().clone()));
        }
        for manifest in manifests {
            match manifest {
                Content::Object(Object::Workload(new)) if runs_through_children(new, live) => {
                    write_parent(new, live, &mut change);
                }
                Content::Object(Object::Workload(new)) if let Some(old) = live.workload(&new.id) => {
                    change.write(self.updated(new, old).into());
                }
                Content::Object(new) => change.write(with_annotations_by_hand(new, live)),
                Content::Pod(pod) if !live.has_pod(&pod.name) => change.write_pod(pod.clone()),
                Content::Pod(_) | Content::Invalid(_) => {}
            }
        }
        let dependents: Vec<Id> = change.removed().flat_map(|id| dependents_of(id, live)).cloned().collect();
        dependents.into_iter().for_each(|id| change.remove(id));
        change
    }

    /// A manifest says nothing of what only the cluster knows, and must not hide it.
    fn updated(self, new: &Workload, old: &Workload) -> Workload {
        let mut applied = Workload { owner: new.owner.clone().or_else(|| old.owner.clone()), ..new.clone() };
        match (new.size, old.size) {
            (Size::Replicas(_), Size::Replicas(replicas)) if self.keeps_replicas(new, old) => {
                applied = applied.scaled_to(replicas);
            }
            (Size::PerNode(None), _) | (Size::Unknown, _) | (_, Size::NoScale) => applied.size = old.size,
            // A hook is run anew.
            (_, Size::Ended) if new.hook.is_none() => applied.size = Size::Ended,
            _ => {}
        }
        if new.template == old.template {
            applied.revision = new.revision.clone().or_else(|| old.revision.clone());
        }
        if let Template::Borrowed { is_first_revision, .. } = &mut applied.template {
            *is_first_revision &= !matches!(old.template, Template::Borrowed { is_first_revision: false, .. });
        }
        if applied.size == Size::NoScale {
            // Its pods are counted as they are, as `audit` counts them.
            applied.template = Template::Unknown;
        }
        applied
    }

    /// An apply leaves the live count alone where the manifest has none, unless an earlier manifest set it.
    fn keeps_replicas(self, new: &Workload, old: &Workload) -> bool {
        let is_reset = matches!(self, Self::HelmUpgrade(_)) && old.replicas_source == ReplicasSource::Helm;
        new.replicas_source == ReplicasSource::Default && !is_reset
    }
}

/// A waiver or a pause from `kubectl annotate` outlasts an apply.
fn with_annotations_by_hand(new: &Object, live: &View) -> Object {
    match (new, live.get(new.id()).filter(|old| old.origin().is_annotated_by_hand)) {
        (Object::Budget(new), Some(Object::Budget(old))) => {
            let is_kept = |&(key, _): &(&str, &str)| key.starts_with(WAIVER_PREFIX) && !new.annotations.has(key);
            let annotations = Labels::new(new.annotations.iter().chain(old.annotations.iter().filter(is_kept)));
            Budget { annotations, ..Budget::clone(new) }.into()
        }
        (Object::Autoscaler(new), Some(Object::Autoscaler(old))) => {
            Autoscaler { pause: new.pause.or(old.pause), ..Autoscaler::clone(new) }.into()
        }
        _ => new.clone(),
    }
}

/// As a DeploymentConfig does. Its pods are then those of its children, and must not be counted twice.
fn runs_through_children(new: &Workload, live: &View) -> bool {
    new.id.kind.is_custom() && new.template != Template::Unknown && live.owned_by(&new.id).next().is_some()
}

fn write_parent(parent: &Workload, live: &View, change: &mut Change) {
    change.write(Workload::opaque(parent.id.clone(), Size::Unknown).into());
    if let (Size::Replicas(replicas), Some(child)) = (parent.size, live.sole_child_of(&parent.id)) {
        change.write(child.scaled_to(replicas).into());
    }
}

/// What the garbage collector deletes after `owner`.
fn dependents_of<'a>(owner: &Id, live: &View<'a>) -> Vec<&'a Id> {
    let mut dependents: Vec<&Id> = live.owned_by(owner).map(|child| &child.id).collect();
    if let Some(scaled_object) = live.get(owner).and_then(Object::as_autoscaler) {
        let hpas = live.autoscalers_of(&scaled_object.target).filter(|hpa| hpa.owner.as_ref() == Some(owner));
        dependents.extend(hpas.map(|hpa| &hpa.id));
    }
    dependents
}
