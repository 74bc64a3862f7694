//! With unhealthy pods about, `can-drain` knows what the Eviction API answers for each pod.

use std::collections::BTreeMap;

use crate::{
    ONE_AT_A_TIME, batches, drainguard,
    harness::{
        control_plane::NODES,
        in_parallel,
        kubelet::State::{self, *},
        manifests::yaml,
    },
    recreate_budgets, start,
};

const STATES: [State; 14] = [
    Ready,
    Ready,
    Ready,
    Ready,
    Ready,
    Ready,
    Ready,
    Unready,
    Unready,
    CrashLooping,
    Pending,
    Succeeded,
    Failed,
    Terminating,
];

#[test]
fn can_drain_agrees_with_dry_run_evictions() {
    let _alone = ONE_AT_A_TIME.lock();
    let mut tally = BTreeMap::<_, usize>::new();
    for scenarios in batches(300) {
        let (cluster, pods) = start(&scenarios);
        let mut random = fastrand::Rng::with_seed(scenarios[0].seed);
        let fates: Vec<_> = pods
            .iter()
            .map(|pod| (pod, NODES[random.usize(..NODES.len())], STATES[random.usize(..STATES.len())]))
            .collect();
        in_parallel(fates, |(pod, node, state)| {
            cluster.bind(pod, node);
            cluster.set_state(pod, state);
        });
        recreate_budgets(&cluster, &scenarios);

        let forecast = || {
            let nodes = drainguard(&cluster, "can-drain -o json", "")["nodes"].take();
            nodes
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|node| node["pods"].as_array().unwrap().clone())
                .collect::<Vec<_>>()
        };
        let (mut pods, mut answers) = (Vec::new(), Vec::new());
        // Controllers go on replacing pods for a while, and only a cluster that held still can be compared.
        crate::harness::eventually("the cluster holds still", || {
            pods = forecast();
            answers = in_parallel(&pods, |pod| {
                cluster.try_eviction(pod["namespace"].as_str().unwrap(), pod["name"].as_str().unwrap())
            });
            pods == forecast()
        });
        for (pod, answer) in pods.iter().zip(answers) {
            let scenario = || scenarios.iter().find(|scenario| pod["namespace"] == scenario.namespace()).unwrap();
            assert_eq!(pod["eviction"], answer, "{pod}\n{}", yaml(&scenario().manifests()));
            *tally.entry(answer).or_default() += 1;
        }
    }
    println!("pods by answer: {tally:?}");
    assert_eq!(tally.into_keys().collect::<Vec<_>>(), [201, 429, 500]);
}
