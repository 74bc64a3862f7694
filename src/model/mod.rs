//! Selectors, pod groups and the disruption controller's arithmetic.
//!
//! Nothing here knows a client, a runtime, a file or a clock.
//!
//! A review runs once through code that is no longer cached, so its cost follows the size of that code. That is why
//! lookups are `#[inline(never)]`, and why small vectors are filled with `push` rather than a copy of `collect` each.

mod budget;
mod id;
mod labels;
mod namespace;
mod object;
mod room;
mod scene;
mod search;
mod selector;
mod status;
mod table;
mod tag;
mod unit;
mod view;

pub use budget::{Amount, Budget, Threshold, UnhealthyPolicy};
pub use id::{Id, Kind};
pub use labels::{JOB_NAME, Labels, POD_INDEX, POD_NAME};
pub use namespace::Namespace;
pub use object::{Autoscaler, Hook, Object, Pod, ReleaseMarks, Size, Template, Workload};
pub use room::{Room, Shortage};
pub use scene::{Meeting, Rival, Scene, Share};
pub use search::put_in_order;
pub use selector::{Operator, Requirement, Selector};
pub use status::{BudgetStatus, Condition, NodeStatus, Placement, PodStatus, Taint};
pub use unit::{Role, Unit};
pub use view::View;

/// Names and label values are short, so most need no allocation.
pub type Text = compact_str::CompactString;

/// A hash that every replica computes alike.
pub fn stable_hash(value: impl std::hash::Hash) -> u64 {
    use std::hash::BuildHasher;
    foldhash::quality::FixedState::default().hash_one(value)
}
