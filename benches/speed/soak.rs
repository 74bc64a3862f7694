//! Twenty minutes of churn, or as many as `MINUTES` says: memory must stay flat and the index true.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    BINARY,
    fixtures::{budget, workload},
    harness::{
        client::path,
        control_plane::{ControlPlane, WORKLOAD_CONTROLLERS},
        number_from_env,
        proxy::{Fault, Proxy},
        webhook::{Options, Webhook},
    },
    options,
};

/// How many workloads exist at a time. Every name is new, so that whatever is kept by name shows as growth.
const ALIVE: u64 = 100;

pub fn run() {
    let cluster = ControlPlane::start(&format!("{WORKLOAD_CONTROLLERS},garbagecollector"));
    let proxy = Proxy::start(&cluster);
    let webhook = Webhook::start(&cluster, &Options { via: Some(proxy.url.clone()), ..options() });
    let namespaces: Vec<_> = (0..5).map(|_| webhook.namespace()).collect();
    let objects = |step: u64| {
        let (name, kind) =
            (format!("service-{step}"), if step.is_multiple_of(4) { "StatefulSet" } else { "Deployment" });
        (&namespaces[step as usize % namespaces.len()], workload(kind, &name, 3), name)
    };
    let (mut steps, mut samples) = (0.., Vec::new());
    for _ in 0..number_from_env("MINUTES", 20) {
        let end = Instant::now() + Duration::from_secs(60);
        for step in steps.by_ref() {
            let (namespace, workload, name) = objects(step);
            cluster.create(namespace, &workload).success();
            cluster.dry_run(namespace, &budget(&name, 3));
            cluster.create(namespace, &budget(&name, 2)).success();
            cluster
                .patch(&format!("{}/scale", path(namespace, &workload)), json!({"spec": {"replicas": 2 + step % 3}}));
            if let Some((namespace, workload, name)) = step.checked_sub(ALIVE).map(objects) {
                [workload, budget(&name, 0)]
                    .iter()
                    .for_each(|object| drop(cluster.delete(&path(namespace, object)).success()));
            }
            std::thread::sleep(Duration::from_millis(400));
            if Instant::now() > end {
                break;
            }
        }
        proxy.set(Fault::ExpireWatches);
        std::thread::sleep(Duration::from_millis(300));
        proxy.set(Fault::None);
        samples.push(webhook.process.memory("VmRSS"));
    }
    webhook.await_index_of_a_fresh_list(&cluster, BINARY.as_ref());
    let (reviews, lists) = (webhook.total("drainguard_reviews_total"), webhook.total("drainguard_index_lists_total"));
    println!(
        "{} workloads came and went, with {reviews} reviews and {lists} lists; the index equals a fresh list",
        steps.start
    );
    println!("MiB by minute: {samples:.1?}");
}
