//! A namespace's objects by label, and changes laid over them.

mod change;
mod namespace;
mod search;
mod survey;
mod table;
mod tag;
mod view;
mod workloads;

pub use change::Change;
pub use namespace::{Namespace, Stored};
pub use survey::{Infrastructure, MOST_BUDGETS_OF_A_POD, SeenPod, Storage, SurveyedNamespace};
pub use view::View;
