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

/// What the write is to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// It creates the budget that has the finding, or changes its spec.
    BudgetSpec,
    /// It leaves that spec alone, or the budget is being deleted.
    BudgetMetadata,
    /// A workload, its scale or its autoscaler.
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
    /// A workload that leaves `replicas` to an autoscaler, which is yet to come.
    AwaitsAutoscaler,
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
    NotAnError,
    AlreadyThere,
    ModeOnlyWarns,
    NobodyCanAct,
    NotTheBudgetsSpec,
    Evidence(Evidence),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    pub action: Action,
    pub reason: Reason,
}

pub fn decide(facts: Facts) -> Decision {
    let Facts { mode, writer, target, severity, age, evidence, .. } = facts;
    let silence = |reason| Decision { action: Action::Silence, reason };
    let warn = |reason| Decision { action: Action::Warn, reason };
    let deny = |reason| Decision { action: Action::Deny, reason };

    if mode == Mode::Off {
        return silence(Reason::ModeIsOff);
    }
    if facts.is_excused {
        return silence(Reason::Excused);
    }
    if evidence == Evidence::SureToFollow {
        return silence(Reason::Evidence(evidence));
    }
    match severity {
        Severity::Note => return silence(Reason::NotAnError),
        Severity::Warning if target == Target::OtherObject && age == Age::AlreadyThere => {
            return silence(Reason::AlreadyThere);
        }
        Severity::Warning => return warn(Reason::NotAnError),
        Severity::Error => {}
    }

    if evidence == Evidence::AwaitsAutoscaler {
        return warn(Reason::Evidence(evidence));
    }
    if age == Age::AlreadyThere {
        return warn(Reason::AlreadyThere);
    }
    if facts.is_operators_budget || writer == WriterKind::Controller {
        return warn(Reason::NobodyCanAct);
    }
    match (mode, target) {
        (Mode::Off | Mode::Warn, _) => warn(Reason::ModeOnlyWarns),
        (_, Target::BudgetMetadata) | (Mode::Enforce, Target::OtherObject) => warn(Reason::NotTheBudgetsSpec),
        (Mode::Enforce, Target::BudgetSpec) if evidence == Evidence::WriterMayChange => {
            warn(Reason::Evidence(evidence))
        }
        (Mode::Enforce | Mode::Strict, _) => deny(Reason::Evidence(evidence)),
    }
}
