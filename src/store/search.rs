//! Which workloads a selector may take, and which budgets may take a workload, without visiting the others.
//!
//! The searches for budgets are lazy, since a caller that needs a few must not pay for a crowd.

use std::collections::BTreeMap;

use compact_str::{ToCompactString, format_compact};
use foldhash::HashSet;

use super::{
    View,
    tag::{self, Tag},
};
use crate::model::{
    Budget, Id, Kind, Labels, Mark, Object, Requirement, SelectedPods, Selector, Workload, WorkloadPods,
    well_known::{POD_INDEX, POD_NAME},
};

impl<'a> View<'a> {
    /// Includes every top-level workload with a pod or template that `selector` takes, in order.
    pub fn candidates(&self, selector: &Selector) -> Vec<&'a Id> {
        let mut ids: Vec<&Id> = Vec::new();
        match tag::rarest(selector, |requirement| self.crowd_meeting(requirement)) {
            Some(rarest) => {
                for tag in Tag::of_matching_pods(rarest).collect::<HashSet<_>>() {
                    ids.extend(self.tagged(tag).filter_map(Object::as_workload).map(|workload| &workload.id));
                    ids.extend(self.pod_groups(tag).map(|group| &group.key.owner));
                }
            }
            None => {
                ids.extend(self.objects().filter_map(Object::as_workload).map(|workload| &workload.id));
                ids.extend(self.pod_layers().flat_map(|layer| layer.pod_owners()));
            }
        }
        ids.dedup();
        ids.iter_mut().for_each(|id| *id = self.root(id));
        sort_once_each(&mut ids);
        let deployments = ids.iter().filter(|id| id.kind == Kind::Deployment);
        let borrowers: Vec<_> = deployments.flat_map(|id| self.borrowers_of(id)).map(|rollout| &rollout.id).collect();
        ids.extend(borrowers);
        sort_once_each(&mut ids);
        ids
    }

    fn crowd_meeting(&self, requirement: &Requirement) -> usize {
        Tag::of_matching_pods(requirement).map(|tag| self.crowd(tag)).sum()
    }

    /// How many workloads and pod groups `candidates` has to go through.
    pub fn most_candidates(&self, selector: &Selector) -> usize {
        let rarest = tag::rarest(selector, |requirement| self.crowd_meeting(requirement));
        rarest.map_or(self.size(), |requirement| self.crowd_meeting(requirement))
    }

    /// The workloads with a pod or template that `selector` takes, in order.
    pub fn select(&self, selector: &Selector) -> impl Iterator<Item = SelectedPods<'a>> {
        let workloads = self.candidates(selector).into_iter().filter_map(|id| self.workload_pods(id));
        let workloads = workloads.filter(|pods| !(pods.awaits_adoption() && self.has_adopter(pods)));
        let selected = workloads.map(move |owner| SelectedPods { matched: owner.matching(&[selector]), owner });
        selected.filter(|pods| pods.matched.matches_any)
    }

    /// The workloads that share a label with `selector`, leaving out labels that over `most` carry. Some come twice.
    pub fn neighbours(&self, selector: &Selector, most: usize) -> impl Iterator<Item = &'a Workload> {
        let tags = selector.listed().flat_map(Tag::of_matching_pods).filter(move |&tag| self.crowd(tag) <= most);
        tags.flat_map(|tag| self.tagged(tag)).filter_map(Object::as_workload)
    }

    /// Custom resources that may create pods of their own.
    pub fn opaque_resources(&self) -> impl Iterator<Item = &'a Workload> {
        self.tagged(Tag::OPAQUE).filter_map(Object::as_workload).filter(|workload| workload.is_opaque())
    }

    /// The objects that carry the mark of a Helm release.
    pub fn of_helm_release(&self, release: Mark) -> impl Iterator<Item = &'a Object> {
        self.tagged(Tag::of_helm_release(release)).filter(move |object| object.origin().helm == Some(release))
    }

    /// A budget may come more than once, here and in the searches that build on this one.
    fn budgets_tagged(&self, tags: impl IntoIterator<Item = Tag>) -> impl Iterator<Item = &'a Budget> {
        tags.into_iter().flat_map(|tag| self.tagged(tag)).filter_map(Object::as_budget)
    }

    /// Includes every budget that takes one of the pods of `workload` that `selector` takes.
    pub fn budgets_near(&self, workload: &WorkloadPods, selector: &Selector) -> impl Iterator<Item = &'a Budget> {
        let Some(ordinals) = workload.listed_ordinals(selector) else {
            return self.budgets_tagged(anchors_of(workload, Tag::added_by(workload.id)));
        };
        // With a budget for each pod of a StatefulSet, those of the other pods are not looked at.
        let labels_of = |ordinal: u32| {
            let name = format_compact!("{}-{ordinal}", workload.id.name);
            [Tag::exact(POD_NAME, &name), Tag::exact(POD_INDEX, &ordinal.to_compact_string())]
        };
        self.budgets_tagged(anchors_of(workload, ordinals.into_iter().flat_map(labels_of)))
    }

    /// Includes every budget whose selector `inner` lies inside.
    pub fn budgets_around(&self, inner: &Selector) -> impl Iterator<Item = &'a Budget> {
        self.budgets_tagged(anchors(Tag::of_selector(inner)))
    }

    /// Includes every budget whose selector lies inside `outer`.
    pub fn budgets_within(&self, outer: &Selector) -> Box<dyn Iterator<Item = &'a Budget> + '_> {
        let mentions =
            |requirement: &Requirement| Tag::of_exact_values(requirement).map(Tag::mention).collect::<Vec<_>>();
        let crowd = |requirement: &Requirement| mentions(requirement).into_iter().map(|tag| self.crowd(tag)).sum();
        match tag::rarest(outer, crowd) {
            Some(rarest) => Box::new(self.budgets_tagged(mentions(rarest))),
            None => Box::new(self.objects().filter_map(Object::as_budget)),
        }
    }

    /// The first `most` budgets that are found to take one pod, in order.
    pub fn budgets_of_pod(&self, labels: &Labels, most: usize) -> Vec<&'a Id> {
        let takes_it = |budget: &&Budget| budget.selector.as_ref().is_some_and(|own| own.matches(labels));
        let near = self.budgets_tagged(anchors(Tag::of_labels(labels.iter())));
        let mut ids = near.filter(takes_it).map(|budget| &budget.id).take(most).collect();
        sort_once_each(&mut ids);
        ids
    }

    pub fn has_budget(&self, workload: &WorkloadPods) -> bool {
        self.budgets_tagged(anchors_of(workload, Tag::added_by(workload.id))).any(|budget| takes(budget, workload))
    }

    /// The budgets that take a pod or template of these workloads, or of those that follow their template or count.
    pub fn budgets_over(&self, ids: impl IntoIterator<Item = &'a Id>) -> BTreeMap<&'a Id, &'a Budget> {
        let mut found = BTreeMap::new();
        // Tags under which every budget has been found already, so that a shared label is gone through once.
        let mut exhausted = HashSet::default();
        let with_dependents = |id: &'a Id| {
            let child = id.kind.is_custom().then(|| self.sole_child_of(id)).flatten();
            [id].into_iter().chain(self.borrowers_of(id).chain(child).map(|dependent| &dependent.id))
        };
        let roots = ids.into_iter().map(|id| self.root(id)).flat_map(with_dependents);
        for workload in roots.filter_map(|id| self.workload_pods(id)) {
            for anchor in anchors_of(&workload, Tag::added_by(workload.id)) {
                if exhausted.contains(&anchor) {
                    continue;
                }
                let (mut under_anchor, mut left) = (0, 0);
                for budget in self.budgets_tagged([anchor]) {
                    under_anchor += 1;
                    if found.contains_key(&budget.id) || takes(budget, &workload) {
                        found.insert(&budget.id, budget);
                    } else {
                        left += 1;
                    }
                }
                if under_anchor > 1 && left == 0 {
                    exhausted.insert(anchor);
                }
            }
        }
        found
    }
}

fn takes(budget: &Budget, workload: &WorkloadPods) -> bool {
    budget.selector.as_ref().is_some_and(|own| workload.matching(&[own]).matches_any)
}

fn anchors(labels: impl Iterator<Item = Tag>) -> Vec<Tag> {
    labels.map(Tag::anchor).chain([Tag::UNANCHORED]).collect()
}

/// Where the budgets are filed that may take the template or a live pod, given the labels that the controller adds.
fn anchors_of(workload: &WorkloadPods, added: impl Iterator<Item = Tag>) -> Vec<Tag> {
    let none = Labels::default();
    let template = workload.template.unwrap_or(&none);
    let only_live = workload.live.iter().flat_map(|pods| pods.group.key.labels.missing_from(template));
    let mut seen = HashSet::default();
    let only_live = Tag::of_labels(only_live).filter(|&tag| seen.insert(tag));
    anchors(Tag::of_labels(template.iter()).chain(only_live).chain(added))
}

fn sort_once_each(ids: &mut Vec<&Id>) {
    ids.sort_unstable();
    ids.dedup();
}
