//! From a review to a verdict.

mod assessment;
mod pending;
mod review;
mod verdict;
mod write;
mod writer;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

pub use review::Review;
pub use verdict::{Outcome, Verdict};

use crate::{
    cluster::{ApiError, Consistency, Index, LiveReader},
    judge::Request,
    lint::{DryRun, Linter, Mode, Settings},
    store::{Namespace, View},
};
use assessment::Assessment;
use pending::PendingWrites;
use write::Write;

pub struct Reviewer {
    settings: Arc<Settings>,
    index: Arc<Index>,
    pub live: LiveReader,
    pending: Arc<Mutex<PendingWrites>>,
}

impl Reviewer {
    pub fn new(settings: Arc<Settings>, index: Arc<Index>, live: LiveReader) -> Self {
        let pending = Arc::new(Mutex::new(PendingWrites::default()));
        let forgetting = pending.clone();
        index.on_removal(move |namespace, id| forgetting.lock().forget_deleted(namespace, id));
        Self { settings, index, live, pending }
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
        let context = Context { linter: Linter::at(&self.settings, now), review, write: &write, now: now.as_second() };
        let (with_pending, needs_live_read, remembered) = self.consult_index(&context);
        if !write.matters() {
            return Verdict::default();
        }
        if !needs_live_read {
            return Verdict::allowing(with_pending.into_findings());
        }
        let verdict = Box::pin(self.settle(&context, with_pending, deadline)).await;
        if let Some(denied) = remembered.filter(|_| verdict.outcome() == Outcome::Denied) {
            self.pending.lock().retract(review, &denied);
        }
        verdict
    }

    /// The write is remembered under the same lock, so of two at once the second sees the first.
    fn consult_index(&self, context: &Context) -> (Assessment, bool, Option<crate::model::Object>) {
        let (review, write, mut pending) = (context.review, context.write, self.pending.lock());
        pending.prepare(review, &write.id);
        self.index.read(&review.namespace, |indexed| {
            let mode = context.mode(indexed.mode);
            if mode == Mode::Off {
                return (Assessment::default(), false, None);
            }
            let stored = View::of(&indexed.contents);
            let view = pending.over(&stored, review);
            let (with_pending, written) = (context.assess(mode, &view), write.after(&view));
            let may_deny =
                mode == Mode::Strict || (mode == Mode::Enforce && write.id.kind == crate::model::Kind::Budget);
            let needs_live_read = with_pending.denies()
                || with_pending.lacks_facts
                || self.index.is_stale()
                || (may_deny && context.assess(mode, &stored).denies());
            if let Some(object) = &written {
                let version = stored.stored(&write.id).map_or(0, |found| found.version).max(write.replaces);
                pending.remember(review, object.clone(), version);
            }
            (with_pending, needs_live_read, written)
        })
    }

    async fn settle(&self, context: &Context<'_>, from_index: Assessment, deadline: Instant) -> Verdict {
        let cause = match timeout_at(deadline, self.confirm(context, &from_index)).await {
            Ok(Ok(verdict)) => return verdict,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the API server did not answer in time".into(),
        };
        if from_index.denies_on_spec_alone() {
            return from_index.unconfirmed().into_denial(&self.settings);
        }
        let unchecked =
            format!("could not check this write against the live objects of its namespace, so it is allowed: {cause}");
        Verdict::unchecked(from_index.into_findings(), &unchecked)
    }

    async fn confirm(&self, context: &Context<'_>, from_index: &Assessment) -> Result<Verdict, ApiError> {
        let review = context.review;
        let snapshot = self.live.snapshot(&review.namespace).await?;
        let mode = context.mode(snapshot.mode);
        if mode == Mode::Off {
            return Ok(Verdict::default());
        }
        // The index may know of budgets that meet the workload only on a label of its live pods.
        let mut selectors = from_index.selectors.clone();
        selectors
            .extend(context.assess(mode, &self.pending.lock().over(&View::of(&snapshot.contents), review)).selectors);
        selectors.sort_unstable();
        selectors.dedup();

        let assess = |pods: &Namespace| context.assess(mode, &View::of(&snapshot.contents).with_newer(pods));
        let mut pods = self.live.pods(&review.namespace, &snapshot, &selectors, Consistency::Cached).await?;
        let mut stored = assess(&pods);
        if stored.denies() && stored.rests_on_live_pods {
            pods = self.live.pods(&review.namespace, &snapshot, &selectors, Consistency::Latest).await?;
            stored = assess(&pods);
        }
        let with_pending =
            context.assess(mode, &self.pending.lock().over(&View::of(&snapshot.contents).with_newer(&pods), review));
        // In the real run, the bundle's earlier objects would have been stored by now.
        let denies = stored.denies() && (with_pending.denies() || !review.is_dry_run);
        Ok(if denies { stored.into_denial(&self.settings) } else { Verdict::allowing(with_pending.into_findings()) })
    }
}

struct Context<'a> {
    linter: Linter<'a>,
    review: &'a Review<'a>,
    write: &'a Write,
    /// Unix seconds.
    now: i64,
}

impl Context<'_> {
    fn mode(&self, label: Option<Mode>) -> Mode {
        let (settings, review) = (self.linter.settings, self.review);
        let mode = label.unwrap_or(settings.mode);
        let only_warns = (review.is_dry_run && settings.dry_run == DryRun::Warn)
            || settings.exempts_user(&review.user.username, &review.user.groups);
        if only_warns && mode != Mode::Off { Mode::Warn } else { mode }
    }

    fn assess(&self, mode: Mode, view: &View) -> Assessment {
        let request = Request {
            mode,
            writer: writer::identify(self.review, self.write.after(view).as_ref()),
            is_dry_run: self.review.is_dry_run,
            is_being_deleted: self.write.is_being_deleted,
            now: self.now,
        };
        Assessment::of(self.linter, &self.review.namespace, &request, self.write, view)
    }
}
