//! What is called sure must hold in random courses, which are played without the bounds and the search.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::{
    drain::{
        Cluster, Drain, Drainer, Upgrade,
        roster::Roster,
        run::{Purpose, run},
        scheduler::Layout,
        simulation::Creation,
    },
    model::{Id, Kind, Replacement, Text},
    objects::{RawNode, RawObject, RawPod},
    store::{Infrastructure, SeenPod, SurveyedNamespace},
};

const KEYS: [&str; 2] = ["kubernetes.io/hostname", "zone"];

struct App {
    pods: Vec<Value>,
    desired_healthy: usize,
    is_ordered: bool,
}

fn nodes(random: &mut Rng) -> Infrastructure {
    let zones = random.usize(1..=3);
    let node = |number: usize| {
        let labels = json!({KEYS[0]: format!("n{number}"), KEYS[1]: format!("z{}", number % zones)});
        let status = json!({"allocatable": {"cpu": random.u8(3..=9).to_string(), "pods": "110"}});
        let node = json!({"metadata": {"name": format!("n{number}"), "labels": labels}, "status": status});
        serde_json::from_value::<RawNode>(node).unwrap().try_into().unwrap()
    };
    Infrastructure { nodes: (0..zones + 2).map(node).collect(), ..Infrastructure::default() }
}

fn app(random: &mut Rng, number: usize) -> App {
    let (replicas, key) = (random.usize(1..=4), KEYS[random.usize(..2)]);
    let on = |app: usize| json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app.to_string()}}});
    let required = |terms: Value| json!({"requiredDuringSchedulingIgnoredDuringExecution": terms});
    let mut spec =
        json!({"containers": [{"resources": {"requests": {"cpu": (["100m", "500m", "1", "2"][random.usize(..4)])}}}]});
    let constraint = random.u8(..10);
    match constraint {
        0 | 1 => spec["affinity"]["podAntiAffinity"] = required(json!([on(number)])),
        2 => spec["affinity"]["podAntiAffinity"] = required(json!([on(0)])),
        3 => spec["affinity"]["podAffinity"] = required(json!([on(0)])),
        4 | 5 => {
            let mut spread = on(number);
            (spread["maxSkew"], spread["whenUnsatisfiable"]) = (random.u8(1..=2).into(), "DoNotSchedule".into());
            spread["nodeTaintsPolicy"] = ["Honor", "Ignore"][random.usize(..2)].into();
            spec["topologySpreadConstraints"] = json!([spread]);
        }
        _ => {}
    }
    let pod = |ordinal: usize| {
        let mut spec = spec.clone();
        if constraint == 6 {
            spec["nodeSelector"] = json!({key: format!("{}{}", if key == "zone" { "z" } else { "n" }, ordinal % 3)});
        }
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": number.to_string(), "controller": true});
        let metadata = json!({"name": format!("{number}-{ordinal}"), "namespace": "shop", "labels": {"app": number.to_string()}, "ownerReferences": [owner]});
        json!({"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}})
    };
    App {
        pods: (0..replicas).map(pod).collect(),
        desired_healthy: replicas - random.usize(1..=replicas.min(2)),
        is_ordered: random.u8(..4) == 0,
    }
}

fn namespace(apps: &[App]) -> BTreeMap<Text, SurveyedNamespace> {
    let mut namespace = SurveyedNamespace::default();
    for (number, app) in apps.iter().enumerate() {
        let name = number.to_string();
        let status =
            json!({"desiredHealthy": app.desired_healthy, "expectedPods": app.pods.len(), "disruptionsAllowed": 1});
        let budget: RawObject = serde_json::from_value(json!({"metadata": {"name": name}, "status": status})).unwrap();
        namespace.budget_status.insert(name.as_str().into(), budget.budget_status());
        namespace.contents.insert(budget.into_object(Kind::Budget).unwrap().unwrap(), 1);
        namespace.ordered_sets.extend(app.is_ordered.then(|| Id::new(Kind::StatefulSet, &name)));
        for pod in &app.pods {
            let pod: RawPod = serde_json::from_value(pod.clone()).unwrap();
            namespace.pods.push(SeenPod { status: pod.status(), budgets: [name.as_str().into()].into() });
            namespace.pod_details.push(pod.details().unwrap());
        }
    }
    BTreeMap::from([("shop".into(), namespace)])
}

/// Gives the pods of one app replacements with other requests and constraints.
fn revise_template(apps: &[App], infrastructure: &mut Infrastructure, random: &mut Rng) {
    let number = random.usize(..apps.len());
    let spec = app(random, number).pods[0]["spec"].take();
    let replacement = |pod: &Value| {
        let mut pod = pod.clone();
        pod["spec"] = spec.clone();
        let pod: RawPod = serde_json::from_value(pod).unwrap();
        (pod.status().name, Replacement::Revised(pod.details().unwrap()))
    };
    infrastructure.replacements.insert("shop".into(), apps[number].pods.iter().map(replacement).collect());
}

fn simulate<T>(apps: &[App], infrastructure: &Infrastructure, work: impl FnOnce(&mut Simulation) -> T) -> T {
    let namespaces = namespace(apps);
    let cluster = Cluster::new(&namespaces, infrastructure);
    let layout = Layout::new(infrastructure, &cluster.pod_inputs());
    let drain = Drain { drainer: Drainer::Kubectl, force: false, now: 0 };
    work(&mut Simulation::new(&layout, Roster::new(&cluster, &layout, drain), 0))
}

/// Until nothing more can happen. Most choices go to one node, since that is what tends to hang a drain.
fn play(simulation: &mut Simulation, plan: &Plan, step: Option<usize>, random: &mut Rng) {
    let favourite = random.usize(..simulation.layout.nodes.count());
    loop {
        let mut moves = Vec::new();
        for &node in step.iter().flat_map(|&step| &plan.steps[step]) {
            let may_go = |pod: &usize| {
                simulation.guard(*pod).is_none_or(|budget| simulation.disruptions_allowed(budget, plan, 0) > 0)
            };
            moves.extend(simulation.leaving(node).filter(may_go).map(|pod| (pod, None)));
        }
        for pod in (0..simulation.pods.len())
            .filter(|&pod| simulation.state(pod) == State::Unscheduled && simulation.creation(pod) == Creation::Done)
        {
            let nodes: Vec<usize> = simulation.scheduler.fit(simulation.shape(pod)).nodes().collect();
            let is_biased = nodes.contains(&favourite) && random.u8(..4) > 0;
            moves.extend(random.choice(nodes).map(|any| (pod, Some(if is_biased { favourite } else { any }))));
        }
        match random.choice(moves) {
            Some((pod, Some(node))) => simulation.place(pod, node),
            Some((pod, None)) => simulation.evict(pod),
            None => return,
        }
    }
}

fn finishes(simulation: &mut Simulation, plan: &Plan, random: &mut Rng) -> bool {
    let all: Vec<usize> = (0..simulation.pods.len()).collect();
    let checkpoint = simulation.checkpoint(&all);
    let finishes = (0..plan.steps.len()).all(|step| {
        simulation.cordon(plan, step);
        play(simulation, plan, Some(step), random);
        let is_drained = plan.steps[step].iter().all(|&node| simulation.leaving(node).next().is_none());
        simulation.end_upgrade_of_nodes(plan, step);
        play(simulation, plan, None, random);
        is_drained
    });
    simulation.restore(checkpoint);
    finishes
}

#[test]
fn no_random_course_contradicts_what_is_called_sure() {
    let mut verdicts = BTreeMap::<&str, usize>::new();
    // In these, an eviction lets a pod of another budget be scheduled, which then stands in a replacement's way.
    let rare = [10_984, 14_324, 125_213];
    for seed in (0..std::env::var("CLUSTERS").map_or(500, |count| count.parse().unwrap())).chain(rare) {
        let random = &mut Rng::with_seed(seed);
        let mut infrastructure = nodes(random);
        let mut apps: Vec<App> = (0..random.usize(1..=3)).map(|number| app(random, number)).collect();
        let placed: Vec<State> = simulate(&apps, &infrastructure, |simulation| {
            play(simulation, &Plan::new(&[], None), None, random);
            (0..simulation.pods.len()).map(|pod| simulation.state(pod)).collect()
        });
        for (pod, node) in
            apps.iter_mut().flat_map(|app| &mut app.pods).zip(placed).filter_map(|(pod, own)| Some((pod, own.node()?)))
        {
            pod["spec"]["nodeName"] = format!("n{node}").into();
            pod["status"] = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": if random.u8(..20) > 0 { "True" } else { "False" }}]});
        }
        let all: Vec<usize> = (0..infrastructure.nodes.len()).collect();
        if seed % 3 == 0 {
            revise_template(&apps, &mut infrastructure, random);
        }
        let plan = match random.usize(..8) {
            count @ (1 | 2) => Plan::new(&all[..count], None),
            3 => Plan::new(&all, Some(Upgrade { surge: random.usize(..=1), max_unavailable: random.usize(1..=2) })),
            4 | 5 => Plan::new(&all, Some(Upgrade { surge: 1, max_unavailable: 0 })),
            _ => Plan::new(&all, Some(Upgrade { surge: 0, max_unavailable: 1 })),
        };
        simulate(&apps, &infrastructure, |simulation| {
            let run = run(simulation, &plan, Purpose::Forecast, &|_| ());
            let risks = outlook(simulation, &plan, &run, &mut Effort(0)).risks;
            let finished = (0..20).filter(|_| finishes(simulation, &plan, random)).count();
            let (verdict, holds) = match risks.iter().any(|risk| risk.certainty == Certainty::Sure) {
                true => ("blocked", finished == 0),
                false if risks.is_empty() => ("finishes", finished == 20),
                false => ("uncertain", true),
            };
            assert!(holds, "seed {seed} is called {verdict}, and {finished} of 20 courses finish");
            *verdicts.entry(verdict).or_default() += 1;
        });
    }
    assert_eq!(verdicts.len(), 3, "{verdicts:?}");
    println!("{verdicts:?}");
}
