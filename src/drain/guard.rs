//! A budget with its status and its pods, and what the Eviction API answers for each.

use foldhash::{HashMap, HashSet};

use crate::{
    cluster::{SeenPod, SurveyedNamespace},
    model::{Budget, BudgetStatus, Condition, Id, PodStatus, Text, UnhealthyPolicy},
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

pub struct Guard<'a> {
    pub budget: &'a Budget,
    pub status: &'a BudgetStatus,
    pub pods: Vec<&'a SeenPod>,
    /// The direct owners that have a Ready pod, and whose template can thus work.
    pub(super) working_owners: HashSet<&'a Id>,
}

/// Pods in any other condition go without a look at their budgets.
fn asks_its_budget(pod: &PodStatus) -> bool {
    matches!(pod.condition, Condition::Ready | Condition::Unready)
}

impl Guard<'_> {
    /// Whether the pod may go without taking one of the allowed evictions.
    pub(super) fn goes_free(&self, pod: &PodStatus, status: &BudgetStatus) -> bool {
        let always = self.budget.unhealthy_policy == Some(UnhealthyPolicy::AlwaysAllow);
        let frees_unready = always || (status.healthy >= status.required && status.required > 0);
        !asks_its_budget(pod) || (pod.condition == Condition::Unready && frees_unready)
    }
}

pub struct Guards<'a>(HashMap<&'a str, Guard<'a>>);

impl<'a> Guards<'a> {
    pub fn of(namespace: &'a SurveyedNamespace) -> Self {
        let guard = |budget: &'a Budget| {
            let status = namespace.budget_status.get(&budget.id.name)?;
            Some((
                budget.id.name.as_str(),
                Guard { budget, status, pods: Vec::new(), working_owners: HashSet::default() },
            ))
        };
        let mut guards: HashMap<_, _> = namespace.contents.budgets().filter_map(guard).collect();
        for pod in &namespace.pods {
            for name in &pod.budgets {
                let Some(guard) = guards.get_mut(name.as_str()) else { continue };
                guard.pods.push(pod);
                guard.working_owners.extend((pod.status.condition == Condition::Ready).then_some(&pod.status.owner));
            }
        }
        Self(guards)
    }

    pub fn get(&self, name: &str) -> Option<&Guard<'a>> {
        self.0.get(name)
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
            Some(guard) if !guard.goes_free(pod, guard.status) && guard.status.usable() == 0 => Answer::Held,
            _ => Answer::Evicted,
        }
    }
}
