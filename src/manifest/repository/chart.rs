//! A Helm chart in a repository: its own files, and the values to render it with.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use foldhash::HashMap;
use walkdir::WalkDir;

use crate::{
    manifest::{File, Place, config::read_document, identity, tree::Value},
    model::{Kind, Text},
};

pub const CHART_FILE: &str = "Chart.yaml";

/// One run of `helm template`. All paths are canonical.
#[derive(Clone, Default)]
pub struct ChartRender {
    pub folder: PathBuf,
    pub values: Vec<PathBuf>,
    pub namespace: Option<Text>,
    pub release: Option<Text>,
    pub kube_version: Option<Text>,
}

#[derive(Default)]
pub struct ChartFile {
    pub name: String,
    pub is_library: bool,
    has_dependencies: bool,
    /// The folders that its dependencies name with `file://`.
    local_dependencies: Vec<PathBuf>,
    /// The name of each dependency that has one.
    aliases: HashMap<String, String>,
}

impl ChartFile {
    /// If it cannot be read, Helm will say why.
    pub fn in_folder(folder: &Path) -> Self {
        let read = read_document(&folder.join(CHART_FILE), CHART_FILE, |root| {
            let alias = |own: Value| Some((own.text_at(&["alias"])?.into(), own.text_at(&["name"])?.into()));
            let local = |own: Value| Some(folder.join(own.text_at(&["repository"])?.strip_prefix("file://")?));
            let dependencies = || root.get("dependencies").into_iter().flat_map(Value::items);
            Ok(Self {
                local_dependencies: dependencies().filter_map(local).collect(),
                aliases: dependencies().filter_map(alias).collect(),
                name: root.text_at(&["name"]).unwrap_or_default().into(),
                is_library: root.text_at(&["type"]) == Some("library"),
                has_dependencies: dependencies().next().is_some(),
            })
        });
        read.ok().flatten().unwrap_or_default()
    }
}

fn is_yaml_named(path: &Path, is_wanted: impl Fn(&str) -> bool) -> bool {
    let stem = path.file_stem().and_then(|stem| stem.to_str());
    stem.is_some_and(is_wanted) && path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
}

/// Whether a file at this path within a chart belongs to it. A chart at a repository's top has other files beside it.
pub fn is_own_file(within: &Path) -> bool {
    let is_own_name = |stem: &str| stem.starts_with("values") || stem == "Chart" || stem == "requirements";
    ["templates", "charts", "crds", "files", "values", "values.schema.json"]
        .iter()
        .any(|folder| within.starts_with(folder))
        || within.parent() == Some("ci".as_ref())
        || (within.components().count() == 1 && is_yaml_named(within, is_own_name))
}

pub fn is_values_file(path: &Path) -> bool {
    is_yaml_named(path, |stem| {
        stem.starts_with("values")
            || path.parent().is_some_and(|folder| folder.ends_with("ci") || folder.ends_with("values"))
    })
}

/// `values-*.yaml`, and chart-testing's `ci/*-values.yaml`.
fn is_rendered_by_default(chart: &Path, path: &Path) -> bool {
    is_yaml_named(path, |stem| {
        if path.parent() == Some(chart) { stem.starts_with("values-") } else { stem.ends_with("-values") }
    })
}

/// As `values.prod.yaml`, which may be only a part of some rendering's values.
pub fn is_other_values_file(chart: &Path, path: &Path) -> bool {
    let is_near = path.parent().is_some_and(|folder| folder == chart || folder == chart.join("ci"));
    let is_left = is_near && !is_rendered_by_default(chart, path) && path != chart.join("values.yaml");
    is_values_file(path) && (is_left || path.starts_with(chart.join("values")))
}

pub fn values_files(folder: &Path) -> Vec<PathBuf> {
    let files_in =
        |folder: PathBuf| WalkDir::new(folder).min_depth(1).max_depth(1).sort_by_file_name().into_iter().flatten();
    let files = files_in(folder.into()).chain(files_in(folder.join("ci"))).map(walkdir::DirEntry::into_path);
    files.filter(|file| is_rendered_by_default(folder, file)).collect()
}

/// The file that Helm calls `within`, in which a subchart goes by its alias or its name and not by its folder.
pub fn source_of(folder: &Path, within: &Path) -> PathBuf {
    let in_subchart = || {
        let mut rest = within.strip_prefix("charts").ok()?.iter();
        let (called, chart) = (rest.next()?.to_str()?, ChartFile::in_folder(folder));
        let name = chart.aliases.get(called).map_or(called, String::as_str);
        let mut subcharts = folder.join("charts").read_dir().ok()?.flatten().map(|entry| entry.path());
        Some(source_of(&subcharts.find(|subchart| ChartFile::in_folder(subchart).name == name)?, rest.as_path()))
    };
    in_subchart().unwrap_or_else(|| folder.join(within))
}

/// What a chart's files say of budgets, before anything is rendered.
#[derive(Clone, Default)]
pub struct Prospect {
    pub may_hold_a_budget: bool,
    pub budget_in_sight: Option<Place>,
}

impl Prospect {
    pub fn of_chart(folder: &Path, chart: &ChartFile) -> Self {
        let walk = |path: PathBuf| WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().flatten();
        let below = |name| walk(folder.join(name));
        let has_others =
            chart.has_dependencies || below("charts").nth(1).is_some() || folder.join("requirements.yaml").exists();
        let own = below("templates").chain(below("files")).chain(below("values.yaml")).chain(below("charts"));
        let own =
            own.chain(chart.local_dependencies.iter().flat_map(|folder| walk(identity(folder).join("templates"))));
        let own = own.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
        Self { may_hold_a_budget: has_others, budget_in_sight: None }.with_files(own)
    }

    pub fn with_files(mut self, mut paths: impl Iterator<Item = PathBuf>) -> Self {
        while self.budget_in_sight.is_none()
            && let Some(path) = paths.next()
        {
            let is_packed = path.extension().is_some_and(|extension| extension == "tgz");
            let own = if is_packed { Self::of_archive(&path) } else { Self::of_file(&path) };
            self.may_hold_a_budget |= own.may_hold_a_budget;
            self.budget_in_sight = own.budget_in_sight;
        }
        self
    }

    fn of_file(path: &Path) -> Self {
        let Ok(file) = File::read(path).map(Arc::new) else { return Self::default() };
        let is_budgets =
            |stem: &str| ["pdb", "poddisruptionbudget"].contains(&stem.to_ascii_lowercase().replace('-', "").as_str());
        let budget_in_sight = match file.find_kind(Kind::Budget.name(), &file.all()) {
            Some(span) => Some(Place::new(&file, span)),
            // One that only includes a library's template shows it by its name.
            None => (file.text.contains("include") && is_yaml_named(path, is_budgets)).then(|| Place::whole(&file)),
        };
        // A library's template may be named in any letter case.
        let speaks_of_one = file.text.to_ascii_lowercase().contains("disruptionbudget");
        Self { may_hold_a_budget: speaks_of_one || budget_in_sight.is_some(), budget_in_sight }
    }

    /// A dependency as `helm dependency build` leaves it.
    fn of_archive(path: &Path) -> Self {
        let has_a_budget =
            File::read_archive(path).is_ok_and(|all| all.find_kind(Kind::Budget.name(), &all.all()).is_some());
        let budget_in_sight = has_a_budget.then(|| Place::whole(&Arc::new(File::at(path, Vec::new()))));
        Self { may_hold_a_budget: has_a_budget, budget_in_sight }
    }
}
