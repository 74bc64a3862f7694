//! Decodes the object of a review without the bulk that its kind does not need.

use serde::de::Error;

use super::{RawObject, metadata::LAST_APPLIED};
use crate::{
    model::Kind,
    skim::{
        self, Plan,
        Step::{Cut, Enter},
    },
};

const METADATA: Plan = &[("managedFields", Cut), ("annotations", Enter(&[(LAST_APPLIED, Cut)]))];
const TEMPLATE: Plan = &[("template", Enter(&[("spec", Cut)]))];

const LEANEST: Plan = &[("metadata", Enter(METADATA)), ("spec", Enter(TEMPLATE)), ("status", Cut)];
const WITH_STATUS: Plan = &[("metadata", Enter(METADATA)), ("spec", Enter(TEMPLATE))];
const WITH_HISTORY: Plan = &[("spec", Enter(TEMPLATE))];

impl RawObject {
    /// Makes the same model of a built-in or watched kind as decoding all of `json` would.
    pub fn lean(json: &[u8], kind: &Kind) -> serde_json::Result<Self> {
        let reads_status = matches!(kind, Kind::StatefulSet | Kind::Rollout | Kind::DaemonSet | Kind::Job);
        let raw = Self::without(json, if reads_status { WITH_STATUS } else { LEANEST })?;
        // Only its history tells whether a single replica was asked for, or is the default.
        if raw.replicas() == Some(1) { Self::without(json, WITH_HISTORY) } else { Ok(raw) }
    }

    #[inline(never)]
    fn without(json: &[u8], plan: Plan) -> serde_json::Result<Self> {
        serde_json::from_str(str::from_utf8(&skim::without(json, plan)).map_err(Error::custom)?)
    }
}
