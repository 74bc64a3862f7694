//! Whether a change brings a finding about, or finds it there.

use std::cell::RefCell;

use foldhash::{HashMap, HashSet};

use crate::{
    lint::{Analyzer, BudgetAnalysis, Fired, Linter, Overlap, OverlapKind, Rule, Severity},
    model::{Id, SelectedPods, Selector, WorkloadPods},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Age {
    Introduced,
    /// Also where the change eases it.
    AlreadyThere,
}

impl Age {
    pub(super) fn of(linter: &Linter, fired: Fired, before: Option<&BudgetAnalysis>, after: &BudgetAnalysis) -> Self {
        let is_introduced = match before {
            None => true,
            Some(before) if fired.severity < Severity::Error => {
                linter.fired(before, fired.severity).all(|old| old.rule != fired.rule)
            }
            Some(before) if fired.rule == Rule::OverlappingBudgets => {
                new_overlaps(Some(before), after).next().is_some()
            }
            Some(before) => {
                let was_wrong = linter.fired(before, Severity::Error).any(|old| is_no_worse(fired.rule, old.rule));
                !was_wrong || (fired.rule.means_no_room() && holds_other_pods(before, after))
            }
        };
        if is_introduced { Self::Introduced } else { Self::AlreadyThere }
    }
}

/// Which workloads' pods could not be evicted before a change, each worked out once.
#[derive(Default)]
pub(super) struct HeldBefore {
    by_workload: RefCell<HashMap<Id, Hold>>,
}

enum Hold {
    Whole,
    /// The selectors that held some of its pods, if any did.
    Parts(HashSet<Selector>),
}

impl HeldBefore {
    /// With a whole release in sight, an error is new where it holds pods that could be evicted before.
    ///
    /// So a release may rename or rework a budget that was bad already. `None` for a finding that holds no pod.
    pub fn age(&self, linter: &Linter, fired: Fired, before: &Analyzer, after: &BudgetAnalysis) -> Option<Age> {
        let mut held = after.held_by(fired.rule).peekable();
        held.peek().filter(|_| fired.severity == Severity::Error)?;
        let mut known = self.by_workload.borrow_mut();
        let was_held = |pods: &SelectedPods| match known
            .entry(pods.owner.id.clone())
            .or_insert_with(|| hold_of(linter, before, &pods.owner))
        {
            Hold::Whole => true,
            Hold::Parts(selectors) => after.budget.selector.as_ref().is_some_and(|own| selectors.contains(own)),
        };
        Some(if held.all(was_held) { Age::AlreadyThere } else { Age::Introduced })
    }
}

fn hold_of(linter: &Linter, before: &Analyzer, workload: &WorkloadPods) -> Hold {
    let mut ids = vec![workload.id];
    if let Some(template) = workload.template.filter(|_| before.view.get(workload.id).is_none()) {
        // It comes back for the pods that it left behind.
        let selector = Selector::lasting(template);
        ids.extend(before.view.select(&selector).filter(|pods| pods.owner.awaits_adoption()).map(|pods| pods.owner.id));
    }
    let mut parts = HashSet::default();
    for budget in before.view.budgets_over(ids.iter().copied()).into_values() {
        let old = before.analyze(budget);
        let is_held =
            |pods: &&SelectedPods| linter.fired(&old, Severity::Error).any(|error| old.holds(error.rule, pods));
        match ids.iter().filter_map(|id| old.selection.get(id)).find(is_held) {
            Some(pods) if pods.is_partial() => parts.extend(budget.selector.clone()),
            Some(_) => return Hold::Whole,
            None => {}
        }
    }
    Hold::Parts(parts)
}

/// One shortage may turn into another on the way to a fix, but never into a zero budget.
fn is_no_worse(new: Rule, old: Rule) -> bool {
    new == old || (new.means_no_room() && old.means_no_room() && new != Rule::ZeroBudget)
}

/// Whether the budget has moved onto pods that it did not hold, or has got its first.
fn holds_other_pods(before: &BudgetAnalysis, after: &BudgetAnalysis) -> bool {
    let has_moved = before.budget.selector != after.budget.selector || !before.selection.has_pods();
    let was_held = |pods: &SelectedPods| before.selection.get(pods.owner.id).is_some_and(|held| held.count() > 0);
    has_moved && !after.selection.running().all(was_held)
}

/// The overlaps that stop a drain, and did not before.
pub(super) fn new_overlaps<'a>(
    before: Option<&'a BudgetAnalysis>,
    after: &'a BudgetAnalysis,
) -> impl Iterator<Item = &'a Overlap<'a>> {
    let is_new = move |overlap: &&Overlap| {
        let Some(before) = before else { return true };
        match before.overlap_with(overlap.other) {
            None => true,
            // The first pods of two budgets that were bound to meet.
            Some(OverlapKind::Inside | OverlapKind::Around) => {
                overlap.kind.workload().is_some() && before.budget.selector == after.budget.selector
            }
            Some(old) => old.is_harmless(),
        }
    };
    after.overlaps.iter().filter(|overlap| !overlap.kind.is_harmless()).filter(is_new)
}
