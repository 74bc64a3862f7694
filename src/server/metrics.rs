//! Prometheus metrics. Counters are kept as reviews pass, and gauges are read at scrape time.

use std::{fmt, sync::Arc, time::Duration};

use http::StatusCode;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeLabelSet, EncodeMetric, text},
    metrics::{
        MetricType,
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::Histogram,
    },
    registry::Registry,
};

use crate::{
    admission::{Outcome, Review, Reviewer, Verdict},
    cluster::{Health, Index},
    monitor::{BudgetError, Monitor},
    tls::Credentials,
};

type Label = [(&'static str, &'static str); 2];

pub struct Metrics {
    registry: Registry,
    /// By outcome, and then by whether it was a dry run.
    reviews: [[Counter; 2]; 4],
    findings: Family<Label, Counter>,
    refusals: Family<[(&'static str, u16); 1], Counter>,
    latency: Histogram,
    in_progress: Gauge,
}

/// A review that has not been answered yet.
pub struct InProgress<'a> {
    metrics: &'a Metrics,
}

impl Drop for InProgress<'_> {
    fn drop(&mut self) {
        self.metrics.in_progress.dec();
    }
}

impl Metrics {
    pub fn new(
        index: Arc<Index>,
        monitor: Arc<Monitor>,
        reviewer: Arc<Reviewer>,
        credentials: Arc<Credentials>,
    ) -> Self {
        let (all_reviews, findings, refusals) =
            (Family::<Label, Counter>::default(), Family::default(), Family::default());
        let counter = |outcome: Outcome, dry_run| {
            all_reviews.get_or_create_owned(&[("verdict", outcome.name()), ("dry_run", dry_run)])
        };
        let reviews = Outcome::ALL.map(|outcome| ["false", "true"].map(|dry_run| counter(outcome, dry_run)));
        let latency = Histogram::new([0.00005, 0.0001, 0.00025, 0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5]);
        let mut registry = Registry::with_prefix("drainguard");
        registry.register("reviews", "Reviews answered", all_reviews.clone());
        registry.register("review_findings", "Findings returned, by the verdict of their review", findings.clone());
        registry.register("refused_requests", "Requests that were not reviewed, by status code", refusals.clone());
        registry.register("review_duration_seconds", "From a review's first byte to its verdict", latency.clone());
        let in_progress = Gauge::default();
        registry.register("reviews_in_progress", "Reviews that wait for their verdict", in_progress.clone());
        registry.register_collector(Box::new(Gauges { index, monitor, reviewer, credentials }));
        Self { registry, reviews, findings, refusals, latency, in_progress }
    }

    pub fn begin_review(&self) -> InProgress<'_> {
        self.in_progress.inc();
        InProgress { metrics: self }
    }

    pub fn count_review(&self, review: &Review, verdict: &Verdict, took: Duration) {
        let outcome = verdict.outcome();
        self.reviews[outcome as usize][usize::from(review.is_dry_run)].inc();
        self.latency.observe(took.as_secs_f64());
        for rule in &verdict.rules {
            self.findings.get_or_create(&[("rule", rule.name()), ("verdict", outcome.name())]).inc();
        }
    }

    pub fn count_refusal(&self, code: StatusCode) {
        self.refusals.get_or_create(&[("code", code.as_u16())]).inc();
    }

    pub fn encode(&self) -> String {
        let mut page = String::new();
        text::encode(&mut page, &self.registry).expect("writing to a string cannot fail");
        page
    }
}

struct Gauges {
    index: Arc<Index>,
    monitor: Arc<Monitor>,
    reviewer: Arc<Reviewer>,
    credentials: Arc<Credentials>,
}

impl fmt::Debug for Gauges {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Gauges")
    }
}

fn family<L: EncodeLabelSet, M: EncodeMetric>(
    encoder: &mut DescriptorEncoder,
    (name, help, kind): (&str, &str, MetricType),
    series: impl IntoIterator<Item = (L, M)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, kind)?;
    series.into_iter().try_for_each(|(labels, metric)| metric.encode(family.encode_family(&labels)?))
}

fn single(encoder: &mut DescriptorEncoder, name: &str, help: &str, metric: impl EncodeMetric) -> fmt::Result {
    metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        use MetricType::{Counter, Gauge};
        let out = &mut encoder;
        let health: Vec<_> = self.index.health().map(|(source, health)| ([("source", source.name)], health)).collect();
        let counters = |read: fn(&Health) -> u64| {
            health.iter().map(move |(labels, health)| (*labels, ConstCounter::new(read(health))))
        };
        let stale = health.iter().map(|(labels, health)| (*labels, ConstGauge::new(i64::from(health.is_stale()))));
        let ages = health
            .iter()
            .filter_map(|(labels, health)| Some((*labels, ConstGauge::new(health.confirmed?.elapsed().as_secs_f64()))));
        family(out, ("index_stale", "1 while reviews cannot rely on this source.", Gauge), stale)?;
        family(out, ("index_age_seconds", "Time since the API server showed this source to be current.", Gauge), ages)?;
        family(out, ("index_failures", "Lists and watches that failed.", Counter), counters(|health| health.failures))?;
        family(out, ("index_lists", "Lists completed.", Counter), counters(|health| health.lists))?;
        family(
            out,
            ("index_undecodable", "Objects that were skipped.", Counter),
            counters(|health| health.undecodable),
        )?;
        // 48 bits survive Prometheus's floating point.
        let checksum = self.index.checksum();
        single(
            out,
            "index_checksum",
            "Equal on replicas whose indexes are equal.",
            ConstGauge::new((checksum >> 16).cast_signed()),
        )?;
        single(
            out,
            "live_reads",
            "Lists and objects read for reviews.",
            ConstCounter::new(self.reviewer.live.requests()),
        )?;
        if let Some(expiry) = self.credentials.expiry() {
            single(
                out,
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires.",
                ConstGauge::new(expiry),
            )?;
        }

        let judged = self.monitor.judgements();
        let errors = judged.iter().flat_map(|(namespace, judgement)| {
            judgement.errors.iter().map(move |BudgetError { budget, rule, standing }| {
                (
                    [
                        ("namespace", namespace.as_str()),
                        ("budget", budget),
                        ("rule", rule.name()),
                        ("standing", standing),
                    ],
                    ConstGauge::new(1),
                )
            })
        });
        family(out, ("budget_error", "1 for each error that a stored budget has now.", Gauge), errors)?;
        let mut counts = std::collections::BTreeMap::new();
        for (kind, count) in judged.values().flat_map(|judgement| &judgement.counts) {
            *counts.entry([("rule", kind.rule.name()), ("severity", kind.severity.name())]).or_insert(0) += count;
        }
        family(
            out,
            ("findings", "Present findings in the cluster.", Gauge),
            counts.into_iter().map(|(labels, count)| (labels, ConstGauge::new(count))),
        )?;
        let budgets: i64 = judged.values().map(|judgement| judgement.budgets).sum();
        single(out, "budgets", "Budgets judged.", ConstGauge::new(budgets))
    }
}
