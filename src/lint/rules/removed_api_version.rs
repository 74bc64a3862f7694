use super::Doc;
use crate::lint::Severity;

pub const DOC: Doc = Doc {
    severity: Severity::Error,
    summary: "the budget is `policy/v1beta1` (files only)",
    why: "Kubernetes 1.25 removed that version. The other rules still run, as on `policy/v1`, \
          where an empty selector takes every pod instead of none. \
          A chart may fall back to the old version when `helm template` is not given `--api-versions`.",
    example: "apiVersion: policy/v1beta1\nkind: PodDisruptionBudget",
    check: None,
};

pub fn problem(name: &str) -> String {
    format!("{name} uses policy/v1beta1, which Kubernetes 1.25 removed. Use apiVersion: policy/v1.")
}
