//! The scale of custom owners, found by discovery as the disruption controller finds it.

use std::{sync::Arc, time::Instant};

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

#[derive(Default)]
pub struct Scales {
    scalable: Mutex<HashMap<Kind, Resource>>,
    /// When a discovery of each kind last began. The lock makes the owners of one kind wait for one discovery.
    discoveries: Mutex<HashMap<Kind, Arc<tokio::sync::Mutex<Option<Instant>>>>>,
}

impl Scales {
    /// `None` if the owner is gone.
    ///
    /// A definition may gain or lose its scale at any time, so a discovery counts only if it began after `since`.
    pub async fn read(&self, api: &Api, namespace: &str, id: &Id, since: Instant) -> Result<Option<Stored>, ApiError> {
        let known = self.known(&id.kind);
        if let Some(resource) = &known
            && let Some(owner) = get_scale(api, resource, namespace, id).await?
        {
            return Ok(Some(owner));
        }
        match self.discover(api, &id.kind, since).await? {
            None => Ok(Some(Stored { object: Workload::opaque(id.clone(), Size::NoScale).into(), version: 0 })),
            Some(resource) if known.is_some_and(|known| known.api == resource.api) => Ok(None),
            Some(resource) => get_scale(api, &resource, namespace, id).await,
        }
    }

    fn known(&self, kind: &Kind) -> Option<Resource> {
        self.scalable.lock().get(kind).cloned()
    }

    async fn discover(&self, api: &Api, kind: &Kind, since: Instant) -> Result<Option<Resource>, ApiError> {
        let last_discovery = self.discoveries.lock().entry(kind.clone()).or_default().clone();
        let mut last_discovery = last_discovery.lock().await;
        if last_discovery.is_none_or(|began| began < since) {
            let began = Instant::now();
            match find_scale(api, kind).await? {
                Some(resource) => self.scalable.lock().insert(kind.clone(), resource),
                None => self.scalable.lock().remove(kind),
            };
            *last_discovery = Some(began);
        }
        Ok(self.known(kind))
    }

    /// The kind that a review's `resource` names, if its scale has been read.
    pub fn kind_of(&self, group: &str, plural: &str) -> Option<Kind> {
        let scalable = self.scalable.lock();
        scalable
            .iter()
            .find_map(|(kind, found)| (found.plural == plural && kind.group() == group).then(|| kind.clone()))
    }
}

async fn get_scale(api: &Api, resource: &Resource, namespace: &str, id: &Id) -> Result<Option<Stored>, ApiError> {
    let url =
        format!("{}/namespaces/{}/{}/{}/scale", resource.api, escape(namespace), resource.plural, escape(&id.name));
    Ok(api.get::<RawObject>(&url).await?.map(|scale| {
        let owner = Workload::opaque(id.clone(), Size::Replicas(scale.replicas().unwrap_or(0)));
        Stored { object: owner.into(), version: scale.metadata.version() }
    }))
}

async fn find_scale(api: &Api, kind: &Kind) -> Result<Option<Resource>, ApiError> {
    // The core group's one scalable kind is built in.
    if kind.group().is_empty() {
        return Ok(None);
    }
    let group = api.get::<APIGroup>(&format!("/apis/{}", escape(kind.group()))).await?;
    for version in group.into_iter().flat_map(|group| group.versions) {
        let path = format!("/apis/{}", version.group_version);
        let resources = api.get::<APIResourceList>(&path).await?.map(|list| list.resources).unwrap_or_default();
        let is_of_kind = |name: &str| name.eq_ignore_ascii_case(kind.name());
        let Some(main) = resources.iter().find(|found| is_of_kind(&found.kind) && !found.name.contains('/')) else {
            continue;
        };
        if resources.iter().any(|found| found.name.strip_suffix("/scale") == Some(&main.name)) {
            return Ok(Some(Resource { api: path, plural: main.name.clone() }));
        }
    }
    Ok(None)
}
