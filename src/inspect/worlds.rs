//! Sets of definitions that can be applied together. A repository may hold one app several times.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use foldhash::{HashMap, HashSet};

use crate::{
    manifest::{Content, Definition, File},
    model::{Id, Namespace, Object, Scene, Size, Template, View},
};

/// Some of one namespace's definitions, laid over its live objects if those are given.
pub struct World<'a> {
    live: Option<&'a Namespace>,
    contents: Namespace,
    definitions: HashMap<&'a Id, Vec<&'a Definition>>,
}

impl<'a> World<'a> {
    pub fn new(definitions: impl IntoIterator<Item = &'a Definition>, live: Option<&'a Namespace>) -> Self {
        let mut world = Self { live, contents: Namespace::default(), definitions: HashMap::default() };
        for definition in definitions {
            match &definition.content {
                Content::Object(object) => world.contents.insert(as_applied(object, live), u64::MAX),
                Content::Pod(pod) if live.is_some_and(|live| live.has_pod(&pod.name)) => {}
                Content::Pod(pod) => world.contents.insert_pod(pod.clone()),
                Content::Invalid(_) => continue,
            }
            world.definitions.entry(&definition.id).or_default().push(definition);
        }
        world
    }

    pub fn view(&self) -> View<'_> {
        View::of(self.live).overlaid_with(Some(&self.contents))
    }

    pub fn definition(&self, id: &Id) -> Option<&'a Definition> {
        self.definitions.get(id)?.last().copied()
    }

    fn copies(&self, id: &Id) -> &[&'a Definition] {
        self.definitions.get(id).map_or(&[], |copies| copies)
    }

    /// The objects that bear on budgets and are defined more than once, in order.
    pub fn repeated(&self) -> BTreeMap<&'a Id, &[&'a Definition]> {
        let bears = |definition: &Definition| match definition.object() {
            Some(Object::Workload(workload)) => workload.template != Template::Unknown,
            object => object.is_some(),
        };
        self.definitions
            .iter()
            .filter(|(_, copies)| copies.len() > 1 && bears(copies[0]))
            .map(|(&id, copies)| (id, &copies[..]))
            .collect()
    }
}

/// An apply leaves the live count alone where the file has none.
fn as_applied(object: &Object, live: Option<&Namespace>) -> Object {
    let live_size = live
        .and_then(|live| live.get(object.id()))
        .and_then(|found| found.0.as_workload())
        .map(|workload| workload.size);
    match (object.as_workload().filter(|workload| workload.replicas_defaulted_at.is_some()), live_size) {
        (Some(workload), Some(Size::Replicas(replicas))) => workload.scaled_to(replicas).into(),
        _ => object.clone(),
    }
}

pub struct Worlds<'a> {
    pub whole: World<'a>,
    /// The widest folders, or else files, in which nothing is defined twice. Empty if nothing is at all.
    parts: HashMap<PathBuf, World<'a>>,
    files: &'a [File],
    is_split: bool,
}

impl<'a> Worlds<'a> {
    pub fn new(definitions: &[&'a Definition], files: &'a [File], live: Option<&'a Namespace>) -> Self {
        let whole = World::new(definitions.iter().copied(), live);
        let path = |definition: &Definition| Path::new(&files[definition.file].name);
        let mut torn = HashSet::default();
        for copies in whole.repeated().values() {
            let mut holding = HashSet::default();
            torn.extend(
                copies.iter().flat_map(|copy| path(copy).ancestors()).filter(|folder| !holding.insert(*folder)),
            );
        }
        let is_split = !whole.repeated().is_empty();
        let mut members: HashMap<&Path, Vec<_>> = HashMap::default();
        for &definition in definitions.iter().filter(|_| is_split) {
            if let Some(part) = path(definition).ancestors().take_while(|folder| !torn.contains(folder)).last() {
                members.entry(part).or_default().push(definition);
            }
        }
        let parts = members.into_iter().map(|(part, members)| (part.into(), World::new(members, live))).collect();
        Self { whole, parts, files, is_split }
    }

    /// The folder or file that is judged apart, and that holds the definition.
    pub fn part_of(&self, definition: &Definition) -> Option<(&'a Path, &World<'a>)> {
        Path::new(&self.files[definition.file].name)
            .ancestors()
            .find_map(|folder| Some((folder, self.parts.get(folder)?)))
    }

    /// Where to judge a budget, or the object of which it is unclear which definition goes with it.
    pub fn world_for(&self, definition: &'a Definition) -> Result<&World<'a>, Id> {
        let Some(budget) = definition.object().and_then(Object::as_budget).filter(|_| self.is_split) else {
            return Ok(&self.whole);
        };
        let view = self.whole.view();
        let scene = Scene::new(&view, budget);
        let autoscalers = scene.shares.iter().filter_map(|share| Some(&share.unit.autoscaler?.id));
        let repeated: Vec<&Id> = scene
            .shares
            .iter()
            .map(|share| share.unit.id)
            .chain(autoscalers)
            .filter(|id| self.whole.copies(id).len() > 1)
            .collect();
        let budgets = || scene.rivals.iter().map(|rival| &rival.budget.id).chain([&budget.id]);
        if repeated.is_empty() && !scene.shares.is_empty() && budgets().all(|id| self.whole.copies(id).len() <= 1) {
            return Ok(&self.whole);
        }
        let holds_its_workloads = |part: &&World| {
            let has_any =
                scene.shares.is_empty() || scene.shares.iter().any(|share| part.view().get(share.unit.id).is_some());
            has_any
                && repeated
                    .iter()
                    .all(|id| part.definition(id).is_some() || scene.shares.iter().all(|share| share.unit.id != *id))
        };
        if let Some(part) = self.part_of(definition).map(|found| found.1).filter(holds_its_workloads) {
            return Ok(part);
        }
        let differs = |id: &&Id| self.whole.copies(id).windows(2).any(|pair| pair[0].object() != pair[1].object());
        repeated.into_iter().find(differs).map_or(Ok(&self.whole), |id| Err(id.clone()))
    }
}
