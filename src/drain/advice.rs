//! Changes that let a stalled drain through. Each is tried in the simulation before it is given.

use serde_json::json;

use super::{
    Cluster, Plan, Upgrade,
    cause::Cause,
    explain::Explainer,
    held::{ADMIT_PODS, healing, sentence},
    roster::{Counting, Health, State},
    run::{Purpose, run},
    simulation::Simulation,
    stall::Stall,
};
use crate::{
    lint::{Fix, count},
    model::{Amount, Budget, Condition, Id, Kind, Text, Threshold, UnhealthyPolicy},
    store::View,
};

const MOST_CHOICES: usize = 3;
/// By how many pods a budget is loosened or a workload grown, and how many nodes are uncordoned in turn.
const MOST_TRIED: u32 = 8;
/// For all trials of one forecast: about two seconds. Past that, a cause gets no advice.
const MOST_WORK: usize = 300_000_000;

enum Remedy {
    Fix(Fix),
    Heal,
    Uncordon(usize),
    /// Like these.
    AddNodes(Vec<usize>),
    NoSurge,
}

pub struct Adviser<'v, 'a, 'c> {
    pub cluster: &'v Cluster<'c>,
    pub explainer: &'v Explainer<'v, 'c>,
    pub simulation: &'v mut Simulation<'a>,
    pub work: usize,
}

impl Adviser<'_, '_, '_> {
    fn stalls(&mut self, budget: usize, plan: &Plan) -> bool {
        if self.work > MOST_WORK {
            return true;
        }
        let run = run(self.simulation, plan, Purpose::TrialOf(budget), &|_| ());
        self.work += run.work;
        !run.stalls.is_empty()
    }

    /// Adds the changes under which the budget stalls none of `plans`.
    pub fn advise(&mut self, cause: &mut Cause, stall: &Stall, plans: &[&Plan]) {
        let plans: Vec<&Plan> = plans.iter().copied().filter(|plan| self.stalls(stall.budget, plan)).collect();
        if plans.is_empty() || self.work > MOST_WORK {
            return;
        }
        let mut working = Vec::new();
        for alternatives in self.remedies(stall, plans[0]) {
            if working.len() < MOST_CHOICES {
                working.extend(alternatives.into_iter().find(|remedy| self.works(remedy, stall.budget, &plans)));
            }
        }
        let live = self.simulation.budgets[stall.budget].live;
        if working.is_empty() && live.creation_failure.is_some() {
            return cause.fix = ADMIT_PODS.into();
        }
        let delete = Remedy::Fix(Fix::delete(live.budget));
        if working.is_empty() && self.works(&delete, stall.budget, &plans) {
            working.push(delete);
        }
        cause.fix = sentence(working.iter().map(|remedy| self.in_words(remedy, stall.budget)));
        cause.command = working.iter().find_map(|remedy| self.command(remedy, stall.budget));
    }

    /// For pods under exactly two budgets: to delete one, if the other lets them go.
    pub fn advise_on_overlap(&mut self, cause: &mut Cause, pods: &[usize], plan: &Plan) {
        let first = &self.simulation.pods[pods[0]];
        let (namespace, names) = (first.namespace, &first.seen.budgets);
        cause.fix = "Narrow or delete budgets until one is left, and forecast again.".into();
        let [one, other] = &names[..] else { return };
        let budget_named = |name| Some(self.cluster.namespaces[namespace].budgets.get(name)?.budget);
        let is_wider = budget_named(one).zip(budget_named(other)).is_some_and(|(one, other)| one.is_wider_than(other));
        // The narrower one is more likely the workload's own.
        let (one, other) = if is_wider { (other, one) } else { (one, other) };
        for (deleted, kept) in [(other, one), (one, other)] {
            let Some(budget) = self.simulation.budget_named(namespace, kept) else { continue };
            let before: Vec<_> = pods.iter().map(|&pod| self.simulation.pods[pod].clone()).collect();
            pods.iter().for_each(|&pod| {
                (self.simulation.pods[pod].budget, self.simulation.pods[pod].moves) = (Some(budget), true)
            });
            let stalls = self.stalls(budget, plan);
            pods.iter().zip(before).for_each(|(&pod, before)| self.simulation.pods[pod] = before);
            if !stalls {
                cause.fix = format!("Delete the budget {deleted}, or narrow its selector.");
                cause.command = Some(format!("kubectl delete pdb {deleted} -n {namespace}"));
                return;
            }
        }
    }

    /// Each list holds ever larger changes of one kind.
    fn remedies(&self, stall: &Stall, plan: &Plan) -> Vec<Vec<Remedy>> {
        let budget = &self.simulation.budgets[stall.budget];
        let mut remedies = vec![Vec::from_iter((!budget.live.unhealthy_pods.is_empty()).then_some(Remedy::Heal))];
        if let Some(pod) = stall.pod_without_a_node() {
            remedies.extend(plan.upgrade.is_some_and(|upgrade| upgrade.surge > 0).then(|| vec![Remedy::NoSurge]));
            let nodes = self.simulation.layout.nodes.real().iter().enumerate();
            let reach = self.simulation.layout.reach(self.simulation.next_shape(pod));
            let cordoned = nodes.filter(|&(number, node)| {
                node.is_cordoned && reach[number] && plan.step_of(number).is_none_or(|step| step > stall.step)
            });
            remedies.push(cordoned.take(MOST_TRIED as usize).map(|(number, _)| Remedy::Uncordon(number)).collect());
            let held_on = stall.held.iter().map(|held| held.node).filter(|&node| !plan.replaces(node)).take(1);
            let all = plan.steps[stall.step.min(plan.steps.len() - 1)].clone();
            remedies.push(held_on.map(|node| vec![node]).chain([all]).map(Remedy::AddNodes).collect());
        }
        if !stall.holds_ready_pods {
            remedies.push(vec![Remedy::Fix(Fix::AllowUnhealthy)]);
        }
        if let Some(finding) = self.explainer.flaw(budget) {
            let fixes = finding.fixes.into_iter().filter(|fix| !matches!(fix, Fix::Delete(_)));
            remedies.extend(fixes.map(|fix| vec![Remedy::Fix(fix)]));
        } else if budget.counting == Counting::Works {
            let healthy_wanted =
                (1..=MOST_TRIED).filter_map(|fewer| budget.desired_healthy.checked_sub(fewer).filter(|&left| left > 0));
            let threshold = |desired: u32| match budget.live.budget.threshold {
                Threshold::MinAvailable(_) => Threshold::MinAvailable(Amount::Pods(desired)),
                _ => Threshold::MaxUnavailable(Amount::Pods(budget.live.status.expected_pods.saturating_sub(desired))),
            };
            remedies.push(healthy_wanted.map(|desired| Remedy::Fix(Fix::threshold(threshold(desired)))).collect());
            remedies.push(self.more_replicas(stall).into_iter().map(Remedy::Fix).collect());
        }
        remedies
    }

    fn view(&self, budget: usize) -> &View<'_> {
        &self.cluster.namespaces[self.simulation.budgets[budget].namespace].analyzer.view
    }

    fn more_replicas(&self, stall: &Stall) -> Vec<Fix> {
        let view = self.view(stall.budget);
        let Some(held) = stall.held.first() else { return Vec::new() };
        let workload = view.root(&self.simulation.pods[held.pod].status().owner);
        let Some(replicas) =
            view.workload_pods(workload).and_then(|pods| pods.size).filter(|_| can_be_scaled(workload))
        else {
            return Vec::new();
        };
        (1..=MOST_TRIED)
            .map(|more| Fix::Replicas {
                workload: workload.clone(),
                replicas: replicas + more,
                is_one_of_several: true,
            })
            .collect()
    }

    fn works(&mut self, remedy: &Remedy, budget: usize, plans: &[&Plan]) -> bool {
        if let Remedy::NoSurge = remedy {
            let in_place = Some(Upgrade { surge: 0, max_unavailable: 1 });
            return plans.iter().all(|plan| !self.stalls(budget, &Plan::new(&Vec::from_iter(plan.nodes()), in_place)));
        }
        let before = self.simulation.budgets[budget].clone();
        let checkpoint = self.simulation.checkpoint(&before.pods);
        let pods: Vec<_> = before.pods.iter().map(|&pod| self.simulation.pods[pod].clone()).collect();
        let more_pods = self.apply(remedy, budget);
        let (cluster, explainer, mut work) = (self.cluster, self.explainer, self.work);
        let mut finishes = |simulation: &mut Simulation| {
            let mut trial = Adviser { cluster, explainer, simulation, work };
            let finishes = plans.iter().all(|plan| !trial.stalls(budget, plan));
            work = trial.work;
            finishes
        };
        let works = match more_pods {
            Some(MorePods { model, count }) => self.simulation.with_more_pods(model, count, finishes),
            None => finishes(self.simulation),
        };
        self.work = work;
        self.simulation.restore(checkpoint);
        before.pods.iter().zip(pods).for_each(|(&pod, own)| self.simulation.pods[pod] = own);
        self.simulation.budgets[budget] = before;
        works
    }

    fn apply(&mut self, remedy: &Remedy, budget: usize) -> Option<MorePods> {
        let simulation = &mut *self.simulation;
        let (live, pods) = (simulation.budgets[budget].live, simulation.budgets[budget].pods.clone());
        match remedy {
            Remedy::Uncordon(node) => simulation.scheduler.nodes.cordoned.remove(*node),
            Remedy::AddNodes(nodes) => {
                simulation.scheduler.nodes.present.extend(nodes.iter().map(|&node| simulation.layout.nodes.twin(node)))
            }
            Remedy::NoSurge => {}
            Remedy::Heal => {
                for pod in pods {
                    if let (Some(node), Condition::Unready | Condition::Pending) =
                        (simulation.state(pod).node(), simulation.pods[pod].status().condition)
                    {
                        simulation.set(pod, State::On { node, health: Health::Ready });
                        simulation.pods[pod].successor = simulation.pods[pod].successor.and(Some(Health::Ready));
                    }
                }
            }
            Remedy::Fix(Fix::Delete(_)) => pods.into_iter().for_each(|pod| simulation.pods[pod].budget = None),
            Remedy::Fix(Fix::Replicas { workload, replicas, .. }) => return self.grow(budget, workload, *replicas),
            Remedy::Fix(fix) => self.edit(budget, &fix.edit_of(live.budget)?),
        }
        None
    }

    fn grow(&mut self, budget: usize, workload: &Id, replicas: u32) -> Option<MorePods> {
        let (view, own) = (self.view(budget), &self.simulation.budgets[budget]);
        let more = replicas.checked_sub(view.workload_pods(workload)?.size?)?;
        let is_model = |pod: &usize| {
            self.simulation.state(*pod).is_ready() && view.root(&self.simulation.pods[*pod].status().owner) == workload
        };
        let model = own.pods.iter().copied().find(is_model)?;
        let desired_healthy = own.live.budget.threshold.desired_healthy((own.live.status.expected_pods + more).into());
        self.simulation.budgets[budget].desired_healthy = desired_healthy as u32;
        Some(MorePods { model, count: more as usize })
    }

    fn edit(&mut self, budget: usize, edited: &Budget) {
        let simulation = &mut *self.simulation;
        let own = &mut simulation.budgets[budget];
        own.always_allows_unready = edited.unhealthy_policy == Some(UnhealthyPolicy::AlwaysAllow);
        if edited.selector == own.live.budget.selector && own.counting == Counting::Works {
            own.desired_healthy = edited.threshold.desired_healthy(own.live.status.expected_pods.into()) as u32;
            return;
        }
        let counts = self.cluster.namespaces[own.namespace].analyzer.analyze(edited).counts;
        own.desired_healthy = counts.desired_healthy as u32;
        own.counting =
            if counts.is_uncountable || edited.threshold.is_zero() { Counting::Fails } else { Counting::Works };
        for pod in own.pods.clone() {
            if !edited.selector.as_ref().is_some_and(|selector| selector.matches(&simulation.pods[pod].details.labels))
            {
                simulation.budgets[budget].healthy -= u32::from(simulation.state(pod).is_ready());
                simulation.pods[pod].budget = None;
            }
        }
    }

    fn in_words(&self, remedy: &Remedy, budget: usize) -> String {
        let name = |node: usize| &self.simulation.layout.nodes.get(node).name;
        match remedy {
            Remedy::Fix(fix @ Fix::Delete(_)) => format!("{fix}, which permits an outage"),
            Remedy::Fix(fix) => self.through_autoscaler(fix, budget).to_string(),
            Remedy::NoSurge => "upgrade the nodes in place (--surge 0)".into(),
            Remedy::Heal => healing(self.simulation.budgets[budget].live, &self.explainer.lost_nodes),
            Remedy::Uncordon(node) => format!("uncordon {}", name(*node)),
            Remedy::AddNodes(nodes) if nodes.len() == 1 => format!("add a node like {}", name(nodes[0])),
            Remedy::AddNodes(nodes) => format!("add {} like the drained ones", count(nodes.len(), "node")),
        }
    }

    /// An autoscaler would take further replicas away again.
    fn through_autoscaler(&self, fix: &Fix, budget: usize) -> Fix {
        let Fix::Replicas { workload, replicas, .. } = fix else { return fix.clone() };
        let autoscalers =
            View::of(self.cluster.infrastructure.autoscalers.get(self.simulation.budgets[budget].namespace));
        // KEDA's own HPA only repeats its ScaledObject.
        match autoscalers.autoscalers_of(workload).max_by_key(|autoscaler| autoscaler.id.kind == Kind::ScaledObject) {
            Some(autoscaler) => Fix::Floor { autoscaler: autoscaler.clone().into(), floor: *replicas },
            None => fix.clone(),
        }
    }

    fn command(&self, remedy: &Remedy, budget: usize) -> Option<String> {
        let own = &self.simulation.budgets[budget];
        let namespace = own.namespace;
        let patch = |id: &Id, spec| {
            format!(
                "kubectl patch {} {} -n {namespace} --type=merge -p '{}'",
                resource_of(id),
                id.name,
                json!({"spec": spec})
            )
        };
        let fix = match remedy {
            Remedy::Fix(fix) => self.through_autoscaler(fix, budget),
            Remedy::Uncordon(node) => {
                return Some(format!("kubectl uncordon {}", self.simulation.layout.nodes.get(*node).name));
            }
            Remedy::Heal | Remedy::AddNodes(_) | Remedy::NoSurge => return None,
        };
        Some(match &fix {
            Fix::Spec { threshold: Some(threshold), selector: None, .. } => {
                let (field, amount) = threshold.field()?;
                let mut spec = json!({"minAvailable": null, "maxUnavailable": null});
                spec[field] = if let Amount::Pods(pods) = amount { pods.into() } else { amount.to_string().into() };
                patch(&own.live.budget.id, spec)
            }
            Fix::AllowUnhealthy => patch(&own.live.budget.id, json!({"unhealthyPodEvictionPolicy": "AlwaysAllow"})),
            Fix::Floor { autoscaler, floor } => patch(
                &autoscaler.id,
                json!({autoscaler.floor_field(): floor, autoscaler.ceiling_field(): autoscaler.ceiling.max(*floor)}),
            ),
            Fix::Replicas { workload, replicas, .. } if can_be_scaled(workload) => {
                format!(
                    "kubectl scale {} {} -n {namespace} --replicas={replicas}",
                    resource_of(workload),
                    workload.name
                )
            }
            Fix::Delete(budgets) => {
                let names: Vec<&str> = budgets.iter().map(|id| id.name.as_str()).collect();
                format!("kubectl delete pdb {} -n {namespace}", names.join(" "))
            }
            _ => return None,
        })
    }
}

struct MorePods {
    model: usize,
    count: usize,
}

/// The name of any other owner is whatever a pod says, and does not belong in a command.
fn can_be_scaled(workload: &Id) -> bool {
    matches!(
        workload.kind,
        Kind::Deployment | Kind::StatefulSet | Kind::ReplicaSet | Kind::ReplicationController | Kind::Rollout
    )
}

fn resource_of(id: &Id) -> Text {
    match id.kind {
        Kind::Budget => "pdb".into(),
        Kind::Hpa => "hpa".into(),
        _ => id.kind.name().to_lowercase().into(),
    }
}
