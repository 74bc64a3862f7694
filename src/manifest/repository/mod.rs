//! A repository as it is committed: its plain files, and what its kustomizations and charts render.

mod chart;
mod destinations;
mod kustomization;
mod layout;
mod origins;
mod render;
mod target;
mod trace;
mod walk;

use std::{path::PathBuf, sync::Arc};

use rayon::prelude::*;

use super::{File, Found, Manifests, Reason, ReleaseElsewhere, Remark, Skipped, Variables, edit::Drafts};
use destinations::Destinations;
pub use kustomization::Build;
use kustomization::Obstacle;
pub use layout::{Layout, Rendering};
pub use render::Renderer;
pub use target::{Recipe, Target};
pub use trace::{SourceObject, Sources, Tracer};

/// What is judged alone: all plain files, or one target.
#[derive(Default)]
pub struct Part {
    pub target: Option<Arc<Target>>,
    pub manifests: Manifests,
    /// The plain files, or the renderer's output.
    pub files: Vec<PlainFile>,
    /// Why the target did not render.
    pub failure: Option<Remark>,
    origins_from: PathBuf,
    destinations: Arc<Destinations>,
}

#[derive(Clone)]
pub struct PlainFile {
    pub file: Arc<File>,
    /// Canonical.
    pub identity: Option<PathBuf>,
    found: Found,
}

impl Part {
    pub fn of_bytes(name: &str, bytes: Vec<u8>, variables: &Variables) -> Self {
        let file = Arc::new(File::new(name.into(), bytes));
        Self::of_files(vec![PlainFile { file, identity: None, found: Found::Named }], variables)
    }

    fn of_files(files: Vec<PlainFile>, variables: &Variables) -> Self {
        let mut manifests = Manifests::default();
        files.iter().for_each(|own| manifests.add(&own.file, own.found, variables));
        Self { manifests, files, ..Self::default() }
    }

    /// Two folders that go to different namespaces must not meet in the default one.
    fn with_destinations(mut self, destinations: Arc<Destinations>) -> Self {
        for PlainFile { file, identity, .. } in &self.files {
            if let Some(namespace) = identity.as_deref().and_then(|path| destinations.namespace_of(path)) {
                self.manifests.set_default_namespace(file, namespace);
            }
        }
        Self { destinations, ..self }
    }

    pub fn render(target: Arc<Target>, renderer: &Renderer, drafts: &Drafts, variables: &Variables) -> Self {
        let part = match renderer.render(&target, drafts) {
            Ok(output) => {
                let part = Self::of_bytes(&format!("<{}>", target.name()), output.bytes, variables);
                Self { origins_from: output.origins_from, ..part }
            }
            Err(failure) => {
                let so = if target.budget_in_sight.is_some() { ", so its budgets were not checked" } else { "" };
                let message = format!("{} was not rendered{so}: {}", target.name(), failure.message);
                let places = failure.place.into_iter().chain(target.budget_in_sight.clone()).collect();
                Self { failure: Some(Remark { message, places }), ..Self::default() }
            }
        };
        Self { target: Some(target), ..part }
    }

    /// As it would be with the drafts in the place of their files.
    pub fn redone(&self, renderer: &Renderer, drafts: &Drafts, variables: &Variables) -> Self {
        let drafted = |own: &PlainFile| {
            let draft = own.identity.as_deref().and_then(|path| drafts.get(path)).zip(own.file.path.as_deref());
            let file = draft.map_or_else(|| own.file.clone(), |(bytes, path)| Arc::new(File::at(path, bytes.into())));
            PlainFile { file, ..own.clone() }
        };
        match &self.target {
            Some(target) => Self::render(target.clone(), renderer, drafts, variables),
            None => Self::of_files(self.files.iter().map(drafted).collect(), variables)
                .with_destinations(self.destinations.clone()),
        }
    }

    pub fn default_namespace<'a>(&'a self, of_the_check: &'a str) -> &'a str {
        self.target.as_deref().and_then(Target::namespace).unwrap_or(of_the_check)
    }

    /// The renderer's output, or standard input.
    pub fn rendered(&self) -> Option<&Arc<File>> {
        self.files.iter().map(|own| &own.file).find(|file| file.path.is_none())
    }

    /// The canonical paths of the files that an edit could change it through.
    pub fn editable_files(&self) -> Vec<&std::path::Path> {
        match &self.target {
            Some(target) => target.build().into_iter().flat_map(|build| build.all_files()).collect(),
            None => self.files.iter().filter_map(|own| own.identity.as_deref()).collect(),
        }
    }

    pub fn failed_target(&self) -> Option<&Target> {
        self.target.as_deref().filter(|_| self.failure.is_some())
    }

    /// Whether a failure to render it leaves the job undone.
    pub fn must_render(&self) -> bool {
        self.target.as_ref().is_some_and(|target| {
            let is_broken =
                target.build().is_some_and(|build| matches!(build.obstacle, Some(Obstacle::Unreadable(..))));
            is_broken || target.budget_in_sight.is_some()
        })
    }
}

#[derive(Default)]
pub struct Repository {
    /// The plain files come first.
    pub parts: Vec<Part>,
    /// Those in the kustomizations' sources.
    pub releases: Vec<ReleaseElsewhere>,
    pub problems: Vec<Remark>,
    pub notices: Vec<Remark>,
    pub skipped: Skipped,
    pub has_kustomization_or_chart: bool,
}

impl From<Part> for Repository {
    fn from(part: Part) -> Self {
        Self { parts: vec![part], ..Self::default() }
    }
}

impl Repository {
    /// `progress` is called for each target that is done.
    pub fn read(layout: Layout, renderer: &Renderer, variables: &Variables, progress: impl Fn() + Sync) -> Self {
        let Layout { plain, targets, releases, mut problems, mut skipped, has_kustomization_or_chart } = layout;
        let mut files = Vec::new();
        for input in plain {
            match File::read(&input.path) {
                Ok(file) => {
                    files.push(PlainFile { identity: Some(input.identity), file: file.into(), found: input.found })
                }
                Err(message) => problems.push(Remark::new(message)),
            }
        }
        let plain = Part::of_files(files, variables);
        let destinations = Destinations::of(releases.iter().chain(&plain.manifests.releases));
        let mut parts = vec![plain.with_destinations(destinations.into())];
        // Starting the threads would double the time for one small file.
        if !targets.is_empty() {
            let render = |target| Part::render(Arc::new(target), renderer, &Drafts::default(), variables);
            parts.par_extend(targets.into_par_iter().with_max_len(1).map(render).inspect(|_| progress()));
        }
        for target in parts.iter().filter_map(Part::failed_target) {
            skipped
                .add(if target.build().is_some() { Reason::UnbuiltKustomization } else { Reason::UnrenderedChart }, 1);
        }
        Self { parts, releases, problems, notices: Vec::new(), skipped, has_kustomization_or_chart }
    }
}
