//! Plays one budget's pods through a drain, round by round.

use std::{cell::OnceCell, collections::VecDeque};

use foldhash::HashMap;

use super::{
    Answer, Cause, Drained, LiveBudget, Nodes,
    explain::{self, Held},
};
use crate::{
    lint::Analyzer,
    model::{BudgetStatus, Condition, Kind, PodStatus},
};

pub struct Pace {
    pub rounds: u32,
    pub seconds: u64,
    stall: Option<Stall>,
}

/// Why some pods never go.
struct Stall {
    cause: Cause,
    held: Held,
}

impl Pace {
    /// Which of a budget's Ready pods go first is a race, so each may be one that stays.
    pub fn cause_for(&self, pod: &PodStatus, answer: Answer) -> Option<Cause> {
        let Stall { cause, held } = self.stall.as_ref()?;
        let may_stay = *held == Held::ReadyPods && pod.condition == Condition::Ready;
        (answer == Answer::Held || may_stay).then(|| cause.clone())
    }
}

pub fn grace(pod: &PodStatus) -> u64 {
    if pod.condition == Condition::Finished { 0 } else { pod.grace_seconds.into() }
}

/// What is worked out once for a budget, however many nodes are forecast.
#[derive(Default)]
pub struct Memo<'a> {
    starting_pods: OnceCell<StartingPods<'a>>,
    flaw: OnceCell<Option<Cause>>,
}

#[derive(Default)]
struct StartingPods<'a> {
    total: u32,
    by_node: HashMap<&'a str, u32>,
}

pub struct Pacer<'p, 'a> {
    pub budget: &'p LiveBudget<'a>,
    pub memo: &'p Memo<'a>,
    pub analyzer: &'p Analyzer<'a>,
    pub nodes: &'p Nodes<'a>,
    pub drained: &'p Drained<'a>,
    /// Unix seconds.
    pub now: i64,
}

impl Pacer<'_, '_> {
    /// `pods` are the budget's on the drained nodes.
    pub fn pace(&self, pods: Vec<&PodStatus>) -> Pace {
        let mut pace = Pace { rounds: 0, seconds: 0, stall: None };
        let mut status = self.budget.status.clone();
        let mut waiting = Waiting { pods: pods.into(), may_hold_free_pods: true };
        let mut arriving = self.starting_elsewhere();
        let mut lacks_a_node = false;
        loop {
            let gone = waiting.evict(self.budget, &status);
            let is_stalled = gone.is_empty() && arriving == 0;
            pace.rounds += u32::from(!is_stalled);
            pace.seconds += gone.iter().map(|pod| grace(pod)).max().unwrap_or(0);
            if waiting.pods.is_empty() {
                return pace;
            }
            if is_stalled {
                let held = Held::among(waiting.pods.iter().copied());
                let cause =
                    if lacks_a_node { explain::no_other_node(self.budget) } else { self.cause_of_stall(&status, held) };
                return Pace { stall: Some(Stall { cause, held }), ..pace };
            }

            if pace.rounds == 1 && status.sync_failure.is_some() {
                status = self.after_job_pods_went().unwrap_or(status);
            }
            status.current_healthy += std::mem::take(&mut arriving);
            for pod in gone {
                if self.returns_healthy(pod) {
                    let has_a_place = self.has_a_place(pod);
                    status.current_healthy += u32::from(has_a_place);
                    lacks_a_node |= !has_a_place;
                }
                if pod.condition == Condition::Ready {
                    status.current_healthy = status.current_healthy.saturating_sub(1);
                }
            }
            let is_counted = status.expected_pods > 0 && status.sync_failure.is_none();
            status.disruptions_allowed =
                if is_counted { status.current_healthy.saturating_sub(status.desired_healthy) } else { 0 };
        }
    }

    fn cause_of_stall(&self, last: &BudgetStatus, held: Held) -> Cause {
        if last.current_healthy < self.budget.status.current_healthy {
            return explain::not_replaced(self.budget);
        }
        let flaw = self.memo.flaw.get_or_init(|| explain::flaw(self.budget, self.analyzer));
        let flaw = flaw.clone().filter(|_| held == Held::ReadyPods);
        flaw.unwrap_or_else(|| explain::present_state(self.budget, &self.nodes.lost, held))
    }

    /// The pods that a kubelet is setting up on the nodes that stay.
    fn starting_elsewhere(&self) -> u32 {
        let starting = self.memo.starting_pods.get_or_init(|| {
            let mut starting = StartingPods::default();
            for pod in self.budget.unhealthy_pods.iter().filter(|pod| explain::is_being_created(pod, self.now)) {
                starting.total += 1;
                *starting.by_node.entry(&pod.node).or_default() += 1;
            }
            starting
        });
        let on_drained_nodes = self.drained.iter().take_while(|_| starting.total > 0);
        starting.total - on_drained_nodes.filter_map(|node| starting.by_node.get(node)).sum::<u32>()
    }

    fn has_a_place(&self, pod: &PodStatus) -> bool {
        self.nodes.all.iter().any(|node| node.would_take(pod) && !self.drained.contains(node.name.as_str()))
    }

    /// A broken pod's replacement is counted on only if its twins work and it brings no volume along.
    fn returns_healthy(&self, pod: &PodStatus) -> bool {
        match pod.condition {
            _ if pod.owner.kind == Kind::Pod => false,
            Condition::Ready => true,
            Condition::Unready | Condition::Pending => {
                pod.owner.kind != Kind::StatefulSet && self.budget.working_owners.contains(&pod.owner)
            }
            Condition::Finished | Condition::Terminating => false,
        }
    }

    /// The status once the drain has deleted the finished Job pods that fail the budget, if it deletes them all.
    fn after_job_pods_went(&self) -> Option<BudgetStatus> {
        let goes = |pod: &&PodStatus| pod.condition == Condition::Finished && self.drained.contains(pod.node.as_str());
        if self.budget.job_pods.is_empty() || !self.budget.job_pods.iter().all(goes) {
            return None;
        }
        let analysis = self.analyzer.analyze(self.budget.budget);
        let mut without_scale = analysis.selection.without_scale();
        without_scale.all(|pods| matches!(pods.owner.id.kind, Kind::Job | Kind::CronJob)).then(|| BudgetStatus {
            observed: true,
            current_healthy: self.budget.ready_pods,
            desired_healthy: analysis.counts.desired_healthy as u32,
            expected_pods: analysis.counts.expected_pods as u32,
            ..BudgetStatus::default()
        })
    }
}

struct Waiting<'a> {
    pods: VecDeque<&'a PodStatus>,
    /// Spares each further round a pass over all of them.
    may_hold_free_pods: bool,
}

impl<'a> Waiting<'a> {
    /// Takes out the pods that go in this round.
    fn evict(&mut self, budget: &LiveBudget, status: &BudgetStatus) -> Vec<&'a PodStatus> {
        let mut gone = Vec::new();
        if self.may_hold_free_pods {
            gone.extend(self.pods.iter().filter(|pod| budget.goes_free(pod, status)));
            self.pods.retain(|pod| !budget.goes_free(pod, status));
            self.may_hold_free_pods = self.pods.iter().any(|pod| pod.condition == Condition::Unready);
        }
        let allowed = self.pods.len().min(status.usable() as usize);
        gone.extend(self.pods.drain(..allowed));
        gone
    }
}
