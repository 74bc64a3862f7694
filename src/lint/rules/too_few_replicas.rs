use super::{Check, Doc, shortage};
use crate::{lint::Severity, model::Shortage};

pub const DOC: Doc = Doc {
    severity: Severity::Error,
    summary: "`minAvailable`, as a number or percentage, leaves no eviction at the summed replica count",
    why: "A pod may go only while more pods are healthy than the budget requires. If it requires them all, \
          a drain retries without end. The replicas of every selected workload add up, and a percentage rounds up. \
          Job pods do not count towards the others' room, since they finish.",
    example: "# The Deployment has 4 replicas, and 80% of 4 rounds up to 4.\nspec:\n  minAvailable: 80%",
    check: Some(Check {
        fires: |analysis| shortage::fires(analysis, Shortage::Replicas),
        diagnose: shortage::diagnose,
    }),
};
