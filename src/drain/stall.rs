//! A budget that holds some pods for good, in one course of a drain.

use super::{
    roster::{Health, State},
    simulation::{Creation, Simulation},
};

#[derive(Clone)]
pub struct Stall {
    pub step: usize,
    pub budget: usize,
    pub held: Vec<HeldPod>,
    pub holds_ready_pods: bool,
    /// Why the budget has fewer healthy pods than it had.
    pub loss: Option<Loss>,
    /// One of its pods that had no node when the forecast began, and still has none, if such pods are all that it lacks.
    pub pending: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct HeldPod {
    pub pod: usize,
    pub node: usize,
}

#[derive(Clone)]
pub enum Loss {
    /// The replacement of this pod finds no node, for the scheduler's reasons.
    Unplaced { pod: usize, reasons: String },
    /// Its StatefulSet does not make it again, since an earlier pod is not Ready.
    Withheld { pod: usize },
    /// This pod gets no replacement, or none that the budget selects.
    NotReplaced { pod: usize },
    /// A node would take the replacement, unless pods that a search does not follow have filled it.
    Crowded,
}

impl Stall {
    /// At a moment when nothing more can happen. `pods` are the budget's that are left on the drained nodes.
    pub fn now(simulation: &Simulation, step: usize, budget: usize, pods: &[usize]) -> Self {
        let held = pods.iter().filter_map(|&pod| Some(HeldPod { pod, node: simulation.state(pod).node()? })).collect();
        let holds_ready_pods = pods.iter().any(|&pod| simulation.state(pod).is_ready());
        let evicted = || {
            simulation.budgets[budget].pods.iter().copied().filter(|&pod| simulation.pods[pod].start.node().is_some())
        };
        let waiting = evicted().filter(|&pod| simulation.state(pod) == State::Unscheduled);
        let loss = match waiting.min_by_key(|&pod| simulation.creation(pod)) {
            Some(pod) if simulation.creation(pod) == Creation::Withheld => Some(Loss::Withheld { pod }),
            Some(pod) => {
                let fit = simulation.scheduler.fit(simulation.shape(pod));
                let fits_nowhere = fit.nodes().next().is_none();
                Some(if fits_nowhere { Loss::Unplaced { pod, reasons: fit.in_words() } } else { Loss::Crowded })
            }
            None => {
                let is_lost = |&pod: &usize| {
                    let own = &simulation.pods[pod];
                    own.start.is_ready() && own.successor != Some(Health::Ready) && simulation.state(pod) != own.start
                };
                evicted().find(is_lost).map(|pod| Loss::NotReplaced { pod })
            }
        };
        let own = &simulation.budgets[budget];
        let unscheduled = || own.pods.iter().copied().filter(|&pod| simulation.state(pod) == State::Unscheduled);
        let once_placed = own.healthy + unscheduled().count() as u32;
        let would_be_enough = once_placed >= own.desired_healthy + u32::from(holds_ready_pods);
        let pending = unscheduled().find(|&pod| would_be_enough && simulation.pods[pod].start == State::Unscheduled);
        Self { step, budget, held, holds_ready_pods, loss, pending }
    }

    /// A pod that the budget waits for, and that a further node might take.
    pub fn pod_without_a_node(&self) -> Option<usize> {
        if let Some(Loss::Unplaced { pod, .. }) = self.loss { Some(pod) } else { self.pending }
    }
}
