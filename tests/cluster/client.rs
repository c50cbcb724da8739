//! The ways to the API server that kubectl knows, and a server that is slow, busy or starting.

use std::time::Duration;

use serde_json::json;
use testbed::{Fault, Launch, Link, Proxy, manifests::*, wait_until};

use crate::{evictions_of, scene};

#[test]
fn the_proxy_variables_are_read_as_kubectl_reads_them() {
    let scene = scene("proxy");
    let (proxy, old) = (Proxy::to(&scene.cluster), scene.run(expired_pod("app")));
    let address = format!("me:secret@127.0.0.1:{}", proxy.port);
    let launch = |host: &str, no_proxy: &str| {
        let endpoint = json!({
            "server": format!("https://{host}:{}", scene.cluster.port),
            "tls-server-name": "kubernetes",
        });
        scene
            .reaper()
            .endpoint(endpoint)
            .env("https_proxy", &address)
            .env("NO_PROXY", no_proxy)
    };
    // Linux takes 0.0.0.0 for loopback, and Go does not.
    for (host, no_proxy) in [("127.0.0.1", ""), ("0.0.0.0", ".example.com, 0.0.0.0/8,")] {
        launch(host, no_proxy).args("plan").finish().expect(0);
        assert_eq!(proxy.take_heads(), [""; 0]);
    }
    let output = launch("0.0.0.0", "0.0.0.0:1,")
        .args("--once")
        .finish()
        .expect(0);
    let heads = proxy.take_heads();
    let is_ours =
        |head: &String| head.starts_with("CONNECT 0.0.0.0:") && head.contains("Basic bWU6c2VjcmV0");
    assert!(
        !heads.is_empty() && heads.iter().all(is_ours) && !output.stderr.contains("secret"),
        "{heads:?}"
    );
    assert_eq!(scene.actions(), evictions_of(&old));
}

#[test]
fn a_token_file_may_end_in_a_newline() {
    let scene = scene("token-file");
    let (cluster, proxy) = (&scene.cluster, Proxy::to(&scene.cluster));
    let plan = |content: String, endpoint| {
        let user = json!({"tokenFile": cluster.file("token", content)});
        let kubeconfig =
            cluster.kubeconfig(&cluster.endpoint().with(endpoint), &user, "token-file");
        scene
            .reaper()
            .env("KUBECONFIG", kubeconfig)
            .args("plan")
            .finish()
    };
    drop(scene.reaper());
    let token = cluster.token("token-file", "reaper");
    plan(format!("{token}\n"), json!({})).expect(0);
    plan(
        format!("{token}\r\n"),
        json!({"proxy-url": format!("http://127.0.0.1:{}", proxy.port)}),
    )
    .expect(0);
    assert!(!proxy.take_heads().is_empty());
    let refusal = plan(format!("{token}\n{token}"), json!({}))
        .expect(2)
        .stderr;
    assert!(
        refusal.contains("holds more than one line") && !refusal.contains(&token),
        "{refusal}"
    );
}

#[test]
fn lists_ask_for_gzip_unless_the_kubeconfig_says_no_or_the_controller_is_on_the_servers_host() {
    let scene = scene("gzip");
    // The API server compresses from 128 KiB.
    scene.run(expired_pod("large").annotated("padding", &"x".repeat(200_000)));
    for (command, host, is_disabled, asks) in [
        ("plan", "127.0.0.1", false, true),
        ("plan", "127.0.0.1", true, false),
        ("--once --dry-run", "0.0.0.0", false, true),
        ("--once --dry-run", "127.0.0.1", false, false),
    ] {
        let link = Link::to(&scene.cluster);
        let endpoint = json!({
            "server": format!("http://{host}:{}", link.port),
            "disable-compression": is_disabled,
        });
        let output = scene
            .reaper()
            .through(&link)
            .endpoint(endpoint)
            .args(command)
            .finish()
            .expect(0);
        assert!(
            (output.stdout + &output.stderr).contains("Pod/large")
                && (link.compressed_replies() > 0) == asks
        );
        for crossing in link.crossings() {
            let is_list = crossing.line.contains("limit=");
            assert_eq!(crossing.accepts_gzip, asks && is_list, "{crossing:?}");
        }
    }
}

#[test]
fn a_read_comes_back_when_it_is_told_to_and_an_action_is_decided_anew() {
    let scene = scene("retry-after");
    let old = scene.run(expired_pod("app"));
    let run = |command: &str, requests: &[&str]| {
        let link = Link::to(&scene.cluster);
        for words in requests {
            link.once(words, Fault::ComeBackIn(2));
        }
        let reaper = scene.reaper().through(&link).args(command).spawn();
        link.wait_for_hits(1);
        (link, reaper)
    };
    let (of_plan, plan) = run(
        "plan",
        &["GET /version", "GET /deployments", "GET /leases/"],
    );
    assert!(plan.process.output().expect(0).stdout.contains("app"));
    let (of_run, _reaper) = run(
        "run",
        &[
            "GET /pods limit",
            "/pods watch=true",
            "GET /pods/app",
            "GET /leases/",
            "eviction",
        ],
    );
    scene.wait_gone(&old);
    wait_until("the second watch", || {
        of_run.crossings().iter().any(|it| {
            it.line.contains("/pods?") && it.line.contains("watch=") && it.fault.is_none()
        })
    });
    for crossings in [of_plan.crossings(), of_run.crossings()] {
        for refused in crossings
            .iter()
            .filter(|it| it.fault.is_some() && it.line.starts_with("GET"))
        {
            let next = crossings
                .iter()
                .find(|it| it.line == refused.line && it.came > refused.came);
            assert!(
                next.is_none_or(|it| it.came - refused.came >= Duration::from_secs(2)),
                "{refused:?}"
            );
        }
    }
    let lines: Vec<_> = of_run.crossings().into_iter().map(|it| it.line).collect();
    let evictions: Vec<_> = (0..lines.len())
        .filter(|it| lines[*it].contains("eviction") && !lines[*it].contains("dryRun"))
        .collect();
    assert!(
        lines[evictions[0]..evictions[1]]
            .iter()
            .any(|line| line.starts_with("GET") && line.contains("/pods/app"))
    );
}

#[test]
fn a_kind_of_owner_that_the_cluster_does_not_serve_has_no_workloads() {
    let scene = scene("unserved-kind");
    scene.run(deployment("web", 1).annotated(LIFETIME, "1h"));
    let link = Link::to(&scene.cluster);
    link.always("GET /replicationcontrollers", Fault::Answer(404));
    let plan = scene
        .reaper()
        .through(&link)
        .args("plan")
        .finish()
        .expect(0);
    link.wait_for_hits(1);
    assert!(plan.stdout.contains("Deployment/web"), "{plan:?}");
}

#[test]
fn a_list_whose_first_page_takes_a_minute_is_waited_for() {
    let scene = scene("slow-page");
    let link = Link::to(&scene.cluster);
    let old = scene.run(expired_pod("app"));
    link.always("GET /pods limit", Fault::Delay(Duration::from_secs(59)));
    let commands =
        ["plan", "--once"].map(|command| scene.reaper().through(&link).args(command).spawn());
    for command in &commands {
        command.process.output().expect(0);
    }
    let lists = link
        .crossings()
        .iter()
        .filter(|crossing| crossing.fault.is_some())
        .count();
    assert_eq!((lists, scene.actions()), (2, evictions_of(&old)));
}

#[test]
fn pods_are_listed_through_a_proxy_that_knows_no_protobuf() {
    let scene = scene("json-only");
    let (link, old) = (Link::to(&scene.cluster), scene.run(expired_pod("app")));
    link.always("GET /pods limit", Fault::JsonOnly);
    scene
        .reaper()
        .through(&link)
        .args("--once")
        .finish()
        .expect(0);
    link.wait_for_hits(1);
    assert_eq!(scene.actions(), evictions_of(&old));
}

#[test]
fn a_page_that_breaks_off_is_asked_for_again_and_no_pod_counts_twice() {
    let scene = scene("cut-page");
    let padded = |number: usize| {
        pod(&format!("app-{number:03}")).annotated("padding", &"x".repeat(number / 250 * 100_000))
    };
    for number in 0..260 {
        scene.create(padded(number));
    }
    let link = Link::to(&scene.cluster);
    link.once("GET /pods continue=", Fault::CutReply(600_000));
    let audit = scene
        .reaper()
        .through(&link)
        .endpoint(json!({"disable-compression": true}))
        .args("audit")
        .finish();
    assert!(audit.expect(0).stdout.contains("260 pods seen"));
    let continued = link
        .crossings()
        .into_iter()
        .filter(|it| it.line.contains("continue="));
    assert_eq!(
        continued.map(|it| it.fault.is_some()).collect::<Vec<_>>(),
        [true, false]
    );
}

#[test]
fn the_403s_of_a_server_that_is_starting_are_not_taken_for_missing_permissions() {
    let scene = scene("starting");
    let old = scene.run(expired_pod("app"));
    // Before it has loaded any role, and before it has loaded those of namespaces.
    for faults in [&[("", 403)][..], &[("/namespaces/", 403), ("/readyz", 500)]] {
        let link = Link::to(&scene.cluster);
        for (words, code) in faults {
            link.always(words, Fault::Answer(*code));
        }
        let reaper = scene.reaper().through(&link).spawn();
        assert!(
            reaper.wait_for_log("cannot watch pods; trying again")["error"]
                .to_string()
                .contains("while it starts")
        );
        link.mend();
        reaper.wait_for_log("became leader");
        scene.wait_gone(&old);
        let log = reaper.stop().stderr;
        assert!(!log.contains("ERROR") && !log.contains("orbidden"), "{log}");
    }
}

#[test]
fn a_proxy_whose_date_is_hours_off_makes_nothing_early_and_nothing_late() {
    let scene = scene("proxy-date");
    let young = scene.run(pod("young").annotated(LIFETIME, "1h"));
    for (hours, flags) in [
        (2, ""),
        (-2, ""),
        (2, "--leader-elect=false"),
        (-2, "--leader-elect=false"),
    ] {
        let (link, old) = (Link::to(&scene.cluster), scene.run(expired_pod("old")));
        link.always("", Fault::Date(hours));
        let through = || -> Launch { scene.reaper().through(&link).args(flags) };
        let audit = through().args("audit -o json").finish().expect(1).json();
        assert_eq!(
            audit["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| &it["pod"])
                .collect::<Vec<_>>(),
            ["old"]
        );
        let reaper = through().start();
        scene.wait_gone(&old);
        testbed::wait_until("no skew", || reaper.seconds("clock_skew_seconds") == 0.0);
        reaper.stop();
    }
    assert_eq!((scene.survivors(&young), scene.actions().len()), (1, 4));
}
