//! Edits to source files that keep every other byte.

mod bytes;
mod drafts;
mod splice;
mod syntax;

use foldhash::HashMap;
use json_patch::merge;
use serde_json::Value as Json;

use super::{
    File, ObjectKey, objects_as_json,
    outline::{WrittenObject, for_each_object},
    tree::Flaw,
};
pub use drafts::{Drafts, replace_file};
use splice::{Splice, Splicer};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    /// A JSON merge patch.
    Fields(Json),
    /// The same for an object that is itself a patch, in which a null must be written out.
    FieldsOfPatch(Json),
    /// Another object, to go beside this one.
    Sibling(Json),
}

/// Why a file cannot be edited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Template,
    /// SOPS would refuse the file, since its checksum covers the plain values too.
    Encrypted,
    /// An alias, an anchor or a form of writing is in the way.
    Form,
}

pub type Changes<'a> = HashMap<&'a ObjectKey, &'a Change>;

/// Each object's own, or why it cannot be changed.
fn splices<'a>(text: &str, changes: &Changes<'a>) -> HashMap<&'a ObjectKey, Result<Vec<Splice>, Refusal>> {
    let mut found = HashMap::default();
    let parsed = for_each_object(text, |object| {
        if let Some((&key, change)) = changes.get_key_value(&object.key) {
            let mut splicer = Splicer::new(text);
            found.insert(
                key,
                change_object(&mut splicer, &object, change).and_then(|()| splicer.finish().ok_or(Refusal::Form)),
            );
        }
        Ok(())
    });
    let Err(Flaw { is_template, .. }) = parsed else { return found };
    changes.keys().map(|&key| (key, Err(if is_template { Refusal::Template } else { Refusal::Form }))).collect()
}

/// The changes that cannot be made, as far as one pass over the file shows.
pub fn refusals<'a>(bytes: Vec<u8>, changes: &Changes<'a>) -> HashMap<&'a ObjectKey, Refusal> {
    let outcomes = splices(&File::new(String::new(), bytes).text, changes).into_iter();
    outcomes.filter_map(|(key, outcome)| Some((key, outcome.err()?))).collect()
}

/// The file's bytes after the changes, if these are then the only difference in what it says.
pub fn edited(bytes: &[u8], changes: &Changes) -> Result<Vec<u8>, Refusal> {
    let before = File::new(String::new(), bytes.into());
    let mut by_object: Vec<_> = splices(&before.text, changes).into_iter().collect();
    // Where two go in at one place, a field of the last item comes before a new item.
    by_object.sort_unstable_by_key(|(key, _)| (matches!(changes[key], Change::Sibling(_)), *key));
    let mut all: Vec<Splice> =
        by_object.into_iter().map(|(_, own)| own).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
    all.sort_by_key(|splice| (splice.span.start, splice.span.end));
    let after = bytes::spliced(bytes, all);
    let says_what_it_should = differs_only_by(&before.text, &File::new(String::new(), after.clone()).text, changes);
    if says_what_it_should == Some(true) { Ok(after) } else { Err(Refusal::Form) }
}

fn change_object(splicer: &mut Splicer, object: &WrittenObject, change: &Change) -> Result<(), Refusal> {
    let is_rendered_later = object.value.entries().iter().any(|entry| {
        let is_decisive = entry.name == "metadata" || entry.name == "spec";
        let has_action = |inner: &super::tree::Entry| inner.value.text().is_some_and(|text| text.contains("{{"));
        is_decisive && entry.value.entries().iter().any(has_action)
    });
    if object.is_in_template || is_rendered_later {
        return Err(Refusal::Template);
    }
    if object.value.get("sops").is_some() {
        return Err(Refusal::Encrypted);
    }
    let done = match (change, object.list) {
        (Change::Fields(patch), _) => splicer.patch(object.value, patch, splice::Nulls::Remove),
        (Change::FieldsOfPatch(patch), _) => splicer.patch(object.value, patch, splice::Nulls::Write),
        (Change::Sibling(new), Some(list)) => splicer.append_items(list, std::slice::from_ref(new)),
        (Change::Sibling(new), None) => splicer.append_document(object.value, new),
    };
    done.ok_or(Refusal::Form)
}

fn differs_only_by(before: &str, after: &str, changes: &Changes) -> Option<bool> {
    let mut expected = Vec::new();
    for mut object in objects_as_json(before).ok()? {
        match changes.get(&object.key) {
            Some(Change::Fields(patch) | Change::FieldsOfPatch(patch)) => merge(&mut object.json, patch),
            Some(Change::Sibling(new)) => expected.push(new.clone()),
            None => {}
        }
        expected.push(object.json);
    }
    let found = objects_as_json(after).ok()?.into_iter().map(|object| object.json).collect();
    Some(are_the_same_objects(expected, found))
}

/// In any order. A field that is null is a field left out.
pub fn are_the_same_objects(some: Vec<Json>, others: Vec<Json>) -> bool {
    let [some, others] = [some, others].map(|objects| {
        let without_nulls = |object: Json| {
            let mut kept = Json::Null;
            merge(&mut kept, &object);
            kept.sort_all_objects();
            kept.to_string()
        };
        let mut texts: Vec<String> = objects.into_iter().map(without_nulls).collect();
        texts.sort_unstable();
        texts
    });
    some == others
}
