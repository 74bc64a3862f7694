//! One read-only pass over a cluster, for the commands that run once.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    hash::Hash,
    sync::Arc,
    time::Instant,
};

use foldhash::HashSet;
use futures::{StreamExt, future::join_all, stream};
use serde::de::DeserializeOwned;

use super::{
    Api, ApiError, Coverage, Scales, Source,
    api::escape,
    source::{ALL_PODS, Holds, NODES, Query, WEBHOOK_CONFIGURATIONS},
};
use crate::{
    lint::Mode,
    model::{Condition, Id, Kind, Labels, Node, Phase, PodDetails, Scheduling, Selector, Text},
    objects::{Metadata, OnlyMetadata, RawNode, RawObject, RawPod},
    store::{MOST_BUDGETS_OF_A_POD, Namespace, SeenPod, Stored, SurveyedNamespace, View},
};

/// Something that could not be read, and so was not checked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("did not check {what}: {why}")]
pub struct Gap {
    pub what: String,
    pub why: String,
}

impl Gap {
    pub fn is_all_pods(&self) -> bool {
        self.what == ALL_PODS.name
    }
}

#[derive(Default)]
pub struct Surveyed {
    pub namespaces: BTreeMap<Text, SurveyedNamespace>,
    pub gaps: Vec<Gap>,
    /// Those that were asked for, and that the API server says are not there.
    pub absent_namespaces: BTreeSet<Text>,
    /// From the namespaces' labels, as far as these could be read.
    pub modes: BTreeMap<Text, Mode>,
    pub coverage: Coverage,
}

pub struct Survey<'a> {
    pub(super) api: &'a Api,
    /// Is called for each object that has been read.
    progress: &'a dyn Fn(),
    pub(super) found: RefCell<Surveyed>,
    /// Set where the details of pods are kept.
    shared: RefCell<Option<SharedDetails>>,
}

#[derive(Default)]
struct SharedDetails {
    labels: HashSet<Arc<Labels>>,
    scheduling: HashSet<Arc<Scheduling>>,
}

fn share<T: Eq + Hash>(known: &mut HashSet<Arc<T>>, value: &mut Arc<T>) {
    match known.get(value) {
        Some(equal) => *value = equal.clone(),
        None => _ = known.insert(value.clone()),
    }
}

impl<'a> Survey<'a> {
    pub fn new(api: &'a Api, progress: &'a dyn Fn()) -> Self {
        Self { api, progress, found: RefCell::default(), shared: RefCell::default() }
    }

    pub fn finish(self) -> Surveyed {
        let gaps = self.take_gaps();
        Surveyed { gaps, ..self.found.into_inner() }
    }

    /// Those so far.
    pub fn take_gaps(&self) -> Vec<Gap> {
        BTreeSet::from_iter(std::mem::take(&mut self.found.borrow_mut().gaps)).into_iter().collect()
    }

    /// Of the pods that are read from now on, it also keeps what a drain forecast needs.
    pub fn keep_pod_details(&self) {
        self.shared.replace(Some(SharedDetails::default()));
    }

    pub(super) fn has_pod(&self, is_wanted: impl Fn(&PodDetails) -> bool) -> bool {
        self.found.borrow().namespaces.values().flat_map(|namespace| &namespace.pod_details).any(is_wanted)
    }

    /// Reads the labels of one namespace or of all. Not all users may, and no finding depends on them.
    pub async fn read_namespaces(&self, only: Option<&str>) {
        let note_mode = |metadata: Metadata| {
            let mode = Mode::of_namespace(&metadata.labels);
            self.found.borrow_mut().modes.extend(mode.map(|mode| (metadata.name().into(), mode)));
        };
        let Some(name) = only else {
            let each = |item: Result<OnlyMetadata, _>| item.into_iter().for_each(|found| note_mode(found.metadata));
            return drop(Source::holding(&Holds::Namespaces).list(self.api, Query::default(), each).await);
        };
        match self.api.get::<OnlyMetadata>(&format!("/api/v1/namespaces/{}", escape(name))).await {
            Ok(Some(found)) => note_mode(found.metadata),
            Ok(None) => _ = self.found.borrow_mut().absent_namespaces.insert(name.into()),
            Err(_) => {}
        }
    }

    /// Reads what an installed webhook covers, if there is one and the user may.
    pub async fn read_coverage(&self) {
        let mut installed = Vec::new();
        let each = |item: Result<_, _>| installed.extend(item.ok().as_ref().and_then(Coverage::of));
        let _ = WEBHOOK_CONFIGURATIONS.list(self.api, Query::default(), each).await;
        self.found.borrow_mut().coverage = installed.into_iter().reduce(Coverage::or).unwrap_or_default();
    }

    /// Reads budgets, pods and the wanted kinds. Only budgets are needed to go on at all.
    pub async fn read(&self, namespace: Option<&str>, wanted: impl Fn(&Kind) -> bool) -> Result<(), ApiError> {
        let query = Query { namespace, ..Query::default() };
        let (budgets, others): (Vec<_>, Vec<_>) = Source::of_objects().partition(|&(_, kind)| *kind == Kind::Budget);
        // Budgets come first, so that a pod need not keep its labels.
        for (source, kind) in budgets {
            self.list(source, query, |raw| self.add_object(raw, kind)).await?;
        }
        let others = others.into_iter().filter(|&(_, kind)| wanted(kind)).map(async |(source, kind)| {
            self.tolerate(source.name, self.list(source, query, |raw| self.add_object(raw, kind)).await);
        });
        let pods = async { self.tolerate(ALL_PODS.name, self.list(&ALL_PODS, query, |raw| self.add_pod(raw)).await) };
        futures::join!(join_all(others), pods);
        Ok(())
    }

    pub async fn nodes(&self, labels: &str) -> Result<Vec<Node>, ApiError> {
        let mut nodes = Vec::new();
        let add = |node: RawNode| {
            nodes.push(node.try_into()?);
            Ok(())
        };
        self.list(&NODES, Query { labels, ..Query::default() }, add).await?;
        Ok(nodes)
    }

    /// Reads the scale of every custom owner of a pod.
    pub async fn read_all_scales(&self) {
        self.read_scales(|contents| contents.pod_owners().cloned().collect()).await;
    }

    /// The same, of those whose pods a budget selects.
    pub async fn read_selected_scales(&self) {
        self.read_scales(|contents| {
            let view = View::of(contents);
            let selectors: BTreeSet<&Selector> = contents.budgets().filter_map(|own| own.selector.as_ref()).collect();
            selectors.into_iter().flat_map(|own| view.select(own)).map(|pods| pods.owner.id.clone()).collect()
        })
        .await;
    }

    async fn read_scales(&self, owners_in: impl Fn(&Namespace) -> BTreeSet<Id>) {
        let mut owners = Vec::new();
        for (name, SurveyedNamespace { contents, .. }) in &self.found.borrow().namespaces {
            if contents.pod_owners().any(|id| id.kind.is_custom()) {
                let custom = owners_in(contents).into_iter().filter(|id| id.kind.is_custom());
                owners.extend(custom.map(|id| (name.clone(), id)));
            }
        }
        let (scales, began) = (Scales::default(), Instant::now());
        let read = async |(namespace, id): (Text, Id)| match scales.read(self.api, &namespace, &id, began).await {
            Ok(Some(owner)) => self.within(&namespace, |found| found.contents.insert(owner.object, owner.version)),
            outcome => self.tolerate(&format!("the scale of {id} in {namespace}"), outcome.map(drop)),
        };
        stream::iter(owners).for_each_concurrent(8, read).await;
    }

    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        source: &Source,
        query: Query<'_>,
        mut each: impl FnMut(T) -> Result<(), String>,
    ) -> Result<(), ApiError> {
        let each = |item: Result<T, String>| {
            (self.progress)();
            if let Err(why) = item.and_then(&mut each) {
                self.found.borrow_mut().gaps.push(Gap { what: format!("one of the {}", source.name), why });
            }
        };
        source.list(self.api, query, each).await.map(drop)
    }

    pub(super) fn tolerate(&self, what: &str, outcome: Result<(), ApiError>) {
        self.found
            .borrow_mut()
            .gaps
            .extend(outcome.err().map(|error| Gap { what: what.into(), why: error.to_string() }));
    }

    fn within(&self, namespace: &str, change: impl FnOnce(&mut SurveyedNamespace)) {
        change(self.found.borrow_mut().namespaces.entry(namespace.into()).or_default());
    }

    fn add_object(&self, raw: RawObject, kind: &Kind) -> Result<(), String> {
        let namespace = Text::new(raw.metadata.namespace().unwrap_or_default());
        let status = (*kind == Kind::Budget).then(|| (raw.metadata.name().into(), raw.budget_status()));
        let (template_node, is_ordered) = (raw.template_node().cloned(), raw.starts_pods_in_order());
        let has_no_partition = raw.rolls_without_a_partition();
        let creation_failure = raw.creation_failure();
        if let Some(Stored { object, version }) = raw.into_stored(kind)? {
            self.within(&namespace, |found| {
                found.template_nodes.extend(template_node.map(|node| (object.id().clone(), node)));
                found.ordered_sets.extend(is_ordered.then(|| object.id().clone()));
                found.sets_without_partition.extend(has_no_partition.then(|| object.id().clone()));
                found.creation_failures.extend(creation_failure.map(|message| (object.id().clone(), message)));
                found.budget_status.extend(status);
                found.contents.insert(object, version);
            });
        }
        Ok(())
    }

    fn add_pod(&self, raw: RawPod) -> Result<(), String> {
        let (namespace, status) = (Text::new(raw.metadata.namespace().unwrap_or_default()), raw.status());
        let mut details = None;
        if let Some(shared) = &mut *self.shared.borrow_mut() {
            let own = details.insert(raw.details()?);
            share(&mut shared.labels, &mut own.labels);
            share(&mut shared.scheduling, &mut own.scheduling);
        }
        self.within(&namespace, |found| {
            found.pod_details.extend(details);
            let budgets = View::of(&found.contents).budgets_of_pod(&raw.metadata.labels, MOST_BUDGETS_OF_A_POD);
            let budgets = budgets.into_iter().map(|id| id.name.clone()).collect();
            let phase = if status.condition == Condition::Finished { Phase::Finished } else { Phase::Active };
            if let Some(pod) = raw.metadata.into_pod(phase) {
                found.contents.insert_pod(pod);
            }
            found.pods.push(SeenPod { status, budgets });
        });
        Ok(())
    }
}
