//! Gathers the facts that the policy decides on.

use super::{Age, Evidence, Facts, Judged, JudgedBudget, Target, Writer, WriterKind, age::new_overlaps};
use crate::{
    lint::{BudgetAnalysis, Finding, Mode, Overlap, Rule, Severity, rules::selects_nothing},
    model::{Id, SelectedPods},
};

/// How a change reaches the webhook.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub mode: Mode,
    pub writer: &'a Writer,
    pub is_dry_run: bool,
    /// Whether the written object has a deletion timestamp.
    pub is_being_deleted: bool,
}

/// What a finding rests on, and the object that could end it.
#[derive(Clone, Copy)]
pub struct Grounds<'a> {
    pub evidence: Evidence,
    pub hinge: Option<&'a Id>,
}

impl<'a> Grounds<'a> {
    fn on(evidence: Evidence, hinge: &'a Id) -> Self {
        Self { evidence, hinge: Some(hinge) }
    }
}

impl From<Evidence> for Grounds<'_> {
    fn from(evidence: Evidence) -> Self {
        Self { evidence, hinge: None }
    }
}

impl Request<'_> {
    pub fn facts(&self, budget: &JudgedBudget, finding: &Judged) -> Facts {
        let keeps_spec = budget.before.as_ref().is_some_and(|old| old.budget.same_spec(budget.analysis.budget));
        let target = match budget.is_written {
            false => Target::OtherObject,
            true if !self.is_whole_release() && (keeps_spec || self.is_being_deleted) => Target::ItsMetadata,
            true => Target::Itself,
        };
        let mut facts = self.facts_of(finding, target, self.grounds(budget, finding.rule).evidence);
        // Another release has brought its budget since this one's record was judged.
        let is_news =
            budget.is_written && finding.rule == Rule::OverlappingBudgets && facts.evidence == Evidence::Settled;
        if is_news && self.writer.follows_clean_record && finding.severity == Severity::Error {
            facts.writer = WriterKind::HelmWithoutRecord;
        }
        facts
    }

    /// For `missing-budget`. A workload that is written alone may well have its budget next.
    pub fn facts_of_workload(&self, finding: &Judged) -> Facts {
        let target = if self.is_whole_release() { Target::Itself } else { Target::OtherObject };
        self.facts_of(finding, target, Evidence::Settled)
    }

    /// For a budget of a release that the API server would refuse halfway.
    pub fn facts_of_invalid_budget(&self, finding: &Finding) -> Facts {
        let Finding { rule, severity, standing, .. } = finding.clone();
        self.facts_of(&Judged { rule, severity, standing, age: Age::Introduced }, Target::Itself, Evidence::SpecOnly)
    }

    fn facts_of(&self, finding: &Judged, target: Target, evidence: Evidence) -> Facts {
        Facts {
            mode: self.mode,
            writer: self.writer.kind,
            target,
            severity: finding.severity,
            age: finding.age,
            evidence,
            is_excused: finding.standing.excuse.is_some(),
            is_operators_budget: finding.standing.operator.is_some(),
        }
    }

    pub fn is_whole_release(&self) -> bool {
        matches!(self.writer.kind, WriterKind::HelmRelease | WriterKind::HelmRollback)
    }

    pub fn grounds<'a>(&self, judged: &'a JudgedBudget, rule: Rule) -> Grounds<'a> {
        let analysis = &judged.analysis;
        let selection = &*analysis.selection;
        match rule {
            Rule::MissingUnhealthyPolicy => return Evidence::SpecOnly.into(),
            Rule::ZeroBudget | Rule::OverlappingBudgets if selection.is_scaled_to_zero() => {
                return Evidence::NoPods.into();
            }
            Rule::ZeroBudget => return Evidence::SpecOnly.into(),
            Rule::SelectsNothing if self.expects_workload(judged) => return Evidence::SureToFollow.into(),
            _ => {}
        }
        if let Some(orphans) = selection.awaiting_adoption().next() {
            return Grounds::on(Evidence::AwaitsAdoption, orphans.owner.id);
        }
        let counts_replicas = matches!(rule, Rule::TooFewReplicas | Rule::AutoscalerFloor);
        if let Some(pods) =
            selection.awaiting_autoscaler().next().filter(|_| counts_replicas && !self.is_whole_release())
        {
            // Nobody asks for two of one pod, so the dry run of this bundle has its autoscaler still to come.
            let asks_for_more = analysis.counts.desired_healthy > analysis.counts.current_healthy;
            let is_sure = self.is_dry_run && asks_for_more;
            return Grounds::on(
                if is_sure { Evidence::SureToFollow } else { Evidence::AwaitsAutoscaler },
                pods.owner.id,
            );
        }

        let unsettled = if !judged.is_written {
            self.may_change(analysis, &analysis.budget.id).filter(|found| found.evidence == Evidence::WriterMayChange)
        } else if rule == Rule::OverlappingBudgets {
            // One overlap that stays is enough.
            let each = new_overlaps(judged.before.as_ref(), analysis).map(|overlap| self.may_end(analysis, overlap));
            each.collect::<Option<Vec<_>>>().and_then(|all| all.first().copied())
        } else if self.writer.kind == WriterKind::Person {
            None
        } else {
            selection.workloads.iter().find_map(|pods| self.may_change_pods(analysis, pods))
        };
        unsettled.unwrap_or(Evidence::Settled.into())
    }

    /// Many tools send a budget before its workload, and may change the labels of both.
    fn expects_workload(&self, judged: &JudgedBudget) -> bool {
        if !judged.is_written || self.is_whole_release() || judged.analysis.budget.selector.is_none() {
            return false;
        }
        let had_pods = judged.before.as_ref().is_some_and(|before| !before.selection.is_empty());
        self.writer.kind != WriterKind::Person || !(had_pods || selects_nothing::is_surely_a_slip(&judged.analysis))
    }

    fn may_change<'a>(&self, analysis: &BudgetAnalysis<'a>, id: &'a Id) -> Option<Grounds<'a>> {
        let other = analysis.view.get(id)?;
        if self.writer.may_write(other) {
            return Some(Grounds::on(Evidence::WriterMayChange, id));
        }
        self.writer.may_have_rebuilt(analysis.budget, other).then(|| Grounds::on(Evidence::ControllerMayChange, id))
    }

    fn may_change_pods<'a>(&self, analysis: &BudgetAnalysis<'a>, pods: &SelectedPods<'a>) -> Option<Grounds<'a>> {
        let by_autoscaler = pods.owner.autoscaler.and_then(|autoscaler| self.may_change(analysis, &autoscaler.id));
        // Only a release's own custom resources are in sight.
        let by_resource = || analysis.view.resources_targeting(pods.owner.id).next();
        by_autoscaler
            .or_else(|| self.may_change(analysis, pods.owner.id))
            .or_else(|| Some(Grounds::on(Evidence::ControllerMayChange, &by_resource()?.id)))
    }

    fn may_end<'a>(&self, analysis: &BudgetAnalysis<'a>, overlap: &Overlap<'a>) -> Option<Grounds<'a>> {
        let other = overlap.other;
        if self.writer.may_prune(analysis.budget, other) {
            return Some(Grounds::on(Evidence::WriterMayChange, &other.id));
        }
        // Where one selector lies inside the other, no change to a workload parts them.
        let selectors = analysis.budget.selector.as_ref().zip(other.selector.as_ref());
        let is_nested = selectors.is_some_and(|(own, theirs)| own.lies_inside(theirs) || theirs.lies_inside(own));
        let shared = overlap.kind.workload().filter(|_| !is_nested);
        self.may_change(analysis, &other.id).or_else(|| self.may_change(analysis, shared?))
    }
}
