use super::{Check, Diagnosis, Doc, Weight, shared};
use crate::{
    lint::{BudgetAnalysis, Severity},
    model::Threshold,
};

pub const DOC: Doc = Doc {
    severity: Severity::Error,
    summary: "`maxUnavailable` is 0 or 0%, `minAvailable` is 100%, or neither is set",
    why: "No number of replicas leaves such a budget an eviction. With neither field the controller expects no pod, \
          and then allows none to go. It is a warning where only DaemonSet pods are held, \
          or where pods without an owner happen to leave room.",
    example: "spec:\n  maxUnavailable: 0",
    check: Some(Check { fires, diagnose }),
};

fn fires(analysis: &BudgetAnalysis) -> Option<Weight> {
    if !analysis.budget.threshold.is_zero() {
        return None;
    }
    let (counts, totals) = (&analysis.counts, &analysis.selection.totals);
    let has_room = !counts.is_uncountable && counts.disruptions_allowed.is_some_and(|allowed| allowed > 0);
    let holds_only_daemons = totals.all > 0 && totals.all == totals.daemon;
    Some(if has_room || holds_only_daemons { Weight::STOPS_NO_DRAIN } else { Weight::Full })
}

fn diagnose(analysis: &BudgetAnalysis) -> Diagnosis {
    let cause = match analysis.budget.threshold {
        Threshold::Neither => "it sets neither minAvailable nor maxUnavailable".into(),
        threshold => format!("{threshold} keeps every replica, however many there are"),
    };
    Diagnosis {
        problem: format!("{} allows no eviction: {cause}.", analysis.name()),
        related: Vec::new(),
        options: vec![shared::one_at_a_time(analysis)],
    }
}
