//! Which workloads a selector may take, and which budgets may take a workload, without visiting the others.

use smallvec::SmallVec;

use super::{
    Budget, Id, Kind, Labels, Object, Requirement, Selector, Unit, View, Workload,
    namespace::PodGroup,
    tag::{Tag, Tags},
    view::Objects,
};

pub type Ids<'a> = SmallVec<[&'a Id; 4]>;
pub type Budgets<'a> = SmallVec<[&'a Budget; 4]>;

impl<'a> View<'a> {
    pub(super) fn visit_pods_of(&self, owner: &Id, mut visit: impl FnMut(&'a PodGroup)) {
        self.visit_groups(Tag::refers_to(owner), &mut |group| {
            if group.like.owner == *owner {
                visit(group);
            }
        });
    }

    /// Includes every object that names `id` as its parent, target or template, and maybe others.
    pub(super) fn referrers(&self, id: &Id) -> Objects<'a> {
        self.tagged(&[Tag::refers_to(id)])
    }

    /// Adds the Rollouts that run the template of any of `ids`.
    #[inline(never)]
    fn add_borrowers(&self, ids: &mut Ids<'a>) {
        let any_borrows = self.layers().any(|layer| layer.objects.tagged(Tag::BORROWER).len() > 0)
            || self.edited().any(|object| object.id().kind == Kind::Rollout);
        if any_borrows {
            for id in ids.clone().into_iter().filter(|id| id.kind == Kind::Deployment) {
                let workloads = self.referrers(id).into_iter().filter_map(Object::as_workload);
                ids.extend(workloads.filter(|rollout| rollout.borrows(id).is_some()).map(|rollout| &rollout.id));
            }
        }
    }

    /// The top-level workload that `id` belongs to.
    pub fn root(&self, id: &'a Id) -> &'a Id {
        if !matches!(id.kind, Kind::ReplicaSet | Kind::Job) {
            return id;
        }
        self.workload(id).and_then(Workload::parent).filter(|parent| self.get(parent).is_some()).unwrap_or(id)
    }

    /// Includes every top-level workload with a pod or template that `selector` takes, in order.
    pub fn candidates(&self, selector: &Selector) -> Ids<'a> {
        let mut ids = Ids::new();
        // A workload is mostly found twice in a row, by its template and by its pods.
        let mut add = |id| {
            let root = self.root(id);
            if ids.last() != Some(&root) {
                ids.push(root);
            }
        };
        match selector.rarest(&|tag| self.crowd(tag)) {
            Some(rarest) => {
                let tags = tags_of(rarest, |tag| tag);
                self.tagged(&tags).iter().filter_map(|object| object.as_workload()).for_each(|found| add(&found.id));
                tags.iter().for_each(|&tag| self.visit_groups(tag, &mut |group| add(&group.like.owner)));
            }
            None => {
                self.objects().filter_map(Object::as_workload).for_each(|workload| add(&workload.id));
                self.layers().flat_map(|layer| layer.pod_owners()).for_each(add);
            }
        }
        sort_once_each(&mut ids, |id| id);
        self.add_borrowers(&mut ids);
        sort_once_each(&mut ids, |id| id);
        ids
    }

    /// The workloads that share a label with `selector`, leaving out labels that over `most` carry.
    pub fn neighbours(&self, selector: &Selector, most: usize) -> impl Iterator<Item = &'a Workload> {
        let tags: Tags = selector.listed().flat_map(Tag::of_values).filter(|&tag| self.crowd(tag) <= most).collect();
        self.tagged(&tags).into_iter().filter_map(Object::as_workload)
    }

    /// Custom resources that may create pods of their own.
    pub fn opaque_resources(&self) -> impl Iterator<Item = &'a Id> {
        let workloads = self.tagged(&[Tag::OPAQUE]).into_iter().filter_map(Object::as_workload);
        workloads.filter(|workload| workload.is_opaque()).map(|workload| &workload.id)
    }

    #[inline(never)]
    fn budgets_tagged(&self, tags: &[Tag]) -> Budgets<'a> {
        let mut budgets = Budgets::new();
        self.tagged(tags).iter().filter_map(|object| object.as_budget()).for_each(|budget| budgets.push(budget));
        put_in_order(&mut budgets);
        budgets
    }

    /// Includes every budget that takes a pod with only these labels, in order.
    fn budgets_anchored(&self, mut labels: Tags) -> Budgets<'a> {
        labels.iter_mut().for_each(|tag| *tag = tag.anchor());
        labels.push(Tag::UNANCHORED);
        self.budgets_tagged(&labels)
    }

    /// Includes every budget that takes a pod or the template of `unit`, in order.
    #[inline(never)]
    pub(super) fn budgets_near(&self, unit: &Unit) -> Budgets<'a> {
        self.budgets_anchored(unit.label_tags())
    }

    /// Includes every budget whose selector `inner` lies inside, in order.
    pub(super) fn budgets_around(&self, inner: &Selector) -> Budgets<'a> {
        self.budgets_anchored(inner.listed().flat_map(Tag::of_values).collect())
    }

    /// Includes every budget whose selector lies inside `outer`, in order.
    pub(super) fn budgets_within(&self, outer: &Selector) -> Budgets<'a> {
        match outer.rarest(&|tag| self.crowd(tag.mention())) {
            Some(rarest) => self.budgets_tagged(&tags_of(rarest, Tag::mention)),
            None => {
                let mut budgets = self.objects().filter_map(Object::as_budget).collect();
                put_in_order(&mut budgets);
                budgets
            }
        }
    }

    /// The budgets that take one pod, in order.
    pub fn budgets_of_pod(&self, labels: &Labels) -> impl Iterator<Item = &'a Budget> {
        self.budgets_anchored(labels.iter().map(|(key, value)| Tag::label(key, value)).collect())
            .into_iter()
            .filter(|budget| budget.selector.as_ref().is_some_and(|own| own.matches(labels)))
    }

    pub fn budgets_taking(&self, unit: &Unit) -> impl Iterator<Item = &'a Budget> {
        let takes = |budget: &&Budget| budget.selector.as_ref().is_some_and(|own| unit.take(&[own]).matched);
        self.budgets_near(unit).into_iter().filter(takes)
    }

    /// The budgets that take a pod or template of the workload `id`, or of a Rollout that borrows it, in order.
    pub fn budgets_over(&self, id: &'a Id) -> Budgets<'a> {
        let (mut ids, mut budgets) = (Ids::from_elem(self.root(id), 1), Budgets::new());
        self.add_borrowers(&mut ids);
        for unit in ids.iter().filter_map(|id| Unit::of(self, id)) {
            self.budgets_taking(&unit).for_each(|budget| budgets.push(budget));
        }
        put_in_order(&mut budgets);
        budgets
    }
}

fn tags_of(requirement: &Requirement, variant: fn(Tag) -> Tag) -> Tags {
    let mut tags = Tags::new();
    Tag::of_values(requirement).for_each(|tag| tags.push(variant(tag)));
    tags
}

/// By name, each once.
pub fn put_in_order(budgets: &mut Budgets) {
    sort_once_each(budgets, |budget| &budget.id);
}

fn sort_once_each<T>(items: &mut SmallVec<[&T; 4]>, id: fn(&T) -> &Id) {
    if items.len() > 1 {
        items.sort_unstable_by_key(|item| id(item));
        items.dedup_by_key(|item| id(item));
    }
}
