//! The rules' own text, as `drainguard explain` prints it and as the rule reference holds it.

use crate::lint::Rule;

pub fn overview() -> String {
    let line = |rule: &Rule| format!("{:<25} {:<8} {}\n", rule.name(), rule.doc().severity.name(), rule.doc().summary);
    Rule::ALL.iter().map(line).collect()
}

pub fn explanation(rule: Rule) -> String {
    let doc = rule.doc();
    format!(
        "## {rule}\n\nSeverity: {}. Fires when {}.\n\n{}\n\n```yaml\n{}\n```\n",
        doc.severity, doc.summary, doc.why, doc.example
    )
}

pub fn markdown() -> String {
    let row = |rule: &Rule| format!("| [`{rule}`](#{rule}) | {} | {} |\n", rule.doc().severity, rule.doc().summary);
    let sections: Vec<_> = Rule::ALL.iter().copied().map(explanation).collect();
    format!(
        "# Rules\n\n<!-- Generated from src/lint/rules by `drainguard explain --markdown`. -->\n\n\
         The engine judges the steady state: every pod healthy, and every autoscaler at its floor. It follows the disruption \
         controller's arithmetic over pod templates and, in a cluster, the labels of live pods. Each fix that a finding offers has \
         been tried in the engine: it clears the finding and adds no error.\n\n\
         | Rule | Severity | Fires when |\n|---|---|---|\n{}\n{}",
        Rule::ALL.iter().map(row).collect::<String>(),
        sections.join("\n"),
    )
}
