//! SARIF 2.1.0, for code scanning.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{Entry, Report, write_json};
use crate::{
    lint::Rule,
    manifest::{Place, Remark},
};

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let rules = Rule::ALL.iter().map(|rule| {
        let doc = rule.doc();
        json!({
            "id": rule.name(),
            "shortDescription": {"text": format!("Fires when {}.", doc.summary)},
            "fullDescription": {"text": doc.why},
            "defaultConfiguration": {"level": doc.severity},
        })
    });
    let notification = |level, remark: &Remark| {
        let locations: Vec<_> =
            remark.places.iter().map(|place| json!({"physicalLocation": physical(report, place)})).collect();
        json!({"level": level, "message": {"text": remark.message}, "locations": locations})
    };
    let problems = report.problems.iter().map(|problem| notification("error", problem));
    let notifications: Vec<_> =
        problems.chain(report.notices.iter().map(|notice| notification("note", notice))).collect();
    let counted = report.entries.iter().map(|entry| result(report, entry));
    let results: Vec<_> = counted.chain(report.excused.iter().map(|entry| suppressed(report, entry))).collect();
    let run = json!({
        "tool": {"driver": {"name": "drainguard", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Vec<_>>()}},
        "invocations": [{"executionSuccessful": report.problems.is_empty(), "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "results": results,
    });
    write_json(
        &json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}),
        out,
    )
}

fn result(report: &Report, entry: &Entry) -> Value {
    let finding = &entry.finding;
    let name = format!("{}/{}", entry.namespace, finding.subject);
    let mut location = json!({"logicalLocations": [{"fullyQualifiedName": name, "kind": "resource"}]});
    if let Some(place) = &entry.at {
        location["physicalLocation"] = physical(report, place);
    }
    let related = entry.also.iter().enumerate();
    let related = related.map(|(id, also)| {
        json!({"id": id, "physicalLocation": physical(report, &also.place), "message": {"text": also.label}})
    });
    json!({
        "ruleId": finding.rule.name(),
        "ruleIndex": finding.rule as usize,
        "level": finding.severity,
        // Square brackets would start a link.
        "message": {"text": entry.full_message().replace('[', "\\[").replace(']', "\\]")},
        "locations": [location],
        "relatedLocations": related.collect::<Vec<_>>(),
    })
}

fn suppressed(report: &Report, entry: &Entry) -> Value {
    let mut result = result(report, entry);
    result["suppressions"] = json!([{"kind": "inSource", "justification": entry.standing()}]);
    result
}

fn physical(report: &Report, place: &Place) -> Value {
    let (file, start) = report.locate(place);
    let segments = file
        .split('/')
        .map(|segment| form_urlencoded::byte_serialize(segment.as_bytes()).collect::<String>().replace('+', "%20"));
    let uri = segments.collect::<Vec<_>>().join("/");
    let uri = if uri.starts_with('/') { format!("file://{uri}") } else { uri };
    json!({"artifactLocation": {"uri": uri}, "region": {"startLine": start.line, "startColumn": start.column}})
}
