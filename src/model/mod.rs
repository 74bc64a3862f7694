//! Selectors, workloads and the disruption controller's arithmetic.

mod autoscaler;
mod budget;
mod counts;
mod id;
mod labels;
mod node;
mod object;
mod origin;
mod pod;
mod revision;
mod scheduling;
mod selector;
mod status;
mod workload;
mod workload_pods;

pub use autoscaler::{Autoscaler, Pause};
pub use budget::{Amount, Budget, Threshold, UnhealthyPolicy};
pub use counts::{DisruptionCounts, PodTotals, Shortage};
pub use id::{Id, Kind};
pub use labels::{Labels, well_known};
pub use node::{Node, Readiness, Volume};
pub use object::Object;
pub use origin::{Mark, Origin, Program, mark};
pub use pod::{Phase, Pod, PodGroup, PodGroupKey, ordinal_of};
pub use revision::{PodTemplate, Replacement};
pub use scheduling::{
    HostPort, NodeAffinity, NodeRequirement, NodeSelector, PodSelector, PodTerm, Quantities, Scheduling,
    SpreadConstraint, Taint, Toleration,
};
pub use selector::{Operator, Requirement, Selector};
pub use status::{BudgetState, BudgetStatus, Condition, Deletion, Drainable, PodDetails, PodStatus, Spent};
pub use workload::{Hook, OldPods, ReplicasSource, Size, Template, Workload};
pub use workload_pods::{LivePods, PodMatch, Role, SelectedPods, WorkloadPods};

/// Names and label values are short, so most need no allocation.
pub type Text = compact_str::CompactString;

/// A hash that every replica computes alike.
pub fn stable_hash(value: impl std::hash::Hash) -> u64 {
    use std::hash::BuildHasher;
    foldhash::quality::FixedState::default().hash_one(value)
}

/// Sixteen hex digits that stay the same in every release, for names that are stored.
pub fn lasting_hash(text: &str) -> String {
    use aws_lc_rs::digest::{SHA256, digest};
    digest(&SHA256, text.as_bytes()).as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
