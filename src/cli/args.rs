//! The command line.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};

use super::connection::Connection;
use crate::{
    drain::Drainer,
    lint::{Rule, Severity},
    report::Format,
};

/// Finds PodDisruptionBudgets that would hang a node drain.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 clean, 1 errors found or a node blocked, 2 could not do the job.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The config file: mode, rule severities and exemptions
    #[arg(long, global = true, value_name = "FILE", env = "DRAINGUARD_CONFIG")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the validating admission webhook
    Serve(Serve),
    /// Check a repository, or manifests in files or standard input
    Check(Check),
    /// Check the budgets that a cluster holds, read-only
    Audit(Audit),
    /// Forecast a drain or a node upgrade, read-only
    CanDrain(CanDrain),
    /// Take the condition drainguard/Drainable off every budget, once drainguard is uninstalled
    ClearConditions {
        /// As `serve` was given it
        #[arg(long, default_value = "drainguard")]
        name: String,
    },
    /// Describe a rule, or list them all
    Explain {
        rule: Option<Rule>,
        /// Print the whole rule reference
        #[arg(long, conflicts_with = "rule")]
        markdown: bool,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// What `helm test` runs: a dry run of a bad budget, which the webhook must answer
    #[command(hide = true)]
    SelfTest {
        #[arg(long)]
        namespace: String,
        /// Take a warning for a pass too
        #[arg(long)]
        warns: bool,
    },
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let with_unit = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    let parsed = text.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into())).or_else(with_unit);
    parsed.ok_or_else(|| "expected a time such as 30s, 5m or 24h".into())
}

fn lifetime(text: &str) -> Result<i64, String> {
    let seconds = duration(text)?.as_secs();
    (6..=100 * 365 * 86400)
        .contains(&seconds)
        .then_some(seconds.cast_signed())
        .ok_or_else(|| "expected between 6s and 100 years".into())
}

#[derive(Args)]
#[command(group(ArgGroup::new("certificate").required(true).args(["tls_cert", "tls_secret"])))]
pub struct Serve {
    /// Where to take reviews, over HTTPS
    #[arg(long, value_name = "ADDR", default_value = "[::]:8443")]
    pub listen: SocketAddr,
    /// Where to serve /healthz, /readyz and /metrics, over HTTP
    #[arg(long, value_name = "ADDR", default_value = "[::]:8080")]
    pub admin_listen: SocketAddr,
    /// The certificate chain, in PEM; reloaded when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Publish this CA as the webhook's caBundle
    #[arg(long, value_name = "FILE", requires_all = ["tls_cert", "webhook_config"])]
    pub tls_ca: Option<PathBuf>,
    /// Keep a CA in this Secret, and mint certificates under it
    #[arg(long, value_name = "NAME", requires = "webhook_config")]
    pub tls_secret: Option<String>,
    /// How long a CA made for --tls-secret lasts
    #[arg(long, value_name = "TIME", default_value = "8760h", value_parser = lifetime)]
    pub ca_lifetime: i64,
    /// How long a certificate minted for --tls-secret lasts
    #[arg(long, value_name = "TIME", default_value = "720h", value_parser = lifetime)]
    pub leaf_lifetime: i64,
    /// Publish a private path in this ValidatingWebhookConfiguration, and take reviews only there
    #[arg(long, value_name = "NAME")]
    pub webhook_config: Option<String>,
    /// The Service in this namespace that the webhook configuration must name, with port 443
    #[arg(long, value_name = "NAME", requires = "webhook_config")]
    pub service: Option<String>,
    /// Record an error that has stood for 30 seconds as an Event on its budget
    #[arg(long)]
    pub events: bool,
    /// Keep the condition drainguard/Drainable in each budget's status
    #[arg(long)]
    pub status_condition: bool,
    /// Keep an OpenReports Report in each namespace with findings
    #[arg(long)]
    pub reports: bool,
    /// The name of the Lease under which one replica writes those, and the start of its ClusterRoles' names
    #[arg(long, default_value = "drainguard")]
    pub name: String,
    /// Leave the series that name budgets out of /metrics
    #[arg(long)]
    pub no_budget_names: bool,
    /// Admit only clients with a certificate from this CA
    #[arg(long, value_name = "FILE")]
    pub client_ca: Option<PathBuf>,
    /// A namespace whose writes are not sent, so that a Helm release's objects there are not judged either
    #[arg(long, value_name = "NAME")]
    pub exclude_namespace: Vec<String>,
    /// Judge Helm's objects one at a time, because its release records are not sent
    #[arg(long)]
    pub no_helm_releases: bool,
    /// How long to keep answering after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = duration)]
    pub shutdown_delay: Duration,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
}

#[derive(Args)]
pub struct Output {
    /// The form of the report
    #[arg(long, short = 'o', alias = "output", default_value = "text")]
    pub format: Format,
    /// The mildest severity that makes the exit status 1
    #[arg(long, value_name = "SEVERITY", default_value = "error")]
    pub fail_on: FailOn,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FailOn {
    Error,
    Warning,
    Note,
}

impl From<FailOn> for Severity {
    fn from(level: FailOn) -> Self {
        match level {
            FailOn::Error => Self::Error,
            FailOn::Warning => Self::Warning,
            FailOn::Note => Self::Note,
        }
    }
}

fn variable(text: &str) -> Result<Variable, String> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok(Variable { name: name.into(), value: value.into() })
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

#[derive(Args)]
#[command(group(ArgGroup::new("fixing").args(["fix", "diff"])))]
pub struct Check {
    /// Files, folders, kustomizations and charts; `-`, or nothing, reads standard input
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// The namespace of objects that name none [default: default, or with --cluster the context's]
    #[arg(long, short)]
    pub namespace: Option<String>,
    /// Lay the files over the live namespaces, read-only
    #[arg(long)]
    pub cluster: bool,
    /// The value of ${NAME}; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable)]
    pub variables: Vec<Variable>,
    /// Leave kustomizations and charts out
    #[arg(long)]
    pub no_render: bool,
    /// How long kustomize or Helm may take for one target
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration)]
    pub render_timeout: Duration,
    /// Apply the safe fixes to the source files, and report what is left
    #[arg(long)]
    pub fix: bool,
    /// Print what --fix would change, and change nothing
    #[arg(long, conflicts_with_all = ["format", "write_baseline"])]
    pub diff: bool,
    /// With --fix or --diff, also apply fixes that change availability, and write the missing budgets
    #[arg(long, requires = "fixing")]
    pub unsafe_fixes: bool,
    /// Count only the findings that this file does not list
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Accept today's findings, by listing them in this file
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    pub write_baseline: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Audit {
    /// The namespace to audit [default: the context's]
    #[arg(long, short)]
    pub namespace: Option<String>,
    /// Audit every namespace
    #[arg(long, short = 'A')]
    pub all_namespaces: bool,
    /// The kubeconfig's cluster to use
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct CanDrain {
    /// The nodes to drain together; without any, every node is forecast alone
    #[arg(value_name = "NODE")]
    pub nodes: Vec<String>,
    /// Drain the nodes with these labels together
    #[arg(long, short = 'l', conflicts_with = "nodes")]
    pub selector: Option<String>,
    /// Take only the nodes that are cordoned now
    #[arg(long)]
    pub cordoned: bool,
    /// Forecast a rolling upgrade: each node is drained and comes back before the next
    #[arg(long)]
    pub each: bool,
    /// So many nodes at a time get a new one before they are drained, and are then deleted [default: 0]
    #[arg(long, value_name = "N", requires = "each")]
    pub surge: Option<usize>,
    /// So many more are drained at the same time, and come back [default: 1, or 0 with --surge]
    #[arg(long, value_name = "N", requires = "each")]
    pub max_unavailable: Option<usize>,
    /// The program that drains, with its own rules
    #[arg(long, default_value = "kubectl")]
    pub drainer: Drainer,
    /// Ask for a dry-run eviction of each pod, to find admission rules that refuse it
    #[arg(long)]
    pub probe: bool,
    /// Repeat for up to this long, such as 10m, until the exit status would be 0
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub wait: Option<Duration>,
    /// The mildest verdict that makes the exit status 1
    #[arg(long, value_name = "VERDICT", default_value = "blocked")]
    pub fail_on: DrainFailOn,
    /// Assume `kubectl drain --force`, which deletes pods that have no controller
    #[arg(long)]
    pub force: bool,
    /// The kubeconfig's cluster to use
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    /// The form of the forecast
    #[arg(long, short = 'o', alias = "output", default_value = "text")]
    pub format: ForecastFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum DrainFailOn {
    Blocked,
    Uncertain,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ForecastFormat {
    Text,
    Json,
}
