//! The cluster as a drain changes it: cordon, evict as the budgets allow, and place the replacements.

use foldhash::{HashMap, HashSet};

use super::{
    Plan,
    pod_state::{is_being_created, is_new},
    roster::{Budget, Counting, Health, Pod, Roster, State},
    scheduler::{Layout, NodeStates, Scheduler, Shape},
};
use crate::model::{Condition, Kind};

pub struct Simulation<'a> {
    pub layout: &'a Layout<'a>,
    pub scheduler: Scheduler<'a>,
    pub pods: Vec<Pod<'a>>,
    pub budgets: Vec<Budget<'a>>,
    states: Vec<State>,
    /// A number for each pod's owner. Siblings are counted for every move, so these lie close together.
    owners: Vec<u32>,
    on_node: Vec<Vec<usize>>,
    /// The pods that no node can take when the forecast starts.
    unscheduled: Vec<usize>,
    /// The pods that would come back different, by the node that they are on now.
    outdated: HashMap<usize, Vec<usize>>,
    /// The pods that have taken their replacement's shape, each with the one that it had.
    revised: Vec<Revised>,
    pub lowest_priority: i32,
    now: i64,
}

struct Revised {
    pod: usize,
    old_shape: usize,
}

/// Enough to go back to an earlier moment, provided that no other pod has moved since.
pub struct Checkpoint {
    pods: Vec<(usize, State)>,
    nodes: NodeStates,
    revised: usize,
}

/// Whether a StatefulSet has made the replacement of a pod yet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Creation {
    Done,
    /// It depends on which of two evictions came first.
    Perhaps,
    Withheld,
}

impl<'a> Simulation<'a> {
    pub fn new(layout: &'a Layout<'a>, Roster { pods, budgets }: Roster<'a>, now: i64) -> Self {
        let mut scheduler = Scheduler::new(layout);
        let mut outdated = HashMap::<usize, Vec<usize>>::default();
        let mut on_node = vec![Vec::new(); layout.nodes.count()];
        for (number, pod) in pods.iter().enumerate() {
            let Some(node) = pod.start.node() else { continue };
            scheduler.add(pod.shape(layout), node);
            on_node[node].push(number);
            if pod.moves && pod.comes_back_different() {
                outdated.entry(node).or_default().push(number);
            }
            if pod.status().mirror || pod.status().owner.kind == Kind::DaemonSet {
                scheduler.add(pod.shape(layout), layout.nodes.twin(node));
            }
        }
        let placed = pods.iter().filter(|pod| pod.start.node().is_some());
        let lowest_priority = placed.map(|pod| pod.shape(layout).priority).min().unwrap_or_default();
        let states = pods.iter().map(|pod| pod.start).collect();
        let mut numbers = HashMap::default();
        let number_of_owner = |pod: &Pod<'a>| {
            let next = numbers.len() as u32;
            *numbers.entry((pod.namespace, &pod.seen.status.owner)).or_insert(next)
        };
        let owners = pods.iter().map(number_of_owner).collect();
        let mut simulation = Self {
            layout,
            scheduler,
            pods,
            budgets,
            states,
            owners,
            on_node,
            unscheduled: Vec::new(),
            outdated,
            revised: Vec::new(),
            lowest_priority,
            now,
        };
        simulation.sort_out_unscheduled_pods();
        simulation
    }

    pub fn siblings_on(&self, node: usize, pod: usize) -> usize {
        self.on_node[node].iter().filter(|&&other| self.owners[other] == self.owners[pod]).count()
    }

    /// One that the scheduler has left, though a node seems to fit, is held by something that is not weighed here.
    fn sort_out_unscheduled_pods(&mut self) {
        let mut has_a_node = HashMap::default();
        for pod in 0..self.pods.len() {
            if self.states[pod] != State::Unscheduled {
                continue;
            }
            let fits = || self.scheduler.fit(self.shape(pod)).nodes().next().is_some();
            let status = self.pods[pod].status();
            let has_been_left = status.unschedulable.is_some() || !is_new(status, self.now);
            if status.condition == Condition::Pending
                && has_been_left
                && *has_a_node.entry(self.pods[pod].shape).or_insert_with(fits)
            {
                self.pods[pod].start = State::Gone;
                self.states[pod] = State::Gone;
            } else {
                self.unscheduled.push(pod);
            }
        }
    }

    pub fn shape(&self, pod: usize) -> &'a Shape {
        self.pods[pod].shape(self.layout)
    }

    pub fn next_shape(&self, pod: usize) -> &'a Shape {
        self.pods[pod].next_shape(self.layout)
    }

    /// Gives the pod its replacement's shape, until a checkpoint is restored.
    pub fn revise(&mut self, pod: usize) {
        if self.pods[pod].comes_back_different() {
            self.revised.push(Revised { pod, old_shape: self.pods[pod].shape });
            self.set_shape(pod, self.pods[pod].next_shape);
        }
    }

    fn set_shape(&mut self, pod: usize, shape: usize) {
        if let Some(node) = self.states[pod].node() {
            self.scheduler.remove(self.shape(pod), node);
            self.scheduler.add(&self.layout.shapes[shape], node);
        }
        self.pods[pod].shape = shape;
    }

    pub fn budget_named(&self, namespace: &str, name: &str) -> Option<usize> {
        self.budgets
            .binary_search_by(|own| (own.namespace, own.live.budget.id.name.as_str()).cmp(&(namespace, name)))
            .ok()
    }

    pub fn state(&self, pod: usize) -> State {
        self.states[pod]
    }

    pub fn pods_on(&self, node: usize) -> &[usize] {
        &self.on_node[node]
    }

    pub fn set(&mut self, pod: usize, state: State) {
        let old = std::mem::replace(&mut self.states[pod], state);
        if let Some(budget) = self.pods[pod].budget {
            let healthy = &mut self.budgets[budget].healthy;
            *healthy = *healthy + u32::from(state.is_ready()) - u32::from(old.is_ready());
        }
        if old.node() == state.node() {
            return;
        }
        if let Some(node) = old.node() {
            self.scheduler.remove(self.shape(pod), node);
            self.on_node[node].retain(|&other| other != pod);
        }
        if let Some(node) = state.node() {
            self.scheduler.add(self.shape(pod), node);
            self.on_node[node].push(pod);
        }
    }

    /// Runs `work` with further replicas like `model`, which have yet to be placed.
    pub fn with_more_pods<T>(&mut self, model: usize, more: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let (count, unscheduled, budget) = (self.pods.len(), self.unscheduled.len(), self.pods[model].budget);
        let shape = self.pods[model].next_shape;
        let new = Pod { shape, origin: None, start: State::Unscheduled, predecessor: None, ..self.pods[model].clone() };
        self.pods.resize(count + more, new);
        self.states.resize(count + more, State::Unscheduled);
        self.owners.resize(count + more, self.owners[model]);
        self.unscheduled.extend(count..count + more);
        budget.iter().for_each(|&own| self.budgets[own].pods.extend(count..count + more));
        let outcome = work(self);
        budget.iter().for_each(|&own| self.budgets[own].pods.retain(|&pod| pod < count));
        self.pods.truncate(count);
        self.states.truncate(count);
        self.owners.truncate(count);
        self.unscheduled.truncate(unscheduled);
        outcome
    }

    /// The pods that a plan can move, in order.
    pub fn movers(&self, plan: &Plan) -> Vec<usize> {
        let mut movers: Vec<usize> = plan.nodes().flat_map(|node| self.leaving(node)).collect();
        movers.extend(self.unscheduled_movers(plan));
        movers.sort_unstable();
        movers
    }

    /// The pods that wait for a node and bear on the plan: through a budget, or since it may open a node to them.
    pub fn unscheduled_movers(&self, plan: &Plan) -> Vec<usize> {
        if self.unscheduled.is_empty() {
            return Vec::new();
        }
        let (mut budgets, mut reaches) = (HashSet::default(), HashSet::default());
        for pod in plan.nodes().flat_map(|node| self.leaving(node)) {
            budgets.extend(self.pods[pod].budget);
            reaches.insert(self.next_shape(pod).reach);
        }
        let mut contested = self.layout.nodes.set_of(plan.nodes());
        reaches.into_iter().for_each(|reach| contested.union_with(&self.layout.node_sets[reach]));
        let matters = |&pod: &usize| {
            let may_fit = plan.upgrade.is_some() || self.shape(pod).watched_tallies().next().is_some();
            self.pods[pod].budget.is_some_and(|budget| budgets.contains(&budget))
                || (may_fit && !contested.is_disjoint(self.layout.reach(self.shape(pod))))
        };
        self.unscheduled.iter().copied().filter(matters).collect()
    }

    /// The pods that a drain of the node has yet to evict.
    pub fn leaving(&self, node: usize) -> impl Iterator<Item = usize> {
        self.on_node[node]
            .iter()
            .copied()
            .filter(|&pod| self.pods[pod].moves && matches!(self.states[pod], State::On { .. }))
    }

    pub fn checkpoint(&self, pods: &[usize]) -> Checkpoint {
        Checkpoint {
            pods: pods.iter().map(|&pod| (pod, self.states[pod])).collect(),
            nodes: self.scheduler.nodes.clone(),
            revised: self.revised.len(),
        }
    }

    pub fn restore(&mut self, checkpoint: Checkpoint) {
        checkpoint.pods.into_iter().for_each(|(pod, state)| self.set(pod, state));
        self.scheduler.nodes = checkpoint.nodes;
        for Revised { pod, old_shape } in self.revised.split_off(checkpoint.revised) {
            self.set_shape(pod, old_shape);
        }
    }

    /// Runs `work` at the start of a plan, with the plan's movers, and then undoes what it did to them.
    pub fn rehearse<T>(&mut self, plan: &Plan, work: impl FnOnce(&mut Self, &[usize]) -> T) -> T {
        let movers = self.movers(plan);
        let checkpoint = self.checkpoint(&movers);
        // Elsewhere a pod that is being created counts as Ready, as it will be in a moment.
        for &node in plan.steps.iter().take(1).flatten() {
            let starting: Vec<usize> =
                self.leaving(node).filter(|&pod| is_being_created(self.pods[pod].status(), self.now)).collect();
            starting.into_iter().for_each(|pod| self.set(pod, State::On { node, health: Health::NotStarted }));
        }
        let outcome = work(self, &movers);
        self.restore(checkpoint);
        outcome
    }

    pub fn cordon(&mut self, plan: &Plan, step: usize) {
        for node in &plan.steps[step] {
            self.outdated.get(node).cloned().into_iter().flatten().for_each(|pod| self.revise(pod));
        }
        let nodes = &mut self.scheduler.nodes;
        nodes.cordoned.extend(plan.steps[step].iter().copied());
        nodes.present.extend(
            plan.steps[step].iter().filter(|&&node| plan.replaces(node)).map(|&node| self.layout.nodes.twin(node)),
        );
    }

    pub fn end_upgrade_of_nodes(&mut self, plan: &Plan, step: usize) {
        for &node in &plan.steps[step] {
            self.scheduler.nodes.cordoned.remove(node);
            self.scheduler.nodes.present.set(node, !plan.replaces(node));
        }
    }

    /// What the end of a step means for a pod that is still on one of its nodes. One that was held is deleted.
    pub fn end_step_for(&mut self, pod: usize, plan: &Plan, step: usize) {
        match self.states[pod] {
            State::Returned { node, health } if !plan.replaces(node) => self.set(pod, State::On { node, health }),
            state if state.node().is_some_and(|node| plan.step_of(node) == Some(step)) => self.evict(pod),
            _ => {}
        }
    }

    /// The first step in which the disruption controller can count the budget's pods.
    pub fn counted_from(&self, budget: usize, plan: &Plan) -> Option<usize> {
        match &self.budgets[budget].counting {
            Counting::Works => Some(0),
            Counting::AfterDrainOf(nodes) => {
                nodes.iter().try_fold(0, |last, name| Some(last.max(plan.step_of(self.layout.nodes.named(name)?)?)))
            }
            Counting::Fails => None,
        }
    }

    pub fn disruptions_allowed(&self, budget: usize, plan: &Plan, step: usize) -> u32 {
        let is_counted = self.counted_from(budget, plan).is_some_and(|first| first <= step);
        if is_counted { self.budgets[budget].healthy.saturating_sub(self.budgets[budget].desired_healthy) } else { 0 }
    }

    /// The budget that must allow a disruption for the pod to go, in the Eviction API's own order.
    pub fn guard(&self, pod: usize) -> Option<usize> {
        let (number, State::On { health, .. }) = (self.pods[pod].budget?, self.states[pod]) else { return None };
        match health {
            Health::Ready => Some(number),
            Health::Unready => (!self.budgets[number].frees_unready_pods()).then_some(number),
            Health::NotStarted => None,
        }
    }

    pub fn evict(&mut self, pod: usize) {
        self.set(pod, if self.pods[pod].successor.is_some() { State::Unscheduled } else { State::Gone });
    }

    pub fn place(&mut self, pod: usize, node: usize) {
        let health = self.pods[pod].successor.unwrap_or(Health::NotStarted);
        let is_cordoned = self.scheduler.nodes.cordoned[node];
        self.set(pod, if is_cordoned { State::Returned { node, health } } else { State::On { node, health } });
    }

    pub fn predecessors(&self, pod: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.pods[pod].predecessor, |&before| self.pods[before].predecessor)
    }

    pub fn creation(&self, pod: usize) -> Creation {
        if self.pods[pod].status().node.is_empty() {
            return Creation::Done;
        }
        let waits_for = |before: usize| match self.states[before] {
            state if state.is_ready() => Creation::Done,
            _ if self.pods[before].start.is_ready() || self.pods[before].start != self.states[before] => {
                Creation::Perhaps
            }
            _ => Creation::Withheld,
        };
        self.predecessors(pod).map(waits_for).max().unwrap_or(Creation::Done)
    }

    /// Whether a pod of this shape would fit a node once that node's pods of lower priority were gone.
    pub fn could_preempt(&self, shape: &Shape, has_victim: impl Fn(&[usize]) -> bool) -> bool {
        if !shape.may_preempt || shape.priority <= self.lowest_priority {
            return false;
        }
        let fit = self.scheduler.fit_at_best(shape);
        let nodes = self.layout.reach(shape).intersection(&self.scheduler.nodes.present);
        nodes.filter(|&node| !fit.is_closed(node)).any(|node| {
            let lower: Vec<usize> =
                self.on_node[node].iter().copied().filter(|&pod| self.shape(pod).priority < shape.priority).collect();
            let shapes = || lower.iter().map(|&pod| self.shape(pod));
            let has_room = shape.requests.iter().all(|wanted| {
                let freed = shapes().flat_map(|other| &other.requests).filter(|held| held.resource == wanted.resource);
                self.scheduler.free(node)[wanted.resource] + freed.map(|held| held.amount).sum::<i64>() >= wanted.amount
            });
            let has_no_rival = fit.taken.iter().all(|taken| {
                taken.rivals_at(node) as usize <= shapes().filter(|other| other.counts_in(taken.avoid.tally)).count()
            });
            has_victim(&lower) && has_room && has_no_rival
        })
    }
}

impl Budget<'_> {
    pub fn frees_unready_pods(&self) -> bool {
        self.always_allows_unready || (self.healthy >= self.desired_healthy && self.desired_healthy > 0)
    }
}
