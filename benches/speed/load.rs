//! Sends the same reviews to the baseline and to drainguard in turns, over kept-alive HTTPS.

use serde_json::Value;

use crate::{
    against,
    baseline::Baseline,
    harness::{
        https::{Connection, request},
        sandbox::Process,
        webhook::Webhook,
    },
    quantile, seconds,
};

const TURN: usize = 500;

/// What one side has spent so far.
#[derive(Default)]
pub struct Cost {
    cpu_seconds: f64,
    latencies: Vec<f64>,
}

impl Cost {
    /// Adds the process's CPU time during `work`, which returns how long each of its reviews took.
    pub fn add(&mut self, process: &Process, work: impl FnOnce() -> Vec<f64>) {
        let before = process.cpu();
        self.latencies.extend(work());
        self.cpu_seconds += process.cpu() - before;
    }

    /// Microseconds a review.
    pub fn cpu(&self) -> f64 {
        self.cpu_seconds * 1e6 / self.latencies.len() as f64
    }

    pub fn latency(&self, share: f64) -> f64 {
        quantile(self.latencies.clone(), share) * 1e6
    }
}

fn requests(reviews: &[Value]) -> Vec<Vec<u8>> {
    reviews.iter().map(|review| request("/validate?timeout=3s", review.to_string().as_bytes())).collect()
}

/// The baseline's cost and drainguard's, over as many turns as `go_on` allows.
pub fn compare(
    baseline: &Baseline,
    webhook: &Webhook,
    reviews: &[Value],
    warns: bool,
    mut go_on: impl FnMut(usize) -> bool,
) -> [Cost; 2] {
    let (requests, mut costs) = (requests(reviews), <[Cost; 2]>::default());
    let mut sides = [(baseline.port, &baseline.process, false), (webhook.port, &webhook.process, warns)]
        .map(|(port, process, warns)| (Connection::open(port, webhook.identity.client_config()), process, warns));
    for turn in (0..).take_while(|&turn| go_on(turn)) {
        for ((connection, process, warns), cost) in sides.iter_mut().zip(&mut costs) {
            let exchange = |request: &Vec<u8>| {
                let mut body = String::new();
                let took =
                    seconds(|| body = connection.send(request).and_then(|()| connection.receive()).unwrap().body);
                assert!(body.contains("\"allowed\":true") && body.contains("warnings") == *warns, "{body}");
                took
            };
            cost.add(process, || requests.iter().cycle().skip(turn * TURN).take(TURN).map(exchange).collect());
        }
    }
    costs
}

pub fn cpu_in_words([baseline, own]: &[Cost; 2]) -> String {
    format!("CPU {:.0} / {:.0} µs = {}", own.cpu(), baseline.cpu(), against(own.cpu() / baseline.cpu(), 2.2))
}

pub fn p99_in_words(costs: &[Cost; 2]) -> String {
    let [baseline, own] = costs.each_ref().map(|cost| cost.latency(0.99));
    format!("p99 {own:.0} / {baseline:.0} µs = {}", against(own / baseline, 2.0))
}

/// The same CPU with 16 connections kept busy, which spreads the cost of waking up over several reviews.
pub fn cpu_under_load(baseline: &Baseline, webhook: &Webhook, reviews: &[Value]) -> String {
    let (requests, mut costs) = (requests(reviews), <[Cost; 2]>::default());
    for turn in 0..16 {
        let (port, process) = [(baseline.port, &baseline.process), (webhook.port, &webhook.process)][turn % 2];
        let mut connections: Vec<_> =
            (0..16).map(|_| Connection::open(port, webhook.identity.client_config())).collect();
        let mut requests = requests.iter().cycle();
        let mut volley = || {
            let took = seconds(|| {
                connections.iter_mut().zip(&mut requests).for_each(|(connection, next)| connection.send(next).unwrap());
                assert!(connections.iter_mut().all(|connection| connection.receive().unwrap().code == 200));
            });
            vec![took; connections.len()]
        };
        volley();
        costs[turn % 2].add(process, || (0..150).flat_map(|_| volley()).collect());
    }
    cpu_in_words(&costs)
}
