//! A budget's healthy pods at worst and at best, which settle most drains without a search.

use foldhash::{HashMap, HashSet};

use super::guarantees::{Guarantee, Guarantees};
use crate::drain::{
    Plan,
    roster::{Health, State},
    scheduler::{Scheduler, Shape},
    simulation::Simulation,
};

/// Whether the budget lets each of its `movers` go, whatever happens to the replacements without a guarantee.
pub fn surely_lets_go(
    simulation: &Simulation,
    plan: &Plan,
    budget: usize,
    movers: &[usize],
    guarantees: &Guarantees,
) -> bool {
    let own = &simulation.budgets[budget];
    let step_of = |pod: usize| simulation.state(pod).node().and_then(|node| plan.step_of(node)).unwrap_or(0);
    let is_counted =
        simulation.counted_from(budget, plan).is_some_and(|first| movers.iter().all(|&pod| step_of(pod) >= first));
    let will_be_evicted_as = |health: Health| {
        movers.iter().any(|&pod| {
            matches!(simulation.state(pod), State::On { health: own, .. } if own == health)
                || (plan.is_rolling() && simulation.pods[pod].successor == Some(health))
        })
    };

    let (mut at_risk, mut missed_for_a_step, mut sure, mut mended) = (0, Vec::new(), 0, 0);
    for &pod in movers {
        let heals = simulation.pods[pod].successor == Some(Health::Ready)
            && step_of(pod) == 0
            && simulation.guard(pod).is_none();
        match (simulation.state(pod).is_ready(), guarantees.of_pod(simulation, plan, pod)) {
            (true, Guarantee::None) => at_risk += 1,
            (true, Guarantee::AfterItsStep) => missed_for_a_step.push(pod),
            (true, Guarantee::AtOnce) => sure += 1,
            (false, Guarantee::AtOnce) if heals => mended += 1,
            (false, _) => {}
        }
    }
    let fewest = own.healthy + mended - at_risk - most_on_one_node(simulation, &missed_for_a_step);
    // Where every pod is at risk, the one that waits is among those that were subtracted.
    let while_one_waits = fewest + u32::from(sure + mended == 0);
    let lets_ready_go = is_counted && while_one_waits > own.desired_healthy;
    let lets_unready_go = own.frees_unready_pods() || (is_counted && fewest > own.desired_healthy);
    (lets_ready_go || !will_be_evicted_as(Health::Ready)) && (lets_unready_go || !will_be_evicted_as(Health::Unready))
}

/// However they are moved about.
fn most_on_one_node(simulation: &Simulation, pods: &[usize]) -> u32 {
    let layout = simulation.layout;
    let (mut pinned, mut rivalries, mut others) = (HashMap::<usize, u32>::default(), HashSet::default(), 0);
    for shape in pods.iter().map(|&pod| simulation.next_shape(pod)) {
        let reach = layout.reach(shape);
        let mut with_itself = shape.avoids.iter().filter(|avoid| shape.counts_in(avoid.tally));
        if let Some(avoid) = with_itself.find(|avoid| reach.is_subset(&layout.topologies[avoid.topology].members)) {
            rivalries.insert(avoid.tally);
        } else if reach.count_ones(..) == 1 {
            *pinned.entry(shape.reach).or_default() += 1;
        } else {
            others += 1;
        }
    }
    pinned.into_values().max().unwrap_or(0) + rivalries.len() as u32 + others
}

/// Why a budget holds a pod in every course of a drain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hang {
    /// It would even if every replacement found a node.
    ByItself,
    ForLackOfNodes,
}

/// A plan's pods that belong to one budget.
pub struct Cast {
    /// With where they are at the start.
    pub pods: Vec<(usize, State)>,
    pub healthy: u32,
}

/// The simulation is at the step, without the pods that this and the earlier steps have evicted.
pub fn sure_hang(simulation: &Simulation, plan: &Plan, step: usize, budget: usize, cast: &Cast) -> Option<Hang> {
    let own = &simulation.budgets[budget];
    let (mut ready, mut has_unready, mut healers) = (Vec::new(), false, Vec::new());
    for &(pod, state) in &cast.pods {
        let own_step = state.node().and_then(|node| plan.step_of(node));
        match state {
            State::On { health: Health::Ready, .. } => ready.extend((own_step == Some(step)).then_some(pod)),
            _ => {
                has_unready |= own_step == Some(step) && matches!(state, State::On { health: Health::Unready, .. });
                let heals =
                    simulation.pods[pod].successor == Some(Health::Ready) && own_step.is_none_or(|own| own <= step);
                healers.extend(heals.then_some(pod));
            }
        }
    }
    let is_counted = simulation.counted_from(budget, plan).is_some_and(|first| first <= step);
    let allows_one = |healthy: u32| is_counted && healthy > own.desired_healthy;
    let frees_unready =
        |healthy: u32| own.always_allows_unready || (healthy >= own.desired_healthy && own.desired_healthy > 0);
    // Unless unready pods may go from the start, only those that need no eviction can heal first.
    let unguarded = |pod: &&usize| {
        !cast.pods.iter().any(|own| own.0 == **pod && matches!(own.1, State::On { health: Health::Unready, .. }))
    };
    let before_any_eviction = cast.healthy + healers.iter().filter(unguarded).count() as u32;
    let is_frozen = !allows_one(before_any_eviction) && !frees_unready(before_any_eviction);
    let at_best = cast.healthy + healers.len() as u32;
    if (is_frozen && (has_unready || !ready.is_empty())) || (!ready.is_empty() && !allows_one(at_best)) {
        return Some(Hang::ByItself);
    }

    let before_the_last = (ready.len() as u32).checked_sub(1)?;
    // In a later step, a pod may have been mended on a node that is cordoned by now.
    let (mended, to_place) = if step == 0 { (0, [ready, healers].concat()) } else { (healers.len() as u32, ready) };
    let placed = most_placed(simulation, &to_place).min(to_place.len() as u32 - 1);
    (!allows_one((cast.healthy + mended + placed).saturating_sub(before_the_last))).then_some(Hang::ForLackOfNodes)
}

/// Whether the replacements that all budgets together wait for need more of some resource than a set of nodes has left.
///
/// Only pods with exactly that reach count. The simulation is as for `sure_hang`.
pub fn is_overrun(simulation: &Simulation, plan: &Plan, step: usize, reach: usize, casts: &[(usize, &Cast)]) -> bool {
    let Simulation { layout, scheduler, .. } = simulation;
    let mut needed = HashMap::<usize, i128>::default();
    for &(budget, cast) in casts {
        let is_leaving =
            |state: State| state.is_ready() && state.node().is_some_and(|node| plan.step_of(node) == Some(step));
        let leaving: Vec<&Shape> =
            cast.pods.iter().filter(|own| is_leaving(own.1)).map(|own| simulation.shape(own.0)).collect();
        let at_best = cast.healthy + cast.pods.iter().filter(|own| !own.1.is_ready()).count() as u32;
        let spare = at_best.saturating_sub(simulation.budgets[budget].desired_healthy) as usize;
        if spare == 0
            || leaving.len() <= spare
            || leaving.iter().any(|shape| shape.reach != reach || shape.tolerates_cordon)
        {
            continue;
        }
        for resource in leaving[0].requests.iter().map(|request| request.resource) {
            let amount =
                |shape: &&Shape| shape.requests.iter().find(|own| own.resource == resource).map_or(0, |own| own.amount);
            let least = leaving.iter().map(amount).min().unwrap_or(0);
            *needed.entry(resource).or_default() += i128::from(least) * (leaving.len() - spare) as i128;
        }
    }
    let open = || {
        layout.node_sets[reach].intersection(&scheduler.nodes.present).filter(|&node| !scheduler.nodes.cordoned[node])
    };
    needed
        .into_iter()
        .any(|(resource, needed)| needed > open().map(|node| i128::from(scheduler.free(node)[resource].max(0))).sum())
}

fn most_placed(simulation: &Simulation, pods: &[usize]) -> u32 {
    let mut by_shape = HashMap::<usize, u32>::default();
    let replaced = pods.iter().map(|&pod| &simulation.pods[pod]).filter(|pod| pod.successor == Some(Health::Ready));
    replaced.for_each(|pod| *by_shape.entry(pod.shape).or_default() += 1);
    by_shape
        .into_iter()
        .map(|(shape, pods)| places(&simulation.scheduler, &simulation.layout.shapes[shape], pods))
        .sum()
}

/// The most pods of one shape that the nodes can take, up to `wanted`.
pub fn places(scheduler: &Scheduler, shape: &Shape, wanted: u32) -> u32 {
    let rivalry = shape.avoids.iter().find(|avoid| shape.counts_in(avoid.tally));
    let (mut places, mut domains) = (0, HashSet::default());
    for node in scheduler.fit_at_best(shape).nodes() {
        places += match rivalry.and_then(|avoid| scheduler.layout.domain(avoid.topology, node)) {
            Some(domain) => i64::from(domains.insert(domain)),
            None => shape.requests.iter().map(|own| scheduler.free(node)[own.resource] / own.amount).min().unwrap_or(0),
        };
        if places >= wanted.into() {
            return wanted;
        }
    }
    places as u32
}
