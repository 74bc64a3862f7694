//! Sorts what some paths hold into plain files, kustomizations and charts, and picks what to render.

mod charts;
mod kustomizations;

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::{
    chart::CHART_FILE,
    kustomization::{self, Build, Kustomizations},
    target::Target,
    walk::{Hidden, Input, walk},
};
use crate::manifest::{CheckConfig, Reason, ReleaseElsewhere, Remark, Skipped, folder_of, identity};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rendering {
    Nothing,
    WhatMayHoldABudget,
    /// Where it matters that a workload lacks a budget, or that it touches one in the cluster.
    Everything,
}

#[derive(Default)]
pub struct Layout {
    pub plain: Vec<Input>,
    pub targets: Vec<Target>,
    /// Those in the kustomizations' sources.
    pub releases: Vec<ReleaseElsewhere>,
    pub problems: Vec<Remark>,
    pub skipped: Skipped,
    pub has_kustomization_or_chart: bool,
}

struct Sorter<'a> {
    config: &'a CheckConfig,
    rendering: Rendering,
    /// The paths that the user gave, and the folders of those that are a kustomization's or a chart's file.
    named: HashSet<PathBuf>,
    layout: Layout,
}

impl Layout {
    pub fn of(paths: &[PathBuf], config: &CheckConfig, rendering: Rendering) -> Self {
        let stands_for_folder = |path: &Path| kustomization::has_its_name(path) || path.ends_with(CHART_FILE);
        let named = paths.iter().map(|path| if stands_for_folder(path) { folder_of(path) } else { identity(path) });
        let mut sorter = Sorter { config, rendering, named: named.collect(), layout: Self::default() };
        let (mut inputs, mut seen) = (Vec::new(), HashSet::default());
        let walks: Vec<_> = paths.iter().map(|path| walk(path, Hidden::Skipped)).collect();
        sorter.layout.skipped.add(Reason::HiddenFolder, walks.iter().map(|own| own.hidden_folders).sum());
        for input in walks.into_iter().flat_map(|own| own.inputs) {
            match input {
                // One kustomization file may be linked into several folders.
                Ok(input) if seen.insert(input.identity.clone()) || stands_for_folder(&input.path) => {
                    inputs.push(input)
                }
                Ok(_) => {}
                Err(message) => sorter.layout.problems.push(Remark::new(message)),
            }
        }
        let inputs = sorter.take_charts(inputs);
        let inputs = sorter.take_kustomizations(inputs);
        sorter.layout.plain = inputs.into_iter().filter(|input| !sorter.leaves_out(&input.identity)).collect();
        sorter.layout
    }

    /// Every file of a repository that may hold manifests.
    pub fn files_in(top: &Path, config: &CheckConfig) -> Vec<PathBuf> {
        let files = walk(top, Hidden::Read).inputs.into_iter().flatten().map(|input| input.identity);
        files.filter(|file| !config.excludes(file)).collect()
    }

    /// Each that no other includes or that the config lists, even where the config leaves it out of a check.
    pub fn kustomizations_in(top: &Path, config: &CheckConfig) -> Vec<Build> {
        let (mut all, inputs) = (Kustomizations::default(), walk(top, Hidden::Read).inputs.into_iter().flatten());
        let folders =
            inputs.filter(|input| kustomization::has_its_name(&input.path)).map(|input| folder_of(&input.path));
        let folders: Vec<_> = folders.filter(|folder| all.load(folder)).collect();
        let included = all.included_by(|_| true);
        let tops = folders
            .iter()
            .filter(|folder| !included.contains(folder.as_path()) || config.lists_kustomization(folder) == Some(true));
        tops.map(|folder| all.build_of(folder)).collect()
    }
}

impl Sorter<'_> {
    fn leaves_out(&mut self, path: &Path) -> bool {
        let is_excluded = self.config.excludes(path) && !self.named.contains(path);
        self.layout.skipped.add(Reason::Excluded, is_excluded.into());
        is_excluded
    }

    fn is_in_sight(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.named.contains(above))
    }

    fn existing(&mut self, listed: &Path) -> Option<PathBuf> {
        let found = self.config.folder.join(listed).canonicalize();
        let problem =
            |error| Remark::new(format!("the config lists {}, which cannot be read: {error}", listed.display()));
        found.map_err(|error| self.layout.problems.push(problem(error))).ok()
    }
}
