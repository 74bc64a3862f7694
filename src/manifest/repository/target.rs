//! One thing to render and to judge alone.

use std::path::Path;

use super::{chart::ChartRender, kustomization::Build};
use crate::{
    lint::list,
    manifest::{Place, shown},
};

#[derive(Clone)]
pub enum Recipe {
    Kustomize(Build),
    Helm(ChartRender),
}

#[derive(Clone)]
pub struct Target {
    pub recipe: Recipe,
    /// A budget that its sources show, and that goes unchecked if it does not render.
    pub budget_in_sight: Option<Place>,
}

impl From<Build> for Target {
    fn from(build: Build) -> Self {
        Self { recipe: Recipe::Kustomize(build), budget_in_sight: None }
    }
}

impl Target {
    pub fn folder(&self) -> &Path {
        match &self.recipe {
            Recipe::Kustomize(build) => &build.folder,
            Recipe::Helm(chart) => &chart.folder,
        }
    }

    /// Its folder, and then its values files.
    pub fn paths(&self) -> Vec<&Path> {
        match &self.recipe {
            Recipe::Kustomize(build) => vec![&build.folder],
            Recipe::Helm(chart) => [&chart.folder].into_iter().chain(&chart.values).map(AsRef::as_ref).collect(),
        }
    }

    /// `overlays/prod`, or `charts/web with values-prod.yaml`.
    pub fn name(&self) -> String {
        match &self.recipe {
            Recipe::Kustomize(build) => shown(&build.folder),
            Recipe::Helm(ChartRender { folder, values, release, .. }) => {
                let values = list(values.iter().map(|file| shown(file.strip_prefix(folder).unwrap_or(file))));
                let with = if values.is_empty() { "" } else { " with " };
                let release = release.as_ref().map(|name| format!(" as {name}")).unwrap_or_default();
                format!("{}{release}{with}{values}", shown(folder))
            }
        }
    }

    /// The namespace of its objects that name none, where the config gives one.
    pub fn namespace(&self) -> Option<&str> {
        if let Recipe::Helm(chart) = &self.recipe { chart.namespace.as_deref() } else { None }
    }

    pub fn build(&self) -> Option<&Build> {
        if let Recipe::Kustomize(build) = &self.recipe { Some(build) } else { None }
    }
}
