//! The chart and the plain manifest on a real API server, and the binary under the permissions that they grant.

use std::{collections::BTreeSet, process::Command};

use http::Method;
use serde_json::{Value, json};
use testbed::{ControlPlane, Launch, Output, Scene, manifests::*, programs, wait_for, wait_until};

use crate::{BINARY, sorted};

const ACCOUNT: &str = "system:serviceaccount:pod-reaper:pod-reaper";

fn helm(cluster: &ControlPlane, command: &str, values: &Value) -> Output {
    let file = cluster.file("values.json", values.to_string());
    let arguments = format!("{command} deploy/chart --namespace pod-reaper --values {}", file.display());
    cluster.run("helm", &arguments.split(' ').collect::<Vec<_>>())
}

fn rendered(values: Value) -> Vec<Value> {
    from_yaml(&helm(&ControlPlane::shared(), "template pod-reaper", &values).expect(0).stdout)
}

/// Each verb on each resource that the roles grant, as in `delete pods`.
fn grants(objects: &[Value]) -> BTreeSet<String> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let roles = objects.iter().filter(|object| object["kind"].as_str().unwrap().ends_with("Role"));
    let pairs = |rule: Value| -> Vec<_> {
        let resources = list(&rule["resources"]);
        list(&rule["verbs"])
            .iter()
            .flat_map(|verb| resources.iter().map(move |resource| format!("{verb} {resource}").replace('"', "")))
            .collect()
    };
    roles.flat_map(|role| list(&role["rules"])).flat_map(pairs).collect()
}

fn everything_on() -> Value {
    let on = json!({"enabled": true, "labels": {"team": "platform"}});
    let peers = json!([{"namespaceSelector": {"matchLabels": {"name": "monitoring"}}}]);
    json!({
        "serviceMonitor": on, "prometheusRule": on, "dashboard": on,
        "networkPolicy": {"enabled": true, "metricsFrom": peers, "apiServer": {"cidrs": ["192.0.2.1/32"]}},
        "nodeSelector": {"kubernetes.io/os": "linux"}, "podLabels": {"team": "platform"}, "imagePullSecrets": [{"name": "registry"}],
        "settings": from_yaml(include_str!("../../config/compliance.yaml"))[0].clone().with(json!({"maxPerRun": 1_000_000, "reapEvicted": true})),
    })
}

fn roles_only() -> Value {
    json!({"clusterScoped": false, "settings": {"namespaces": ["pod-reaper-apps"]}})
}

#[test]
fn the_roles_grant_only_what_the_settings_use() {
    let usual = grants(&rendered(json!({})));
    assert!(
        usual.iter().all(|grant| !["secrets", "*", "delete", "namespaces"].iter().any(|word| grant.contains(word))),
        "{usual:?}"
    );
    let more: Vec<_> = grants(&rendered(everything_on())).difference(&usual).cloned().collect();
    assert_eq!(more, ["delete pods", "get namespaces", "list namespaces", "watch namespaces"]);
    let dry = grants(&rendered(json!({"settings": {"dryRun": true, "forceAfter": "1h"}})));
    assert!(dry.iter().all(
        |grant| ["get ", "list ", "watch "].iter().any(|verb| grant.starts_with(verb)) && !grant.contains("leases")
    ));
    assert!(rendered(roles_only()).iter().all(|object| object["metadata"]["namespace"].is_string()));
}

#[test]
fn the_roles_let_each_operator_be_asked_and_no_more() {
    let usual = grants(&rendered(json!({})));
    let own =
        json!({"apiVersion": "example.com/v1", "kind": "Database", "resource": "databases", "path": "/spec/restart"});
    let owners = json!([{"preset": "eck"}, {"preset": "prometheus-operator"}, own]);
    let more = |dry_run: bool| {
        let granted = grants(&rendered(json!({"settings": {"owners": owners, "dryRun": dry_run}})));
        granted.difference(&usual).cloned().collect::<Vec<_>>()
    };
    assert_eq!(more(false), ["get databases", "get elasticsearches", "patch databases", "patch elasticsearches"]);
    assert_eq!(more(true), ["get databases", "get elasticsearches"]);
}

#[test]
fn mistyped_and_unsafe_values_are_refused() {
    let selects = json!({"settings": {"policies": [{"name": "a", "namespaceSelector": "a=b"}]}});
    for (values, complaint) in [
        (json!({"replicaCount": 3}), "replicaCount"),
        (json!({"settings": {"dryrun": true}}), "dryrun"),
        (json!({"settings": {"dryRun": "true"}}), "dryRun"),
        (json!({"settings": {"leadTime": "30M"}}), "leadTime"),
        (json!({"settings": {"forceAfter": "0s"}}), "forceAfter"),
        (json!({"settings": {"namespaces": []}}), "namespaces"),
        (json!({"settings": {"leaderElect": false}}), "set replicas=1"),
        (json!({"settings": {"owners": [{"preset": "postgres"}]}}), "cloudnative-pg"),
        (json!({"clusterScoped": false}), "list some in settings.namespaces"),
        (roles_only().with(selects), "needs a ClusterRole"),
        (json!({"mode": "cronjob", "serviceMonitor": {"enabled": true}}), "serves no metrics"),
    ] {
        let output = helm(&ControlPlane::shared(), "template pod-reaper", &values).expect(1);
        assert!(output.stderr.contains(complaint), "{values}: {output:?}");
    }
}

#[test]
fn the_schema_has_every_setting_that_the_chart_does_not_fix() {
    let schema: Value = serde_json::from_str(include_str!("../../deploy/chart/values.schema.json")).unwrap();
    let in_schema = schema["properties"]["settings"]["properties"].as_object().unwrap().keys().map(String::as_str);
    let fixed = ["kubeconfig", "context", "once", "httpAddr", "identity", "leaderElectResourceNamespace"];
    let cluster = ControlPlane::shared();
    let refusal = cluster
        .spawn(Command::new(BINARY).arg("--config").arg(cluster.file("odd.yaml", "no such key: 1")))
        .output()
        .expect(2)
        .stderr;
    let known: BTreeSet<_> = refusal.trim().split_once("the keys are ").unwrap().1.split(", ").collect();
    assert_eq!(in_schema.chain(fixed).collect::<BTreeSet<_>>(), known);
}

#[test]
fn the_plain_manifest_is_what_the_chart_renders() {
    let path = format!("{}:/usr/bin:/bin", programs::find("helm").parent().unwrap().display());
    let output = ControlPlane::shared().spawn(Command::new("deploy/render.sh").env("PATH", path)).output().expect(0);
    assert!(
        output.stdout == include_str!("../../deploy/plain/pod-reaper.yaml"),
        "run deploy/render.sh > deploy/plain/pod-reaper.yaml"
    );
    assert!(output.stdout.contains(concat!("image: \"pod-reaper:", env!("CARGO_PKG_VERSION"))));
}

/// A control plane of its own, since the chart's reaper covers every namespace.
struct Installation {
    home: Scene,
    apps: Scene,
}

impl Installation {
    fn new() -> Self {
        let home = Scene::new(&ControlPlane::start(), BINARY, "pod-reaper");
        home.patch(
            "Namespace",
            "pod-reaper",
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
        );
        Self { apps: home.neighbour("apps"), home }
    }

    fn helm(&self, command: &str, values: &Value) {
        helm(&self.home.cluster, "lint --strict", values).expect(0);
        helm(&self.home.cluster, &format!("{command} pod-reaper"), values).expect(0);
    }

    fn settings(&self) -> String {
        self.home.get("ConfigMap", "pod-reaper")["data"]["pod-reaper.yaml"].as_str().unwrap().to_owned()
    }

    /// The binary as the chart's ServiceAccount, with the chart's settings.
    fn launch(&self) -> Launch {
        self.apps.wait_allowed(&self.home, "pod-reaper", "list", "pods");
        Launch::new(&self.home.cluster, BINARY, "pod-reaper", "pod-reaper").config(&self.settings())
    }

    fn doctor(&self, flags: &str) -> Output {
        let admin = self.apps.replica_with_defaults("admin");
        admin.config(&self.settings()).args("doctor --as").arg(ACCOUNT).args(flags).finish()
    }

    fn wait_for_rollout(&self) -> Vec<testbed::Pod> {
        self.home
            .cluster
            .run("kubectl", &["-n", "pod-reaper", "rollout", "status", "deployment/pod-reaper", "--timeout=100s"])
            .expect(0);
        wait_for("two pods", || Some(self.home.all_pods()).filter(|pods| pods.len() == 2))
    }

    /// Has one of each kind replaced, and checks that nothing was forbidden on the way.
    fn replace_one_of_each(&self, suffix: &str, run: impl FnOnce(&[testbed::Pod])) {
        let name = |stem: &str| format!("{stem}-{suffix}");
        let controller = replica_set(&name("rc"), 1)
            .with(json!({"apiVersion": "v1", "kind": "ReplicationController"}))
            .spec(json!({"selector": null}));
        let manifests = [
            deployment(&name("web"), 1),
            stateful_set(&name("db"), 1),
            daemon_set(&name("agent")),
            controller,
            job(&name("job"), 1),
            pod(&name("bare")),
        ];
        let old: Vec<_> = manifests.into_iter().flat_map(|manifest| self.apps.run(manifest)).collect();
        self.apps.annotate(&old, "pod-reaper/expires-at", "2999-01-01T00:00:00Z");
        self.apps.expire(&old);
        run(&old);
        self.apps.wait_gone(&old);
        let verbs = self
            .home
            .actions()
            .into_iter()
            .filter(|action| action.contains(&format!("-{suffix}")))
            .map(|action| action.split('-').next().unwrap().to_owned());
        assert_eq!(
            sorted(verbs.collect()),
            ["evict bare", "evict job", "evict rc", "restart agent", "restart db", "restart web"]
        );
        let forbidden: Vec<_> = self.home.calls().into_iter().filter(|call| call.code == 403).collect();
        assert!(forbidden.is_empty(), "{forbidden:?}");
    }

    fn uninstall(&self) {
        self.home.cluster.run("helm", &["uninstall", "pod-reaper", "--namespace", "pod-reaper"]).expect(0);
        let kinds = "deployments,cronjobs,services,configmaps,serviceaccounts,pdb,roles,rolebindings,clusterroles,clusterrolebindings,flowschemas";
        let left = self
            .home
            .cluster
            .run("kubectl", &["get", kinds, "-A", "-o", "name", "-l", "app.kubernetes.io/name=pod-reaper"]);
        assert_eq!(left.expect(0).stdout, "");
    }
}

#[test]
fn the_default_installation_works_upgrades_and_uninstalls() {
    let installation = Installation::new();
    let Installation { home, apps } = &installation;
    installation.helm("install", &json!({}));
    let first_pods = installation.wait_for_rollout();
    let reaper = installation.launch().start();
    installation.replace_one_of_each("a", |_| ());
    let report = installation.doctor("").expect(0).stdout;
    assert!(
        report.contains("Lease calls get the priority level leader-election")
            && report.lines().all(|line| line.starts_with("ok")),
        "{report}"
    );
    assert!(
        !home.allows(home, "pod-reaper", "create", "leases") && !home.allows(home, "pod-reaper", "update", "leases")
    );
    reaper.stop();

    for kind in ["ServiceMonitor", "PrometheusRule"] {
        let plural = format!("{}s", kind.to_lowercase());
        home.cluster.define("monitoring.coreos.com/v1", kind, &plural);
        wait_until(kind, || home.cluster.run("kubectl", &["get", &plural]).code == Some(0));
    }
    installation.helm("upgrade", &everything_on());
    installation.wait_for_rollout();
    home.wait_gone(&first_pods);
    let rule = home.cluster.api.must(
        Method::GET,
        "/apis/monitoring.coreos.com/v1/namespaces/pod-reaper/prometheusrules/pod-reaper",
        &Value::Null,
    );
    assert_eq!(rule["spec"], from_yaml(include_str!("../../deploy/chart/files/alerts.yaml"))[0]);

    apps.wait_allowed(home, "pod-reaper", "delete", "pods");
    let forced = apps.run(expired_pod("forced").annotated(STRATEGY, "report"));
    let _reaper = installation.launch().args("--force-after 1ms").start();
    installation.replace_one_of_each("b", |_| apps.wait_gone(&forced));
    installation.doctor("").expect(0);
    installation.uninstall();
}

#[test]
fn roles_alone_are_enough_as_a_deployment_and_as_a_cron_job() {
    let installation = Installation::new();
    let Installation { home, apps } = &installation;
    installation.helm("install", &roles_only());
    installation.wait_for_rollout();
    let reaper = installation.launch().start();
    installation.replace_one_of_each("a", |_| ());
    assert!(installation.doctor("").expect(0).stdout.contains("workload-low"));
    reaper.stop();
    installation.helm("upgrade", &roles_only().with(json!({"replicas": 1, "settings": {"leaderElect": false}})));
    installation.doctor("").expect(0);
    installation.uninstall();

    let cron_job = roles_only().with(json!({"mode": "cronjob"}));
    installation.helm("install", &cron_job.clone().with(json!({"settings": {"dryRun": true}})));
    installation.doctor("--once").expect(0);
    installation.helm("upgrade", &cron_job);
    home.cluster.run("kubectl", &["-n", "pod-reaper", "create", "job", "now", "--from=cronjob/pod-reaper"]).expect(0);
    let pod = wait_for("the Job's pod", || home.all_pods().into_iter().find(|pod| pod.name.starts_with("now-")));
    assert_eq!(home.get("Pod", &pod.name)["spec"]["containers"][0]["args"], json!(["run", "--once"]));
    apps.wait_allowed(home, "pod-reaper", "create", "pods/eviction");
    installation.doctor("--once").expect(0);
    installation.replace_one_of_each("b", |_| drop(installation.launch().args("run --once").finish().expect(0)));
    installation.uninstall();
}

#[test]
fn the_plain_manifest_installs_with_kubectl() {
    let installation = Installation::new();
    let cluster = &installation.home.cluster;
    let built = cluster.file("built.yaml", cluster.run("kustomize", &["build", "deploy/plain"]).expect(0).stdout);
    cluster.run("kubectl", &["apply", "-k", "deploy/plain"]).expect(0);
    installation.wait_for_rollout();
    installation.doctor("--once").expect(0);
    cluster.run("kubectl", &["delete", "--wait=false", "-f", built.to_str().unwrap()]).expect(0);
}

#[test]
fn reading_certificates_adds_only_the_patch_of_pods_and_egress_to_them() {
    let usual = grants(&rendered(json!({})));
    let reading = rendered(json!({"settings": {"readCertificates": true}, "networkPolicy": {"enabled": true}}));
    assert_eq!(grants(&reading).difference(&usual).collect::<Vec<_>>(), ["patch pods"]);
    let policy = reading.iter().find(|object| object["kind"] == "NetworkPolicy").unwrap();
    assert_eq!(policy["spec"]["egress"][1], json!({"to": [{"namespaceSelector": {}}], "ports": [{"protocol": "TCP"}]}));
}

#[test]
fn the_audit_job_only_reads_and_saves_to_its_claim() {
    let objects = rendered(json!({"audit": {"enabled": true, "claimName": "evidence"}}));
    let own: Vec<_> = objects.into_iter().filter(|it| it["metadata"]["name"] == "pod-reaper-audit").collect();
    assert!(own.len() == 4 && grants(&own).iter().all(|grant| grant.starts_with("list ") || grant == "get namespaces"));
    let pod =
        &own.iter().find(|it| it["kind"] == "CronJob").unwrap()["spec"]["jobTemplate"]["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0]["args"], json!(["audit", "--max-age=30d", "--save=/evidence"]));
    assert_eq!(
        [&pod["serviceAccountName"], &pod["volumes"][1]["persistentVolumeClaim"]["claimName"]],
        ["pod-reaper-audit", "evidence"]
    );
}
