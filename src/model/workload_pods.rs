//! The pods that one top-level workload runs in the steady state, and how many of them a selector takes.

use compact_str::{ToCompactString, format_compact};

use super::{
    Autoscaler, Id, Kind, Labels, OldPods, Operator, PodGroup, ReplicasSource, Requirement, Selector, Workload,
    ordinal_of, selector::ANY_OTHER_VALUE, well_known::*,
};

/// How the disruption controller and a drain treat a workload's pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Scaled,
    /// Job pods: they have no scale, and they finish.
    Batch,
    /// DaemonSet and mirror pods: they have no scale, and a drain skips them.
    Daemon,
    Ownerless,
    /// Pods of a custom resource that has no `/scale`.
    Unscaled,
    /// Pods of a custom resource whose scale has not been read.
    Unknown,
}

pub struct WorkloadPods<'a> {
    pub id: &'a Id,
    pub workload: Option<&'a Workload>,
    pub template: Option<&'a Labels>,
    pub autoscaler: Option<&'a Autoscaler>,
    pub role: Role,
    /// Its pods with the autoscaler at its floor, unless only its live pods can tell.
    pub size: Option<u32>,
    /// Pods beyond `size` that stay, as when a rollout is paused during its surge.
    pub surplus: u32,
    /// Whether it is between two revisions, and will not stay so.
    pub is_rolling: bool,
    pub live: Vec<LivePods<'a>>,
}

pub struct LivePods<'a> {
    pub group: &'a PodGroup,
    /// Neither finished, nor about to be replaced by a rollout.
    pub is_current: bool,
}

/// What some selectors, all at once, take of a workload.
#[derive(Clone, Copy, Debug, Default)]
pub struct PodMatch {
    /// Running pods in the steady state. Where in doubt, the most that there could be.
    pub pods: u32,
    /// Whether `pods` is a count, rather than only "some".
    pub is_counted: bool,
    /// Whether the template or any pod matches, even a finished or outgoing one.
    pub matches_any: bool,
    pub matches_a_live_pod: bool,
    /// Whether the template could not tell, so that live pods were counted.
    pub is_by_live_pods: bool,
}

/// The part of one workload that a budget selects.
pub struct SelectedPods<'a> {
    pub owner: WorkloadPods<'a>,
    pub matched: PodMatch,
}

impl SelectedPods<'_> {
    pub fn count(&self) -> u32 {
        self.matched.pods
    }

    pub fn is_partial(&self) -> bool {
        self.count() > 0 && self.owner.size.is_some_and(|size| self.count() < size)
    }

    /// Whether a drain must evict these pods on an ordinary day.
    pub fn stops_a_drain(&self) -> bool {
        self.count() > 0 && self.owner.role != Role::Daemon && !self.owner.is_hook()
    }

    /// Even a finished pod makes the controller ask its owner for a scale.
    pub fn lacks_scale(&self) -> bool {
        matches!(self.owner.role, Role::Batch | Role::Daemon | Role::Unscaled)
            && (self.count() > 0 || self.matched.matches_a_live_pod)
    }
}

/// The requirements of some selectors, parted by how they are tested.
#[derive(Default)]
struct Requirements<'s> {
    on_labels: Vec<&'s Requirement>,
    /// On the name or index of a StatefulSet's pod.
    on_ordinals: Vec<&'s Requirement>,
}

/// What the live pods of a workload show.
#[derive(Default)]
struct LiveCount {
    any_matches: bool,
    /// As where an operator changes a label that the template sets.
    matches_an_updated_pod: bool,
    /// Whether a current pod differs from the template in a label that is asked about.
    differs_from_template: bool,
    current: u32,
    current_matching: u32,
}

impl<'a> WorkloadPods<'a> {
    pub fn current_groups(&self) -> impl Iterator<Item = &'a PodGroup> {
        self.live.iter().filter(|live| live.is_current).map(|live| live.group)
    }

    pub fn live_pods(&self) -> u32 {
        self.live.iter().map(|live| live.group.count).sum()
    }

    pub fn is_hook(&self) -> bool {
        self.role == Role::Batch && self.workload.is_some_and(|workload| workload.hook.is_some())
    }

    /// Whether a controller made it, has been deleted without it, and is likely to come back for it.
    pub fn awaits_adoption(&self) -> bool {
        match self.id.kind {
            Kind::Pod => self.live.iter().any(|pods| ALL.iter().any(|key| pods.group.key.labels.has(key))),
            Kind::ReplicaSet => {
                self.workload.is_some_and(|set| set.owner.is_none())
                    && self.template.is_some_and(|labels| labels.has(TEMPLATE_HASH))
            }
            _ => false,
        }
    }

    /// Whether it runs one replica only because its author left the number to an autoscaler that is not there.
    pub fn awaits_autoscaler(&self) -> bool {
        let leaves_replicas_out = self.workload.is_some_and(|own| own.replicas_source == ReplicasSource::Default);
        self.role == Role::Scaled && leaves_replicas_out && self.autoscaler.is_none()
    }

    /// A label of a pod made from the template, with those that its controller adds.
    pub fn template_label(&self, key: &str) -> Option<&'a str> {
        self.template?.get(key).or_else(|| match (&self.id.kind, key) {
            (Kind::Job, JOB_NAME | LEGACY_JOB_NAME) => Some(self.id.name.as_str()),
            (Kind::Deployment, TEMPLATE_HASH)
            | (Kind::Rollout, ROLLOUT_HASH)
            | (Kind::StatefulSet, REVISION_HASH)
            | (Kind::DaemonSet, REVISION_HASH | TEMPLATE_GENERATION)
            | (Kind::CronJob, JOB_NAME | LEGACY_JOB_NAME)
            | (Kind::Job | Kind::CronJob, JOB_UID | LEGACY_JOB_UID) => Some(ANY_OTHER_VALUE),
            _ => None,
        })
    }

    /// The only ordinals that `selector` can take, if it lists pods of this StatefulSet by name or index.
    pub fn listed_ordinals(&self, selector: &Selector) -> Option<Vec<u32>> {
        let on_ordinals = self.part_requirements(&[selector]).on_ordinals;
        let list = on_ordinals.into_iter().find(|requirement| requirement.operator == Operator::In)?;
        Some(self.ordinals_named_in(&[list]))
    }

    pub fn matching(&self, selectors: &[&Selector]) -> PodMatch {
        let requirements = self.part_requirements(selectors);
        let live = self.count_live(&requirements);
        let accepts_template = |requirement: &&Requirement| requirement.accepts(self.template_label(&requirement.key));
        let template_matches = self.template.is_some() && requirements.on_labels.iter().all(accepts_template);
        if self.template.is_none() || live.differs_from_template {
            let matched = self.match_by_live_pods(&live);
            let pods = matched.pods.min(self.most_with_old_labels(&requirements, &live).unwrap_or(u32::MAX));
            return PodMatch { pods, matches_any: live.any_matches || template_matches, ..matched };
        }

        let first = self.workload.map_or(0, |workload| workload.first_ordinal);
        let pods_at_size = |size: u32| {
            let exists = |ordinal: u32| ordinal >= first && ordinal - first < size;
            if template_matches { self.count_ordinals(&requirements.on_ordinals, size, exists) } else { 0 }
        };
        let pods = pods_at_size(self.size.map_or(1, |size| size + self.surplus));
        PodMatch {
            pods,
            is_counted: self.size.is_some(),
            matches_any: live.any_matches || pods > 0 || pods_at_size(u32::MAX - first) > 0,
            matches_a_live_pod: live.any_matches,
            is_by_live_pods: false,
        }
    }

    fn part_requirements<'s>(&self, selectors: &[&'s Selector]) -> Requirements<'s> {
        let mut parted = Requirements::default();
        for requirement in selectors.iter().flat_map(|selector| selector.requirements()) {
            if self.id.kind == Kind::StatefulSet && BY_ORDINAL.contains(&requirement.key.as_str()) {
                parted.on_ordinals.push(requirement);
            } else {
                parted.on_labels.push(requirement);
            }
        }
        parted
    }

    fn count_live(&self, requirements: &Requirements) -> LiveCount {
        let mut count = LiveCount::default();
        let revision = self.workload.and_then(|workload| workload.revision.as_deref());
        for &LivePods { group, is_current } in &self.live {
            let mut labels_match = true;
            for requirement in &requirements.on_labels {
                let value = group.key.labels.get(&requirement.key);
                labels_match &= requirement.accepts(value);
                count.differs_from_template |= is_current && value != self.template_label(&requirement.key);
            }
            let matching = if labels_match {
                self.count_ordinals(&requirements.on_ordinals, group.count, |ordinal| group.has_ordinal(ordinal))
            } else {
                0
            };
            count.any_matches |= matching > 0;
            count.matches_an_updated_pod |=
                matching > 0 && revision.is_some() && group.key.labels.get(REVISION_HASH) == revision;
            if is_current {
                count.current += group.count;
                count.current_matching += matching;
            }
        }
        count
    }

    /// Where only an earlier revision of a StatefulSet matches, the pods that it adds do not.
    fn most_with_old_labels(&self, requirements: &Requirements, live: &LiveCount) -> Option<u32> {
        let set = self.workload.filter(|_| self.id.kind == Kind::StatefulSet && !live.matches_an_updated_pod)?;
        let template = self.template.filter(|_| set.revision.is_some())?;
        let refuses_template = |own: &&Requirement| template.has(&own.key) && !own.accepts(template.get(&own.key));
        match set.old_pods {
            _ if !requirements.on_labels.iter().any(refuses_template) => None,
            OldPods::Replaced => None,
            OldPods::Kept => Some(live.current_matching),
            OldPods::KeptBelow(partition) => Some(live.current_matching.max(partition - set.first_ordinal)),
        }
    }

    fn match_by_live_pods(&self, live: &LiveCount) -> PodMatch {
        let all_match = live.current_matching == live.current;
        let pods = match self.size.map(|size| size + self.surplus) {
            _ if live.current_matching == 0 => 0,
            None => live.current_matching,
            Some(size) if all_match => size,
            Some(size) => {
                let yet_to_start = size.saturating_sub(live.current);
                size.min(live.current_matching.saturating_add(yet_to_start))
            }
        };
        PodMatch {
            pods,
            // Part of a workload that is between two revisions says nothing about where it will end.
            is_counted: all_match || !self.is_rolling,
            matches_any: live.any_matches,
            matches_a_live_pod: live.any_matches,
            is_by_live_pods: true,
        }
    }

    /// How many of `pods` meet requirements on their name and index, without visiting each.
    fn count_ordinals(&self, requirements: &[&Requirement], pods: u32, exists: impl Fn(u32) -> bool) -> u32 {
        if requirements.is_empty() {
            return pods;
        }
        let accepts = |name: &str, index: &str| {
            let value_for = |requirement: &Requirement| if requirement.key == POD_NAME { name } else { index };
            requirements.iter().all(|requirement| requirement.accepts(Some(value_for(requirement))))
        };
        let mut named = self.ordinals_named_in(requirements);
        named.retain(|&ordinal| exists(ordinal));
        let unnamed =
            if accepts(ANY_OTHER_VALUE, ANY_OTHER_VALUE) { pods.saturating_sub(named.len() as u32) } else { 0 };
        named.retain(|ordinal| accepts(&format_compact!("{}-{ordinal}", self.id.name), &ordinal.to_compact_string()));
        unnamed + named.len() as u32
    }

    fn ordinals_named_in(&self, requirements: &[&Requirement]) -> Vec<u32> {
        let values = requirements.iter().flat_map(|requirement| requirement.values());
        let mut named: Vec<u32> =
            values.filter_map(|value| ordinal_of(value, self.id).or(value.parse().ok())).collect();
        named.sort_unstable();
        named.dedup();
        named
    }
}
