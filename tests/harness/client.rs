//! Talks to a test cluster: over its API for speed, and with kubectl and Helm as users do.

use std::{
    path::PathBuf,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use http::{Request, header};
use kube::{Config, config::Kubeconfig};
use serde_json::{Value, json};

use super::{Output, RUNTIME, manifests, programs, run, sandbox::Sandbox};

#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Reply {
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.code < 300, "{self:?}");
        self
    }

    pub fn is_denial(&self, rule: &str) -> bool {
        self.code == 403
            && self.body["message"].as_str().is_some_and(|text| text.contains(&format!("denied the request: {rule}: ")))
    }

    pub fn warns(&self, text: &str) -> bool {
        self.code < 300 && self.warnings.iter().any(|warning| warning.contains(text))
    }

    pub fn is_silent(&self) -> bool {
        self.code < 300 && self.warnings.is_empty()
    }
}

#[derive(Clone)]
pub struct Client {
    pub sandbox: Arc<Sandbox>,
    pub kube: kube::Client,
    pub kubernetes: PathBuf,
}

/// Where objects like this one are kept; an empty namespace means all, or none.
pub fn collection(namespace: &str, object: &Value) -> String {
    let (version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
    let within = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    format!("/{}/{version}{within}/{}s", if version == "v1" { "api" } else { "apis" }, kind.to_lowercase())
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn path(namespace: &str, object: &Value) -> String {
    format!("{}/{}", collection(namespace, object), name(object))
}

impl Client {
    /// Reads the sandbox's `kubeconfig`.
    pub fn new(sandbox: Arc<Sandbox>) -> Self {
        let kube = RUNTIME.block_on(async {
            let file = Kubeconfig::read_from(sandbox.path("kubeconfig")).unwrap();
            let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
            (config.default_retry, config.proxy_url) = (false, None);
            kube::Client::try_from(config).unwrap()
        });
        Self { sandbox, kube, kubernetes: programs::kubernetes() }
    }

    /// As a person with kubectl. The code is 0 where the API server could not be reached.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Reply {
        self.call_as("kubectl", method, path, body)
    }

    /// The API server takes a write's field manager from the user agent, unless the URL names one.
    pub fn call_as(&self, user_agent: &str, method: &str, path: &str, body: &Value) -> Reply {
        let content_type = match method {
            "PATCH" if path.contains("force=true") => "application/apply-patch+yaml",
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, content_type)
            .header(header::USER_AGENT, user_agent)
            .body(body.into())
            .unwrap();
        let reply = RUNTIME.block_on(async {
            let (head, body) = self.kube.send(request).await?.into_parts();
            let warnings = head
                .headers
                .get_all(header::WARNING)
                .iter()
                .map(|warning| String::from_utf8_lossy(warning.as_bytes()).into())
                .collect();
            Ok(Reply {
                code: head.status.as_u16(),
                body: serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default(),
                warnings,
            })
        });
        reply.unwrap_or_else(|error: kube::Error| Reply {
            code: 0,
            body: error.to_string().into(),
            warnings: Vec::new(),
        })
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, &Value::Null).success().body
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)["items"].take()).unwrap_or_default()
    }

    pub fn create(&self, namespace: &str, object: &Value) -> Reply {
        self.call("POST", &collection(namespace, object), object)
    }

    pub fn dry_run(&self, namespace: &str, object: &Value) -> Reply {
        self.call("POST", &format!("{}?dryRun=All", collection(namespace, object)), object)
    }

    /// A server-side apply by the program `manager`. `query` is added to the URL.
    pub fn apply_as(&self, manager: &str, namespace: &str, object: &Value, query: &str) -> Reply {
        self.call("PATCH", &format!("{}?fieldManager={manager}&force=true{query}", path(namespace, object)), object)
    }

    #[track_caller]
    pub fn create_all(&self, namespace: &str, objects: &[Value]) {
        objects.iter().for_each(|object| drop(self.create(namespace, object).success()));
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: Value) -> Reply {
        self.call("PATCH", path, &patch).success()
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.call("DELETE", path, &Value::Null)
    }

    pub fn new_namespace(&self, labels: Value) -> String {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let name = format!("ns-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        self.create(
            "",
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}),
        )
        .success();
        name
    }

    /// The Eviction API's status code for a dry run.
    pub fn try_eviction(&self, namespace: &str, pod: &str) -> u16 {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        self.call("POST", &format!("/api/v1/namespaces/{namespace}/pods/{pod}/eviction?dryRun=All"), &eviction).code
    }

    pub fn kubectl_command(&self, words: &str) -> Command {
        let mut command = self.sandbox.command(self.kubernetes.join("kubectl"));
        command.args(words.split_whitespace());
        command
    }

    pub fn kubectl(&self, words: &str) -> Output {
        run(&mut self.kubectl_command(words), "")
    }

    pub fn apply(&self, namespace: &str, flags: &str, objects: &[Value]) -> Output {
        run(&mut self.kubectl_command(&format!("apply -n {namespace} -f - {flags}")), manifests::yaml(objects))
    }

    pub fn helm(&self, major: u8, words: &str) -> Output {
        run(self.sandbox.command(programs::helm(major)).args(words.split_whitespace()), "")
    }

    /// Writes a chart of these objects, one template each, and returns its folder.
    pub fn chart(&self, folder: &str, objects: &[Value]) -> String {
        let _ = std::fs::remove_dir_all(self.sandbox.path(folder));
        self.sandbox.write(&format!("{folder}/Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}");
        for object in objects {
            let file = format!("{folder}/templates/{}-{}.yaml", name(object), object["kind"].as_str().unwrap());
            self.sandbox.write(&file.to_lowercase(), manifests::block_yaml([object.clone()]));
        }
        format!("./{folder}")
    }

    /// Installs or upgrades the release `app`.
    pub fn release(&self, major: u8, namespace: &str, objects: &[Value], flags: &str) -> Output {
        self.helm(major, &format!("upgrade --install app {} -n {namespace} {flags}", self.chart(namespace, objects)))
    }

    /// The spec of each budget, workload and autoscaler, and the names of Helm's records.
    pub fn inventory(&self, namespace: &str) -> Vec<String> {
        let collections = [
            "apis/policy/v1/{}/poddisruptionbudgets",
            "apis/apps/v1/{}/deployments",
            "apis/apps/v1/{}/statefulsets",
            "apis/batch/v1/{}/jobs",
            "apis/autoscaling/v2/{}/horizontalpodautoscalers",
            "api/v1/{}/secrets",
        ];
        let lists =
            collections.map(|url| self.list(&format!("/{}", url.replace("{}", &format!("namespaces/{namespace}")))));
        let line = |object: &Value| format!("{} {} {}", name(object), object["metadata"]["uid"], object["spec"]);
        lists.iter().flatten().map(line).collect()
    }

    pub fn install_definitions(&self, definitions: &[Value]) {
        for definition in definitions {
            self.create("", definition);
            let spec = &definition["spec"];
            let [group, version, plural] = [&spec["group"], &spec["versions"][0]["name"], &spec["names"]["plural"]]
                .map(|part| part.as_str().unwrap());
            let is_listed = || {
                self.call("GET", &format!("/apis/{group}/{version}"), &Value::Null).body.to_string().contains(plural)
            };
            super::eventually("the definition is served", is_listed);
        }
    }
}
