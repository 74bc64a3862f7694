//! The metrics that are read at scrape time: the index's health, and what the monitor has found.

use std::{collections::BTreeMap, fmt, sync::Arc};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeLabelSet, EncodeMetric},
    metrics::{TypedMetric, counter::ConstCounter, gauge::ConstGauge},
};

use crate::{
    cluster::{Api, Health, Index},
    monitor::{BudgetError, Monitor},
    tls::Credentials,
};

pub struct Gauges {
    pub index: Arc<Index>,
    pub monitor: Arc<Monitor>,
    /// The client that reviews read through.
    pub review_api: Api,
    pub credentials: Arc<Credentials>,
}

impl fmt::Debug for Gauges {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Gauges")
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let out = &mut encoder;
        self.encode_index(out)?;
        single(
            out,
            "live_reads",
            "Requests to the API server for reviews.",
            ConstCounter::new(self.review_api.requests()),
        )?;
        if let Some(expiry) = self.credentials.expiry() {
            let help = "When the serving certificate expires.";
            single(out, "certificate_expiry_timestamp_seconds", help, ConstGauge::new(expiry))?;
        }
        self.encode_findings(out)
    }
}

impl Gauges {
    fn encode_index(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let sources: Vec<_> = self.index.health().map(|(source, health)| ([("source", source.name)], health)).collect();
        let counters = |read: fn(&Health) -> u64| {
            sources.iter().map(move |(labels, health)| (*labels, ConstCounter::new(read(health))))
        };
        let stale = sources.iter().map(|(labels, health)| (*labels, ConstGauge::new(i64::from(health.is_stale()))));
        let age = |health: &Health| Some(ConstGauge::new(health.confirmed?.elapsed().as_secs_f64()));
        let ages = sources.iter().filter_map(|(labels, health)| Some((*labels, age(health)?)));
        family(out, "index_stale", "1 while reviews cannot rely on this source.", stale)?;
        family(out, "index_age_seconds", "Time since the API server showed this source to be current.", ages)?;
        family(out, "index_failures", "Lists and watches that failed.", counters(|health| health.failures))?;
        family(out, "index_lists", "Lists completed.", counters(|health| health.lists))?;
        family(out, "index_undecodable", "Objects that were skipped.", counters(|health| health.undecodable))?;
        // 48 bits survive Prometheus's floating point.
        let checksum = ConstGauge::new((self.index.checksum() >> 16).cast_signed());
        single(out, "index_checksum", "Equal on replicas whose indexes are equal.", checksum)
    }

    fn encode_findings(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let judgements = self.monitor.judgements();
        let mut errors = Vec::new();
        let mut counts = BTreeMap::new();
        for (namespace, judgement) in judgements.iter() {
            for BudgetError { budget, rule, standing } in &judgement.errors {
                let labels = [
                    ("namespace", namespace.as_str()),
                    ("budget", budget),
                    ("rule", rule.name()),
                    ("standing", standing),
                ];
                errors.push((labels, ConstGauge::new(1)));
            }
            for (kind, count) in &judgement.counts {
                *counts.entry([("rule", kind.rule.name()), ("severity", kind.severity.name())]).or_insert(0) += count;
            }
        }
        family(out, "budget_error", "1 for each error that a stored budget has now.", errors)?;
        let counts = counts.into_iter().map(|(labels, count)| (labels, ConstGauge::new(count)));
        family(out, "findings", "Present findings in the cluster.", counts)?;
        let budgets: i64 = judgements.values().map(|judgement| judgement.budgets).sum();
        single(out, "budgets", "Budgets judged.", ConstGauge::new(budgets))
    }
}

fn family<L: EncodeLabelSet, M: EncodeMetric + TypedMetric>(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (L, M)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, M::TYPE)?;
    series.into_iter().try_for_each(|(labels, metric)| metric.encode(family.encode_family(&labels)?))
}

fn single(encoder: &mut DescriptorEncoder, name: &str, help: &str, metric: impl EncodeMetric) -> fmt::Result {
    metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
}
