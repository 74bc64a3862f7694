//! One namespace's reviews, while another is flooded with writes that are slow to judge.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    thread::sleep,
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    against, fixtures,
    harness::{
        control_plane::ControlPlane,
        eventually, in_parallel,
        manifests::*,
        proxy::Proxy,
        webhook::{Options, Webhook},
    },
    options, quantile, seconds,
};

struct Flood {
    title: &'static str,
    namespace: String,
    at_once: usize,
    write: fn(usize) -> Value,
}

fn of_team(workload: Value) -> Value {
    with_pod_labels(workload, json!({"team": "shop"}))
}

fn over_team(name: &str) -> Value {
    with_spec(max_unavailable(name, 1), selecting(json!({"app": null, "team": "shop"})))
}

fn floods(cluster: &ControlPlane) -> [Flood; 4] {
    let create = |namespace: &str, object: Value| cluster.create(namespace, &object).success().body;
    let [shared, distinct, unique, custom] = [(); 4].map(|()| cluster.new_namespace(json!({})));
    in_parallel((0..1000).map(|number| format!("w{number}")), |name| {
        cluster.create_all(&shared, &[of_team(deployment(&name, 3)), over_team(&name)]);
        let of_its_own = json!({"selector": {"matchExpressions": [{"key": name, "operator": "DoesNotExist"}]}});
        cluster.create_all(&distinct, &[of_team(deployment(&name, 3)), with_spec(over_team(&name), of_its_own)]);
    });
    let workers = create(&unique, of_team(workload("ReplicaSet", "workers", 30_000)));
    in_parallel((0..30_000).map(|number| format!("p{number}")), |name| {
        create(&unique, owned_by(with_pod_labels(of_team(pod(&name, "workers")), json!({"id": name})), &workers))
    });
    in_parallel((0..3000).map(|number| format!("g{number}")), |name| {
        create(&custom, owned_by(of_team(pod(&name, "gadget")), &create(&custom, workload("Gadget", &name, 1))))
    });
    create(&unique, over_team("all"));
    create(&custom, over_team("all"));

    let new_workload = |number| of_team(deployment(&format!("new-{number}"), 3));
    let new_job = |number| of_team(workload("Job", &format!("new-{number}"), 1));
    let new_budget = |number| over_team(&format!("new-{number}"));
    [
        Flood { title: "1,000 budgets with one selector", namespace: shared, at_once: 20, write: new_workload },
        Flood { title: "1,000 selectors that each take all", namespace: distinct, at_once: 20, write: new_workload },
        Flood { title: "Jobs beside 30,000 unique pods", namespace: unique, at_once: 200, write: new_job },
        Flood { title: "denials over 3,000 custom owners", namespace: custom, at_once: 20, write: new_budget },
    ]
}

pub fn run() {
    let cluster = &ControlPlane::start("");
    cluster.install_definitions(&definitions());
    let floods = floods(cluster);
    cluster.create_all("default", &[fixtures::workload("Deployment", "web", 3), fixtures::budget("web", 1)]);
    let proxy = Proxy::start(cluster);
    let webhook = &Webhook::ready(cluster, &Options { via: Some(proxy.url.clone()), ..options() });
    let custom_error = format!("drainguard_budget_error{{namespace=\"{}\"", floods[3].namespace);
    eventually("the monitor has judged the cluster", || webhook.total(&custom_error) > 0.0);
    let before = proxy.requests_beyond_watches();
    sleep(Duration::from_secs(60));
    println!(
        "requests of an idle replica in a minute, beyond its watches: {}",
        proxy.requests_beyond_watches() - before
    );

    for flood in &floods {
        let (mut at_rest, mut flooded, mut answers) = (Vec::new(), Vec::new(), Answers::default());
        for _ in 0..3 {
            at_rest.extend(sound_reviews(webhook));
            during(webhook, flood, &mut answers, || {
                flooded.extend(sound_reviews(webhook));
                for namespace in ["default", &flood.namespace] {
                    let zero = webhook.connect().review(&review(namespace, &max_unavailable("zero", 0), None));
                    assert_eq!(zero["status"]["code"], 403, "{}: {zero}", flood.title);
                }
            });
        }
        let [at_rest, flooded] = [at_rest, flooded].map(|times| quantile(times, 0.99) * 1e6);
        println!(
            "{}, {} at once: p99 elsewhere {flooded:.0} / {at_rest:.0} µs = {}; of its own {} reviews, {} were unchecked and {} late",
            flood.title,
            flood.at_once,
            against(flooded / at_rest, 3.0),
            answers.all.get_mut(),
            answers.unchecked.get_mut(),
            answers.late.get_mut(),
        );
    }
    println!("peak memory: {:.0} MiB", webhook.process.memory("VmHWM"));
}

/// The time of each, a millisecond apart, since no namespace's writes come back to back.
fn sound_reviews(webhook: &Webhook) -> Vec<f64> {
    let body = review("default", &fixtures::workload("Deployment", "web", 4), None).to_string();
    let mut connection = webhook.connect();
    let mut exchange =
        || assert!(!connection.post("/validate?timeout=3s", body.as_bytes()).unwrap().body.contains("warnings"));
    exchange();
    (0..2000).map(|_| seconds(&mut exchange)).inspect(|_| sleep(Duration::from_millis(1))).collect()
}

#[derive(Default)]
struct Answers {
    all: AtomicUsize,
    unchecked: AtomicUsize,
    late: AtomicUsize,
}

fn during(webhook: &Webhook, flood: &Flood, answers: &mut Answers, work: impl FnOnce()) {
    let (is_over, answers) = (&AtomicBool::new(false), &*answers);
    let connections = in_parallel(0..flood.at_once, |_| webhook.connect());
    std::thread::scope(|scope| {
        for (number, mut connection) in connections.into_iter().enumerate() {
            let body = review(&flood.namespace, &(flood.write)(number), None).to_string();
            scope.spawn(move || {
                while !is_over.load(Ordering::Relaxed) {
                    let mut answer = String::new();
                    let took =
                        seconds(|| answer = connection.post("/validate?timeout=3s", body.as_bytes()).unwrap().body);
                    answers.all.fetch_add(1, Ordering::Relaxed);
                    answers.unchecked.fetch_add(answer.contains("could not check").into(), Ordering::Relaxed);
                    answers.late.fetch_add((took > 3.0).into(), Ordering::Relaxed);
                }
            });
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}
