//! Which files a path stands for.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use walkdir::{DirEntry, WalkDir};

use super::{chart::CHART_FILE, kustomization};
use crate::manifest::{File, Found, identity};

pub struct Input {
    pub path: PathBuf,
    /// Canonical.
    pub identity: PathBuf,
    pub found: Found,
}

impl Input {
    fn new(path: PathBuf, found: Found) -> Self {
        Self { identity: identity(&path), path, found }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hidden {
    Skipped,
    Read,
}

/// A hidden folder is too if it is a chart or a kustomization, as werf's `.helm` is.
pub fn is_visible(entry: &DirEntry) -> bool {
    let is_target = || entry.path().join(CHART_FILE).is_file() || kustomization::file_in(entry.path()).is_some();
    let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".") || entry.file_name() == "node_modules";
    entry.depth() == 0 || !is_hidden || is_target()
}

fn is_manifest(path: &Path) -> bool {
    let is_known =
        |found: &std::ffi::OsStr| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known));
    path.extension().is_some_and(is_known) || kustomization::has_its_name(path)
}

/// Whether a folder that is not walked may hold manifests, as `.k8s` does and a tool's own folder does not.
fn may_hide_manifests(folder: &DirEntry) -> bool {
    const FILES_TRIED: usize = 100;
    let is_of_a_tool = [".git", "node_modules"].iter().any(|name| folder.file_name() == *name);
    let files = WalkDir::new(folder.path()).sort_by_file_name().into_iter().flatten().take(FILES_TRIED);
    let has_an_object = |file: DirEntry| {
        is_manifest(file.path())
            && File::read(file.path())
                .is_ok_and(|file| file.text.contains("apiVersion") && file.text.contains("metadata"))
    };
    folder.file_type().is_dir() && !is_of_a_tool && files.into_iter().any(has_an_object)
}

pub struct Walk {
    pub inputs: Vec<Result<Input, String>>,
    /// Those that were left out, and seem to hold manifests.
    pub hidden_folders: usize,
}

/// In the order of their names. Ignore files do not apply: rendered manifests are often ignored by git.
pub fn walk(path: &Path, hidden: Hidden) -> Walk {
    if !path.is_dir() {
        return Walk { inputs: vec![Ok(Input::new(path.into(), Found::Named))], hidden_folders: 0 };
    }
    let (mut folders, mut hidden_folders) = (HashSet::default(), 0);
    let is_wanted = |entry: &DirEntry| {
        // Folders that link to one another can be reached in more ways than could ever be walked.
        let mut is_new = || !entry.file_type().is_dir() || folders.insert(identity(entry.path()));
        let is_read_anyway =
            hidden == Hidden::Read && entry.file_name() != ".git" && entry.file_name() != "node_modules";
        let is_read = is_visible(entry) || is_read_anyway;
        hidden_folders += usize::from(!is_read && may_hide_manifests(entry));
        is_read && is_new()
    };
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted);
    let inputs = entries.filter_map(|entry| match entry {
        Ok(entry) => (entry.file_type().is_file() && is_manifest(entry.path()))
            .then(|| Ok(Input::new(entry.into_path(), Found::InFolder))),
        // A link that loops, or that leads nowhere and names no manifest, hides nothing.
        Err(error)
            if error.loop_ancestor().is_some()
                || error.path().is_some_and(|path| !path.exists() && !is_manifest(path)) =>
        {
            None
        }
        Err(error) => Some(Err(format!("cannot read the folder: {error}"))),
    });
    Walk { inputs: inputs.collect(), hidden_folders }
}
