//! Tells the findings that a repository has accepted from new ones.

use std::{
    cell::{Cell, OnceCell},
    collections::BTreeSet,
    path::{MAIN_SEPARATOR, Path, PathBuf},
};

use foldhash::HashMap;

use super::Checker;
use crate::{
    lint::count,
    manifest::{
        KnownFinding, Remark, folder_of, identity, read_baseline,
        repository::{Part, Rendering, Repository},
        write_baseline,
    },
    model::Text,
    report::Entry,
};

pub struct Baseline {
    /// From which its paths start.
    folder: PathBuf,
    by_object: HashMap<Subject, Vec<Known>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Subject {
    namespace: Text,
    object: String,
    rule: Text,
}

struct Known {
    finding: KnownFinding,
    is_met: Cell<bool>,
    /// Where it has been found since its own place has gone. It can have moved only once.
    moved_to: OnceCell<Vec<String>>,
}

/// What a check has looked at. Entries for anything else are neither outdated nor its to drop.
pub struct Scope {
    /// Canonical. `-` stands for standard input.
    paths: Vec<PathBuf>,
    renders: bool,
    /// The folders of the targets that did not render.
    failed: Vec<PathBuf>,
}

impl Scope {
    pub fn new(paths: &[PathBuf], rendering: Rendering, repository: &Repository) -> Self {
        let failed = repository.parts.iter().filter_map(Part::failed_target);
        Self {
            paths: paths.iter().map(|path| identity(path)).collect(),
            renders: rendering != Rendering::Nothing,
            failed: failed.map(|target| target.folder().into()).collect(),
        }
    }

    fn covers(&self, finding: &KnownFinding, folder: &Path) -> bool {
        let place = finding.r#in.first().map_or("-".into(), |path| path_clean::clean(folder.join(path)));
        self.paths.iter().any(|top| place.starts_with(top))
            && (self.renders || !place.is_dir())
            && !self.failed.contains(&place)
    }
}

impl Subject {
    fn of(finding: &KnownFinding) -> Self {
        Self { namespace: finding.namespace.clone(), object: finding.object.clone(), rule: finding.rule.clone() }
    }
}

fn known_finding(folder: &Path, part: &Part, entry: &Entry) -> KnownFinding {
    let of_file = || entry.at.iter().filter_map(|at| at.file.path.as_deref()).map(identity).collect();
    let paths: Vec<PathBuf> =
        part.target.as_ref().map_or_else(of_file, |target| target.paths().into_iter().map(Into::into).collect());
    let relative = |path: PathBuf| match pathdiff::diff_paths(&path, folder).unwrap_or(path).to_string_lossy() {
        path if path.is_empty() => ".".into(),
        path => path.replace(MAIN_SEPARATOR, "/"),
    };
    KnownFinding {
        r#in: paths.into_iter().map(relative).collect(),
        namespace: entry.namespace.clone(),
        object: entry.finding.subject.to_string(),
        rule: entry.finding.rule.name().into(),
        severity: entry.finding.severity,
    }
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self, String> {
        Ok(Self::new(path, read_baseline(path)?))
    }

    fn new(path: &Path, findings: BTreeSet<KnownFinding>) -> Self {
        let mut by_object: HashMap<_, Vec<_>> = HashMap::default();
        for finding in findings {
            by_object.entry(Subject::of(&finding)).or_default().push(Known {
                finding,
                is_met: false.into(),
                moved_to: OnceCell::new(),
            });
        }
        Self { folder: folder_of(path), by_object }
    }

    /// The same app may be in several folders, so the place counts too, unless it is piped in or has moved.
    pub(super) fn has(&self, part: &Part, entry: &Entry) -> bool {
        let new = known_finding(&self.folder, part, entry);
        let Some(alike) = self.by_object.get(&Subject::of(&new)) else { return false };
        let as_bad = || alike.iter().filter(|known| known.finding.severity >= new.severity);
        let has_moved = |known: &&Known| {
            let (old, is_gone) = (&known.finding.r#in, |path: &String| !self.folder.join(path).exists());
            old.is_empty()
                || new.r#in.is_empty()
                || (old.iter().any(is_gone) && *known.moved_to.get_or_init(|| new.r#in.clone()) == new.r#in)
        };
        let known = as_bad().find(|known| known.finding.r#in == new.r#in).or_else(|| as_bad().find(has_moved));
        known.inspect(|known| known.is_met.set(true)).is_some() && entry.finding.standing.excuse.is_none()
    }

    /// A word on the entries that no finding has met, since they would hide its return.
    pub fn outdated(&self, scope: &Scope) -> Option<Remark> {
        let unmet = self
            .by_object
            .values()
            .flatten()
            .filter(|known| !known.is_met.get() && scope.covers(&known.finding, &self.folder));
        let number = Some(unmet.count()).filter(|&number| number > 0)?;
        Some(Remark::new(format!(
            "the baseline lists {} that this check did not meet. --write-baseline renews it",
            count(number, "finding")
        )))
    }
}

impl Checker<'_> {
    /// An incomplete check would drop entries that still hold, so it writes nothing.
    pub fn write_baseline(
        &self,
        repository: &Repository,
        scope: &Scope,
        path: &Path,
    ) -> Result<Option<Baseline>, String> {
        let (mut findings, mut problems, folder) =
            (BTreeSet::new(), self.about_the_input(repository).problems, folder_of(path));
        for part in &repository.parts {
            let report = self.judge(part);
            findings.extend(report.entries.iter().map(|entry| known_finding(&folder, part, entry)));
            problems.extend(report.problems);
        }
        if !problems.is_empty() {
            return Ok(None);
        }
        if path.exists() {
            let old = read_baseline(path)
                .map_err(|cause| format!("{cause}. It was not overwritten; delete it to start anew"))?;
            findings.extend(old.into_iter().filter(|finding| !scope.covers(finding, &folder)));
        }
        write_baseline(path, &findings)?;
        Ok(Some(Baseline::new(path, findings)))
    }
}
