//! What `helm test` runs, since the image holds no kubectl.

use std::time::Duration;

use anyhow::anyhow;
use serde_json::json;

use crate::{cluster::Access, lint::Rule};

const NAME: &str = "drainguard-self-test";
/// A manifest that is applied whole starts this alongside the webhook.
const ATTEMPTS: u32 = 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expected {
    Denial,
    DenialOrWarning,
}

/// Returns the webhook's answer to a dry run of a zero budget.
pub fn run(access: &Access, namespace: &str, expected: Expected) -> anyhow::Result<String> {
    let url =
        format!("/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets/{NAME}?dryRun=All&fieldManager={NAME}");
    let spec = json!({"maxUnavailable": 0, "selector": {"matchLabels": {NAME: "none"}}, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
    let budget =
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": NAME}, "spec": spec});
    let names_the_rule = |text: &String| text.contains(Rule::ZeroBudget.name());
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (api, mut last) = (access.prompt().await?, String::new());
        for _ in 0..ATTEMPTS {
            last = match api.patch(&url, "application/apply-patch+yaml", &budget).await {
                Err(error) if error.code() == Some(403) && names_the_rule(&error.to_string()) => {
                    return Ok(format!("{error}\n"));
                }
                Ok(warnings) if expected == Expected::DenialOrWarning && warnings.iter().any(names_the_rule) => {
                    return Ok(warnings.join("\n") + "\n");
                }
                Ok(_) => "the API server accepted it".into(),
                Err(error) => error.to_string(),
            };
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Err(anyhow!("the webhook did not stop a zero budget in {namespace}: {last}"))
    })
}
