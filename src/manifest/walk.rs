//! Which files a path stands for.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

pub struct Input {
    pub path: PathBuf,
    /// Given on the command line, rather than found in a folder.
    pub named: bool,
    /// Under the `templates` folder of a Helm chart.
    pub in_chart: bool,
}

impl Input {
    fn new(path: PathBuf, named: bool) -> Self {
        let is_templates =
            |folder: &Path| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").is_file();
        Self { in_chart: path.ancestors().any(is_templates), path, named }
    }

    /// The same for a file that is reached in two ways.
    pub fn identity(&self) -> PathBuf {
        self.path.canonicalize().unwrap_or_else(|_| self.path.clone())
    }
}

/// In the order of their names. Ignore files do not apply: rendered manifests are often ignored by git.
pub fn inputs(path: &Path) -> Vec<Result<Input, String>> {
    if !path.is_dir() {
        return vec![Ok(Input::new(path.into(), true))];
    }
    let is_wanted = |entry: &DirEntry| {
        entry.depth() == 0
            || !(entry.file_name().as_encoded_bytes().starts_with(b".") || entry.file_name() == "node_modules")
    };
    let is_manifest = |path: &Path| {
        path.extension()
            .is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
    };
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted);
    let inputs = entries.filter_map(|entry| match entry {
        Ok(entry) => {
            (entry.file_type().is_file() && is_manifest(entry.path())).then(|| Ok(Input::new(entry.into_path(), false)))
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
