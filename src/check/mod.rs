//! Every rule on a repository's manifests, alone or laid over a cluster.

mod baseline;
mod elsewhere;
mod fix;
mod locate;
mod part;
mod sets;
mod shared;
mod unknowns;

use std::{collections::BTreeSet, path::Path};

use crate::{
    cluster::Surveyed,
    lint::{Linter, list},
    manifest::{
        Field, Reason, ReleaseElsewhere, Remark,
        edit::Drafts,
        repository::{Part, Repository, Sources, Tracer},
    },
    report::{Entry, InTarget, Report},
};
pub use baseline::{Baseline, Scope};
pub use fix::{Fixer, Safety};

pub struct Checker<'a> {
    pub linter: Linter<'a>,
    pub default_namespace: &'a str,
    pub cluster: &'a Surveyed,
}

impl Checker<'_> {
    /// `drafts` are the edits that the repository was read with.
    pub fn report(&self, repository: &Repository, drafts: &Drafts, baseline: Option<&Baseline>) -> Report {
        let (mut report, sources) = (self.about_the_input(repository), Sources::new(drafts));
        for part in &repository.parts {
            let (mut own, tracer) = (self.judge(part), sources.tracer(part));
            for mut entry in own.entries.into_iter().chain(own.excused) {
                entry.is_in_baseline = baseline.is_some_and(|baseline| baseline.has(part, &entry));
                report.add(traced(entry, part, &tracer));
            }
            let target = part.target.as_ref().filter(|_| part.failure.is_none()).map(|target| target.name());
            for remark in own.problems.iter_mut().chain(&mut own.notices) {
                remark.places.iter_mut().for_each(|place| *place = tracer.trace(place));
                remark.message += &target.as_ref().map(|name| format!(" (rendered from {name})")).unwrap_or_default();
            }
            report.problems.extend(own.problems);
            report.notices.extend(own.notices);
            report.budgets.extend(own.budgets);
            report.targets.extend(target);
        }
        for entries in [&mut report.entries, &mut report.excused] {
            *entries = shared::merged(std::mem::take(entries));
        }
        report.budgets.sort_unstable();
        report
    }

    /// What could not be checked, and what was left out.
    fn about_the_input(&self, repository: &Repository) -> Report {
        let mut report =
            Report { problems: repository.problems.clone(), notices: repository.notices.clone(), ..Report::default() };
        report.problems.extend(self.cluster.gaps.iter().cloned().map(Into::into));
        let (parts, mut skipped) = (&repository.parts, repository.skipped.clone());
        for part in parts {
            skipped.add_all(&part.manifests.skipped);
            if part.must_render() { &mut report.problems } else { &mut report.notices }.extend(part.failure.clone());
        }
        let releases = releases_elsewhere(repository);
        skipped.add(Reason::ReleaseElsewhere, releases.len());
        report.notices.extend(checked_without_their_changes(&releases, parts));
        for ReleaseElsewhere { id, place, .. } in releases.into_iter().filter(|release| release.mentions_a_budget) {
            let message = format!(
                "{id} was not rendered, so the budget that it speaks of was not checked. Render it with its values or \
                 patches, and pipe that into `drainguard check -`"
            );
            report.notices.push(Remark::at(place.clone(), message));
        }
        let is_empty = |part: &Part| {
            part.manifests.objects == 0 && part.manifests.unread.is_empty() && part.manifests.problems.is_empty()
        };
        if parts.iter().all(is_empty) && !repository.has_kustomization_or_chart && report.problems.is_empty() {
            let hint = match skipped.has(Reason::Template) {
                true => "render the templates first, as in `helm template . | drainguard check -`",
                false => "did the step that renders it fail?",
            };
            report.problems.push(Remark::new(format!("the input holds no Kubernetes object; {hint}")));
        }
        let is_created = |name| parts.iter().any(|part| part.manifests.namespaces.contains(name));
        for absent in self.cluster.absent_namespaces.iter().filter(|name| !is_created(*name)) {
            let message = format!(
                "the cluster has no namespace {absent:?}, and the files do not create it, so they were checked alone"
            );
            report.problems.push(Remark::new(message));
        }
        Report { skipped: skipped.in_words(), ..report }
    }
}

/// Each once, however many overlays include it.
fn releases_elsewhere(repository: &Repository) -> Vec<&ReleaseElsewhere> {
    let parts =
        repository.parts.iter().filter(|part| part.target.as_ref().is_none_or(|target| target.build().is_none()));
    let mut seen = BTreeSet::new();
    let all = repository.releases.iter().chain(parts.flat_map(|part| &part.manifests.releases));
    all.filter(|release| !release.is_plain && seen.insert((&release.place.file.name, release.place.start()))).collect()
}

/// A word on the releases that change a target which has a budget, in ways that were not applied.
fn checked_without_their_changes(releases: &[&ReleaseElsewhere], parts: &[Part]) -> Option<Remark> {
    const MOST_PLACES: usize = 3;
    let has_a_budget = |part: &&Part| part.manifests.definitions.iter().any(|own| own.budget().is_some());
    let targets = parts.iter().filter(has_a_budget).filter_map(|part| part.target.as_ref());
    let folders: BTreeSet<&Path> = targets.map(|target| target.folder()).collect();
    let changes_one = |release: &&&ReleaseElsewhere| {
        !release.mentions_a_budget && release.folders.iter().any(|folder| folders.contains(folder.as_path()))
    };
    let changing: Vec<_> = releases.iter().filter(changes_one).collect();
    let message = format!(
        "budgets were checked without the values, patches or variables of {}. The config can give a chart's values \
         under `check.charts`, and variables under `check.vars`",
        list(changing.iter().map(|release| &release.id))
    );
    let places = changing.iter().take(MOST_PLACES).map(|release| release.place.clone()).collect();
    (!changing.is_empty()).then_some(Remark { message, places })
}

/// With its places in the source files.
fn traced(mut entry: Entry, part: &Part, tracer: &Tracer) -> Entry {
    if let Some(target) = &part.target {
        let (namespace, object) = (entry.namespace.clone(), entry.finding.subject.clone());
        entry.targets.push(InTarget { target: target.name(), namespace, object });
        let source =
            entry.at.as_ref().and_then(|at| tracer.source_object(part.manifests.definition_at(at)?, Field::Name));
        entry.name_in_source = source.map(|source| source.key.name);
    }
    let places = entry.at.iter_mut().chain(entry.also.iter_mut().map(|also| &mut also.place));
    places.for_each(|place| *place = tracer.trace(place));
    entry
}
