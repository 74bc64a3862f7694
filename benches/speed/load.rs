//! Sends the same reviews to the baseline and to drainguard in turns, over kept-alive HTTPS.

use serde_json::Value;

use crate::{
    against,
    baseline::Baseline,
    harness::{
        https::{Connection, request},
        webhook::Webhook,
    },
    quantile, seconds,
};

const TURN: usize = 500;

/// Microseconds a review.
#[derive(Clone, Copy)]
pub struct Cost {
    pub cpu: f64,
    pub p99: f64,
}

/// The baseline's cost and drainguard's, over as many turns as `go_on` allows.
pub fn compare(
    baseline: &Baseline,
    webhook: &Webhook,
    reviews: &[Value],
    warns: bool,
    mut go_on: impl FnMut(usize) -> bool,
) -> [Cost; 2] {
    let requests: Vec<_> =
        reviews.iter().map(|review| request("/validate?timeout=3s", review.to_string().as_bytes())).collect();
    let mut sides = [(baseline.port, &baseline.process), (webhook.port, &webhook.process)]
        .map(|(port, process)| (Connection::open(port, webhook.identity.client_config()), process, 0.0, Vec::new()));
    for turn in (0..).take_while(|&turn| go_on(turn)) {
        for (side, (connection, process, cpu, latencies)) in sides.iter_mut().enumerate() {
            *cpu -= process.cpu();
            for request in requests.iter().cycle().skip(turn * TURN).take(TURN) {
                let mut body = String::new();
                latencies.push(seconds(|| {
                    body = connection.send(request).and_then(|()| connection.receive()).unwrap().body
                }));
                assert!(
                    body.contains("\"allowed\":true") && body.contains("warnings") == (warns && side == 1),
                    "{body}"
                );
            }
            *cpu += process.cpu();
        }
    }
    sides.map(|(_, _, cpu, latencies)| Cost {
        cpu: cpu * 1e6 / latencies.len() as f64,
        p99: quantile(latencies, 0.99) * 1e6,
    })
}

pub fn cpu_in_words([baseline, own]: [Cost; 2]) -> String {
    format!("CPU {:.0} / {:.0} µs = {}", own.cpu, baseline.cpu, against(own.cpu / baseline.cpu, 1.5))
}

pub fn p99_in_words([baseline, own]: [Cost; 2]) -> String {
    format!("p99 {:.0} / {:.0} µs = {}", own.p99, baseline.p99, against(own.p99 / baseline.p99, 2.0))
}

/// The same CPU, with 16 connections kept busy, so that neither side's caches go cold between reviews.
pub fn cpu_under_load(baseline: &Baseline, webhook: &Webhook, reviews: &[Value]) -> String {
    let requests: Vec<_> =
        reviews.iter().map(|review| request("/validate?timeout=3s", review.to_string().as_bytes())).collect();
    let mut cpu = [0.0; 2];
    for turn in 0..8 {
        let (port, process) = [(baseline.port, &baseline.process), (webhook.port, &webhook.process)][turn % 2];
        let mut connections: Vec<_> =
            (0..16).map(|_| Connection::open(port, webhook.identity.client_config())).collect();
        let mut requests = requests.iter().cycle();
        let mut volley = || {
            connections
                .iter_mut()
                .zip(&mut requests)
                .for_each(|(connection, request)| connection.send(request).unwrap());
            assert!(connections.iter_mut().all(|connection| connection.receive().unwrap().code == 200));
        };
        volley();
        cpu[turn % 2] -= process.cpu();
        (0..150).for_each(|_| volley());
        cpu[turn % 2] += process.cpu();
    }
    cpu_in_words(cpu.map(|cpu| Cost { cpu: cpu * 1e6 / (4.0 * 150.0 * 16.0), p99: 0.0 }))
}
