use super::Doc;
use crate::{
    lint::Severity,
    model::{Budget, Id, Kind, Labels, Role, Selector, Threshold, UnhealthyPolicy, Unit, View, Workload},
};

pub const DOC: Doc = Doc {
    severity: Severity::Note,
    summary: "a workload of two or more replicas has no budget",
    why: "Nothing stops a drain from evicting all of its pods at once.",
    example: "kind: Deployment\nspec:\n  replicas: 3\n# and no budget selects its pods",
    check: None,
};

pub(in crate::lint) fn fires(view: &View, workload: &Workload) -> bool {
    let is_exposed = |unit: Unit| {
        unit.role == Role::Scaled && unit.size >= Some(2) && unit.template.is_some() && view.budgets_taking(&unit).next().is_none()
    };
    workload.parent().is_none() && Unit::of(view, &workload.id).is_some_and(is_exposed)
}

/// The problem, and a budget that would suit.
pub(in crate::lint) fn diagnose(view: &View, workload: &Workload) -> Option<(String, Budget)> {
    let unit = Unit::of(view, &workload.id)?;
    let replicas = unit.size?;
    let budget = Budget {
        id: Id::new(Kind::Budget, &workload.id.name),
        selector: Some(Selector::lasting(unit.template?)),
        threshold: Threshold::ONE_AT_A_TIME,
        unhealthy_policy: Some(UnhealthyPolicy::AlwaysAllow),
        labels: Labels::default(),
        annotations: Labels::default(),
        owner: None,
        marks: workload.marks,
    };
    Some((format!("{} has no budget, so a drain may evict all {replicas} of its replicas at once.", workload.id), budget))
}
