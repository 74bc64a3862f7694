//! What the API server sends to the webhook, and what it keeps from it.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;

use crate::model::Text;

#[derive(Clone, Debug)]
pub struct Coverage {
    pub excluded_namespaces: Vec<Text>,
    pub judges_helm_releases: bool,
}

/// That of the chart's default values, as far as it does not depend on where the chart is installed.
impl Default for Coverage {
    fn default() -> Self {
        Self { excluded_namespaces: vec!["kube-system".into()], judges_helm_releases: true }
    }
}

impl Coverage {
    /// What either of two installed webhooks covers.
    pub(super) fn or(mut self, other: Self) -> Self {
        self.excluded_namespaces.retain(|name| other.excluded_namespaces.contains(name));
        Self { judges_helm_releases: self.judges_helm_releases || other.judges_helm_releases, ..self }
    }

    /// `None` unless the configuration is drainguard's.
    pub(super) fn of(configuration: &ValidatingWebhookConfiguration) -> Option<Self> {
        let named = |name: &str| configuration.webhooks.iter().flatten().find(|webhook| webhook.name == name);
        let selector = named("budgets.admission.drainguard")?.namespace_selector.as_ref();
        let expressions = selector.and_then(|selector| selector.match_expressions.as_ref()).into_iter().flatten();
        let by_name =
            expressions.filter(|found| found.key == "kubernetes.io/metadata.name" && found.operator == "NotIn");
        Some(Self {
            excluded_namespaces: by_name.flat_map(|found| found.values.iter().flatten()).map(Text::new).collect(),
            judges_helm_releases: named("releases.admission.drainguard").is_some(),
        })
    }
}
