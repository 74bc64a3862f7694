//! One budget, the pods that it selects, and the other budgets that claim them.

use std::{cell::RefCell, rc::Rc};

use foldhash::HashMap;

use super::{
    Rule,
    selection::{Selection, Subset},
};
use crate::{
    model::{Budget, DisruptionCounts, Id, SelectedPods, Selector},
    store::View,
};

/// Enough to show the problem, and few enough that a crowd of budgets stays cheap to judge.
const MOST_OVERLAPS: usize = 8;
/// A selection of more workloads and pod groups than this is kept for the next budget with the same selector.
const WORTH_KEEPING: usize = 16;

#[derive(Clone, Copy)]
pub struct Overlap<'a> {
    pub other: &'a Budget,
    pub kind: OverlapKind<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OverlapKind<'a> {
    /// Both select pods of this workload.
    Pods { of: &'a Id, stop_a_drain: bool },
    /// This budget selects no pod yet, and its selector lies inside the other's.
    Inside,
    /// The other selects no pod yet, and its selector lies inside this budget's.
    Around,
}

impl<'a> OverlapKind<'a> {
    /// Whether the shared pods are ones that a drain skips, or that exist only during a release.
    pub fn is_harmless(self) -> bool {
        matches!(self, Self::Pods { stop_a_drain: false, .. })
    }

    pub fn workload(self) -> Option<&'a Id> {
        if let Self::Pods { of, .. } = self { Some(of) } else { None }
    }
}

/// Analyses budgets in one view, and does the work for a wide selector only once.
pub struct Analyzer<'a> {
    pub view: View<'a>,
    kept: RefCell<HashMap<Selector, Claim<'a>>>,
}

/// What a selector takes, and budgets that take some of it, among which may be the one that asks.
#[derive(Clone, Default)]
struct Claim<'a> {
    selection: Rc<Selection<'a>>,
    overlaps: Vec<Overlap<'a>>,
}

#[derive(Clone)]
pub struct BudgetAnalysis<'a> {
    pub view: &'a View<'a>,
    pub budget: &'a Budget,
    pub selection: Rc<Selection<'a>>,
    pub overlaps: Vec<Overlap<'a>>,
    pub counts: DisruptionCounts,
}

impl<'a> Analyzer<'a> {
    pub fn new(view: View<'a>) -> Self {
        Self { view, kept: RefCell::default() }
    }

    /// The budget need not be in the view, and stands in for one of its name that is.
    pub fn analyze<'b>(&'b self, budget: &'b Budget) -> BudgetAnalysis<'b> {
        let Claim { selection, mut overlaps } = budget.selector.as_ref().map(|own| self.claim(own)).unwrap_or_default();
        overlaps.retain(|overlap| overlap.other.id != budget.id);
        overlaps.truncate(MOST_OVERLAPS);
        let counts = DisruptionCounts::new(budget.threshold, &selection.totals);
        BudgetAnalysis { view: &self.view, budget, selection, overlaps, counts }
    }

    fn claim(&self, selector: &Selector) -> Claim<'a> {
        if let Some(kept) = self.kept.borrow().get(selector) {
            return kept.clone();
        }
        let selection = Selection::new(self.view.select(selector).collect());
        let overlaps = if selection.has_pods() {
            self.budgets_sharing_pods(selector, &selection)
        } else {
            let is_around = |other: &&Budget| other.selector.as_ref().is_some_and(|outer| selector.lies_inside(outer));
            let around = self.view.budgets_around(selector).filter(is_around);
            first_few(around.map(|other| Overlap { other, kind: OverlapKind::Inside }))
        };
        let size: usize = selection.workloads.iter().map(|pods| 1 + pods.owner.live.len()).sum();
        let claim = Claim { selection: Rc::new(selection), overlaps };
        if size > WORTH_KEEPING {
            self.kept.borrow_mut().insert(selector.clone(), claim.clone());
        }
        claim
    }

    fn budgets_sharing_pods(&self, selector: &Selector, selection: &Selection<'a>) -> Vec<Overlap<'a>> {
        // Pods that stop a drain come first, so that the limit never hides the worse overlap.
        let running = || selection.workloads.iter().filter(|pods| pods.count() > 0);
        let worse = running().filter(|pods| pods.stops_a_drain());
        let milder = running().filter(|pods| !pods.stops_a_drain());
        first_few(worse.chain(milder).flat_map(|pods| {
            let near = self.view.budgets_near(&pods.owner, selector);
            near.filter_map(move |other| Some(Overlap { other, kind: shared_pods(pods, selector, other)? }))
        }))
    }
}

/// Each budget once, by name, and one more than is shown, since one may be the budget that asks.
fn first_few<'a>(overlaps: impl Iterator<Item = Overlap<'a>>) -> Vec<Overlap<'a>> {
    let mut few: Vec<Overlap> = Vec::new();
    for overlap in overlaps {
        if few.iter().all(|known| known.other.id != overlap.other.id) {
            few.push(overlap);
        }
        if few.len() > MOST_OVERLAPS {
            break;
        }
    }
    few.sort_by_key(|overlap| (overlap.kind.is_harmless(), &overlap.other.id));
    few
}

fn shared_pods<'a>(pods: &SelectedPods<'a>, selector: &Selector, other: &Budget) -> Option<OverlapKind<'a>> {
    let theirs = other.selector.as_ref()?;
    let shared = if selector == theirs { pods.count() } else { pods.owner.matching(&[selector, theirs]).pods };
    (shared > 0).then(|| OverlapKind::Pods { of: pods.owner.id, stop_a_drain: pods.stops_a_drain() })
}

impl<'a> BudgetAnalysis<'a> {
    pub fn name(&self) -> &'a str {
        &self.budget.id.name
    }

    /// The workloads whose pods a shortage holds: Jobs only where nothing else is there to count.
    pub fn counted(&self) -> Subset<'_> {
        self.selection.counted(&self.counts)
    }

    /// Also looks for budgets that this one would give a finding without getting one itself.
    pub fn with_enclosed_budgets(mut self, is_wanted: impl Fn(&Budget) -> bool) -> Self {
        if let Some(selector) = self.budget.selector.as_ref().filter(|_| self.overlaps.is_empty()) {
            let others = self.view.budgets_within(selector).filter(|other| other.id != self.budget.id);
            let others = others.filter(|other| is_wanted(other));
            let overlaps = others.filter_map(|other| Some(Overlap { other, kind: self.overlap_with(other)? }));
            self.overlaps = first_few(overlaps);
            self.overlaps.truncate(MOST_OVERLAPS);
        }
        self
    }

    /// The workloads with pods that a drain cannot evict because of `rule`, which has fired.
    pub fn held_by(&self, rule: Rule) -> impl Iterator<Item = &SelectedPods<'_>> {
        self.selection.running().filter(move |pods| self.holds(rule, pods))
    }

    pub fn holds(&self, rule: Rule, pods: &SelectedPods) -> bool {
        let is_shared = |own| self.overlaps.iter().any(|overlap| shared_pods(pods, own, overlap.other).is_some());
        let is_held = match rule {
            Rule::OverlappingBudgets => self.budget.selector.as_ref().is_some_and(is_shared),
            _ => rule.means_no_room(),
        };
        is_held && pods.stops_a_drain()
    }

    /// How this budget and `other` claim the same pods, if they do.
    pub fn overlap_with(&self, other: &Budget) -> Option<OverlapKind<'a>> {
        let own = self.budget.selector.as_ref()?;
        let theirs = other.selector.as_ref()?;
        let mut running = self.selection.workloads.iter().filter(|pods| pods.count() > 0);
        if let Some(shared) = running.find_map(|pods| shared_pods(pods, own, other)) {
            return Some(shared);
        }
        if !self.selection.has_pods() && own.lies_inside(theirs) {
            return Some(OverlapKind::Inside);
        }
        let is_around = theirs.lies_inside(own) && self.view.select(theirs).all(|pods| pods.count() == 0);
        is_around.then_some(OverlapKind::Around)
    }
}
