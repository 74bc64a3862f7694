//! What objects are filed under. A tag only narrows a search: every hit is checked afterwards.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::FixedState;

use super::{
    Id, Kind, Labels, Requirement,
    labels::{JOB_NAME, LEGACY_JOB_NAME, POD_INDEX, POD_NAME},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(u64);

/// A label, its anchor and its mention are looked up together, so they hash alike and lie side by side.
impl Hash for Tag {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0 >> 2);
    }
}

pub type Tags = smallvec::SmallVec<[Tag; 16]>;

impl Tag {
    /// Budgets whose selector lists no value, so that any pod may match.
    pub const UNANCHORED: Self = Self(0);
    /// Custom resources of which nothing is known, and which may create any pod.
    pub const OPAQUE: Self = Self(4);
    /// Rollouts that run another workload's template.
    pub const BORROWER: Self = Self(8);

    /// Workloads and pod groups whose pods carry the label.
    pub fn label(key: &str, value: &str) -> Self {
        // The pods of one StatefulSet are filed together, whatever their ordinal.
        let value = match key {
            POD_NAME => value.rsplit_once('-').map_or(value, |(set, _)| set),
            POD_INDEX => "",
            _ => value,
        };
        Self::pair(key, value)
    }

    #[inline(never)]
    fn pair(key: &str, value: &str) -> Self {
        let mut hasher = FixedState::default().build_hasher();
        // Keys differ after their prefix, and 16 bytes are hashed in one step.
        hasher.write(&key.as_bytes()[key.len().saturating_sub(16)..]);
        hasher.write(value.as_bytes());
        Self(hasher.finish() << 2)
    }

    /// Objects and pod groups that name `id` as their owner, target or template.
    pub fn refers_to(id: &Id) -> Self {
        Self(id.hash)
    }

    /// Budgets that chose this label as the one to be found by.
    pub fn anchor(self) -> Self {
        Self(self.0 | 1)
    }

    /// Budgets that list this label at all.
    pub fn mention(self) -> Self {
        Self(self.0 | 2)
    }

    pub fn of_values(requirement: &Requirement) -> impl Iterator<Item = Self> {
        requirement.values().iter().map(|value| Self::label(&requirement.key, value))
    }

    /// Adds the labels of `owner`'s pods, with those that its controller adds.
    pub fn add_of_pods(owner: &Id, labels: &Labels, tags: &mut Tags) {
        for (key, value) in labels.iter() {
            tags.push(Self::label(key, value));
        }
        let name = owner.name.as_str();
        match owner.kind {
            Kind::StatefulSet => tags.extend([Self::pair(POD_NAME, name), Self::label(POD_INDEX, "")]),
            Kind::Job => tags.extend([Self::label(JOB_NAME, name), Self::label(LEGACY_JOB_NAME, name)]),
            _ => {}
        }
    }
}
