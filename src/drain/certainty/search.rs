//! Tries every order of evictions and every node that the scheduler could choose, for as long as its effort lasts.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::crowd::Crowd;
use crate::drain::{
    Plan,
    roster::State,
    simulation::{Creation, Simulation},
    stall::Stall,
};

/// The work that a search may still do, in tests of a node and moves of a pod.
pub struct Effort(pub usize);

struct OutOfEffort;

impl Effort {
    fn spend(&mut self, work: usize) -> Result<(), OutOfEffort> {
        self.0 = self.0.saturating_sub(work);
        if self.0 == 0 { Err(OutOfEffort) } else { Ok(()) }
    }
}

#[derive(Default)]
pub struct Explored {
    /// It has seen every course of the steps before this one.
    pub steps: usize,
    pub stalls: Vec<FoundStall>,
    /// The first step in which a replacement could preempt a pod.
    pub preemption: Option<usize>,
}

pub struct FoundStall {
    pub example: Stall,
    /// Whether no course that gets this far finishes the step, with this budget among the causes.
    pub is_sure: bool,
}

/// The states of the members, in their order.
type Moment = Vec<State>;

/// The other movers count only by the resources that they might use, so they must be no part of the members' rules.
pub fn search(
    simulation: &mut Simulation,
    plan: &Plan,
    mut members: Vec<usize>,
    unscheduled: &[usize],
    effort: &mut Effort,
) -> Explored {
    // Pods that could swap places unnoticed stand side by side, so that sorting their states makes like moments equal.
    let in_a_sequence: HashSet<usize> = members
        .iter()
        .flat_map(|&pod| simulation.pods[pod].predecessor.map(|before| [before, pod]))
        .flatten()
        .collect();
    let kind = |pod: &usize| {
        let own = &simulation.pods[*pod];
        let is_unique = in_a_sequence.contains(pod) || own.comes_back_different();
        (own.shape, own.budget, own.successor, is_unique.then_some(*pod))
    };
    members.sort_by_key(kind);
    let twins = members.chunk_by(|one, other| kind(one) == kind(other)).map(<[usize]>::len).collect();

    let (checkpoint, crowd) = (simulation.checkpoint(&members), Crowd::new(simulation.layout));
    let is_member = members.iter().copied().collect();
    let mut search = Search {
        simulation,
        plan,
        members,
        is_member,
        twins,
        crowd,
        lifted: Vec::new(),
        effort,
        found: Explored::default(),
    };
    let _ = search.all_steps(unscheduled);
    let Search { simulation, lifted, found, .. } = search;
    lifted.into_iter().for_each(|(pod, state)| simulation.set(pod, state));
    simulation.restore(checkpoint);
    found
}

struct Search<'s, 'a> {
    simulation: &'s mut Simulation<'a>,
    plan: &'s Plan,
    members: Vec<usize>,
    is_member: HashSet<usize>,
    /// The lengths of the runs of like members.
    twins: Vec<usize>,
    /// The other pods that have been evicted so far, and where they were.
    crowd: Crowd<'a>,
    lifted: Vec<(usize, State)>,
    effort: &'s mut Effort,
    found: Explored,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Draining,
    /// The nodes are back, and the next are not cordoned yet.
    Between,
}

#[derive(Default)]
struct Moves {
    next: Vec<Move>,
    /// Whether one of them is bound to happen, so that the drain cannot come to rest here.
    is_forced: bool,
}

enum Move {
    Evict { pod: usize },
    Place { pod: usize, node: usize },
}

impl Search<'_, '_> {
    fn all_steps(&mut self, unscheduled: &[usize]) -> Result<(), OutOfEffort> {
        let mut moments = vec![self.moment()];
        self.effort.spend(10 * unscheduled.len())?;
        self.lift(unscheduled.into());
        for step in 0..self.plan.steps.len() {
            self.effort
                .spend(self.plan.steps[step].iter().map(|&node| 1 + 10 * self.simulation.pods_on(node).len()).sum())?;
            self.go_to(&moments[0]);
            self.simulation.cordon(self.plan, step);
            self.lift(self.plan.steps[step].iter().flat_map(|&node| self.simulation.leaving(node)).collect());
            let ends = self.ends(moments, step, Phase::Draining)?;
            moments = self.judge(ends, step);
            self.found.steps = step + 1;
            if step + 1 < self.plan.steps.len() {
                self.simulation.end_upgrade_of_nodes(self.plan, step);
                let after = moments.iter().map(|moment| self.after_step(moment, step)).collect();
                moments = self.ends(after, step, Phase::Between)?;
            }
        }
        Ok(())
    }

    fn lift(&mut self, pods: Vec<usize>) {
        for pod in pods.into_iter().filter(|pod| !self.is_member.contains(pod)) {
            self.crowd.add(self.simulation, pod);
            self.lifted.push((pod, self.simulation.state(pod)));
            self.simulation.set(pod, State::Gone);
        }
    }

    fn moment(&self) -> Moment {
        let mut moment: Moment = self.members.iter().map(|&pod| self.simulation.state(pod)).collect();
        let mut rest = &mut moment[..];
        for &length in &self.twins {
            rest.split_off_mut(..length).into_iter().for_each(|run| run.sort_unstable());
        }
        moment
    }

    fn go_to(&mut self, moment: &Moment) {
        self.members.iter().zip(moment).for_each(|(&pod, &state)| self.simulation.set(pod, state));
    }

    fn after_step(&mut self, moment: &Moment, step: usize) -> Moment {
        self.go_to(moment);
        self.members.iter().for_each(|&pod| self.simulation.end_step_for(pod, self.plan, step));
        self.moment()
    }

    fn leaving(&self, step: usize) -> impl Iterator<Item = usize> {
        self.members.iter().copied().filter(move |&pod| {
            matches!(self.simulation.state(pod), State::On { node, .. } if self.plan.step_of(node) == Some(step))
        })
    }

    /// The moments at which the cluster may come to rest.
    fn ends(&mut self, starts: Vec<Moment>, step: usize, phase: Phase) -> Result<Vec<Moment>, OutOfEffort> {
        let (mut seen, mut ends) = (HashSet::default(), Vec::new());
        let mut open: Vec<Moment> = starts.into_iter().filter(|moment| seen.insert(moment.clone())).collect();
        let is_last = step + 1 == self.plan.steps.len();
        while let Some(moment) = open.pop() {
            self.go_to(&moment);
            if is_last && self.leaving(step).all(|pod| self.simulation.pods[pod].budget.is_none()) {
                ends.push(moment);
                continue;
            }
            let Moves { next, is_forced } = self.moves(step, phase)?;
            for own in next {
                self.effort.spend(self.members.len())?;
                let (Move::Evict { pod } | Move::Place { pod, .. }) = own;
                let before = self.simulation.state(pod);
                match own {
                    Move::Evict { pod } => self.simulation.evict(pod),
                    Move::Place { pod, node } => self.simulation.place(pod, node),
                }
                let after = self.moment();
                self.simulation.set(pod, before);
                open.extend(seen.insert(after.clone()).then_some(after));
            }
            ends.extend((!is_forced).then_some(moment));
        }
        Ok(ends)
    }

    fn moves(&mut self, step: usize, phase: Phase) -> Result<Moves, OutOfEffort> {
        let simulation = &*self.simulation;
        let mut moves = Moves::default();
        for pod in self.leaving(step).filter(|_| phase == Phase::Draining) {
            // Nothing is lost by evicting it first, since its replacement may still be placed last.
            if simulation.pods[pod].budget.is_none()
                && simulation.shape(pod).tallies.is_empty()
                && simulation.pods[pod].predecessor.is_none()
            {
                return Ok(Moves { next: vec![Move::Evict { pod }], is_forced: true });
            }
            if simulation.guard(pod).is_none_or(|budget| simulation.disruptions_allowed(budget, self.plan, step) > 0) {
                moves.next.push(Move::Evict { pod });
                moves.is_forced = true;
            }
        }
        let mut first = 0;
        for length in self.twins.clone() {
            let mut run = self.members[first..first + length].iter().copied();
            if let Some(pod) = run.find(|&pod| self.simulation.state(pod) == State::Unscheduled) {
                self.add_placements(&mut moves, pod, step, phase)?;
            }
            first += length;
        }
        Ok(moves)
    }

    fn add_placements(&mut self, moves: &mut Moves, pod: usize, step: usize, phase: Phase) -> Result<(), OutOfEffort> {
        let (simulation, shape) = (&*self.simulation, self.simulation.shape(pod));
        let creation = simulation.creation(pod);
        if creation == Creation::Withheld {
            return Ok(());
        }
        self.effort.spend(simulation.layout.reach(shape).count_ones(..) + simulation.layout.nodes.count() / 64)?;
        let mut fit = simulation.scheduler.fit(shape);
        let mut nodes: Vec<usize> = fit.nodes().collect();
        let may_find_none = self.crowd.can_fill(&simulation.scheduler, shape, &nodes);
        moves.is_forced |= !may_find_none && creation == Creation::Done && shape.unweighed.is_none();
        if may_find_none
            && self.found.preemption.is_none()
            && simulation.could_preempt(shape, |lower| !lower.is_empty())
        {
            self.found.preemption = Some(step);
        }
        if let (Some(affinity), Some(anchors), Phase::Draining) = (&shape.affinity, &mut fit.anchors, phase)
            && self.members.iter().any(|&other| simulation.shape(other).counts_in(affinity.tally))
        {
            self.plan.steps[step].iter().for_each(|&node| anchors.add_terminating_pod(node));
            nodes = fit.nodes().collect();
        }
        moves.next.extend(nodes.into_iter().map(|node| Move::Place { pod, node }));
        Ok(())
    }

    /// Notes the stalls, and returns the moments from which the next step starts.
    fn judge(&mut self, ends: Vec<Moment>, step: usize) -> Vec<Moment> {
        let (mut finished, mut stalled) = (Vec::new(), Vec::new());
        let mut examples = BTreeMap::<usize, (Stall, usize)>::new();
        for end in ends {
            self.go_to(&end);
            let mut held = BTreeMap::<usize, Vec<usize>>::new();
            for pod in self.leaving(step) {
                self.simulation.pods[pod]
                    .budget
                    .into_iter()
                    .for_each(|budget| held.entry(budget).or_default().push(pod));
            }
            for (&budget, pods) in &held {
                examples.entry(budget).or_insert_with(|| (Stall::now(self.simulation, step, budget, pods), 0)).1 += 1;
            }
            if held.is_empty() { &mut finished } else { &mut stalled }.push(end);
        }
        let has_one_cause = examples.values().any(|&(_, ends)| ends == stalled.len());
        for (example, ends) in examples.into_values() {
            let is_sure = finished.is_empty() && (ends == stalled.len() || !has_one_cause);
            self.found.stalls.push(FoundStall { example, is_sure });
        }
        if finished.is_empty() { stalled } else { finished }
    }
}
