//! The watched cluster, by namespace, and how far it can be trusted.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use super::{Source, source::Holds};
use crate::{
    lint::Mode,
    model::{BudgetState, Id, Kind, Object, Text, stable_hash},
    objects::RawObject,
    store::{Namespace, Stored},
};

#[derive(Clone)]
pub struct Indexed {
    pub contents: Namespace,
    /// From the namespace's label.
    pub mode: Option<Mode>,
    /// By name.
    pub budget_states: HashMap<Text, Arc<BudgetState>>,
    pub pending_pods: HashSet<Text>,
    /// Rises whenever a budget's state or the Pending pods change.
    pub state_changes: u64,
}

impl Default for Indexed {
    fn default() -> Self {
        Self {
            contents: Namespace::with_checksum(),
            mode: None,
            budget_states: HashMap::default(),
            pending_pods: HashSet::default(),
            state_changes: 0,
        }
    }
}

impl Indexed {
    fn set_budget_state(&mut self, name: Text, state: BudgetState) {
        if self.budget_states.get(&name).is_none_or(|old| **old != state) {
            self.budget_states.insert(name, state.into());
            self.state_changes += 1;
        }
    }
}

/// Each namespace has a lock of its own, and is copied if it changes while a snapshot of it is in use.
type Entry = Arc<RwLock<Arc<Indexed>>>;

#[derive(Clone, Default)]
pub struct Health {
    /// When the API server last showed this source to be current; `None` before its first list.
    pub confirmed: Option<Instant>,
    /// Why it is stale.
    pub failure: Option<String>,
    /// Whether its definition is not installed.
    pub is_absent: bool,
    pub failures: u64,
    pub lists: u64,
    pub undecodable: u64,
}

impl Health {
    pub fn is_stale(&self) -> bool {
        self.confirmed.is_none() || self.failure.is_some()
    }
}

/// Is told of each object that leaves the index, by namespace and id.
type Listener = Box<dyn Fn(&str, &Id) + Send + Sync>;

pub struct Index {
    namespaces: RwLock<HashMap<Text, Entry>>,
    /// In the order of `Source::watched`.
    health: Mutex<Vec<Health>>,
    is_stale: AtomicBool,
    listener: OnceLock<Listener>,
    /// Wakes the sources that wait for their definition.
    pub(super) definition_seen: Notify,
}

impl Default for Index {
    fn default() -> Self {
        Self {
            namespaces: RwLock::default(),
            health: Mutex::new(vec![Health::default(); Source::watched().len()]),
            is_stale: AtomicBool::new(true),
            listener: OnceLock::new(),
            definition_seen: Notify::new(),
        }
    }
}

impl Index {
    fn entry(&self, namespace: &str) -> Option<Entry> {
        self.namespaces.read().get(namespace).cloned()
    }

    /// The watches wait for `read`, so it must be brief.
    pub fn read<T>(&self, namespace: &str, read: impl FnOnce(&Indexed) -> T) -> T {
        match self.entry(namespace) {
            Some(entry) => read(&entry.read()),
            None => read(&Indexed::default()),
        }
    }

    /// For work that may take long.
    pub fn snapshot(&self, namespace: &str) -> Arc<Indexed> {
        self.entry(namespace).map(|entry| entry.read().clone()).unwrap_or_default()
    }

    pub fn names(&self) -> Vec<Text> {
        self.namespaces.read().keys().cloned().collect()
    }

    /// Equal on replicas whose indexes are equal.
    pub fn checksum(&self) -> u64 {
        let of_namespace = |name: Text| match self.read(&name, |indexed| indexed.contents.checksum()) {
            0 => 0,
            checksum => stable_hash((name, checksum)),
        };
        self.names().into_iter().map(of_namespace).fold(0, |sum, checksum| sum ^ checksum)
    }

    pub fn is_stale(&self) -> bool {
        self.is_stale.load(Ordering::Relaxed)
    }

    /// Whether every source has finished its first list.
    pub fn is_listed(&self) -> bool {
        self.health.lock().iter().all(|health| health.confirmed.is_some())
    }

    pub fn health(&self) -> impl Iterator<Item = (&'static Source, Health)> {
        Source::watched().iter().zip(self.health.lock().clone())
    }

    /// False only where a current index has found the definition missing.
    pub(super) fn may_be_installed(&self, source: &Source) -> bool {
        self.is_stale() || !self.health.lock()[source.position()].is_absent
    }

    /// Notes that an object of the kind is being written, which shows that its definition is there.
    pub fn expect(&self, kind: &Kind) {
        if let (Kind::Rollout | Kind::ScaledObject, Some(source)) = (kind, Source::of_kind(kind))
            && std::mem::take(&mut self.health.lock()[source.position()].is_absent)
        {
            self.definition_seen.notify_waiters();
        }
    }

    pub fn on_removal(&self, listener: impl Fn(&str, &Id) + Send + Sync + 'static) {
        self.listener.get_or_init(|| Box::new(listener));
    }

    pub fn report(&self, source: &Source, change: impl FnOnce(&mut Health)) {
        let mut health = self.health.lock();
        change(&mut health[source.position()]);
        self.is_stale.store(health.iter().any(Health::is_stale), Ordering::Relaxed);
    }

    /// One thread writes, so an entry that it finds empty stays so.
    fn write(&self, namespace: &str, change: impl FnOnce(&mut Indexed)) {
        let known = self.entry(namespace);
        let entry = known.unwrap_or_else(|| self.namespaces.write().entry(namespace.into()).or_default().clone());
        let mut indexed = entry.write();
        change(Arc::make_mut(&mut indexed));
        if indexed.contents.is_empty() && indexed.mode.is_none() && indexed.pending_pods.is_empty() {
            self.namespaces.write().remove(namespace);
        }
    }

    pub fn insert(&self, namespace: &str, stored: Stored) {
        self.write(namespace, |indexed| indexed.contents.insert(stored.object, stored.version));
    }

    pub fn remove(&self, namespace: &str, id: &Id) {
        // First, so that whoever finds the object gone has been told.
        if let Some(listener) = self.listener.get() {
            listener(namespace, id);
        }
        self.write(namespace, |indexed| {
            indexed.contents.remove(id);
            if id.kind == Kind::Budget {
                indexed.budget_states.remove(&id.name);
            }
        });
    }

    pub(super) fn apply(&self, source: &Source, raw: RawObject) -> Result<(), String> {
        let namespace = Text::new(raw.metadata.namespace().unwrap_or_default());
        let name = Text::new(raw.metadata.name());
        match &source.holds {
            Holds::Objects(kind) => {
                let state = (*kind == Kind::Budget).then(|| raw.budget_state());
                match raw.into_stored(kind)? {
                    Some(stored) => self.write(&namespace, |indexed| {
                        indexed.contents.insert(stored.object, stored.version);
                        state.into_iter().for_each(|state| indexed.set_budget_state(name.clone(), state));
                    }),
                    None => self.delete(source, &namespace, &name),
                }
            }
            &Holds::Pods(phase) => match raw.metadata.into_pod(phase) {
                Some(pod) => self.write(&namespace, |indexed| indexed.contents.insert_pod(pod)),
                None => self.write(&namespace, |indexed| indexed.contents.insert_passing_pod(&name, phase)),
            },
            Holds::PendingPods => {
                self.write(&namespace, |indexed| indexed.state_changes += u64::from(indexed.pending_pods.insert(name)));
            }
            Holds::Namespaces => {
                let mode = Mode::of_namespace(&raw.metadata.labels);
                if let (None, Some(value)) = (mode, raw.metadata.labels.get(Mode::LABEL)) {
                    let label = Mode::LABEL;
                    tracing::warn!(namespace = %name, value, "{label} is not off, warn, enforce or strict, so it is ignored");
                }
                self.write(&name, |indexed| indexed.mode = mode);
            }
            Holds::Other => {}
        }
        Ok(())
    }

    pub(super) fn delete(&self, source: &Source, namespace: &str, name: &str) {
        match &source.holds {
            Holds::Objects(kind) => self.remove(namespace, &Id::new(kind.clone(), name)),
            &Holds::Pods(phase) => self.write(namespace, |indexed| indexed.contents.remove_pod(name, phase)),
            Holds::PendingPods => {
                self.write(namespace, |indexed| indexed.state_changes += u64::from(indexed.pending_pods.remove(name)));
            }
            Holds::Namespaces => self.write(name, |indexed| indexed.mode = None),
            Holds::Other => {}
        }
    }

    /// Ends a list by dropping what it did not show, given a test of a namespace and a name.
    ///
    /// Lists are applied in place: a second copy would double the memory of a large cluster.
    pub(super) fn sweep(&self, source: &Source, is_listed: impl Fn(&str, &str) -> bool) {
        for namespace in self.names() {
            let is_gone = |name: &&Text| !is_listed(&namespace, name);
            let gone: Vec<Text> = self.read(&namespace, |Indexed { contents, pending_pods, .. }| match &source.holds {
                Holds::Objects(kind) => {
                    let ids = contents.objects().map(Object::id).filter(|id| id.kind == *kind);
                    ids.map(|id| &id.name).filter(is_gone).cloned().collect()
                }
                &Holds::Pods(phase) => contents.pod_names(phase).filter(is_gone).cloned().collect(),
                Holds::PendingPods => pending_pods.iter().filter(is_gone).cloned().collect(),
                Holds::Namespaces if !is_listed("", &namespace) => vec![namespace.clone()],
                Holds::Namespaces | Holds::Other => Vec::new(),
            });
            gone.iter().for_each(|name| self.delete(source, &namespace, name));
        }
    }
}
