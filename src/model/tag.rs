//! What objects are filed under. A tag only narrows a search: every hit is checked afterwards.

use super::{
    Id, Kind, Labels, Requirement,
    labels::{JOB_NAME, LEGACY_JOB_NAME, POD_INDEX, POD_NAME},
    stable_hash,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tag(u64);

impl Tag {
    /// Budgets whose selector lists no value, so that any pod may match.
    pub const UNANCHORED: Self = Self(0);
    /// Custom resources of which nothing is known, and which may create any pod.
    pub const OPAQUE: Self = Self(3);
    /// Rollouts that run another workload's template.
    pub const BORROWER: Self = Self(6);

    /// Workloads and pod groups whose pods carry the label.
    pub fn label(key: &str, value: &str) -> Self {
        // The pods of one StatefulSet are filed together, whatever their ordinal.
        Self(match key {
            POD_NAME => stable_hash((key, value.rsplit_once('-').map_or(value, |(set, _)| set))),
            POD_INDEX => stable_hash((key, "")),
            _ => stable_hash((key, value)),
        })
    }

    /// Objects and pod groups that name `id` as their owner, target or template.
    pub fn refers_to(id: &Id) -> Self {
        Self(stable_hash(id))
    }

    /// Budgets that chose this label as the one to be found by.
    pub fn anchor(self) -> Self {
        Self(self.0.wrapping_add(1))
    }

    /// Budgets that list this label at all.
    pub fn mention(self) -> Self {
        Self(self.0.wrapping_add(2))
    }

    pub fn of_values(requirement: &Requirement) -> impl Iterator<Item = Self> {
        requirement.values().iter().map(|value| Self::label(&requirement.key, value))
    }

    /// The labels of `owner`'s pods, with those that its controller adds.
    pub fn of_pods<'a>(owner: &'a Id, labels: &'a Labels) -> impl Iterator<Item = Self> + 'a {
        let name = owner.name.as_str();
        let added = match owner.kind {
            Kind::StatefulSet => Some([Self(stable_hash((POD_NAME, name))), Self::label(POD_INDEX, "")]),
            Kind::Job => Some([Self::label(JOB_NAME, name), Self::label(LEGACY_JOB_NAME, name)]),
            _ => None,
        };
        labels.iter().map(|(key, value)| Self::label(key, value)).chain(added.into_iter().flatten())
    }
}
