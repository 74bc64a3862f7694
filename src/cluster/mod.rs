//! Everything that is read from an API server: watches, the index, live reads and one-off surveys.

mod api;
mod feed;
mod index;
mod items;
mod live;
mod scale;
mod source;
mod survey;

pub use api::{Access, Api, ApiError};
pub use feed::{Event, run_feeds, watch};
pub use index::{Health, Index};
pub use live::{Consistency, LiveReader, Snapshot};
pub use scale::Scales;
pub use source::Source;
pub use survey::{Gap, SeenPod, Survey, SurveyedNamespace};
