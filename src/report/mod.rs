//! Findings and forecasts for people and for tools: one file a format.

pub mod forecast;
mod github;
mod json;
mod junit;
pub mod reference;
mod sarif;
mod snippet;
mod text;

use std::io::{self, Write};

use crate::{
    lint::{Excuse, Finding, Mode, Severity, count},
    manifest::{File, Place, Position, Remark},
    model::{Budget, Text},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Sarif,
    Junit,
    Github,
}

pub struct Entry {
    pub namespace: Text,
    pub finding: Finding,
    /// The offending field, for a finding in a file.
    pub at: Option<Place>,
    pub also: Vec<LabelledPlace>,
    /// In an audit, the mildest mode in which the webhook would have refused to create the budget.
    pub denied_in: Option<Mode>,
}

pub struct LabelledPlace {
    pub place: Place,
    pub label: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct CheckedBudget {
    namespace: Text,
    name: Text,
}

impl CheckedBudget {
    pub fn new(namespace: &str, budget: &Budget) -> Self {
        Self { namespace: namespace.into(), name: budget.id.name.clone() }
    }
}

impl Entry {
    pub fn new(namespace: &str, finding: Finding) -> Self {
        Self { namespace: namespace.into(), finding, at: None, also: Vec::new(), denied_in: None }
    }

    /// `namespace/name`
    fn subject(&self) -> String {
        format!("{}/{}", self.namespace, self.finding.subject.name)
    }

    /// Whether it is waived, exempt or an operator's.
    fn standing(&self) -> Option<String> {
        match (&self.finding.standing.excuse, &self.finding.standing.operator) {
            (Some(Excuse::Waived(reason)), _) => Some(format!("waived: {reason}")),
            (Some(Excuse::Exempt), _) => Some("exempt in the config".into()),
            (None, operator) => operator.as_ref().map(|operator| format!("managed by {operator}")),
        }
    }

    /// The message for a format that has no other place for the namespace and the standing.
    fn full_message(&self) -> String {
        let standing = self.standing().map(|standing| format!("; {standing}")).unwrap_or_default();
        format!("{} (namespace {}{standing})", self.finding.message(), self.namespace)
    }
}

#[derive(Default)]
pub struct Report {
    pub entries: Vec<Entry>,
    /// Findings that do not count.
    pub excused: Vec<Entry>,
    /// What kept part of the job from being done.
    pub problems: Vec<Remark>,
    pub notices: Vec<Remark>,
    pub budgets: Vec<CheckedBudget>,
    pub skipped: Vec<String>,
    pub files: Vec<File>,
    pub is_audit: bool,
    /// The mildest severity that fails the job.
    pub fail_on: Severity,
}

impl Report {
    pub fn add(&mut self, entry: Entry) {
        if entry.finding.standing.excuse.is_some() { self.excused.push(entry) } else { self.entries.push(entry) }
    }

    pub fn write(&self, format: Format, out: &mut impl Write) -> io::Result<()> {
        match format {
            Format::Text => text::write(self, out),
            Format::Json => json::write(self, out),
            Format::Sarif => sarif::write(self, out),
            Format::Junit => junit::write(self, out),
            Format::Github => github::write(self, out),
        }
    }

    pub fn worst(&self) -> Option<Severity> {
        self.entries.iter().map(|entry| entry.finding.severity).max()
    }

    fn count(&self, severity: Severity) -> usize {
        self.entries.iter().filter(|entry| entry.finding.severity == severity).count()
    }

    fn locate(&self, place: &Place) -> (&str, Position) {
        let file = &self.files[place.file];
        (&file.name, file.position(place.span.start))
    }

    /// `file:line`
    fn name_of(&self, place: &Place) -> String {
        let (file, position) = self.locate(place);
        format!("{file}:{}", position.line)
    }

    /// A remark on one line, with its places.
    pub fn in_words(&self, remark: &Remark) -> String {
        let places: Vec<_> = remark.places.iter().map(|place| self.name_of(place)).collect();
        if places.is_empty() { remark.message.clone() } else { format!("{}: {}", places.join(", "), remark.message) }
    }

    fn summary(&self) -> String {
        let [errors, warnings, notes] =
            [Severity::Error, Severity::Warning, Severity::Note].map(|level| count(self.count(level), level.name()));
        let mut summary = format!("Checked {}: {errors}, {warnings}, {notes}.", count(self.budgets.len(), "budget"));
        if !self.excused.is_empty() {
            summary += &format!(" {} waived or exempt.", count(self.excused.len(), "finding"));
        }
        if !self.skipped.is_empty() {
            summary += &format!(" Skipped {}.", self.skipped.join("; "));
        }
        if !self.problems.is_empty() {
            summary += &format!(" The check is incomplete: {} above.", count(self.problems.len(), "problem"));
        }
        summary
    }
}

/// A line for a terminal or a CI log, where `##[` and `##vso[` start a command even in mid-line.
pub fn plain(text: &str) -> String {
    defuse(&crate::lint::printable(text))
}

/// Keeps the length, so that spans into the text still fit.
fn defuse(text: &str) -> String {
    text.replace("##[", "##(").replace("##vso[", "##vso(")
}

fn write_json(value: &impl serde::Serialize, out: &mut impl Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}
