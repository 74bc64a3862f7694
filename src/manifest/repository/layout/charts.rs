//! Finds the charts, and the values to render each with.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use foldhash::{HashMap, HashSet};

use super::{Rendering, Sorter};
use crate::manifest::{
    Found, Reason, Remark,
    config::ListedChart,
    repository::{
        chart::{self, CHART_FILE, ChartFile, ChartRender, Prospect},
        target::{Recipe, Target},
        walk::Input,
    },
    set::RENDER_FIRST,
    shown,
};

impl Sorter<'_> {
    /// Returns the inputs that belong to no chart.
    pub(super) fn take_charts(&mut self, inputs: Vec<Input>) -> Vec<Input> {
        let mut is_chart: HashMap<PathBuf, bool> = HashMap::default();
        let mut chart_of = |path: &Path| {
            let mut owners =
                path.ancestors().skip(1).filter(|folder| path.strip_prefix(folder).is_ok_and(chart::is_own_file));
            let owner = owners
                .find(|&folder| *is_chart.entry(folder.into()).or_insert_with(|| folder.join(CHART_FILE).is_file()));
            owner.map(PathBuf::from)
        };
        let (mut charts, mut others) = (BTreeMap::<PathBuf, Vec<ChartRender>>::new(), Vec::new());
        let mut other_values = Vec::new();
        for input in inputs {
            match chart_of(&input.identity) {
                None => others.push(input),
                Some(folder) if input.identity == folder.join(CHART_FILE) => {
                    if self.named.contains(&folder)
                        || chart_of(&folder).is_none_or(|parent| !self.renders_within(&parent, &folder))
                    {
                        charts.entry(folder).or_default();
                    }
                }
                // Any other file of a chart means nothing alone.
                Some(folder) if !self.is_in_sight(&folder) => match input.found {
                    Found::Named
                        if !input.identity.starts_with(folder.join("templates"))
                            && chart::is_values_file(&input.identity) =>
                    {
                        let render = ChartRender {
                            folder: folder.clone(),
                            values: vec![input.identity],
                            ..ChartRender::default()
                        };
                        charts.entry(folder).or_default().push(render);
                    }
                    Found::Named => self.layout.problems.push(Remark::new(format!(
                        "{}: {RENDER_FIRST}, or run `drainguard check {}`",
                        shown(&input.path),
                        shown(&folder)
                    ))),
                    Found::InFolder => _ = charts.entry(folder).or_default(),
                },
                Some(folder) => {
                    other_values.extend(chart::is_other_values_file(&folder, &input.identity).then_some(input.identity))
                }
            }
        }
        let mut listed_values = HashSet::default();
        for render in self.listed_charts() {
            listed_values.extend(render.values.iter().cloned());
            if charts.contains_key(&render.folder) || render.values.iter().any(|file| self.is_in_sight(file)) {
                charts.entry(render.folder.clone()).or_default().push(render);
            }
        }
        charts.into_iter().for_each(|(folder, listed)| self.add_chart(&folder, listed));
        other_values.retain(|file| !listed_values.contains(file) && self.rendering != Rendering::Nothing);
        self.layout.skipped.add(Reason::UnlistedValues, other_values.len());
        others.retain(|input| !listed_values.contains(&input.identity));
        others
    }

    /// Whether `folder` is rendered as a part of `parent`.
    fn renders_within(&self, parent: &Path, folder: &Path) -> bool {
        folder.starts_with(parent.join("charts")) && self.is_in_sight(parent)
    }

    fn listed_charts(&mut self) -> Vec<ChartRender> {
        let config = self.config;
        let render = |listed: &ListedChart| {
            Some(ChartRender {
                folder: self.existing(&listed.chart)?,
                values: listed.values.iter().map(|file| self.existing(file)).collect::<Option<_>>()?,
                namespace: listed.namespace.clone(),
                release: listed.name.clone(),
                kube_version: listed.kube_version.clone(),
            })
        };
        config.charts.iter().filter_map(render).collect()
    }

    fn add_chart(&mut self, folder: &Path, listed: Vec<ChartRender>) {
        self.layout.has_kustomization_or_chart = true;
        if self.leaves_out(folder) {
            return;
        }
        if self.rendering == Rendering::Nothing {
            return self.layout.skipped.add(Reason::ChartLeftOut, 1);
        }
        let chart = ChartFile::in_folder(folder);
        let mut renders = listed;
        if renders.is_empty() && !chart.is_library {
            let values =
                chart::values_files(folder).into_iter().filter(|file| !self.leaves_out(file)).map(|file| vec![file]);
            let with = |values| ChartRender { folder: folder.into(), values, ..ChartRender::default() };
            renders = [Vec::new()].into_iter().chain(values).map(with).collect();
        }
        let (prospect, before) = (Prospect::of_chart(folder, &chart), self.layout.targets.len());
        let is_named = self.named.contains(folder);
        for render in renders {
            let Prospect { may_hold_a_budget, budget_in_sight } =
                prospect.clone().with_files(render.values.iter().cloned());
            if may_hold_a_budget || self.rendering == Rendering::Everything || is_named {
                self.layout.targets.push(Target { recipe: Recipe::Helm(render), budget_in_sight });
            }
        }
        let is_skipped = self.layout.targets.len() == before && !chart.is_library;
        self.layout.skipped.add(Reason::ChartWithoutBudget, is_skipped.into());
    }
}
