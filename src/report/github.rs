//! Workflow commands, which GitHub Actions shows as annotations.

use std::io::{self, Write};

use super::{Report, plain};
use crate::{
    lint::Severity,
    manifest::{File, Place},
};

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let mut annotate = |severity: Severity, title: &str, place: Option<&Place>, message: &str| {
        let command = if severity == Severity::Note { "notice" } else { severity.name() };
        let place = place.map(|place| report.locate(place)).filter(|&(file, _)| file != File::STANDARD_INPUT);
        let place = place.map(|(file, at)| format!("file={},line={},col={},", property(file), at.line, at.column));
        writeln!(out, "::{command} {}title={}::{}", place.unwrap_or_default(), property(title), data(message))
    };
    for entry in &report.entries {
        annotate(entry.finding.severity, entry.finding.rule.name(), entry.at.as_ref(), &entry.full_message())?;
    }
    for (severity, remarks) in [(Severity::Note, &report.notices), (Severity::Error, &report.problems)] {
        remarks
            .iter()
            .try_for_each(|remark| annotate(severity, "drainguard", remark.places.first(), &report.in_words(remark)))?;
    }
    writeln!(out, "{}", report.summary())
}

fn data(text: &str) -> String {
    plain(text).replace('%', "%25")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
