//! Which files a path stands for.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use walkdir::{DirEntry, WalkDir};

pub struct Input {
    pub path: PathBuf,
    /// Given on the command line, rather than found in a folder.
    pub named: bool,
    /// Under the `templates` folder of a Helm chart.
    pub in_chart: bool,
}

impl Input {
    fn found(path: PathBuf) -> Self {
        let is_templates =
            |folder: &Path| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").is_file();
        Self { in_chart: path.ancestors().any(is_templates), path, named: false }
    }
}

/// The same for a file or folder that is reached in two ways.
pub fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// In the order of their names. Ignore files do not apply: rendered manifests are often ignored by git.
pub fn inputs(path: &Path) -> Vec<Result<Input, String>> {
    if !path.is_dir() {
        return vec![Ok(Input { named: true, ..Input::found(path.into()) })];
    }
    let mut folders = HashSet::default();
    let is_wanted = move |entry: &DirEntry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".") || entry.file_name() == "node_modules";
        // Folders that link to one another can be reached in more ways than could ever be walked.
        let mut is_new = || !entry.file_type().is_dir() || folders.insert(identity(entry.path()));
        (entry.depth() == 0 || !is_hidden) && is_new()
    };
    let is_manifest = |path: &Path| {
        path.extension()
            .is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
    };
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted);
    let inputs = entries.filter_map(|entry| match entry {
        Ok(entry) => {
            (entry.file_type().is_file() && is_manifest(entry.path())).then(|| Ok(Input::found(entry.into_path())))
        }
        // A link that loops, or that leads nowhere and names no manifest, hides nothing.
        Err(error)
            if error.loop_ancestor().is_some()
                || error.path().is_some_and(|path| !path.exists() && !is_manifest(path)) =>
        {
            None
        }
        Err(error) => Some(Err(format!("cannot read the folder: {error}"))),
    });
    inputs.collect()
}
