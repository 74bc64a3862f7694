//! Keeps judging the whole index as it changes, for the metrics.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::{
    cluster::Index,
    lint::{Excuse, Linter, Rule, Settings, Severity},
    model::{Id, Object, Scene, Text, Unit, View},
};

const PAUSE: Duration = Duration::from_secs(1);
/// Objects judged under one hold of the index's lock.
const BATCH: usize = 16;

#[derive(Default)]
pub struct Judgement {
    checksum: u64,
    pub budgets: i64,
    /// The budget, the rule, and whether the error is `open`, `waived` or an `operator`'s.
    pub errors: Vec<(Text, Rule, &'static str)>,
    pub counts: BTreeMap<(Rule, Severity), i64>,
    /// Those whose pods a budget selects, and how many pods each has.
    pub custom_owners: BTreeMap<Id, u32>,
}

pub struct Monitor {
    settings: Arc<Settings>,
    index: Arc<Index>,
    results: Mutex<HashMap<Text, Arc<Judgement>>>,
}

impl Monitor {
    pub fn new(settings: Arc<Settings>, index: Arc<Index>) -> Self {
        Self { settings, index, results: Mutex::default() }
    }

    pub fn results(&self) -> Vec<(Text, Arc<Judgement>)> {
        self.results.lock().iter().map(|(name, judgement)| (name.clone(), judgement.clone())).collect()
    }

    pub async fn keep_judging(&self) {
        let mut judged_on = None;
        // Half an index would show errors that are not there.
        while self.index.health().any(|(_, health)| health.confirmed.is_none()) {
            sleep(PAUSE / 10).await;
        }
        loop {
            let linter = Linter::at(&self.settings, jiff::Timestamp::now());
            // A waiver may have expired.
            let is_new_day = judged_on.replace(linter.today) != Some(linter.today);
            let mut results = HashMap::default();
            for (name, checksum) in
                self.index.checksums().into_iter().filter(|(name, _)| !self.settings.exempts_namespace(name))
            {
                let current =
                    self.results.lock().get(&name).filter(|last| last.checksum == checksum && !is_new_day).cloned();
                let judgement = match current {
                    Some(current) => current,
                    None => Arc::new(Judgement { checksum, ..self.judge(&linter, &name).await }),
                };
                results.insert(name, judgement);
            }
            *self.results.lock() = results;
            sleep(PAUSE).await;
        }
    }

    async fn judge(&self, linter: &Linter<'_>, namespace: &str) -> Judgement {
        let objects: Vec<Object> =
            self.index.read(namespace, |stored, _| stored.iter().flat_map(|all| all.objects()).cloned().collect());
        let mut judgement = Judgement::default();
        for batch in objects.chunks(BATCH) {
            self.index.read(namespace, |stored, _| {
                let view = View::of(stored);
                batch
                    .iter()
                    .filter_map(|object| view.get(object.id()))
                    .for_each(|object| judgement.add(linter, &view, object));
            });
            tokio::task::yield_now().await;
        }
        judgement
    }
}

impl Judgement {
    fn add(&mut self, linter: &Linter, view: &View, object: &Object) {
        if let Some(severity) = object.as_workload().and_then(|workload| linter.lacks_budget(view, workload)) {
            *self.counts.entry((Rule::MissingBudget, severity)).or_default() += 1;
        }
        let Some(budget) = object.as_budget() else { return };
        let scene = Scene::new(view, budget);
        self.budgets += 1;
        let pods_of = |id| Some((Id::clone(id), Unit::of(view, id)?.live_pods()));
        self.custom_owners.extend(scene.custom_owners().filter_map(pods_of));
        for (rule, severity) in linter.fired(&scene, Severity::Note) {
            let standing = match linter.excuse(budget, rule) {
                Ok(Some(Excuse::Exempt)) => continue,
                Ok(Some(Excuse::Waived(_))) => "waived",
                _ if linter.settings.operator_of(budget).is_some() => "operator",
                _ => "open",
            };
            *self.counts.entry((rule, severity)).or_default() += 1;
            self.errors.extend((severity == Severity::Error).then(|| (budget.id.name.clone(), rule, standing)));
        }
    }
}
