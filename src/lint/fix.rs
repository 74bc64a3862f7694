//! Changes that clear a finding: as an edit, as words and as YAML.

use std::{
    fmt::{self, Write},
    sync::Arc,
};

use super::list;
use crate::{
    model::{Autoscaler, Budget, Id, Object, Pause, Selector, Text, Threshold, UnhealthyPolicy},
    store::{Change, View},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fix {
    /// Changes the budget that has the finding.
    Spec {
        threshold: Option<Threshold>,
        selector: Option<Selector>,
        /// Whether the budget then lets its only pod go.
        permits_downtime: bool,
    },
    AllowUnhealthy,
    Replicas {
        workload: Id,
        replicas: u32,
        /// Whether the budget has other workloads, so that the sentence must name this one.
        is_one_of_several: bool,
    },
    Floor {
        autoscaler: Arc<Autoscaler>,
        floor: u32,
    },
    /// Changes KEDA's pause, or with `None` ends it.
    Pause {
        autoscaler: Arc<Autoscaler>,
        replicas: Option<u32>,
    },
    Add {
        budget: Arc<Budget>,
        /// `None` where the workload's manifest names none.
        namespace: Option<Text>,
    },
    /// Of these budgets.
    Delete(Vec<Id>),
}

impl Fix {
    pub fn threshold(threshold: Threshold) -> Self {
        Self::Spec { threshold: Some(threshold), selector: None, permits_downtime: false }
    }

    pub fn delete(budget: &Budget) -> Self {
        Self::Delete(vec![budget.id.clone()])
    }

    pub fn selector(selector: Selector) -> Self {
        Self::Spec { threshold: None, selector: Some(selector), permits_downtime: false }
    }

    pub fn selector_and_threshold(selector: Selector, threshold: Threshold) -> Self {
        Self::Spec { threshold: Some(threshold), selector: Some(selector), permits_downtime: false }
    }

    /// What `budget`, which has the finding, becomes, if the fix is an edit of it.
    pub fn edit_of(&self, budget: &Budget) -> Option<Budget> {
        match self {
            Self::Spec { threshold, selector, .. } => Some(Budget {
                threshold: threshold.unwrap_or(budget.threshold),
                selector: selector.clone().or_else(|| budget.selector.clone()),
                ..budget.clone()
            }),
            Self::AllowUnhealthy => {
                Some(Budget { unhealthy_policy: Some(UnhealthyPolicy::AlwaysAllow), ..budget.clone() })
            }
            _ => None,
        }
    }

    /// The change that any other fix makes.
    pub(super) fn change_to_others(&self, view: &View) -> Option<Change> {
        let changed: Object = match self {
            Self::Spec { .. } | Self::AllowUnhealthy => return None,
            Self::Replicas { workload, replicas, .. } => view.workload(workload)?.scaled_to(*replicas).into(),
            Self::Floor { autoscaler, floor } => {
                Autoscaler { floor: *floor, ceiling: autoscaler.ceiling.max(*floor), ..Autoscaler::clone(autoscaler) }
                    .into()
            }
            Self::Pause { autoscaler, replicas } => {
                Autoscaler { pause: replicas.map(Pause::At), ..Autoscaler::clone(autoscaler) }.into()
            }
            Self::Add { budget, .. } => Object::Budget(budget.clone()),
            Self::Delete(budgets) => {
                let mut change = Change::default();
                budgets.iter().for_each(|id| change.remove(id.clone()));
                return Some(change);
            }
        };
        Some(Change::setting(&changed.id().clone(), Some(changed)))
    }

    /// The fields to set, or `None` for a deletion.
    pub fn yaml(&self) -> Option<String> {
        Some(match self {
            Self::Spec { threshold, selector, .. } => {
                let field = threshold.map(|new| format!("  {} # and no {}\n", setting(new), other_field(new)));
                format!(
                    "spec:\n{}{}",
                    field.unwrap_or_default(),
                    selector.as_ref().map(selector_yaml).unwrap_or_default()
                )
            }
            Self::AllowUnhealthy => format!("spec:\n{ALLOW_UNHEALTHY}"),
            Self::Replicas { workload, replicas, .. } => format!("# {workload}\nspec:\n  replicas: {replicas}\n"),
            Self::Floor { autoscaler, floor } => {
                let mut yaml = format!("# {}\nspec:\n  {}: {floor}\n", autoscaler.id, autoscaler.floor_field());
                if *floor > autoscaler.ceiling {
                    let _ = writeln!(yaml, "  {}: {floor}", autoscaler.ceiling_field());
                }
                yaml
            }
            Self::Pause { autoscaler, replicas } => {
                let annotations = match replicas {
                    Some(replicas) => format!("    {}: \"{replicas}\"\n", Pause::AT),
                    None => format!("    {}: null\n    {}: null\n", Pause::IN_PLACE, Pause::AT),
                };
                format!("# {}\nmetadata:\n  annotations:\n{annotations}", autoscaler.id)
            }
            Self::Add { budget, namespace } => format!(
                "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata:\n  name: {}\n{}spec:\n  {}\n{}{ALLOW_UNHEALTHY}",
                yaml_scalar(&budget.id.name),
                namespace.as_ref().map(|name| format!("  namespace: {}\n", yaml_scalar(name))).unwrap_or_default(),
                setting(budget.threshold),
                budget.selector.as_ref().map(selector_yaml).unwrap_or_default(),
            ),
            Self::Delete(_) => return None,
        })
    }
}

const ALLOW_UNHEALTHY: &str = "  unhealthyPodEvictionPolicy: AlwaysAllow\n";

/// `maxUnavailable: 1`
fn setting(threshold: Threshold) -> String {
    threshold.field().map(|(field, amount)| format!("{field}: {amount}")).unwrap_or_default()
}

fn other_field(threshold: Threshold) -> &'static str {
    if matches!(threshold, Threshold::MinAvailable(_)) { "maxUnavailable" } else { "minAvailable" }
}

fn selector_yaml(selector: &Selector) -> String {
    if selector.requirements().is_empty() {
        return "  selector: {}\n".into();
    }
    let mut labels = String::new();
    let mut expressions = String::new();
    // `matchLabels` can hold a key only once.
    let mut last_label = None;
    for requirement in selector.requirements() {
        let key = yaml_scalar(&requirement.key);
        if let Some(value) = requirement.sole_value()
            && last_label != Some(&requirement.key)
        {
            last_label = Some(&requirement.key);
            let _ = writeln!(labels, "      {key}: {}", yaml_scalar(value));
            continue;
        }
        let _ = writeln!(expressions, "    - key: {key}\n      operator: {:?}", requirement.operator);
        if !requirement.values().is_empty() {
            let values: Vec<_> = requirement.values().iter().map(|value| yaml_scalar(value)).collect();
            let _ = writeln!(expressions, "      values: [{}]", values.join(", "));
        }
    }
    let mut yaml = String::from("  selector:\n");
    for (field, lines) in [("matchLabels", labels), ("matchExpressions", expressions)] {
        if !lines.is_empty() {
            let _ = write!(yaml, "    {field}:\n{lines}");
        }
    }
    yaml
}

/// Quotes whatever YAML might read as something other than this string.
pub fn yaml_scalar(text: &str) -> String {
    const WORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let plain = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|char| char.is_ascii_alphanumeric() || "-_./".contains(char))
        && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if plain { text.into() } else { format!("{text:?}") }
}

impl fmt::Display for Fix {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Spec { threshold, selector, permits_downtime } => {
                let field = threshold.map(setting);
                let selector = selector.as_ref().map(|selector| format!("the selector {selector}"));
                write!(out, "use {}", selector.into_iter().chain(field).collect::<Vec<_>>().join(" with "))?;
                out.write_str(if *permits_downtime { " (with a single pod, that permits downtime)" } else { "" })
            }
            Self::AllowUnhealthy => out.write_str("set unhealthyPodEvictionPolicy: AlwaysAllow"),
            Self::Replicas { replicas, is_one_of_several: false, .. } => write!(out, "run {replicas} replicas"),
            Self::Replicas { workload, replicas, .. } => write!(out, "run {replicas} replicas of {workload}"),
            Self::Floor { autoscaler, floor } => {
                write!(out, "raise {}", autoscaler.floor_field())?;
                if *floor > autoscaler.ceiling {
                    write!(out, " and {}", autoscaler.ceiling_field())?;
                }
                write!(out, " of {} to {floor}", autoscaler.id)
            }
            Self::Pause { autoscaler, replicas: Some(replicas) } => {
                write!(out, "raise {} of {} to {replicas}", Pause::AT, autoscaler.id)
            }
            Self::Pause { autoscaler, replicas: None } => {
                write!(out, "remove {} from {}", autoscaler.pause.map_or(Pause::AT, Pause::annotation), autoscaler.id)
            }
            Self::Add { .. } => out.write_str("add a budget with maxUnavailable: 1"),
            Self::Delete(budgets) => {
                let noun = if budgets.len() == 1 { "budget" } else { "budgets" };
                write!(out, "delete the {noun} {}", list(budgets.iter().map(|id| &id.name)))
            }
        }
    }
}
