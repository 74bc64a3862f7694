//! Decodes the object of a review without the bulk that its kind does not need.

use serde::de::{DeserializeOwned, Error};

use super::{RawObject, decode::has_telling_status, metadata::LAST_APPLIED};
use crate::{
    model::Kind,
    skim::{
        self, Plan,
        Step::{Cut, Enter, Pick},
    },
};

const METADATA: Plan = &[("managedFields", Cut), ("annotations", Enter(&[(LAST_APPLIED, Cut)]))];
const TEMPLATE: Plan = &[("template", Enter(&[("spec", Cut)]))];

const LEANEST: Plan = &[("metadata", Enter(METADATA)), ("spec", Enter(TEMPLATE)), ("status", Cut)];
const WITH_STATUS: Plan = &[("metadata", Enter(METADATA)), ("spec", Enter(TEMPLATE))];

impl RawObject {
    /// Makes the same model as decoding all of `json` would, of a Scale or of any kind that is not `Kind::Custom`.
    pub fn lean(json: &[u8], kind: &Kind) -> serde_json::Result<Self> {
        let kept = skim::without(json, if has_telling_status(kind) { WITH_STATUS } else { LEANEST });
        let mut raw: Self = parse(&kept)?;
        // Only its history tells whether a single replica was asked for, or is the default.
        if raw.replicas() == Some(1)
            && let Some([metadata @ [b'{', ..]]) = skim::pick(json, &[("metadata", Pick(0))])
        {
            raw.metadata = parse(metadata)?;
        }
        Ok(raw)
    }
}

/// Checking all of the text at once is quicker than checking each string.
fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_str(str::from_utf8(json).map_err(Error::custom)?)
}
