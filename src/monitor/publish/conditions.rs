//! The condition `drainguard/Drainable` in each budget's status, and its removal.

use std::time::{Duration, Instant};

use anyhow::Context;
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Outlet, Output, Outputs, RBAC};
use crate::{
    cluster::{Api, ApiError, escape},
    lint::{Rule, Severity, count},
    model::{Drainable, Text},
    monitor::{JudgedBudget, Judgement, Judgements, Standing},
    objects::RawObject,
};

/// By then the watch and the monitor have long shown a write.
const ECHO: Duration = Duration::from_secs(15);

pub struct Conditions<'a> {
    api: &'a Api,
    outputs: &'a Outputs,
    /// By the budget's uid, so that a write is not repeated before the judgement shows it.
    recent: HashMap<Text, Recent>,
    has_given_up_permission: bool,
}

struct Recent {
    condition: Option<Drainable>,
    at: Instant,
}

pub struct Update {
    budget: Text,
    uid: Text,
    /// `None` takes it away.
    condition: Option<Drainable>,
    keeps_its_status: bool,
}

enum Wanted {
    Condition(Drainable),
    Nothing,
    /// Too early to say. Its `observedGeneration` tells `kubectl wait` whether it is out of date.
    AsItIs,
}

pub fn are_any_in(judgements: &Judgements) -> bool {
    judgements.values().flat_map(|judgement| &judgement.budgets).any(|budget| budget.state.condition.is_some())
}

/// Argo CD takes only `False` for Degraded, so what is accepted or on purpose is `Unknown`.
fn wanted(budget: &JudgedBudget, now: i64) -> Wanted {
    let condition = |status: &str, reason: &str, message: &str| {
        let observed_generation = budget.state.generation;
        Wanted::Condition(Drainable {
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            observed_generation,
        })
    };
    let is_held = budget.held.is_some_and(|held| held.severity == Severity::Error);
    // An earlier replica may have seen the hold begin, and this one not.
    let was_reported_held = budget.state.condition.as_ref().is_some_and(|own| own.reason == Rule::BlockedNow.reason());
    match budget.errors().min_by_key(|error| (error.standing, error.since)) {
        None if budget.is_unsure || (is_held && was_reported_held) => Wanted::AsItIs,
        None => condition("True", "NoError", ""),
        Some(error) => match error.standing {
            Standing::Open if error.has_stood(now) => condition("False", error.rule.reason(), &error.message),
            Standing::Open => Wanted::AsItIs,
            Standing::Operator => condition("Unknown", "ManagedByOperator", &error.message),
            Standing::Waived => condition("Unknown", "Waived", &error.message),
            Standing::Exempt => Wanted::Nothing,
        },
    }
}

/// Conditions merge by their type, so nothing else is touched.
async fn patch(api: &Api, namespace: &str, budget: &str, condition: Value) -> Result<(), ApiError> {
    let url = format!(
        "/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets/{}/status?fieldManager=drainguard",
        escape(budget)
    );
    api.patch(&url, "application/strategic-merge-patch+json", &json!({"status": {"conditions": [condition]}}))
        .await
        .map(drop)
}

fn removal() -> Value {
    json!({"type": Drainable::TYPE, "$patch": "delete"})
}

/// The chart leaves the binding behind for the removal, and lets it be deleted only while the condition is off.
async fn give_up_permission(api: &Api, name: &str) -> Result<(), ApiError> {
    match api.delete(&format!("{RBAC}/clusterrolebindings/{}-conditions", escape(name))).await {
        Err(error) if error.code() == Some(403) => Ok(()),
        outcome => outcome,
    }
}

impl<'a> Conditions<'a> {
    pub fn new(api: &'a Api, outputs: &'a Outputs) -> Self {
        Self { api, outputs, recent: HashMap::default(), has_given_up_permission: false }
    }
}

impl Outlet for Conditions<'_> {
    type Write = Update;
    const OUTPUT: Output = Output::Conditions;

    async fn prepare(&mut self, judgements: &Judgements) -> Result<bool, ApiError> {
        self.recent.retain(|_, recent| recent.at.elapsed() < ECHO);
        let has_work = self.outputs.conditions || are_any_in(judgements);
        if !has_work && !self.has_given_up_permission {
            give_up_permission(self.api, &self.outputs.name).await?;
        }
        self.has_given_up_permission = !has_work;
        Ok(has_work)
    }

    fn due(&self, _: &str, judgement: Option<&Judgement>, now: i64) -> Option<Update> {
        let judgement = judgement?;
        let update = |budget: &JudgedBudget| {
            let is_on = self.outputs.conditions && judgement.is_published;
            let condition = match if is_on { wanted(budget, now) } else { Wanted::Nothing } {
                Wanted::Condition(condition) => Some(condition),
                Wanted::Nothing => None,
                Wanted::AsItIs => return None,
            };
            let stored = self
                .recent
                .get(&budget.state.uid)
                .map_or(budget.state.condition.as_deref(), |recent| recent.condition.as_ref());
            let keeps_its_status = stored.zip(condition.as_ref()).is_some_and(|(old, new)| old.status == new.status);
            (stored != condition.as_ref()).then(|| Update {
                budget: budget.name.clone(),
                uid: budget.state.uid.clone(),
                condition,
                keeps_its_status,
            })
        };
        // When it is first turned on, the bad budgets must not wait for all the sound ones.
        let with_news = judgement
            .budgets
            .iter()
            .filter(|budget| budget.errors().next().is_some() || budget.state.condition.is_some());
        with_news.chain(&judgement.budgets).find_map(update)
    }

    async fn write(
        &mut self,
        namespace: &Text,
        Update { budget, uid, condition, keeps_its_status }: Update,
    ) -> Result<(), ApiError> {
        let as_json = |Drainable { status, reason, message, observed_generation }: &Drainable| {
            let mut json = json!({"type": Drainable::TYPE, "status": status, "reason": reason, "message": message, "observedGeneration": observed_generation});
            if !keeps_its_status {
                json["lastTransitionTime"] = format!("{:.0}", Timestamp::now()).into();
            }
            json
        };
        patch(self.api, namespace, &budget, condition.as_ref().map_or_else(removal, as_json)).await?;
        self.recent.insert(uid, Recent { condition, at: Instant::now() });
        Ok(())
    }
}

/// For the chart's hook after an uninstall. Returns what to tell the user.
pub async fn clear_conditions(api: &Api, name: &str) -> anyhow::Result<String> {
    // As where the output of `helm template` is applied, hooks and all.
    if api.get::<IgnoredAny>(&format!("{RBAC}/clusterroles/{}-conditions", escape(name))).await?.is_some() {
        return Ok(format!("{name} is still installed, and its replicas see to the conditions.\n"));
    }
    // Without their ClusterRole, replicas that are still shutting down can put none back.
    let mut marked = Vec::new();
    let note = |budget: Result<RawObject, String>| {
        let budget = budget.ok().filter(|budget| budget.budget_state().condition.is_some());
        marked.extend(budget.map(|budget| budget.metadata));
    };
    api.list("/apis/policy/v1/poddisruptionbudgets?limit=500", "application/json", note)
        .await
        .context("cannot list the budgets")?;
    let remove = async |budget: &crate::objects::Metadata| match patch(
        api,
        budget.namespace().unwrap_or_default(),
        budget.name(),
        removal(),
    )
    .await
    {
        Err(error) if error.code() != Some(404) => Err(error),
        _ => Ok(()),
    };
    stream::iter(&marked)
        .map(remove)
        .buffer_unordered(8)
        .try_collect::<()>()
        .await
        .context("cannot take a condition away")?;
    give_up_permission(api, name).await?;
    Ok(format!("Took {} off {}.\n", Drainable::TYPE, count(marked.len(), "budget")))
}
