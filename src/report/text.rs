//! For people, in the manner of rustc. The writer strips the colours where they do not belong.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer};

use super::{Entry, LabelledPlace, Report, plain, snippet};
use crate::{
    lint::{Mode, Rule, Severity, count, list},
    manifest::Remark,
};

/// Past this many warnings or notes of one rule, each gets a single line.
const MOST_IN_FULL: usize = 20;

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let renderer = Renderer::styled();
    let of_rule = |rule| report.entries.iter().filter(move |entry| entry.finding.rule == rule);
    let is_folded = |entry: &Entry| report.is_audit && entry.finding.rule == Rule::MissingUnhealthyPolicy;
    let crowded: Vec<Rule> =
        Rule::ALL.iter().copied().filter(|&rule| of_rule(rule).nth(MOST_IN_FULL).is_some()).collect();
    let is_brief = |entry: &Entry| entry.finding.severity < Severity::Error && crowded.contains(&entry.finding.rule);

    for entry in report.entries.iter().filter(|entry| !is_folded(entry) && !is_brief(entry)) {
        writeln!(out, "{}\n", renderer.render(&[diagnostic(report, entry)]))?;
    }
    let mut lines = Vec::new();
    let line = |level: &str, entry: &Entry| {
        let place = entry.at.as_ref().map(|place| report.name_of(place) + ": ").unwrap_or_default();
        format!("{level}[{}]: {place}{}", entry.finding.rule, entry.full_message())
    };
    lines.extend(
        report
            .entries
            .iter()
            .filter(|entry| !is_folded(entry) && is_brief(entry))
            .map(|entry| line(entry.finding.severity.name(), entry)),
    );
    let folded: Vec<_> = report.entries.iter().filter(|entry| is_folded(entry)).collect();
    if let Some(first) = folded.first() {
        let (budgets, names) = (count(folded.len(), "budget"), list(folded.iter().map(|entry| entry.subject())));
        let (severity, rule) = (first.finding.severity, first.finding.rule);
        lines.push(format!(
            "{severity}[{rule}]: {budgets} without unhealthyPodEvictionPolicy: {names}. Set it to AlwaysAllow."
        ));
    }
    lines.extend(report.excused.iter().map(|entry| line("excused", entry)));
    for line in &lines {
        writeln!(out, "{}", plain(line))?;
    }
    if !lines.is_empty() {
        writeln!(out)?;
    }

    let remarks = report
        .notices
        .iter()
        .map(|notice| (Level::NOTE, notice))
        .chain(report.problems.iter().map(|problem| (Level::ERROR, problem)));
    for (level, Remark { message, places }) in remarks {
        let snippets = places.iter().map(|place| snippet::of(report, place, AnnotationKind::Primary, None));
        writeln!(out, "{}\n", renderer.render(&[level.primary_title(plain(message)).elements(snippets)]))?;
    }
    writeln!(out, "{}", report.summary())?;
    if report.is_audit {
        let denied = |modes: &[Mode]| {
            let entries =
                report.entries.iter().filter(|entry| entry.denied_in.is_some_and(|mode| modes.contains(&mode)));
            count(entries.map(Entry::subject).collect::<BTreeSet<_>>().len(), "budget")
        };
        let (enforce, strict) = (denied(&[Mode::Enforce]), denied(&[Mode::Enforce, Mode::Strict]));
        writeln!(
            out,
            "Were they created today, the webhook would deny {enforce} in enforce mode and {strict} in strict mode."
        )?;
    }
    Ok(())
}

fn diagnostic(report: &Report, entry: &Entry) -> Group<'static> {
    let finding = &entry.finding;
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    let primary = entry.at.iter().map(|place| snippet::of(report, place, AnnotationKind::Primary, None));
    let others = entry
        .also
        .iter()
        .map(|LabelledPlace { place, label }| snippet::of(report, place, AnnotationKind::Context, Some(label.clone())));
    let object = entry
        .at
        .is_none()
        .then(|| annotate_snippets::Origin::path(plain(&format!("{} in {}", finding.subject, entry.namespace))));
    let denial = entry.denied_in.map(|mode| {
        format!(
            "the webhook would deny it in {}",
            if mode == Mode::Enforce { "enforce and strict mode" } else { "strict mode" }
        )
    });
    let notes = finding
        .remarks
        .iter()
        .cloned()
        .chain(entry.standing())
        .chain(denial)
        .map(|note| Level::NOTE.message(plain(&note)));
    let fixes = finding.fixes.iter().enumerate().map(|(position, fix)| {
        let mut help = plain(&format!("{}{fix}", if position == 0 { "" } else { "or " }));
        for line in fix.yaml().filter(|_| !report.is_audit).iter().flat_map(|yaml| yaml.lines()) {
            help += &format!("\n  {}", plain(line));
        }
        Level::HELP.message(help)
    });
    let title = level.primary_title(plain(&finding.problem)).id(finding.rule.name());
    title.elements(object).elements(primary.chain(others)).elements(notes).elements(fixes)
}
