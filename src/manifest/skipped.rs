//! What a check did not look at, by reason.

use std::collections::BTreeMap;

use crate::lint::count;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Template,
    NotKubernetes,
    Patch,
    Placeholder,
    ReleaseElsewhere,
    KustomizationWithoutBudget,
    ChartWithoutBudget,
    UnlistedValues,
    UnbuiltKustomization,
    UnrenderedChart,
    KustomizationLeftOut,
    ChartLeftOut,
    HiddenFolder,
    Excluded,
}

impl Reason {
    fn words(self, number: usize) -> String {
        let (noun, rest) = match self {
            Self::Template => ("unrendered template", ""),
            Self::NotKubernetes => ("file", " without Kubernetes objects"),
            Self::Patch => ("workload", " without pod labels, as in a kustomize patch"),
            Self::Placeholder => ("object", " with a placeholder that has no value"),
            Self::ReleaseElsewhere => {
                ("release", " whose chart, source or patches only a HelmRelease, an Application or Flux has")
            }
            Self::KustomizationWithoutBudget => ("kustomization", " without a budget"),
            Self::ChartWithoutBudget => ("chart", " without a budget"),
            Self::UnlistedValues => ("values file", " that `check.charts` would have to list"),
            Self::UnbuiltKustomization => ("kustomization", " that could not be built"),
            Self::UnrenderedChart => ("chart", " that did not render"),
            Self::KustomizationLeftOut => ("kustomization", ", because of --no-render"),
            Self::ChartLeftOut => ("chart", ", because of --no-render"),
            Self::HiddenFolder => ("hidden folder", " with manifests, which must be named to be read"),
            Self::Excluded => ("path", " that the config leaves out"),
        };
        count(number, noun) + rest
    }
}

#[derive(Clone, Default)]
pub struct Skipped(BTreeMap<Reason, usize>);

impl Skipped {
    pub fn add(&mut self, reason: Reason, number: usize) {
        if number > 0 {
            *self.0.entry(reason).or_default() += number;
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|(&reason, &number)| self.add(reason, number));
    }

    pub fn has(&self, reason: Reason) -> bool {
        self.0.contains_key(&reason)
    }

    pub fn in_words(&self) -> Vec<String> {
        self.0.iter().map(|(reason, &number)| reason.words(number)).collect()
    }
}
