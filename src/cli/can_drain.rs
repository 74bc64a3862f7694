//! Wires `drainguard can-drain`.

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use foldhash::HashMap;
use futures::{StreamExt, stream};
use indexmap::IndexSet;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use super::{
    Status,
    args::{CanDrain, DrainFailOn, ForecastFormat},
    commands::{NO_BUDGETS, runtime, survey},
    print,
};
use crate::{
    cluster::{Access, Gap, Survey, Surveyed},
    drain::{self, Drain, Forecast, Manner, Request, Upgrade, Verdict},
    model::{Kind, Node},
    report::forecast,
};

const PROBES_AT_ONCE: usize = 8;
const LEAST_PAUSE: Duration = Duration::from_secs(2);

pub fn run(args: &CanDrain, access: &Access) -> anyhow::Result<Status> {
    let (began, manner) = (Instant::now(), manner(args)?);
    let mildest_failure = match args.fail_on {
        DrainFailOn::Blocked => Verdict::Blocked,
        DrainFailOn::Uncertain => Verdict::Uncertain,
    };
    let mut last_summary = String::new();
    let forecast = loop {
        let round = Instant::now();
        let forecast = forecast_now(args, manner, access)?;
        let left = args.wait.unwrap_or_default().saturating_sub(began.elapsed());
        if forecast.verdict > mildest_failure || left.is_zero() {
            break forecast;
        }
        let summary = forecast::summary(&forecast);
        if summary != last_summary {
            eprintln!("waiting: {summary}");
            last_summary = summary;
        }
        // A large cluster is read for at most half of the time.
        std::thread::sleep(round.elapsed().max(LEAST_PAUSE).min(left));
    };
    print(|out| match args.format {
        ForecastFormat::Text => forecast::write_text(&forecast, out),
        ForecastFormat::Json => forecast::write_json(&forecast, out),
    })?;
    Ok(match forecast.verdict {
        _ if !forecast.problems.is_empty() => Status::Failed,
        verdict if verdict <= mildest_failure => Status::Found,
        _ => Status::Clean,
    })
}

fn manner(args: &CanDrain) -> anyhow::Result<Manner> {
    if !args.each {
        let are_chosen = args.selector.is_some() || !args.nodes.is_empty() || args.cordoned;
        return Ok(if are_chosen { Manner::Together } else { Manner::EachAlone });
    }
    let surge = args.surge.unwrap_or(0);
    let max_unavailable = args.max_unavailable.unwrap_or(usize::from(surge == 0));
    ensure!(
        surge > 0 || max_unavailable > 0,
        "--surge and --max-unavailable cannot both be 0, or no node is ever drained"
    );
    Ok(Manner::Rolling(Upgrade { surge, max_unavailable }))
}

fn forecast_now(args: &CanDrain, manner: Manner, access: &Access) -> anyhow::Result<Forecast> {
    let ((nodes, infrastructure, gaps), cluster) = survey(access, async |_, survey| {
        let nodes = survey.nodes("").await.context("cannot list nodes")?;
        let chosen = choose_nodes(args, survey, &nodes).await?;
        survey.keep_pod_details();
        // A drain meets today's replica counts, not an autoscaler's floor.
        survey.read(None, |kind| !matches!(kind, Kind::Hpa | Kind::ScaledObject)).await.context(NO_BUDGETS)?;
        let gaps = survey.take_gaps();
        if let Some(gap) = gaps.iter().find(|gap| gap.is_all_pods()) {
            bail!("{gap}");
        }
        Ok((chosen, survey.read_infrastructure(nodes).await, gaps))
    })?;
    let drain = Drain { drainer: args.drainer, force: args.force, now: Timestamp::now().as_second() };
    let mut request = Request { nodes, manner, drain, has_all_workloads: gaps.is_empty(), denials: HashMap::default() };
    let mut problems: Vec<String> = gaps.iter().map(ToString::to_string).collect();
    if args.probe {
        problems.extend(
            probe(access, &cluster, &infrastructure.nodes, &mut request).err().map(|error| format!("{error:#}")),
        );
    }
    let progress = progress_bar("forecasting nodes", request.nodes.len())?;
    let forecast = drain::forecast(&cluster.namespaces, &infrastructure, &request, &|nodes| progress.inc(nodes as u64));
    let unweighed = cluster.gaps.iter().map(|Gap { what, why }| format!("could not weigh {what}: {why}")).collect();
    Ok(Forecast { problems, unweighed, ..forecast })
}

/// On standard error, if that is a terminal.
fn progress_bar(title: &'static str, length: usize) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}")?;
    let bar =
        ProgressBar::new(length as u64).with_style(style).with_message(title).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    Ok(bar)
}

/// By their position in `all`, in the order in which they were named.
async fn choose_nodes(args: &CanDrain, survey: &Survey<'_>, all: &[Node]) -> anyhow::Result<Vec<usize>> {
    let positions: HashMap<&str, usize> =
        all.iter().enumerate().map(|(position, node)| (node.name.as_str(), position)).collect();
    let mut chosen: IndexSet<usize> = match &args.selector {
        Some(selector) => {
            let selected = survey.nodes(selector).await.context("cannot select nodes")?;
            selected.iter().filter_map(|node| positions.get(node.name.as_str())).copied().collect()
        }
        None if args.nodes.is_empty() => (0..all.len()).collect(),
        None => {
            // `kubectl get nodes -o name` prints this prefix.
            let names = args.nodes.iter().map(|name| name.strip_prefix("node/").unwrap_or(name));
            names
                .map(|name| positions.get(name).copied().with_context(|| format!("the cluster has no node {name:?}")))
                .collect::<Result<_, _>>()?
        }
    };
    ensure!(
        !chosen.is_empty(),
        "the cluster has no node{}",
        args.selector.as_ref().map(|labels| format!(" with {labels}")).unwrap_or_default()
    );
    chosen.retain(|&node| !args.cordoned || all[node].is_cordoned);
    Ok(chosen.into_iter().collect())
}

/// Stops at the first pod that could not be tried.
fn probe(access: &Access, cluster: &Surveyed, nodes: &[Node], request: &mut Request) -> anyhow::Result<()> {
    let drained: foldhash::HashSet<&str> = request.nodes.iter().map(|&node| nodes[node].name.as_str()).collect();
    let mut pods = Vec::new();
    for (namespace, found) in &cluster.namespaces {
        let on_nodes =
            found.pods.iter().zip(&found.pod_details).filter(|(pod, _)| drained.contains(pod.status.node.as_str()));
        let evicted = on_nodes.filter(|(pod, details)| request.drain.evicts(found, &pod.status, details));
        pods.extend(evicted.map(|(pod, _)| (namespace, &pod.status.name)));
    }
    let progress = progress_bar("trying evictions", pods.len())?;
    runtime()?.block_on(async {
        let api = &access.prompt().await?;
        let tries =
            pods.into_iter().map(async |(namespace, pod)| (namespace, pod, api.try_eviction(namespace, pod).await));
        let mut answers = stream::iter(tries).buffer_unordered(PROBES_AT_ONCE);
        while let Some((namespace, pod, answer)) = answers.next().await {
            let denial =
                answer.with_context(|| format!("did not try all evictions, since that of {namespace}/{pod} failed"))?;
            request.denials.entry(namespace.clone()).or_default().extend(denial.map(|denial| (pod.clone(), denial)));
            progress.inc(1);
        }
        Ok(())
    })
}
