//! Prometheus metrics: the counters that are kept as reviews pass.

use http::StatusCode;
use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};
use tokio::time::Instant;

use super::gauges::Gauges;
use crate::{
    admission::{Outcome, Review},
    lint::Rule,
};

type Labels = [(&'static str, &'static str); 2];

pub struct Metrics {
    registry: Registry,
    reviews: Family<Labels, Counter>,
    findings: Family<Labels, Counter>,
    refusals: Family<[(&'static str, u16); 1], Counter>,
    latency: Histogram,
    in_progress: Gauge,
}

/// A review that is counted when it ends, however it ends.
pub(super) struct CountedReview<'a> {
    metrics: &'a Metrics,
    started: Instant,
    dry_run: &'static str,
    /// Unless it is answered in time, the API server goes on without a verdict.
    outcome: Outcome,
}

impl CountedReview<'_> {
    pub fn answered(mut self, outcome: Outcome, rules: &[Rule]) {
        self.outcome = outcome;
        for rule in rules {
            self.metrics.findings.get_or_create(&[("rule", rule.name()), ("verdict", outcome.name())]).inc();
        }
    }
}

impl Drop for CountedReview<'_> {
    fn drop(&mut self) {
        self.metrics.reviews.get_or_create(&[("verdict", self.outcome.name()), ("dry_run", self.dry_run)]).inc();
        self.metrics.latency.observe(self.started.elapsed().as_secs_f64());
        self.metrics.in_progress.dec();
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("drainguard"),
            reviews: Family::default(),
            findings: Family::default(),
            refusals: Family::default(),
            latency: Histogram::new([0.00005, 0.0001, 0.00025, 0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5]),
            in_progress: Gauge::default(),
        };
        let Self { registry, reviews, findings, refusals, latency, in_progress } = &mut metrics;
        // An alert on a rate needs the series before its first event.
        for outcome in Outcome::ALL {
            for dry_run in ["false", "true"] {
                reviews.get_or_create(&[("verdict", outcome.name()), ("dry_run", dry_run)]).inc_by(0);
            }
        }
        registry.register("reviews", "Reviews, by what the API server got", reviews.clone());
        registry.register("review_findings", "Findings returned, by the verdict of their review", findings.clone());
        registry.register("refused_requests", "Requests that were not reviewed, by status code", refusals.clone());
        registry.register("review_duration_seconds", "From a review's first byte to its verdict", latency.clone());
        registry.register("reviews_in_progress", "Reviews that wait for their verdict", in_progress.clone());
        metrics
    }
}

impl Metrics {
    pub(super) fn with_gauges(mut self, gauges: Gauges) -> Self {
        self.registry.register_collector(Box::new(gauges));
        self
    }

    pub(super) fn begin_review(&self, review: &Review, started: Instant) -> CountedReview<'_> {
        self.in_progress.inc();
        let dry_run = if review.is_dry_run { "true" } else { "false" };
        CountedReview { metrics: self, started, dry_run, outcome: Outcome::Unchecked }
    }

    pub(super) fn count_refusal(&self, code: StatusCode) {
        self.refusals.get_or_create(&[("code", code.as_u16())]).inc();
    }

    pub fn encode(&self) -> String {
        let mut page = String::new();
        text::encode(&mut page, &self.registry).expect("writing to a string cannot fail");
        page
    }
}
