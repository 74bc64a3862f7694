//! The disruption controller's sums for one budget, with every pod healthy.

use super::{Role, SelectedPods, Threshold};

/// The pods that a selector takes, summed by what matters to the controller.
#[derive(Clone, Copy, Debug, Default)]
pub struct PodTotals {
    pub all: u64,
    pub scaled: u64,
    pub batch: u64,
    pub daemon: u64,
    /// The sum of the full replica counts of the pods' owners.
    pub scale: u64,
    pub has_autoscaler: bool,
    pub has_unread_scale: bool,
    /// Whether some pods are known to exist, but not how many.
    pub has_uncounted_pods: bool,
    pub has_hook_without_scale: bool,
    pub has_lasting_owner_without_scale: bool,
}

impl PodTotals {
    pub fn of<'a>(selected: impl IntoIterator<Item = &'a SelectedPods<'a>>) -> Self {
        let mut totals = Self::default();
        selected.into_iter().for_each(|pods| totals.add(pods));
        totals
    }

    fn add(&mut self, selected: &SelectedPods) {
        let (owner, pods) = (&selected.owner, u64::from(selected.count()));
        self.has_hook_without_scale |= selected.lacks_scale() && owner.is_hook();
        self.has_lasting_owner_without_scale |= selected.lacks_scale() && !owner.is_hook();
        if pods == 0 {
            return;
        }
        self.all += pods;
        self.has_uncounted_pods |= !selected.matched.is_counted;
        match owner.role {
            Role::Scaled => {
                self.scaled += pods;
                self.scale += u64::from(owner.size.unwrap_or_default());
                self.has_autoscaler |= owner.autoscaler.is_some();
            }
            Role::Batch => self.batch += pods,
            Role::Daemon => self.daemon += pods,
            Role::Unknown => self.has_unread_scale = true,
            Role::Ownerless | Role::Unscaled => {}
        }
    }
}

/// Why a budget that is not a zero budget allows no eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    Replicas,
    AutoscalerFloor,
    PartialSelection,
}

/// Named as in a budget's status.
#[derive(Clone, Copy, Debug, Default)]
pub struct DisruptionCounts {
    /// The selected pods that can be counted on.
    pub current_healthy: u64,
    pub desired_healthy: u64,
    /// The sum of the full replica counts of the pods' owners.
    pub expected_pods: u64,
    /// `None` where there is no pod, or where some pods cannot be counted from here.
    pub disruptions_allowed: Option<u64>,
    /// Whether the budget needs a scale that its pods lack, so that the controller allows nothing.
    pub is_uncountable: bool,
    pub shortage: Option<Shortage>,
    /// Whether `current_healthy` includes Job pods.
    pub counts_jobs: bool,
}

impl DisruptionCounts {
    pub fn new(threshold: Threshold, pods: &PodTotals) -> Self {
        let mut counts = Self {
            current_healthy: pods.all - pods.batch,
            desired_healthy: threshold.desired_healthy(pods.scale),
            expected_pods: pods.scale,
            ..Self::default()
        };
        if pods.all == 0 || threshold == Threshold::Neither {
            return counts;
        }

        if threshold.needs_scale() {
            let has_no_scale_at_all = pods.scale == 0 && !pods.has_unread_scale;
            counts.is_uncountable =
                has_no_scale_at_all || pods.has_lasting_owner_without_scale || pods.has_hook_without_scale;
            // A hook comes and goes, so the sums still tell what holds without it.
            if pods.scale == 0 || pods.has_lasting_owner_without_scale {
                return counts;
            }
        } else if pods.batch > 0 && pods.all == pods.batch + pods.daemon {
            // Job pods cannot be counted on to make room for others, but they can be held themselves.
            counts.counts_jobs = pods.daemon == 0 || pods.all <= counts.desired_healthy;
            if counts.counts_jobs {
                counts.current_healthy = pods.all;
            }
        }
        if pods.has_unread_scale || pods.has_uncounted_pods {
            return counts;
        }

        counts.disruptions_allowed = Some(counts.current_healthy.saturating_sub(counts.desired_healthy));
        if counts.disruptions_allowed == Some(0) && !threshold.is_zero() {
            counts.shortage = Some(counts.cause_of_shortage(threshold, pods));
        }
        counts
    }

    fn cause_of_shortage(&self, threshold: Threshold, pods: &PodTotals) -> Shortage {
        let left_out = pods.scale.saturating_sub(pods.scaled);
        if threshold.needs_scale() && self.current_healthy + left_out > self.desired_healthy {
            Shortage::PartialSelection
        } else if pods.has_autoscaler {
            Shortage::AutoscalerFloor
        } else {
            Shortage::Replicas
        }
    }

    /// The disruptions that it allows, unless they are all of its pods.
    pub fn allowed_of_some(&self) -> Option<u64> {
        self.disruptions_allowed.filter(|&allowed| allowed < self.current_healthy && !self.is_uncountable)
    }
}
