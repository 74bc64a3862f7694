//! Every rule on a set of manifests, alone or laid over a cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    locate,
    worlds::{World, Worlds},
};
use crate::{
    cluster::{Gap, SurveyedNamespace},
    lint::{Excuse, Finding, Linter, Rule, Severity, count, rules},
    manifest::{Content, Definition, File, Manifests, Place, Remark},
    model::{Budget, Id, Namespace, Object, Scene, Text, View},
    report::{Entry, Report},
};

pub type Live = (BTreeMap<Text, SurveyedNamespace>, Vec<Gap>);

pub fn check(linter: &Linter, mut manifests: Manifests, default_namespace: &str, (live, gaps): Live) -> Report {
    let mut report =
        Report { skipped: manifests.skipped(), problems: std::mem::take(&mut manifests.problems), ..Report::default() };
    report.problems.extend(gaps.into_iter().map(Into::into));
    if manifests.objects == 0 && report.problems.is_empty() {
        let hint = if manifests.skipped_templates > 0 {
            "render the chart first, as in `helm template . | drainguard check -`"
        } else {
            "did the step that renders it fail?"
        };
        report.problems.push(Remark::new(format!("the input holds no Kubernetes object; {hint}")));
    }

    let mut by_namespace: BTreeMap<&str, Vec<&Definition>> = BTreeMap::new();
    for definition in &manifests.definitions {
        by_namespace.entry(definition.namespace.as_deref().unwrap_or(default_namespace)).or_default().push(definition);
    }
    by_namespace.values_mut().for_each(drop_budget_patches);
    let live_part = |name: &str| live.get(name).map(|found| &found.contents);
    let all: BTreeMap<_, _> = by_namespace
        .iter()
        .map(|(&name, found)| (name, Worlds::new(found, &manifests.files, live_part(name))))
        .collect();
    for (&namespace, definitions) in &by_namespace {
        let mut judge =
            Judge { linter, namespace, default_namespace, all: &all, live: live_part(namespace), report: &mut report };
        definitions.iter().for_each(|definition| judge.definition(definition));
        judge.live_budgets(definitions);
        judge.repetitions(&manifests.files);
    }
    drop(all);

    for entries in [&mut report.entries, &mut report.excused] {
        let place = |entry: &Entry| entry.at.as_ref().map(|at| (at.file, at.span.start));
        entries.sort_by(|a, b| {
            (place(a), &a.namespace, &a.finding.subject, a.finding.rule).cmp(&(
                place(b),
                &b.namespace,
                &b.finding.subject,
                b.finding.rule,
            ))
        });
    }
    report.budgets.sort_unstable();
    Report { files: manifests.files, ..report }
}

/// A second definition of a budget that has no selector is a kustomize patch.
fn drop_budget_patches(definitions: &mut Vec<&Definition>) {
    let has_selector =
        |definition: &Definition| definition.object()?.as_budget().map(|budget| budget.selector.is_some());
    if definitions.iter().any(|found| has_selector(found) == Some(false)) {
        let whole: BTreeSet<Id> = definitions
            .iter()
            .filter(|found| has_selector(found) == Some(true))
            .map(|found| found.id.clone())
            .collect();
        definitions.retain(|found| has_selector(found) != Some(false) || !whole.contains(&found.id));
    }
}

struct Judge<'a> {
    linter: &'a Linter<'a>,
    namespace: &'a str,
    default_namespace: &'a str,
    all: &'a BTreeMap<&'a str, Worlds<'a>>,
    live: Option<&'a Namespace>,
    report: &'a mut Report,
}

impl<'a> Judge<'a> {
    fn worlds(&self) -> &'a Worlds<'a> {
        &self.all[self.namespace]
    }

    fn add(&mut self, mut entry: Entry) {
        if self.linter.settings.exempts_namespace(self.namespace) {
            entry.finding.excuse = Some(Excuse::Exempt);
        }
        if entry.finding.excuse.is_some() { self.report.excused.push(entry) } else { self.report.entries.push(entry) }
    }

    fn add_at(&mut self, rule: Rule, budget: &Budget, problem: String, at: Place) {
        if let Some(finding) = self.linter.finding(rule, budget, problem) {
            self.add(Entry { at: Some(at), ..Entry::new(self.namespace, finding) });
        }
    }

    fn definition(&mut self, definition: &'a Definition) {
        let (name, whole) = (&definition.id.name, &self.worlds().whole);
        let budget = match &definition.content {
            Content::Object(Object::Budget(budget)) => budget,
            Content::Invalid(invalid) => &invalid.0,
            Content::Object(Object::Workload(workload))
                if whole.definition(&definition.id).is_some_and(|last| std::ptr::eq(last, definition)) =>
            {
                let finding = self.linter.judge_workload(&whole.view(), workload);
                return finding
                    .into_iter()
                    .for_each(|finding| self.add(locate::entry(self.namespace, finding, Some(definition), whole)));
            }
            _ => return,
        };
        if definition.fields.removed_version.is_some() {
            let problem = rules::removed_api_version::problem(name);
            self.add_at(Rule::RemovedApiVersion, budget, problem, definition.place(&definition.fields.removed_version));
        }
        match (&definition.content, self.worlds().world_for(definition)) {
            (Content::Invalid(invalid), _) => {
                let problem = rules::invalid_budget::problem(name, &invalid.1.message);
                self.add_at(Rule::InvalidBudget, budget, problem, definition.place(&invalid.1.span));
            }
            (_, Ok(world)) => self.budget(budget, Some(definition), world),
            (_, Err(unclear)) => {
                let message = format!(
                    "the budget {name} was not checked: {unclear} has several definitions, and it is unclear which goes with it"
                );
                return self.report.problems.push(Remark { message, places: vec![definition.place(&None)] });
            }
        }
        self.report.budgets.push((self.namespace.into(), name.clone()));
    }

    fn budget(&mut self, budget: &Budget, definition: Option<&Definition>, world: &World) {
        let view = world.view();
        let scene = Scene::new(&view, budget);
        for mut finding in self.linter.judge(&scene) {
            match (finding.rule, definition) {
                (Rule::MissingUnhealthyPolicy, None) => continue,
                (Rule::SelectsNothing, Some(definition)) => self.blame_namespace(&mut finding, budget, definition),
                (Rule::OverlappingBudgets, _) => self.allow_for_pruning(&mut finding, &scene, world),
                _ => {}
            }
            self.add(locate::entry(self.namespace, finding, definition, world));
        }
    }

    /// Says so where the budget and its workload part only by their namespaces.
    fn blame_namespace(&self, finding: &mut Finding, budget: &Budget, definition: &Definition) {
        let Some(selector) = budget.selector.as_ref().filter(|selector| selector.listed().next().is_some()) else {
            return;
        };
        let own = &definition.namespace;
        let found = self.all.iter().filter(|(name, _)| **name != self.namespace).find_map(|(&name, worlds)| {
            let view = worlds.whole.view();
            let shares = (!view.candidates(selector).is_empty()).then(|| Scene::new(&view, budget).shares)?;
            let mut workloads = shares.iter().filter_map(|share| worlds.whole.definition(share.unit.id));
            // Where both name their namespace, a near miss in the budget's own is the better clue.
            let is_clue =
                |other: &&Definition| other.namespace.is_none() || own.is_none() || finding.related.is_empty();
            workloads.find(is_clue).map(|workload| (name, workload))
        });
        let Some((theirs, workload)) = found else { return };
        let whereabouts = |named: &Option<Text>| match named {
            Some(namespace) => format!("is in the namespace {namespace}"),
            None => format!("names no namespace and so falls in {}", self.default_namespace),
        };
        let (name, id) = (&budget.id.name, &workload.id);
        finding.problem =
            format!("{name} selects no pod: it {}, while {id} {}.", whereabouts(own), whereabouts(&workload.namespace));
        let advice = match (own, &workload.namespace) {
            (Some(_), Some(_)) => "Put both in one namespace.".into(),
            _ => format!("If the release goes to that namespace, pass -n {}.", own.as_deref().unwrap_or(theirs)),
        };
        finding.remarks.insert(0, advice);
        (finding.fixes, finding.related) = Default::default();
    }

    /// A renamed budget meets its old self, which the release's tool deletes last.
    fn allow_for_pruning(&self, finding: &mut Finding, scene: &Scene, world: &World) {
        let Some(live) = self.live else { return };
        let own_marks = || {
            scene
                .running()
                .filter(|share| world.definition(share.unit.id).is_some())
                .filter_map(|share| live.get(share.unit.id))
        };
        let is_left_out = |budget: &Budget| {
            world.definition(&budget.id).is_none()
                && own_marks().any(|(own, _)| own.marks().same_release(&budget.marks))
        };
        if is_left_out(scene.budget) || scene.rivals.iter().all(|rival| is_left_out(rival.budget)) {
            finding.severity = finding.severity.min(Severity::Warning);
            finding.remarks.push("The stored budget belongs to this release and is not in the files, so this ends once the release removes it.".into());
        }
    }

    /// The stored budgets that the files do not hold, but that select their workloads before or after.
    fn live_budgets(&mut self, definitions: &[&Definition]) {
        let Some(live) = self.live else { return };
        let whole = &self.worlds().whole;
        let views = [whole.view(), View::of(live)];
        let subjects = definitions.iter().filter_map(|definition| definition.object()).map(Object::subject);
        let touched = subjects.flat_map(|id| views.iter().flat_map(move |view| view.budgets_over(id)));
        let stored: BTreeMap<_, _> = touched
            .filter(|budget| whole.definition(&budget.id).is_none())
            .map(|budget| (&budget.id, budget))
            .collect();
        for budget in stored.into_values() {
            self.budget(budget, None, whole);
            self.report.budgets.push((self.namespace.into(), budget.id.name.clone()));
        }
    }

    fn repetitions(&mut self, files: &[File]) {
        for (id, copies) in self.worlds().whole.repeated() {
            let part = |copy: &Definition| Some(self.worlds().part_of(copy)?.0.display().to_string());
            let how = match (part(copies[0]), part(copies[1])) {
                (Some(first), Some(second)) => format!("`drainguard check {first}`, then `drainguard check {second}`"),
                _ => format!("split {}, or render one environment at a time", files[copies[0].file].name),
            };
            let times = count(copies.len(), "time");
            let message = format!(
                "{id} is defined {times} in {}, and is never added to itself. To check them apart: {how}",
                self.namespace
            );
            self.report
                .notices
                .push(Remark { message, places: copies.iter().take(5).map(|copy| copy.place(&None)).collect() });
        }
    }
}
