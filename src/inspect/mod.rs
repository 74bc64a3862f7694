//! Runs the engine over a whole release or a whole cluster, and gathers a report.

mod audit;
mod locate;
mod release;
mod worlds;

pub use audit::audit;
pub use release::{Live, check};

use crate::{cluster::Gap, manifest::Remark};

impl From<Gap> for Remark {
    fn from(gap: Gap) -> Self {
        Self::new(gap.to_string())
    }
}
