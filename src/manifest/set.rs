//! Manifests that are judged together: the plain files, or what one kustomization or chart renders.

use std::{ops::Range, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::{
    Definition, File, Place, ReleaseElsewhere, Remark, Unread, Variables,
    documents::{self, Read, Sender},
    skipped::{Reason, Skipped},
    tree::Flaw,
};
use crate::model::{Id, Kind, Text};

pub(super) const RENDER_FIRST: &str =
    "this is an unrendered template; render it first, as in `helm template . | drainguard check -`";

#[derive(Default)]
pub struct Manifests {
    pub definitions: Vec<Definition>,
    /// Kubernetes objects of any kind.
    pub objects: usize,
    /// The names of the Namespace objects among them.
    pub namespaces: HashSet<Text>,
    pub releases: Vec<ReleaseElsewhere>,
    pub unread: Vec<Unread>,
    /// What kept some of the input from being checked.
    pub problems: Vec<Remark>,
    pub skipped: Skipped,
    /// Each file's definitions, by its name.
    by_file: HashMap<String, Range<usize>>,
    /// How often each `generateName` has been met.
    generated: HashMap<Id, usize>,
}

/// How a file came to be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Found {
    /// On the command line or from a renderer, so it is meant to hold manifests.
    Named,
    InFolder,
}

impl Manifests {
    pub fn add(&mut self, file: &Arc<File>, found: Found, variables: &Variables) {
        let remark = |flaw: Flaw| Remark::at(Place::new(file, flaw.span.unwrap_or_default()), flaw.message);
        match documents::read(file, Sender::Kubectl(variables), &mut self.generated) {
            Ok(read) if read.objects == 0 && read.unread.is_empty() && read.flaws.is_empty() => {
                self.skipped.add(Reason::NotKubernetes, file.path.is_some().into());
            }
            Ok(mut read) => {
                self.problems.extend(read.flaws.drain(..).map(remark));
                self.take(file, read);
            }
            Err(flaw) if flaw.is_template && found == Found::Named => {
                self.problems.push(remark(Flaw { message: RENDER_FIRST.into(), ..flaw }));
            }
            Err(flaw) if flaw.is_template => {
                self.skipped.add(Reason::Template, 1);
                if let Some(budget) = file.find_kind(Kind::Budget.name(), &file.all()) {
                    let message = "a budget was not checked: its file is a template, and belongs to no chart. Pipe \
                                   what it renders into `drainguard check -`, and list it under `check.exclude`";
                    self.problems.push(Remark::at(Place::new(file, budget), message.into()));
                }
            }
            Err(_) if found == Found::InFolder && !file.text.contains("apiVersion") => {
                self.skipped.add(Reason::NotKubernetes, 1);
            }
            // Half a release would show errors that the other half puts right.
            Err(flaw) => self.problems.push(remark(flaw)),
        }
    }

    fn take(&mut self, file: &File, read: Read) {
        let with_stand_in = read.definitions.iter().filter(|definition| definition.fields.is_count_unresolved);
        self.skipped.add(Reason::Placeholder, read.unread.len() + with_stand_in.count());
        self.skipped.add(Reason::Patch, read.patches);
        self.objects += read.objects;
        self.namespaces.extend(read.namespaces);
        self.releases.extend(read.releases);
        self.unread.extend(read.unread);
        let first = self.definitions.len();
        self.definitions.extend(read.definitions);
        self.by_file.insert(file.name.clone(), first..self.definitions.len());
    }

    pub(super) fn set_default_namespace(&mut self, file: &File, namespace: &Text) {
        let of_file = self.by_file.get(&file.name).cloned().unwrap_or_default();
        self.definitions[of_file].iter_mut().for_each(|own| _ = own.namespace.get_or_insert_with(|| namespace.clone()));
    }

    /// The last definition that begins at or before the place.
    pub fn definition_at(&self, place: &Place) -> Option<&Definition> {
        let of_file = &self.definitions[self.by_file.get(&place.file.name)?.clone()];
        of_file[..of_file.partition_point(|definition| definition.fields.start <= place.start())].last()
    }
}
