//! The pods that one top-level workload runs in the steady state, and how many a selector takes.

use compact_str::{ToCompactString, format_compact};
use smallvec::SmallVec;

use super::{
    Autoscaler, Id, Kind, Labels, Object, Requirement, Selector, Size, Template, View, Workload,
    labels::{JOB_NAME, LEGACY_JOB_NAME, POD_INDEX, POD_NAME, REVISION_HASH, ROLLOUT_HASH, TEMPLATE_HASH},
    namespace::{PodGroup, ordinal_of},
    selector::UNNAMED,
    tag::{Tag, Tags},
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

struct Live<'a> {
    group: &'a PodGroup,
    /// Running, and not about to be replaced by a rollout.
    stays: bool,
}

pub struct Unit<'a> {
    pub id: &'a Id,
    pub workload: Option<&'a Workload>,
    pub template: Option<&'a Labels>,
    pub autoscaler: Option<&'a Autoscaler>,
    pub role: Role,
    /// Its pods with the autoscaler at its floor, unless only its live pods can tell.
    pub size: Option<u32>,
    live: Vec<Live<'a>>,
}

/// What some selectors, all at once, take of a unit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Take {
    /// Running pods in the steady state. Where in doubt, the most that there could be.
    pub pods: u32,
    /// Whether `pods` is a count, rather than only "some".
    pub counted: bool,
    /// Whether the template or any pod matches, even a finished or outgoing one.
    pub matched: bool,
    /// Whether any live pod matches.
    pub present: bool,
    /// Whether the template could not tell, so that live pods were counted.
    pub by_live_pods: bool,
}

impl<'a> Unit<'a> {
    /// `None` where a built-in owner is gone, since its pods are about to follow.
    #[inline(never)]
    pub fn of(view: &View<'a>, id: &'a Id) -> Option<Self> {
        let workload = view.workload(id);
        let (role, mut size) = match (workload.map(|workload| workload.size), &id.kind) {
            (Some(Size::Replicas(replicas)), _) => (Role::Scaled, Some(replicas)),
            (Some(Size::PerNode(nodes)), _) => (Role::Daemon, nodes),
            (Some(Size::Batch(pods)), _) => (Role::Batch, Some(pods)),
            (Some(Size::NoScale), _) => (Role::Unscaled, None),
            (Some(Size::Unknown), _) | (None, Kind::Custom(_)) => (Role::Unknown, None),
            (None, Kind::Pod) => (Role::Ownerless, None),
            (None, Kind::Node) => (Role::Daemon, None),
            (None, _) => return None,
        };
        let (referrers, mut autoscaler) = (view.referrers(id), None);
        if role == Role::Scaled {
            // An HPA leaves a target at zero alone, while KEDA wakes it.
            autoscaler = autoscaler_of(view, id, &referrers)
                .filter(|found| size != Some(0) || found.id.kind == Kind::ScaledObject);
            size = autoscaler.map(|autoscaler| autoscaler.floor).or(size);
            if referrers
                .iter()
                .filter_map(|object| object.as_workload())
                .any(|rollout| rollout.borrows(id) == Some(true))
            {
                (size, autoscaler) = (Some(0), None);
            }
        }
        let template = workload.and_then(|workload| match &workload.template {
            Template::Borrowed { from, .. } => own_template(view.workload(from)?),
            _ => own_template(workload),
        });
        let mut unit = Self { id, workload, template, autoscaler, role, size, live: Vec::new() };
        unit.gather_pods(view, &referrers);
        if role == Role::Batch {
            unit.size = size.max(Some(unit.staying().map(|group| group.count).sum()));
        }
        Some(unit)
    }

    fn gather_pods(&mut self, view: &View<'a>, referrers: &[&'a Object]) {
        let (id, template) = (self.id, self.template);
        let fits = |group: &PodGroup| template.is_none_or(|template| group.like.labels.includes(template));
        // A bare ReplicaSet or ReplicationController never replaces a pod over its template.
        let rolls = !matches!(id.kind, Kind::ReplicaSet | Kind::ReplicationController);
        view.visit_pods_of(id, |group| self.live.push(Live { group, stays: !rolls || fits(group) }));
        if matches!(id.kind, Kind::Deployment | Kind::Rollout | Kind::CronJob) {
            for child in
                referrers.iter().filter_map(|object| object.as_workload()).filter(|child| child.parent() == Some(id))
            {
                let current = (id.kind == Kind::Deployment).then(|| is_revision_of(child, template));
                let stays = |group| current.unwrap_or_else(|| fits(group));
                view.visit_pods_of(&child.id, |group| self.live.push(Live { group, stays: stays(group) }));
            }
        }
        if let Some(revision) = self.workload.and_then(|workload| workload.revision.as_deref()) {
            let key = if id.kind == Kind::Rollout { ROLLOUT_HASH } else { REVISION_HASH };
            let updated = |live: &Live| live.group.like.labels.get(key) == Some(revision);
            if self.live.iter().any(updated) {
                self.live.iter_mut().for_each(|live| live.stays = updated(live));
            }
        }
        self.live.iter_mut().for_each(|live| live.stays &= !live.group.like.finished);
    }

    fn staying(&self) -> impl Iterator<Item = &'a PodGroup> {
        self.live.iter().filter(|live| live.stays).map(|live| live.group)
    }

    pub fn live_pods(&self) -> u32 {
        self.live.iter().map(|live| live.group.count).sum()
    }

    pub fn is_hook(&self) -> bool {
        self.role == Role::Batch && self.workload.is_some_and(|workload| workload.hook.is_some())
    }

    pub(super) fn label_tags(&self) -> Tags {
        let (mut tags, none) = (Tags::new(), Labels::default());
        let template = self.template.unwrap_or(&none);
        Tag::add_of_pods(self.id, template, &mut tags);
        for live in &self.live {
            live.group.like.labels.beyond(template).iter().for_each(|(key, value)| tags.push(Tag::label(key, value)));
        }
        tags
    }

    /// A label of a pod made from the template, with those that its controller adds.
    pub fn template_label(&self, key: &str) -> Option<&'a str> {
        self.template?.get(key).or_else(|| match (&self.id.kind, key) {
            (Kind::Job, JOB_NAME | LEGACY_JOB_NAME) => Some(self.id.name.as_str()),
            (Kind::Deployment, TEMPLATE_HASH)
            | (Kind::Rollout, ROLLOUT_HASH)
            | (Kind::StatefulSet, REVISION_HASH)
            | (Kind::DaemonSet, REVISION_HASH | "pod-template-generation")
            | (Kind::CronJob, JOB_NAME | LEGACY_JOB_NAME)
            | (Kind::Job | Kind::CronJob, "batch.kubernetes.io/controller-uid" | "controller-uid") => Some(UNNAMED),
            _ => None,
        })
    }

    fn is_ordinal_key(&self, key: &str) -> bool {
        self.id.kind == Kind::StatefulSet && (key == POD_NAME || key == POD_INDEX)
    }

    #[inline(never)]
    pub fn take(&self, selectors: &[&Selector]) -> Take {
        let (mut plain, mut by_ordinal) = (SmallVec::<[_; 6]>::new(), SmallVec::<[_; 2]>::new());
        let mut template_fits = self.template.is_some();
        for selector in selectors {
            for requirement in selector.requirements() {
                if self.is_ordinal_key(&requirement.key) {
                    by_ordinal.push(requirement);
                    continue;
                }
                let expected = self.template_label(&requirement.key);
                let is_met = requirement.accepts(expected);
                template_fits &= is_met;
                plain.push((requirement, expected, is_met));
            }
        }
        let (mut present, mut differs, mut taken, mut running) = (false, false, 0, 0);
        for &Live { group, stays } in &self.live {
            let mut fits = true;
            for &(requirement, expected, is_met) in &plain {
                let found = group.like.labels.get(&requirement.key);
                let is_expected = found == expected;
                differs |= stays && !is_expected;
                fits &= if is_expected { is_met } else { requirement.accepts(found) };
            }
            let exists = |ordinal| group.ordinals.contains(&ordinal);
            let count = if fits { self.count_ordinals(&by_ordinal, group.count, exists) } else { 0 };
            present |= count > 0;
            if stays {
                (taken, running) = (taken + count, running + group.count);
            }
        }

        if self.template.is_some() && !differs {
            let size = self.size.unwrap_or(1);
            let first = self.workload.map_or(0, |workload| workload.first_ordinal);
            let of_size =
                |size| self.count_ordinals(&by_ordinal, size, |ordinal| ordinal >= first && ordinal - first < size);
            let pods = if template_fits { of_size(size) } else { 0 };
            let matched = present || pods > 0 || (template_fits && of_size(u32::MAX - first) > 0);
            return Take { pods, counted: self.size.is_some(), matched, present, by_live_pods: false };
        }

        let pods = match self.size {
            Some(size) if taken > 0 && taken == running => size,
            Some(size) if taken > 0 => size.min(taken.saturating_add(size.saturating_sub(running))),
            _ => taken,
        };
        // Part of a workload that is between two revisions says nothing about where it will end.
        let first_owner = self.staying().next().map(|group| &group.like.owner);
        let rolling = self.staying().any(|group| Some(&group.like.owner) != first_owner);
        Take {
            pods,
            counted: taken == running || !rolling,
            matched: present || template_fits,
            present,
            by_live_pods: true,
        }
    }

    /// How many of `count` pods meet requirements on their name and index, without visiting each.
    fn count_ordinals(&self, requirements: &[&Requirement], count: u32, exists: impl Fn(u32) -> bool) -> u32 {
        if requirements.is_empty() {
            return count;
        }
        self.count_named(requirements, count, &exists)
    }

    #[cold]
    fn count_named(&self, requirements: &[&Requirement], count: u32, exists: &dyn Fn(u32) -> bool) -> u32 {
        let accepted = |name: &str, index: &str| {
            requirements.iter().all(|found| found.accepts(Some(if found.key == POD_NAME { name } else { index })))
        };
        let values = requirements.iter().flat_map(|requirement| requirement.values());
        let mut named: Vec<u32> =
            values.filter_map(|value| ordinal_of(value, self.id).or(value.parse().ok())).collect();
        named.retain(|&ordinal| exists(ordinal));
        named.sort_unstable();
        named.dedup();
        let others = if accepted(UNNAMED, UNNAMED) { count - named.len() as u32 } else { 0 };
        named.retain(|ordinal| accepted(&format_compact!("{}-{ordinal}", self.id.name), &ordinal.to_compact_string()));
        others + named.len() as u32
    }
}

/// The autoscaler whose floor holds. KEDA's own HPA only repeats its ScaledObject.
fn autoscaler_of<'a>(view: &View, id: &Id, referrers: &[&'a Object]) -> Option<&'a Autoscaler> {
    let repeats = |autoscaler: &Autoscaler| {
        autoscaler.owner.as_ref().is_some_and(|owner| owner.kind == Kind::ScaledObject && view.get(owner).is_some())
    };
    let autoscalers = referrers.iter().filter_map(|object| object.as_autoscaler());
    autoscalers.filter(|found| found.target == *id && !repeats(found)).max_by_key(|found| (found.floor, &found.id))
}

fn own_template(workload: &Workload) -> Option<&Labels> {
    if let Template::Labels(labels) = &workload.template { Some(labels) } else { None }
}

/// Whether a ReplicaSet gives its pods the labels that its Deployment asks for now.
fn is_revision_of(replica_set: &Workload, template: Option<&Labels>) -> bool {
    own_template(replica_set).zip(template).is_some_and(|(own, wanted)| own.equals_apart_from(TEMPLATE_HASH, wanted))
}
