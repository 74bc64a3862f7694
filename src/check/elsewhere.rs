//! Finds, for a budget that selects nothing, the workload that it would select in another namespace.

use std::{cell::OnceCell, collections::BTreeMap};

use foldhash::HashMap;

use super::sets::ManifestSets;
use crate::{
    lint::Finding,
    manifest::Definition,
    model::{Object, Requirement, Selector, Text, stable_hash},
};

/// A label that more namespaces than this share says little about which one was meant.
const MOST_NAMESPACES: usize = 16;

pub struct OtherNamespaces<'a> {
    sets: &'a BTreeMap<&'a str, ManifestSets<'a>>,
    default_namespace: &'a str,
    /// The namespaces in which a template has the label, in order, by the label's hash.
    by_label: OnceCell<HashMap<u64, Vec<Text>>>,
}

impl<'a> OtherNamespaces<'a> {
    pub fn new(sets: &'a BTreeMap<&'a str, ManifestSets<'a>>, default_namespace: &'a str) -> Self {
        Self { sets, default_namespace, by_label: OnceCell::new() }
    }

    fn index(&self) -> HashMap<u64, Vec<Text>> {
        let mut by_label: HashMap<_, Vec<Text>> = HashMap::default();
        for (&namespace, sets) in self.sets {
            let workloads = sets.whole.change.written().objects().filter_map(Object::as_workload);
            for (key, value) in workloads.filter_map(|workload| workload.template_labels()).flat_map(|own| own.iter()) {
                let namespaces = by_label.entry(stable_hash((key, value))).or_default();
                if namespaces.last().is_none_or(|last| last != namespace) {
                    namespaces.push(namespace.into());
                }
            }
        }
        by_label
    }

    fn candidates(&self, selector: &Selector) -> Vec<&Text> {
        let by_label = self.by_label.get_or_init(|| self.index());
        let namespaces = |requirement: &Requirement| {
            let labels =
                requirement.values().iter().map(|value| stable_hash((requirement.key.as_str(), value.as_str())));
            labels.filter_map(|label| by_label.get(&label)).flatten().take(MOST_NAMESPACES).collect::<Vec<_>>()
        };
        selector.listed().map(namespaces).min_by_key(Vec::len).unwrap_or_default()
    }

    /// Rewords the finding where the budget and its workload part only by their namespaces.
    pub fn blame_namespace(&self, finding: &mut Finding, namespace: &str, budget: &Definition) {
        let Some(selector) = budget.budget().and_then(|budget| budget.selector.as_ref()) else { return };
        // Where both name their namespace, a near miss in the budget's own is the better clue.
        let is_clue = |workload: &&Definition| {
            workload.namespace.is_none() || budget.namespace.is_none() || finding.related.is_empty()
        };
        let workload_in = |other: &Text| {
            let sets = &self.sets[other.as_str()];
            let view = sets.live.with(&sets.whole.change);
            view.select(selector).filter_map(|pods| sets.whole.definition(pods.owner.id)).find(is_clue)
        };
        let others = self.candidates(selector).into_iter().filter(|&other| other != namespace);
        let Some(workload) = others.filter_map(workload_in).next() else { return };

        let whereabouts = |definition: &Definition| match &definition.namespace {
            Some(namespace) => format!("is in the namespace {namespace}"),
            None => format!("names no namespace and so falls in {}", self.default_namespace),
        };
        let (name, id) = (&budget.id.name, &workload.id);
        finding.problem =
            format!("{name} selects no pod: it {}, while {id} {}.", whereabouts(budget), whereabouts(workload));
        let advice = match (&budget.namespace, &workload.namespace) {
            (Some(named), None) | (None, Some(named)) => {
                format!("If the release goes to that namespace, pass -n {named}.")
            }
            _ => "Put both in one namespace.".into(),
        };
        finding.remarks.insert(0, advice);
        finding.fixes.clear();
        finding.related.clear();
    }
}
