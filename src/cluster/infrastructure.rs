//! What only a drain forecast reads: volumes, and what else bears on where a pod can go.

use foldhash::HashMap;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{
    Source, Survey,
    source::{CLAIMS, CSI_NODES, Holds, Query, VOLUMES},
};
use crate::{
    model::{Kind, Labels, Node, Text},
    objects::{OnlyMetadata, RawClaim, RawCsiNode, RawObject, RawVolume},
    store::{Infrastructure, Namespace, Storage},
};

const AUTOSCALER_STATUS: &str = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status";

impl Survey<'_> {
    /// After the pods. It reads only what some pod calls for, and notes a gap for each part that it may not.
    pub async fn read_infrastructure(&self, nodes: Vec<Node>) -> Infrastructure {
        let has_claims = self.has_pod(|pod| !pod.claims.is_empty());
        let selects_namespaces = self.has_pod(|pod| {
            let terms = pod.scheduling.pod_affinity.iter().chain(&pod.scheduling.pod_anti_affinity);
            terms.filter_map(|term| term.pods.namespace_selector.as_ref()).any(|own| !own.requirements().is_empty())
        });
        let (storage, namespace_labels, autoscalers, has_autoscaler_status, replacements, ()) = futures::join!(
            async { if has_claims { self.read_storage().await } else { Some(Storage::default()) } },
            async { if selects_namespaces { self.read_namespace_labels().await } else { None } },
            self.read_autoscalers(),
            self.has_autoscaler_status(),
            self.read_replacements(),
            self.read_selected_scales(),
        );
        Infrastructure { nodes, storage, namespace_labels, autoscalers, has_autoscaler_status, replacements }
    }

    /// `None` where they cannot be listed.
    async fn read_all<T: DeserializeOwned>(&self, source: &Source, mut each: impl FnMut(T)) -> Option<()> {
        let add = |item| {
            each(item);
            Ok(())
        };
        let outcome = self.list(source, Query::default(), add).await;
        let was_read = outcome.is_ok();
        self.tolerate(source.name, outcome);
        was_read.then_some(())
    }

    async fn read_storage(&self) -> Option<Storage> {
        let mut storage = Storage::default();
        let Storage { bindings, volumes, limits } = &mut storage;
        let (claims, volumes, limits) = futures::join!(
            self.read_all(&CLAIMS, |RawClaim { metadata, spec }| {
                let namespace = bindings.entry(metadata.namespace().unwrap_or_default().into()).or_default();
                namespace.extend(spec.volume_name.map(|volume| (metadata.name().into(), volume)));
            }),
            self.read_all(&VOLUMES, |raw: RawVolume| _ = volumes.insert(raw.metadata.name().into(), raw.into())),
            self.read_all(&CSI_NODES, |raw: RawCsiNode| _ = limits.insert(raw.metadata.name().into(), raw.limits())),
        );
        claims.and(volumes).and(limits).and(Some(storage))
    }

    async fn read_namespace_labels(&self) -> Option<HashMap<Text, Labels>> {
        let mut labels = HashMap::default();
        let add = |OnlyMetadata { metadata }| _ = labels.insert(Text::new(metadata.name()), metadata.labels);
        self.read_all(Source::holding(&Holds::Namespaces), add).await.and(Some(labels))
    }

    async fn read_autoscalers(&self) -> HashMap<Text, Namespace> {
        let mut found = HashMap::<Text, Namespace>::default();
        for (source, kind) in Source::of_objects().filter(|(_, kind)| matches!(kind, Kind::Hpa | Kind::ScaledObject)) {
            let add = |raw: RawObject| {
                let namespace = found.entry(raw.metadata.namespace().unwrap_or_default().into()).or_default();
                raw.into_object(kind.clone()).into_iter().flatten().for_each(|object| namespace.insert(object, 0));
            };
            self.read_all(source, add).await;
        }
        found
    }

    async fn has_autoscaler_status(&self) -> bool {
        let outcome = self.api.get::<IgnoredAny>(AUTOSCALER_STATUS).await;
        let is_there = matches!(outcome, Ok(Some(_)));
        self.tolerate("whether Cluster Autoscaler runs", outcome.map(drop));
        is_there
    }
}
