//! Which replacements find a node however the scheduler chooses, shown without trying its choices.

use foldhash::{HashMap, HashSet};

use super::crowd::{Choice, Crowd};
use crate::drain::{
    Plan,
    roster::{Health, State},
    scheduler::{Shape, filters::spread::Spread},
    simulation::Simulation,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guarantee {
    #[default]
    None,
    /// At the latest when the node that it has left is back.
    AfterItsStep,
    AtOnce,
}

#[derive(Default)]
pub struct Guarantees {
    by_shape: HashMap<usize, Guarantee>,
    /// The highest priority among the replacements that might preempt other pods.
    pub preempting_priority: Option<i32>,
}

impl Guarantees {
    /// `wanted` are the movers whose replacements some budget waits for.
    pub fn of(simulation: &mut Simulation, plan: &Plan, movers: &[usize], wanted: &[usize]) -> Self {
        let replaced: Vec<usize> =
            movers.iter().copied().filter(|&pod| simulation.pods[pod].successor.is_some()).collect();
        let checkpoint = simulation.checkpoint(movers);
        let homing = shapes_that_fit_home(simulation, plan, &replaced);

        let mut crowd = Crowd::new(simulation.layout);
        let mut revised_shapes = Vec::new();
        for &pod in movers {
            if simulation.pods[pod].comes_back_different() {
                // In an upgrade, it keeps its old shape for some of the steps.
                if plan.is_rolling() {
                    crowd.add(simulation, pod);
                }
                simulation.revise(pod);
                revised_shapes.push(simulation.pods[pod].shape);
            }
            crowd.add(simulation, pod);
        }
        movers.iter().for_each(|&pod| simulation.set(pod, State::Gone));
        if !plan.is_rolling() {
            simulation.cordon(plan, 0);
        }
        let may_preempt = |pod: &&usize| simulation.shape(**pod).priority > simulation.lowest_priority;
        let of_interest =
            if plan.is_rolling() { &replaced } else { wanted }.iter().chain(replaced.iter().filter(may_preempt));
        let mut guarantees = Self::default();
        let mut prover = Prover { simulation, plan, crowd: &crowd, rounded: HashMap::default() };
        for &pod in of_interest {
            guarantees
                .by_shape
                .entry(simulation.pods[pod].shape)
                .or_insert_with(|| prover.guarantee(simulation.shape(pod)));
        }
        guarantees.add_homing(simulation, plan, homing, revised_shapes);

        let lowest_mover = movers.iter().map(|&pod| simulation.shape(pod).priority).min().unwrap_or_default();
        let unsure = guarantees.by_shape.iter().filter(|(_, own)| **own < Guarantee::AtOnce);
        let preempts = |shape: &&Shape| {
            let is_held_to_its_node = plan.is_rolling() && simulation.layout.reach(shape).count_ones(..) == 1;
            !is_held_to_its_node
                && simulation.could_preempt(shape, |lower| !lower.is_empty() || lowest_mover < shape.priority)
        };
        guarantees.preempting_priority = unsure
            .map(|(&shape, _)| &simulation.layout.shapes[shape])
            .filter(preempts)
            .map(|shape| shape.priority)
            .max();
        simulation.restore(checkpoint);
        guarantees
    }

    /// With those that its StatefulSet makes first.
    pub fn of_pod(&self, simulation: &Simulation, plan: &Plan, pod: usize) -> Guarantee {
        let of_one = |pod: usize| match simulation.pods[pod].successor {
            Some(Health::Ready) => self.by_shape.get(&simulation.pods[pod].next_shape).copied().unwrap_or_default(),
            _ => Guarantee::None,
        };
        let of_predecessor = |before: usize| match simulation.state(before) {
            state if !state.is_ready() => Guarantee::None,
            state if state.node().is_some_and(|node| plan.step_of(node).is_some()) => of_one(before),
            _ => Guarantee::AtOnce,
        };
        simulation.predecessors(pod).map(of_predecessor).fold(of_one(pod), Guarantee::min)
    }

    /// The pods of one node fit that node again, or its twin, unless a pod that has waited since earlier gets there first,
    /// or one comes back different.
    fn add_homing(
        &mut self,
        simulation: &Simulation,
        plan: &Plan,
        mut homing: HashSet<usize>,
        revised_shapes: Vec<usize>,
    ) {
        let layout = simulation.layout;
        homing.retain(|shape| self.by_shape.get(shape) == Some(&Guarantee::None));
        let fits_somewhere = |shape: &Shape| {
            let fit = simulation.scheduler.fit_at_best(shape);
            layout.reach(shape).ones().any(|node| fit.by_pods(node).is_none())
        };
        let unsure = self.by_shape.iter().filter(|(shape, own)| **own == Guarantee::None && !homing.contains(shape));
        let mut lingering: Vec<usize> = unsure
            .map(|(&shape, _)| shape)
            .chain(revised_shapes)
            .filter(|&shape| !homing.is_empty() && fits_somewhere(&layout.shapes[shape]))
            .collect();
        let mut contested = layout.nodes.set_of([]);
        while !lingering.is_empty() {
            lingering.iter().for_each(|&shape| contested.union_with(layout.reach(&layout.shapes[shape])));
            lingering =
                homing.extract_if(|&shape| !contested.is_disjoint(layout.reach(&layout.shapes[shape]))).collect();
        }
        let has_twins = plan.nodes().next().is_some_and(|node| plan.replaces(node));
        for shape in homing {
            let spreads = &layout.shapes[shape].spreads;
            let is_at_once = has_twins && spreads.iter().all(|spread| keeps_twins_together(simulation, spread));
            self.by_shape.insert(shape, if is_at_once { Guarantee::AtOnce } else { Guarantee::AfterItsStep });
        }
    }
}

/// The shapes whose every pod could be placed where it is, and stays so while the nodes are upgraded one by one.
fn shapes_that_fit_home(simulation: &mut Simulation, plan: &Plan, pods: &[usize]) -> HashSet<usize> {
    if !plan.is_rolling() || plan.steps[0].len() > 1 {
        return HashSet::default();
    }
    let layout = simulation.layout;
    let shapes: HashSet<usize> =
        pods.iter().flat_map(|&pod| [simulation.pods[pod].shape, simulation.pods[pod].next_shape]).collect();
    let mut by_tally = HashMap::<usize, Vec<&Shape>>::default();
    for shape in shapes.iter().map(|&shape| &layout.shapes[shape]) {
        shape.tallies.iter().for_each(|&tally| by_tally.entry(tally).or_default().push(shape));
    }
    // Only a skew of 1 that all of the counted pods obey is restored by each step.
    let lasts = |spread: &Spread| {
        let mut counted = by_tally.get(&spread.tally).into_iter().flatten();
        spread.max_skew == 1 && !spread.leaves_out_cordoned && counted.all(|other| other.spreads.contains(spread))
    };
    let is_replaced = plan.replaces(plan.steps[0][0]);
    let mut homing = shapes;
    homing.retain(|&shape| {
        let shape = &layout.shapes[shape];
        shape.unweighed.is_none()
            && shape.affinity.is_none()
            && !shape.tolerates_cordon
            && shape.spreads.iter().all(lasts)
    });
    for pod in pods.iter().map(|&pod| &simulation.pods[pod]).filter(|pod| pod.comes_back_different()) {
        homing.remove(&pod.next_shape);
    }
    for &pod in pods {
        let (state, number, shape) = (simulation.state(pod), simulation.pods[pod].shape, simulation.shape(pod));
        if !homing.contains(&number) {
            continue;
        }
        simulation.set(pod, State::Gone);
        let fits = |node: usize| {
            let home = if is_replaced { layout.nodes.twin(node) } else { node };
            layout.reach(shape)[home] && simulation.scheduler.fit(shape).by_pods(node).is_none()
        };
        if !state.node().is_some_and(fits) {
            homing.remove(&number);
        }
        simulation.set(pod, state);
    }
    homing
}

fn keeps_twins_together(simulation: &Simulation, spread: &Spread) -> bool {
    let layout = simulation.layout;
    let is_together =
        |node| layout.domain(spread.topology, node) == layout.domain(spread.topology, layout.nodes.twin(node));
    (0..layout.nodes.real().len()).all(is_together)
}

/// The simulation holds only the pods that stay.
struct Prover<'p, 'a> {
    simulation: &'p Simulation<'a>,
    plan: &'p Plan,
    crowd: &'p Crowd<'a>,
    rounded: HashMap<Shape, bool>,
}

impl Prover<'_, '_> {
    fn guarantee(&mut self, shape: &Shape) -> Guarantee {
        let is_sure = shape.unweighed.is_none()
            && (self.fits_if_larger(shape) || self.always_fits(shape, self.crowd.weight_of(shape)));
        if is_sure { Guarantee::AtOnce } else { Guarantee::None }
    }

    /// Thousands of workloads differ only in their requests, and share one proof once these are rounded up.
    fn fits_if_larger(&mut self, shape: &Shape) -> bool {
        if shape.watched_tallies().next().is_some() {
            return false;
        }
        let mut larger = Shape { reach: shape.reach, requests: shape.requests.clone(), ..Shape::default() };
        larger
            .requests
            .iter_mut()
            .for_each(|own| own.amount = own.amount.unsigned_abs().next_power_of_two().cast_signed());
        let fits = self.rounded.get(&larger).copied().unwrap_or_else(|| self.always_fits(&larger, 0.0));
        self.rounded.insert(larger, fits);
        fits
    }

    fn always_fits(&self, shape: &Shape, own_weight: f64) -> bool {
        let Simulation { layout, scheduler, .. } = self.simulation;
        let (reach, is_rolling) = (layout.reach(shape), self.plan.is_rolling());
        // At any moment, either a node that is replaced or its twin is in service.
        let is_open = |&node: &usize| {
            !scheduler.nodes.cordoned[node]
                && (!is_rolling || !self.plan.replaces(node) || reach[layout.nodes.twin(node)])
        };
        let nodes: Vec<usize> = reach.intersection(&scheduler.nodes.present).filter(is_open).collect();
        let choice = Choice {
            nodes: &nodes,
            cordoned: self.plan.upgrade.filter(|_| is_rolling).map_or(0, |upgrade| upgrade.max_unavailable),
            may_close: &|node| self.plan.step_of(node).is_some(),
            settled_spread: None,
            own_weight,
        };
        let fit = scheduler.fit(shape);
        let leaves_a_node = |choice: &Choice| self.crowd.leaves_a_node(scheduler, shape, &fit, choice);
        // A pod may always go to the emptiest domain, so a spread constraint is no obstacle if each has a node for it.
        let has_one_in_each_domain = |(position, spread): (usize, &Spread)| {
            let mut by_domain = HashMap::<Option<usize>, Vec<usize>>::default();
            for node in layout.node_sets[spread.eligible].ones().filter(|&node| spread.includes(scheduler, node)) {
                let open = by_domain.entry(layout.domain(spread.topology, node)).or_default();
                open.extend((reach[node] && is_open(&node)).then_some(node));
            }
            let stay_as_they_are = !is_rolling
                || self.plan.upgrade.is_some_and(|own| own.surge == 0)
                || keeps_twins_together(self.simulation, spread);
            stay_as_they_are
                && by_domain.len() >= spread.min_domains as usize
                && by_domain
                    .values()
                    .all(|nodes| leaves_a_node(&Choice { nodes, settled_spread: Some(position), ..choice }))
        };
        leaves_a_node(&choice) || shape.spreads.iter().enumerate().any(has_one_in_each_domain)
    }
}
