//! One read-only pass over a cluster, for the commands that run once.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use foldhash::HashMap;
use futures::{StreamExt, future::join_all, stream};
use serde::de::{DeserializeOwned, IgnoredAny};
use smallvec::SmallVec;

use super::{
    Api, ApiError, Scales, Source,
    api::escape,
    source::{NODES, Query, WHOLE_PODS},
};
use crate::{
    model::{BudgetStatus, Condition, Id, Kind, Namespace, NodeStatus, PodStatus, Scene, Text, View},
    objects::{RawNode, RawObject, RawPod},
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
        self.what == WHOLE_PODS.name
    }
}

pub struct SeenPod {
    pub status: PodStatus,
    /// The names of the budgets that select it.
    pub budgets: SmallVec<[Text; 1]>,
}

#[derive(Default)]
pub struct SurveyedNamespace {
    pub contents: Namespace,
    pub budget_status: HashMap<Text, BudgetStatus>,
    pub pods: Vec<SeenPod>,
}

pub struct Survey<'a> {
    api: &'a Api,
    /// Is called for each object that has been read.
    progress: &'a dyn Fn(),
    namespaces: RefCell<BTreeMap<Text, SurveyedNamespace>>,
    gaps: RefCell<BTreeSet<Gap>>,
}

impl<'a> Survey<'a> {
    pub fn new(api: &'a Api, progress: &'a dyn Fn()) -> Self {
        Self { api, progress, namespaces: RefCell::default(), gaps: RefCell::default() }
    }

    pub fn finish(self) -> (BTreeMap<Text, SurveyedNamespace>, Vec<Gap>) {
        (self.namespaces.into_inner(), self.gaps.into_inner().into_iter().collect())
    }

    /// Whether the API server says that there is no such namespace. Not all users may ask.
    pub async fn lacks_namespace(&self, name: &str) -> bool {
        matches!(self.api.get::<IgnoredAny>(&format!("/api/v1/namespaces/{}", escape(name))).await, Ok(None))
    }

    /// Reads budgets, pods and the wanted kinds. Only budgets are needed to go on at all.
    pub async fn read(&self, namespace: Option<&str>, wanted: impl Fn(&Kind) -> bool) -> Result<(), ApiError> {
        let query = Query { namespace, ..Query::default() };
        let (budgets, others): (Vec<_>, Vec<_>) = Source::of_objects().partition(|found| *found.1 == Kind::Budget);
        // Budgets come first, so that a pod need not keep its labels.
        for (source, kind) in budgets {
            self.list(source, query, |raw| self.add_object(raw, kind)).await?;
        }
        let others = others.into_iter().filter(|found| wanted(found.1)).map(async |(source, kind)| {
            self.tolerate(source.name, self.list(source, query, |raw| self.add_object(raw, kind)).await);
        });
        let pods =
            async { self.tolerate(WHOLE_PODS.name, self.list(&WHOLE_PODS, query, |raw| self.add_pod(raw)).await) };
        futures::join!(join_all(others), pods);
        Ok(())
    }

    pub async fn nodes(&self, labels: &str) -> Result<Vec<NodeStatus>, ApiError> {
        let mut nodes = Vec::new();
        let add = |node: RawNode| {
            nodes.push(node.into());
            Ok(())
        };
        self.list(&NODES, Query { labels, ..Query::default() }, add).await?;
        Ok(nodes)
    }

    /// Reads the scale of the custom owners whose pods a budget selects, or of all of them.
    pub async fn read_scales(&self, all: bool) {
        let mut owners = BTreeSet::new();
        for (name, SurveyedNamespace { contents, .. }) in self.namespaces.borrow().iter() {
            let mut custom: BTreeSet<&Id> = contents.pod_owners().filter(|id| id.kind.is_custom()).collect();
            let view = View::of(contents);
            if !all && !custom.is_empty() {
                let owners = |budget| Scene::new(&view, budget).custom_owners().collect::<Vec<_>>();
                custom = contents.budgets().flat_map(owners).collect();
            }
            owners.extend(custom.into_iter().map(|id| (name.clone(), id.clone())));
        }
        let scales = Scales::default();
        let read = async |(namespace, id): (Text, Id)| {
            let outcome = scales.read(self.api, &namespace, &id).await.map(|owner| {
                owner.map(|(workload, version)| {
                    self.within(&namespace, |found| found.contents.insert(workload.into(), version))
                })
            });
            self.tolerate(&format!("the scale of {id} in {namespace}"), outcome.map(drop));
        };
        stream::iter(owners).for_each_concurrent(8, read).await;
    }

    async fn list<T: DeserializeOwned>(
        &self,
        source: &Source,
        query: Query<'_>,
        mut each: impl FnMut(T) -> Result<(), String>,
    ) -> Result<(), ApiError> {
        let each = |item: Result<T, String>| {
            (self.progress)();
            if let Err(why) = item.and_then(&mut each) {
                self.gaps.borrow_mut().insert(Gap { what: format!("one of the {}", source.name), why });
            }
        };
        source.list(self.api, query, each).await.map(drop)
    }

    fn tolerate(&self, what: &str, outcome: Result<(), ApiError>) {
        self.gaps.borrow_mut().extend(outcome.err().map(|error| Gap { what: what.into(), why: error.to_string() }));
    }

    fn within(&self, namespace: &str, change: impl FnOnce(&mut SurveyedNamespace)) {
        change(self.namespaces.borrow_mut().entry(namespace.into()).or_default());
    }

    fn add_object(&self, raw: RawObject, kind: &Kind) -> Result<(), String> {
        let namespace = Text::new(raw.metadata.namespace().unwrap_or_default());
        let status = (*kind == Kind::Budget).then(|| (raw.metadata.name().into(), raw.budget_status()));
        if let Some((object, version)) = raw.into_versioned(kind)? {
            self.within(&namespace, |found| {
                found.budget_status.extend(status);
                found.contents.insert(object, version);
            });
        }
        Ok(())
    }

    fn add_pod(&self, raw: RawPod) -> Result<(), String> {
        let (namespace, status) = (Text::new(raw.metadata.namespace().unwrap_or_default()), raw.status());
        self.within(&namespace, |found| {
            let budgets = View::of(&found.contents)
                .budgets_of_pod(&raw.metadata.labels)
                .map(|budget| budget.id.name.clone())
                .collect();
            if let Some(pod) = raw.metadata.into_pod(status.condition == Condition::Finished) {
                found.contents.insert_pod(pod);
            }
            found.pods.push(SeenPod { status, budgets });
        });
        Ok(())
    }
}
