use super::{Check, Doc, shortage};
use crate::{lint::Severity, model::Shortage};

pub const DOC: Doc = Doc {
    severity: Severity::Error,
    summary: "`minAvailable` leaves no eviction at the minimum of an HPA or a KEDA ScaledObject",
    why: "Scaling down never consults a budget, so the workload reaches its minimum in the quiet hours when nodes \
          are upgraded. `minReplicas` defaults to 1, and a workload that KEDA scales to zero runs one pod on the way. \
          A paused ScaledObject holds its workload at `paused-replicas`, or else where it is.",
    example: "# The Deployment has 5 replicas today, and its HPA has minReplicas: 2.\nspec:\n  minAvailable: 2",
    check: Some(Check {
        fires: |analysis| shortage::fires(analysis, Shortage::AutoscalerFloor),
        diagnose: shortage::diagnose,
    }),
};
