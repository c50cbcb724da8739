//! The commands of docs/migration.md, as they stand there.

use std::{path::Path, process::Command};

use testbed::{manifests::*, programs};

use crate::{BINARY, evictions_of, installation::Installation};

#[test]
fn the_steps_of_the_migration_keep_the_old_scope() {
    let installation = Installation::new();
    let Installation { home, apps } = &installation;
    let [shop, _] =
        ["shop", "billing"].map(|name| testbed::Scene::new(&home.cluster, BINARY, name));
    let (old, outside) = (
        shop.run(expired_pod("inside")),
        apps.run(expired_pod("outside")),
    );
    let folders = [Path::new(BINARY), &programs::find("helm")]
        .map(|it| it.parent().unwrap().display().to_string());
    let blocks = include_str!("../../docs/migration.md")
        .split("```sh")
        .skip(1);
    let mut steps = blocks.map(|block| {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-ec", block.split("```").next().unwrap()])
            .env_clear()
            .env("PATH", folders.join(":"));
        shell
            .env("KUBECONFIG", &home.cluster.admin_kubeconfig)
            .env("HOME", home.cluster.path("home"));
        home.cluster
            .spawn(shell.env("IMAGE", "example.com/pod-reaper"))
            .output()
            .expect(0)
            .stdout
    });
    let run_once = |verb, resource| {
        shop.wait_allowed(home, "pod-reaper", verb, resource);
        testbed::Launch::new(&home.cluster, BINARY, "pod-reaper", "pod-reaper")
            .config(&installation.settings())
    };

    let plan = steps.next().unwrap();
    assert!(
        plan.contains("inside") && !plan.contains("outside"),
        "{plan}"
    );
    steps.next().unwrap();
    assert!(
        run_once("list", "pods")
            .args("--once")
            .finish()
            .expect(0)
            .stderr
            .contains("dry run")
    );
    assert_eq!(home.actions(), [""; 0]);
    steps.next().unwrap();
    home.wait_allowed(home, "pod-reaper", "watch", "pods");
    run_once("create", "pods/eviction")
        .args("--once")
        .finish()
        .expect(0);
    assert_eq!(
        (home.actions(), apps.survivors(&outside), steps.next()),
        (evictions_of(&old), 1, None)
    );
}
