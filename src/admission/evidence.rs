//! Whether an error is new, and whether what it rests on is about to change.

use super::writer::Writer;
use crate::{
    lint::{Linter, Rule, Severity},
    model::{Id, Meeting, Rival, Scene, Share},
};

/// How long after its creation a workload without `replicas` may still be waiting for its autoscaler.
const AUTOSCALER_WAIT_SECONDS: i64 = 300;

/// Whether the write brings the error about, rather than finding it there or easing it.
pub fn is_introduced(linter: &Linter, rule: Rule, before: Option<&Scene>, after: &Scene) -> bool {
    let Some(before) = before else { return true };
    if rule == Rule::OverlappingBudgets {
        return new_rivals(Some(before), after).next().is_some();
    }
    let fired = linter.fired(before, Severity::Error);
    // One shortage may turn into another on the way to a fix, but never into a zero budget.
    let was_wrong = fired
        .iter()
        .any(|&(was, _)| was == rule || (rule.means_no_room() && rule != Rule::ZeroBudget && was.means_no_room()));
    let was_held = |share: &Share| before.running().any(|held| held.unit.id == share.unit.id);
    let moved = before.budget.selector != after.budget.selector || before.running().next().is_none();
    !was_wrong || (rule.means_no_room() && moved && !after.running().all(was_held))
}

fn new_rivals<'a>(before: Option<&'a Scene>, after: &'a Scene) -> impl Iterator<Item = &'a Rival<'a>> {
    let is_new = move |rival: &&Rival| match before.and_then(|before| before.meeting(rival.budget)) {
        None => true,
        // The first pods of two budgets that were bound to meet.
        Some(Meeting::Inside | Meeting::Around) => {
            matches!(rival.meeting, Meeting::Pods { .. })
                && before.is_some_and(|before| before.budget.selector == after.budget.selector)
        }
        Some(meeting) => meeting.is_harmless(),
    };
    after.rivals.iter().filter(move |rival| !rival.meeting.is_harmless()).filter(is_new)
}

/// Whether the error would stand whatever else the release that is being applied goes on to change.
pub fn outlasts_the_release(writer: Writer, rule: Rule, before: Option<&Scene>, after: &Scene) -> bool {
    let budget = after.budget;
    let may_change = |id: &Id| after.view.get(id).is_some_and(|other| writer.may_change(budget, other));
    let is_settled =
        |share: &Share| !may_change(share.unit.id) && !share.unit.autoscaler.is_some_and(|found| may_change(&found.id));
    match rule {
        Rule::OverlappingBudgets => {
            new_rivals(before, after).filter(|rival| !may_change(&rival.budget.id)).any(|rival| {
                let pair = budget.selector.as_ref().zip(rival.budget.selector.as_ref());
                let nested = pair.is_some_and(|(own, theirs)| own.lies_inside(theirs) || theirs.lies_inside(own));
                nested || !matches!(rival.meeting, Meeting::Pods { of, .. } if may_change(of))
            })
        }
        Rule::SelectsNothing => !matches!(writer, Writer::ReleaseTool | Writer::Argo) || budget.selector.is_none(),
        _ => stands_alone(rule) || after.shares.iter().all(is_settled),
    }
}

/// Whether the budget's own spec is enough for the rule to fire. Other objects can at most soften it.
pub fn stands_alone(rule: Rule) -> bool {
    matches!(rule, Rule::ZeroBudget | Rule::MissingUnhealthyPolicy)
}

/// A just-created workload whose single replica is only the default, so that an autoscaler may follow.
pub fn awaiting_autoscaler<'a>(rule: Rule, scene: &Scene<'a>, now: i64) -> Option<&'a Id> {
    let is_new = |share: &&Share| {
        let since = share.unit.workload.and_then(|workload| workload.replicas_defaulted_at);
        share.unit.autoscaler.is_none()
            && since.is_some_and(|since| now.saturating_sub(since) < AUTOSCALER_WAIT_SECONDS)
    };
    let counts_replicas = matches!(rule, Rule::TooFewReplicas | Rule::AutoscalerFloor);
    scene.counted().filter(|_| counts_replicas).find(is_new).map(|share| share.unit.id)
}
