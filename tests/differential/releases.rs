//! Real Helm is refused a release exactly where the Eviction API would then refuse an eviction that it allowed before.
//!
//! A refused revision is forced through afterwards, to see what it would have done, and stays for the next to meet.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicBool, Ordering},
};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    BINARY, ONE_AT_A_TIME,
    harness::{
        client::{name, path},
        control_plane::{ControlPlane, WORKLOAD_CONTROLLERS},
        eventually, in_parallel,
        kubelet::State,
        manifests::*,
        number_from_env,
        webhook::{Options, Webhook},
    },
};

const REVISIONS: u64 = 5;
/// Histories on one control plane.
const BATCH: u64 = 50;

#[derive(Clone)]
struct App {
    name: &'static str,
    kind: &'static str,
    /// `None` leaves the field out.
    replicas: Option<u32>,
    floor: Option<u32>,
    tier: &'static str,
    /// Its budget's name and threshold.
    budget: Option<(String, Value)>,
    has_had_autoscaler: bool,
}

/// One release through its revisions.
struct History {
    seed: u64,
    helm: u8,
    namespace: String,
    random: Rng,
    apps: Vec<App>,
    /// A further budget, over the apps of one tier.
    tier_budget: Option<(&'static str, Value)>,
    has_hook: bool,
    /// The apps of which a pod could not be evicted after the last revision.
    blocked: BTreeSet<String>,
}

fn threshold(random: &mut Rng) -> Value {
    match random.u8(..12) {
        0..=3 => json!({"minAvailable": random.u32(1..=2)}),
        4 | 5 => json!({"minAvailable": random.choice(["34%", "50%", "67%", "80%"])}),
        6..=9 => json!({"maxUnavailable": 1}),
        10 => json!({"maxUnavailable": "25%"}),
        _ => random.choice([json!({"maxUnavailable": 0}), json!({"minAvailable": "100%"}), json!({})]).unwrap(),
    }
}

impl History {
    fn new(seed: u64, namespace: String) -> Self {
        let (random, helm) = (Rng::with_seed(seed), 3 + (seed % 2) as u8);
        Self {
            seed,
            helm,
            namespace,
            random,
            apps: Vec::new(),
            tier_budget: None,
            has_hook: false,
            blocked: BTreeSet::new(),
        }
    }

    fn new_app(&mut self) {
        let random = &mut self.random;
        let Some(name) = ["web", "api", "db"].into_iter().find(|name| self.apps.iter().all(|app| app.name != *name))
        else {
            return;
        };
        let floor = (random.u8(..3) == 0).then(|| random.u32(1..=3));
        self.apps.push(App {
            name,
            kind: if name == "api" { "StatefulSet" } else { "Deployment" },
            replicas: (floor.is_none() || random.bool()).then(|| random.u32(1..=4)),
            floor,
            tier: random.choice(["x", "y"]).unwrap(),
            budget: (random.u8(..5) > 0).then(|| (name.into(), threshold(random))),
            has_had_autoscaler: floor.is_some(),
        });
    }

    fn revise(&mut self, revision: u64) {
        self.has_hook = self.random.u8(..6) == 0;
        if self.apps.is_empty() {
            return (0..self.random.usize(1..=2)).for_each(|_| self.new_app());
        }
        for _ in 0..self.random.usize(1..=3) {
            let (random, count) = (&mut self.random, self.apps.len());
            let position = random.usize(..count);
            let app = &mut self.apps[position];
            match random.u8(..16) {
                0..=2 => app.replicas = Some(random.u32(0..=4)),
                3 | 4 => app.floor = (app.floor.is_none() || random.bool()).then(|| random.u32(1..=3)),
                5..=7 => {
                    app.budget = Some((app.budget.take().map_or(app.name.into(), |(name, _)| name), threshold(random)))
                }
                8 | 9 => app.budget.iter_mut().for_each(|(name, _)| *name = format!("{}-{revision}", app.name)),
                10 => app.budget = None,
                11 => app.tier = if app.tier == "x" { "y" } else { "x" },
                // Once an autoscaler owns the field, only the last record shows whether Helm will reset it.
                12 if app.floor.is_some() || !app.has_had_autoscaler => app.replicas = None,
                13 if count > 1 => drop(self.apps.remove(position)),
                14 => self.tier_budget = self.tier_budget.is_none().then(|| (app.tier, threshold(random))),
                _ => self.new_app(),
            }
        }
        for app in &mut self.apps {
            app.has_had_autoscaler |= app.floor.is_some();
            if app.floor.is_none() && app.has_had_autoscaler {
                app.replicas = app.replicas.or(Some(2));
            }
        }
        // A budget that selects nothing has no eviction to be judged by.
        self.tier_budget.take_if(|(tier, _)| self.apps.iter().all(|app| app.tier != *tier));
    }

    fn manifests(&self) -> Vec<Value> {
        let mut objects = Vec::new();
        for app in &self.apps {
            let own = with_pod_labels(workload(app.kind, app.name, 0), json!({"tier": app.tier}));
            objects.extend(app.floor.map(|floor| hpa(&own, floor)));
            objects.extend(app.budget.clone().map(|(name, spec)| named(budget(app.name, spec), &name)));
            objects.push(with_spec(own, json!({"replicas": app.replicas})));
        }
        if let Some((tier, spec)) = &self.tier_budget {
            objects.push(with_spec(budget("tier", spec.clone()), selecting(json!({"app": null, "tier": tier}))));
        }
        if self.has_hook {
            let annotations =
                json!({"helm.sh/hook": "pre-install,pre-upgrade", "helm.sh/hook-delete-policy": "hook-succeeded"});
            let job = with_pod_labels(workload("Job", "migrate", 1), json!({"app": self.apps[0].name}));
            objects.push(with_metadata(job, json!({"annotations": annotations})));
        }
        objects
    }

    /// Returns the denial, if there was one.
    fn send(&self, cluster: &ControlPlane) -> Option<String> {
        let helm = |mode| {
            let force = if self.helm == 4 { "--force-conflicts" } else { "" };
            cluster.release(
                self.helm,
                &self.namespace,
                &self.manifests(),
                &format!("--labels drainguard/mode={mode} {force}"),
            )
        };
        let before = cluster.inventory(&self.namespace);
        let output = helm("enforce");
        assert!(!output.stderr.contains("not check"), "{output:?}");
        if output.code == 0 {
            return None;
        }
        assert!(output.stderr.contains("releases.admission.drainguard\" denied the request: "), "{output:?}");
        assert_eq!(cluster.inventory(&self.namespace), before, "a refused release changed something");
        helm("warn").success();
        Some(output.stderr)
    }

    /// Stands in for the HPA controller in the quiet hours, and waits until every pod is up to date and Ready.
    fn settle(&self, cluster: &ControlPlane) {
        let url = |app: &App| path(&self.namespace, &workload(app.kind, app.name, 0));
        for app in &self.apps {
            if let Some(floor) = app.floor.filter(|_| cluster.get(&url(app))["spec"]["replicas"] != 0) {
                let scale = json!({"spec": {"replicas": floor}});
                cluster.call_as("kube-controller-manager", "PATCH", &format!("{}/scale", url(app)), &scale).success();
            }
        }
        eventually(&format!("the pods of seed {} have settled", self.seed), || {
            let workloads: Vec<_> = self.apps.iter().map(|app| cluster.get(&url(app))).collect();
            let wanted = |workload: &Value| workload["spec"]["replicas"].as_u64().unwrap();
            let is_done = |workload: &Value| {
                let has_all = |field: &&str| workload["status"][field].as_u64().unwrap_or(0) == wanted(workload);
                workload["status"]["observedGeneration"] == workload["metadata"]["generation"]
                    && ["replicas", "updatedReplicas", "readyReplicas"].iter().all(has_all)
            };
            workloads.iter().all(is_done)
                && cluster.pods(&self.namespace).len() as u64 == workloads.iter().map(wanted).sum::<u64>()
        });
    }

    /// A pod's change wakes only one of its budgets.
    fn wake_budgets(&self, cluster: &ControlPlane, revision: u64) {
        for budget in self.manifests().iter().filter(|object| object["kind"] == "PodDisruptionBudget") {
            cluster.patch(
                &path(&self.namespace, budget),
                json!({"metadata": {"annotations": {"woken": revision.to_string()}}}),
            );
        }
    }

    fn blocked_apps(&self, cluster: &ControlPlane) -> BTreeSet<String> {
        let is_held = |pod: &Value| match cluster.try_eviction(&self.namespace, name(pod)) {
            201 => false,
            429 | 500 => true,
            other => panic!("an eviction got {other}"),
        };
        let held = cluster.pods(&self.namespace).into_iter().filter(is_held);
        held.map(|pod| pod["metadata"]["labels"]["app"].as_str().unwrap().into()).collect()
    }
}

/// Stands in for the kubelets: a Job's pod succeeds, and any other turns Ready.
fn run_pods(cluster: &ControlPlane, is_over: &AtomicBool) {
    while !is_over.load(Ordering::Relaxed) {
        for pod in cluster.list("/api/v1/pods?fieldSelector=status.phase%3DPending") {
            let is_of_job = pod["metadata"]["ownerReferences"][0]["kind"] == "Job";
            cluster.set_state(&pod, if is_of_job { State::Succeeded } else { State::Ready });
        }
        std::thread::sleep(std::time::Duration::from_millis(250));
    }
}

/// Sets its flag when dropped, so that a failure ends the stand-in too.
struct Over<'a>(&'a AtomicBool);

impl Drop for Over<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn compare(seeds: std::ops::Range<u64>, tally: &mut BTreeMap<String, usize>) -> Vec<String> {
    let cluster = &ControlPlane::start(&format!("{WORKLOAD_CONTROLLERS},garbagecollector"));
    let webhook = Webhook::start(cluster, &Options { binary: BINARY.as_ref(), config: "", via: None, flags: "" });
    let mut histories: Vec<_> = seeds.map(|seed| History::new(seed, webhook.namespace())).collect();
    let (is_over, mut disagreements) = (AtomicBool::new(false), Vec::new());
    std::thread::scope(|scope| {
        let _over = Over(&is_over);
        scope.spawn(|| run_pods(cluster, &is_over));
        for revision in 1..=REVISIONS {
            let earlier: Vec<_> = histories.iter().map(|history| yaml(&history.manifests())).collect();
            histories.iter_mut().for_each(|history| history.revise(revision));
            let denials = in_parallel(&histories, |history| history.send(cluster));
            in_parallel(&histories, |history| history.settle(cluster));
            crate::await_controllers(cluster);
            in_parallel(&histories, |history| history.wake_budgets(cluster, revision));
            cluster.settled_budgets();
            let blocked = in_parallel(&histories, |history| history.blocked_apps(cluster));

            for (((history, denial), blocked), earlier) in histories.iter_mut().zip(denials).zip(blocked).zip(earlier) {
                if denial.is_some() == blocked.is_subset(&history.blocked) {
                    disagreements.push(format!(
                        "SEED={} RELEASES={REVISIONS}, revision {revision}: {:?} were blocked and {blocked:?} are, and Helm got {denial:?}\n\
                         # before\n{earlier}# after\n{}",
                        history.seed,
                        history.blocked,
                        yaml(&history.manifests())
                    ));
                }
                let outcome = match (denial, blocked.is_empty()) {
                    (Some(_), _) => "refused",
                    (None, true) => "sound",
                    (None, false) => "blocked already",
                };
                *tally.entry(format!("Helm {} {outcome}", history.helm)).or_default() += 1;
                history.blocked = blocked;
            }
        }
    });
    disagreements
}

#[test]
fn helm_is_refused_exactly_the_releases_that_block_an_eviction() {
    let _alone = ONE_AT_A_TIME.lock();
    let first = number_from_env("SEED", 0);
    let end = first + number_from_env("RELEASES", 80).div_ceil(REVISIONS);
    let mut tally = BTreeMap::new();
    let batches = (first..end).step_by(BATCH as usize).map(|start| start..end.min(start + BATCH));
    let disagreements: Vec<_> = batches.flat_map(|seeds| compare(seeds, &mut tally)).collect();
    println!("{tally:?}");
    assert!(disagreements.is_empty(), "{} disagreements:\n\n{}", disagreements.len(), disagreements.join("\n"));
    assert!(end - first < 10 || tally.len() == 6, "some outcome never came up");
}
