//! From a review to a verdict.

mod assess;
mod evidence;
mod memory;
mod review;
mod verdict;
mod write;
mod writer;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

pub use assess::mode_that_denies;
pub use review::Review;
pub use verdict::{Outcome, Verdict};

use crate::{
    cluster::{ApiError, Consistency, Index, LiveReader},
    lint::{DryRun, Linter, Mode, Settings},
    model::{Namespace, View},
};
use assess::{Assessment, Context};
use memory::Memory;
use write::Write;

pub struct Reviewer {
    settings: Arc<Settings>,
    index: Arc<Index>,
    pub live: LiveReader,
    memory: Arc<Mutex<Memory>>,
}

impl Reviewer {
    pub fn new(settings: Arc<Settings>, index: Arc<Index>, live: LiveReader) -> Self {
        let memory = Arc::new(Mutex::new(Memory::default()));
        let forgetting = memory.clone();
        index.on_removal(move |namespace, id| forgetting.lock().forget_deleted(namespace, id));
        Self { settings, index, live, memory }
    }

    /// Answers by `deadline`, whatever the API server does.
    pub async fn review(&self, review: &Review<'_>, deadline: Instant) -> Verdict {
        if self.settings.exempts_namespace(&review.namespace) {
            return Verdict::default();
        }
        let write = match Write::of(review, &self.live.scales) {
            Ok(Some(write)) => write,
            Ok(None) => return Verdict::default(),
            Err(cause) => return Verdict::unchecked(Vec::new(), &format!("did not check this write: {cause}")),
        };
        let now = jiff::Timestamp::now();
        let linter = Linter::at(&self.settings, now);
        let context = Context { linter, review, write: &write, now: now.as_second(), mode: self.settings.mode };
        let (mut hoped, doubted) = self.consult_index(&context);
        if (!doubted && hoped.is_silent()) || !write.matters() {
            return Verdict::default();
        }
        let remembered = hoped.written.take();
        let verdict = if doubted {
            Box::pin(self.settle(&context, hoped, deadline)).await
        } else {
            Verdict::allowing(hoped.findings())
        };
        if let Some(denied) = remembered.filter(|_| verdict.outcome() == Outcome::Denied) {
            self.memory.lock().retract(review, &denied);
        }
        verdict
    }

    fn mode(&self, review: &Review, label: Option<Mode>) -> Mode {
        let mode = label.unwrap_or(self.settings.mode);
        let only_warns = (review.is_dry_run && self.settings.dry_run == DryRun::Warn)
            || self.settings.exempts_user(|| (&review.user().username, &review.user().groups));
        if only_warns && mode != Mode::Off { Mode::Warn } else { mode }
    }

    /// The assessment from the index and recent writes, and whether it needs a live read.
    ///
    /// The write is remembered under the same lock, so of two at once the second sees the first.
    fn consult_index(&self, context: &Context) -> (Assessment, bool) {
        let (review, mut memory) = (context.review, self.memory.lock());
        memory.prepare(review, context.write.id());
        self.index.read(&review.namespace, |stored, label| {
            let context = &Context { mode: self.mode(review, label), ..*context };
            if context.mode == Mode::Off {
                return (Assessment::default(), false);
            }
            let stored = View::of(stored);
            let (hoped, hides_a_denial) = context.assess_hoping(&stored, memory.over(&stored, review));
            let doubted = hoped.denies() || hides_a_denial || hoped.lacks_facts || self.index.is_stale();
            if let Some(object) = &hoped.written {
                memory.remember(review, object.clone(), context.write.replaces, stored.stored(object.id()));
            }
            (hoped, doubted)
        })
    }

    async fn settle(&self, context: &Context<'_>, hoped: Assessment, deadline: Instant) -> Verdict {
        let cause = match timeout_at(deadline, self.confirm(context)).await {
            Ok(Ok(verdict)) => return verdict,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the API server did not answer in time".into(),
        };
        if hoped.denies_unaided() {
            return hoped.into_denial(self.settings.allow_waivers, true);
        }
        let unchecked =
            format!("could not check this write against the live objects of its namespace, so it is allowed: {cause}");
        Verdict::unchecked(hoped.findings(), &unchecked)
    }

    async fn confirm(&self, context: &Context<'_>) -> Result<Verdict, ApiError> {
        let review = context.review;
        let snapshot = self.live.snapshot(&review.namespace).await?;
        let context = &Context { mode: self.mode(review, snapshot.mode), ..*context };
        if context.mode == Mode::Off {
            return Ok(Verdict::default());
        }
        // The index may know of budgets that meet the workload only on a label of its live pods.
        let mut selectors = self.index.read(&review.namespace, |stored, _| context.selectors(&View::of(stored)));
        selectors.extend(context.selectors(&self.memory.lock().over(&View::of(&snapshot.contents), review)));
        selectors.sort_unstable();
        selectors.dedup();

        let assess = |pods: &Namespace| context.assess(&View::of(&snapshot.contents).overlaid_with(Some(pods)));
        let mut pods = self.live.pods(&review.namespace, &snapshot, &selectors, Consistency::Cached).await?;
        let mut stored = assess(&pods);
        if stored.denies() && stored.rests_on_live_pods {
            pods = self.live.pods(&review.namespace, &snapshot, &selectors, Consistency::Latest).await?;
            stored = assess(&pods);
        }
        let hoped =
            context.assess(&self.memory.lock().over(&View::of(&snapshot.contents).overlaid_with(Some(&pods)), review));
        // In the real run, the bundle's earlier objects would have been stored by now.
        let denies = stored.denies() && (hoped.denies() || !review.is_dry_run);
        Ok(if denies {
            stored.into_denial(self.settings.allow_waivers, false)
        } else {
            Verdict::allowing(hoped.findings())
        })
    }
}
