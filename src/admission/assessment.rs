//! A case, judged in one view: its findings in words, parted by what the policy decides.

use std::{collections::BTreeSet, time::Instant};

use super::{
    case::{Case, Subject, Transition},
    lanes::OutOfTime,
    read_planner::ReadPlanner,
};
use crate::{
    cluster::{Indexed, Needs},
    judge::{Action, Decision, Evidence, Judge, Judged, JudgedBudget, Reason, Request, WriterKind, decide},
    lint::{Finding, Mode, Rule, Severity, rules},
    manifest::Content,
    model::{Id, Kind, Workload},
    store::{Change, View},
};

/// Of each severity. More than this would not fit the API server's limit on warnings.
const MOST_FINDINGS: usize = 16;
/// Workloads and pod groups that take no time to go through.
const FEW: usize = 64;

#[derive(Default)]
pub struct Assessment {
    denials: Vec<Denial>,
    warnings: Vec<Finding>,
    /// What must be read live before the verdict stands. Empty unless the answer could be a denial.
    pub needs: Needs,
    /// The objects whose findings that read may change.
    pub unconfirmed: BTreeSet<Id>,
}

pub struct Denial {
    finding: Finding,
    /// Whether it holds even if no other object can be read.
    pub is_spec_only: bool,
}

/// How a case is to be assessed.
#[derive(Clone, Copy)]
pub struct Assessor<'a> {
    pub case: &'a Case,
    pub request: Request<'a>,
    pub scope: Scope<'a>,
    pub until: Option<Instant>,
}

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// Every finding. These objects need confirming, for what another view has shown.
    All { to_confirm: &'a BTreeSet<Id> },
    /// Every finding, in a view of which nothing can be relied on.
    AllUnconfirmed,
    /// Only what would be denied.
    Denials,
    /// Only the findings of these objects.
    Only(&'a BTreeSet<Id>),
}

impl Assessor<'_> {
    pub fn assess(&self, view: &View) -> Result<Assessment, OutOfTime> {
        match self.case.transition(view) {
            _ if self.request.mode == Mode::Off => Ok(Assessment::default()),
            Some(transition) => self.assess_transition(view, &transition),
            None => Ok(self.assess_scale_of_unknown_workload()),
        }
    }

    fn assess_scale_of_unknown_workload(&self) -> Assessment {
        let mut assessment = Assessment::default();
        if let Subject::Write(write) = &self.case.subject
            && (self.request.mode == Mode::Strict || matches!(self.scope, Scope::AllUnconfirmed))
            && self.case.writer.kind != WriterKind::Controller
            && !write.id.kind.is_custom()
            && write.id.kind != Kind::ReplicaSet
        {
            assessment.needs.objects.insert(write.id.clone());
        }
        assessment
    }

    fn assess_transition(&self, view: &View, transition: &Transition) -> Result<Assessment, OutOfTime> {
        let before = view.with(&transition.old);
        let judge = Judge::of_change(self.case.linter(), &self.case.namespace, before, &transition.new)
            .for_request(&self.request);
        let mut assessment = Assessment::default();
        for budget in judge.budgets().into_iter().filter(|budget| self.covers(&budget.id)) {
            self.check_time()?;
            // The budgets that are written come first, and only `strict` denies for the others.
            let may_deny = self.request.mode == Mode::Strict || transition.new.writes(&budget.id);
            if !may_deny && (matches!(self.scope, Scope::Denials) || assessment.has_enough(Severity::Error)) {
                break;
            }
            self.add_budget(&mut assessment, &judge, &judge.budget(budget));
        }
        for workload in judge.workloads().into_iter().filter(|workload| self.covers(&workload.id)) {
            if let Some(judged) = judge.workload(workload) {
                self.check_time()?;
                self.add_workload(&mut assessment, &judge, workload, &judged);
            }
        }
        self.add_invalid_budgets(&mut assessment, &judge);
        Ok(assessment)
    }

    fn covers(&self, id: &Id) -> bool {
        if let Scope::Only(ids) = self.scope { ids.contains(id) } else { true }
    }

    fn check_time(&self) -> Result<(), OutOfTime> {
        if self.until.is_some_and(|until| Instant::now() > until) { Err(OutOfTime) } else { Ok(()) }
    }

    fn add_budget(&self, assessment: &mut Assessment, judge: &Judge, budget: &JudgedBudget) {
        let id = &budget.analysis.budget.id;
        let planner = ReadPlanner { case: self.case, judge, budget };
        let mut needs = match self.scope {
            Scope::AllUnconfirmed => planner.for_everything(),
            Scope::All { to_confirm } if to_confirm.contains(id) => planner.for_its_workloads(),
            _ => planner.for_soundness(self.request.mode),
        };
        for judged in &budget.findings {
            let decision = decide(self.request.facts(budget, judged));
            if decision.action == Action::Deny {
                assessment.unconfirmed.insert(id.clone());
            }
            if !self.is_wanted(assessment, decision.action, judged.severity) {
                continue;
            }
            let mut finding = self.located(judge.describe(budget, judged));
            finding.remarks.extend(self.outlook(budget, judged, decision));
            if decision.action == Action::Warn {
                assessment.warnings.push(finding);
                continue;
            }
            needs.add(&planner.for_denial(judged.rule));
            let was_zero = budget.before.as_ref().is_some_and(|before| before.budget.threshold.is_zero());
            let is_spec_only =
                decision.reason == Reason::Evidence(Evidence::SpecOnly) && budget.is_written && !was_zero;
            assessment.denials.push(Denial { finding, is_spec_only });
        }
        if !needs.is_empty() {
            assessment.unconfirmed.insert(id.clone());
            assessment.needs.add(&needs);
        }
    }

    fn add_workload(&self, assessment: &mut Assessment, judge: &Judge, workload: &Workload, judged: &Judged) {
        let action = decide(self.request.facts_of_workload(judged)).action;
        if !self.is_wanted(assessment, action, judged.severity) {
            return;
        }
        let finding = self.located(judge.describe_workload(workload, judged));
        if action == Action::Warn {
            return assessment.warnings.push(finding);
        }
        assessment.needs.kinds.extend([Kind::Budget, Kind::Hpa, Kind::ScaledObject]);
        assessment.needs.objects.insert(workload.id.clone());
        assessment.deny(Denial { finding, is_spec_only: false });
    }

    fn add_invalid_budgets(&self, assessment: &mut Assessment, judge: &Judge) {
        let Subject::Release(part) = &self.case.subject else { return };
        for object in part.objects.iter().filter(|object| self.covers(&object.id)) {
            let Content::Invalid(invalid) = &object.content else { continue };
            let problem = rules::invalid_budget::problem(&object.id.name, &invalid.flaw.message);
            let finding = judge.outside_finding(Rule::InvalidBudget, &object.id, Some(&invalid.budget), problem);
            let Some(finding) = finding else { continue };
            match decide(self.request.facts_of_invalid_budget(&finding)).action {
                action if !self.is_wanted(assessment, action, finding.severity) => {}
                Action::Deny => assessment.deny(Denial { finding: self.located(finding), is_spec_only: true }),
                _ => assessment.warnings.push(self.located(finding)),
            }
        }
    }

    /// Whether a finding is worth its words.
    fn is_wanted(&self, assessment: &Assessment, action: Action, severity: Severity) -> bool {
        match action {
            Action::Deny => assessment.denials.len() < MOST_FINDINGS,
            Action::Warn => !matches!(self.scope, Scope::Denials) && !assessment.has_enough(severity),
            Action::Silence => false,
        }
    }

    /// Says where in a release the finding's object is.
    fn located(&self, mut finding: Finding) -> Finding {
        let Subject::Release(part) = &self.case.subject else { return finding };
        let namespace = part.is_elsewhere.then(|| format!("It is in the namespace {}.", self.case.namespace));
        let template = part.template_of(&finding.subject).map(|template| format!("Its template is {template}."));
        finding.remarks.splice(..0, namespace.into_iter().chain(template));
        finding
    }

    /// What may yet clear an error.
    fn outlook(&self, budget: &JudgedBudget, judged: &Judged, decision: Decision) -> Option<String> {
        let grounds = self.request.grounds(budget, judged.rule);
        if decision.action == Action::Deny {
            let counts_replicas = matches!(judged.rule, Rule::TooFewReplicas | Rule::AutoscalerFloor);
            return (counts_replicas && budget.is_written && self.case.writer.is_kubectl_apply).then(|| {
                "If this apply goes on to make room, with an autoscaler or more replicas, a second apply will pass."
                    .into()
            });
        }
        Some(match (grounds.evidence, grounds.hinge) {
            _ if judged.severity < Severity::Error => return None,
            (Evidence::NoPods, _) => "It holds no pod while its workload is at 0 replicas.".into(),
            (Evidence::AwaitsAutoscaler, Some(id)) => {
                format!("This passes if an autoscaler for {id} follows with a minimum that high.")
            }
            (Evidence::AwaitsAdoption, Some(id)) => format!("This may clear once a controller adopts {id}."),
            (Evidence::WriterMayChange, Some(id)) => {
                let how = if id.kind == Kind::Budget { "changing or removing" } else { "changing" };
                format!("The rest of this release may clear this, by {how} {id}.")
            }
            (Evidence::ControllerMayChange, Some(id)) => {
                format!("The rest of this release may clear this, through the controller of {id}.")
            }
            _ => return None,
        })
    }
}

impl Assessment {
    /// Judges only the zero budgets of a case, and against the index only if that is sure to be quick.
    pub fn of_zero_budgets(case: &Case, indexed: &Indexed) -> Self {
        let index = View::of(&indexed.contents);
        let Some(transition) = case.transition(&index) else { return Self::default() };
        let zero_budgets = || transition.new.written().budgets().filter(|budget| budget.threshold.is_zero());
        let ids: BTreeSet<Id> = zero_budgets().take(MOST_FINDINGS).map(|budget| budget.id.clone()).collect();
        if ids.is_empty() {
            return Self::default();
        }
        let mut stored_budgets = Change::default();
        ids.iter().filter_map(|id| index.get(id)).for_each(|stored| stored_budgets.write(stored.clone()));
        let is_quick = zero_budgets().flat_map(|budget| &budget.selector).all(|own| index.most_candidates(own) <= FEW);
        let view = if is_quick { index } else { View::default().with(&stored_budgets) };
        let assessor = Assessor { case, request: case.request(indexed.mode), scope: Scope::Only(&ids), until: None };
        assessor.assess_transition(&view, &transition).unwrap_or_default().only_spec_denials()
    }

    /// Nothing but the denials that rest on no other object.
    pub fn only_spec_denials(mut self) -> Self {
        self.denials.retain(|denial| denial.is_spec_only);
        Self { denials: self.denials, ..Self::default() }
    }

    pub fn has_errors(&self) -> bool {
        self.denies() || self.warnings.iter().any(|finding| finding.severity == Severity::Error)
    }

    fn has_enough(&self, severity: Severity) -> bool {
        self.warnings.iter().filter(|finding| finding.severity == severity).count() >= MOST_FINDINGS
    }

    fn deny(&mut self, denial: Denial) {
        self.needs.mode = true;
        self.unconfirmed.insert(denial.finding.subject.clone());
        self.denials.push(denial);
    }

    pub fn denies(&self) -> bool {
        !self.denials.is_empty()
    }

    pub fn is_silent(&self) -> bool {
        self.denials.is_empty() && self.warnings.is_empty()
    }

    /// Turns the other denials into warnings.
    pub fn keep_denials(&mut self, stays: impl Fn(&Denial) -> bool) {
        let lowered = self.denials.extract_if(.., |denial| !stays(denial));
        self.warnings.extend(lowered.map(|denial| denial.finding));
    }

    /// Takes what a live read has shown of the unconfirmed objects in place of what the index showed.
    pub fn revised_by(mut self, mut live: Self) -> Self {
        let is_revised = |id: &Id| self.unconfirmed.contains(id) || live.warnings.iter().any(|new| new.subject == *id);
        self.warnings.retain(|finding| !is_revised(&finding.subject));
        live.warnings.append(&mut self.warnings);
        live
    }

    /// The denials, and the warnings.
    pub fn into_findings(self) -> (Vec<Finding>, Vec<Finding>) {
        (self.denials.into_iter().map(|denial| denial.finding).collect(), self.warnings)
    }
}
