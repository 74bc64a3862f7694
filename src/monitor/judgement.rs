//! The standing findings of one namespace, and since when each has stood.

use std::{collections::BTreeMap, sync::Arc};

use jiff::{Timestamp, civil::Date, tz::TimeZone};

use super::hold::{self, PendingPods};
use crate::{
    cluster::Indexed,
    judge::{self, Judge},
    lint::{self, Excuse, Finding, Linter, Mode, Rule, Settings, Severity, last_day_of_waiver, printable},
    model::{BudgetState, Id, Role, SelectedPods, Spent, Text, UnhealthyPolicy, stable_hash},
    store::View,
};

/// A rollout or a drain uses a budget up for minutes at a time.
const LONGEST_SPENT_SECONDS: i64 = 600;
/// The limit of the events.k8s.io API, through which an Event is read too.
const LONGEST_MESSAGE: usize = 1024;

/// All times are in Unix seconds.
pub struct Judgement {
    inputs: Inputs,
    /// When a waiver may end, or a budget will have been used up for too long.
    valid_until: i64,
    pub mode_by_label: Option<Mode>,
    /// Whether its team is told: not in `off` mode, nor where the webhook is left out.
    pub is_published: bool,
    /// In the order of their names.
    pub budgets: Vec<JudgedBudget>,
    /// Those about workloads, if an output shows them.
    pub unprotected: Vec<Unprotected>,
    pub counts: BTreeMap<FindingKind, i64>,
    /// Changes when a finding or its wording does.
    pub fingerprint: u64,
    /// Those whose pods a budget selects, and how many pods each has.
    pub custom_owners: BTreeMap<Id, u32>,
}

#[derive(PartialEq, Eq)]
struct Inputs {
    checksum: u64,
    state_changes: u64,
    mode: Option<Mode>,
}

pub struct JudgedBudget {
    pub name: Text,
    pub state: Arc<BudgetState>,
    pub findings: Box<[StandingFinding]>,
    /// Set while it is sound, and still holds a pod.
    pub held: Option<Held>,
    pub waiver_ends: Option<i64>,
    /// Whether it selects pods whose owner's scale has not been read, so that an error may be missing.
    pub is_unsure: bool,
    /// Whether it is sound whichever rules are turned off, and does not wait for its pods' health.
    has_room: bool,
}

#[derive(Clone, Copy)]
pub struct Held {
    pub since: i64,
    pub severity: Severity,
    pub standing: Standing,
}

pub struct Unprotected {
    pub workload: Id,
    pub finding: StandingFinding,
}

pub struct StandingFinding {
    pub rule: Rule,
    pub severity: Severity,
    pub standing: Standing,
    pub since: i64,
    /// Empty unless an output shows it.
    pub message: Box<str>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Standing {
    Open,
    Operator,
    Waived,
    Exempt,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FindingKind {
    pub rule: Rule,
    pub severity: Severity,
}

impl Standing {
    fn of(standing: &lint::Standing) -> Self {
        match standing.excuse {
            Some(Excuse::Exempt) => Self::Exempt,
            Some(Excuse::Waived(_)) => Self::Waived,
            None if standing.operator.is_some() => Self::Operator,
            None => Self::Open,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Operator => "operator",
            Self::Waived => "waived",
            Self::Exempt => "exempt",
        }
    }
}

impl StandingFinding {
    /// A sound release in two steps is over by then.
    pub fn has_stood(&self, now: i64) -> bool {
        now - self.since >= 30
    }
}

impl JudgedBudget {
    pub fn errors(&self) -> impl Iterator<Item = &StandingFinding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Error)
    }

    pub fn lets_a_drain_through(&self) -> bool {
        self.errors().next().is_none() && self.has_room && !self.is_unsure
    }
}

impl Inputs {
    fn of(indexed: &Indexed) -> Self {
        Self { checksum: indexed.contents.checksum(), state_changes: indexed.state_changes, mode: indexed.mode }
    }
}

impl Judgement {
    pub(super) fn holds_for(&self, indexed: &Indexed, now: Timestamp) -> bool {
        self.inputs == Inputs::of(indexed) && now.as_second() < self.valid_until
    }

    pub fn budget(&self, name: &str) -> Option<&JudgedBudget> {
        self.budgets.binary_search_by(|budget| budget.name.as_str().cmp(name)).ok().map(|found| &self.budgets[found])
    }
}

fn end_of(day: Date) -> Option<i64> {
    Some(day.tomorrow().ok()?.to_zoned(TimeZone::UTC).ok()?.timestamp().as_second())
}

pub(super) struct Occasion<'a> {
    pub settings: &'a Settings,
    pub namespace: &'a str,
    pub is_left_out: bool,
    pub now: Timestamp,
    pub least_worded: Option<Severity>,
}

impl Occasion<'_> {
    pub fn judge(&self, indexed: &Indexed, last: Option<&Judgement>) -> Judgement {
        let (linter, is_exempt) =
            (Linter::at(self.settings, self.now), self.settings.exempts_namespace(self.namespace));
        let judge = Judge::of_stored(linter, self.namespace, View::of(Some(&indexed.contents).filter(|_| !is_exempt)));
        let (mut budgets, mut custom_owners) = (Vec::new(), BTreeMap::new());
        let pending = PendingPods::of(indexed);
        for budget in judge.budgets() {
            let Some(state) = indexed.budget_states.get(&budget.id.name) else { continue };
            let judged = judge.budget(budget);
            custom_owners
                .extend(judged.analysis.selection.custom().map(|pods| (pods.owner.id.clone(), pods.owner.live_pods())));
            let last = last.and_then(|last| last.budget(&budget.id.name)).filter(|last| last.state.uid == state.uid);
            budgets.push(self.budget(&judge, &judged, state, &pending, last));
        }
        budgets.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        let mut unprotected = Vec::new();
        for workload in judge.workloads() {
            let Some(judged) = judge.workload(workload) else { continue };
            let finding = self.finding(&judged, None, || judge.describe_workload(workload, &judged));
            unprotected.push(Unprotected { workload: workload.id.clone(), finding });
        }
        unprotected.sort_unstable_by(|one, other| one.workload.cmp(&other.workload));

        let (mut counts, mut fingerprint) = (BTreeMap::new(), 0);
        let of_budgets =
            budgets.iter().flat_map(|budget| budget.findings.iter().map(|own| (budget.state.uid.as_str(), own)));
        let all = of_budgets.chain(unprotected.iter().map(|own| (own.workload.name.as_str(), &own.finding)));
        for (subject, StandingFinding { rule, severity, standing, message, .. }) in
            all.filter(|(_, own)| own.standing != Standing::Exempt)
        {
            *counts.entry(FindingKind { rule: *rule, severity: *severity }).or_default() += 1;
            fingerprint = stable_hash((fingerprint, subject, rule, severity, standing, message));
        }
        unprotected.retain(|own| !own.finding.message.is_empty());
        unprotected.shrink_to_fit();
        let overdue = budgets.iter().filter_map(|budget| Some(budget.held?.since + LONGEST_SPENT_SECONDS));
        let next_changes = overdue.filter(|&at| at > self.now.as_second()).chain(end_of(linter.today));
        Judgement {
            inputs: Inputs::of(indexed),
            valid_until: next_changes.min().unwrap_or(i64::MAX),
            mode_by_label: indexed.mode,
            is_published: !is_exempt && !self.is_left_out && indexed.mode.unwrap_or(self.settings.mode) != Mode::Off,
            budgets,
            unprotected,
            counts,
            fingerprint,
            custom_owners,
        }
    }

    fn budget(
        &self,
        judge: &Judge,
        judged: &judge::JudgedBudget,
        state: &Arc<BudgetState>,
        pending: &PendingPods,
        last: Option<&JudgedBudget>,
    ) -> JudgedBudget {
        let (budget, selection, now) = (judged.analysis.budget, &judged.analysis.selection, self.now.as_second());
        let mut findings: Vec<_> =
            judged.findings.iter().map(|own| self.finding(own, last, || judge.describe(judged, own))).collect();
        let counts = &judged.analysis.counts;
        let leaves_no_room = budget.threshold.is_zero() || counts.is_uncountable || counts.shortage.is_some();
        let has_pods_to_evict = selection.running().any(SelectedPods::stops_a_drain);
        let shares_pods =
            judged.analysis.overlaps.iter().any(|own| own.kind.workload().is_some() && !own.kind.is_harmless());
        let is_sound = !shares_pods && (!leaves_no_room || !has_pods_to_evict);

        let lets_all_go =
            |spent: &Spent| spent.current_healthy == 0 && budget.unhealthy_policy == Some(UnhealthyPolicy::AlwaysAllow);
        let spent = state.spent.filter(|spent| is_sound && has_pods_to_evict && !lets_all_go(spent));
        let holds_a_pod = |spent: &Spent| spent.current_healthy > 0 || !pending.are_all_of(&judged.analysis);
        let held = spent.filter(holds_a_pod).and_then(|spent| {
            let problem = hold::in_words(&budget.id.name, spent);
            let finding = judge.outside_finding(Rule::BlockedNow, &budget.id, Some(budget), problem)?;
            let since = hold::held_since(state.disallows_since?, &judged.analysis, last, now);
            let held = Held { since, severity: finding.severity, standing: Standing::of(&finding.standing) };
            if now - held.since >= LONGEST_SPENT_SECONDS {
                let (rule, severity, message) =
                    (finding.rule, finding.severity, self.words(finding.severity, || finding));
                findings.push(StandingFinding { rule, severity, standing: held.standing, since: held.since, message });
            }
            Some(held)
        });
        let is_waived = findings.iter().any(|finding| finding.standing == Standing::Waived);
        JudgedBudget {
            name: budget.id.name.clone(),
            state: state.clone(),
            findings: findings.into(),
            held,
            waiver_ends: is_waived.then(|| end_of(last_day_of_waiver(&budget.annotations).ok()??)).flatten(),
            is_unsure: selection.custom().any(|pods| pods.owner.role == Role::Unknown),
            has_room: is_sound && spent.is_none(),
        }
    }

    fn finding(
        &self,
        judged: &judge::Judged,
        last: Option<&JudgedBudget>,
        describe: impl FnOnce() -> Finding,
    ) -> StandingFinding {
        let (rule, severity, standing) = (judged.rule, judged.severity, Standing::of(&judged.standing));
        let before =
            last.and_then(|last| last.findings.iter().find(|old| old.rule == rule && old.severity == severity));
        let since = before.map_or(self.now.as_second(), |before| before.since);
        StandingFinding { rule, severity, standing, since, message: self.words(severity, describe) }
    }

    fn words(&self, severity: Severity, describe: impl FnOnce() -> Finding) -> Box<str> {
        if self.least_worded.is_none_or(|least| severity < least) {
            return Box::default();
        }
        let finding = describe();
        let advice = match (&finding.standing.excuse, &finding.standing.operator) {
            (Some(Excuse::Waived(reason)), _) => format!("{} It is waived: {reason}", finding.problem),
            // It would write any other budget back.
            (_, Some(operator)) => {
                format!("{} It is managed by {operator}, which may block evictions on purpose.", finding.problem)
            }
            _ => finding.message(),
        };
        let message = printable(&format!("{}: {advice}", finding.rule)).into_owned();
        message[..message.floor_char_boundary(LONGEST_MESSAGE)].into()
    }
}
