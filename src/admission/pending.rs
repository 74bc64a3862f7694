//! The writes that were allowed a moment ago, which the index cannot know yet or, from a dry run, ever.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use foldhash::HashMap;

use super::{Review, review::Operation};
use crate::{
    model::{Id, Object, Template, Text},
    store::{Namespace, View},
};

/// Longer than a healthy watch lags, or than kubectl takes over the objects of one namespace.
const LIFETIME: Duration = Duration::from_secs(10);
/// About a thousand objects, for each of the two queues.
const MOST_BYTES: usize = 1 << 20;

/// Whose writes, and where. Real writes have no user, since everyone sees them.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Scope {
    namespace: Text,
    dry_run_of: Option<Text>,
}

impl Scope {
    fn real(namespace: &str) -> Self {
        Self { namespace: namespace.into(), dry_run_of: None }
    }

    fn of(review: &Review) -> Self {
        Self { dry_run_of: review.is_dry_run.then(|| review.user.username.clone()), ..Self::real(&review.namespace) }
    }
}

struct Record {
    at: Instant,
    scope: Scope,
    object: Object,
    version: u64,
    bytes: usize,
}

impl Record {
    fn is_of(&self, scope: &Scope, id: &Id) -> bool {
        self.object.id() == id && self.scope == *scope
    }
}

#[derive(Default)]
struct Queue {
    records: VecDeque<Record>,
    bytes: usize,
}

impl Queue {
    fn push(&mut self, record: Record) {
        self.bytes += record.bytes;
        self.records.push_back(record);
    }

    /// The oldest record, if it is from before `oldest` or the queue is too full.
    fn pop_expired(&mut self, oldest: Option<Instant>) -> Option<Record> {
        let record = self.records.pop_front_if(|record| self.bytes > MOST_BYTES || Some(record.at) < oldest)?;
        self.bytes -= record.bytes;
        Some(record)
    }

    fn discard(&mut self, is_gone: impl Fn(&Record) -> bool) {
        self.records.retain(|record| !is_gone(record));
        self.bytes = self.records.iter().map(|record| record.bytes).sum();
    }
}

#[derive(Default)]
pub struct PendingWrites {
    /// The latest record of each object.
    layers: HashMap<Scope, Namespace>,
    real: Queue,
    /// Apart, so that no dry run can push a real write out.
    dry: Queue,
}

impl PendingWrites {
    /// Drops what has expired, and an earlier dry run that this one repeats.
    pub fn prepare(&mut self, review: &Review, id: &Id) {
        self.expire(Instant::now());
        if !review.is_dry_run {
            return;
        }
        let scope = Scope::of(review);
        if self.layers.get(&scope).is_none_or(|layer| layer.get(id).is_none()) {
            return;
        }
        // A bundle names each object once, though one update may be reviewed twice in a row.
        let last = self.dry.records.iter().rfind(|record| record.scope == scope);
        if review.operation == Operation::Create || last.is_none_or(|last| last.object.id() != id) {
            self.layers.remove(&scope);
        }
    }

    fn expire(&mut self, now: Instant) {
        let oldest = now.checked_sub(LIFETIME);
        while let Some(record) = self.real.pop_expired(oldest).or_else(|| self.dry.pop_expired(oldest)) {
            self.remove(&record.scope, record.object.id(), Some(&record.object));
        }
    }

    /// The view with the recent writes that this review may see.
    pub fn over<'a>(&'a self, view: &View<'a>, review: &Review) -> View<'a> {
        let view = view.with_newer(self.layers.get(&Scope::real(&review.namespace)));
        if review.is_dry_run { view.with_newer(self.layers.get(&Scope::of(review))) } else { view }
    }

    /// The object hides a stored one up to `version`.
    pub fn remember(&mut self, review: &Review, object: Object, version: u64) {
        let scope = Scope::of(review);
        let bytes = weight(&object) + review.namespace.len() + scope.dry_run_of.as_ref().map_or(0, Text::len);
        self.layers.entry(scope.clone()).or_default().insert(object.clone(), version);
        let queue = if review.is_dry_run { &mut self.dry } else { &mut self.real };
        queue.push(Record { at: Instant::now(), scope, object, version, bytes });
    }

    /// Forgets a write that was denied after all, and brings back the real one that it had hidden.
    pub fn retract(&mut self, review: &Review, denied: &Object) {
        let scope = Scope::of(review);
        let was_on_top = self.remove(&scope, denied.id(), Some(denied));
        // Its record stays, as the end of the bundle so far.
        if review.is_dry_run {
            return;
        }
        self.real.discard(|record| record.object.is(denied));
        let earlier = self.real.records.iter().rfind(|record| record.is_of(&scope, denied.id()));
        if let Some(earlier) = earlier.filter(|_| was_on_top) {
            self.layers.entry(scope).or_default().insert(earlier.object.clone(), earlier.version);
        }
    }

    /// Other writes stay even once the watch delivers them: a live read may have begun before they were stored.
    pub fn forget_deleted(&mut self, namespace: &str, id: &Id) {
        let scope = Scope::real(namespace);
        if self.remove(&scope, id, None) {
            self.real.discard(|record| record.is_of(&scope, id));
        }
    }

    /// Takes `id` out of its layer, unless a later write than `only` stands there.
    fn remove(&mut self, scope: &Scope, id: &Id, only: Option<&Object>) -> bool {
        let Some(layer) = self.layers.get_mut(scope) else { return false };
        let is_there = layer.get(id).is_some_and(|found| only.is_none_or(|only| only.is(&found.object)));
        if is_there {
            layer.remove(id);
        }
        if layer.is_empty() {
            self.layers.remove(scope);
        }
        is_there
    }
}

/// Roughly the bytes that remembering the object takes.
fn weight(object: &Object) -> usize {
    let variable = match object {
        Object::Budget(budget) => {
            let requirements = budget.selector.iter().flat_map(|selector| selector.requirements());
            let terms = requirements.flat_map(|requirement| requirement.values().iter().chain([&requirement.key]));
            budget.labels.bytes() + budget.annotations.bytes() + terms.map(|term| term.len() + 64).sum::<usize>()
        }
        Object::Workload(workload) => {
            workload.labels.bytes() + if let Template::Labels(labels) = &workload.template { labels.bytes() } else { 0 }
        }
        Object::Autoscaler(autoscaler) => autoscaler.target.name.len(),
    };
    512 + 3 * object.id().name.len() + variable
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Kind, Size, Workload};

    fn body(user: &str, dry_run: bool) -> String {
        let request =
            serde_json::json!({"uid": "1", "namespace": "shop", "dryRun": dry_run, "userInfo": {"username": user}});
        serde_json::json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
            .to_string()
    }

    fn workload(name: &str) -> Object {
        Workload::opaque(Id::new(Kind::Deployment, name), Size::Replicas(1)).into()
    }

    fn sees(memory: &PendingWrites, body: &str, name: &str) -> bool {
        memory.over(&View::of(None), &Review::decode(body.as_bytes()).unwrap()).get(workload(name).id()).is_some()
    }

    #[test]
    fn a_flood_of_dry_runs_stays_bounded_and_leaves_real_writes_alone() {
        let (real, dry, mut memory) = (body("a", false), body("a", true), PendingWrites::default());
        memory.remember(&Review::decode(real.as_bytes()).unwrap(), workload("real"), 0);
        let review = Review::decode(dry.as_bytes()).unwrap();
        let start = Instant::now();
        for number in 0..20_000 {
            memory.remember(&review, workload(&format!("w{number}")), 0);
            memory.expire(start);
            assert!(memory.dry.bytes <= MOST_BYTES);
        }
        assert!(sees(&memory, &real, "real") && sees(&memory, &dry, "w19999") && !sees(&memory, &dry, "w0"));
        assert!(!sees(&memory, &real, "w19999") && !sees(&memory, &body("b", true), "w19999"));
        memory.expire(Instant::now() + LIFETIME * 2);
        assert!(memory.layers.is_empty());
    }

    #[test]
    fn a_denial_brings_back_the_allowed_write_that_it_hid_unless_that_was_deleted() {
        let (body, mut memory) = (body("a", false), PendingWrites::default());
        let review = Review::decode(body.as_bytes()).unwrap();
        let deny = |memory: &mut PendingWrites| {
            let denied = workload("web");
            memory.remember(&review, denied.clone(), 0);
            memory.retract(&review, &denied);
        };
        let allowed = workload("web");
        memory.remember(&review, allowed.clone(), 0);
        deny(&mut memory);
        assert!(memory.over(&View::of(None), &review).get(allowed.id()).unwrap().is(&allowed));
        memory.forget_deleted("shop", allowed.id());
        deny(&mut memory);
        assert!(memory.layers.is_empty() && memory.real.bytes == 0);
    }

    #[test]
    fn a_bundle_that_ended_in_a_denial_starts_over_at_the_object_before() {
        let (body, mut memory) = (body("a", true), PendingWrites::default());
        let review = Review::decode(body.as_bytes()).unwrap();
        let bundle = ["dropped", "web", "denied"].map(workload);
        bundle.iter().for_each(|object| memory.remember(&review, object.clone(), 0));
        memory.retract(&review, &bundle[2]);
        assert!(sees(&memory, &body, "dropped") && !sees(&memory, &body, "denied"));
        memory.prepare(&review, bundle[1].id());
        assert!(!sees(&memory, &body, "dropped"));
    }
}
