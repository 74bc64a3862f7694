//! Wires `check`.

use std::{
    collections::BTreeSet,
    io::{IsTerminal, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Error, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use super::{
    Status,
    args::Check,
    commands::{NO_BUDGETS, finish, given, survey},
    print, read_config,
};
use crate::{
    check::{Baseline, Checker, Fixer, Safety, Scope},
    cluster::{Access, Api, Survey, Surveyed},
    lint::{Linter, Rule, Severity, count},
    manifest::{
        Config,
        edit::Drafts,
        has_placeholder,
        repository::{Layout, Renderer, Rendering, Repository},
    },
    report::{Fixed, Report, plain, plain_diff},
};

pub fn run(mut args: Check, config: Option<PathBuf>, access: &Access) -> anyhow::Result<Status> {
    if args.paths.is_empty() {
        ensure!(!std::io::stdin().is_terminal(), "name files or folders to check, or pipe manifests in");
        args.paths.push("-".into());
    }
    let is_fixing = args.fix || args.diff;
    ensure!(
        !is_fixing || !args.paths.iter().any(|path| path == Path::new("-")),
        "fixes are made to files: name the file or folder, and not standard input"
    );
    let config = config.map_or_else(|| Config::find(&args.paths), |named| Ok(Some(named))).map_err(Error::msg)?;
    let mut config = read_config(config.as_deref())?;
    config.check.vars.extend(args.variables.iter().map(|own| (own.name.clone(), own.value.clone())));
    let baseline = args.baseline.as_deref().map(Baseline::read).transpose().map_err(Error::msg)?;

    let (Input { mut repository, namespace }, cluster) = match args.cluster {
        true => survey(access, async |api, survey| read_with_cluster(&args, &config, api, survey).await)?,
        false => (read(&args, &config, "default")?, Surveyed::default()),
    };
    let linter = Linter::at(&config.settings, Timestamp::now());
    let checker = Checker { linter, default_namespace: &namespace, cluster: &cluster };
    let (mut drafts, mut fixed) = (Drafts::default(), None);
    if is_fixing {
        let safety = if args.unsafe_fixes { Safety::Unsafe } else { Safety::Safe };
        let renderer = Renderer { default_namespace: &namespace, time_limit: args.render_timeout };
        let fixer = Fixer { checker: &checker, config: &config.check, renderer, baseline: baseline.as_ref(), safety };
        let outcome = fixer.fix(&mut repository);
        (fixed, drafts) = (Some(Fixed { findings: outcome.fixed, files: outcome.drafts.files() }), outcome.drafts);
    }
    if args.fix {
        drafts.save().map_err(Error::msg)?;
    }
    let scope = Scope::new(&args.paths, rendering(&args, &config), &repository);
    let baseline = match &args.write_baseline {
        Some(path) => checker.write_baseline(&repository, &scope, path).map_err(Error::msg)?,
        None => baseline,
    };
    let mut report = Report { fixed, ..checker.report(&repository, &drafts, baseline.as_ref()) };
    report.notices.extend(baseline.and_then(|baseline| baseline.outdated(&scope)));
    if args.write_baseline.is_some() && !report.problems.is_empty() {
        eprintln!("error: the baseline was not written, since the check is incomplete");
    }
    if args.diff { show_diff(&report, &drafts) } else { finish(report, &args.output) }
}

struct Input {
    repository: Repository,
    /// Of the objects that name none.
    namespace: String,
}

fn rendering(args: &Check, config: &Config) -> Rendering {
    let least_that_matters = Severity::from(args.output.fail_on).min(Severity::Warning);
    let missing_budget = config.settings.severity(Rule::MissingBudget);
    if args.no_render {
        Rendering::Nothing
    } else if args.cluster || missing_budget.is_some_and(|severity| args.unsafe_fixes || severity >= least_that_matters)
    {
        Rendering::Everything
    } else {
        Rendering::WhatMayHoldABudget
    }
}

fn read(args: &Check, config: &Config, default_namespace: &str) -> anyhow::Result<Input> {
    let namespace = given(&args.namespace).unwrap_or(default_namespace).to_owned();
    let layout = Layout::of(&args.paths, &config.check, rendering(args, config));
    let style = ProgressStyle::with_template("rendering {wide_bar} {pos}/{len}")?;
    let progress =
        ProgressBar::new(layout.targets.len() as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    if !layout.targets.is_empty() {
        progress.tick();
    }
    let renderer = Renderer { default_namespace: &namespace, time_limit: args.render_timeout };
    let repository = Repository::read(layout, &renderer, &config.check.vars, || progress.inc(1));
    Ok(Input { repository, namespace })
}

async fn read_with_cluster(args: &Check, config: &Config, api: &Api, survey: &Survey<'_>) -> anyhow::Result<Input> {
    let input = read(args, config, api.default_namespace())?;
    let mut namespaces = BTreeSet::new();
    for part in &input.repository.parts {
        let default = part.default_namespace(&input.namespace);
        namespaces.extend(part.manifests.definitions.iter().map(|own| own.namespace.as_deref().unwrap_or(default)));
    }
    for namespace in namespaces {
        ensure!(
            !has_placeholder(namespace),
            "--cluster needs the value of the namespace {namespace}: give it with --var"
        );
        survey.read(Some(namespace), |_| true).await.context(NO_BUDGETS)?;
        survey.read_namespaces(Some(namespace)).await;
    }
    survey.read_all_scales().await;
    Ok(input)
}

/// Standard output holds the diff alone, for `git apply`.
fn show_diff(report: &Report, drafts: &Drafts) -> anyhow::Result<Status> {
    print(|out| out.write_all(plain_diff(&drafts.diff()).as_bytes()))?;
    for (level, remarks) in [("note", &report.notices), ("error", &report.problems)] {
        remarks.iter().for_each(|remark| eprintln!("{level}: {}", plain(&remark.to_string())));
    }
    let findings = report.fixed.map_or(0, |fixed| fixed.findings);
    eprintln!("Would fix {} in {}.", count(findings, "finding"), count(drafts.files(), "file"));
    Ok(match drafts.files() {
        _ if !report.problems.is_empty() => Status::Failed,
        0 => Status::Clean,
        _ => Status::Found,
    })
}
