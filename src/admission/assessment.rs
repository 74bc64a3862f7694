//! A write, judged in one view: its findings in words, each with what the policy decides.

use super::{Verdict, write::Write};
use crate::{
    judge::{Action, Evidence, Judge, JudgedBudget, Reason, Request, decide},
    lint::{Finding, Linter},
    model::{Kind, Object, Selector},
    store::{Change, View},
};

/// More findings than this would not fit the API server's limit on warnings.
const MOST_FINDINGS: usize = 16;

#[derive(Default)]
pub struct Assessment {
    warnings: Vec<Finding>,
    denials: Vec<Denial>,
    /// Whether the view may simply not have seen the objects that would decide.
    pub lacks_facts: bool,
    pub rests_on_live_pods: bool,
    /// The selectors whose pods decide the verdict.
    pub selectors: Vec<Selector>,
}

struct Denial {
    finding: Finding,
    /// Whether it holds even if no other object can be read.
    is_spec_only: bool,
}

impl Assessment {
    pub fn of(linter: Linter, namespace: &str, request: &Request, write: &Write, view: &View) -> Self {
        let mut assessment = Self::default();
        let Some(new) = write.after(view) else {
            assessment.lacks_facts = !write.id.kind.is_custom() && write.id.kind != Kind::ReplicaSet;
            return assessment;
        };
        let old = Change::setting(&write.id, write.before(view));
        let change = Change::setting(&write.id, Some(new));
        let judge = Judge::of_change(linter, namespace, view.with(&old), &change).without_notes();
        let stored = old.written().objects().filter_map(Object::as_budget);
        assessment.selectors.extend(stored.filter_map(|budget| budget.selector.clone()));
        for budget in judge.budgets() {
            if assessment.warnings.len() + assessment.denials.len() < MOST_FINDINGS {
                assessment.add_budget(&judge, request, &judge.budget(budget), old.written().budgets().next());
            }
        }
        for workload in judge.workloads() {
            let Some(judged) = judge.workload(workload) else { continue };
            if decide(request.facts_of_workload(&judged)).action != Action::Silence {
                assessment.warnings.push(judge.describe_workload(workload, &judged));
            }
        }
        assessment
    }

    fn add_budget(
        &mut self,
        judge: &Judge,
        request: &Request,
        budget: &JudgedBudget,
        old: Option<&crate::model::Budget>,
    ) {
        let analysis = &budget.analysis;
        if self.selectors.len() < MOST_FINDINGS {
            self.selectors.extend(analysis.budget.selector.clone());
        }
        let changes_spec = !request.is_being_deleted && old.is_none_or(|old| !old.same_spec(analysis.budget));
        if budget.is_written && changes_spec && analysis.budget.selector.is_some() {
            let has_new_selector = old.is_none_or(|old| old.selector != analysis.budget.selector);
            // No watch reports a custom owner's scale.
            self.lacks_facts |=
                (has_new_selector && analysis.selection.is_empty()) || analysis.selection.custom().len() > 0;
        }
        for judged in &budget.findings {
            let decision = decide(request.facts(budget, judged));
            if decision.action == Action::Silence {
                continue;
            }
            let mut finding = judge.describe(budget, judged);
            if let Some(id) = request.awaiting_autoscaler(analysis, judged.rule) {
                finding
                    .remarks
                    .push(format!("This passes if an autoscaler for {id} follows with a minimum that high."));
            }
            if decision.action == Action::Warn {
                self.warnings.push(finding);
                continue;
            }
            let was_zero = old.is_some_and(|old| old.threshold.is_zero());
            let is_spec_only =
                decision.reason == Reason::Evidence(Evidence::SpecOnly) && budget.is_written && !was_zero;
            self.rests_on_live_pods |= analysis.rests_on_live_pods();
            self.denials.push(Denial { finding, is_spec_only });
        }
    }

    pub fn denies(&self) -> bool {
        !self.denials.is_empty()
    }

    pub fn denies_on_spec_alone(&self) -> bool {
        self.denials.iter().any(|denial| denial.is_spec_only)
    }

    /// Turns the denials that rest on other objects into warnings.
    pub fn unconfirmed(mut self) -> Self {
        let unconfirmed = self.denials.extract_if(.., |denial| !denial.is_spec_only);
        self.warnings.extend(unconfirmed.map(|denial| denial.finding));
        self
    }

    pub fn into_findings(self) -> Vec<Finding> {
        self.denials.into_iter().map(|denial| denial.finding).chain(self.warnings).collect()
    }

    pub fn into_denial(self, settings: &crate::lint::Settings) -> Verdict {
        let denied = self.denials.into_iter().map(|denial| denial.finding).collect();
        Verdict::denying(denied, self.warnings, settings.allow_waivers)
    }
}
