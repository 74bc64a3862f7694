//! The pods that one selector takes, summed and sorted once for every budget that has this selector.

use std::cell::OnceCell;

use smallvec::SmallVec;

use crate::model::{DisruptionCounts, Id, Kind, PodTotals, Role, SelectedPods};

/// The labels by which one application is told from another.
const IDENTITY: [&str; 5] = ["app.kubernetes.io/name", "app", "k8s-app", "app.kubernetes.io/component", "component"];

type Positions = SmallVec<[usize; 2]>;

/// Some of a selection's workloads. Counting them takes no time.
#[derive(Clone)]
pub struct Subset<'a> {
    workloads: &'a [SelectedPods<'a>],
    positions: std::slice::Iter<'a, usize>,
}

impl<'a> Iterator for Subset<'a> {
    type Item = &'a SelectedPods<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        self.positions.next().map(|&position| &self.workloads[position])
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.positions.size_hint()
    }
}

impl ExactSizeIterator for Subset<'_> {}

#[derive(Default)]
pub struct Selection<'a> {
    /// In the order of their ids.
    pub workloads: Vec<SelectedPods<'a>>,
    pub totals: PodTotals,
    running: Positions,
    lasting: Positions,
    scaled: Positions,
    autoscaled: Positions,
    partial: Positions,
    without_scale: Positions,
    custom: Positions,
    awaiting_adoption: Positions,
    awaiting_autoscaler: Positions,
    smallest_quorum: OnceCell<Option<usize>>,
    mix: OnceCell<Option<MixPositions>>,
    common_labels: OnceCell<Vec<String>>,
}

#[derive(Clone, Copy)]
struct MixPositions {
    smallest: usize,
    other: usize,
    key: &'static str,
}

/// The smallest of the workloads that have a scale, one that is unrelated to it, and a label that tells them apart.
pub struct Mix<'a> {
    pub smallest: &'a SelectedPods<'a>,
    pub other: &'a SelectedPods<'a>,
    pub key: &'static str,
}

impl<'a> Selection<'a> {
    pub fn new(workloads: Vec<SelectedPods<'a>>) -> Self {
        let those = |is_wanted: fn(&SelectedPods) -> bool| -> Positions {
            (0..workloads.len()).filter(|&position| is_wanted(&workloads[position])).collect()
        };
        Self {
            totals: PodTotals::of(&workloads),
            running: those(|pods| pods.count() > 0),
            lasting: those(|pods| pods.count() > 0 && pods.owner.role != Role::Batch),
            scaled: those(|pods| pods.count() > 0 && pods.owner.role == Role::Scaled),
            autoscaled: those(|pods| pods.count() > 0 && pods.owner.autoscaler.is_some()),
            partial: those(|pods| pods.is_partial() && pods.owner.role != Role::Batch),
            without_scale: those(|pods| pods.lacks_scale()),
            custom: those(|pods| pods.owner.id.kind.is_custom()),
            awaiting_adoption: those(|pods| pods.owner.awaits_adoption()),
            awaiting_autoscaler: those(|pods| pods.count() > 0 && pods.owner.awaits_autoscaler()),
            workloads,
            ..Self::default()
        }
    }

    fn at(&'a self, positions: &'a Positions) -> Subset<'a> {
        Subset { workloads: &self.workloads, positions: positions.iter() }
    }

    /// Whether no pod and no template matches.
    pub fn is_empty(&self) -> bool {
        self.workloads.is_empty()
    }

    pub fn has_pods(&self) -> bool {
        !self.running.is_empty()
    }

    /// Whether a workload of it is at 0 replicas, and what else it takes, such as a hook, stops no drain.
    pub fn is_scaled_to_zero(&'a self) -> bool {
        !self.running().any(|pods| pods.stops_a_drain()) && self.workloads.iter().any(|pods| pods.count() == 0)
    }

    /// The workloads that have pods in the steady state.
    pub fn running(&'a self) -> Subset<'a> {
        self.at(&self.running)
    }

    /// The same, with or without Jobs.
    pub(super) fn counted(&'a self, counts: &DisruptionCounts) -> Subset<'a> {
        self.at(if counts.counts_jobs { &self.running } else { &self.lasting })
    }

    /// Those that have pods and a replica count.
    pub fn scaled(&'a self) -> Subset<'a> {
        self.at(&self.scaled)
    }

    pub fn autoscaled(&'a self) -> Subset<'a> {
        self.at(&self.autoscaled)
    }

    /// Those of which only some pods are taken, other than Jobs.
    pub fn partial(&'a self) -> Subset<'a> {
        self.at(&self.partial)
    }

    /// Those that make the controller give up on a budget that needs a scale.
    pub fn without_scale(&'a self) -> Subset<'a> {
        self.at(&self.without_scale)
    }

    /// Those that are custom resources.
    pub fn custom(&'a self) -> Subset<'a> {
        self.at(&self.custom)
    }

    pub fn awaiting_adoption(&'a self) -> Subset<'a> {
        self.at(&self.awaiting_adoption)
    }

    pub fn awaiting_autoscaler(&'a self) -> Subset<'a> {
        self.at(&self.awaiting_autoscaler)
    }

    pub fn get(&self, id: &Id) -> Option<&SelectedPods<'a>> {
        let position = self.workloads.binary_search_by_key(&id, |pods| pods.owner.id).ok()?;
        Some(&self.workloads[position])
    }

    /// The smallest StatefulSet of three or more that is taken whole.
    pub fn smallest_quorum(&self) -> Option<&SelectedPods<'a>> {
        let is_quorum =
            |pods: &SelectedPods| pods.owner.id.kind == Kind::StatefulSet && pods.count() >= 3 && !pods.is_partial();
        let find = || self.smallest(self.running.iter().filter(|&&position| is_quorum(&self.workloads[position])));
        self.smallest_quorum.get_or_init(find).map(|position| &self.workloads[position])
    }

    fn smallest<'p>(&self, positions: impl Iterator<Item = &'p usize>) -> Option<usize> {
        positions.copied().min_by_key(|&position| self.workloads[position].count())
    }

    pub fn mix(&'a self) -> Option<Mix<'a>> {
        let find = || {
            let smallest = self.smallest(self.scaled.iter())?;
            let label = |position: usize, key| self.workloads[position].owner.template_label(key);
            self.scaled.iter().filter(|&&other| other != smallest).find_map(|&other| {
                let key = IDENTITY.into_iter().find(|key| label(other, key) != label(smallest, key))?;
                Some(MixPositions { smallest, other, key })
            })
        };
        let MixPositions { smallest, other, key } = (*self.mix.get_or_init(find))?;
        Some(Mix { smallest: &self.workloads[smallest], other: &self.workloads[other], key })
    }

    /// The lasting labels that all workloads with a scale give their pods.
    pub fn common_labels(&'a self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let template = self.scaled().next().and_then(|first| first.owner.template);
        let is_common =
            |&(key, value): &(&str, &str)| self.scaled().all(|pods| pods.owner.template_label(key) == Some(value));
        let find = || {
            let common = template.iter().flat_map(|labels| labels.lasting()).filter(is_common);
            common.map(|(key, _)| key.to_owned()).collect()
        };
        let keys = self.common_labels.get_or_init(find);
        keys.iter().filter_map(move |key| Some((key.as_str(), template?.get(key)?)))
    }
}
