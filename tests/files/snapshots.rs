//! What each rule prints, in one snapshot a rule.

use drainguard::lint::Rule;
use serde_json::{Value, json};

use crate::{harness::manifests::*, in_folder};

/// `None` for the one rule that needs a cluster, whose snapshot is among the tests of `audit`.
fn example(rule: Rule) -> Option<Vec<Value>> {
    let web = |replicas| deployment("web", replicas);
    let of_team = |workload| with_pod_labels(workload, json!({"team": "shop"}));
    Some(match rule {
        Rule::OverlappingBudgets => {
            let team = with_spec(max_unavailable("team", 1), selecting(json!({"app": null, "team": "shop"})));
            vec![of_team(web(3)), of_team(deployment("api", 3)), max_unavailable("web", 1), team]
        }
        Rule::TooFewReplicas => vec![web(4), min_available("web", "80%")],
        Rule::AutoscalerFloor => vec![web(5), hpa(&web(5), 2), min_available("web", 2)],
        Rule::ZeroBudget => vec![web(3), max_unavailable("web", 0)],
        Rule::UncountablePods => {
            let backup = with_pod_labels(workload("CronJob", "backup", 1), json!({"app": "web"}));
            vec![web(3), backup, max_unavailable("web", 1)]
        }
        Rule::PartialSelection => {
            let first_pod = selecting(json!({"statefulset.kubernetes.io/pod-name": "db-0"}));
            vec![workload("StatefulSet", "db", 3), with_spec(max_unavailable("db", 1), first_pod)]
        }
        Rule::InvalidBudget => vec![min_available("web", "1")],
        Rule::RemovedApiVersion => {
            vec![web(3), with(max_unavailable("web", 1), json!({"apiVersion": "policy/v1beta1"}))]
        }
        Rule::BlockedNow => return None,
        Rule::MissingUnhealthyPolicy => {
            vec![web(3), with_spec(max_unavailable("web", 1), json!({"unhealthyPodEvictionPolicy": null}))]
        }
        Rule::SelectsNothing => vec![web(1), named(max_unavailable("wbe", 1), "web")],
        Rule::ProtectsNothing => vec![web(3), min_available("web", 0)],
        Rule::QuorumAtRisk => vec![workload("StatefulSet", "db", 3), min_available("db", 1)],
        Rule::MixedWorkloads => {
            let team = with_spec(max_unavailable("team", 1), selecting(json!({"app": null, "team": "shop"})));
            vec![of_team(web(3)), of_team(deployment("cache", 1)), team]
        }
        Rule::MissingBudget => vec![web(3)],
    })
}

#[test]
fn each_rule() {
    for &rule in Rule::ALL {
        let Some(objects) = example(rule) else { continue };
        let printed = in_folder(&[("app.yaml", &block_yaml(objects))], "check app.yaml", "").stdout;
        assert!(printed.contains(&format!("[{rule}]")), "{printed}");
        insta::assert_snapshot!(rule.name(), printed);
    }
}
