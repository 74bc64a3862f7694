//! Consistent reads of one namespace, for the verdicts that the index must not decide alone.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use foldhash::HashMap;
use futures::future::try_join_all;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::{
    Api, ApiError, Index, Scales, Source,
    api::escape,
    source::{Holds, Query},
};
use crate::{
    lint::Mode,
    model::{Id, Kind, Labels, Selector, Text},
    objects::{OnlyMetadata, OnlyName, RawObject},
    store::{Namespace, Stored, View},
};

const MOST_REQUESTS_AT_ONCE: usize = 16;
/// From this many objects of a kind, comparing their versions costs less than listing them whole.
const MANY: usize = 50;
const MOST_FETCHED_SINGLY: usize = 20;
const PAGE: u32 = 2000;

pub struct Snapshot {
    /// Without pods, and without the ReplicaSets of Deployments.
    pub contents: Namespace,
    pub mode: Option<Mode>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Consistency {
    /// From the API server's own cache. Where etcd serves the list, the other reads every pod of the namespace.
    Cached,
    Latest,
}

/// A namespace's last read, and when it began.
type Round = tokio::sync::Mutex<Option<(Instant, Result<Arc<Snapshot>, ApiError>)>>;
type Versioned = Vec<Stored>;

pub struct LiveReader {
    api: Api,
    index: Arc<Index>,
    pub scales: Arc<Scales>,
    rounds: Mutex<HashMap<Text, Weak<Round>>>,
    permits: Semaphore,
    requests: AtomicU64,
}

impl LiveReader {
    pub fn new(api: Api, index: Arc<Index>, scales: Arc<Scales>) -> Self {
        Self {
            api,
            index,
            scales,
            rounds: Mutex::default(),
            permits: Semaphore::new(MOST_REQUESTS_AT_ONCE),
            requests: AtomicU64::new(0),
        }
    }

    /// How many reads of a list or an object it has made.
    pub fn requests(&self) -> u64 {
        self.requests.load(Ordering::Relaxed)
    }

    /// Callers that wait together share one read, which begins after the last of them has asked.
    pub async fn snapshot(&self, namespace: &str) -> Result<Arc<Snapshot>, ApiError> {
        let asked = Instant::now();
        let round = {
            let mut rounds = self.rounds.lock();
            rounds.retain(|_, round| round.strong_count() > 0);
            let round = rounds.get(namespace).and_then(Weak::upgrade).unwrap_or_default();
            rounds.insert(namespace.into(), Arc::downgrade(&round));
            round
        };
        let mut last = round.lock().await;
        if let Some((_, outcome)) = last.as_ref().filter(|(began, _)| *began >= asked) {
            return outcome.clone();
        }
        let began = Instant::now();
        last.insert((began, self.read_namespace(namespace).await.map(Arc::new))).1.clone()
    }

    pub async fn mode(&self, namespace: &str) -> Result<Option<Mode>, ApiError> {
        let found =
            self.limited(self.api.get::<OnlyMetadata>(&format!("/api/v1/namespaces/{}", escape(namespace)))).await?;
        Ok(found.and_then(|found| Mode::of_labels(&found.metadata.labels)))
    }

    async fn limited<T>(&self, request: impl Future<Output = T>) -> T {
        let _permit = self.permits.acquire().await;
        self.requests.fetch_add(1, Ordering::Relaxed);
        request.await
    }

    async fn read_namespace(&self, namespace: &str) -> Result<Snapshot, ApiError> {
        let kinds = try_join_all(Source::of_objects().map(|(source, kind)| self.read_kind(namespace, source, kind)));
        let (kinds, mode) = futures::try_join!(kinds, self.mode(namespace))?;
        let mut contents = Namespace::default();
        kinds.into_iter().flatten().for_each(|found| contents.insert(found.object, found.version));
        Ok(Snapshot { contents, mode })
    }

    async fn read_kind(&self, namespace: &str, source: &Source, kind: &Kind) -> Result<Versioned, ApiError> {
        let mut query = Query { namespace: Some(namespace), page: Some(PAGE), ..Query::default() };
        if *kind == Kind::ReplicaSet {
            // Most ReplicaSets are a Deployment's, and most namespaces have no other.
            query.labels = "!pod-template-hash";
            if self.list_objects(source, kind, Query { cached: true, ..query }).await?.is_empty() {
                return Ok(Vec::new());
            }
        } else if let Some(objects) = self.verify_indexed(namespace, source, kind, query).await? {
            return Ok(objects);
        }
        self.list_objects(source, kind, query).await
    }

    /// Lists only versions, and fetches the objects whose version the index lacks.
    async fn verify_indexed(
        &self,
        namespace: &str,
        source: &Source,
        kind: &Kind,
        query: Query<'_>,
    ) -> Result<Option<Versioned>, ApiError> {
        let has_many =
            |contents: &Namespace| contents.objects().filter(|object| object.id().kind == *kind).nth(MANY).is_some();
        if !self.index.read(namespace, |indexed| has_many(&indexed.contents)) {
            return Ok(None);
        }
        let (mut objects, mut changed) = (Vec::new(), Vec::new());
        let compare = |OnlyName { metadata }| {
            let id = Id::new(kind.clone(), &metadata.name);
            match self.indexed(namespace, &id).filter(|found| Ok(found.version) == metadata.resource_version.parse()) {
                Some(current) => objects.push(current),
                None => changed.push(id),
            }
            Ok(())
        };
        self.list(source, Query { metadata_only: true, ..query }, compare).await?;
        if changed.len() > MOST_FETCHED_SINGLY {
            return Ok(None);
        }
        objects.extend(try_join_all(changed.iter().map(|id| self.fetch(namespace, id))).await?.into_iter().flatten());
        Ok(Some(objects))
    }

    fn indexed(&self, namespace: &str, id: &Id) -> Option<Stored> {
        self.index.read(namespace, |indexed| indexed.contents.get(id).cloned())
    }

    async fn fetch(&self, namespace: &str, id: &Id) -> Result<Option<Stored>, ApiError> {
        let Some(source) = Source::of_kind(&id.kind) else {
            return self.limited(self.scales.read(&self.api, namespace, id)).await;
        };
        let raw = self.limited(self.api.get(&format!("{}/{}", source.path(Some(namespace)), escape(&id.name)))).await?;
        raw.map_or(Ok(None), |raw: RawObject| raw.into_stored(&id.kind)).map_err(ApiError::garbled)
    }

    /// Fails on an object that cannot be decoded, since that one might have changed the verdict.
    async fn list<T: DeserializeOwned>(
        &self,
        source: &Source,
        query: Query<'_>,
        mut each: impl FnMut(T) -> Result<(), String>,
    ) -> Result<(), ApiError> {
        let mut flaw = None;
        self.limited(source.list(&self.api, query, |item| flaw = flaw.take().or(item.and_then(&mut each).err())))
            .await?;
        flaw.map_or(Ok(()), |flaw| Err(ApiError::garbled(format!("{} {flaw}", source.plural))))
    }

    async fn list_objects(&self, source: &Source, kind: &Kind, query: Query<'_>) -> Result<Versioned, ApiError> {
        let mut objects = Vec::new();
        self.list(source, query, |raw: RawObject| raw.into_stored(kind).map(|object| objects.extend(object))).await?;
        Ok(objects)
    }

    /// A layer over the snapshot, with the pods that the selectors take and those pods' owners.
    pub async fn pods(
        &self,
        namespace: &str,
        snapshot: &Snapshot,
        selectors: &[Selector],
        consistency: Consistency,
    ) -> Result<Namespace, ApiError> {
        let mut layer = Namespace::default();
        self.add_pods(namespace, snapshot, selectors, consistency, &mut layer).await?;
        // Where a label of live pods decides, the workload's unselected pods count as well.
        let view = View::of(&snapshot.contents).with_newer(&layer);
        let mut siblings = BTreeSet::new();
        for selector in selectors {
            let templates =
                view.candidates(selector).into_iter().filter_map(|id| view.workload_pods(id)).filter_map(|unit| {
                    let decides =
                        |template: &&Labels| selector.requirements().iter().any(|own| template.get(&own.key).is_none());
                    unit.template.filter(decides).filter(|_| unit.matching(&[selector]).matches_any)
                });
            siblings.extend(templates.map(Selector::of_labels));
        }
        let siblings =
            if siblings.len() > MOST_FETCHED_SINGLY { vec![Selector::default()] } else { Vec::from_iter(siblings) };
        self.add_pods(namespace, snapshot, &siblings, consistency, &mut layer).await?;
        Ok(layer)
    }

    async fn add_pods(
        &self,
        namespace: &str,
        snapshot: &Snapshot,
        selectors: &[Selector],
        consistency: Consistency,
        layer: &mut Namespace,
    ) -> Result<(), ApiError> {
        let filling = Mutex::new(&mut *layer);
        let list_half = async |selector: &Selector, source: &Source, finished| {
            let (labels, cached) = (&selector.to_string(), consistency == Consistency::Cached);
            let query = Query { namespace: Some(namespace), labels, cached, page: Some(PAGE), ..Query::default() };
            let add = |found: OnlyMetadata| {
                found.metadata.into_pod(finished).into_iter().for_each(|pod| filling.lock().insert_pod(pod));
                Ok(())
            };
            self.list(source, query, add).await
        };
        let mut lists = Vec::new();
        for source in Source::watched() {
            if let Holds::Pods(finished) = source.holds {
                selectors.iter().for_each(|selector| lists.push(list_half(selector, source, finished)));
            }
        }
        try_join_all(lists).await?;

        let unread = |id: &&Id| {
            (id.kind == Kind::ReplicaSet || id.kind.is_custom())
                && snapshot.contents.get(id).or(layer.get(id)).is_none()
        };
        let owners: BTreeSet<Id> = layer.pod_owners().filter(unread).cloned().collect();
        let mut fetches = Vec::new();
        for id in &owners {
            // All that counts of a Deployment's ReplicaSet is its labels and its owner, which stay.
            match self
                .indexed(namespace, id)
                .filter(|found| found.object.as_workload().is_some_and(|set| set.parent().is_some()))
            {
                Some(found) => layer.insert(found.object, found.version),
                None => fetches.push(self.fetch(namespace, id)),
            }
        }
        try_join_all(fetches).await?.into_iter().flatten().for_each(|found| layer.insert(found.object, found.version));
        Ok(())
    }
}
