//! The rules, and the fixes that they offer, each of which is tried before it is given.

mod analysis;
mod finding;
mod fix;
mod operators;
mod phrase;
pub mod rules;
mod selection;
mod settings;
mod waiver;

use jiff::civil::Date;

pub use analysis::{Analyzer, BudgetAnalysis, Overlap, OverlapKind};
pub use finding::{Excuse, Finding, Severity, Standing};
pub use fix::{Fix, yaml_scalar};
pub use phrase::{count, likely, list, printable};
pub use rules::Rule;
pub use selection::Selection;
pub use settings::{DryRun, Mode, Settings};
pub use waiver::{WAIVER_PREFIX, how_to_waive, last_day as last_day_of_waiver};

use crate::{
    model::{Budget, Workload},
    store::View,
};
use rules::{Diagnosis, Weight};

/// A rule that fires, before anything is put into words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fired {
    pub rule: Rule,
    pub severity: Severity,
}

#[derive(Clone, Copy)]
pub struct Linter<'a> {
    pub settings: &'a Settings,
    /// Decides which waivers have expired.
    pub today: Date,
}

impl<'a> Linter<'a> {
    pub fn at(settings: &'a Settings, now: jiff::Timestamp) -> Self {
        Self { settings, today: jiff::tz::Offset::UTC.to_datetime(now).date() }
    }

    /// The rules that fire at `least` or worse. It words nothing, so a sound budget costs little.
    pub fn fired(&self, analysis: &BudgetAnalysis, least: Severity) -> impl Iterator<Item = Fired> {
        Rule::ALL.iter().filter_map(move |&rule| {
            let configured = self.settings.severity(rule).filter(|&severity| severity >= least)?;
            let severity = match (rule.check()?.fires)(analysis)? {
                Weight::Full => configured,
                Weight::AtMost(ceiling) => configured.min(ceiling),
            };
            (severity >= least).then_some(Fired { rule, severity })
        })
    }

    /// Words a rule that has fired on an analysis that `analyzer` made.
    pub fn describe(&self, analyzer: &Analyzer, analysis: &BudgetAnalysis, fired: Fired) -> Finding {
        let Fired { rule, severity } = fired;
        let Diagnosis { problem, related, options } =
            rule.check().map(|check| (check.diagnose)(analysis)).unwrap_or_default();
        let works = |fix: &Fix| self.clears(analyzer, analysis, rule, fix);
        let mut fixes: Vec<Fix> = options.into_iter().filter_map(|option| option.into_iter().find(works)).collect();
        for fix in &mut fixes {
            let after = fix.edit_of(analysis.budget).map(|edited| analyzer.analyze(&edited).counts);
            if let Fix::Spec { threshold: Some(_), permits_downtime, .. } = fix {
                *permits_downtime = after.is_some_and(|counts| counts.current_healthy == 1);
            }
        }
        // Nothing else is known to let the drain through.
        if fixes.is_empty() && rule.doc().severity == Severity::Error {
            fixes.push(Fix::delete(analysis.budget));
        }
        Finding { fixes, related, ..Finding::new(rule, severity, analysis.budget.id.clone(), problem) }
    }

    /// Whether `missing-budget` fires.
    pub fn lacks_budget(&self, view: &View, workload: &Workload, least: Severity) -> Option<Fired> {
        let rule = Rule::MissingBudget;
        let severity = self.settings.severity(rule).filter(|&severity| severity >= least)?;
        let is_exempt = self.settings.exempts(&workload.id.name, &workload.labels);
        (!is_exempt && rules::missing_budget::fires(view, workload)).then_some(Fired { rule, severity })
    }

    pub fn describe_missing_budget(
        &self,
        analyzer: &Analyzer,
        namespace: &str,
        workload: &Workload,
        fired: Fired,
    ) -> Finding {
        let Diagnosis { problem, options, .. } = rules::missing_budget::diagnose(&analyzer.view, namespace, workload);
        let is_safe = |fix: &Fix| {
            let Fix::Add { budget, .. } = fix else { return false };
            analyzer.view.get(&budget.id).is_none()
                && self.errors(&analyzer.analyze(budget).with_enclosed_budgets(|_| true)).is_empty()
        };
        let fixes = options.into_iter().flatten().filter(is_safe).collect();
        Finding { fixes, ..Finding::new(fired.rule, fired.severity, workload.id.clone(), problem) }
    }

    /// Whether `rule` is held against the object of this name, which may be a budget.
    pub fn standing(&self, namespace: &str, name: &str, budget: Option<&Budget>, rule: Rule) -> Standing {
        let mut standing = Standing::default();
        if let Some(budget) = budget {
            standing.operator = self.settings.operator_of(budget);
            match waiver::reason(&budget.annotations, rule, self.today, self.settings) {
                _ if self.settings.exempts(&budget.id.name, &budget.labels) => standing.excuse = Some(Excuse::Exempt),
                Ok(reason) => standing.excuse = reason.map(|reason| Excuse::Waived(reason.into())),
                Err(flaw) => standing.waiver_flaw = Some(flaw),
            }
        }
        if self.settings.exempts_namespace(namespace) || self.settings.exempts_object(namespace, name, rule) {
            standing.excuse = Some(Excuse::Exempt);
        }
        standing
    }

    fn errors(&self, analysis: &BudgetAnalysis) -> Vec<Rule> {
        self.fired(analysis, Severity::Error).map(|fired| fired.rule).collect()
    }

    /// Whether the fix ends the finding, keeps the budget on some pod, and brings no new error.
    fn clears(&self, analyzer: &Analyzer, before: &BudgetAnalysis, rule: Rule, fix: &Fix) -> bool {
        if *fix == Fix::delete(before.budget) {
            return true;
        }
        if let Some(edited) = fix.edit_of(before.budget) {
            let after = analyzer.analyze(&edited);
            // A narrower selector gives no other budget an overlap, and any other must meet none at all.
            let is_within = edited.selector == before.budget.selector
                || edited.selector.iter().zip(&before.budget.selector).any(|(new, old)| new.lies_inside(old));
            return self.mends(before, &after, rule)
                && (is_within || after.with_enclosed_budgets(|_| true).overlaps.is_empty());
        }
        let Some(change) = fix.change_to_others(before.view) else { return false };
        let changed = Analyzer::new(before.view.with(&change));
        // A change to anything but the budget itself reaches the budgets that it overlaps too.
        let mut others = before.overlaps.iter().filter_map(|overlap| changed.view.budget(&overlap.other.id));
        self.mends(before, &changed.analyze(before.budget), rule)
            && others.all(|other| self.adds_no_error(&analyzer.analyze(other), &changed.analyze(other)))
    }

    fn mends(&self, before: &BudgetAnalysis, after: &BudgetAnalysis, rule: Rule) -> bool {
        let loses_its_pods = before.selection.has_pods() && !after.selection.has_pods();
        let still_fires = rule.check().is_some_and(|check| (check.fires)(after).is_some());
        !loses_its_pods && !still_fires && self.adds_no_error(before, after)
    }

    fn adds_no_error(&self, before: &BudgetAnalysis, after: &BudgetAnalysis) -> bool {
        self.errors(after).iter().all(|error| self.errors(before).contains(error))
    }
}
