//! A namespace as the commands that run once see it: with the state of its budgets and pods at this moment.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::Namespace;
use crate::model::{BudgetStatus, PodStatus, Text};

#[derive(Default)]
pub struct SurveyedNamespace {
    pub contents: Namespace,
    pub budget_status: HashMap<Text, BudgetStatus>,
    pub pods: Vec<SeenPod>,
}

pub struct SeenPod {
    pub status: PodStatus,
    /// The names of the budgets that select it.
    pub budgets: SmallVec<[Text; 1]>,
}
