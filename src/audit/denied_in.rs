//! What the webhook would answer if a stored budget were created today.

use crate::{
    cluster::Surveyed,
    judge::{Action, Age, Judged, JudgedBudget, Request, Writer, WriterKind, decide},
    lint::Mode,
};

/// The mildest mode that would refuse the budget, for each of its findings.
pub fn mildest_modes(cluster: &Surveyed, namespace: &str, budget: &JudgedBudget) -> Vec<Option<Mode>> {
    // A namespace's label overrides whatever mode is configured.
    let never_denies = matches!(cluster.modes.get(namespace), Some(Mode::Off | Mode::Warn))
        || cluster.coverage.excluded_namespaces.iter().any(|excluded| excluded == namespace);
    let mut writer = Writer::presumed(budget.analysis.budget);
    if writer.kind == WriterKind::HelmRelease && !cluster.coverage.judges_helm_releases {
        writer = Writer { origin: budget.analysis.budget.origin.clone(), ..Writer::new(WriterKind::Program) };
    }
    let created =
        JudgedBudget { analysis: budget.analysis.clone(), before: None, is_written: true, findings: Vec::new() };
    let mildest = |finding: &Judged| {
        let finding = Judged { age: Age::Introduced, ..finding.clone() };
        let denies = |&mode: &Mode| {
            let request = Request { mode, writer: &writer, is_dry_run: false, is_being_deleted: false };
            decide(request.facts(&created, &finding)).action == Action::Deny
        };
        [Mode::Enforce, Mode::Strict].into_iter().find(denies).filter(|_| !never_denies)
    };
    budget.findings.iter().map(mildest).collect()
}
