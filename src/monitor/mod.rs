//! Keeps judging the whole index as it changes, for the metrics, the Events, the conditions and the Reports.

mod hold;
mod judgement;
mod owners;
mod publish;

use std::{
    sync::Arc,
    thread::sleep,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use jiff::Timestamp;
use parking_lot::Mutex;

pub use judgement::{JudgedBudget, Judgement, Standing, StandingFinding};
pub use owners::keep_reading_scales;
pub use publish::{Output, Outputs, Writer, WriterHealth, clear_conditions};

use crate::{
    cluster::{Coverage, Index},
    lint::{Settings, Severity},
    model::Text,
};
use judgement::Occasion;

const PAUSE: Duration = Duration::from_secs(1);
/// However large the namespaces that keep changing, most of a core stays free.
const REST_TO_WORK: u32 = 4;

/// By namespace.
pub type Judgements = HashMap<Text, Arc<Judgement>>;

pub struct Monitor {
    settings: Arc<Settings>,
    index: Arc<Index>,
    /// The namespaces that the API server keeps from the webhook.
    left_out: Vec<Text>,
    /// The mildest finding that some output shows in words.
    least_worded: Option<Severity>,
    /// `None` until the first is made.
    judgements: Mutex<Option<Arc<Judgements>>>,
}

impl Monitor {
    pub fn new(settings: Arc<Settings>, index: Arc<Index>, coverage: &Coverage, outputs: &Outputs) -> Self {
        let of_errors = (outputs.events || outputs.conditions).then_some(Severity::Error);
        let least_worded = outputs.reports.then_some(Severity::Note).or(of_errors);
        let left_out = coverage.excluded_namespaces.clone();
        Self { settings, index, left_out, least_worded, judgements: Mutex::default() }
    }

    pub fn judgements(&self) -> Arc<Judgements> {
        self.judgements.lock().clone().unwrap_or_default()
    }

    fn has_judged(&self) -> bool {
        self.judgements.lock().is_some()
    }

    /// Takes a thread of its own, so that no watch waits for a large namespace.
    pub fn keep_judging(&self) -> ! {
        // Half an index would show errors that are not there.
        while !self.index.is_listed() {
            sleep(PAUSE / 10);
        }
        loop {
            let began = Instant::now();
            let judgements = self.judge_what_changed(Timestamp::now());
            *self.judgements.lock() = Some(Arc::new(judgements));
            sleep(PAUSE.max(began.elapsed() * REST_TO_WORK));
        }
    }

    fn judge_what_changed(&self, now: Timestamp) -> Judgements {
        let (previous, mut judgements) = (self.judgements(), Judgements::default());
        for namespace in self.index.names() {
            let last = previous.get(&namespace);
            let still_holds =
                |last: &&Arc<Judgement>| self.index.read(&namespace, |indexed| last.holds_for(indexed, now));
            let judgement = last.filter(still_holds).cloned().unwrap_or_else(|| {
                let Self { settings, least_worded, .. } = self;
                let is_left_out = self.left_out.contains(&namespace);
                let occasion =
                    Occasion { settings, namespace: &namespace, is_left_out, now, least_worded: *least_worded };
                Arc::new(occasion.judge(&self.index.snapshot(&namespace), last.map(AsRef::as_ref)))
            });
            judgements.insert(namespace, judgement);
        }
        judgements
    }
}
