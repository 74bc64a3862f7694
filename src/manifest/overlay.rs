//! Manifests as a change to a live namespace.

use super::Content;
use crate::{
    model::{Object, Size},
    store::{Change, View},
};

/// How the manifests get to the cluster.
#[derive(Clone, Copy)]
pub enum Overlay {
    /// By a tool that is not known, so nothing is taken to be deleted.
    Files,
}

impl Overlay {
    pub fn change<'a>(self, manifests: impl Iterator<Item = &'a Content>, live: &View) -> Change {
        let mut change = Change::default();
        for manifest in manifests {
            match manifest {
                Content::Object(object) => change.write(as_applied(object, live)),
                Content::Pod(pod) if !live.has_pod(&pod.name) => change.write_pod(pod.clone()),
                Content::Pod(_) | Content::Invalid(_) => {}
            }
        }
        change
    }
}

/// An apply leaves the live count alone where the file has none.
fn as_applied(object: &Object, live: &View) -> Object {
    let live_size = live.workload(object.id()).map(|workload| workload.size);
    match (object.as_workload().filter(|workload| workload.replicas_defaulted_at.is_some()), live_size) {
        (Some(workload), Some(Size::Replicas(replicas))) => workload.scaled_to(replicas).into(),
        _ => object.clone(),
    }
}
