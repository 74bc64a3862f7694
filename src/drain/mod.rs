//! Forecasts drains and node upgrades, in one simulation of the cluster.
//!
//! `run` plays one likely course, `certainty` tells what holds in every course, and `explain` and `advice` word it.

mod advice;
mod cause;
mod certainty;
mod drainers;
mod explain;
mod forecast;
mod forecaster;
mod held;
mod live_budget;
mod operators;
mod outages;
mod plan;
mod pod_state;
mod roster;
mod run;
mod scheduler;
mod simulation;
mod stall;

use std::collections::BTreeMap;

use foldhash::HashMap;

pub use cause::{Cause, Reason};
pub use drainers::{Drainer, stuck_terminating};
pub use forecast::{Forecast, NodeForecast, Obstacle, Outage, PodForecast, UpgradeForecast, Verdict};
pub use held::held_now;
pub use live_budget::{Answer, LiveBudgets};
pub use plan::Upgrade;

use crate::{
    lint::Analyzer,
    model::{Condition, PodStatus, Replacement, Text},
    store::{Infrastructure, SurveyedNamespace, View},
};
use explain::Explainer;
use forecaster::Forecaster;
use live_budget::LiveBudget;
use plan::Plan;
use roster::Roster;
use scheduler::{Layout, PodInput};
use simulation::Simulation;

/// Each node is drained beside its own new one from a surge of 1 on, so a larger one seldom helps.
const LARGEST_SURGE_TRIED: usize = 4;

#[derive(Clone, Copy)]
pub struct Drain {
    pub drainer: Drainer,
    /// Whether kubectl is given `--force`.
    pub force: bool,
    /// When it starts, in Unix seconds.
    pub now: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    /// Each from the cluster as it is now.
    EachAlone,
    Together,
    Rolling(Upgrade),
}

pub struct Request {
    /// By their position in the infrastructure, in the order of their drains.
    pub nodes: Vec<usize>,
    pub manner: Manner,
    pub drain: Drain,
    /// Whether an owner that is missing is really gone.
    pub has_all_workloads: bool,
    /// By namespace and pod.
    pub denials: HashMap<Text, HashMap<Text, Denial>>,
}

/// What an admission rule has answered to a dry run of an eviction.
pub struct Denial {
    pub message: String,
    /// Whether a drain keeps asking, so that the rule may yet give in.
    pub is_retried: bool,
}

struct Cluster<'c> {
    namespaces: BTreeMap<&'c str, NamespaceState<'c>>,
    infrastructure: &'c Infrastructure,
}

struct NamespaceState<'c> {
    surveyed: &'c SurveyedNamespace,
    budgets: LiveBudgets<'c>,
    analyzer: Analyzer<'c>,
}

impl<'c> Cluster<'c> {
    fn new(namespaces: &'c BTreeMap<Text, SurveyedNamespace>, infrastructure: &'c Infrastructure) -> Self {
        let state = |surveyed: &'c SurveyedNamespace| NamespaceState {
            surveyed,
            budgets: LiveBudgets::of(surveyed),
            analyzer: Analyzer::new(View::of(&surveyed.contents)),
        };
        Self {
            namespaces: namespaces.iter().map(|(name, found)| (name.as_str(), state(found))).collect(),
            infrastructure,
        }
    }

    fn pod_inputs(&self) -> Vec<PodInput<'c>> {
        let mut inputs = Vec::new();
        for (&namespace, NamespaceState { surveyed, .. }) in &self.namespaces {
            for (pod, details) in surveyed.pods.iter().zip(&surveyed.pod_details) {
                let template_node = surveyed.template_nodes.get(&pod.status.owner).map(Text::as_str);
                let replacement = self.replacement_of(namespace, &pod.status);
                let creation_failure = surveyed.creation_failures.get(&pod.status.owner).map(AsRef::as_ref);
                inputs.push(PodInput { namespace, details, template_node, replacement, creation_failure });
            }
        }
        inputs
    }

    fn replacement_of(&self, namespace: &str, pod: &PodStatus) -> Option<&'c Replacement> {
        self.infrastructure.replacements.get(namespace)?.get(&pod.name)
    }

    fn runs_a_pod_named(&self, part: &str) -> bool {
        let mut pods = self.namespaces.values().flat_map(|state| &state.surveyed.pods);
        pods.any(|pod| pod.status.condition == Condition::Ready && pod.status.name.contains(part))
    }
}

/// `progress` is given the number of nodes that have just been played.
pub fn forecast(
    namespaces: &BTreeMap<Text, SurveyedNamespace>,
    infrastructure: &Infrastructure,
    request: &Request,
    progress: &dyn Fn(usize),
) -> Forecast {
    let cluster = Cluster::new(namespaces, infrastructure);
    let layout = Layout::new(infrastructure, &cluster.pod_inputs());
    let simulation = Simulation::new(&layout, Roster::new(&cluster, &layout, request.drain), request.drain.now);
    let explainer = Explainer::new(&cluster, &layout, request.drain);
    let mut forecaster = Forecaster::new(&cluster, request, &explainer, simulation);

    let upgrade = if let Manner::Rolling(upgrade) = request.manner { Some(upgrade) } else { None };
    let plans: Vec<Plan> = match request.manner {
        Manner::EachAlone => request.nodes.iter().map(|&node| Plan::new(&[node], None)).collect(),
        _ => (!request.nodes.is_empty()).then(|| Plan::new(&request.nodes, upgrade)).into_iter().collect(),
    };
    let mut findings = forecaster.examine(&plans, progress);
    let upgrade = upgrade.map(|Upgrade { surge, max_unavailable }| {
        let could_help = !findings.are_clear() && findings.only_lack_nodes();
        let mut surges = (1..=LARGEST_SURGE_TRIED.min(request.nodes.len()))
            .filter(|&own| could_help && (own != surge || max_unavailable > 0));
        let smallest_surge = surges.find(|&surge| {
            let plan = Plan::new(&request.nodes, Some(Upgrade { surge, max_unavailable: 0 }));
            forecaster.examine(&[plan], &|_| ()).are_clear()
        });
        UpgradeForecast { surge, max_unavailable, smallest_surge }
    });
    forecaster.advise(&mut findings, &plans);
    let mut nodes = forecaster.nodes(findings, &plans);
    nodes.sort_by(|one, other| (one.verdict, &one.name).cmp(&(other.verdict, &other.name)));
    Forecast {
        verdict: nodes.first().map_or(Verdict::Free, |worst| worst.verdict),
        drainer: request.drain.drainer,
        together: request.manner == Manner::Together,
        upgrade,
        nodes,
        problems: Vec::new(),
        unweighed: Vec::new(),
    }
}
