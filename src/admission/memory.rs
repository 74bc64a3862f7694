//! The writes that were allowed a moment ago, which the index cannot know yet or, from a dry run, ever.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use foldhash::HashMap;

use super::{Review, write::Write};
use crate::model::{Id, Namespace, Object, Template, Text, View};

/// Longer than a healthy watch lags, or than kubectl takes over the objects of one namespace.
const LIFETIME: Duration = Duration::from_secs(10);
const MOST_BYTES: usize = 4 << 20;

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
        Self {
            dry_run_of: review.is_dry_run().then(|| Text::new(&review.user_info.username)),
            ..Self::real(&review.namespace)
        }
    }
}

#[derive(Default)]
struct Layer {
    objects: Namespace,
    /// The serial number of each object's latest record.
    serials: HashMap<Id, u64>,
    last_serial: u64,
}

struct Record {
    serial: u64,
    at: Instant,
    scope: Scope,
    id: Id,
    bytes: usize,
}

/// Real writes and dry runs each have a queue, so that no dry run can push a real write out.
#[derive(Default)]
struct Queue {
    records: VecDeque<Record>,
    bytes: usize,
}

#[derive(Default)]
pub struct Memory {
    layers: HashMap<Scope, Layer>,
    queues: [Queue; 2],
    serial: u64,
}

impl Memory {
    /// Drops what has expired, and an earlier dry run that this one repeats.
    pub fn prepare(&mut self, review: &Review, write: &Write) {
        self.expire(Instant::now());
        if !review.is_dry_run() {
            return;
        }
        // A bundle names each object once, though one update may be reviewed twice in a row.
        let scope = Scope::of(review);
        let starts_over = |layer: &Layer| {
            layer
                .serials
                .get(write.id())
                .is_some_and(|&serial| serial != layer.last_serial || review.operation == "CREATE")
        };
        if self.layers.get(&scope).is_some_and(starts_over) {
            self.layers.remove(&scope);
        }
    }

    fn expire(&mut self, now: Instant) {
        for position in 0..self.queues.len() {
            loop {
                let queue = &mut self.queues[position];
                let is_full = queue.bytes > MOST_BYTES;
                let Some(record) = queue.records.pop_front_if(|record| is_full || now - record.at > LIFETIME) else {
                    break;
                };
                queue.bytes -= record.bytes;
                if self.layers.get(&record.scope).and_then(|layer| layer.serials.get(&record.id))
                    == Some(&record.serial)
                {
                    self.remove(&record.scope, &record.id);
                }
            }
        }
    }

    /// The view with the recent writes that this review may see.
    pub fn over<'a>(&'a self, view: &View<'a>, review: &Review) -> View<'a> {
        let layer = |scope| self.layers.get(&scope).map(|layer| &layer.objects);
        let view = view.overlaid_with(layer(Scope::real(&review.namespace)));
        if review.is_dry_run() { view.overlaid_with(layer(Scope::of(review))) } else { view }
    }

    /// The object hides stored versions of itself up to `version`.
    pub fn remember(&mut self, review: &Review, object: Object, version: u64) {
        self.serial += 1;
        let (serial, scope, id) = (self.serial, Scope::of(review), object.id().clone());
        let bytes = weight(&object) + review.namespace.len() + review.user_info.username.len();
        let layer = self.layers.entry(scope.clone()).or_default();
        layer.objects.insert(object, version);
        layer.serials.insert(id.clone(), serial);
        layer.last_serial = serial;
        let queue = &mut self.queues[usize::from(review.is_dry_run())];
        queue.records.push_back(Record { serial, at: Instant::now(), scope, id, bytes });
        queue.bytes += bytes;
    }

    pub fn forget(&mut self, review: &Review, id: &Id) {
        self.remove(&Scope::of(review), id);
    }

    /// Other writes stay even once the watch delivers them: a live read may have begun before they were stored.
    pub fn forget_deleted(&mut self, namespace: &str, id: &Id) {
        self.remove(&Scope::real(namespace), id);
    }

    fn remove(&mut self, scope: &Scope, id: &Id) {
        let Some(layer) = self.layers.get_mut(scope) else { return };
        layer.objects.remove(id);
        layer.serials.remove(id);
        if layer.serials.is_empty() {
            self.layers.remove(scope);
        }
    }
}

/// Roughly the bytes that remembering the object takes.
fn weight(object: &Object) -> usize {
    let variable = match object {
        Object::Budget(budget) => {
            let requirements = budget.selector.iter().flat_map(|selector| selector.requirements());
            let terms = requirements.flat_map(|requirement| requirement.values().iter().chain([&requirement.key]));
            budget.labels.weight() + budget.annotations.weight() + terms.map(|term| term.len() + 64).sum::<usize>()
        }
        Object::Workload(workload) => {
            workload.labels.weight()
                + if let Template::Labels(labels) = &workload.template { labels.weight() } else { 0 }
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

    fn sees(memory: &Memory, body: &str, name: &str) -> bool {
        memory.over(&View::default(), &Review::decode(body.as_bytes()).unwrap()).get(workload(name).id()).is_some()
    }

    #[test]
    fn a_flood_of_dry_runs_stays_bounded_and_leaves_real_writes_alone() {
        let (real, dry, mut memory) = (body("a", false), body("a", true), Memory::default());
        memory.remember(&Review::decode(real.as_bytes()).unwrap(), workload("real"), 0);
        let review = Review::decode(dry.as_bytes()).unwrap();
        let start = Instant::now();
        for number in 0..20_000 {
            memory.remember(&review, workload(&format!("w{number}")), 0);
            memory.expire(start);
            assert!(memory.queues[1].bytes <= MOST_BYTES);
        }
        assert!(sees(&memory, &real, "real") && sees(&memory, &dry, "w19999") && !sees(&memory, &dry, "w0"));
        assert!(!sees(&memory, &real, "w19999") && !sees(&memory, &body("b", true), "w19999"));
        memory.expire(Instant::now() + LIFETIME * 2);
        assert!(memory.layers.is_empty());
    }
}
