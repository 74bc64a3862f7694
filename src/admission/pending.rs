//! One namespace's writes that were allowed a moment ago, which the index cannot know yet or, from a dry run, ever.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use foldhash::HashMap;

use super::case::{Case, Subject};
use crate::{
    model::{Id, Object, Text},
    store::{Namespace, Stored, View},
};

/// Longer than a healthy watch lags, or than kubectl takes over the objects of one namespace.
pub const LIFETIME: Duration = Duration::from_secs(10);
/// About a thousand objects, for each of a namespace's two queues.
const MOST_BYTES: usize = 1 << 20;
/// Past this much in all namespaces together, a queue that grows keeps only its last few writes.
const MOST_BYTES_IN_ALL: usize = 8 << 20;
const FEW_BYTES: usize = 16 << 10;
/// The version of a write that hides the stored object, whatever the version of that.
const ON_TOP: u64 = u64::MAX;

/// The place of a review among those of its namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence(u64);

pub enum Event {
    /// The watch has begun to take the object out of the index.
    Deleted {
        id: Id,
        at: Instant,
    },
    Denied(Sequence),
}

pub struct PendingWrite {
    pub at: Instant,
    pub object: Object,
    sequence: Sequence,
    /// The version of the stored object that it was made from; 0 for a new object.
    replaces: u64,
    /// It hides the indexed object up to this version.
    version: u64,
    /// `None` for a real write, which everyone sees.
    dry_run_of: Option<Text>,
    bytes: usize,
}

#[derive(Default)]
struct Queue {
    writes: VecDeque<PendingWrite>,
    bytes: usize,
}

pub struct PendingWrites {
    real: Queue,
    /// Apart, so that no dry run can push a real write out.
    dry: Queue,
    /// The latest write of each object, by `dry_run_of`.
    layers: HashMap<Option<Text>, Namespace>,
    last: Sequence,
    bytes_in_all: Arc<AtomicUsize>,
}

impl Drop for PendingWrites {
    fn drop(&mut self) {
        self.bytes_in_all.fetch_sub(self.real.bytes + self.dry.bytes, Ordering::Relaxed);
    }
}

fn dry_run_of(case: &Case) -> Option<Text> {
    case.is_dry_run.then(|| case.user.clone())
}

impl PendingWrites {
    pub fn new(bytes_in_all: Arc<AtomicUsize>) -> Self {
        Self {
            real: Queue::default(),
            dry: Queue::default(),
            layers: HashMap::default(),
            last: Sequence(0),
            bytes_in_all,
        }
    }

    pub fn catch_up(&mut self, events: Vec<Event>, now: Instant) {
        for event in events {
            match event {
                Event::Deleted { id, at } => self.note_deletion(&id, at),
                Event::Denied(sequence) => self.retract(sequence),
            }
        }
        let is_crowded = self.bytes_in_all.load(Ordering::Relaxed) > MOST_BYTES_IN_ALL;
        let most_bytes = if is_crowded { FEW_BYTES } else { MOST_BYTES };
        let pop_expired = |queue: &mut Queue| {
            let is_full = queue.bytes > most_bytes;
            let write =
                queue.writes.pop_front_if(|write| is_full || now.saturating_duration_since(write.at) > LIFETIME)?;
            queue.bytes -= write.bytes;
            Some(write)
        };
        while let Some(write) = pop_expired(&mut self.real).or_else(|| pop_expired(&mut self.dry)) {
            self.bytes_in_all.fetch_sub(write.bytes, Ordering::Relaxed);
            self.hide(&write.dry_run_of, &write.object);
        }
    }

    /// Begins the review's turn, and drops an earlier dry run that this one repeats.
    pub fn prepare(&mut self, case: &Case) {
        self.last.0 += 1;
        let (Subject::Write(write), user @ Some(_)) = (&case.subject, dry_run_of(case)) else { return };
        if self.layers.get(&user).is_none_or(|bundle| bundle.get(&write.id).is_none()) {
            return;
        }
        // A bundle names each object once, though one update may be reviewed twice in a row.
        let last = self.dry.writes.iter().rfind(|earlier| earlier.dry_run_of == user);
        if write.is_create() || last.is_none_or(|last| *last.object.id() != write.id) {
            self.layers.remove(&user);
        }
    }

    pub fn last_sequence(&self) -> Sequence {
        self.last
    }

    pub fn has_real_writes(&self) -> bool {
        self.layers.contains_key(&None)
    }

    pub fn with_real_writes<'a>(&'a self, view: &View<'a>) -> View<'a> {
        view.with_newer(self.layers.get(&None))
    }

    /// Adds the objects that came earlier in the bundle, if the case is a dry run.
    pub fn with_dry_runs<'a>(&'a self, view: &View<'a>, case: &Case) -> View<'a> {
        view.with_newer(dry_run_of(case).and_then(|user| self.layers.get(&Some(user))))
    }

    /// The real writes before `sequence` that `live` shows no sign of, in order.
    pub fn unstored<'a>(&'a self, sequence: Sequence, live: &'a View) -> impl Iterator<Item = &'a PendingWrite> {
        let earlier = self.real.writes.iter().take_while(move |write| write.sequence < sequence);
        earlier.filter(|write| live.stored(write.object.id()).map_or(0, |stored| stored.version) == write.replaces)
    }

    /// `indexed` is the object of that name in the index.
    pub fn remember(&mut self, case: &Case, object: Object, replaces: u64, indexed: Option<&Stored>) {
        let is_create = matches!(&case.subject, Subject::Write(write) if write.is_create());
        let version = match indexed {
            _ if case.is_dry_run => ON_TOP,
            // Either the name is taken, or the watch has yet to deliver the deletion of its last holder.
            Some(_) if is_create => ON_TOP,
            Some(indexed) => indexed.version.max(replaces),
            None => replaces,
        };
        let (bytes, dry_run_of) = (bytes_of(&object), dry_run_of(case));
        self.layers.entry(dry_run_of.clone()).or_default().insert(object.clone(), version);
        let queue = if case.is_dry_run { &mut self.dry } else { &mut self.real };
        let (at, sequence) = (Instant::now(), self.last);
        queue.writes.push_back(PendingWrite { at, object, sequence, replaces, version, dry_run_of, bytes });
        queue.bytes += bytes;
        self.bytes_in_all.fetch_add(bytes, Ordering::Relaxed);
    }

    /// Forgets a write that was denied after all, and brings back the real one that it had hidden.
    fn retract(&mut self, sequence: Sequence) {
        // A dry run stays in its queue, as the end of the bundle so far.
        if let Some(denied) = self.dry.writes.iter().rfind(|write| write.sequence == sequence) {
            return self.hide(&denied.dry_run_of.clone(), &denied.object.clone());
        }
        if let Some(denied) = self.real.writes.iter().rfind(|write| write.sequence == sequence) {
            self.keep_real_writes(&denied.object.id().clone(), |write| write.sequence != sequence);
        }
    }

    /// Other writes stay even once the watch delivers them: a live read may have begun before they were stored.
    fn note_deletion(&mut self, id: &Id, at: Instant) {
        if self.layers.get(&None).is_some_and(|layer| layer.get(id).is_some()) {
            self.keep_real_writes(id, |write| {
                let follows_the_deletion = write.version == ON_TOP || (write.replaces == 0 && write.at > at);
                write.version = write.replaces;
                follows_the_deletion
            });
        }
    }

    /// Drops those real writes of `id` that do not stay, and shows the latest of the others.
    fn keep_real_writes(&mut self, id: &Id, mut stays: impl FnMut(&mut PendingWrite) -> bool) {
        self.real.writes.retain_mut(|write| write.object.id() != id || stays(write));
        let bytes = self.real.writes.iter().map(|write| write.bytes).sum();
        self.bytes_in_all.fetch_sub(self.real.bytes - bytes, Ordering::Relaxed);
        self.real.bytes = bytes;
        let layer = self.layers.entry(None).or_default();
        match self.real.writes.iter().rfind(|write| write.object.id() == id) {
            Some(latest) => layer.insert(latest.object.clone(), latest.version),
            None => layer.remove(id),
        }
        if layer.is_empty() {
            self.layers.remove(&None);
        }
    }

    /// Takes an object out of its layer, unless a later write stands there.
    fn hide(&mut self, dry_run_of: &Option<Text>, object: &Object) {
        let Some(layer) = self.layers.get_mut(dry_run_of) else { return };
        if layer.get(object.id()).is_some_and(|shown| shown.object.is(object)) {
            layer.remove(object.id());
        }
        if layer.is_empty() {
            self.layers.remove(dry_run_of);
        }
    }
}

/// Roughly what remembering the object takes.
fn bytes_of(object: &Object) -> usize {
    let variable = match object {
        Object::Budget(budget) => {
            let requirements = budget.selector.iter().flat_map(|selector| selector.requirements());
            let terms = requirements.flat_map(|requirement| requirement.values().iter().chain([&requirement.key]));
            budget.labels.bytes() + budget.annotations.bytes() + terms.map(|term| term.len() + 64).sum::<usize>()
        }
        Object::Workload(workload) => workload.labels.bytes() + workload.template_labels().map_or(0, |own| own.bytes()),
        Object::Autoscaler(autoscaler) => autoscaler.target.name.len(),
    };
    512 + 3 * object.id().name.len() + variable
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        admission::{Review, write::Write},
        judge::{Writer, WriterKind},
        model::Kind,
    };

    fn case(name: &str, dry_run_of: Option<&str>) -> Case {
        let request = json!({
            "uid": "1", "kind": {"group": "apps", "kind": "Deployment"}, "object": {"metadata": {"name": name}},
            "dryRun": dry_run_of.is_some(), "userInfo": {"username": dry_run_of.unwrap_or("someone")},
        });
        let body =
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string();
        let review = Review::decode(body.as_bytes()).unwrap();
        let write = Write::of(&review, &Default::default(), &Default::default()).unwrap().unwrap();
        Case::new(Default::default(), &review, "shop", Subject::Write(write), Writer::new(WriterKind::Person))
    }

    fn id(name: &str) -> Id {
        Id::new(Kind::Deployment, name)
    }

    impl PendingWrites {
        fn allow(&mut self, case: &Case, indexed: Option<&Stored>) -> Object {
            let Subject::Write(write) = &case.subject else { unreachable!() };
            let object = write.after(&View::default()).unwrap();
            self.prepare(case);
            self.remember(case, object.clone(), 0, indexed);
            object
        }

        fn tell(&mut self, event: Event) {
            self.catch_up(vec![event], Instant::now());
        }

        fn shows(&self, name: &str, dry_run_of: Option<&str>) -> Option<&Object> {
            self.with_dry_runs(&self.with_real_writes(&View::default()), &case("", dry_run_of)).get(&id(name))
        }
    }

    #[test]
    fn a_flood_of_dry_runs_stays_bounded_and_leaves_real_writes_alone() {
        let mut pending = PendingWrites::new(Arc::default());
        pending.allow(&case("real", None), None);
        let start = Instant::now();
        for number in 0..20_000 {
            pending.allow(&case(&format!("w{number}"), Some("a")), None);
            pending.catch_up(Vec::new(), start);
            assert!(pending.dry.bytes <= MOST_BYTES);
        }
        let sees = |name, dry_run_of| pending.shows(name, dry_run_of).is_some();
        assert!(sees("real", None) && sees("w19999", Some("a")) && !sees("w0", Some("a")));
        assert!(!sees("w19999", None) && !sees("w19999", Some("b")));
        pending.catch_up(Vec::new(), Instant::now() + LIFETIME * 2);
        assert!(pending.layers.is_empty() && pending.bytes_in_all.load(Ordering::Relaxed) == 0);
    }

    #[test]
    fn a_denial_brings_back_the_allowed_write_that_it_hid_unless_that_was_deleted() {
        let mut pending = PendingWrites::new(Arc::default());
        let deny = |pending: &mut PendingWrites| {
            pending.allow(&case("web", None), None);
            pending.tell(Event::Denied(pending.last_sequence()));
        };
        let allowed = pending.allow(&case("web", None), None);
        deny(&mut pending);
        assert!(pending.shows("web", None).unwrap().is(&allowed));
        pending.tell(Event::Deleted { id: id("web"), at: Instant::now() });
        deny(&mut pending);
        assert!(pending.layers.is_empty() && pending.real.bytes == 0);
    }

    #[test]
    fn a_new_object_outlasts_the_late_news_that_its_namesake_was_deleted() {
        let mut pending = PendingWrites::new(Arc::default());
        let old = Stored { object: pending.allow(&case("web", None), None), version: 7 };
        let new = pending.allow(&case("web", None), Some(&old));
        pending.tell(Event::Deleted { id: id("web"), at: Instant::now() });
        assert!(pending.shows("web", None).unwrap().is(&new));
        pending.tell(Event::Deleted { id: id("web"), at: Instant::now() });
        assert!(pending.shows("web", None).is_none());
    }

    #[test]
    fn a_bundle_that_ended_in_a_denial_starts_over_at_the_object_before() {
        let mut pending = PendingWrites::new(Arc::default());
        for name in ["dropped", "web", "denied"] {
            pending.allow(&case(name, Some("a")), None);
        }
        pending.tell(Event::Denied(pending.last_sequence()));
        assert!(pending.shows("dropped", Some("a")).is_some() && pending.shows("denied", Some("a")).is_none());
        pending.prepare(&case("web", Some("a")));
        assert!(pending.shows("dropped", Some("a")).is_none());
    }
}
