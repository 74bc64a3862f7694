//! A budget with its status and its pods, and what the Eviction API answers for each.

use foldhash::{HashMap, HashSet};

use crate::{
    model::{Budget, BudgetStatus, Condition, Id, Kind, PodStatus, Text, UnhealthyPolicy},
    store::{SeenPod, SurveyedNamespace},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(into = "u16")]
pub enum Answer {
    Evicted = 201,
    Held = 429,
    SeveralBudgets = 500,
}

impl From<Answer> for u16 {
    fn from(answer: Answer) -> Self {
        answer as Self
    }
}

pub struct LiveBudget<'a> {
    pub budget: &'a Budget,
    pub status: &'a BudgetStatus,
    pub pods: Vec<&'a SeenPod>,
    pub(super) unhealthy_pods: Vec<&'a PodStatus>,
    pub(super) job_pods: Vec<&'a PodStatus>,
    pub(super) ready_pods: u32,
    /// The direct owners that have a Ready pod, and whose template can thus work.
    pub(super) working_owners: HashSet<&'a Id>,
    /// Why the API server refuses the new pods of one of their owners.
    pub(super) creation_failure: Option<&'a str>,
}

/// Pods in any other condition go without a look at their budgets.
fn asks_its_budget(pod: &PodStatus) -> bool {
    matches!(pod.condition, Condition::Ready | Condition::Unready)
}

impl<'a> LiveBudget<'a> {
    fn new(budget: &'a Budget, status: &'a BudgetStatus) -> Self {
        Self {
            budget,
            status,
            pods: Vec::new(),
            unhealthy_pods: Vec::new(),
            job_pods: Vec::new(),
            ready_pods: 0,
            working_owners: HashSet::default(),
            creation_failure: None,
        }
    }

    fn add(&mut self, seen: &'a SeenPod, namespace: &'a SurveyedNamespace) {
        let pod = &seen.status;
        self.creation_failure =
            self.creation_failure.or(namespace.creation_failures.get(&pod.owner).map(AsRef::as_ref));
        self.pods.push(seen);
        self.job_pods.extend((pod.owner.kind == Kind::Job).then_some(pod));
        match pod.condition {
            Condition::Ready => {
                self.ready_pods += 1;
                self.working_owners.insert(&pod.owner);
            }
            Condition::Unready | Condition::Pending => self.unhealthy_pods.push(pod),
            Condition::Finished | Condition::Terminating => {}
        }
    }

    fn frees_unready_pods(&self, status: &BudgetStatus) -> bool {
        self.budget.unhealthy_policy == Some(UnhealthyPolicy::AlwaysAllow)
            || (status.current_healthy >= status.desired_healthy && status.desired_healthy > 0)
    }

    /// Whether the pod may go without taking one of the allowed evictions.
    fn goes_free(&self, pod: &PodStatus, status: &BudgetStatus) -> bool {
        !asks_its_budget(pod) || (pod.condition == Condition::Unready && self.frees_unready_pods(status))
    }
}

pub struct LiveBudgets<'a> {
    by_name: HashMap<&'a str, LiveBudget<'a>>,
}

impl<'a> LiveBudgets<'a> {
    pub fn of(namespace: &'a SurveyedNamespace) -> Self {
        let mut by_name = HashMap::default();
        for budget in namespace.contents.budgets() {
            if let Some(status) = namespace.budget_status.get(&budget.id.name) {
                by_name.insert(budget.id.name.as_str(), LiveBudget::new(budget, status));
            }
        }
        for pod in &namespace.pods {
            for name in &pod.budgets {
                by_name.entry(name.as_str()).and_modify(|budget| budget.add(pod, namespace));
            }
        }
        Self { by_name }
    }

    pub(super) fn in_order(&self) -> Vec<&LiveBudget<'a>> {
        let mut budgets: Vec<_> = self.by_name.values().collect();
        budgets.sort_by_key(|live| &live.budget.id);
        budgets
    }

    pub fn get(&self, name: &str) -> Option<&LiveBudget<'a>> {
        self.by_name.get(name)
    }

    /// In the Eviction API's own order.
    pub fn answer(&self, pod: &PodStatus, budgets: &[Text]) -> Answer {
        if !asks_its_budget(pod) {
            return Answer::Evicted;
        }
        if budgets.len() > 1 {
            return Answer::SeveralBudgets;
        }
        match budgets.first().and_then(|name| self.get(name)) {
            Some(budget) if !budget.goes_free(pod, budget.status) && budget.status.usable() == 0 => Answer::Held,
            _ => Answer::Evicted,
        }
    }
}
