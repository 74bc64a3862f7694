//! What objects are filed under. A tag only narrows a search: every hit is checked afterwards.
//!
//! Workloads and pods are filed under each label of their pods. A budget is filed under one requirement of its
//! selector, its anchor, so that pods find it; and under a mention of each, so that other budgets do.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;

use crate::model::{Id, Kind, Labels, Mark, Operator, Requirement, Selector, well_known::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tag(u64);

impl Tag {
    /// Budgets whose selector asks for no label, so that any pod may match.
    pub const UNANCHORED: Self = Self(0);
    /// Custom resources of which nothing is known, and which may create any pod.
    pub const OPAQUE: Self = Self(1);

    fn of(what: impl Hash) -> Self {
        Self(FixedState::default().hash_one(what))
    }

    /// The label with exactly this value.
    pub fn exact(key: &str, value: &str) -> Self {
        Self::of((key, value))
    }

    /// The same, except that all pods of a StatefulSet are filed together, whatever their ordinal.
    pub fn label(key: &str, value: &str) -> Self {
        match key {
            POD_NAME => Self::pods_of_set(value.rsplit_once('-').map_or(value, |(set, _ordinal)| set)),
            POD_INDEX => Self::any_pod_index(),
            _ => Self::exact(key, value),
        }
    }

    fn pods_of_set(name: &str) -> Self {
        Self::of((POD_NAME, name, "any ordinal"))
    }

    fn any_pod_index() -> Self {
        Self::of((POD_INDEX, "any ordinal"))
    }

    /// The label with any value.
    pub fn key(key: &str) -> Self {
        Self::of(key)
    }

    /// Objects and pod groups that name `id` as their owner, target or template.
    pub fn refers_to(id: &Id) -> Self {
        Self::of(id)
    }

    pub fn of_helm_release(release: Mark) -> Self {
        Self::of(release)
    }

    pub fn anchor(self) -> Self {
        Self(self.0.wrapping_add(1))
    }

    pub fn mention(self) -> Self {
        Self(self.0.wrapping_add(2))
    }

    /// What a pod's labels are filed under.
    pub fn of_labels<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>) -> impl Iterator<Item = Self> {
        labels.flat_map(|(key, value)| [Self::label(key, value), Self::key(key)])
    }

    /// The labels that `owner`'s controller adds to its pods, as far as their values are known.
    pub fn added_by(owner: &Id) -> impl Iterator<Item = Self> + use<> {
        let name = owner.name.as_str();
        let added = match owner.kind {
            Kind::StatefulSet => Some([Self::pods_of_set(name), Self::any_pod_index()]),
            Kind::Job => Some([Self::label(JOB_NAME, name), Self::label(LEGACY_JOB_NAME, name)]),
            _ => None,
        };
        added.into_iter().flatten()
    }

    pub fn of_pods(owner: &Id, labels: &Labels) -> impl Iterator<Item = Self> {
        Self::of_labels(labels.iter()).chain(Self::added_by(owner))
    }

    /// Every pod that meets the requirement is filed under one of these.
    pub fn of_matching_pods(requirement: &Requirement) -> impl Iterator<Item = Self> {
        Self::of_requirement(requirement, Self::label)
    }

    /// The same for budgets, which are filed by the exact name or index of a StatefulSet's pod.
    pub fn of_exact_values(requirement: &Requirement) -> impl Iterator<Item = Self> {
        Self::of_requirement(requirement, Self::exact)
    }

    fn of_requirement(requirement: &Requirement, tag: fn(&str, &str) -> Self) -> impl Iterator<Item = Self> {
        let values = requirement.values().iter().map(move |value| tag(&requirement.key, value));
        values.chain((requirement.operator == Operator::Exists).then(|| Self::key(&requirement.key)))
    }

    /// What the selector asks for: each value that it lists, and each key that must be there.
    pub fn of_selector(selector: &Selector) -> impl Iterator<Item = Self> {
        searchable(selector).flat_map(|own| Self::of_exact_values(own).chain([Self::key(&own.key)]))
    }
}

/// The requirements that only pods with a certain tag can meet.
fn searchable(selector: &Selector) -> impl Iterator<Item = &Requirement> {
    selector.requirements().iter().filter(|requirement| match requirement.operator {
        Operator::In => true,
        // No template is filed under the keys that its controller adds.
        Operator::Exists => !ALL.contains(&requirement.key.as_str()),
        Operator::NotIn | Operator::DoesNotExist => false,
    })
}

/// The searchable requirement that draws the smallest crowd.
pub fn rarest(selector: &Selector, crowd: impl Fn(&Requirement) -> usize) -> Option<&Requirement> {
    searchable(selector).min_by_key(|requirement| crowd(requirement))
}
