//! What the webhook would answer if a stored budget were created today.

use crate::{
    judge::{Action, Age, Facts, Judged, JudgedBudget, Request, Target, Writer, decide},
    lint::Mode,
};

/// The mildest mode that would refuse the budget for this finding.
pub fn mildest_mode(budget: &JudgedBudget, finding: &Judged) -> Option<Mode> {
    let writer = Writer::presumed(budget.analysis.budget);
    let request = Request { mode: Mode::Enforce, writer, is_dry_run: false, is_being_deleted: false, now: i64::MAX };
    let facts = Facts { target: Target::BudgetSpec, age: Age::Introduced, ..request.facts(budget, finding) };
    [Mode::Enforce, Mode::Strict].into_iter().find(|&mode| decide(Facts { mode, ..facts }).action == Action::Deny)
}
