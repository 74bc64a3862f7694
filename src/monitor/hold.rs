//! Whether a sound budget that allows no disruption really holds a pod, and since when.

use foldhash::HashMap;

use super::JudgedBudget;
use crate::{
    cluster::Indexed,
    lint::{BudgetAnalysis, count},
    model::{Phase, PodGroup, PodGroupKey, Spent, well_known::BY_ORDINAL},
};

/// How many of each group's pods are Pending.
pub struct PendingPods<'a>(HashMap<&'a PodGroupKey, u32>);

impl<'a> PendingPods<'a> {
    pub fn of(indexed: &'a Indexed) -> Self {
        let mut counts = HashMap::default();
        for group in indexed.pending_pods.iter().filter_map(|name| indexed.contents.group_of(name, Phase::Active)) {
            *counts.entry(&group.key).or_default() += 1;
        }
        Self(counts)
    }

    /// Such pods go without asking their budget.
    pub fn are_all_of(&self, analysis: &BudgetAnalysis) -> bool {
        evicted_in_a_drain(analysis).all(|group| self.0.get(&group.key) == Some(&group.count))
    }
}

fn evicted_in_a_drain<'a>(analysis: &'a BudgetAnalysis) -> impl Iterator<Item = &'a PodGroup> {
    let is_selected = |group: &&PodGroup| {
        let requirements = analysis.budget.selector.iter().flat_map(|selector| selector.requirements());
        // A group lacks the labels that tell a StatefulSet's pods apart.
        let mut on_its_labels = requirements.filter(|own| !BY_ORDINAL.contains(&own.key.as_str()));
        group.key.phase == Phase::Active && on_its_labels.all(|own| own.accepts(group.key.labels.get(&own.key)))
    };
    let live = analysis.selection.running().filter(|pods| pods.stops_a_drain()).flat_map(|pods| &pods.owner.live);
    live.map(|live| live.group).filter(is_selected)
}

/// The status alone would also count the time in which the budget had no pod, or no room by its own numbers.
pub fn held_since(disallows_since: i64, analysis: &BudgetAnalysis, last: Option<&JudgedBudget>, now: i64) -> i64 {
    match last {
        Some(last) if last.state.disallows_since == Some(disallows_since) => last.held.map_or(now, |held| held.since),
        Some(_) => disallows_since,
        // This replica has not seen it begin, and the newest pod may be the one that is awaited.
        None => evicted_in_a_drain(analysis).map(|group| group.last_created).fold(disallows_since, i64::max),
    }
}

pub fn in_words(budget: &str, Spent { current_healthy, desired_healthy, expected_pods }: Spent) -> String {
    let (counts, other_way) = match current_healthy {
        0 => ("none of its pods is healthy, and it holds the unready ones too".into(), ALWAYS_ALLOW),
        _ => {
            let healthy = count(current_healthy, "healthy pod");
            (format!("it has {healthy} of {expected_pods}, and must keep {desired_healthy}"), "")
        }
    };
    format!(
        "{budget} has allowed no disruption for over ten minutes: {counts}. Bring its pods back to health{other_way}; \
         `drainguard audit` names them."
    )
}

const ALWAYS_ALLOW: &str = ", or set unhealthyPodEvictionPolicy: AlwaysAllow";
