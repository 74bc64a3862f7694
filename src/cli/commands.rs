//! Wires `audit`, and what the commands that run once share.

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use super::{
    Status,
    args::{Audit, Output},
    print,
};
use crate::{
    audit,
    cluster::{Access, Api, Survey, Surveyed},
    lint::{Linter, Settings},
    report::{Format, Provenance, Report, plain},
};

pub const NO_BUDGETS: &str = "cannot list PodDisruptionBudgets, so nothing was checked";

pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Runs `read` against the cluster, with a count on standard error if that is a terminal.
pub fn survey<T>(
    access: &Access,
    read: impl AsyncFnOnce(&Api, &Survey) -> anyhow::Result<T>,
) -> anyhow::Result<(T, Surveyed)> {
    runtime()?.block_on(async {
        let api = access.patient().await?;
        let style = ProgressStyle::with_template("{spinner} objects read from the cluster: {human_pos}")?;
        let progress = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        progress.tick();
        let count = || progress.inc(1);
        let survey = Survey::new(&api, &count);
        Ok((read(&api, &survey).await?, survey.finish()))
    })
}

/// As in kubectl, `-n ""` is no namespace given. An unset variable in a script must not widen the job.
pub fn given(namespace: &Option<String>) -> Option<&str> {
    namespace.as_deref().filter(|name| !name.is_empty())
}

pub fn audit(args: &Audit, settings: &Settings, access: &Access) -> anyhow::Result<Status> {
    let ((), cluster) = survey(access, async |api, survey| {
        let namespace = (!args.all_namespaces).then(|| given(&args.namespace).unwrap_or(api.default_namespace()));
        survey.read(namespace, |_| true).await.context(NO_BUDGETS)?;
        futures::join!(survey.read_namespaces(namespace), survey.read_coverage(), survey.read_selected_scales());
        Ok(())
    })?;
    if let Some(namespace) = cluster.absent_namespaces.first() {
        bail!("the cluster has no namespace {namespace:?}");
    }
    let now = Timestamp::now();
    let provenance = Some(Provenance { context: access.context(), time: format!("{now:.0}") });
    finish(Report { provenance, ..audit::audit(Linter::at(settings, now), cluster, now.as_second()) }, &args.output)
}

pub fn finish(report: Report, output: &Output) -> anyhow::Result<Status> {
    let report = Report { fail_on: output.fail_on.into(), ..report };
    print(|out| report.write(output.format, out))?;
    // A report for a tool usually goes to a file, and whoever reads the log must still learn why the job failed.
    for problem in report.problems.iter().filter(|_| !matches!(output.format, Format::Text | Format::Github)) {
        eprintln!("error: {}", plain(&problem.to_string()));
    }
    Ok(match report.worst() {
        _ if !report.problems.is_empty() => Status::Failed,
        Some(worst) if worst >= report.fail_on => Status::Found,
        _ => Status::Clean,
    })
}
