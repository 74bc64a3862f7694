//! From a place in a renderer's output back to the source file.

use std::{
    cell::{OnceCell, RefCell},
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use foldhash::HashMap;

use super::{
    Part,
    chart::CHART_FILE,
    kustomization::{Build, Role},
    origins::{Neighbourhood, Origin, Tool, origins},
    target::Recipe,
};
use crate::manifest::{
    Definition, Field, File, ObjectKey, Place, Span,
    edit::Drafts,
    identity,
    outline::{Outline, OutlinedObject},
};

/// Source files, each read once.
pub struct Sources<'a> {
    drafts: &'a Drafts,
    outlines: RefCell<HashMap<PathBuf, Option<Rc<Outline>>>>,
    neighbourhood: Neighbourhood,
}

/// An object in a source file.
pub struct SourceObject {
    pub file: Arc<File>,
    pub key: ObjectKey,
    pub is_patch: bool,
    /// Where it has the field that was asked for, if its value there is the rendered one.
    field: Option<Span>,
    name: Span,
}

impl SourceObject {
    /// Whether an edit here is all that it takes to change the field.
    pub fn decides_field(&self) -> bool {
        self.field.is_some()
    }
}

pub struct Tracer<'a> {
    part: &'a Part,
    sources: &'a Sources<'a>,
    origins: OnceCell<Vec<Origin>>,
}

impl<'a> Sources<'a> {
    pub fn new(drafts: &'a Drafts) -> Self {
        Self { drafts, outlines: RefCell::default(), neighbourhood: Neighbourhood::default() }
    }

    pub fn tracer(&'a self, part: &'a Part) -> Tracer<'a> {
        Tracer { part, sources: self, origins: OnceCell::new() }
    }

    fn outline(&self, path: &Path) -> Option<Rc<Outline>> {
        let read = || {
            let path = identity(path);
            let bytes = self.drafts.bytes(&path).ok()?;
            Some(Rc::new(Outline::of(Arc::new(File::at(&path, bytes)))))
        };
        self.outlines.borrow_mut().entry(path.into()).or_insert_with(read).clone()
    }
}

/// `minAvailable: "50%"` and `"minAvailable":50%` say the same.
fn words(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|char| !matches!(char, ' ' | '"' | '\''))
}

/// The one line of `files` on which `is_wanted` holds. That is also given the line after it.
fn sole_line(files: impl Iterator<Item = Arc<File>>, is_wanted: impl Fn(&str, &str) -> bool) -> Option<Place> {
    let mut places = Vec::new();
    for file in files {
        let with_next = file.text.lines().map(str::trim).zip(file.text.lines().skip(1).chain([""]));
        for (line, _) in with_next.filter(|(line, next)| is_wanted(line, next)).take(2) {
            let start = (line.as_ptr() as usize - file.text.as_ptr() as usize) as u32;
            places.push(Place::new(&file, start..start + line.len() as u32));
        }
    }
    places.pop().filter(|_| places.is_empty())
}

/// Kustomize may have put a prefix and a suffix around its name.
fn original<'o>(outline: &'o Outline, rendered: &Definition) -> Option<&'o OutlinedObject> {
    let of_kind = || outline.objects.iter().filter(|object| object.key.kind == rendered.id.kind.name());
    let namesakes = of_kind().filter(|object| rendered.id.name.contains(object.key.name.as_str()));
    let in_its_namespace = |object: &OutlinedObject| object.namespace == rendered.namespace;
    let best = namesakes.max_by_key(|object| (object.key.name.len(), in_its_namespace(object)));
    best.or_else(|| of_kind().next().filter(|_| of_kind().count() == 1))
}

impl Tracer<'_> {
    fn origin_of(&self, place: &Place) -> Option<&Origin> {
        let rendered = self.part.rendered().filter(|rendered| Arc::ptr_eq(rendered, &place.file))?;
        let origins = self.origins.get_or_init(|| origins(rendered));
        let after = origins.partition_point(|origin| origin.document.start <= place.start());
        origins[..after].last().filter(|origin| origin.document.contains(&place.start()))
    }

    fn source_file(&self, origin: &Origin, rendered: Option<&Definition>) -> Option<Rc<Outline>> {
        let outline = |path: PathBuf| self.sources.outline(&path);
        match (&self.part.target, origin.tool) {
            (Some(_), Tool::Helm) => outline(origin.file_in_chart(&self.part.origins_from)),
            (Some(_), Tool::Kustomize) => outline(path_clean::clean(self.part.origins_from.join(&origin.path))),
            (None, _) => {
                let mut files: Vec<_> =
                    self.sources.neighbourhood.files_for(origin).into_iter().filter_map(outline).collect();
                if let Some(rendered) = rendered.filter(|_| files.len() > 1) {
                    let is_its_name = |object: &OutlinedObject| rendered.id.name.contains(object.key.name.as_str());
                    files.retain(|file| original(file, rendered).is_some_and(is_its_name));
                }
                files.pop().filter(|_| files.is_empty())
            }
        }
    }

    /// `place` itself, unless it lies in a renderer's output that tells where it comes from.
    pub fn trace(&self, place: &Place) -> Place {
        let Some(origin) = self.origin_of(place) else { return place.clone() };
        let rendered =
            self.part.manifests.definition_at(place).filter(|own| origin.document.contains(&own.fields.start));
        let Some(source) = self.source_file(origin, rendered) else { return self.without_source(origin) };
        let found = match (origin.tool, rendered) {
            (Tool::Kustomize, Some(rendered)) => {
                self.in_kustomization(rendered, rendered.fields.field_at(place.start()))
            }
            (Tool::Kustomize, None) => in_template(&source.file, place, None),
            (Tool::Helm, _) => in_template(&source.file, place, rendered),
        };
        found.unwrap_or_else(|| Place::whole(&source.file))
    }

    /// As for a dependency that is packed, or piped input from another folder.
    fn without_source(&self, origin: &Origin) -> Place {
        let is_chart = self.part.target.as_ref().is_some_and(|target| matches!(target.recipe, Recipe::Helm(_)));
        let chart = is_chart.then(|| self.sources.outline(&self.part.origins_from.join(CHART_FILE))).flatten();
        let as_given = || Arc::new(File::new(origin.path.display().to_string(), Vec::new()));
        Place::whole(&chart.map_or_else(as_given, |chart| chart.file.clone()))
    }

    fn build(&self) -> Option<&Build> {
        self.part.target.as_ref()?.build()
    }

    fn in_kustomization(&self, rendered: &Definition, field: Field) -> Option<Place> {
        let SourceObject { file, field: span, name, .. } = self.source_object(rendered, field)?;
        let in_overlay = || (field == Field::Count).then(|| self.setting_of_count(rendered)).flatten();
        Some(span.map(|span| Place::new(&file, span)).or_else(in_overlay).unwrap_or_else(|| Place::new(&file, name)))
    }

    /// The line of a JSON patch, of an inline patch or of `replicas` that sets the count.
    fn setting_of_count(&self, rendered: &Definition) -> Option<Place> {
        let setting: String = words(rendered.file.slice(rendered.fields.count.as_ref()?)).collect();
        let (key, value) = setting.split_once(':')?;
        let has = |line: &str, wanted: &str| {
            let is_whole = |(_, rest): (&str, &str)| !rest.starts_with(char::is_alphanumeric);
            words(line).collect::<String>().split_once(wanted).is_some_and(is_whole)
        };
        let (pointer, as_value, as_count) =
            (format!("/spec/{key}"), format!("value:{value}"), format!("count:{value}"));
        let sets_it = |line: &str, next: &str| {
            let of_operation = [line, next].into_iter().find(|line| line.contains("value"));
            let is_operation = has(line, &pointer) && of_operation.is_none_or(|line| has(line, &as_value));
            is_operation || has(line, &setting) || (key == "replicas" && has(line, &as_count))
        };
        let build = self.build()?;
        let paths = build.files_as(Role::Patch).chain(build.files_as(Role::Plugin));
        let paths = paths.chain(build.kustomizations.iter().map(AsRef::as_ref));
        sole_line(paths.filter_map(|path| Some(self.sources.outline(path)?.file.clone())), sets_it)
    }

    /// The object that gives `rendered` this field: the last patch that sets it, or else the original.
    pub fn source_object(&self, rendered: &Definition, field: Field) -> Option<SourceObject> {
        let describe = |outline: &Outline, object: &OutlinedObject, is_patch| {
            let text = |file: &File, span: Option<&Span>| span.map(|span| words(file.slice(span)).collect::<String>());
            let own = object.fields.get(field);
            let is_rendered_value = text(&outline.file, own) == text(&rendered.file, rendered.fields.get(field));
            let field = own.filter(|_| is_rendered_value || field != Field::Count).cloned();
            SourceObject {
                file: outline.file.clone(),
                key: object.key.clone(),
                is_patch,
                field,
                name: object.fields.name.clone(),
            }
        };
        if let Some(path) = &rendered.file.path {
            let outline = self.sources.outline(path)?;
            return Some(describe(&outline, outline.object_at(rendered.fields.start)?, false));
        }
        let origin = self.origin_of(&rendered.place(&None)).filter(|origin| origin.tool == Tool::Kustomize)?;
        let outline = self.source_file(origin, Some(rendered))?;
        let original = original(&outline, rendered)?;
        let patches = self.build().filter(|_| matches!(field, Field::Count | Field::Labels));
        let mut patches: Vec<_> = patches
            .into_iter()
            .flat_map(|build| build.files.iter().rev())
            .filter(|file| file.role == Role::Patch)
            .collect();
        patches.sort_by_key(|patch| !patch.naming.fits(&rendered.id.name, rendered.namespace.as_deref()));
        let in_patch = patches.into_iter().filter_map(|patch| self.sources.outline(&patch.path)).find_map(|patch| {
            let names_it = |object: &&OutlinedObject| {
                let ObjectKey { kind, name, .. } = &object.key;
                *kind == original.key.kind
                    && name.contains(original.key.name.as_str())
                    && rendered.id.name.contains(name.as_str())
            };
            patch
                .objects
                .iter()
                .rev()
                .filter(names_it)
                .map(|object| describe(&patch, object, true))
                .find(SourceObject::decides_field)
        });
        in_patch.or_else(|| Some(describe(&outline, original, false)))
    }
}

/// The line with the same key, or else with the object's kind, if there is only one.
fn in_template(template: &Arc<File>, place: &Place, rendered: Option<&Definition>) -> Option<Place> {
    let kind = rendered.map(|rendered| rendered.id.kind.name());
    let mut documents =
        template.documents().filter(|document| kind.is_none_or(|kind| template.find_kind(kind, document).is_some()));
    let document = documents.next().filter(|_| documents.next().is_none())?;
    let key = place.text().split(':').next()?;
    let has_key = |line: &str, _: &str| line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':'));
    let part = Arc::new(File::new(String::new(), template.slice(&document).into()));
    let within = sole_line([part].into_iter(), has_key).and_then(|line| line.span);
    let span = within.map(|span| document.start + span.start..document.start + span.end);
    Some(Place::new(template, span.or_else(|| template.find_kind(kind?, &document))?))
}
