//! The admission policy: from plain facts about a finding and its writer to deny, warn or silence.

use super::{Age, WriterKind};
use crate::lint::{Mode, Severity};

#[derive(Clone, Copy, Debug)]
pub struct Facts {
    pub mode: Mode,
    pub writer: WriterKind,
    pub target: Target,
    pub severity: Severity,
    pub age: Age,
    pub evidence: Evidence,
    /// Waived or exempt.
    pub is_excused: bool,
    pub is_operators_budget: bool,
}

/// What is written, as seen from the object that has the finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The budget is created or gets another spec, or a whole release holds the object.
    Itself,
    /// The budget keeps its spec, or is being deleted.
    ItsMetadata,
    /// A workload, its scale or its autoscaler, written alone or in a release that does not hold the budget.
    OtherObject,
}

/// What the finding rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The budget's own spec, whatever else there is.
    SpecOnly,
    /// Objects that this writer is not about to change.
    Settled,
    /// An object that this writer may change next.
    WriterMayChange,
    /// A workload that a controller builds from a custom resource, which this writer may change.
    ControllerMayChange,
    /// A workload that leaves `replicas` to an autoscaler, which may be yet to come.
    AwaitsAutoscaler,
    /// Pods whose controller is yet to come back.
    AwaitsAdoption,
    /// Workloads that are scaled to zero, so that no eviction can be refused.
    NoPods,
    /// The absence of something that is all but sure to follow.
    SureToFollow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Deny,
    Warn,
    Silence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    ModeIsOff,
    Excused,
    SaidAtTheRecord,
    NotAnError,
    AlreadyThere,
    NobodyCanAct,
    /// A denial would stop a release halfway.
    ReleaseHasBegun,
    NotTheBudgetsSpec,
    ModeOnlyWarns,
    Evidence(Evidence),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    pub action: Action,
    pub reason: Reason,
}

pub fn decide(facts: Facts) -> Decision {
    if let Some(reason) = reason_for_silence(facts) {
        return Decision { action: Action::Silence, reason };
    }
    if let Some(reason) = reason_to_only_warn(facts) {
        return Decision { action: Action::Warn, reason };
    }
    Decision { action: Action::Deny, reason: Reason::Evidence(facts.evidence) }
}

fn reason_for_silence(facts: Facts) -> Option<Reason> {
    let is_old_news = facts.target == Target::OtherObject && facts.age == Age::AlreadyThere;
    match facts {
        Facts { mode: Mode::Off, .. } => Some(Reason::ModeIsOff),
        Facts { is_excused: true, .. } => Some(Reason::Excused),
        Facts { writer: WriterKind::HelmAfterItsRecord, .. } => Some(Reason::SaidAtTheRecord),
        Facts { evidence: Evidence::SureToFollow, .. } => Some(Reason::Evidence(facts.evidence)),
        Facts { severity: Severity::Note, .. } => Some(Reason::NotAnError),
        Facts { severity: Severity::Warning, .. } if is_old_news => Some(Reason::AlreadyThere),
        _ => None,
    }
}

fn reason_to_only_warn(facts: Facts) -> Option<Reason> {
    use Evidence::{AwaitsAdoption, AwaitsAutoscaler, ControllerMayChange, NoPods, WriterMayChange};
    use WriterKind::{Controller, HelmRollback, HelmWithoutRecord, Restore};
    let is_strict = facts.mode == Mode::Strict;
    match facts {
        Facts { severity: Severity::Note | Severity::Warning, .. } => Some(Reason::NotAnError),
        Facts { age: Age::AlreadyThere, .. } => Some(Reason::AlreadyThere),
        Facts { writer: HelmRollback | Restore | Controller, .. } => Some(Reason::NobodyCanAct),
        Facts { is_operators_budget: true, .. } => Some(Reason::NobodyCanAct),
        Facts { writer: HelmWithoutRecord, .. } => Some(Reason::ReleaseHasBegun),
        Facts { evidence: AwaitsAutoscaler | AwaitsAdoption | NoPods, .. } => Some(Reason::Evidence(facts.evidence)),
        Facts { target: Target::ItsMetadata, .. } => Some(Reason::NotTheBudgetsSpec),
        Facts { evidence: WriterMayChange | ControllerMayChange, .. } if !is_strict => {
            Some(Reason::Evidence(facts.evidence))
        }
        Facts { target: Target::OtherObject, .. } if !is_strict => Some(Reason::NotTheBudgetsSpec),
        Facts { mode: Mode::Warn, .. } => Some(Reason::ModeOnlyWarns),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use Action::*;
    use Evidence::*;
    use WriterKind::*;

    use super::*;

    /// A person brings an error into a budget.
    const USUAL: Facts = Facts {
        mode: Mode::Enforce,
        writer: Person,
        target: Target::Itself,
        severity: Severity::Error,
        age: Age::Introduced,
        evidence: Settled,
        is_excused: false,
        is_operators_budget: false,
    };

    fn by(writer: WriterKind, evidence: Evidence) -> Facts {
        Facts { writer, evidence, ..USUAL }
    }

    #[test]
    fn the_table() {
        let on_workload = |facts| Facts { target: Target::OtherObject, ..facts };
        let old = |facts| Facts { age: Age::AlreadyThere, ..facts };
        let warning = Facts { severity: Severity::Warning, ..USUAL };
        let on = Reason::Evidence;
        // The facts, the action under `enforce` with its reason, and the action under `strict`.
        let table = [
            (USUAL, Deny, on(Settled), Deny),
            (by(HelmRelease, Settled), Deny, on(Settled), Deny),
            (by(HelmRelease, ControllerMayChange), Warn, on(ControllerMayChange), Deny),
            (on_workload(by(HelmRelease, Settled)), Warn, Reason::NotTheBudgetsSpec, Deny),
            (old(by(HelmRelease, SpecOnly)), Warn, Reason::AlreadyThere, Warn),
            (by(HelmRollback, SpecOnly), Warn, Reason::NobodyCanAct, Warn),
            (by(HelmAfterItsRecord, SpecOnly), Silence, Reason::SaidAtTheRecord, Silence),
            (by(HelmWithoutRecord, SpecOnly), Warn, Reason::ReleaseHasBegun, Warn),
            (by(Program, SpecOnly), Deny, on(SpecOnly), Deny),
            (by(Program, Settled), Deny, on(Settled), Deny),
            (by(Program, WriterMayChange), Warn, on(WriterMayChange), Deny),
            (by(Program, ControllerMayChange), Warn, on(ControllerMayChange), Deny),
            (by(Restore, SpecOnly), Warn, Reason::NobodyCanAct, Warn),
            (on_workload(by(Controller, Settled)), Warn, Reason::NobodyCanAct, Warn),
            (Facts { is_operators_budget: true, ..USUAL }, Warn, Reason::NobodyCanAct, Warn),
            (by(Person, AwaitsAutoscaler), Warn, on(AwaitsAutoscaler), Warn),
            (by(Person, AwaitsAdoption), Warn, on(AwaitsAdoption), Warn),
            (by(Person, NoPods), Warn, on(NoPods), Warn),
            (by(Person, SureToFollow), Silence, on(SureToFollow), Silence),
            (old(USUAL), Warn, Reason::AlreadyThere, Warn),
            (on_workload(USUAL), Warn, Reason::NotTheBudgetsSpec, Deny),
            (on_workload(old(USUAL)), Warn, Reason::AlreadyThere, Warn),
            (Facts { target: Target::ItsMetadata, ..USUAL }, Warn, Reason::NotTheBudgetsSpec, Warn),
            (Facts { is_excused: true, ..USUAL }, Silence, Reason::Excused, Silence),
            (warning, Warn, Reason::NotAnError, Warn),
            (old(warning), Warn, Reason::NotAnError, Warn),
            (on_workload(warning), Warn, Reason::NotAnError, Warn),
            (on_workload(old(warning)), Silence, Reason::AlreadyThere, Silence),
            (Facts { severity: Severity::Note, ..USUAL }, Silence, Reason::NotAnError, Silence),
        ];
        for (facts, action, reason, under_strict) in table {
            let under = |mode| decide(Facts { mode, ..facts });
            assert_eq!(under(Mode::Enforce), Decision { action, reason }, "{facts:?}");
            assert_eq!(under(Mode::Strict).action, under_strict, "{facts:?}");
            assert_eq!(under(Mode::Warn).action, if action == Silence { Silence } else { Warn }, "{facts:?}");
            assert_eq!(under(Mode::Off).action, Silence, "{facts:?}");
        }
    }
}
