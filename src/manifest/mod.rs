//! Manifests in files, read as kubectl reads them, with the position of each field.

mod config;
mod deserialize;
mod documents;
mod file;
mod helm;
mod overlay;
mod scalar;
mod tree;
mod validate;
mod walk;

use std::path::PathBuf;

use foldhash::{HashMap, HashSet};

pub use config::read_settings;
pub use documents::{Content, Definition};
pub use file::{File, Place, Position, Span};
pub use helm::{Operation, PackedRelease, Release, ReleaseObject};
pub use overlay::Overlay;

use crate::{
    cluster::Gap,
    lint::count,
    model::{Id, Text},
};
use tree::Flaw;
use validate::UnknownFields;
use walk::Input;

/// Something about the input itself, rather than about a budget.
#[derive(Debug)]
pub struct Remark {
    pub message: String,
    pub places: Vec<Place>,
}

impl Remark {
    pub fn new(message: String) -> Self {
        Self { message, places: Vec::new() }
    }
}

impl From<Gap> for Remark {
    fn from(gap: Gap) -> Self {
        Self::new(gap.to_string())
    }
}

#[derive(Default)]
pub struct Manifests {
    pub files: Vec<File>,
    pub definitions: Vec<Definition>,
    /// Kubernetes objects of any kind.
    pub objects: usize,
    /// The names of the Namespace objects among them.
    pub namespaces: HashSet<Text>,
    /// What kept some of the input from being checked.
    pub problems: Vec<Remark>,
    pub skipped_templates: usize,
    pub skipped_others: usize,
    /// Parts of workloads, as kustomize patches are.
    pub skipped_patches: usize,
    /// How often each `generateName` has been met.
    generated: HashMap<Id, usize>,
}

impl Manifests {
    /// `-` stands for standard input.
    pub fn read(paths: &[PathBuf]) -> Self {
        let (mut manifests, mut seen) = (Self::default(), HashSet::default());
        for input in paths.iter().flat_map(|path| walk::inputs(path)) {
            match input {
                Ok(input) if !seen.insert(walk::identity(&input.path)) => {}
                Ok(input) if input.in_chart && !input.named => manifests.skipped_templates += 1,
                Ok(input) => match File::read(&input.path) {
                    Ok(file) => manifests.add(file, &input),
                    Err(message) => manifests.problems.push(Remark::new(message)),
                },
                Err(message) => manifests.problems.push(Remark::new(message)),
            }
        }
        manifests
    }

    pub fn of_bytes(name: &str, bytes: Vec<u8>) -> Self {
        let mut manifests = Self::default();
        manifests.add(File::new(name.into(), bytes), &Input { path: name.into(), named: true, in_chart: false });
        manifests
    }

    fn add(&mut self, file: File, input: &Input) {
        let number = self.files.len();
        let remark = |flaw: Flaw| Remark {
            message: flaw.message,
            places: vec![Place { file: number, span: flaw.span.unwrap_or_default() }],
        };
        match documents::read(&file.text, number, UnknownFields::Refused, &mut self.generated) {
            Ok(read) if read.objects == 0 && read.flaws.is_empty() => return self.skipped_others += 1,
            Ok(read) => {
                self.objects += read.objects;
                self.skipped_patches += read.patches;
                self.namespaces.extend(read.namespaces);
                self.definitions.extend(read.definitions);
                self.problems.extend(read.flaws.into_iter().map(remark));
            }
            Err(flaw) if flaw.is_template || (input.in_chart && file.text.contains("{{")) => {
                if !input.named {
                    return self.skipped_templates += 1;
                }
                let message =
                    "this is an unrendered template; render it first, as in `helm template . | drainguard check -`";
                self.problems.push(remark(Flaw { message: message.into(), ..flaw }));
            }
            Err(_) if !input.named && !file.text.contains("apiVersion") => return self.skipped_others += 1,
            // Half a release would show errors that the other half puts right.
            Err(flaw) => self.problems.push(remark(flaw)),
        }
        self.files.push(file);
    }

    /// What was left out, in words.
    pub fn skipped(&self) -> Vec<String> {
        let some = |number: usize, noun, rest| (number > 0).then(|| count(number, noun) + rest);
        let kinds = [
            some(self.skipped_templates, "unrendered template", ""),
            some(self.skipped_others, "file", " without Kubernetes objects"),
            some(self.skipped_patches, "workload", " without pod labels, as in a kustomize patch"),
        ];
        kinds.into_iter().flatten().collect()
    }
}
