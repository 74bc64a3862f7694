//! `can-drain` against real `kubectl drain` under the real scheduler, singly and as rolling upgrades.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use crate::{
    ONE_AT_A_TIME, drainguard,
    harness::{
        at_once,
        client::{name, path},
        eventually, in_parallel,
        kubelet::{State, pod_path},
        manifests::{volume_limit, with_metadata, yaml},
        number_from_env,
        random_pool::{HOSTNAME, Manner, Pool, Revision},
        scheduled::Scheduled,
    },
};

/// So many pools share a control plane, and are drained at the same time.
const BATCH: usize = 50;
/// kubectl tries an eviction again every 5 seconds, and the scheduler all that is unschedulable every 30.
const PATIENCE: Duration = Duration::from_secs(40);

fn join(cluster: &Scheduled, pool: &Pool, node: &Value) {
    pool.volume_limit.into_iter().for_each(|count| _ = cluster.create("", &volume_limit(name(node), count)).success());
    cluster.create("", node).success();
}

fn set_up(cluster: &Scheduled, pool: &Pool) {
    let (namespace, (early, late)) = (&pool.name, pool.nodes.split_at(pool.nodes.len() - pool.late_nodes));
    cluster.create("", &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})).success();
    early.iter().for_each(|node| join(cluster, pool, node));
    cluster.create_all("", &pool.volumes);
    cluster.create_all(namespace, &pool.claims);
    eventually("the claims are bound", || {
        let claims = cluster.list(&format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims"));
        claims.iter().all(|claim| claim["status"]["phase"] == "Bound")
    });
    cluster.create_all(namespace, &pool.workloads);
    eventually("each workload has a pod", || {
        std::thread::sleep(Duration::from_millis(500));
        let pods = cluster.pods(namespace);
        pool.workloads.iter().all(|own| pods.iter().any(|pod| pod["metadata"]["labels"]["app"] == name(own)))
    });
    cluster.settle(namespace);
    late.iter().for_each(|node| join(cluster, pool, node));
    cluster.settle(namespace);
    let is_ailing = |pod: &&Value| {
        pod["metadata"]["labels"]["app"].as_str() == pool.ailing.as_deref() && pod["status"]["phase"] == "Running"
    };
    // With no Ready twin, the forecast rightly expects its replacement to be no better.
    if let [first, _, ..] = cluster.pods(namespace).iter().filter(is_ailing).collect::<Vec<_>>()[..] {
        cluster.set_state(first, State::Unready);
    }
    if let Some(Revision { set, pod_spec }) = &pool.revision {
        cluster.patch(&path(namespace, set), json!({"spec": {"template": {"spec": pod_spec}}}));
    }
    cluster.create_all(namespace, &pool.budgets);
}

/// As a managed pool does it.
fn finishes(cluster: &Scheduled, pool: &Pool) -> bool {
    let Manner::Rolling { surge, max_unavailable } = pool.manner else {
        return cluster.drains(&pool.name, &pool.drained, PATIENCE);
    };
    for step in pool.drained.chunks(surge + max_unavailable) {
        let (replaced, returning) = step.split_at(surge.min(step.len()));
        step.iter().for_each(|node| {
            _ = cluster.patch(&format!("/api/v1/nodes/{node}"), json!({"spec": {"unschedulable": true}}))
        });
        for old in pool.nodes.iter().filter(|node| replaced.iter().any(|own| own == name(node))) {
            let new = format!("{}-new", name(old));
            join(cluster, pool, &with_metadata(old.clone(), json!({"name": new, "labels": {HOSTNAME: new}})));
            cluster.settle(&pool.name);
        }
        if !cluster.drains(&pool.name, step, PATIENCE) {
            return false;
        }
        cluster.settle(&pool.name);
        returning.iter().for_each(|node| {
            _ = cluster.patch(&format!("/api/v1/nodes/{node}"), json!({"spec": {"unschedulable": false}}))
        });
        for node in replaced {
            cluster.delete(&format!("/api/v1/nodes/{node}")).success();
            let left = cluster.pods(&pool.name).into_iter().filter(|pod| pod["spec"]["nodeName"] == **node);
            left.for_each(|pod| _ = cluster.delete(&format!("{}?gracePeriodSeconds=0", pod_path(&pod))));
        }
        cluster.settle(&pool.name);
    }
    true
}

fn placement(cluster: &Scheduled, pool: &Pool) -> String {
    let line = |pod: &Value| {
        format!("{} on {} {}\n", name(pod), pod["spec"]["nodeName"], pod["status"]["conditions"][0]["message"])
    };
    cluster.pods(&pool.name).iter().map(line).collect()
}

#[test]
fn can_drain_agrees_with_real_drains() {
    let _alone = ONE_AT_A_TIME.lock();
    let (first, count) = (number_from_env("SEED", 0), number_from_env("POOLS", 40));
    let pools: Vec<Pool> = (first..first + count).map(Pool::new).collect();
    let (mut tally, mut disagreements) = (BTreeMap::<String, u64>::new(), Vec::new());
    for (batch, pools) in pools.chunks(BATCH).enumerate() {
        let cluster = &Scheduled::start(["LeastAllocated", "MostAllocated"][batch % 2]);
        cluster.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", &Pool::runtime_class()).success();
        at_once(pools, |pool| set_up(cluster, pool));
        cluster.settled_budgets();
        let forecasts = in_parallel(pools, |pool| {
            (drainguard(cluster, &format!("can-drain {} -o json", pool.arguments()), ""), placement(cluster, pool))
        });
        for ((pool, (mut forecast, before)), has_finished) in
            pools.iter().zip(forecasts).zip(at_once(pools, |pool| finishes(cluster, pool)))
        {
            let verdict = forecast["verdict"].as_str().unwrap().to_owned();
            let manner = if forecast["together"] == true { "drain" } else { "upgrade" };
            *tally
                .entry(format!("{verdict} {manner} that {}", if has_finished { "finished" } else { "hung" }))
                .or_default() += 1;
            if verdict == "uncertain" {
                println!("{} is uncertain: {}", pool.name, forecast["nodes"][0]["doubts"][0]["message"]);
            } else if (verdict == "blocked") == has_finished {
                forecast["nodes"].as_array_mut().unwrap().iter_mut().for_each(|node| node["pods"] = Value::Null);
                let (objects, after) =
                    (yaml(&[&pool.nodes[..], &pool.workloads, &pool.budgets].concat()), placement(cluster, pool));
                println!("can-drain {}\n{forecast}\n{objects}\nbefore:\n{before}\nafter:\n{after}", pool.arguments());
                disagreements.push(&pool.name);
            }
        }
    }
    println!("{tally:#?}");
    assert!(disagreements.is_empty(), "{disagreements:?}");
    let with =
        |verdict: &str| tally.iter().filter(|(kind, _)| kind.starts_with(verdict)).map(|(_, pools)| pools).sum::<u64>();
    assert!(["blocked", "paced", "free"].map(with).iter().all(|&pools| pools > 0));
    // A few pools say little about a share.
    assert!(with("uncertain") * 10 <= count.max(100), "more than a tenth are uncertain");
}
