use super::{Diagnosis, Doc};
use crate::{
    lint::{Fix, Severity},
    model::{Budget, Id, Kind, Labels, Role, Selector, Threshold, UnhealthyPolicy, Workload, WorkloadPods},
    store::View,
};

pub const DOC: Doc = Doc {
    severity: Severity::Note,
    summary: "a workload of two or more replicas has no budget",
    why: "Nothing stops a drain from evicting all of its pods at once.",
    example: "kind: Deployment\nspec:\n  replicas: 3\n# and no budget selects its pods",
    check: None,
};

pub(in crate::lint) fn fires(view: &View, workload: &Workload) -> bool {
    let is_exposed = |pods: WorkloadPods| {
        pods.role == Role::Scaled && pods.size >= Some(2) && pods.template.is_some() && !view.has_budget(&pods)
    };
    workload.parent().is_none() && view.workload_pods(&workload.id).is_some_and(is_exposed)
}

pub(in crate::lint) fn diagnose(view: &View, namespace: &str, workload: &Workload) -> Diagnosis {
    let Some(WorkloadPods { id, size: Some(replicas), template: Some(template), .. }) =
        view.workload_pods(&workload.id)
    else {
        return Diagnosis::default();
    };
    let budget = Budget {
        id: Id::new(Kind::Budget, &id.name),
        selector: Some(Selector::lasting(template)),
        threshold: Threshold::ONE_AT_A_TIME,
        unhealthy_policy: Some(UnhealthyPolicy::AlwaysAllow),
        labels: Labels::default(),
        annotations: Labels::default(),
        owner: None,
        origin: Default::default(),
    };
    Diagnosis {
        problem: format!("{id} has no budget, so a drain may evict all {replicas} of its replicas at once."),
        related: Vec::new(),
        options: vec![vec![Fix::Add { budget: budget.into(), namespace: Some(namespace.into()) }]],
    }
}
