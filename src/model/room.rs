//! The disruption controller's sums for one budget, with every pod healthy.

use super::{Role, Share, Threshold};

/// Why a budget that is not a zero budget allows no eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    Replicas,
    AutoscalerFloor,
    PartialSelection,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Room {
    /// The selected pods that can be counted on.
    pub healthy: u64,
    /// The sum of the full replica counts of their owners.
    pub scale: u64,
    pub required: u64,
    /// `None` where there is no pod, or where some pods cannot be counted from here.
    pub allowed: Option<u64>,
    /// Whether the budget needs a scale that its pods lack, so that the controller allows nothing.
    pub uncountable: bool,
    pub shortage: Option<Shortage>,
    /// Whether `healthy` includes Job pods.
    pub counts_jobs: bool,
}

impl Room {
    pub(super) fn of(threshold: Threshold, shares: &[Share]) -> Self {
        let running = || shares.iter().filter(|share| share.take.pods > 0);
        let pods_of = |wanted: fn(Role) -> bool| -> u64 {
            running().filter(|share| wanted(share.unit.role)).map(|share| u64::from(share.take.pods)).sum()
        };
        let scaled = || running().filter(|share| share.unit.role == Role::Scaled);
        let scale: u64 = scaled().filter_map(|share| share.unit.size).map(u64::from).sum();
        let required = threshold.required(scale);
        let mut room = Self { healthy: pods_of(|role| role != Role::Batch), scale, required, ..Self::default() };
        if running().next().is_none() || threshold == Threshold::Neither {
            return room;
        }

        let unread = running().any(|share| share.unit.role == Role::Unknown);
        if threshold.needs_scale() {
            let lacking = || shares.iter().filter(|share| Self::lacks_scale(share));
            room.uncountable = lacking().next().is_some() || (scale == 0 && !unread);
            // A hook comes and goes, so the sums still tell what holds without it.
            if scale == 0 || lacking().any(|share| !share.unit.is_hook()) {
                return room;
            }
        } else if pods_of(|role| !matches!(role, Role::Batch | Role::Daemon)) == 0 {
            // Job pods cannot be counted on to make room for others, but they can be held themselves.
            let with_jobs = pods_of(|_| true);
            if with_jobs > room.healthy && (room.healthy == 0 || with_jobs <= required) {
                (room.healthy, room.counts_jobs) = (with_jobs, true);
            }
        }
        if unread || running().any(|share| !share.take.counted) {
            return room;
        }

        room.allowed = Some(room.healthy.saturating_sub(required));
        if room.healthy <= required && !threshold.is_zero() {
            let left_out = scale - pods_of(|role| role == Role::Scaled);
            room.shortage = Some(if threshold.needs_scale() && room.healthy + left_out > required {
                Shortage::PartialSelection
            } else if scaled().any(|share| share.unit.autoscaler.is_some()) {
                Shortage::AutoscalerFloor
            } else {
                Shortage::Replicas
            });
        }
        room
    }

    /// The evictions that it allows, unless they are all of its pods.
    pub fn allowed_of_some(&self) -> Option<u64> {
        self.allowed.filter(|&allowed| allowed < self.healthy && !self.uncountable)
    }

    /// Even a finished pod makes the controller ask its owner for a scale.
    pub(super) fn lacks_scale(share: &Share) -> bool {
        matches!(share.unit.role, Role::Batch | Role::Daemon | Role::Unscaled)
            && (share.take.pods > 0 || share.take.present)
    }
}
