//! One likely course of a plan, round by round. It gives the pace, and an example where a drain stalls.

use std::collections::{BTreeMap, VecDeque};

use foldhash::{HashMap, HashSet};

use super::{
    Plan,
    roster::{Counting, State},
    simulation::{Creation, Simulation},
    stall::Stall,
};
use crate::model::{Condition, PodStatus};

/// The scheduler too scores only some of a large cluster's nodes.
const NODES_SCORED: usize = 8;
const WORK_OF_A_MOVE: usize = 300;

#[derive(Clone, Copy, Default)]
pub struct Pace {
    pub rounds: u32,
    pub seconds: u64,
    pub evictions: usize,
}

#[derive(Default)]
pub struct Run {
    /// By node.
    pub paces: HashMap<usize, Pace>,
    pub stalls: Vec<Stall>,
    /// The pods whose first replacement has found no node by the end of its step, in the order of the steps.
    pub unplaced: Vec<usize>,
    /// Roughly, in tests of a node.
    pub work: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Forecast,
    /// Only this budget's stalls are wanted.
    TrialOf(usize),
}

pub fn grace(pod: &PodStatus) -> u64 {
    if pod.condition == Condition::Finished { 0 } else { pod.grace_seconds.into() }
}

/// A step that stalls is taken to end with its pods deleted, so that the later ones get a forecast too.
pub fn run(simulation: &mut Simulation, plan: &Plan, purpose: Purpose, progress: &dyn Fn(usize)) -> Run {
    simulation.rehearse(plan, |simulation, movers| {
        let waiting = movers.iter().copied().filter(|&pod| simulation.state(pod) == State::Unscheduled).collect();
        let cursor = plan.nodes().next().unwrap_or_default();
        let mut runner =
            Runner { simulation, plan, purpose, run: Run::default(), waiting, fresh_nodes: Vec::new(), cursor };
        for step in 0..plan.steps.len() {
            runner.drain(step);
            if step + 1 < plan.steps.len() {
                runner.bring_back(step);
            }
            progress(plan.steps[step].len());
        }
        runner.run
    })
}

struct Runner<'r, 'a> {
    simulation: &'r mut Simulation<'a>,
    plan: &'r Plan,
    purpose: Purpose,
    run: Run,
    /// The pods that have found no node.
    waiting: Vec<usize>,
    /// Those that have just joined or come back.
    fresh_nodes: Vec<usize>,
    cursor: usize,
}

/// The pods of one budget on the nodes of a step.
#[derive(Default)]
struct Queue {
    pods: VecDeque<usize>,
    pace: Pace,
}

impl Runner<'_, '_> {
    fn drain(&mut self, step: usize) {
        let nodes = &self.plan.steps[step];
        self.simulation.cordon(self.plan, step);
        self.fresh_nodes.extend(
            nodes.iter().filter(|&&node| self.plan.replaces(node)).map(|&node| self.simulation.layout.nodes.twin(node)),
        );
        let leaving: Vec<Vec<usize>> = nodes.iter().map(|&node| self.simulation.leaving(node).collect()).collect();
        let mut queues: BTreeMap<Option<usize>, Queue> = BTreeMap::new();
        let mut in_order = leaving.concat();
        in_order.sort_unstable();
        in_order
            .iter()
            .for_each(|&pod| queues.entry(self.simulation.pods[pod].budget).or_default().pods.push_back(pod));

        let mut open: Vec<(&Option<usize>, &mut Queue)> = queues.iter_mut().collect();
        for round in 1.. {
            let evicted: Vec<usize> =
                open.iter_mut().flat_map(|(budget, queue)| self.evict(**budget, queue, step, round)).collect();
            open.retain(|(_, queue)| !queue.pods.is_empty());
            let is_idle = evicted.is_empty();
            let mut has_placed = self.place(evicted);
            if is_idle {
                let budgets: Vec<Option<usize>> = open.iter().map(|(budget, _)| **budget).collect();
                has_placed |= self.place_waiting_pods_of(&budgets);
            }
            if open.is_empty() || (is_idle && !has_placed && round > 1) {
                break;
            }
        }
        for (budget, queue) in open {
            let pods = queue.pods.make_contiguous();
            let wanted = budget.filter(|&budget| [Purpose::Forecast, Purpose::TrialOf(budget)].contains(&self.purpose));
            self.run.stalls.extend(wanted.map(|budget| Stall::now(self.simulation, step, budget, pods)));
        }
        let was_here =
            |pod: usize| self.simulation.pods[pod].origin.is_some_and(|node| self.plan.step_of(node) == Some(step));
        let unplaced =
            in_order.into_iter().filter(|&pod| self.simulation.state(pod) == State::Unscheduled && was_here(pod));
        self.run.unplaced.extend(unplaced);

        for (&node, pods) in nodes.iter().zip(leaving) {
            let pace = self.run.paces.entry(node).or_default();
            pace.evictions = pods.len();
            for pod in pods.into_iter().map(|pod| &self.simulation.pods[pod]) {
                // Which of a budget's pods goes last is a race.
                let own = if pod.budget.is_some() {
                    queues[&pod.budget].pace
                } else {
                    Pace { rounds: 1, seconds: grace(pod.status()), evictions: 1 }
                };
                *pace = Pace { rounds: pace.rounds.max(own.rounds), seconds: pace.seconds.max(own.seconds), ..*pace };
            }
        }
    }

    /// Evicts the pods that go in this round.
    fn evict(&mut self, budget: Option<usize>, queue: &mut Queue, step: usize, round: u32) -> Vec<usize> {
        let simulation = &mut *self.simulation;
        let mut allowed = budget.map_or(0, |budget| {
            let own = &simulation.budgets[budget];
            let allowed = simulation.disruptions_allowed(budget, self.plan, step);
            // The first try meets the status as it is, before a starting pod is Ready or a finished one is gone.
            let has_waited = round > 1
                || (step > 0
                    && (own.counting == Counting::Works || simulation.counted_from(budget, self.plan) < Some(step)));
            if has_waited { allowed } else { allowed.min(own.live.status.usable()) }
        });
        let mut evicted = Vec::new();
        if round == 1 || queue.pods.back().is_some_and(|&pod| !simulation.state(pod).is_ready()) {
            evicted.extend(queue.pods.iter().filter(|&&pod| simulation.guard(pod).is_none()));
            queue.pods.retain(|&pod| simulation.guard(pod).is_some());
            queue.pods.make_contiguous().sort_by_key(|&pod| !simulation.state(pod).is_ready());
        }
        while allowed > 0
            && let Some(pod) = queue.pods.pop_front()
        {
            evicted.push(pod);
            allowed -= 1;
        }
        if let Some(longest) = evicted.iter().map(|&pod| grace(simulation.pods[pod].status())).max() {
            queue.pace = Pace { rounds: round, seconds: queue.pace.seconds + longest, ..queue.pace };
        }
        evicted.iter().for_each(|&pod| simulation.evict(pod));
        evicted.retain(|&pod| simulation.state(pod) == State::Unscheduled);
        evicted
    }

    /// Returns whether any found a node.
    fn place(&mut self, pods: Vec<usize>) -> bool {
        let (count, mut turned_down) = (pods.len(), HashSet::default());
        let before = self.waiting.len();
        for pod in pods {
            let shape = self.simulation.pods[pod].shape;
            if self.simulation.creation(pod) != Creation::Done || turned_down.contains(&shape) {
                self.waiting.push(pod);
            } else if let Some(node) = self.choose_node(pod) {
                self.simulation.place(pod, node);
            } else {
                self.waiting.push(pod);
                turned_down.insert(shape);
            }
        }
        self.waiting.len() - before < count
    }

    /// Trying all of them in each round would take too long in a full cluster.
    fn place_waiting_pods_of(&mut self, budgets: &[Option<usize>]) -> bool {
        let matters = |pod: &mut usize| budgets.binary_search(&self.simulation.pods[*pod].budget).is_ok();
        let pods = self.waiting.extract_if(.., matters).collect();
        self.place(pods)
    }

    /// As the scheduler's default scores do, it prefers a node with few of the pod's siblings, and then an empty one.
    fn choose_node(&mut self, pod: usize) -> Option<usize> {
        let simulation = &*self.simulation;
        let (shape, count) = (simulation.shape(pod), simulation.layout.nodes.count());
        let fit = simulation.scheduler.fit(shape);
        let onward = fit.nodes_in(self.cursor..count).chain(fit.nodes_in(0..self.cursor));
        let scored: Vec<usize> = onward.take(NODES_SCORED).collect();
        self.run.work += WORK_OF_A_MOVE + if scored.len() < NODES_SCORED { count } else { 0 };
        self.cursor = scored.last().map_or(self.cursor, |last| (last + 1) % count);
        let fresh = self.fresh_nodes.iter().copied().filter(|&node| fit.admits(node)).take(NODES_SCORED);
        fresh.chain(scored).min_by_key(|&node| (simulation.siblings_on(node, pod), simulation.pods_on(node).len()))
    }

    fn bring_back(&mut self, step: usize) {
        let nodes = &self.plan.steps[step];
        let left: Vec<usize> = nodes.iter().flat_map(|&node| self.simulation.pods_on(node)).copied().collect();
        for pod in left {
            if self.simulation.pods[pod].moves {
                self.simulation.end_step_for(pod, self.plan, step);
                self.waiting.extend((self.simulation.state(pod) == State::Unscheduled).then_some(pod));
            }
        }
        self.simulation.end_upgrade_of_nodes(self.plan, step);
        let in_service =
            |&node: &usize| if self.plan.replaces(node) { self.simulation.layout.nodes.twin(node) } else { node };
        self.fresh_nodes = nodes.iter().map(in_service).collect();

        self.waiting.sort_unstable();
        self.run.work += self.waiting.len() * nodes.len();
        for pod in std::mem::take(&mut self.waiting) {
            let simulation = &*self.simulation;
            let reach = simulation.layout.reach(simulation.shape(pod));
            let mut nodes = self.fresh_nodes.iter().copied().filter(|&node| reach[node]).peekable();
            let fit = nodes.peek().is_some().then(|| simulation.scheduler.fit(simulation.shape(pod)));
            match nodes.find(|&node| fit.as_ref().is_some_and(|fit| fit.admits(node))) {
                Some(node) if simulation.creation(pod) == Creation::Done => self.simulation.place(pod, node),
                _ => self.waiting.push(pod),
            }
        }
    }
}
