//! The watched cluster, by namespace, and how far it can be trusted.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicU32, Ordering},
    },
    time::Instant,
};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use super::{Source, source::Holds};
use crate::{
    lint::Mode,
    model::{Id, Namespace, Object, Text},
    objects::RawObject,
};

struct Entry {
    contents: Namespace,
    mode: Option<Mode>,
}

#[derive(Clone, Default)]
pub struct Health {
    /// When the API server last showed this source to be current; `None` before its first list.
    pub confirmed: Option<Instant>,
    /// Why it is stale.
    pub failure: Option<String>,
    pub failures: u64,
    pub lists: u64,
    pub undecodable: u64,
}

impl Health {
    pub fn is_stale(&self) -> bool {
        self.confirmed.is_none() || self.failure.is_some()
    }
}

/// Hears of each object that leaves the index.
type Listener = Box<dyn Fn(&str, &Id) + Send + Sync>;

pub struct Index {
    namespaces: RwLock<HashMap<Text, Entry>>,
    health: Vec<Mutex<Health>>,
    /// One bit a source, so that a review takes no lock to ask.
    stale: AtomicU32,
    listener: OnceLock<Listener>,
}

impl Default for Index {
    fn default() -> Self {
        let health: Vec<_> = Source::watched().iter().map(|_| Mutex::default()).collect();
        let stale = AtomicU32::new((1 << health.len()) - 1);
        Self { namespaces: RwLock::default(), health, stale, listener: OnceLock::new() }
    }
}

impl Index {
    /// Watches wait for `read`, and reviews wait for them, so it must be brief.
    pub fn read<T>(&self, namespace: &str, read: impl FnOnce(Option<&Namespace>, Option<Mode>) -> T) -> T {
        let namespaces = self.namespaces.read();
        let entry = namespaces.get(namespace);
        read(entry.map(|entry| &entry.contents), entry.and_then(|entry| entry.mode))
    }

    pub fn checksums(&self) -> Vec<(Text, u64)> {
        self.namespaces.read().iter().map(|(name, entry)| (name.clone(), entry.contents.checksum())).collect()
    }

    pub fn is_stale(&self) -> bool {
        self.stale.load(Ordering::Relaxed) != 0
    }

    pub fn health(&self) -> impl Iterator<Item = (&'static Source, Health)> {
        Source::watched().iter().zip(self.health.iter().map(|health| health.lock().clone()))
    }

    pub fn on_removal(&self, listener: impl Fn(&str, &Id) + Send + Sync + 'static) {
        self.listener.get_or_init(|| Box::new(listener));
    }

    pub(super) fn report(&self, source: &Source, change: impl FnOnce(&mut Health)) {
        let Some(position) = Source::watched().iter().position(|known| std::ptr::eq(known, source)) else { return };
        let mut health = self.health[position].lock();
        change(&mut health);
        if health.is_stale() {
            self.stale.fetch_or(1 << position, Ordering::Relaxed);
        } else {
            self.stale.fetch_and(!(1 << position), Ordering::Relaxed);
        }
    }

    fn write(&self, namespace: &str, change: impl FnOnce(&mut Entry)) {
        let mut namespaces = self.namespaces.write();
        let entry = namespaces
            .entry(namespace.into())
            .or_insert_with(|| Entry { contents: Namespace::with_checksum(), mode: None });
        change(entry);
        if entry.contents.is_empty() && entry.mode.is_none() {
            namespaces.remove(namespace);
        }
    }

    pub fn set(&self, namespace: &str, id: &Id, object: Option<Object>, version: u64) {
        let Some(object) = object else {
            self.write(namespace, |entry| entry.contents.remove(id));
            return self.listener.get().map_or((), |listener| listener(namespace, id));
        };
        self.write(namespace, |entry| entry.contents.insert(object, version));
    }

    pub(super) fn apply(&self, source: &Source, raw: RawObject) -> Result<(), String> {
        let (namespace, name) =
            (Text::new(raw.metadata.namespace().unwrap_or_default()), Text::new(raw.metadata.name()));
        match &source.holds {
            Holds::Objects(kind) => {
                let (id, version) = (Id::new(kind.clone(), &name), raw.metadata.version());
                self.set(&namespace, &id, raw.into_object(kind.clone())?, version);
            }
            &Holds::Pods { finished } => match raw.metadata.into_pod(finished) {
                Some(pod) => self.write(&namespace, |entry| entry.contents.insert_pod(pod)),
                None => self.delete(source, &namespace, &name),
            },
            Holds::Namespaces => {
                let mode = Mode::of_namespace(&raw.metadata.labels);
                if let (None, Some(value)) = (mode, raw.metadata.labels.get(Mode::LABEL)) {
                    tracing::warn!(namespace = %name, value, "{} is not off, warn, enforce or strict, so it is ignored", Mode::LABEL);
                }
                self.write(&name, |entry| entry.mode = mode);
            }
            Holds::Other => {}
        }
        Ok(())
    }

    pub(super) fn delete(&self, source: &Source, namespace: &str, name: &str) {
        match &source.holds {
            Holds::Objects(kind) => self.set(namespace, &Id::new(kind.clone(), name), None, 0),
            &Holds::Pods { finished } => self.write(namespace, |entry| entry.contents.remove_pod(name, finished)),
            Holds::Namespaces => self.write(name, |entry| entry.mode = None),
            Holds::Other => {}
        }
    }

    /// Ends a list by dropping what it did not show, given a test of a namespace and a name.
    ///
    /// Lists are applied in place: a second copy would double the memory of a large cluster.
    pub(super) fn sweep(&self, source: &Source, listed: impl Fn(&str, &str) -> bool) {
        for (namespace, _) in self.checksums() {
            let gone = |name: &&Text| !listed(&namespace, name);
            let names: Vec<Text> = self.read(&namespace, |contents, _| match (&source.holds, contents) {
                (Holds::Objects(kind), Some(contents)) => {
                    let ids = contents.objects().map(Object::id);
                    ids.filter(|id| id.kind == *kind).map(|id| &id.name).filter(gone).cloned().collect()
                }
                (&Holds::Pods { finished }, Some(contents)) => {
                    contents.pod_names(finished).filter(gone).cloned().collect()
                }
                (Holds::Namespaces, _) if !listed("", &namespace) => vec![namespace.clone()],
                _ => Vec::new(),
            });
            names.iter().for_each(|name| self.delete(source, &namespace, name));
        }
    }
}
