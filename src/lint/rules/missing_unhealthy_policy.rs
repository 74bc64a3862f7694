use super::{Check, Diagnosis, Doc, Weight};
use crate::lint::{BudgetAnalysis, Fix, Severity};

pub const DOC: Doc = Doc {
    severity: Severity::Warning,
    summary: "`unhealthyPodEvictionPolicy` is not set",
    why: "By default an unready pod may go only while the budget has enough healthy ones, so an application that \
          crash-loops holds its nodes. `AlwaysAllow` lets such pods go. \
          `IfHealthyBudget`, written out, keeps the default and counts as a decision.",
    example: "spec:\n  maxUnavailable: 1\n  # no unhealthyPodEvictionPolicy",
    check: Some(Check { fires, diagnose }),
};

fn fires(analysis: &BudgetAnalysis) -> Option<Weight> {
    analysis.budget.unhealthy_policy.is_none().then_some(Weight::Full)
}

fn diagnose(analysis: &BudgetAnalysis) -> Diagnosis {
    let name = analysis.name();
    Diagnosis {
        problem: format!("{name} has no policy for unhealthy pods, so one that never turns Ready can hold a drain."),
        related: Vec::new(),
        options: vec![vec![Fix::AllowUnhealthy]],
    }
}
