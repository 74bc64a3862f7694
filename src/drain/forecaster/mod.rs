//! Plays the plans, and notes what stands in their way.

mod advising;
mod filing;

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{
    Answer, Cluster, Drainer, Manner, Outage, Plan, Request,
    cause::{Cause, Objection, Reason, Weight},
    certainty::{self, Effort, Risk},
    drainers::{Candidate, has_cluster_autoscaler, is_karpenter_node},
    explain::Explainer,
    held,
    outages::Outages,
    roster::State,
    run::{Pace, Purpose, Run, run},
    simulation::Simulation,
};

/// For all searches of a forecast: about three seconds.
const EFFORT: usize = 60_000_000;

pub struct Forecaster<'f, 'a, 'c> {
    cluster: &'f Cluster<'c>,
    request: &'f Request,
    explainer: &'f Explainer<'f, 'c>,
    simulation: Simulation<'a>,
    outages: Outages<'a>,
    /// The pods that are on each node now.
    residents: Vec<Vec<usize>>,
    has_cluster_autoscaler: bool,
}

/// What was found of some plans, before advice is added.
#[derive(Default)]
pub struct Findings {
    paces: HashMap<usize, Pace>,
    by_budget: Vec<ByBudget>,
    by_pod: Vec<ByPod>,
    outages: HashMap<usize, BTreeSet<Outage>>,
}

struct ByBudget {
    plan: usize,
    risk: Risk,
    objection: Objection,
}

struct ByPod {
    plan: usize,
    node: usize,
    /// `None` where it is the node itself.
    pod: Option<usize>,
    objection: Objection,
}

impl Findings {
    /// Whether nothing stands in the way but, at most, the lack of nodes.
    pub fn only_lack_nodes(&self) -> bool {
        let is_lack = |reason| {
            matches!(reason, Reason::NoOtherNode | Reason::NodeAutoscaler | Reason::Packing | Reason::Preemption)
        };
        let passes = |own: &Objection| own.weight == Weight::Warns || is_lack(own.cause.reason);
        let awaits_a_node = |risk: &Risk| risk.example.as_ref().is_some_and(|stall| stall.pending.is_some());
        self.by_budget.iter().all(|own| passes(&own.objection) || awaits_a_node(&own.risk))
            && self.by_pod.iter().all(|own| passes(&own.objection))
    }

    pub fn are_clear(&self) -> bool {
        self.objections().all(|own| own.weight == Weight::Warns)
    }

    fn objections(&self) -> impl Iterator<Item = &Objection> {
        self.by_budget.iter().map(|own| &own.objection).chain(self.by_pod.iter().map(|own| &own.objection))
    }
}

impl<'f, 'a, 'c: 'a> Forecaster<'f, 'a, 'c> {
    pub fn new(
        cluster: &'f Cluster<'c>,
        request: &'f Request,
        explainer: &'f Explainer<'f, 'c>,
        simulation: Simulation<'a>,
    ) -> Self
    where
        'f: 'a,
    {
        let mut residents = vec![Vec::new(); cluster.infrastructure.nodes.len()];
        for (number, pod) in simulation.pods.iter().enumerate() {
            pod.origin.into_iter().for_each(|node| residents[node].push(number));
        }
        let outages = Outages::new(cluster, &simulation.pods);
        Self {
            cluster,
            request,
            explainer,
            simulation,
            outages,
            residents,
            has_cluster_autoscaler: has_cluster_autoscaler(cluster),
        }
    }

    pub fn examine(&mut self, plans: &[Plan], progress: &dyn Fn(usize)) -> Findings {
        let (mut findings, mut effort) = (Findings::default(), Effort(EFFORT));
        for (number, plan) in plans.iter().enumerate() {
            let run = run(&mut self.simulation, plan, Purpose::Forecast, progress);
            let outlook = certainty::outlook(&mut self.simulation, plan, &run, &mut effort);
            for risk in outlook.risks {
                let objection = self.explainer.objection(&self.simulation, plan, &risk);
                findings.by_budget.push(ByBudget { plan: number, risk, objection });
            }
            for (pod, objection) in self.unplaced(plan, &run, &outlook.homeless) {
                let node = self.simulation.pods[pod].origin;
                findings.by_pod.extend(node.map(|node| ByPod { plan: number, node, pod: Some(pod), objection }));
            }
            findings.paces.extend(run.paces);
            for step in &plan.steps {
                step.iter().for_each(|&node| self.examine_node(&mut findings, number, node));
                let is_lost = |pod: &usize| {
                    self.simulation.pods[*pod].moves && self.simulation.pods[*pod].seen.budgets.is_empty()
                };
                let lost: Vec<usize> =
                    step.iter().flat_map(|&node| &self.residents[node]).copied().filter(is_lost).collect();
                for (pod, outage) in self.outages.among(&lost) {
                    self.simulation.pods[pod]
                        .origin
                        .into_iter()
                        .for_each(|node| _ = findings.outages.entry(node).or_default().insert(outage.clone()));
                }
            }
        }
        findings
    }

    /// Replacements without a node, which stop only Cluster Autoscaler where no budget waits for them.
    fn unplaced(&self, plan: &Plan, run: &Run, homeless: &HashMap<usize, String>) -> Vec<(usize, Objection)> {
        const ALL_MUST_FIT: &str = "Cluster Autoscaler removes a node only if all of its pods fit elsewhere";
        let stalled: foldhash::HashSet<(usize, usize)> =
            run.stalls.iter().map(|stall| (stall.budget, stall.step)).collect();
        let objection = |pod: usize| {
            let own = &self.simulation.pods[pod];
            if own.budget.zip(plan.step_of(own.origin?)).is_some_and(|own| stalled.contains(&own)) {
                return None;
            }
            Some(match (self.request.drain.drainer, homeless.get(&pod)) {
                (Drainer::ClusterAutoscaler, Some(reasons)) => {
                    Cause::new(Reason::NoOtherNode, format!("{ALL_MUST_FIT}, and this one fits {reasons}.")).blocks()
                }
                (Drainer::ClusterAutoscaler, None) => {
                    Cause::new(Reason::Packing, format!("{ALL_MUST_FIT}, which depends on how it packs them."))
                        .may_block()
                }
                (_, Some(reasons)) if self.explainer.node_autoscaler_for(&self.simulation, pod).is_none() => {
                    let how_long = match own.origin.is_some_and(|node| plan.replaces(node)) {
                        true if own.details.claims.is_empty() => "for good, since a surge deletes the node",
                        true => "for good, since a surge deletes the node and any local volume",
                        false => "while the node is out",
                    };
                    let message = format!("Its replacement stays Pending {how_long}: it fits {reasons}.");
                    Cause::new(Reason::NoOtherNode, message).warns()
                }
                _ => return None,
            })
        };
        run.unplaced.iter().filter_map(|&pod| Some((pod, objection(pod)?))).collect()
    }

    fn examine_node(&self, findings: &mut Findings, plan: usize, number: usize) {
        let (node, drain) = (&self.cluster.infrastructure.nodes[number], self.request.drain);
        let mut add = |pod, objection: Option<Objection>| {
            findings.by_pod.extend(objection.map(|objection| ByPod { plan, node: number, pod, objection }))
        };
        let own_drainer = match drain.drainer {
            Drainer::Kubectl if is_karpenter_node(node) => Some(Drainer::Karpenter),
            Drainer::Kubectl => self.has_cluster_autoscaler.then_some(Drainer::ClusterAutoscaler),
            _ => None,
        };
        let as_warning = |objection: Objection| (objection.weight == Weight::Blocks).then(|| objection.cause.warns());
        add(None, drain.drainer.objection_to_node(node));
        add(None, own_drainer.and_then(|drainer| as_warning(drainer.objection_to_node(node)?)));
        for &resident in &self.residents[number] {
            let pod = &self.simulation.pods[resident];
            let state = &self.cluster.namespaces[pod.namespace];
            let workloads = self.request.has_all_workloads.then_some(&state.analyzer.view);
            let candidate = Candidate {
                namespace: pod.namespace,
                seen: pod.seen,
                details: pod.details,
                node,
                is_evicted: pod.is_evicted,
                workloads,
                drain,
            };
            add(Some(resident), drain.drainer.objection(&candidate));
            add(Some(resident), own_drainer.and_then(|drainer| as_warning(drainer.objection(&candidate)?)));
            if pod.is_evicted {
                add(Some(resident), self.of_eviction(resident));
                add(Some(resident), self.may_return(resident, number));
                add(Some(resident), self.may_be_held_later(resident));
            }
        }
    }

    /// What the Eviction API holds against a pod, other than that its budget has no room.
    fn of_eviction(&self, pod: usize) -> Option<Objection> {
        let pod = &self.simulation.pods[pod];
        let budgets = &self.cluster.namespaces[pod.namespace].budgets;
        if let Some(denial) =
            self.request.denials.get(pod.namespace).and_then(|denials| denials.get(&pod.status().name))
        {
            let cause =
                Cause::new(Reason::EvictionDenied, format!("A dry run of the eviction is refused: {}", denial.message));
            return Some(if denial.is_retried { cause.may_block() } else { cause.blocks() });
        }
        match (budgets.answer(pod.status(), &pod.seen.budgets), pod.budget.map(|own| self.simulation.budgets[own].live))
        {
            (Answer::SeveralBudgets, _) => Some(held::overlap(&pod.seen.budgets).blocks()),
            (Answer::Held, Some(live)) if !live.status.observed && live.status.sync_failure.is_none() => {
                Some(held::not_observed(live).may_block())
            }
            _ => None,
        }
    }

    fn may_be_held_later(&self, pod: usize) -> Option<Objection> {
        let may_be_evicted_again = matches!(self.request.manner, Manner::Rolling(_)) && self.request.nodes.len() > 1;
        (may_be_evicted_again && self.simulation.pods[pod].joins_a_budget).then(|| {
            let message = "Its replacement has new labels, and their budget may hold it on a later node.";
            Cause::new(Reason::NewTemplate, message).may_block()
        })
    }

    fn may_return(&self, pod: usize, node: usize) -> Option<Objection> {
        let (own, shape) = (&self.simulation.pods[pod], self.simulation.next_shape(pod));
        let is_replaced = own.successor.is_some() && own.start != State::Gone;
        (is_replaced && shape.tolerates_cordon && self.simulation.layout.reach(shape)[node]).then(|| {
            let message = "A cordon does not keep its replacement off the node. kubectl drain ends all the same, while \
                           a drainer that waits for an empty node, such as Cluster API, never does.";
            Cause::new(Reason::Returns, message)
                .with_fix("Narrow its tolerations, and name no node in its template.")
                .warns()
        })
    }
}
