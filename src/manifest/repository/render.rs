//! Runs kustomize and Helm, with nothing fetched and no plugin.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use wait_timeout::ChildExt;

use super::{
    chart::ChartRender,
    kustomization::{Build, Obstacle},
    target::{Recipe, Target},
};
use crate::manifest::{Place, edit::Drafts, file::read_bytes, identity, shown};

/// A current one. Some builds of Helm assume 1.20, for which many charts still write `policy/v1beta1`.
const KUBE_VERSION: &str = "1.34.0";
/// Charts ask for these by kind, which only a cluster would tell Helm.
const API_VERSIONS: &str = "policy/v1/PodDisruptionBudget,autoscaling/v2/HorizontalPodAutoscaler,apps/v1/Deployment,\
                            apps/v1/StatefulSet,batch/v1/CronJob,networking.k8s.io/v1/Ingress";
/// Nothing can listen on port 0, so whatever a renderer would still download fails at once.
const NO_NETWORK: &str = "http://127.0.0.1:0";

#[derive(Clone, Copy)]
pub struct Renderer<'a> {
    pub default_namespace: &'a str,
    pub time_limit: Duration,
}

pub struct Output {
    pub bytes: Vec<u8>,
    /// The folder from which the paths in kustomize's origin annotations start.
    pub origins_from: PathBuf,
}

pub struct Failure {
    /// The cause, and what would mend it.
    pub message: String,
    pub place: Option<Place>,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, place: None }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        format!("cannot use a temporary folder: {error}").into()
    }
}

fn for_shell(path: &Path) -> String {
    let shown = shown(path);
    shlex::try_quote(&shown).map_or_else(|_| shown.clone(), Into::into)
}

fn piped(flags: &str, build: &Build) -> String {
    format!("`kustomize build {flags}{} | drainguard check -`", for_shell(&build.folder))
}

impl Renderer<'_> {
    /// `drafts` take the place of the files that they are for.
    pub fn render(&self, target: &Target, drafts: &Drafts) -> Result<Output, Failure> {
        match &target.recipe {
            Recipe::Kustomize(build) => self.kustomize(build, drafts),
            Recipe::Helm(chart) => self.helm(chart),
        }
    }

    fn kustomize(&self, build: &Build, drafts: &Drafts) -> Result<Output, Failure> {
        if let Some(obstacle) = &build.obstacle {
            return Err(explain(obstacle, build));
        }
        // Origin annotations can only be asked for in a kustomization, so one in a scratch folder includes the user's.
        let scratch = tempfile::tempdir()?;
        let wrapper = identity(scratch.path());
        let needs_copy = build.all_files().any(|path| drafts.has(path)) || wrapper.starts_with(&build.folder);
        let origins_from = if needs_copy { copy_into(&wrapper, build, drafts)? } else { wrapper.clone() };
        let folder = pathdiff::diff_paths(&build.folder, &origins_from).unwrap_or_else(|| build.folder.clone());
        let key = if build.is_component { "components" } else { "resources" };
        let kustomization =
            serde_json::json!({key: [folder.to_string_lossy()], "buildMetadata": ["originAnnotations"]});
        fs::write(wrapper.join("kustomization.yaml"), kustomization.to_string())?;

        // As Flux builds. What builds under kustomize's own restriction comes out the same.
        let command = |program, verb| {
            let mut command = Command::new(program);
            command.args([verb, "--load-restrictor=LoadRestrictionsNone"]).arg(&wrapper);
            command
        };
        let outcome = match self.run(command("kustomize", "build")) {
            Err(RunError::NotInstalled) => self.run(command("kubectl", "kustomize")),
            outcome => outcome,
        };
        let bytes = outcome.map_err(|error| match error {
            RunError::NotInstalled => {
                "neither kustomize nor kubectl is on PATH. Install one, or pass --no-render".into()
            }
            RunError::Failed(said) if said.contains("plugin") || said.contains("--enable-helm") => {
                let command = piped("--enable-alpha-plugins --enable-exec --enable-helm ", build);
                format!("it needs a plugin, and none is run. If you trust it, run {command}")
            }
            RunError::Failed(said) if build.is_component => format!(
                "it is a Component that no kustomization includes, and it does not build alone. Include it in one, or \
                 list it under `check.exclude` in the config. {}",
                without_wrapper(&said, &folder).trim_end_matches('"')
            ),
            RunError::Failed(said) => without_wrapper(&said, &folder),
        })?;
        Ok(Output { bytes, origins_from })
    }

    fn helm(&self, chart: &ChartRender) -> Result<Output, Failure> {
        let mut helm = Command::new("helm");
        helm.args(["template", "--api-versions", API_VERSIONS]).env("HELM_NO_PLUGINS", "1");
        helm.arg(format!("--namespace={}", chart.namespace.as_deref().unwrap_or(self.default_namespace)));
        helm.arg(format!("--kube-version={}", chart.kube_version.as_deref().unwrap_or(KUBE_VERSION)));
        for file in &chart.values {
            // Helm reads this flag as a line of CSV.
            helm.arg(format!("--values=\"{}\"", file.display().to_string().replace('"', "\"\"")));
        }
        helm.arg("--").arg(chart.release.as_deref().unwrap_or("release-name")).arg(&chart.folder);
        let bytes = self.run(helm).map_err(|error| match error {
            RunError::NotInstalled => "helm is not on PATH. Install it, or pass --no-render".into(),
            RunError::Failed(said) => match said.split_once("missing in charts/ directory: ") {
                Some((_, names)) => format!(
                    "it lacks its dependency {names}, and nothing is fetched. Run `helm dependency build {}`",
                    for_shell(&chart.folder)
                ),
                None => format!("{said}. If it needs other values, list them under `check.charts` in the config"),
            },
        })?;
        Ok(Output { bytes, origins_from: chart.folder.clone() })
    }

    fn run(&self, mut command: Command) -> Result<Vec<u8>, RunError> {
        let program = command.get_program().to_string_lossy().into_owned();
        let failed = |error: io::Error| RunError::Failed(format!("cannot run {program}: {error}"));
        // Unlike pipes, files need no reader, and cannot keep anyone waiting once the time is up.
        let (stdout, stderr) =
            (tempfile::NamedTempFile::new().map_err(failed)?, tempfile::NamedTempFile::new().map_err(failed)?);
        command.stdin(Stdio::null()).stdout(stdout.reopen().map_err(failed)?).stderr(stderr.reopen().map_err(failed)?);
        command.envs([("HTTP_PROXY", NO_NETWORK), ("HTTPS_PROXY", NO_NETWORK), ("GIT_ALLOW_PROTOCOL", "none")]);
        command.env_remove("NO_PROXY").env_remove("no_proxy");
        let mut child = match command.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(RunError::NotInstalled),
            spawned => spawned.map_err(failed)?,
        };
        let Some(status) = child.wait_timeout(self.time_limit).map_err(failed)? else {
            _ = child.kill().and_then(|()| child.wait());
            let limit = self.time_limit;
            return Err(RunError::Failed(format!("{program} took longer than {limit:?}, which --render-timeout sets")));
        };
        if status.success() {
            return read_bytes(stdout.path()).map_err(RunError::Failed);
        }
        let said = String::from_utf8_lossy(&read_bytes(stderr.path()).unwrap_or_default()).into_owned();
        Err(RunError::Failed(format!("{program} says: {}", error_in(&said).unwrap_or_else(|| status.to_string()))))
    }
}

enum RunError {
    NotInstalled,
    Failed(String),
}

fn explain(obstacle: &Obstacle, build: &Build) -> Failure {
    let (message, place) = match obstacle {
        Obstacle::Remote(place) => {
            let localize = format!("`kustomize localize {}`", for_shell(&build.folder));
            (
                format!(
                    "it has a remote source, and nothing is fetched. Run {}, or commit what {localize} makes",
                    piped("", build)
                ),
                Some(place),
            )
        }
        Obstacle::Missing(place) => (format!("{} does not exist", place.text()), Some(place)),
        Obstacle::HelmCharts(place) => (
            format!(
                "it inflates a chart, and nothing is fetched. Run {}",
                piped("--enable-helm --load-restrictor=LoadRestrictionsNone ", build)
            ),
            Some(place),
        ),
        Obstacle::Template => ("one of its kustomization files is an unrendered template".into(), None),
        Obstacle::Unreadable(remark) => (remark.message.clone(), remark.places.first()),
    };
    Failure { message, place: place.cloned() }
}

/// Copies what the build reads, and returns the folder for which `scratch` then stands.
fn copy_into(scratch: &Path, build: &Build, drafts: &Drafts) -> Result<PathBuf, Failure> {
    let above = build.top().parent().unwrap_or(build.top());
    for file in build.all_files() {
        let copy = scratch.join(file.strip_prefix(above).map_err(|_| "its files lie on several drives".to_owned())?);
        fs::create_dir_all(copy.parent().unwrap_or(scratch))?;
        fs::write(copy, drafts.bytes(file)?)?;
    }
    #[cfg(unix)]
    for link in &build.links {
        let [from, to] = [&link.from, &link.to].map(|path| path.strip_prefix(above).map(|path| scratch.join(path)));
        // If one cannot be made, the build fails and says so.
        if let (Ok(from), Ok(to)) = (from, to) {
            _ = fs::create_dir_all(from.parent().unwrap_or(scratch))
                .and_then(|()| std::os::unix::fs::symlink(to, from));
        }
    }
    Ok(above.into())
}

/// The error on one line, without the warnings before it and the hints after it.
fn error_in(said: &str) -> Option<String> {
    const LONGEST: usize = 600;
    let is_error = |line: &&str| line.starts_with("Error: ") || line.starts_with("error: ");
    let first = said.lines().position(|line| is_error(&line)).unwrap_or(0);
    let lines = said.lines().skip(first).take_while(|line| !line.starts_with("Use --debug"));
    let error = lines.map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
    let error = error.trim_start_matches("Error: ").trim_start_matches("error: ").trim_end_matches('.');
    // kustomize puts the cause last, after a clause for each folder on the way to it.
    let cause = &error[error.ceil_char_boundary(error.len().saturating_sub(LONGEST))..];
    (!error.is_empty()).then(|| if cause.len() < error.len() { format!("…{cause}") } else { error.into() })
}

/// Leaves out kustomize's clause about the scratch kustomization.
fn without_wrapper(said: &str, folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let cause =
        said.split_once("recursed accumulation of path '").and_then(|(_, rest)| rest.split_once(&format!("{name}': ")));
    cause.map_or(said.into(), |(_, cause)| format!("kustomize says: {cause}"))
}
