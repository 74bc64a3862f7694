//! Operators that block evictions on purpose, and how their budgets are known.

use std::sync::LazyLock;

use serde::Deserialize;

use super::settings::{Pairs, Pattern, any_matches, has_all};
use crate::model::Budget;

/// A budget is the operator's when it meets every condition that is given, and one at least is.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operator {
    name: String,
    #[serde(default)]
    names: Vec<Pattern>,
    #[serde(default)]
    labels: Pairs,
    #[serde(default)]
    annotations: Pairs,
}

/// Those that set no owner reference. CloudNativePG, Rook, ECK, Strimzi and KubeVirt set one.
static BUILT_IN: LazyLock<[Operator; 3]> = LazyLock::new(|| {
    let named = |name: &str| Operator { name: name.into(), ..Operator::default() };
    let pair = |key: &str, value: &str| Pairs::from([(key.into(), value.into())]);
    [
        Operator { labels: pair("application", "spilo"), ..named("Zalando Postgres") },
        Operator {
            names: ["instance-manager-*", "csi-attacher", "csi-provisioner"].map(Pattern::from).into(),
            ..named("Longhorn")
        },
        Operator { annotations: pair("ownedBy", "EvictionAutoScaler"), ..named("Azure eviction-autoscaler") },
    ]
});

impl Operator {
    fn writes(&self, budget: &Budget) -> bool {
        !(self.names.is_empty() && self.labels.is_empty() && self.annotations.is_empty())
            && (self.names.is_empty() || any_matches(&self.names, &budget.id.name))
            && has_all(&self.labels, &budget.labels)
            && has_all(&self.annotations, &budget.annotations)
    }
}

pub fn writer_of(budget: &Budget, configured: &[Operator]) -> Option<String> {
    let listed = configured.iter().chain(BUILT_IN.iter()).find(|operator| operator.writes(budget));
    listed.map(|operator| operator.name.clone()).or_else(|| budget.owner.as_ref().map(ToString::to_string))
}
