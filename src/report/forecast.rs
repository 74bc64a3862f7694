//! The drain forecast, as text and as JSON.

use std::io::{self, Write};

use annotate_snippets::renderer::AnsiColor;
use serde::Serialize;

use super::{plain, write_json};
use crate::{
    drain::{NodeForecast, Verdict},
    lint::{count, list},
};

#[derive(Serialize)]
pub struct Forecast<'a> {
    /// Whether the nodes are drained at once, rather than each alone.
    pub together: bool,
    pub nodes: Vec<NodeForecast<'a>>,
    pub problems: Vec<String>,
}

impl Forecast<'_> {
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        write_json(self, out)
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for node in &self.nodes {
            write_node(node, out)?;
        }
        for problem in &self.problems {
            writeln!(out, "error: {}", plain(problem))?;
        }
        let [blocked, paced, free] = [Verdict::Blocked, Verdict::Paced, Verdict::Free]
            .map(|verdict| self.nodes.iter().filter(|node| node.verdict == verdict).count());
        let manner = match self.nodes.len() {
            1 => "",
            _ if self.together => ", drained together",
            _ => ", each drained alone",
        };
        let caveat = if self.problems.is_empty() { "" } else { " The forecast is incomplete: see the errors above." };
        writeln!(
            out,
            "\n{}{manner}: {blocked} blocked, {paced} paced, {free} free.{caveat}",
            count(self.nodes.len(), "node")
        )
    }
}

fn write_node(node: &NodeForecast, out: &mut impl Write) -> io::Result<()> {
    let evicted = || node.pods.iter().filter(|pod| !pod.skipped);
    let pods = count(evicted().count(), "pod");
    let time = format!("with up to {:#} of grace periods", jiff::SignedDuration::from_secs(node.seconds.cast_signed()));
    let (word, colour, detail) = match node.verdict {
        Verdict::Blocked => ("blocked", AnsiColor::Red, String::new()),
        Verdict::Paced => (
            "paced",
            AnsiColor::Yellow,
            format!(": {pods} in {} rounds, {time}, plus the replacements' start-up", node.rounds),
        ),
        Verdict::Free if evicted().next().is_none() => ("free", AnsiColor::Green, ": no pod to evict".into()),
        Verdict::Free => ("free", AnsiColor::Green, format!(": {pods}, {time}")),
    };
    let style = colour.on_default().bold();
    writeln!(out, "{} is {style}{word}{style:#}{detail}", plain(node.name))?;
    for blocker in &node.blockers {
        let pods = format!("{} in {}: {}", list(&blocker.pods), blocker.namespace, blocker.cause.message);
        writeln!(out, "  {}\n    fix: {}", plain(&pods), plain(&blocker.cause.fix))?;
    }
    for outage in &node.outages {
        let warning = format!(
            "{} in {} loses all {} of its replicas, and has no budget to stop that",
            outage.workload, outage.namespace, outage.replicas
        );
        writeln!(out, "  warning: {}", plain(&warning))?;
    }
    let scratch = list(evicted().filter(|pod| pod.local_storage).map(|pod| pod.name));
    if !scratch.is_empty() {
        writeln!(out, "  note: the drain needs --delete-emptydir-data for {}", plain(&scratch))?;
    }
    Ok(())
}
