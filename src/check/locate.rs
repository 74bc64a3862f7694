//! Which fields of which files a finding points at.

use super::sets::ManifestSet;
use crate::{
    lint::{Finding, Rule, count},
    manifest::Definition,
    model::{Object, Size},
    report::{Entry, LabelledPlace},
};

const MOST_PLACES: usize = 4;

fn is_about_labels(rule: Rule) -> bool {
    matches!(rule, Rule::OverlappingBudgets | Rule::SelectsNothing | Rule::MixedWorkloads)
}

/// `subject` is the definition of the finding's own object, where a file has one.
pub fn entry(namespace: &str, finding: Finding, subject: Option<&Definition>, set: &ManifestSet) -> Entry {
    let rule = finding.rule;
    let at = subject.map(|subject| match rule {
        Rule::MissingUnhealthyPolicy => subject.place(&subject.fields.spec),
        _ if is_about_labels(rule) || rule == Rule::PartialSelection => subject.place(&subject.fields.labels),
        _ => subject.place(&subject.fields.count),
    });
    let others = finding.related.iter().filter_map(|id| set.definition(id)).take(MOST_PLACES);
    let also = others.map(|other| second_place(rule, other)).collect();
    Entry { at, also, ..Entry::new(namespace, finding) }
}

fn second_place(rule: Rule, other: &Definition) -> LabelledPlace {
    let (id, fields) = (&other.id, &other.fields);
    let by_default = if fields.count.is_none() { " by default" } else { "" };
    let (field, label) = match other.object() {
        Some(Object::Budget(_)) => (&fields.labels, format!("the selector of {}", id.name)),
        Some(Object::Autoscaler(autoscaler)) if autoscaler.pause.is_some() => {
            (&fields.count, format!("{id} is paused"))
        }
        Some(Object::Autoscaler(autoscaler)) => {
            (&fields.count, format!("{id} goes down to {}{by_default}", count(autoscaler.floor, "pod")))
        }
        Some(Object::Workload(workload))
            if !is_about_labels(rule)
                && let Size::Replicas(replicas) = workload.size =>
        {
            (&fields.count, format!("{id} has {}{by_default}", count(replicas, "replica")))
        }
        _ => (&fields.labels, format!("the pod labels of {id}")),
    };
    LabelledPlace { place: other.place(field), label }
}
