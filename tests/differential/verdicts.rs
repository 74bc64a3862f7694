//! An error means that Kubernetes refuses an eviction, and each refusal has an error.

use std::collections::{BTreeMap, BTreeSet};

use drainguard::lint::Rule;
use serde_json::{Value, json};

use crate::{
    BINARY, ONE_AT_A_TIME, batches, drainguard,
    harness::{
        client::name,
        control_plane::ControlPlane,
        eventually, in_parallel,
        kubelet::{State, namespace_of},
        manifests::{with_metadata, yaml},
        random::Scenario,
        random_member::MEMBER,
        webhook::{Options, Webhook},
    },
    recreate_budgets, start,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    namespace: String,
    budget: String,
}

impl Key {
    fn new(namespace: &str, budget: &str) -> Self {
        Self { namespace: namespace.into(), budget: budget.into() }
    }
}

#[derive(Debug, Default)]
struct Truth {
    /// It selects a running pod.
    has_pods: bool,
    /// It allows no eviction of a pod that a drain must evict.
    no_room: bool,
    /// Such a pod is under another budget too.
    overlaps: bool,
    members: BTreeSet<String>,
}

fn owner_kind(pod: &Value) -> &str {
    pod["metadata"]["ownerReferences"][0]["kind"].as_str().unwrap_or_default()
}

/// Has the API server do the matching, so that no code of drainguard's has a say in the truth.
fn selected_pods(cluster: &ControlPlane, budget: &Value) -> Vec<Value> {
    let Some(selector) = budget["spec"].get("selector") else { return Vec::new() };
    let selector: k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector =
        serde_json::from_value(selector.clone()).unwrap();
    let text = kube::core::Selector::try_from(selector).unwrap().to_string();
    cluster.list(&format!(
        "/api/v1/namespaces/{}/pods?labelSelector={}",
        namespace_of(budget),
        form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>()
    ))
}

fn observe(cluster: &ControlPlane, budgets: &[Value], truths: &mut BTreeMap<Key, Truth>) {
    let answers = in_parallel(budgets, |budget| {
        let answer = |pod: Value| (cluster.try_eviction(namespace_of(budget), name(&pod)), pod);
        selected_pods(cluster, budget).into_iter().map(answer).collect::<Vec<_>>()
    });
    for (budget, answers) in budgets.iter().zip(answers) {
        let truth = truths.entry(Key::new(namespace_of(budget), name(budget))).or_default();
        // Under two budgets the eviction does not show the room that each has.
        let is_spent = budget["status"]["disruptionsAllowed"] == 0;
        truth.members.extend(answers.iter().map(|(_, pod)| pod["metadata"]["labels"][MEMBER].as_str().unwrap().into()));
        for (code, pod) in answers.iter().filter(|(_, pod)| pod["status"]["phase"] == "Running") {
            assert!(
                *code == 500 || *code == if is_spent { 429 } else { 201 },
                "{code} for {} under {budget}",
                name(pod)
            );
            truth.has_pods = true;
            truth.no_room |= is_spent && owner_kind(pod) != "DaemonSet";
            truth.overlaps |= *code == 500 && owner_kind(pod) != "DaemonSet";
        }
    }
}

type Errors = BTreeMap<Key, Vec<Rule>>;

fn errors_of_report(report: &Value) -> Errors {
    let mut errors = Errors::new();
    for finding in report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] == "error") {
        let text = |field: &str| finding[field].as_str().unwrap().to_owned();
        errors.entry(Key::new(&text("namespace"), &text("budget"))).or_default().push(text("rule").parse().unwrap());
    }
    errors.values_mut().for_each(|rules| rules.sort());
    errors
}

fn in_the_steady_state(mut errors: Errors) -> Errors {
    errors.retain(|_, rules| rules != &[Rule::BlockedNow]);
    errors
}

fn errors_of_metrics(page: &str) -> Errors {
    let mut errors = Errors::new();
    for line in page.lines().filter(|line| line.starts_with("drainguard_budget_error{")) {
        let labels: Vec<_> = line.split('"').skip(1).step_by(2).collect();
        errors.entry(Key::new(labels[0], labels[1])).or_default().push(labels[2].parse().unwrap());
    }
    errors
}

/// `may_miss` is for a file, which cannot know how many pods a DaemonSet has.
fn agrees(truth: &Truth, rules: &[Rule], may_miss: bool) -> bool {
    if !truth.has_pods {
        return rules.iter().all(|rule| matches!(rule, Rule::ZeroBudget | Rule::OverlappingBudgets));
    }
    let no_room = rules.iter().any(|rule| rule.means_no_room());
    !rules.contains(&Rule::BlockedNow)
        && (no_room == truth.no_room || (may_miss && !no_room))
        && rules.contains(&Rule::OverlappingBudgets) == truth.overlaps
}

/// The budget, the workloads that it selects, and the other budgets if an overlap is in question.
fn reproduction(scenario: &Scenario, budget: &Value, truth: &Truth, rules: &[Rule]) -> String {
    let members = scenario.members.iter().filter(|member| truth.members.contains(&member.name) || !truth.has_pods);
    let with_others = truth.overlaps || rules.contains(&Rule::OverlappingBudgets);
    let budgets = scenario.budgets.iter().filter(|other| *other == budget || with_others).cloned();
    let primaries: Vec<_> = members.clone().filter(|member| member.has_primary).map(|member| &member.name).collect();
    let objects: Vec<_> = members.flat_map(|member| member.manifests()).chain(budgets).collect();
    format!("# SEED={} BUDGETS=1; the first pod of {primaries:?} has role=primary\n{}", scenario.seed, yaml(&objects))
}

fn compare(scenarios: &[Scenario], tally: &mut BTreeMap<&'static str, usize>) -> Vec<String> {
    let (cluster, pods) = start(scenarios);
    let webhook = Webhook::ready(&cluster, &Options { binary: BINARY.as_ref(), config: "", via: None, flags: "" });
    in_parallel(&pods, |pod| cluster.set_state(pod, State::Ready));
    let mut truths = BTreeMap::new();
    observe(&cluster, &recreate_budgets(&cluster, scenarios), &mut truths);

    let audited = errors_of_report(&drainguard(&cluster, "audit -A -o json", ""));
    let in_namespace = |scenario: &Scenario| {
        let place = json!({"namespace": scenario.namespace()});
        scenario.manifests().into_iter().map(move |object| with_metadata(object, place.clone()))
    };
    let files = yaml(&scenarios.iter().flat_map(in_namespace).collect::<Vec<_>>());
    let checked = errors_of_report(&drainguard(&cluster, "check -o json -", &files));
    let steady = in_the_steady_state(audited.clone());
    let mut disagreements = Vec::new();
    let mut must_equal_the_audit = |source: &str, errors: Errors| {
        for key in errors.keys().chain(steady.keys()).filter(|key| errors.get(key) != steady.get(key)) {
            let scenario = scenarios.iter().find(|scenario| scenario.namespace() == key.namespace).unwrap();
            let (own, audit, objects) = (errors.get(key), steady.get(key), yaml(&scenario.manifests()));
            disagreements.push(format!("{source} says {own:?} of {key:?}, and the first audit {audit:?}\n{objects}"));
        }
    };
    must_equal_the_audit(
        "check --cluster",
        errors_of_report(&drainguard(&cluster, "check --cluster -o json -", &files)),
    );
    eventually("the webhook's index gives the audit's errors", || {
        errors_of_metrics(&webhook.admin("/metrics").1) == steady
    });
    drop(webhook);

    // What an autoscaler may scale down counts at its floor, however many pods it runs now.
    let members =
        || scenarios.iter().flat_map(|scenario| scenario.members.iter().map(|member| (scenario.namespace(), member)));
    in_parallel(members(), |(namespace, member)| member.scale_above_floor(&cluster, &namespace, 2));
    let scaled_up = errors_of_report(&drainguard(&cluster, "audit -A -o json", ""));
    must_equal_the_audit("an audit above the floors", in_the_steady_state(scaled_up));
    in_parallel(members(), |(namespace, member)| member.scale_above_floor(&cluster, &namespace, 0));
    let uids = |pods: &[Value]| pods.iter().map(|pod| pod["metadata"]["uid"].to_string()).collect::<BTreeSet<_>>();
    eventually("the first pods are all that is left", || uids(&cluster.pods("")) == uids(&pods));

    // A budget must let a drain through both while a Job runs and once it has finished.
    let job_pods: Vec<_> = pods.iter().filter(|pod| owner_kind(pod) == "Job").collect();
    in_parallel(&job_pods, |pod| cluster.set_state(pod, State::Succeeded));
    let with_jobs: BTreeSet<_> = job_pods.iter().map(|pod| namespace_of(pod)).collect();
    let mut budgets =
        recreate_budgets(&cluster, scenarios.iter().filter(|scenario| with_jobs.contains(&*scenario.namespace())));
    budgets.retain(|budget| with_jobs.contains(namespace_of(budget)));
    observe(&cluster, &budgets, &mut truths);

    for (scenario, budget) in
        scenarios.iter().flat_map(|scenario| scenario.budgets.iter().map(move |budget| (scenario, budget)))
    {
        let key = Key::new(&scenario.namespace(), name(budget));
        let truth = &truths[&key];
        let counts_daemons = budget["spec"]["minAvailable"].is_number()
            && scenario.members.iter().any(|member| member.kind == "DaemonSet" && truth.members.contains(&member.name));
        let sources = [("audit", &audited, false), ("check", &checked, counts_daemons)];
        for (source, errors, may_miss) in sources.into_iter().take(1 + usize::from(scenario.fits_in_files())) {
            let rules = errors.get(&key).map_or(&[][..], |rules| rules);
            if !agrees(truth, rules, may_miss) {
                disagreements.push(format!(
                    "{source} says {rules:?} of {}, and Kubernetes {truth:?}\n{}",
                    key.budget,
                    reproduction(scenario, budget, truth, rules)
                ));
            }
        }
        let outcome = if truth.no_room || truth.overlaps {
            "block a drain"
        } else if truth.has_pods {
            "let it through"
        } else {
            "select no pod"
        };
        for name in audited.get(&key).into_iter().flatten().map(|rule| rule.name()).chain(["budgets", outcome]) {
            *tally.entry(name).or_default() += 1;
        }
    }
    disagreements
}

#[test]
fn verdicts_agree_with_the_eviction_api() {
    let _alone = ONE_AT_A_TIME.lock();
    let mut tally = BTreeMap::new();
    let disagreements: Vec<_> = batches(400).iter().flat_map(|batch| compare(batch, &mut tally)).collect();
    println!("{tally:?}");
    assert!(disagreements.is_empty(), "{} disagreements:\n\n{}", disagreements.len(), disagreements.join("\n"));
}
