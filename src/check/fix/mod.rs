//! `--fix`: rounds of edits, each proved on a draft, until no finding has another.

mod bystanders;
mod other_budgets;
mod patches;
mod proposal;
mod trial;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use rayon::prelude::*;

use super::{Baseline, Checker};
use crate::{
    lint::{Rule, count, list},
    manifest::{
        CheckConfig, ObjectKey, Remark,
        edit::{Drafts, Refusal},
        repository::{Part, Renderer, Repository, Sources},
    },
    report::Entry,
};
use bystanders::Bystanders;
use other_budgets::OtherBudgets;
use proposal::{Candidate, Edit, Proposer, Subject, has_a_fix, safety_of};
use trial::{JudgedPart, Proposal, Rejection, Workbench};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Safety {
    /// No healthy pod is evicted that would not have been before.
    Safe,
    Unsafe,
}

pub struct Fixer<'a> {
    pub checker: &'a Checker<'a>,
    pub config: &'a CheckConfig,
    pub renderer: Renderer<'a>,
    pub baseline: Option<&'a Baseline>,
    pub safety: Safety,
}

pub struct Outcome {
    pub drafts: Drafts,
    pub fixed: usize,
}

/// How each edit has fared. None is tried twice, so the rounds end.
type Tried = HashMap<Edit, Result<(), Rejection>>;

impl Fixer<'_> {
    /// Leaves `repository` as it is with the drafts, and with a notice on what was left alone.
    pub fn fix(&self, repository: &mut Repository) -> Outcome {
        let checked = repository.parts.len();
        let mut bench = Workbench::new(self, std::mem::take(&mut repository.parts));
        let (mut tried, mut bystanders) = (Tried::default(), Bystanders::default());
        loop {
            let proposals = self.propose(&bench, checked, &tried);
            if proposals.is_empty() {
                break;
            }
            let newcomers = bystanders.take_readers(&proposals, &bench, self.config);
            if !newcomers.is_empty() {
                let (renderer, drafts, variables) = (&self.renderer, &bench.drafts, &self.config.vars);
                let parts: Vec<Part> = newcomers
                    .into_par_iter()
                    .map(|target| Part::render(Arc::new(target), renderer, drafts, variables))
                    .collect();
                parts.into_iter().for_each(|part| bench.add(part));
                continue;
            }
            // One base's failure must not have all other bases built again.
            let mut by_readers: BTreeMap<Vec<usize>, Vec<Proposal>> = BTreeMap::new();
            for proposal in proposals {
                by_readers.entry(bench.readers_of(&proposal.edit.file).into()).or_default().push(proposal);
            }
            for group in by_readers.into_values() {
                bench.try_all(group, &mut |proposal, outcome| _ = tried.insert(proposal.edit.clone(), outcome));
            }
        }
        repository.notices.extend(self.left_alone(&bench, checked, &tried));
        repository.parts = bench.parts.into_iter().take(checked).map(|judged| judged.part).collect();
        Outcome { drafts: bench.drafts, fixed: tried.values().filter(|outcome| outcome.is_ok()).count() }
    }

    fn other_budgets(&self, bench: &Workbench) -> OtherBudgets {
        let mut entries = bench.parts.iter().flat_map(|judged| &judged.report.entries);
        let may_add_one =
            self.safety == Safety::Unsafe && entries.any(|entry| entry.finding.rule == Rule::MissingBudget);
        if may_add_one { OtherBudgets::of(&bench.parts, self.config) } else { OtherBudgets::default() }
    }

    /// An operator would write its budget back.
    fn open_findings<'b>(&self, judged: &'b JudgedPart) -> impl Iterator<Item = &'b Entry> {
        let is_known = |entry| self.baseline.is_some_and(|baseline| baseline.has(&judged.part, entry));
        let entries = judged.report.entries.iter();
        entries.filter(move |entry| {
            has_a_fix(&entry.finding) && entry.finding.standing.operator.is_none() && !is_known(entry)
        })
    }

    /// At most one for each object, since a finding may go or change with another's fix.
    fn propose(&self, bench: &Workbench, checked: usize, tried: &Tried) -> Vec<Proposal> {
        let sources = Sources::new(&bench.drafts);
        let mut proposals: IndexMap<Edit, Vec<_>> = IndexMap::new();
        let mut edited_objects: HashSet<(PathBuf, ObjectKey)> = HashSet::default();
        let (mut others, other_budgets) = (Vec::new(), self.other_budgets(bench));
        for (number, judged) in bench.parts.iter().enumerate() {
            let (proposer, mut involved) =
                (Proposer::new(number, &judged.part, sources.tracer(&judged.part)), HashSet::default());
            let mut entries: Vec<_> =
                self.open_findings(judged).filter(|entry| safety_of(entry.finding.rule) <= self.safety).collect();
            entries.retain(|entry| !other_budgets.may_cover(entry, &judged.part));
            entries.sort_by_key(|entry| std::cmp::Reverse(entry.finding.severity));
            for entry @ Entry { finding, namespace, .. } in entries {
                let mut candidates = proposer.candidates(entry);
                candidates.retain(|own| !tried.contains_key(&own.edit));
                let ids = finding.related.iter().chain([&finding.subject]);
                let subjects: Vec<_> = ids.map(|id| Subject { namespace: namespace.clone(), id: id.clone() }).collect();
                if let Some(Candidate { edit, .. }) = candidates.first()
                    && number < checked
                    && !subjects.iter().any(|subject| involved.contains(subject))
                    && edited_objects.insert((edit.file.clone(), edit.object.clone()))
                {
                    involved.extend(subjects);
                    proposals.insert(edit.clone(), Vec::new());
                }
                others.extend(candidates);
            }
        }
        // Each finding that the same edit would clear counts for it, in whichever target.
        for Candidate { edit, expectation } in others {
            proposals.entry(edit).and_modify(|expectations| expectations.push(expectation));
        }
        proposals.into_iter().map(|(edit, expectations)| Proposal { edit, expectations }).collect()
    }

    fn left_alone(&self, bench: &Workbench, checked: usize, tried: &Tried) -> Vec<Remark> {
        let other_budgets = self.other_budgets(bench);
        let (sources, mut by_reason) = (Sources::new(&bench.drafts), BTreeMap::<String, BTreeSet<String>>::new());
        for (number, judged) in bench.parts.iter().enumerate().take(checked) {
            let proposer = Proposer::new(number, &judged.part, sources.tracer(&judged.part));
            for entry in self.open_findings(judged) {
                let candidates = proposer.candidates(entry);
                let is_chart = judged.part.target.as_ref().is_some_and(|target| target.build().is_none());
                let reason = match candidates.first().and_then(|own| tried.get(&own.edit)) {
                    _ if safety_of(entry.finding.rule) > self.safety && candidates.is_empty() => continue,
                    _ if safety_of(entry.finding.rule) > self.safety => {
                        "the fix changes availability, and needs --unsafe-fixes".into()
                    }
                    _ if is_chart => "a template is never edited".into(),
                    _ if other_budgets.may_cover(entry, &judged.part) => {
                        "a budget that is checked apart, or not at all, may select its pods".into()
                    }
                    Some(Err(Rejection::Uneditable(Refusal::Template))) => "a template is never edited".into(),
                    Some(Err(Rejection::Uneditable(Refusal::Encrypted))) => "SOPS has encrypted the file".into(),
                    Some(Err(Rejection::Uneditable(Refusal::Form))) => {
                        "an anchor, a placeholder or the file's form is in the way".into()
                    }
                    Some(Err(Rejection::WrongFor(target))) => {
                        format!("the fix is not known to be right for {target}, which reads the same file")
                    }
                    _ => "no edit of a file is sure to do it".into(),
                };
                by_reason
                    .entry(reason)
                    .or_default()
                    .insert(format!("{} of {}/{}", entry.finding.rule, entry.namespace, entry.finding.subject.name));
            }
        }
        let remark = |(reason, findings): (String, BTreeSet<String>)| {
            Remark::new(format!("{} not fixed, as {reason}: {}", count(findings.len(), "finding"), list(&findings)))
        };
        by_reason.into_iter().map(remark).collect()
    }
}
