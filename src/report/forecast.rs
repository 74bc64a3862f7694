//! The drain forecast, as text and as JSON.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use annotate_snippets::renderer::AnsiColor;
use indexmap::IndexMap;

use super::plain;
use crate::{
    drain::{Drainer, Forecast, NodeForecast, Obstacle, Reason, UpgradeForecast, Verdict},
    lint::{count, list},
    model::Text,
};

/// Of the nodes with one verdict, and of the doubts and warnings with one reason. The JSON has them all.
const MOST_SHOWN: usize = 10;

pub fn write_json(forecast: &Forecast, out: &mut impl Write) -> io::Result<()> {
    super::write_json(forecast, out)
}

pub fn write_text(forecast: &Forecast, out: &mut impl Write) -> io::Result<()> {
    let nodes = &forecast.nodes;
    write_causes(&label(Verdict::Blocked), by_cause(nodes, |node| &node.blockers), usize::MAX, out)?;
    write_causes(&label(Verdict::Uncertain), by_cause(nodes, |node| &node.doubts), MOST_SHOWN, out)?;
    write_causes("warning", by_cause(nodes, |node| &node.warnings), MOST_SHOWN, out)?;
    write_outages(nodes, out)?;
    for alike in nodes.chunk_by(|one, other| one.verdict == other.verdict) {
        write_nodes(alike, out)?;
    }
    let evicted =
        nodes.iter().flat_map(|node| &node.pods).filter(|pod| !pod.skipped && forecast.drainer == Drainer::Kubectl);
    let scratch = list(evicted.filter(|pod| pod.local_storage).map(|pod| &pod.name));
    if !scratch.is_empty() {
        writeln!(out, "note: the drain needs --delete-emptydir-data for {}", plain(&scratch))?;
    }
    for gap in &forecast.unweighed {
        writeln!(out, "note: {}", plain(gap))?;
    }
    for problem in &forecast.problems {
        writeln!(out, "error: {}", plain(problem))?;
    }
    writeln!(out, "{}{}", if nodes.is_empty() { "" } else { "\n" }, summary(forecast))
}

pub fn summary(forecast: &Forecast) -> String {
    let manner = match &forecast.upgrade {
        _ if forecast.nodes.is_empty() => return "No selected node is cordoned.".into(),
        Some(UpgradeForecast { surge: 0, max_unavailable, .. }) => format!(", upgraded {max_unavailable} at a time"),
        Some(UpgradeForecast { surge, max_unavailable, .. }) => {
            format!(", upgraded with a surge of {surge} and {max_unavailable} unavailable")
        }
        None if forecast.nodes.len() == 1 => String::new(),
        None if forecast.together => ", drained together".into(),
        None => ", each drained alone".into(),
    };
    let [blocked, uncertain, paced, free] = [Verdict::Blocked, Verdict::Uncertain, Verdict::Paced, Verdict::Free]
        .map(|verdict| forecast.nodes.iter().filter(|node| node.verdict == verdict).count());
    let surge = match forecast.upgrade.as_ref().map(|upgrade| upgrade.smallest_surge) {
        Some(Some(surge)) => format!(" It finishes with --surge {surge} --max-unavailable 0."),
        Some(None) if blocked > 0 => " No surge alone makes it sure to finish.".into(),
        _ => String::new(),
    };
    let caveat = if forecast.problems.is_empty() { "" } else { " The forecast is incomplete: see the errors above." };
    let nodes = count(forecast.nodes.len(), "node");
    format!("{nodes}{manner}: {blocked} blocked, {uncertain} uncertain, {paced} paced, {free} free.{surge}{caveat}")
}

fn label(verdict: Verdict) -> String {
    let (word, colour) = match verdict {
        Verdict::Blocked => ("blocked", AnsiColor::Red),
        Verdict::Uncertain => ("uncertain", AnsiColor::Magenta),
        Verdict::Paced => ("paced", AnsiColor::Yellow),
        Verdict::Free => ("free", AnsiColor::Green),
    };
    let style = colour.on_default().bold();
    format!("{style}{word}{style:#}")
}

/// One cause, on all the nodes that it holds.
struct Group<'a> {
    first: &'a Obstacle,
    nodes: BTreeSet<&'a Text>,
    pods: BTreeSet<&'a Text>,
}

/// Worst first, and then by how many nodes each holds.
fn by_cause<'a>(
    nodes: &'a [NodeForecast],
    obstacles: impl Fn(&'a NodeForecast) -> &'a Vec<Obstacle>,
) -> Vec<Group<'a>> {
    let mut groups = IndexMap::new();
    for node in nodes {
        for first @ Obstacle { namespace, budgets, cause, pods } in obstacles(node) {
            // A budget's words may differ from node to node, in the scheduler's counts.
            let words = budgets.is_empty().then_some(&cause.message);
            let new = || Group { first, nodes: BTreeSet::new(), pods: BTreeSet::new() };
            let group = groups.entry((cause.reason, namespace, budgets, words)).or_insert_with(new);
            group.nodes.insert(&node.name);
            group.pods.extend(pods);
        }
    }
    let mut groups: Vec<Group> = groups.into_values().collect();
    groups.sort_by_key(|group| (group.first.cause.reason, std::cmp::Reverse(group.nodes.len())));
    groups
}

fn write_causes(label: &str, groups: Vec<Group>, most_of_a_reason: usize, out: &mut impl Write) -> io::Result<()> {
    let mut shown = BTreeMap::<Reason, usize>::new();
    let mut left_out = 0;
    for Group { first: Obstacle { namespace, cause, .. }, nodes, pods } in groups {
        let of_its_reason = shown.entry(cause.reason).or_default();
        *of_its_reason += 1;
        if *of_its_reason > most_of_a_reason {
            left_out += 1;
            continue;
        }
        writeln!(out, "{label}: {}", plain(&cause.message))?;
        let pods = if pods.is_empty() { String::new() } else { format!("{} in {namespace}, ", list(pods)) };
        writeln!(out, "  {}", plain(&format!("{pods}on {}", list(nodes))))?;
        if !cause.fix.is_empty() {
            writeln!(out, "  fix: {}", plain(&cause.fix))?;
        }
        if let Some(command) = &cause.command {
            writeln!(out, "       {}", plain(command))?;
        }
        writeln!(out)?;
    }
    if left_out > 0 {
        writeln!(out, "{label}: {left_out} more of the same kinds, which --format json lists\n")?;
    }
    Ok(())
}

fn write_outages(nodes: &[NodeForecast], out: &mut impl Write) -> io::Result<()> {
    let mut outages = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        node.outages.iter().for_each(|outage| outages.entry(outage).or_default().push(&node.name));
    }
    for (outage, nodes) in outages {
        let (workload, namespace, replicas) = (&outage.workload, &outage.namespace, outage.replicas);
        let warning =
            format!("{workload} in {namespace} loses all {replicas} of its replicas, and has no budget to stop that.");
        writeln!(out, "warning: {}\n  on {}\n", plain(&warning), plain(&list(nodes)))?;
    }
    Ok(())
}

/// They all have one verdict.
fn write_nodes(nodes: &[NodeForecast], out: &mut impl Write) -> io::Result<()> {
    let verdict = nodes[0].verdict;
    let names = plain(&list(nodes.iter().map(|node| &node.name)));
    if verdict <= Verdict::Uncertain {
        return writeln!(out, "{names} {} {}", if nodes.len() == 1 { "is" } else { "are" }, label(verdict));
    }
    if let Some(slowest) =
        nodes.iter().max_by_key(|node| (node.rounds, node.seconds)).filter(|_| nodes.len() > MOST_SHOWN)
    {
        return writeln!(
            out,
            "{names} are {}; the slowest is {}: {}",
            label(verdict),
            plain(&slowest.name),
            pace(slowest)
        );
    }
    nodes.iter().try_for_each(|node| writeln!(out, "{} is {}: {}", plain(&node.name), label(verdict), pace(node)))
}

fn pace(node: &NodeForecast) -> String {
    let pods = count(node.evictions, "pod");
    let time = format!("with up to {:#} of grace periods", jiff::SignedDuration::from_secs(node.seconds.cast_signed()));
    match node.verdict {
        Verdict::Paced => format!("{pods} in {} rounds, {time}, plus the replacements' start-up", node.rounds),
        _ if node.evictions == 0 => "no pod to evict".into(),
        _ => format!("{pods}, {time}"),
    }
}
