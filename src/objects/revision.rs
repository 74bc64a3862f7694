//! A StatefulSet's ControllerRevision, which holds one of its pod templates.

use serde::Deserialize;

use super::{Metadata, scheduling::PodSpec};
use crate::model::PodTemplate;

#[derive(Deserialize)]
pub struct RawRevision {
    metadata: Metadata,
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    template: Template,
}

#[derive(Deserialize)]
struct Template {
    #[serde(default)]
    metadata: Metadata,
    spec: PodSpec,
}

impl TryFrom<RawRevision> for PodTemplate {
    type Error = String;

    fn try_from(RawRevision { mut metadata, data }: RawRevision) -> Result<Self, String> {
        // The template names no namespace, and its terms need one.
        metadata.labels = data.spec.template.metadata.labels;
        let scheduling = data.spec.template.spec.scheduling(&metadata)?;
        Ok(Self { labels: metadata.labels, scheduling })
    }
}
