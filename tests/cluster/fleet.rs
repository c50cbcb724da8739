//! Three replicas, each behind a link of its own, and what must hold for them after any fault.

use std::{collections::BTreeSet, sync::Mutex, time::Duration};

use testbed::{Launch, Link, Pod, Reaper, Scene, Signal, manifests::*, wait_for, wait_until};

use crate::{limits::assert_limits_hold, scene};

const LIMITS: &str = "--interval 2s --max-per-run 3 --namespace-rate 2/2s";
pub const SHORT_LEASE: &str = "--leader-elect-lease-duration 6s --leader-elect-renew-deadline 5s --leader-elect-retry-period 1s";
/// For tests in which the leader must not change.
pub const LONG_LEASE: &str = "--leader-elect-lease-duration 16s --leader-elect-renew-deadline 14s --leader-elect-retry-period 1s";

pub struct Fleet {
    pub scene: Scene,
    other: Scene,
    pub replicas: Vec<Reaper>,
    pub links: Vec<Link>,
    workloads: [Vec<Pod>; 2],
    ended: Mutex<BTreeSet<usize>>,
    edits: Mutex<Vec<jiff::Timestamp>>,
}

impl Fleet {
    pub fn start(namespace: &str) -> Self {
        Self::of(scene(namespace), SHORT_LEASE).launch(|launch, _| launch)
    }

    /// Not yet running.
    pub fn of(scene: Scene, lease: &'static str) -> Plan {
        Plan { scene, lease }
    }

    pub fn leader(&self) -> usize {
        let holds = |holder: &str, number: &usize| {
            self.replicas[*number].name == holder && self.replicas[*number].leads()
        };
        wait_for("a leader", || {
            self.running()
                .into_iter()
                .find(|number| holds(&self.scene.holder(), number))
        })
    }

    /// Makes more work due than the limits allow at once.
    pub fn add_backlog(&self) {
        static NUMBER: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
        for scene in [&self.scene, &self.other, &self.scene, &self.other] {
            scene.create(expired_pod(&format!(
                "backlog-{}",
                NUMBER.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
            )));
        }
    }

    pub fn expire_deployment(&self) {
        self.scene.expire(&self.workloads[0]);
    }

    pub fn expire_replica_set(&self) {
        self.scene.expire(&self.workloads[1]);
    }

    pub fn wait_for_backlog(&self) {
        let left = |scene: &Scene| {
            scene
                .all_pods()
                .iter()
                .any(|pod| pod.name.starts_with("backlog"))
        };
        wait_until("the backlog to go", || {
            !left(&self.scene) && !left(&self.other)
        });
    }

    pub fn end(&self, number: usize, signal: Signal) {
        self.ended.lock().unwrap().insert(number);
        self.replicas[number].process.signal(signal);
        self.replicas[number].process.output();
    }

    pub fn elections(&self) -> usize {
        self.replicas
            .iter()
            .map(|replica| replica.logs("became leader").len())
            .sum()
    }

    pub fn assert_healthy(&self) {
        for number in self.running() {
            assert!(
                self.replicas[number].process.is_running()
                    && self.replicas[number].get("/healthz").0 == 200
            );
        }
    }

    /// Mends the links, and checks what must hold after any fault.
    pub fn verify(&self) {
        self.assert_healthy();
        for link in &self.links {
            link.mend();
        }
        self.add_backlog();
        self.expire_deployment();
        self.expire_replica_set();
        self.wait_for_backlog();
        self.scene.wait_replaced("web", &self.workloads[0]);
        self.scene.wait_replaced("set", &self.workloads[1]);

        self.assert_healthy();
        assert_eq!(
            self.scene
                .actions()
                .iter()
                .filter(|action| action.contains(" web"))
                .collect::<Vec<_>>(),
            ["restart web"]
        );
        assert_eq!(
            (
                self.scene.fewest_ready("web"),
                self.scene.fewest_ready("set")
            ),
            (2, 2)
        );
        assert_limits_hold(&self.scene, 3, 2, Duration::from_secs(2));
        self.assert_only_leaders_acted();
    }

    /// Somebody is about to empty or delete the Lease, which may depose a leader unawares.
    pub fn note_edit(&self) {
        self.edits.lock().unwrap().push(jiff::Timestamp::now());
    }

    /// Each action follows its sender's own write of the Lease, and comes before anybody else's. Only after an edit
    /// by hand may a deposed leader still send what it had reserved.
    fn assert_only_leaders_acted(&self) {
        let calls = self.scene.calls();
        let writes: Vec<_> = calls
            .iter()
            .filter(|call| call.resource == "leases" && call.is_write() && call.code < 300)
            .collect();
        for action in calls.iter().filter(|call| call.action().is_some()) {
            let before = || {
                writes
                    .iter()
                    .rev()
                    .filter(|write| write.received < action.received)
            };
            let own = before()
                .find(|write| write.account == action.account)
                .unwrap_or_else(|| panic!("{action:?} was never reserved"));
            let rival = before()
                .find(|write| write.account != action.account && write.received > own.received);
            let unawares = |edit: &jiff::Timestamp| {
                (0..5).contains(&action.received.duration_since(*edit).as_secs())
            };
            assert!(
                rival.is_none() || self.edits.lock().unwrap().iter().any(unawares),
                "{action:?} came after {rival:?}"
            );
            assert!(
                action.received.duration_since(own.received).as_secs() < 14,
                "{action:?} came long after {own:?}"
            );
        }
    }

    fn running(&self) -> Vec<usize> {
        (0..self.replicas.len())
            .filter(|number| !self.ended.lock().unwrap().contains(number))
            .collect()
    }
}

pub struct Plan {
    scene: Scene,
    lease: &'static str,
}

impl Plan {
    /// `adjust` gets each replica before it starts, with its link.
    pub fn launch(self, adjust: impl Fn(Launch, &Link) -> Launch) -> Fleet {
        self.launch_as(|scene, _, name| scene.replica(name), adjust)
    }

    pub fn launch_as(
        self,
        account: impl Fn(&Scene, &Scene, &str) -> Launch,
        adjust: impl Fn(Launch, &Link) -> Launch,
    ) -> Fleet {
        let Self { scene, lease } = self;
        let other = scene.neighbour("other");
        let workloads = [
            scene.run(deployment("web", 2)),
            scene.run(replica_set("set", 3)),
        ];
        let links: Vec<_> = (0..3).map(|_| Link::to(&scene.cluster)).collect();
        let flags = format!(
            "{LIMITS} {lease} --namespaces {},{}",
            scene.namespace, other.namespace
        );
        let start = |(number, link)| {
            adjust(
                account(&scene, &other, &format!("replica-{number}"))
                    .through(link)
                    .args(&flags),
                link,
            )
            .spawn()
        };
        let replicas = links.iter().enumerate().map(start).collect();
        Fleet {
            scene,
            other,
            replicas,
            links,
            workloads,
            ended: Mutex::default(),
            edits: Mutex::default(),
        }
    }
}
