use super::{Check, Diagnosis, Doc, Weight, shared};
use crate::lint::{BudgetAnalysis, Severity};

pub const DOC: Doc = Doc {
    severity: Severity::Note,
    summary: "a StatefulSet of three or more may lose its majority",
    why: "Databases and queues that elect a leader stop taking writes once half of their members are gone. \
          Not every StatefulSet elects one, so this is only a note.",
    example: "# The StatefulSet has 3 replicas, and 2 may go.\nspec:\n  minAvailable: 1",
    check: Some(Check { fires, diagnose }),
};

fn fires(analysis: &BudgetAnalysis) -> Option<Weight> {
    // Where all may go, protects-nothing has said so.
    let allowed = analysis.counts.allowed_of_some()?;
    let members = u64::from(analysis.selection.smallest_quorum()?.count());
    (allowed * 2 >= members).then_some(Weight::Full)
}

fn diagnose(analysis: &BudgetAnalysis) -> Diagnosis {
    let Some(quorum) = analysis.selection.smallest_quorum() else { return Diagnosis::default() };
    let (set, members) = (quorum.owner.id, quorum.count());
    let lost = analysis.counts.disruptions_allowed.unwrap_or_default().min(members.into());
    Diagnosis {
        problem: format!(
            "{} puts a quorum at risk: {} lets {lost} of {set}'s {members} replicas go at once, which leaves no majority.",
            analysis.name(),
            analysis.budget.threshold,
        ),
        related: vec![set.clone()],
        options: vec![shared::one_at_a_time(analysis)],
    }
}
