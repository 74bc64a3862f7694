//! Files the findings under the nodes that they hold.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::{ByBudget, ByPod, Findings, Forecaster};
use crate::{
    drain::{
        NodeForecast, Obstacle, Outage, Plan, PodForecast, Verdict,
        cause::{Objection, Reason, Weight},
        certainty::Risk,
        roster::{Health, State},
        run::{Pace, grace},
        stall::Stall,
    },
    model::Text,
};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Heading<'a> {
    objection: Objection,
    namespace: &'a str,
    budgets: &'a [Text],
}

impl<'a, 'c: 'a> Forecaster<'_, 'a, 'c> {
    /// The pods that a risk may keep, each with the node that it holds.
    fn kept_by(&self, risk: &Risk, plan: &Plan) -> Vec<(usize, usize)> {
        let pods = &self.simulation.pods;
        let is_in_step =
            |node| plan.step_of(node).is_some_and(|step| step == risk.step || (step > risk.step && risk.is_open_ended));
        // Which of a budget's Ready pods go first is a race, so each may be one that stays.
        let may_stay = |pod: usize| match (&risk.example, pods[pod].start) {
            (Some(Stall { held, holds_ready_pods, .. }), start) => {
                (*holds_ready_pods && start.is_ready()) || held.iter().any(|own| own.pod == pod)
            }
            (None, start) => matches!(start, State::On { health: Health::Ready | Health::Unready, .. }),
        };
        let own = || self.simulation.budgets[risk.budget].pods.iter().copied().filter(|&pod| pods[pod].moves);
        let residents: Vec<usize> = match plan.node_count() {
            1 => self.residents[plan.steps[0][0]]
                .iter()
                .copied()
                .filter(|&pod| pods[pod].moves && pods[pod].budget == Some(risk.budget))
                .collect(),
            _ => own().collect(),
        };
        let there_now = residents
            .into_iter()
            .filter_map(|pod| Some((pod, pods[pod].origin.filter(|&node| is_in_step(node) && may_stay(pod))?)));
        match (there_now.collect::<Vec<_>>(), &risk.example) {
            (kept, _) if !kept.is_empty() => kept,
            // They will have moved there by then.
            (_, Some(stall)) => stall.held.iter().map(|held| (held.pod, held.node)).collect(),
            (_, None) => own().take(1).map(|pod| (pod, plan.steps[risk.step][0])).collect(),
        }
    }

    pub fn nodes(&self, mut findings: Findings, plans: &[Plan]) -> Vec<NodeForecast> {
        let pods = &self.simulation.pods;
        let mut filed = HashMap::<usize, BTreeMap<Heading, Vec<Text>>>::default();
        for ByBudget { plan, risk, objection } in &findings.by_budget {
            let budget = &self.simulation.budgets[risk.budget];
            for (pod, node) in self.kept_by(risk, &plans[*plan]) {
                let heading = Heading {
                    objection: objection.clone(),
                    namespace: budget.namespace,
                    budgets: std::slice::from_ref(&budget.live.budget.id.name),
                };
                filed.entry(node).or_default().entry(heading).or_default().push(pods[pod].status().name.clone());
            }
        }
        for ByPod { node, pod, objection, .. } in std::mem::take(&mut findings.by_pod) {
            let pod = pod.map(|pod| &pods[pod]);
            let by_budgets = pod.filter(|_| matches!(objection.cause.reason, Reason::Overlap | Reason::NotObserved));
            let budgets = by_budgets.map_or(&[][..], |pod| &pod.seen.budgets);
            let heading = Heading { objection, namespace: pod.map_or("", |pod| pod.namespace), budgets };
            filed.entry(node).or_default().entry(heading).or_default().extend(pod.map(|pod| pod.status().name.clone()));
        }
        let forecast = |node: usize| {
            let (pace, outages) = (
                findings.paces.get(&node).copied().unwrap_or_default(),
                findings.outages.remove(&node).unwrap_or_default(),
            );
            self.node(node, pace, filed.remove(&node).unwrap_or_default(), outages)
        };
        plans.iter().flat_map(Plan::nodes).map(forecast).collect()
    }

    fn node(
        &self,
        node: usize,
        pace: Pace,
        filed: BTreeMap<Heading, Vec<Text>>,
        outages: BTreeSet<Outage>,
    ) -> NodeForecast {
        let residents = || self.residents[node].iter().map(|&pod| &self.simulation.pods[pod]);
        let pods = residents().map(|pod| PodForecast {
            namespace: pod.namespace.into(),
            name: pod.status().name.clone(),
            eviction: self.cluster.namespaces[pod.namespace].budgets.answer(pod.status(), &pod.seen.budgets),
            skipped: !pod.is_evicted,
            budgets: pod.seen.budgets.to_vec(),
            local_storage: pod.status().local_storage,
        });
        let (mut blockers, mut doubts, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        for (Heading { objection, namespace, budgets }, pods) in filed {
            let obstacle =
                Obstacle { namespace: namespace.into(), pods, budgets: budgets.into(), cause: objection.cause };
            match objection.weight {
                Weight::Blocks => blockers.push(obstacle),
                Weight::MayBlock => doubts.push(obstacle),
                Weight::Warns => warnings.push(obstacle),
            }
        }
        let repeats_a_blocker = |doubt: &Obstacle| {
            let is_of_its_budget = |own: &Obstacle| own.namespace == doubt.namespace && own.budgets == doubt.budgets;
            matches!(doubt.cause.reason, Reason::Packing | Reason::Preemption) && blockers.iter().any(is_of_its_budget)
        };
        doubts.retain(|doubt| !repeats_a_blocker(doubt));
        let verdict = match pace.rounds {
            _ if !blockers.is_empty() => Verdict::Blocked,
            _ if !doubts.is_empty() => Verdict::Uncertain,
            ..=1 => Verdict::Free,
            _ => Verdict::Paced,
        };
        NodeForecast {
            name: self.cluster.infrastructure.nodes[node].name.clone(),
            verdict,
            rounds: pace.rounds.max(1),
            evictions: residents().filter(|pod| pod.is_evicted).count().max(pace.evictions),
            seconds: residents()
                .filter(|pod| pod.is_evicted)
                .map(|pod| grace(pod.status()))
                .fold(pace.seconds, u64::max),
            blockers,
            doubts,
            warnings,
            outages: outages.into_iter().collect(),
            pods: pods.collect(),
        }
    }
}
