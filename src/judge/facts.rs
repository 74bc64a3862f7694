//! Gathers the facts that the policy decides on.

use super::{Evidence, Facts, Judged, JudgedBudget, Target, Writer, WriterKind, age::new_overlaps};
use crate::{
    lint::{BudgetAnalysis, Mode, Overlap, Rule, rules::selects_nothing},
    model::{Id, SelectedPods},
};

/// How long after its creation a workload without `replicas` may still be waiting for its autoscaler.
const AUTOSCALER_WAIT_SECONDS: i64 = 300;

/// How a change reaches the webhook.
#[derive(Clone, Debug)]
pub struct Request {
    pub mode: Mode,
    pub writer: Writer,
    pub is_dry_run: bool,
    /// Whether the written object has a deletion timestamp.
    pub is_being_deleted: bool,
    /// Unix seconds.
    pub now: i64,
}

impl Request {
    pub fn facts(&self, budget: &JudgedBudget, finding: &Judged) -> Facts {
        let keeps_spec = budget.before.as_ref().is_some_and(|old| old.budget.same_spec(budget.analysis.budget));
        let target = match budget.is_written {
            false => Target::OtherObject,
            true if keeps_spec || self.is_being_deleted => Target::BudgetMetadata,
            true => Target::BudgetSpec,
        };
        self.facts_with(finding, target, self.evidence(budget, finding.rule))
    }

    pub fn facts_of_workload(&self, finding: &Judged) -> Facts {
        let facts = self.facts_with(finding, Target::BudgetMetadata, Evidence::Settled);
        Facts { mode: if self.mode == Mode::Off { Mode::Off } else { Mode::Warn }, ..facts }
    }

    fn facts_with(&self, finding: &Judged, target: Target, evidence: Evidence) -> Facts {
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

    fn evidence(&self, judged: &JudgedBudget, rule: Rule) -> Evidence {
        let analysis = &judged.analysis;
        if self.awaiting_autoscaler(analysis, rule).is_some() {
            // Nobody asks for two of one pod, so the dry run of this bundle has its autoscaler still to come.
            let asks_for_more = analysis.counts.desired_healthy > analysis.counts.current_healthy;
            return if self.is_dry_run && asks_for_more { Evidence::SureToFollow } else { Evidence::AwaitsAutoscaler };
        }
        let is_settled = match rule {
            Rule::ZeroBudget | Rule::MissingUnhealthyPolicy => return Evidence::SpecOnly,
            Rule::SelectsNothing if judged.is_written && self.expects_workload(judged) => {
                return Evidence::SureToFollow;
            }
            Rule::SelectsNothing => true,
            Rule::OverlappingBudgets => {
                new_overlaps(judged.before.as_ref(), analysis).any(|overlap| self.overlap_stays(analysis, overlap))
            }
            _ => analysis.selection.workloads.iter().all(|pods| self.pods_stay(analysis, pods)),
        };
        if is_settled { Evidence::Settled } else { Evidence::WriterMayChange }
    }

    /// A just-created workload whose single replica is only the default, so that an autoscaler may follow.
    pub fn awaiting_autoscaler<'a>(&self, analysis: &'a BudgetAnalysis, rule: Rule) -> Option<&'a Id> {
        let is_new = |pods: &&SelectedPods| {
            let since = pods.owner.workload.and_then(|workload| workload.replicas_defaulted_at);
            pods.owner.autoscaler.is_none()
                && since.is_some_and(|since| self.now.saturating_sub(since) < AUTOSCALER_WAIT_SECONDS)
        };
        if !matches!(rule, Rule::TooFewReplicas | Rule::AutoscalerFloor) {
            return None;
        }
        analysis.counted().find(is_new).map(|pods| pods.owner.id)
    }

    /// Helm sends every budget before its workload, and may change the labels of both.
    fn expects_workload(&self, judged: &JudgedBudget) -> bool {
        let had_pods = judged.before.as_ref().is_some_and(|before| !before.selection.is_empty());
        let is_release = matches!(self.writer.kind, WriterKind::ReleaseTool | WriterKind::Argo);
        (is_release && judged.analysis.budget.selector.is_some())
            || !(had_pods || selects_nothing::is_surely_a_slip(&judged.analysis))
    }

    fn may_change(&self, analysis: &BudgetAnalysis, id: &Id) -> bool {
        analysis.view.get(id).is_some_and(|other| self.writer.may_change(analysis.budget, other))
    }

    fn pods_stay(&self, analysis: &BudgetAnalysis, pods: &SelectedPods) -> bool {
        let autoscaler = pods.owner.autoscaler.map(|autoscaler| &autoscaler.id);
        ![pods.owner.id].into_iter().chain(autoscaler).any(|id| self.may_change(analysis, id))
    }

    fn overlap_stays(&self, analysis: &BudgetAnalysis, overlap: &Overlap) -> bool {
        if self.may_change(analysis, &overlap.other.id) {
            return false;
        }
        // Where one selector lies inside the other, no change to a workload parts them.
        let selectors = analysis.budget.selector.as_ref().zip(overlap.other.selector.as_ref());
        let is_nested = selectors.is_some_and(|(own, theirs)| own.lies_inside(theirs) || theirs.lies_inside(own));
        is_nested || !overlap.kind.workload().is_some_and(|shared| self.may_change(analysis, shared))
    }
}
