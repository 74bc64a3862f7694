//! The admission policy: what a write hears of, and which of that denies it.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{
    Review, Verdict,
    evidence::{awaiting_autoscaler, is_introduced, outlasts_the_release, stands_alone},
    write::Write,
    writer::{Writer, is_controller},
};
use crate::{
    lint::{Finding, Fired, Linter, Mode, Rule, Severity, rules::selects_nothing},
    model::{Budget, Kind, Object, Scene, Selector, Template, View, put_in_order},
};

/// More findings than this would not fit the API server's limit on warnings.
const MOST_FINDINGS: usize = 16;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub linter: Linter<'a>,
    pub review: &'a Review<'a>,
    pub write: &'a Write<'a>,
    /// Unix seconds.
    pub now: i64,
    pub mode: Mode,
}

struct Heard {
    finding: Finding,
    denies: bool,
    /// Whether the denial holds even if no other object can be read.
    unaided: bool,
}

#[derive(Default)]
pub struct Assessment {
    heard: Vec<Heard>,
    /// Whether the view may simply not have seen the objects that would decide.
    pub lacks_facts: bool,
    pub rests_on_live_pods: bool,
    /// The object as it will be; `None` for the scale of a workload that the view lacks.
    pub written: Option<Object>,
}

impl Assessment {
    pub fn denies(&self) -> bool {
        self.heard.iter().any(|heard| heard.denies)
    }

    pub fn is_silent(&self) -> bool {
        self.heard.is_empty()
    }

    pub fn denies_unaided(&self) -> bool {
        self.heard.iter().any(|heard| heard.unaided)
    }

    pub fn findings(self) -> Vec<Finding> {
        self.heard.into_iter().map(|heard| heard.finding).collect()
    }

    pub fn into_denial(self, allow_waivers: bool, only_unaided: bool) -> Verdict {
        let (denied, others): (Vec<_>, _) =
            self.heard.into_iter().partition(|heard| if only_unaided { heard.unaided } else { heard.denies });
        let findings = |heard| Self { heard, ..Self::default() }.findings();
        Verdict::denying(findings(denied), findings(others), allow_waivers)
    }
}

impl Context<'_> {
    /// The assessment with the recent writes, and whether these hide a denial: any of them may have failed since.
    pub fn assess_hoping(&self, stored: &View, with_recent: View) -> (Assessment, bool) {
        let is_budget = self.write.id().kind == Kind::Budget;
        if self.mode != Mode::Strict && !(self.mode == Mode::Enforce && is_budget) {
            return (self.assess(&with_recent), false);
        }
        let is_swayed = AtomicBool::new(false);
        let note = |recent: &Object| {
            // Until two budgets overlap, only their selectors meet.
            let has_moved = |rival: &Budget| {
                stored.get(&rival.id).and_then(Object::as_budget).is_some_and(|was| was.selector != rival.selector)
            };
            if recent.as_budget().filter(|_| is_budget).is_none_or(has_moved) {
                is_swayed.store(true, Ordering::Relaxed);
            }
        };
        let hoped = self.assess(&with_recent.reporting_overlays(&note));
        let overlaps = hoped.heard.iter().any(|heard| heard.finding.rule == Rule::OverlappingBudgets);
        let hides_a_denial = (is_swayed.into_inner() || overlaps) && !hoped.denies() && self.assess(stored).denies();
        (hoped, hides_a_denial)
    }

    /// Calls `visit` with the view after the write of `new`, and the budgets that it touches.
    fn after<T>(&self, view: &View, new: &Object, visit: impl FnOnce(&View, &[&Budget]) -> T) -> T {
        let id = new.id();
        let after = view.with(id, Some(new));
        if let Some(budget) = new.as_budget() {
            return visit(&after, &[budget]);
        }
        // Pods that leave a budget may leave too few behind.
        let has_moved = |old: &Object| old.subject() != new.subject() || template(old) != template(new);
        let stored = view.stored(id).filter(|stored| stored.1 == self.write.replaces);
        let may_have_moved = stored.is_none_or(|stored| has_moved(stored.0));
        let old = may_have_moved.then(|| self.write.previous(view)).flatten().filter(has_moved);
        let mut budgets = after.budgets_over(new.subject());
        if let Some(old) = &old {
            budgets.extend(view.with(id, Some(old)).budgets_over(old.subject()));
            put_in_order(&mut budgets);
        }
        visit(&after, &budgets)
    }

    /// The selectors whose pods decide the verdict.
    pub fn selectors(&self, view: &View) -> Vec<Selector> {
        let old = self.write.previous(view);
        let Some(new) = self.write.result(view) else { return Vec::new() };
        self.after(view, &new, |_, budgets| {
            let budgets = budgets.iter().copied().chain(old.as_ref().and_then(Object::as_budget));
            budgets.take(MOST_FINDINGS).filter_map(|budget| budget.selector.clone()).collect()
        })
    }

    pub fn assess(&self, view: &View) -> Assessment {
        let mut assessment = Assessment::default();
        let Some(written) = self.write.result(view) else {
            let kind = &self.write.id().kind;
            return Assessment { lacks_facts: !kind.is_custom() && *kind != Kind::ReplicaSet, ..assessment };
        };
        let new = &written;
        self.after(view, new, |after, budgets| {
            for budget in budgets {
                let (scene, is_written) = (Scene::new(after, budget), budget.id == *new.id());
                let scene = if is_written { scene.with_enclosed_rivals() } else { scene };
                let mut fired = self.linter.fired(&scene, Severity::Warning);
                // Most budgets have this finding, and no other write touches it.
                fired.retain(|fired| is_written || fired.0 != Rule::MissingUnhealthyPolicy);
                let is_plain = fired.is_empty() && !scene.shares.is_empty() && scene.custom_owners().next().is_none();
                if !is_plain && assessment.heard.len() < MOST_FINDINGS {
                    self.weigh(&mut assessment, view, new, &scene, fired);
                }
            }
            let is_raised =
                budgets.is_empty() && self.linter.settings.severity(Rule::MissingBudget) > Some(Severity::Note);
            let finding = new
                .as_workload()
                .filter(|_| is_raised)
                .and_then(|workload| self.linter.judge_workload(after, workload));
            assessment.heard.extend(finding.map(|finding| Heard { finding, denies: false, unaided: false }));
        });
        Assessment { written: Some(written), ..assessment }
    }

    /// Compares a budget that is not plainly sound with how it was before the write.
    #[cold]
    fn weigh(&self, assessment: &mut Assessment, view: &View, written: &Object, scene: &Scene, fired: Fired) {
        let (budget, previous) = (scene.budget, self.write.previous(view));
        let (is_written, before) = (budget.id == *written.id(), &view.with(written.id(), previous.as_ref()));
        let old = before.get(&budget.id).and_then(Object::as_budget);
        let changes_spec = is_written && !self.write.being_deleted && old.is_none_or(|old| !old.same_spec(budget));
        if changes_spec && budget.selector.is_some() {
            let newly_empty = scene.shares.is_empty() && old.is_none_or(|old| old.selector != budget.selector);
            // No watch reports a custom owner's scale.
            assessment.lacks_facts |= newly_empty || scene.custom_owners().next().is_some();
        }
        let was = old.map(|old| Scene::new(before, old));
        let writer = if is_written { Writer::of(self.review, budget) } else { Writer::Other };
        for (rule, severity) in fired {
            let awaited = awaiting_autoscaler(rule, scene, self.now);
            // Nobody asks for two of one pod, so the dry run of this bundle has its autoscaler still to come.
            let expects_autoscaler =
                awaited.is_some() && self.review.is_dry_run && scene.room.required > scene.room.healthy;
            if expects_autoscaler
                || !self.is_heard(rule, severity, writer, was.as_ref(), scene)
                || matches!(self.linter.excuse(budget, rule), Ok(Some(_)))
            {
                continue;
            }
            let mut finding = self.linter.describe(scene, rule, severity);
            finding.remarks.extend(
                awaited.map(|id| format!("This passes if an autoscaler for {id} follows with a minimum that high.")),
            );
            let may_deny = match self.mode {
                Mode::Strict if is_written => changes_spec,
                Mode::Strict => !is_controller(self.review, written),
                Mode::Enforce => changes_spec && outlasts_the_release(writer, rule, was.as_ref(), scene),
                Mode::Warn | Mode::Off => false,
            };
            let denies = may_deny
                && severity == Severity::Error
                && finding.operator.is_none()
                && awaited.is_none()
                && is_introduced(&self.linter, rule, was.as_ref(), scene);
            let was_zero = old.is_some_and(|old| old.threshold.is_zero());
            assessment.rests_on_live_pods |= denies && scene.rests_on_live_pods();
            assessment.heard.push(Heard {
                finding,
                denies,
                unaided: denies && is_written && stands_alone(rule) && !was_zero,
            });
        }
    }

    /// A write hears only of what it touches. `assess` has already dropped `missing-unhealthy-policy` of other budgets.
    fn is_heard(&self, rule: Rule, severity: Severity, writer: Writer, was: Option<&Scene>, scene: &Scene) -> bool {
        let is_written = scene.budget.id == *self.write.id();
        let had_pods = was.is_some_and(|was| !was.shares.is_empty());
        match rule {
            // Helm sends every budget before its workload, and may change the labels of both.
            Rule::SelectsNothing if is_written => {
                (had_pods || selects_nothing::is_surely_a_slip(scene)) && outlasts_the_release(writer, rule, was, scene)
            }
            _ if is_written || severity == Severity::Error => true,
            _ => was.is_none_or(|was| self.linter.fired(was, Severity::Warning).iter().all(|fired| fired.0 != rule)),
        }
    }
}

fn template(object: &Object) -> Option<&Template> {
    object.as_workload().map(|workload| &workload.template)
}

/// The mildest mode that would have refused to create a stored budget with this finding.
pub fn mode_that_denies(finding: &Finding, scene: &Scene) -> Option<Mode> {
    let deniable = finding.severity == Severity::Error && finding.excuse.is_none() && finding.operator.is_none();
    let firm = outlasts_the_release(Writer::presumed(scene.budget), finding.rule, None, scene);
    deniable.then_some(if firm { Mode::Enforce } else { Mode::Strict })
}
