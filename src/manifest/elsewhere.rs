//! Flux's and Argo CD's objects, which stand for manifests in some folder or chart.

use std::{path::PathBuf, sync::Arc};

use super::{Fields, File, Place, folder_of, identity, repository_of, tree::Value};
use crate::model::{Id, Kind, Text};

#[derive(Clone)]
pub struct ReleaseElsewhere {
    pub id: Id,
    pub place: Place,
    /// Whether its values or patches speak of a budget.
    pub mentions_a_budget: bool,
    /// Those of its sources that are folders of this repository. Canonical.
    pub folders: Vec<PathBuf>,
    /// Whether it deploys those as they are, and nothing else.
    pub is_plain: bool,
    /// For the objects that name none.
    pub namespace: Option<Text>,
    /// Whether it takes the plain files of subfolders too.
    pub is_recursive: bool,
}

/// What a release says of its sources.
#[derive(Default)]
struct Sources<'t> {
    paths: Vec<&'t str>,
    are_plain: bool,
    namespace: Option<&'t str>,
    are_recursive: bool,
}

impl ReleaseElsewhere {
    pub(super) fn of(root: Value, kind: &Kind, file: &Arc<File>) -> Option<Self> {
        let Sources { paths, are_plain, namespace, are_recursive } = match (kind.group(), kind.name()) {
            ("helm.toolkit.fluxcd.io", "HelmRelease") => {
                // A bare name is that of a chart in a Helm repository.
                let path = root.text_at(&["spec", "chart", "spec", "chart"]).filter(|chart| chart.contains('/'));
                Sources { paths: Vec::from_iter(path), ..Sources::default() }
            }
            ("helm.cattle.io", "HelmChart") => Sources::default(),
            ("argoproj.io", "Application") => of_application(root.get("spec")?),
            ("argoproj.io", "ApplicationSet") => of_application(root.entry_at(&["spec", "template", "spec"])?.value),
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => of_flux_kustomization(root.get("spec")?),
            _ => return None,
        };
        let top = repository_of(&file.path.as_deref().map_or_else(|| identity(".".as_ref()), folder_of));
        let folders = paths.iter().map(|path| identity(&top.join(path.trim_start_matches('/'))));
        let folders: Vec<PathBuf> = folders.filter(|folder| folder.is_dir()).collect();
        let text = file.slice(&(root.span().start..root.end())).to_ascii_lowercase();
        Some(Self {
            id: Id::new(kind.clone(), root.text_at(&["metadata", "name"])?),
            place: Place::new(file, Fields::of(root, kind, "").name),
            mentions_a_budget: text.contains("disruptionbudget") || text.contains("pdb:"),
            is_plain: are_plain && folders.len() == paths.len(),
            folders,
            namespace: namespace.map(Text::new),
            is_recursive: are_recursive,
        })
    }
}

fn of_application(spec: Value) -> Sources {
    let sources = || spec.get("source").into_iter().chain(spec.get("sources").into_iter().flat_map(Value::items));
    let is_plain = |source: Value| {
        source.get("path").is_some()
            && ["chart", "helm", "kustomize", "plugin"].iter().all(|key| source.get(key).is_none())
    };
    Sources {
        paths: sources().filter_map(|source| source.text_at(&["path"])).collect(),
        are_plain: sources().all(is_plain),
        namespace: spec.text_at(&["destination", "namespace"]),
        are_recursive: sources().any(|source| source.text_at(&["directory", "recurse"]) == Some("true")),
    }
}

fn of_flux_kustomization(spec: Value) -> Sources {
    let has_changes = ["patches", "components"].iter().any(|key| spec.get(key).is_some())
        || spec.entry_at(&["postBuild", "substitute"]).is_some();
    Sources {
        paths: vec![spec.text_at(&["path"]).unwrap_or(".")],
        are_plain: !has_changes,
        namespace: spec.text_at(&["targetNamespace"]),
        are_recursive: true,
    }
}
