//! Whether a budget holds a drain however the scheduler chooses, never does, or does only in some courses.
//!
//! Bounds come first, since they hold at any size. What they leave open is searched: one budget's pods at a time,
//! and then all pods together.

mod bounds;
mod crowd;
mod guarantees;
mod search;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::{
    Plan,
    roster::State,
    run::Run,
    simulation::Simulation,
    stall::{Loss, Stall},
};
use bounds::{Cast, Hang};
use guarantees::Guarantees;
pub use search::Effort;
use search::{Explored, FoundStall};

/// About a third of a second.
const MOST_EFFORT_OF_A_SEARCH: usize = 6_000_000;
/// A search still gets this much once the forecast's own is spent, or in a plan that is too large to be seen through.
const LEAST_EFFORT_OF_A_SEARCH: usize = 20_000;
/// More pods than this have too many courses to try.
const MOST_SEARCHED_TOGETHER: usize = 60;
const MOST_MOVERS_SEEN_THROUGH: usize = 5000;

#[derive(Default)]
pub struct Outlook {
    pub risks: Vec<Risk>,
    /// Of the run's unplaced pods, those for which there is no node in any course, with the scheduler's reasons.
    pub homeless: HashMap<usize, String>,
}

/// A budget that may hold a drain.
pub struct Risk {
    pub budget: usize,
    /// The first step in which it may.
    pub step: usize,
    /// Whether it was not ruled out for the later steps either.
    pub is_open_ended: bool,
    pub certainty: Certainty,
    /// A course in which it does, if one was found.
    pub example: Option<Stall>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    Sure,
    DependsOnPacking,
    DependsOnPreemption,
}

pub fn outlook(simulation: &mut Simulation, plan: &Plan, run: &Run, effort: &mut Effort) -> Outlook {
    simulation.rehearse(plan, |simulation, movers| {
        let mut casts = BTreeMap::<usize, Vec<usize>>::new();
        for &pod in movers {
            simulation.pods[pod].budget.into_iter().for_each(|budget| casts.entry(budget).or_default().push(pod));
        }
        let unscheduled = simulation.unscheduled_movers(plan);
        Assessor { simulation, plan, movers, unscheduled, casts, run, effort }.assess()
    })
}

struct Assessor<'s, 'a> {
    simulation: &'s mut Simulation<'a>,
    plan: &'s Plan,
    movers: &'s [usize],
    /// Those of them that have no node at the start.
    unscheduled: Vec<usize>,
    /// The movers of each budget.
    casts: BTreeMap<usize, Vec<usize>>,
    run: &'s Run,
    effort: &'s mut Effort,
}

impl Assessor<'_, '_> {
    fn assess(mut self) -> Outlook {
        let (hangs, homeless) = self.sure_hangs();
        let waiting = self.budgets_in_doubt(&Guarantees::default());
        if waiting.is_empty() && self.plan.node_count() == 1 {
            return Outlook { risks: Vec::new(), homeless };
        }
        let wanted: Vec<usize> = waiting.iter().flat_map(|budget| &self.casts[budget]).copied().collect();
        let guarantees = Guarantees::of(self.simulation, self.plan, self.movers, &wanted);
        let in_doubt = self.budgets_in_doubt(&guarantees);

        let mut risks = match guarantees.preempting_priority {
            None => self.search_one_by_one(&in_doubt, &hangs),
            Some(priority) => self.search_with_preemption(&waiting, priority),
        };
        for (stall, hang) in self.run.stalls.iter().zip(hangs) {
            let is_sure = hang == Some(Hang::ByItself) || (hang.is_some() && guarantees.preempting_priority.is_none());
            if is_sure {
                // An upgrade's other steps may hang too, unless it is the budget itself that settles them.
                let says_more = |risk: &Risk| match risk.certainty {
                    Certainty::Sure => risk.step != stall.step,
                    _ => hang != Some(Hang::ByItself) && self.plan.is_rolling(),
                };
                risks.retain(|risk| risk.budget != stall.budget || says_more(risk));
                risks.push(Risk {
                    budget: stall.budget,
                    step: stall.step,
                    is_open_ended: false,
                    certainty: Certainty::Sure,
                    example: Some(stall.clone()),
                });
            }
        }
        Outlook { risks, homeless }
    }

    fn budgets_in_doubt(&self, guarantees: &Guarantees) -> Vec<usize> {
        let is_safe = |(budget, pods): &(&usize, &Vec<usize>)| {
            bounds::surely_lets_go(self.simulation, self.plan, **budget, pods, guarantees)
        };
        self.casts.iter().filter(|cast| !is_safe(cast)).map(|(&budget, _)| budget).collect()
    }

    /// For each of the run's stalls, whether every course has it. And the unplaced pods that no course places.
    fn sure_hangs(&mut self) -> (Vec<Option<Hang>>, HashMap<usize, String>) {
        let (simulation, Run { stalls, unplaced, .. }) = (&mut *self.simulation, self.run);
        let (mut hangs, mut homeless) = (Vec::new(), HashMap::default());
        let step_of = |simulation: &Simulation, pod: usize| self.plan.step_of(simulation.pods[pod].origin?);
        let steps =
            stalls.iter().map(|stall| stall.step).chain(unplaced.last().and_then(|&pod| step_of(simulation, pod)));
        let Some(last) = steps.max() else { return (hangs, homeless) };
        let cast = |(&budget, pods): (&usize, &Vec<usize>)| {
            let pods = pods.iter().map(|&pod| (pod, simulation.state(pod))).collect();
            (budget, Cast { pods, healthy: simulation.budgets[budget].healthy })
        };
        let casts: HashMap<usize, Cast> = self.casts.iter().map(cast).collect();
        let checkpoint = simulation.checkpoint(self.movers);
        let (mut stalls, mut unplaced) = (stalls.iter().peekable(), unplaced.iter().peekable());
        for step in 0..=last {
            let leaving: Vec<usize> = self.plan.steps[step].iter().flat_map(|&node| simulation.leaving(node)).collect();
            let budgets: HashSet<usize> = leaving.iter().filter_map(|&pod| simulation.pods[pod].budget).collect();
            let in_step: Vec<(usize, &Cast)> = budgets.into_iter().map(|budget| (budget, &casts[&budget])).collect();
            leaving.into_iter().for_each(|pod| simulation.set(pod, State::Gone));
            let mut overrun = HashMap::default();
            simulation.cordon(self.plan, step);
            while let Some(stall) = stalls.next_if(|stall| stall.step == step) {
                // Which of the budgets is the one to hang is then a race.
                let with_others = || {
                    let Some(Loss::Unplaced { pod, .. }) = stall.loss else { return None };
                    let reach = simulation.shape(pod).reach;
                    let is_overrun = || bounds::is_overrun(simulation, self.plan, step, reach, &in_step);
                    overrun.entry(reach).or_insert_with(is_overrun).then_some(Hang::ForLackOfNodes)
                };
                hangs.push(
                    bounds::sure_hang(simulation, self.plan, step, stall.budget, &casts[&stall.budget])
                        .or_else(with_others),
                );
            }
            let mut by_shape = HashMap::default();
            while let Some(&pod) = unplaced.next_if(|&&pod| step_of(simulation, pod) == Some(step)) {
                let (shape, scheduler) = (simulation.shape(pod), &simulation.scheduler);
                let reasons = || {
                    let has_no_node = bounds::places(scheduler, shape, 1) == 0;
                    (has_no_node && !simulation.could_preempt(shape, |lower| !lower.is_empty()))
                        .then(|| scheduler.fit(shape).in_words())
                };
                homeless.extend(
                    by_shape
                        .entry(simulation.pods[pod].shape)
                        .or_insert_with(reasons)
                        .clone()
                        .map(|reasons| (pod, reasons)),
                );
            }
            simulation.end_upgrade_of_nodes(self.plan, step);
        }
        simulation.restore(checkpoint);
        (hangs, homeless)
    }

    fn search(&mut self, members: Vec<usize>) -> Explored {
        if members.len() > MOST_SEARCHED_TOGETHER {
            return Explored::default();
        }
        let available = if self.movers.len() > MOST_MOVERS_SEEN_THROUGH { 0 } else { self.effort.0 / 2 };
        let given = available.clamp(LEAST_EFFORT_OF_A_SEARCH, MOST_EFFORT_OF_A_SEARCH);
        let mut effort = Effort(given);
        let explored = search::search(self.simulation, self.plan, members, &self.unscheduled, &mut effort);
        self.effort.0 = self.effort.0.saturating_sub(given - effort.0);
        explored
    }

    fn search_one_by_one(&mut self, budgets: &[usize], hangs: &[Option<Hang>]) -> Vec<Risk> {
        let hanging: HashSet<usize> = self
            .run
            .stalls
            .iter()
            .zip(hangs)
            .filter(|(_, hang)| **hang == Some(Hang::ByItself) || (hang.is_some() && !self.plan.is_rolling()))
            .map(|(stall, _)| stall.budget)
            .collect();
        let budgets: Vec<usize> = budgets.iter().copied().filter(|budget| !hanging.contains(budget)).collect();
        if budgets.is_empty() {
            return Vec::new();
        }
        let ties = Ties::of(self.simulation, self.movers);
        let (mut risks, mut open, mut has_searched_all) = (Vec::new(), Vec::new(), false);
        for budget in budgets {
            let members = ties.closure(self.simulation, &self.casts, budget);
            has_searched_all |= members.len() == self.movers.len();
            let explored = self.search(members);
            let own = self.risks_of(budget, &explored);
            if own.iter().any(|risk| risk.certainty != Certainty::Sure) {
                open.push(budget);
            }
            risks.extend(own);
        }
        if !open.is_empty() && !has_searched_all && hangs.iter().all(Option::is_none) {
            let explored = self.search(self.movers.into());
            for budget in open {
                let own = self.risks_of(budget, &explored);
                if explored.steps == self.plan.steps.len() || own.iter().any(|risk| risk.certainty == Certainty::Sure) {
                    risks.retain(|risk| risk.budget != budget);
                    risks.extend(own);
                }
            }
        }
        risks
    }

    /// Preemption deletes pods without asking their budgets, and neither bounds nor search follow it further.
    fn search_with_preemption(&mut self, waiting: &[usize], priority: i32) -> Vec<Risk> {
        let has_victims = |budget: usize| {
            self.simulation.budgets[budget].pods.iter().any(|&pod| self.simulation.shape(pod).priority < priority)
        };
        let is_exposed = |budget: &usize| {
            waiting.binary_search(budget).is_ok() || (self.plan.node_count() > 1 && has_victims(*budget))
        };
        let exposed: Vec<usize> = self.casts.keys().copied().filter(is_exposed).collect();
        if exposed.is_empty() {
            return Vec::new();
        }
        let mut explored = self.search(self.movers.into());
        explored.steps = explored.preemption.map_or(explored.steps, |first| first.min(explored.steps));
        explored.stalls.retain(|found| found.example.step < explored.steps);
        let mut risks: Vec<Risk> = exposed.into_iter().flat_map(|budget| self.risks_of(budget, &explored)).collect();
        risks
            .iter_mut()
            .filter(|risk| risk.step >= explored.steps)
            .for_each(|risk| risk.certainty = Certainty::DependsOnPreemption);
        risks
    }

    fn risks_of(&self, budget: usize, explored: &Explored) -> Vec<Risk> {
        let risk = |FoundStall { example, is_sure }: &FoundStall| {
            let certainty = if *is_sure { Certainty::Sure } else { Certainty::DependsOnPacking };
            Risk {
                budget,
                step: example.step,
                is_open_ended: false,
                certainty,
                example: Some(self.more_telling(example)),
            }
        };
        let mut risks: Vec<Risk> =
            explored.stalls.iter().filter(|found| found.example.budget == budget).map(risk).collect();
        if explored.steps < self.plan.steps.len() {
            let first = self.run.stalls.partition_point(|stall| stall.step < explored.steps);
            let example = self.run.stalls[first..].iter().find(|stall| stall.budget == budget).cloned();
            risks.push(Risk {
                budget,
                step: explored.steps,
                is_open_ended: true,
                certainty: Certainty::DependsOnPacking,
                example,
            });
        }
        risks
    }

    /// The run has all pods in their places, so its reasons are those that a user would see.
    fn more_telling(&self, found: &Stall) -> Stall {
        let is_same = |stall: &&Stall| {
            stall.step == found.step
                && stall.budget == found.budget
                && matches!(stall.loss, Some(Loss::Unplaced { .. }))
        };
        self.run.stalls.iter().find(is_same).unwrap_or(found).clone()
    }
}

/// The movers by the tallies that they count in or watch.
struct Ties {
    by_tally: HashMap<usize, Vec<usize>>,
    is_mover: HashSet<usize>,
}

impl Ties {
    fn of(simulation: &Simulation, movers: &[usize]) -> Self {
        let mut by_tally = HashMap::<usize, Vec<usize>>::default();
        for &pod in movers {
            let (now, next) = (simulation.shape(pod), simulation.next_shape(pod));
            for &tally in now.tallies.iter().chain(next.tallies.iter().filter(|&&tally| !now.counts_in(tally))) {
                by_tally.entry(tally).or_default().push(pod);
            }
        }
        Self { by_tally, is_mover: movers.iter().copied().collect() }
    }

    /// A budget's movers, and all others on which their places or their evictions depend. It stops at too many.
    fn closure(&self, simulation: &Simulation, casts: &BTreeMap<usize, Vec<usize>>, budget: usize) -> Vec<usize> {
        let mut members: indexmap::IndexSet<usize> = casts[&budget].iter().copied().collect();
        let mut next = 0;
        while let Some(&pod) = members.get_index(next).filter(|_| members.len() <= MOST_SEARCHED_TOGETHER) {
            let watched = simulation.next_shape(pod).watched_tallies().filter_map(|tally| self.by_tally.get(&tally));
            let siblings = simulation.pods[pod].budget.map(|own| &casts[&own]);
            members.extend(watched.chain(siblings).flat_map(|pods| pods.iter().take(MOST_SEARCHED_TOGETHER + 1)));
            members.extend(simulation.predecessors(pod).filter(|before| self.is_mover.contains(before)));
            next += 1;
        }
        members.into_iter().collect()
    }
}
