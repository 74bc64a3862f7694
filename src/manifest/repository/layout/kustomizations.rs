//! Picks the kustomizations to build.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::{Layout, Rendering, Sorter};
use crate::{
    manifest::{
        CheckConfig, File, Found, Manifests, Place, Reason, ReleaseElsewhere, Remark, folder_of,
        repository::{
            chart::Prospect,
            kustomization::{self, Build, Kustomizations, Role},
            target::{Recipe, Target},
            walk::Input,
        },
        repository_of,
    },
    model::Kind,
};

impl Sorter<'_> {
    /// Returns the inputs that no kustomization covers.
    pub(super) fn take_kustomizations(&mut self, mut inputs: Vec<Input>) -> Vec<Input> {
        let mut all = Kustomizations::default();
        let files = inputs.iter().filter(|input| kustomization::has_its_name(&input.path));
        let mut folders: Vec<PathBuf> =
            files.map(|input| folder_of(&input.path)).filter(|folder| all.load(folder)).collect();
        let config = self.config;
        for listed in config.kustomizations.iter().flatten().filter(|listed| !listed.contains(['*', '?'])) {
            let Some(folder) = self.existing(listed.as_ref()) else { continue };
            if !all.load(&folder) {
                self.layout
                    .problems
                    .push(Remark::new(format!("the config lists {listed}, which has no kustomization")));
            } else if self.is_in_sight(&folder) {
                folders.push(folder);
            }
        }
        for pattern in config.kustomizations.iter().flatten().filter(|listed| listed.contains(['*', '?'])) {
            if self.is_in_sight(&config.folder) && !folders.iter().any(|folder| config.matches(pattern, folder)) {
                self.layout
                    .problems
                    .push(Remark::new(format!("the config lists {pattern}, which matches no kustomization")));
            }
        }
        folders.extend(self.builds_over(&inputs, &all).into_iter().filter(|folder| all.load(folder)));
        if folders.is_empty() {
            return inputs;
        }
        folders.sort_unstable();
        folders.dedup();
        self.layout.has_kustomization_or_chart = true;
        let (covered, unreadable) = (all.covered_files(), all.unreadable_folders());
        inputs.retain(|input| {
            !covered.contains(&input.identity)
                && input.identity.parent().is_none_or(|folder| !unreadable.contains(folder))
        });
        let builds = self.pick_builds(&all, &folders);
        self.add_builds(builds, &all, &inputs);
        inputs
    }

    /// The targets that read an input whose own kustomization lies above the paths, as for a patch that is named.
    fn builds_over(&self, inputs: &[Input], in_sight: &Kustomizations) -> Vec<PathBuf> {
        let (mut above, mut tops) = (Kustomizations::default(), HashSet::default());
        let starts: HashSet<&Path> = self.named.iter().filter_map(|path| path.parent()).collect();
        for start in starts {
            let top = repository_of(start);
            if start
                .ancestors()
                .take_while(|folder| folder.starts_with(&top))
                .filter(|folder| above.load(folder))
                .count()
                > 0
            {
                tops.insert(top);
            }
        }
        if tops.is_empty() {
            return Vec::new();
        }
        let (covered, seen) = (above.covered_files(), in_sight.covered_files());
        let orphans: HashSet<&Path> = inputs
            .iter()
            .map(|input| input.identity.as_path())
            .filter(|file| covered.contains(*file) && !seen.contains(*file))
            .collect();
        let builds =
            tops.iter().filter(|_| !orphans.is_empty()).flat_map(|top| Layout::kustomizations_in(top, self.config));
        builds.filter(|build| build.all_files().any(|file| orphans.contains(file))).map(|build| build.folder).collect()
    }

    fn pick_builds(&mut self, all: &Kustomizations, folders: &[PathBuf]) -> Vec<Build> {
        // What only an excluded one includes, as a test's overlay may, is still deployed.
        let included = all.included_by(|folder| !self.config.excludes(folder));
        let is_chosen =
            |folder: &Path| self.named.contains(folder) || self.config.lists_kustomization(folder) == Some(true);
        let tops = folders.iter().filter(|folder| is_chosen(folder) || !included.contains(folder.as_path()));
        let mut builds: Vec<Build> = tops.map(|folder| all.build_of(folder)).collect();
        // Kustomizations that include one another have no top, and kustomize will say so.
        let mut reached: HashSet<PathBuf> = builds.iter().flat_map(Build::folders).collect();
        for folder in folders {
            if !reached.contains(folder) {
                builds.push(all.build_of(folder));
                reached.extend(builds.last().into_iter().flat_map(Build::folders));
            }
        }
        let before = builds.len();
        builds.retain(|build| self.config.kustomizations.is_none() || is_chosen(&build.folder));
        self.layout.skipped.add(Reason::Excluded, before - builds.len());
        builds.retain(|build| !self.leaves_out(&build.folder));
        builds
    }

    fn add_builds(&mut self, mut builds: Vec<Build>, all: &Kustomizations, plain: &[Input]) {
        if self.rendering == Rendering::Nothing {
            return self.layout.skipped.add(Reason::KustomizationLeftOut, builds.len());
        }
        let mut resources: Vec<&Path> = builds.iter().flat_map(|build| build.files_as(Role::Resource)).collect();
        resources.sort_unstable();
        resources.dedup();
        let scanned: Vec<Scanned> = resources.par_iter().map(|path| Scanned::of(path, self.config)).collect();
        self.layout.releases.extend(scanned.iter().flat_map(|own| own.releases.iter().cloned()));
        let scanned: HashMap<PathBuf, Scanned> = resources.into_iter().map(PathBuf::from).zip(scanned).collect();
        builds.extend(self.deployed_bases(&builds, plain).iter().map(|folder| all.build_of(folder)));
        for build in &builds {
            let own = || build.files_as(Role::Resource).map(|path| &scanned[path].prospect);
            let mut budget_in_sight = own().find_map(|prospect| prospect.budget_in_sight.clone());
            // Its resources are not all here, but a patch shows that they hold a budget.
            if build.obstacle.is_some() && !build.is_component {
                let patches = build.files_as(Role::Patch).chain(build.kustomizations.iter().map(AsRef::as_ref));
                let in_patches = || Prospect::default().with_files(patches.map(PathBuf::from)).budget_in_sight;
                budget_in_sight = budget_in_sight.or_else(in_patches);
            }
            let is_named = self.named.contains(&build.folder);
            let is_asked_for = is_named || (self.rendering == Rendering::Everything && !build.is_component);
            if is_asked_for || build.obstacle.is_some() || own().any(|prospect| prospect.may_hold_a_budget) {
                self.layout.targets.push(Target { recipe: Recipe::Kustomize(build.clone()), budget_in_sight });
            } else {
                self.layout.skipped.add(Reason::KustomizationWithoutBudget, 1);
            }
        }
    }

    /// The kustomizations that `builds` only include, and that Flux or Argo CD also deploys as they are.
    fn deployed_bases(&self, builds: &[Build], plain: &[Input]) -> BTreeSet<PathBuf> {
        let mut bases: HashSet<PathBuf> = builds.iter().flat_map(Build::folders).collect();
        builds.iter().for_each(|build| _ = bases.remove(&build.folder));
        if bases.is_empty() || self.config.kustomizations.is_some() {
            return BTreeSet::new();
        }
        let files = plain.par_iter().filter(|input| input.path.is_file() && !self.config.excludes(&input.identity));
        let of_plain: Vec<_> = files.flat_map(|input| Scanned::of(&input.path, self.config).releases).collect();
        let releases = self.layout.releases.iter().chain(&of_plain).filter(|release| release.is_plain);
        let is_wanted =
            |folder: &&PathBuf| bases.contains(*folder) && self.is_in_sight(folder) && !self.config.excludes(folder);
        releases.flat_map(|release| &release.folders).filter(is_wanted).cloned().collect()
    }
}

/// What a manifest file shows at a glance.
struct Scanned {
    prospect: Prospect,
    releases: Vec<ReleaseElsewhere>,
}

impl Scanned {
    fn of(path: &Path, config: &CheckConfig) -> Self {
        // The build will say why it cannot be read.
        let Ok(file) = File::read(path).map(Arc::new) else {
            return Self {
                prospect: Prospect { may_hold_a_budget: true, budget_in_sight: None },
                releases: Vec::new(),
            };
        };
        let has = |word: &str| memchr::memmem::find(file.text.as_bytes(), word.as_bytes()).is_some();
        let mut manifests = Manifests::default();
        if ["toolkit.fluxcd.io/", "helm.cattle.io/", "argoproj.io/"].into_iter().any(has) {
            manifests.add(&file, Found::InFolder, &config.vars);
        }
        let budget_in_sight = file.find_kind(Kind::Budget.name(), &file.all()).map(|span| Place::new(&file, span));
        let prospect = Prospect { may_hold_a_budget: has("PodDisruption") || has("policy/v1"), budget_in_sight };
        Self { prospect, releases: manifests.releases }
    }
}
