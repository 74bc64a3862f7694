//! Keeps judging the whole index as it changes, for the metrics.

mod owners;

use std::{collections::BTreeMap, sync::Arc, thread::sleep, time::Duration};

use foldhash::HashMap;
use jiff::civil::Date;
use parking_lot::Mutex;

pub use owners::keep_reading_scales;

use crate::{
    cluster::Index,
    judge::{Judge, Judged},
    lint::{Excuse, Linter, Rule, Settings, Severity},
    model::{Id, Text},
    store::{Namespace, View},
};

const PAUSE: Duration = Duration::from_secs(1);

/// The standing findings of one namespace.
pub struct Judgement {
    checksum: u64,
    /// A waiver may have expired since.
    day: Date,
    pub budgets: i64,
    pub errors: Vec<BudgetError>,
    pub counts: BTreeMap<FindingKind, i64>,
    /// Those whose pods a budget selects, and how many pods each has.
    pub custom_owners: BTreeMap<Id, u32>,
}

pub struct BudgetError {
    pub budget: Text,
    pub rule: Rule,
    /// `open`, `waived` or `operator`.
    pub standing: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FindingKind {
    pub rule: Rule,
    pub severity: Severity,
}

/// By namespace.
pub type Judgements = HashMap<Text, Arc<Judgement>>;

pub struct Monitor {
    settings: Arc<Settings>,
    index: Arc<Index>,
    judgements: Mutex<Arc<Judgements>>,
}

impl Monitor {
    pub fn new(settings: Arc<Settings>, index: Arc<Index>) -> Self {
        Self { settings, index, judgements: Mutex::default() }
    }

    pub fn judgements(&self) -> Arc<Judgements> {
        self.judgements.lock().clone()
    }

    /// Takes a thread of its own, so that no watch waits for a large namespace.
    pub fn keep_judging(&self) -> ! {
        // Half an index would show errors that are not there.
        while !self.index.is_listed() {
            sleep(PAUSE / 10);
        }
        loop {
            let judgements = self.judge_what_changed(Linter::at(&self.settings, jiff::Timestamp::now()));
            *self.judgements.lock() = Arc::new(judgements);
            sleep(PAUSE);
        }
    }

    fn judge_what_changed(&self, linter: Linter) -> Judgements {
        let previous = self.judgements();
        let mut judgements = Judgements::default();
        for name in self.index.names().into_iter().filter(|name| !self.settings.exempts_namespace(name)) {
            let checksum = self.index.read(&name, |indexed| indexed.contents.checksum());
            let judgement = match previous.get(&name) {
                Some(last) if last.checksum == checksum && last.day == linter.today => last.clone(),
                _ => Arc::new(Judgement::of(linter, &name, &self.index.snapshot(&name).contents)),
            };
            judgements.insert(name, judgement);
        }
        judgements
    }
}

impl Judgement {
    fn of(linter: Linter, name: &str, namespace: &Namespace) -> Self {
        let judge = Judge::of_stored(linter, name, View::of(namespace));
        let mut judgement = Self {
            checksum: namespace.checksum(),
            day: linter.today,
            budgets: 0,
            errors: Vec::new(),
            counts: BTreeMap::new(),
            custom_owners: BTreeMap::new(),
        };
        for budget in judge.budgets() {
            let judged = judge.budget(budget);
            judgement.budgets += 1;
            for pods in judged.analysis.selection.custom() {
                judgement.custom_owners.insert(pods.owner.id.clone(), pods.owner.live_pods());
            }
            for finding in &judged.findings {
                let standing = match &finding.standing.excuse {
                    Some(Excuse::Exempt) => continue,
                    Some(Excuse::Waived(_)) => "waived",
                    None if finding.standing.operator.is_some() => "operator",
                    None => "open",
                };
                judgement.count(finding);
                if finding.severity == Severity::Error {
                    judgement.errors.push(BudgetError { budget: budget.id.name.clone(), rule: finding.rule, standing });
                }
            }
        }
        for finding in judge.workloads().into_iter().filter_map(|workload| judge.workload(workload)) {
            judgement.count(&finding);
        }
        judgement
    }

    fn count(&mut self, finding: &Judged) {
        *self.counts.entry(FindingKind { rule: finding.rule, severity: finding.severity }).or_default() += 1;
    }
}
