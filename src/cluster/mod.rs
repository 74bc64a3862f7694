//! Everything that is read from an API server: watches, the index, live reads and one-off surveys.

mod access;
mod api;
mod coverage;
mod feed;
mod index;
mod infrastructure;
mod items;
mod kubeconfig;
mod live;
mod needs;
mod probe;
mod revisions;
mod rounds;
mod scale;
mod source;
mod survey;

pub use access::Access;
pub use api::{Api, ApiError, escape};
pub use coverage::Coverage;
pub use feed::{run_feeds, watch};
pub use index::{Health, Index, Indexed};
pub use kubeconfig::Overrides;
pub use live::LiveReader;
pub use needs::{LiveReads, LiveState, Needs};
pub use scale::Scales;
pub use source::{METADATA_LIST, Source};
pub use survey::{Gap, Survey, Surveyed};
