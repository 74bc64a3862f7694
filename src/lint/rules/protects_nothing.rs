use super::{Check, Diagnosis, Doc, Weight, shared};
use crate::lint::{BudgetAnalysis, Severity};

pub const DOC: Doc = Doc {
    severity: Severity::Warning,
    summary: "all of two or more replicas may go at once",
    why: "A drain may then take the whole application down, which is what a budget is there to prevent. \
          A single replica is left alone: letting it go is the only way to drain its node.",
    example: "# The Deployment has 3 replicas.\nspec:\n  minAvailable: 0",
    check: Some(Check { fires, diagnose }),
};

fn fires(analysis: &BudgetAnalysis) -> Option<Weight> {
    let counts = &analysis.counts;
    let lets_all_go = counts.disruptions_allowed == Some(counts.current_healthy) && !counts.is_uncountable;
    (lets_all_go && analysis.selection.totals.scaled >= 2).then_some(Weight::Full)
}

fn diagnose(analysis: &BudgetAnalysis) -> Diagnosis {
    let (name, threshold, pods) = (analysis.name(), analysis.budget.threshold, shared::pods(analysis));
    Diagnosis {
        problem: format!("{name} protects nothing: {threshold} lets all of {pods} go at once."),
        related: shared::related(analysis.counted()),
        options: vec![shared::one_at_a_time(analysis)],
    }
}
