//! The engine: runs the rules over a budget's scene and checks the fixes that they offer.

mod finding;
mod fix;
mod operators;
mod phrase;
pub mod rules;
mod settings;
mod waiver;

use jiff::civil::Date;
use smallvec::SmallVec;

pub use finding::{Excuse, Finding, Severity};
pub use fix::Fix;
pub use phrase::{count, likely, list, printable};
pub use rules::Rule;
pub use settings::{DryRun, Mode, Settings};
pub use waiver::{WAIVER_PREFIX, how_to_waive};

use crate::model::{Budget, Object, Scene, View, Workload};
use rules::{Diagnosis, Weight};

pub type Fired = SmallVec<[(Rule, Severity); 4]>;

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
    pub fn fired(&self, scene: &Scene, least: Severity) -> Fired {
        let severity_of = |rule: Rule| {
            let severity = self.settings.severity(rule).filter(|&severity| severity >= least)?;
            let severity = match (rule.check()?.fires)(scene)? {
                Weight::Full => severity,
                Weight::AtMost(ceiling) => severity.min(ceiling),
            };
            (severity >= least).then_some((rule, severity))
        };
        Rule::ALL.iter().copied().filter_map(severity_of).collect()
    }

    /// Words a rule that `fired` returned for this scene.
    pub fn describe(&self, scene: &Scene, rule: Rule, severity: Severity) -> Finding {
        let Diagnosis { problem, related, options } =
            rule.check().map(|check| (check.diagnose)(scene)).unwrap_or_default();
        let works = |fix: &Fix| self.clears(scene, rule, fix);
        let mut fixes: Vec<Fix> = options.into_iter().filter_map(|option| option.into_iter().find(works)).collect();
        // Nothing else is known to let the drain through.
        if fixes.is_empty() && rule.doc().severity == Severity::Error {
            fixes.push(Fix::Delete(scene.budget.id.clone()));
        }
        let finding = Finding { fixes, related, ..Finding::new(rule, severity, scene.budget.id.clone(), problem) };
        self.with_standing(finding, scene.budget)
    }

    pub fn judge(&self, scene: &Scene) -> impl Iterator<Item = Finding> {
        self.fired(scene, Severity::Note).into_iter().map(|(rule, severity)| self.describe(scene, rule, severity))
    }

    /// A finding of a rule that is checked outside the engine, unless that rule is off.
    pub fn finding(&self, rule: Rule, budget: &Budget, problem: String) -> Option<Finding> {
        let finding = Finding::new(rule, self.settings.severity(rule)?, budget.id.clone(), problem);
        Some(self.with_standing(finding, budget))
    }

    /// The severity of `missing-budget`, if it fires.
    pub fn lacks_budget(&self, view: &View, workload: &Workload) -> Option<Severity> {
        let severity = self.settings.severity(Rule::MissingBudget)?;
        let exempt = self.settings.exempts(&workload.id.name, &workload.labels);
        (!exempt && rules::missing_budget::fires(view, workload)).then_some(severity)
    }

    pub fn judge_workload(&self, view: &View, workload: &Workload) -> Option<Finding> {
        let severity = self.lacks_budget(view, workload)?;
        let (problem, budget) = rules::missing_budget::diagnose(view, workload)?;
        let safe =
            view.get(&budget.id).is_none() && self.errors(&Scene::new(view, &budget).with_enclosed_rivals()).is_empty();
        let fixes = safe.then(|| Fix::Add(budget.into())).into_iter().collect();
        Some(Finding { fixes, ..Finding::new(Rule::MissingBudget, severity, workload.id.clone(), problem) })
    }

    /// Why `rule` is not held against `budget`, or why its waiver for the rule does not hold.
    pub fn excuse(&self, budget: &Budget, rule: Rule) -> Result<Option<Excuse>, String> {
        if self.settings.exempts(&budget.id.name, &budget.labels) {
            return Ok(Some(Excuse::Exempt));
        }
        let reason = waiver::reason(&budget.annotations, rule, self.today, self.settings.allow_waivers)?;
        Ok(reason.map(|reason| Excuse::Waived(reason.into())))
    }

    fn with_standing(&self, mut finding: Finding, budget: &Budget) -> Finding {
        match self.excuse(budget, finding.rule) {
            Ok(excuse) => finding.excuse = excuse,
            Err(flaw) => finding.remarks.push(format!("Its waiver does not hold: {flaw}.")),
        }
        finding.operator = self.settings.operator_of(budget);
        finding
    }

    fn errors(&self, scene: &Scene) -> SmallVec<[Rule; 4]> {
        self.fired(scene, Severity::Error).into_iter().map(|fired| fired.0).collect()
    }

    /// Whether the fix ends the finding, keeps the budget on some pod, and brings no new error.
    fn clears(&self, before: &Scene, rule: Rule, fix: &Fix) -> bool {
        let Some((id, object)) = fix.apply(before.view, before.budget) else { return false };
        let view = before.view.with(&id, object.as_ref());
        let budget = match &object {
            _ if id != before.budget.id => before.budget,
            Some(Object::Budget(changed)) => changed,
            _ => return true,
        };
        let after = Scene::new(&view, budget);
        let pods_lost = after.running().next().is_none() && before.running().next().is_some();
        if pods_lost || rule.check().is_some_and(|check| (check.fires)(&after).is_some()) {
            return false;
        }
        let adds_none = |before: &Scene, after: &Scene| {
            let errors = self.errors(after);
            errors.is_empty() || errors.iter().all(|error| self.errors(before).contains(error))
        };
        if budget.selector != before.budget.selector {
            // A narrower selector gives no other budget an overlap, and any other must meet none at all.
            let narrows = budget.selector.iter().zip(&before.budget.selector).any(|(new, old)| new.lies_inside(old));
            return adds_none(before, &after) && (narrows || after.with_enclosed_rivals().rivals.is_empty());
        }
        // A change to anything but the budget itself reaches its rivals too.
        let mut rivals = before.rivals.iter().filter(|rival| id != budget.id && rival.budget.id != id);
        adds_none(before, &after)
            && rivals.all(|rival| adds_none(&Scene::new(before.view, rival.budget), &Scene::new(&view, rival.budget)))
    }
}
