//! The chart and the plain manifest on a real API server, and the binary under the permissions that they grant.

use std::{fs, process::Command};

use http::Method;
use serde_json::{Value, json};
use testbed::{ControlPlane, Launch, Output, Scene, manifests::*, wait_for, wait_until};

use crate::chart::{customized, everything_on, helm, roles_only};
use crate::{BINARY, sorted};

const ACCOUNT: &str = "system:serviceaccount:pod-reaper:pod-reaper";

/// A control plane of its own, since the chart's reaper covers every namespace.
pub struct Installation {
    pub home: Scene,
    pub apps: Scene,
}

impl Installation {
    pub fn new() -> Self {
        let home = Scene::new(&ControlPlane::start(), BINARY, "pod-reaper");
        home.patch(
            "Namespace",
            "pod-reaper",
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
        );
        Self {
            apps: home.neighbour("apps"),
            home,
        }
    }

    pub fn helm(&self, command: &str, values: &Value) {
        helm(&self.home.cluster, "lint --strict", values).expect(0);
        helm(&self.home.cluster, &format!("{command} pod-reaper"), values).expect(0);
    }

    pub fn settings(&self) -> String {
        self.home.get("ConfigMap", "pod-reaper")["data"]["pod-reaper.yaml"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// The binary as the chart's ServiceAccount, with the chart's settings.
    pub fn launch(&self) -> Launch {
        self.apps
            .wait_allowed(&self.home, "pod-reaper", "list", "pods");
        Launch::new(&self.home.cluster, BINARY, "pod-reaper", "pod-reaper").config(&self.settings())
    }

    pub fn doctor(&self, flags: &str) -> Output {
        let admin = self.apps.replica_with_defaults("admin");
        admin
            .config(&self.settings())
            .args("doctor --as")
            .arg(ACCOUNT)
            .args(flags)
            .finish()
    }

    fn wait_for_rollout(&self) -> Vec<testbed::Pod> {
        self.home
            .cluster
            .run(
                "kubectl",
                &[
                    "-n",
                    "pod-reaper",
                    "rollout",
                    "status",
                    "deployment/pod-reaper",
                    "--timeout=100s",
                ],
            )
            .expect(0);
        wait_for("two pods", || {
            Some(self.home.all_pods()).filter(|pods| pods.len() == 2)
        })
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
        let old: Vec<_> = manifests
            .into_iter()
            .flat_map(|manifest| self.apps.run(manifest))
            .collect();
        self.apps
            .annotate(&old, "pod-reaper/expires-at", "2999-01-01T00:00:00Z");
        self.apps.expire(&old);
        run(&old);
        self.apps.wait_gone(&old);
        let verbs = self
            .home
            .actions()
            .into_iter()
            .filter(|action| action.split('-').nth(1) == Some(suffix))
            .map(|action| action.split('-').next().unwrap().to_owned());
        assert_eq!(
            sorted(verbs.collect()),
            [
                "evict bare",
                "evict job",
                "evict rc",
                "restart agent",
                "restart db",
                "restart web"
            ]
        );
        let forbidden: Vec<_> = self
            .home
            .calls()
            .into_iter()
            .filter(|call| call.code == 403)
            .collect();
        assert!(forbidden.is_empty(), "{forbidden:?}");
    }

    fn uninstall(&self) {
        self.home
            .cluster
            .run(
                "helm",
                &["uninstall", "pod-reaper", "--namespace", "pod-reaper"],
            )
            .expect(0);
        let kinds = "deployments,cronjobs,services,configmaps,serviceaccounts,pdb,roles,rolebindings,clusterroles,clusterrolebindings,flowschemas";
        let left = self.home.cluster.run(
            "kubectl",
            &[
                "get",
                kinds,
                "-A",
                "-o",
                "name",
                "-l",
                "app.kubernetes.io/name=pod-reaper",
            ],
        );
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
        !home.allows(home, "pod-reaper", "create", "leases")
            && !home.allows(home, "pod-reaper", "update", "leases")
    );
    reaper.stop();

    for kind in ["ServiceMonitor", "PrometheusRule"] {
        let plural = format!("{}s", kind.to_lowercase());
        home.cluster
            .define("monitoring.coreos.com/v1", kind, &plural);
        wait_until(kind, || {
            home.cluster.run("kubectl", &["get", &plural]).code == Some(0)
        });
    }
    installation.helm("upgrade", &everything_on());
    installation.wait_for_rollout();
    home.wait_gone(&first_pods);
    let rule = home.cluster.api.must(
        Method::GET,
        "/apis/monitoring.coreos.com/v1/namespaces/pod-reaper/prometheusrules/pod-reaper",
        &Value::Null,
    );
    assert_eq!(
        rule["spec"],
        from_yaml(include_str!("../../deploy/chart/files/alerts.yaml"))[0]
    );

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
    assert!(
        installation
            .doctor("")
            .expect(0)
            .stdout
            .contains("workload-low")
    );
    reaper.stop();
    installation.helm(
        "upgrade",
        &roles_only().with(json!({"replicas": 1, "settings": {"leaderElect": false}})),
    );
    installation.doctor("").expect(0);
    installation.uninstall();

    let cron_job = roles_only().with(json!({"mode": "cronjob"}));
    installation.helm(
        "install",
        &cron_job.clone().with(json!({"settings": {"dryRun": true}})),
    );
    installation.doctor("--once").expect(0);
    installation.helm("upgrade", &cron_job);
    home.cluster
        .run(
            "kubectl",
            &[
                "-n",
                "pod-reaper",
                "create",
                "job",
                "now",
                "--from=cronjob/pod-reaper",
            ],
        )
        .expect(0);
    let pod = wait_for("the Job's pod", || {
        home.all_pods()
            .into_iter()
            .find(|pod| pod.name.starts_with("now-"))
    });
    assert_eq!(
        home.get("Pod", &pod.name)["spec"]["containers"][0]["args"],
        json!(["run", "--once"])
    );
    apps.wait_allowed(home, "pod-reaper", "create", "pods/eviction");
    installation.doctor("--once").expect(0);
    installation.replace_one_of_each("b", |_| {
        installation.launch().args("run --once").finish().expect(0);
    });
    installation.uninstall();
}

#[test]
fn the_plain_manifest_installs_with_kubectl() {
    let installation = Installation::new();
    let cluster = &installation.home.cluster;
    let built = cluster.file(
        "built.yaml",
        cluster
            .run("kustomize", &["build", "deploy/plain"])
            .expect(0)
            .stdout,
    );
    cluster
        .run("kubectl", &["apply", "-k", "deploy/plain"])
        .expect(0);
    installation.wait_for_rollout();
    installation.doctor("--once").expect(0);
    cluster
        .run(
            "kubectl",
            &["delete", "--wait=false", "-f", built.to_str().unwrap()],
        )
        .expect(0);
}

#[test]
fn as_a_subchart_it_leaves_the_parent_its_names_and_heeds_its_condition_and_globals() {
    let Installation { home, apps } = Installation::new();
    let cluster = &home.cluster;
    let parent = cluster.path("parent");
    for folder in ["charts", "templates"] {
        fs::create_dir_all(parent.join(folder)).unwrap();
    }
    cluster
        .spawn(
            Command::new("cp")
                .args(["-r", "deploy/chart"])
                .arg(parent.join("charts/pod-reaper")),
        )
        .output()
        .expect(0);
    let dependency =
        json!({"name": "pod-reaper", "version": "*", "condition": "pod-reaper.enabled"});
    let chart = json!({
        "apiVersion": "v2",
        "name": "platform",
        "version": "1.0.0",
        "dependencies": [dependency],
    });
    fs::write(parent.join("Chart.yaml"), chart.to_string()).unwrap();
    let own = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}, data: {of: parent}}";
    fs::write(parent.join("templates/own.yaml"), own).unwrap();
    let upgrade = |values: Value| {
        let values =
            json!({"global": {"imageRegistry": "mirror.test", "other": 1}, "pod-reaper": values});
        let values = cluster.file("values.json", values.to_string());
        let command = format!(
            "upgrade --install platform {} -n pod-reaper -f {}",
            parent.display(),
            values.display()
        );
        cluster
            .run("helm", &command.split(' ').collect::<Vec<_>>())
            .expect(0)
            .stdout
    };

    for (values, name, account) in [
        (
            json!({"enabled": true}),
            "platform-pod-reaper",
            "platform-pod-reaper",
        ),
        (customized(), "lifetimes", "account"),
    ] {
        upgrade(values);
        let pod = &home.get("Deployment", name)["spec"]["template"]["spec"];
        assert!(
            pod["containers"][0]["image"]
                .as_str()
                .unwrap()
                .starts_with("mirror.test/pod-reaper:")
        );
        assert!(
            pod["serviceAccountName"] == account
                && home.get("ConfigMap", "platform")["data"]["of"] == "parent"
        );
        apps.wait_allowed(&home, account, "create", "pods/eviction");
        let settings = home.get("ConfigMap", name)["data"]["pod-reaper.yaml"]
            .as_str()
            .unwrap()
            .to_owned();
        let old = apps.run(deployment(name, 1));
        apps.expire(&old);
        let reaper = Launch::new(cluster, BINARY, "pod-reaper", account)
            .config(&settings)
            .start();
        apps.wait_replaced(name, &old);
        let flags = format!(
            "doctor --installation pod-reaper/{name} --as system:serviceaccount:pod-reaper:{account}"
        );
        let report = apps
            .replica_with_defaults("admin")
            .args(&flags)
            .finish()
            .expect(0)
            .stdout;
        assert!(
            report.lines().all(|line| line.starts_with("ok")),
            "{report}"
        );
        reaper.stop();
    }
    upgrade(json!({"enabled": false}));
    assert!(home.get("Deployment", "lifetimes").is_null());
}
