//! A PodDisruptionBudget and how many pods it requires.

use std::fmt;

use super::{Id, Labels, Origin, Selector};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Budget {
    pub id: Id,
    /// `None` selects no pod, while an empty selector takes them all.
    pub selector: Option<Selector>,
    pub threshold: Threshold,
    pub unhealthy_policy: Option<UnhealthyPolicy>,
    pub labels: Labels,
    /// The short ones and drainguard's own.
    pub annotations: Labels,
    pub owner: Option<Id>,
    pub origin: Origin,
}

impl Budget {
    /// Whether its selector takes all that the other's does, and more.
    pub fn is_wider_than(&self, other: &Self) -> bool {
        let selectors = self.selector.as_ref().zip(other.selector.as_ref());
        selectors.is_some_and(|(outer, inner)| inner.lies_inside(outer) && !outer.lies_inside(inner))
    }

    pub fn same_spec(&self, other: &Self) -> bool {
        self.selector == other.selector
            && self.threshold == other.threshold
            && self.unhealthy_policy == other.unhealthy_policy
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
pub enum UnhealthyPolicy {
    IfHealthyBudget,
    AlwaysAllow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Amount {
    Pods(u32),
    Percent(u32),
}

impl Amount {
    /// Percentages round up, for `maxUnavailable` too.
    pub fn of(self, scale: u64) -> u64 {
        match self {
            Self::Pods(pods) => pods.into(),
            Self::Percent(percent) => (scale * u64::from(percent)).div_ceil(100),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pods(pods) => write!(out, "{pods}"),
            Self::Percent(percent) => write!(out, "{percent}%"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Threshold {
    MinAvailable(Amount),
    MaxUnavailable(Amount),
    Neither,
}

impl Threshold {
    pub const ONE_AT_A_TIME: Self = Self::MaxUnavailable(Amount::Pods(1));

    /// The strictest integer `minAvailable` that lets one of `pods` go.
    pub fn all_but_one_of(pods: u64) -> Self {
        Self::MinAvailable(Amount::Pods(pods.saturating_sub(1).try_into().unwrap_or(u32::MAX)))
    }

    /// Only an integer `minAvailable` never asks the pods' owners for their scale.
    pub fn needs_scale(self) -> bool {
        !matches!(self, Self::MinAvailable(Amount::Pods(_)) | Self::Neither)
    }

    /// Whether it requires every replica, however many there are.
    pub fn is_zero(self) -> bool {
        use Amount::{Percent, Pods};
        matches!(self, Self::Neither | Self::MaxUnavailable(Pods(0) | Percent(0)) | Self::MinAvailable(Percent(100..)))
    }

    /// The pods that must stay healthy when their owners' replicas add up to `scale`.
    pub fn desired_healthy(self, scale: u64) -> u64 {
        match self {
            Self::MinAvailable(amount) => amount.of(scale),
            Self::MaxUnavailable(amount) => scale.saturating_sub(amount.of(scale)),
            Self::Neither => 0,
        }
    }

    pub fn field(self) -> Option<(&'static str, Amount)> {
        match self {
            Self::MinAvailable(amount) => Some(("minAvailable", amount)),
            Self::MaxUnavailable(amount) => Some(("maxUnavailable", amount)),
            Self::Neither => None,
        }
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field() {
            Some((name, amount)) => write!(out, "{name} {amount}"),
            None => out.write_str("neither minAvailable nor maxUnavailable"),
        }
    }
}
