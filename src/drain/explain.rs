//! Why a budget holds a drain, and whether anything that the simulation does not follow could change that.

use foldhash::HashSet;

use super::{
    Cluster, Drain, Drainer, Plan,
    cause::{Cause, Objection, Reason},
    certainty::{Certainty, Risk},
    drainers::{has_cluster_autoscaler, is_karpenter_node},
    held::{self, Held, must_keep},
    operators,
    roster::{Budget, Health, State},
    scheduler::{Layout, NodeSet, Unweighed},
    simulation::Simulation,
    stall::{Loss, Stall},
};
use crate::{
    lint::{Finding, Fired, Linter, Settings, Severity},
    model::{Kind, Readiness},
};

pub struct Explainer<'e, 'c> {
    cluster: &'e Cluster<'c>,
    pub lost_nodes: HashSet<&'e str>,
    /// The twins that a node autoscaler might add, and its name.
    node_autoscaler: Option<(NodeSet, &'static str)>,
}

impl<'e, 'c> Explainer<'e, 'c> {
    pub fn new(cluster: &'e Cluster<'c>, layout: &Layout, drain: Drain) -> Self {
        let nodes = &cluster.infrastructure.nodes;
        let twins_of = |is_wanted: &dyn Fn(usize) -> bool| {
            layout.nodes.set_of((0..nodes.len()).filter(|&node| is_wanted(node)).map(|node| layout.nodes.twin(node)))
        };
        let node_autoscaler = match drain.drainer {
            // It removes a node only if the others have room already.
            Drainer::ClusterAutoscaler => None,
            _ if drain.drainer == Drainer::Karpenter || cluster.runs_a_pod_named("karpenter") => {
                Some((twins_of(&|_| true), "Karpenter"))
            }
            _ if has_cluster_autoscaler(cluster) => Some((twins_of(&|_| true), "Cluster Autoscaler")),
            _ => Some((twins_of(&|node| is_karpenter_node(&nodes[node])), "Karpenter")),
        };
        let lost_nodes =
            nodes.iter().filter(|node| node.readiness == Readiness::Lost).map(|node| node.name.as_str()).collect();
        Self { cluster, lost_nodes, node_autoscaler }
    }

    /// The node autoscaler that might add a node for the pod.
    pub fn node_autoscaler_for(&self, simulation: &Simulation, pod: usize) -> Option<&'static str> {
        let (twins, name) = self.node_autoscaler.as_ref()?;
        (!twins.is_disjoint(simulation.layout.reach(simulation.next_shape(pod)))).then_some(name)
    }

    pub fn objection(&self, simulation: &Simulation, plan: &Plan, risk: &Risk) -> Objection {
        let budget = &simulation.budgets[risk.budget];
        let (Certainty::Sure, Some(stall)) = (risk.certainty, &risk.example) else {
            return doubt(simulation, plan, risk).may_block();
        };
        let cause = self.cause(simulation, stall);
        let then = |reason, more: String| Cause::new(reason, format!("{} {more}", cause.message)).may_block();
        if let Some(how) = operators::way_out(self.cluster, simulation, plan, stall) {
            return then(Reason::Operator, format!("It waits for its operator: {how}."));
        }
        if budget.gains_pods && !budget.live.budget.threshold.is_zero() {
            return then(Reason::NewTemplate, "But other pods come back with labels that it selects.".into());
        }
        let is_flawed = matches!(cause.reason, Reason::NoRoom | Reason::SyncFailed);
        if let Some(pod) = stall.pod_without_a_node().filter(|_| !is_flawed) {
            match &simulation.next_shape(pod).unweighed {
                Some(Unweighed::OtherScheduler(name)) => {
                    return then(
                        Reason::OtherScheduler,
                        format!("But {name} places it, and may have rules of its own."),
                    );
                }
                Some(Unweighed::NewTemplate) => {
                    return then(
                        Reason::NewTemplate,
                        "But its StatefulSet has a new template, whose effect is not known.".into(),
                    );
                }
                _ => {}
            }
            if let Some(name) = self.node_autoscaler_for(simulation, pod) {
                return then(Reason::NodeAutoscaler, format!("It finishes only if {name} adds a node."));
            }
        }
        let may_recover = |&&pod: &&usize| {
            let own = &simulation.pods[pod];
            let is_evicted = own.origin.and_then(|node| plan.step_of(node)).is_some_and(|step| step <= stall.step);
            let is_broken = matches!(own.start, State::On { health: Health::Unready | Health::NotStarted, .. });
            let has_working_twins = own.status().owner.kind == Kind::StatefulSet
                && budget.live.working_owners.contains(&own.status().owner);
            is_evicted && is_broken && has_working_twins && stall.held.iter().all(|held| held.pod != pod)
        };
        match budget
            .pods
            .iter()
            .find(may_recover)
            .filter(|_| matches!(cause.reason, Reason::Spent | Reason::NotReplaced))
        {
            Some(&pod) => then(
                Reason::Recovery,
                format!("It finishes only if {} recovers once it is evicted.", simulation.pods[pod].status().name),
            ),
            None => cause.blocks(),
        }
    }

    fn cause(&self, simulation: &Simulation, stall: &Stall) -> Cause {
        let budget = &simulation.budgets[stall.budget];
        if let Some(finding) = self.flaw(budget).filter(|_| stall.holds_ready_pods) {
            let reason = if budget.live.status.sync_failure.is_some() { Reason::SyncFailed } else { Reason::NoRoom };
            return Cause::new(reason, finding.problem);
        }
        let held = if stall.holds_ready_pods { Held::ReadyPods } else { Held::OnlyUnreadyPods };
        let present = || held::present_state(budget.live, &self.lost_nodes, held);
        match &stall.loss {
            Some(loss) if budget.live.status.sync_failure.is_none() => loss_in_words(simulation, budget, loss),
            _ => present(),
        }
    }

    /// The finding that says why the budget allows nothing even with every pod healthy, if it does not.
    pub fn flaw(&self, budget: &Budget) -> Option<Finding> {
        // A forecast states facts, which no config switches off.
        let settings = Settings::default();
        let linter = Linter::at(&settings, jiff::Timestamp::UNIX_EPOCH);
        let analyzer = &self.cluster.namespaces[budget.namespace].analyzer;
        let analysis = analyzer.analyze(budget.live.budget);
        // A Job that has yet to run fails no budget today.
        if analysis.counts.is_uncountable != budget.live.status.sync_failure.is_some()
            && analysis.counts.expected_pods > 0
        {
            return None;
        }
        let fired = linter.fired(&analysis, Severity::Warning).find(|Fired { rule, .. }| rule.means_no_room())?;
        Some(linter.describe(analyzer, &analysis, fired))
    }
}

fn loss_in_words(simulation: &Simulation, budget: &Budget, loss: &Loss) -> Cause {
    let needs = must_keep(budget.live, budget.desired_healthy);
    match loss {
        Loss::Unplaced { reasons, .. } => Cause::new(
            Reason::NoOtherNode,
            format!("{needs}, and a replacement of those that go first fits {reasons}."),
        ),
        Loss::Crowded => {
            Cause::new(Reason::NoOtherNode, format!("{needs}, and other pods take the room of its replacements."))
        }
        Loss::Withheld { pod } => {
            let name = &simulation.pods[*pod].status().name;
            Cause::new(
                Reason::NotReplaced,
                format!("{needs}, and its StatefulSet does not make {name} again while an earlier pod is not Ready."),
            )
        }
        Loss::NotReplaced { pod } if simulation.pods[*pod].status().owner.kind == Kind::StatefulSet => Cause::new(
            Reason::NotReplaced,
            format!("{needs}, and those that go first come back with labels that it does not select."),
        ),
        Loss::NotReplaced { .. } => Cause::new(
            Reason::NotReplaced,
            format!("{needs}, and nothing replaces the pods without a controller that go first."),
        ),
    }
}

/// For a budget that holds the drain in some courses, or for which that could not be ruled out.
fn doubt(simulation: &Simulation, plan: &Plan, risk: &Risk) -> Cause {
    let budget = &simulation.budgets[risk.budget];
    let needs = must_keep(budget.live, budget.desired_healthy);
    let moves = |pod: &&usize| simulation.pods[**pod].origin.is_none_or(|node| plan.step_of(node).is_some());
    let waits = |reason, what: &str| {
        Cause::new(reason, format!("{needs}, so the drain waits for replacements, whose place depends on {what}."))
    };
    match budget.pods.iter().filter(moves).find_map(|&pod| simulation.next_shape(pod).unweighed.as_ref()) {
        Some(Unweighed::OtherScheduler(name)) => waits(Reason::OtherScheduler, &format!("the scheduler {name}")),
        Some(Unweighed::ResourceClaims) => waits(Reason::ResourceClaims, "their resource claims"),
        Some(Unweighed::UnreadVolume) => waits(Reason::Volumes, "volumes that could not be read"),
        Some(Unweighed::NewVolume) => waits(Reason::Volumes, "volumes that have yet to be provisioned"),
        Some(Unweighed::SharedVolume) => waits(Reason::Volumes, "a ReadWriteOnce volume that several pods share"),
        Some(Unweighed::NamespaceLabels) => {
            waits(Reason::NamespaceLabels, "labels of namespaces that could not be read")
        }
        Some(Unweighed::NewTemplate) => waits(Reason::NewTemplate, "their StatefulSet's new template"),
        Some(Unweighed::RefusedPods(message)) => Cause::new(
            Reason::RefusedPods,
            format!(
                "{needs}, so the drain waits for replacements, and the API server refuses new pods now: {message}."
            ),
        ),
        None if risk.certainty == Certainty::DependsOnPreemption => Cause::new(
            Reason::Preemption,
            format!("{needs}, and the outcome depends on which pods a replacement of high priority preempts."),
        ),
        None => {
            let example = match risk.example.as_ref().and_then(|stall| stall.loss.as_ref()) {
                Some(Loss::Unplaced { reasons, .. }) => format!(" In one course, a replacement fits {reasons}."),
                _ => String::new(),
            };
            Cause::new(
                Reason::Packing,
                format!(
                    "{needs}, and whether its replacements find nodes depends on where the scheduler puts each pod.{example}"
                ),
            )
        }
    }
}
