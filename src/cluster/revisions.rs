//! Reads the templates of the StatefulSets whose pods would come back different, as under `OnDelete`.

use std::collections::BTreeSet;

use foldhash::HashMap;
use futures::{StreamExt, stream};

use super::{ApiError, Survey, api::escape};
use crate::{
    model::{OldPods, PodDetails, PodStatus, PodTemplate, Replacement, Text, ordinal_of, well_known::REVISION_HASH},
    objects::RawRevision,
    store::View,
};

const READS_AT_ONCE: usize = 8;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Revision {
    namespace: Text,
    name: Text,
}

struct OutdatedPod {
    name: Text,
    details: PodDetails,
    old: Revision,
    new: Revision,
    may_keep_its_revision: bool,
}

/// The revision from which its StatefulSet would make the pod again, unless a partition keeps it as it is.
fn next_revision<'a>(view: &View<'a>, pod: &PodStatus) -> Option<&'a Text> {
    let (ordinal, set) = (ordinal_of(&pod.name, &pod.owner)?, view.workload(&pod.owner)?);
    let is_kept = matches!(set.old_pods, OldPods::KeptBelow(partition) if ordinal < partition);
    set.revision.as_ref().filter(|_| !is_kept)
}

impl Survey<'_> {
    /// By namespace and pod.
    pub(super) async fn read_replacements(&self) -> HashMap<Text, HashMap<Text, Replacement>> {
        let pods = self.outdated_pods();
        let wanted: BTreeSet<&Revision> = pods.iter().flat_map(|pod| [&pod.old, &pod.new]).collect();
        let read = async |revision| (revision, self.read_template(revision).await);
        let templates: HashMap<&Revision, Option<PodTemplate>> =
            stream::iter(wanted).map(read).buffer_unordered(READS_AT_ONCE).collect().await;
        let mut replacements = HashMap::<Text, HashMap<Text, Replacement>>::default();
        for OutdatedPod { name, details, old, new, may_keep_its_revision } in &pods {
            let templates = templates[old].as_ref().zip(templates[new].as_ref());
            let is_certain =
                |(old, new): &(&PodTemplate, &PodTemplate)| !may_keep_its_revision || old.scheduling == new.scheduling;
            let revised = templates.filter(is_certain).and_then(|(old, new)| details.revised(old, new));
            let replacement = revised.map_or(Replacement::Unknown, Replacement::Revised);
            replacements.entry(old.namespace.clone()).or_default().insert(name.clone(), replacement);
        }
        replacements
    }

    fn outdated_pods(&self) -> Vec<OutdatedPod> {
        let mut outdated = Vec::new();
        for (namespace, surveyed) in &self.found.borrow().namespaces {
            let view = View::of(&surveyed.contents);
            let revision = |name: &str| Revision { namespace: namespace.clone(), name: name.into() };
            for (pod, details) in surveyed.pods.iter().zip(&surveyed.pod_details) {
                if let Some(new) = next_revision(&view, &pod.status)
                    && let Some(old) = details.labels.get(REVISION_HASH).filter(|&old| old != new)
                {
                    let (name, details) = (pod.status.name.clone(), details.clone());
                    let may_keep_its_revision = surveyed.sets_without_partition.contains(&pod.status.owner);
                    outdated.push(OutdatedPod {
                        name,
                        details,
                        old: revision(old),
                        new: revision(new),
                        may_keep_its_revision,
                    });
                }
            }
        }
        outdated
    }

    async fn read_template(&self, Revision { namespace, name }: &Revision) -> Option<PodTemplate> {
        let url = format!("/apis/apps/v1/namespaces/{}/controllerrevisions/{}", escape(namespace), escape(name));
        let found = self.api.get::<RawRevision>(&url).await;
        let template = found.and_then(|raw| raw.map(PodTemplate::try_from).transpose().map_err(ApiError::garbled));
        template.unwrap_or_else(|error| {
            self.tolerate(&format!("the new template of a StatefulSet in {namespace}"), Err(error));
            None
        })
    }
}
