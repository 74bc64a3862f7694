//! The namespaces to which Flux and Argo CD send the plain files of a folder.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::{
    manifest::{ReleaseElsewhere, has_placeholder},
    model::Text,
};

/// By folder.
#[derive(Default)]
pub struct Destinations(HashMap<PathBuf, Destination>);

struct Destination {
    namespace: Text,
    is_recursive: bool,
}

impl Destinations {
    /// Of several releases of one folder, the first counts.
    pub fn of<'a>(releases: impl Iterator<Item = &'a ReleaseElsewhere>) -> Self {
        let mut by_folder = HashMap::default();
        for ReleaseElsewhere { folders, namespace, is_recursive, .. } in releases {
            let Some(namespace) = namespace.as_ref().filter(|name| !has_placeholder(name)) else { continue };
            for folder in folders {
                let destination = Destination { namespace: namespace.clone(), is_recursive: *is_recursive };
                by_folder.entry(folder.clone()).or_insert(destination);
            }
        }
        Self(by_folder)
    }

    /// `file` is canonical.
    pub fn namespace_of(&self, file: &Path) -> Option<&Text> {
        let in_folder = |folder| self.0.get(folder).filter(|own| own.is_recursive || file.parent() == Some(folder));
        file.ancestors().find_map(in_folder).map(|own| &own.namespace)
    }
}
