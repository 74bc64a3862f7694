//! What stands in a drain's way, in words.

use serde::Serialize;

/// In the order in which they are reported: first what no waiting will mend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Overlap,
    NoRoom,
    SyncFailed,
    EvictionDenied,
    NeedsForce,
    DoNotDisrupt,
    NotSafeToEvict,
    NoOtherNode,
    NotReplaced,
    Spent,
    Unready,
    NodeLost,
    Terminating,

    Operator,
    NodeAutoscaler,
    Finalizer,
    OtherScheduler,
    ResourceClaims,
    Volumes,
    NamespaceLabels,
    NewTemplate,
    RefusedPods,
    Recovery,
    NotObserved,
    Preemption,
    Packing,

    Returns,
    NotManaged,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Cause {
    pub reason: Reason,
    pub message: String,
    /// Empty where nothing is known to help.
    pub fix: String,
    /// Carries out the fix, or the first of its choices that has one.
    pub command: Option<String>,
}

impl Cause {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), fix: String::new(), command: None }
    }

    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    pub fn with_command(self, command: String) -> Self {
        Self { command: Some(command), ..self }
    }

    pub fn blocks(self) -> Objection {
        Objection { weight: Weight::Blocks, cause: self }
    }

    pub fn may_block(self) -> Objection {
        Objection { weight: Weight::MayBlock, cause: self }
    }

    pub fn warns(self) -> Objection {
        Objection { weight: Weight::Warns, cause: self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    Blocks,
    MayBlock,
    Warns,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Objection {
    pub weight: Weight,
    pub cause: Cause,
}
