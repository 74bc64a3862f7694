//! The scale of custom owners, found by discovery as the disruption controller finds it.

use foldhash::HashMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use parking_lot::Mutex;

use super::{Api, ApiError, api::escape};
use crate::{
    model::{Id, Kind, Size, Workload},
    objects::RawObject,
    store::Stored,
};

#[derive(Clone)]
struct Resource {
    api: String,
    plural: String,
}

/// Remembers only the kinds that have a scale, since a definition may gain one at any time.
#[derive(Default)]
pub struct Scales(Mutex<HashMap<Kind, Resource>>);

impl Scales {
    /// `None` if the owner is gone.
    pub async fn read(&self, api: &Api, namespace: &str, id: &Id) -> Result<Option<Stored>, ApiError> {
        let known = self.0.lock().get(&id.kind).cloned();
        let Some(resource) = (if known.is_some() { known } else { discover(api, &id.kind).await? }) else {
            return Ok(Some(Stored { object: Workload::opaque(id.clone(), Size::NoScale).into(), version: 0 }));
        };
        let url =
            format!("{}/namespaces/{}/{}/{}/scale", resource.api, escape(namespace), resource.plural, escape(&id.name));
        let Some(scale) = api.get::<RawObject>(&url).await? else {
            self.0.lock().remove(&id.kind);
            return Ok(None);
        };
        self.0.lock().insert(id.kind.clone(), resource);
        let owner = Workload::opaque(id.clone(), Size::Replicas(scale.replicas().unwrap_or(0)));
        Ok(Some(Stored { object: owner.into(), version: scale.metadata.version() }))
    }

    /// The kind that a review's `resource` names, if its scale has been read.
    pub fn kind_of(&self, group: &str, plural: &str) -> Option<Kind> {
        let kinds = self.0.lock();
        kinds
            .iter()
            .find(|(kind, resource)| resource.plural == plural && kind.group() == group)
            .map(|(kind, _)| kind.clone())
    }
}

async fn discover(api: &Api, kind: &Kind) -> Result<Option<Resource>, ApiError> {
    let (group, name) = (kind.group(), kind.name());
    // The core group's one scalable kind is built in.
    if group.is_empty() {
        return Ok(None);
    }
    let versions = api.get::<APIGroup>(&format!("/apis/{}", escape(group))).await?.map(|group| group.versions);
    for version in versions.into_iter().flatten() {
        let path = format!("/apis/{}", version.group_version);
        let resources = api.get::<APIResourceList>(&path).await?.map(|list| list.resources).unwrap_or_default();
        let Some(main) = resources.iter().find(|found| found.kind == name && !found.name.contains('/')) else {
            continue;
        };
        if resources.iter().any(|found| found.name.strip_suffix("/scale") == Some(&main.name)) {
            return Ok(Some(Resource { api: path, plural: main.name.clone() }));
        }
    }
    Ok(None)
}
