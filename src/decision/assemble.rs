//! Sorts the pods of one namespace into workloads. The controller feeds it one workload's objects and `plan` all.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{Controller, Owner, Pod, Workload};
use crate::{
    lifetime::{Rules, annotations::EXPIRES_AT},
    objects::{Budget, Kind, Object, OwnerObject, Reference},
};

pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// Takes the namespace, owners and budgets first, and then the pods, which it does not keep whole.
#[derive(Default)]
pub struct Assembler {
    pub namespace: Object,
    owners: HashMap<String, (Kind, OwnerObject)>,
    /// For each Deployment's UID, its highest revision and that ReplicaSet's UID.
    newest_sets: HashMap<String, (u64, String)>,
    budgets: Vec<Arc<Budget>>,
    workloads: BTreeMap<String, Draft>,
}

struct Draft {
    workload: Workload,
    /// Of each pod.
    revisions: Vec<String>,
    /// The owner's latest revision, once known.
    latest: Option<String>,
}

impl Assembler {
    pub fn add_owner(&mut self, kind: Kind, owner: OwnerObject) {
        let uid = owner.head.uid().to_owned();
        if let (Kind::ReplicaSet, Some(deployment)) = (kind, owner.head.controller()) {
            let revision = owner.head.annotations().get("deployment.kubernetes.io/revision");
            let candidate = (revision.and_then(|text| text.parse().ok()).unwrap_or(0), uid.clone());
            let newest = self.newest_sets.entry(deployment.uid.clone()).or_default();
            *newest = candidate.max(newest.clone());
        }
        self.owners.insert(uid, (kind, owner));
    }

    pub fn add_budget(&mut self, budget: Budget) {
        self.budgets.push(Arc::new(budget));
    }

    pub fn add_pod(&mut self, object: &Object, rules: &Rules) {
        let top = object.controller().filter(|_| !object.is_mirror()).map(|direct| self.topmost(direct));
        let uid = top.map_or(object.uid(), |owner| &owner.uid).to_owned();
        let known = top.and_then(|owner| self.find(owner));
        let draft = (!self.workloads.contains_key(&uid)).then(|| self.start(object, top));

        let in_template = known.is_some_and(|(_, owner)| has_expiry(owner));
        let ordinal = known.filter(|(kind, _)| *kind == Kind::StatefulSet).and_then(|(_, set)| {
            let number: u32 = object.name().rsplit('-').next()?.parse().ok()?;
            number.checked_sub(set.spec.ordinals.start)
        });
        let pod = Pod {
            name: object.name().to_owned(),
            uid: object.uid().to_owned(),
            created: object.created().unwrap_or_default(),
            gone_by: object.gone_by(),
            mirror: object.is_mirror(),
            pending: object.is_pending(),
            finished: object.is_finished(),
            ready: object.is_ready() && object.gone_by().is_none() && !object.is_finished(),
            outdated: false,
            ordinal: ordinal.unwrap_or(0),
            budgets: self.budgets.iter().filter(|budget| budget.covers(object.labels())).cloned().collect(),
            terms: rules.terms(object, self.namespace.labels(), in_template),
        };
        let revision = match known {
            Some((Kind::Deployment, _)) => object.controller().map(|set| set.uid.clone()),
            _ => object.labels().get("controller-revision-hash").cloned(),
        };
        let shows_latest =
            known.is_some_and(|(kind, owner)| kind == Kind::DaemonSet && is_latest_daemon(object, owner));

        if let Some(draft) = draft {
            self.workloads.insert(uid.clone(), draft);
        }
        if let Some(draft) = self.workloads.get_mut(&uid) {
            if shows_latest && draft.latest.is_some() {
                draft.latest.clone_from(&revision);
            }
            draft.workload.pods.push(pod);
            draft.revisions.push(revision.unwrap_or_default());
        }
    }

    pub fn finish(self) -> impl Iterator<Item = Workload> {
        self.workloads.into_values().map(|Draft { mut workload, revisions, latest }| {
            for (pod, revision) in workload.pods.iter_mut().zip(revisions) {
                pod.outdated = latest.as_ref().is_some_and(|latest| *latest != revision);
            }
            workload
        })
    }

    /// The workload that `owner` is or belongs to, even if it has no pods just now.
    pub fn finish_owner(mut self, owner: &OwnerReference) -> Option<Workload> {
        let top = self.topmost(owner).clone();
        let draft = self.workloads.remove(&top.uid).unwrap_or_else(|| {
            let mut place = Object::default();
            place.metadata.namespace.clone_from(&self.namespace.metadata.name);
            self.start(&place, Some(&top))
        });
        self.workloads = BTreeMap::from([(top.uid, draft)]);
        self.finish().next()
    }

    fn find(&self, reference: &OwnerReference) -> Option<(Kind, &OwnerObject)> {
        let (kind, owner) = self.owners.get(&reference.uid)?;
        let same =
            *kind == Kind::of_owner(&reference.api_version, &reference.kind) && owner.head.name() == reference.name;
        same.then_some((*kind, owner))
    }

    /// A ReplicaSet stands for its Deployment. Under any other controller it still knows how many pods it wants.
    fn topmost<'a>(&'a self, direct: &'a OwnerReference) -> &'a OwnerReference {
        let Some((Kind::ReplicaSet, set)) = self.find(direct) else { return direct };
        set.head.controller().filter(|above| matches!(self.find(above), Some((Kind::Deployment, _)))).unwrap_or(direct)
    }

    fn start(&self, pod: &Object, top: Option<&OwnerReference>) -> Draft {
        let known = top.and_then(|owner| self.find(owner));
        let owner = match (top, known) {
            (_, Some((kind, owner))) if kind != Kind::Job => Owner::Known(Controller::of(kind, owner)),
            (Some(top), _) if Kind::of_owner(&top.api_version, &top.kind) == Kind::Unknown => Owner::Unknown,
            _ => Owner::None,
        };
        let workload = Workload {
            reference: match top {
                Some(top) => Reference::owner(pod.namespace(), top),
                None => Reference::pod(pod.namespace(), pod.name(), pod.uid()),
            },
            owner,
            pods: Vec::new(),
            terminating: self.namespace.gone_by().or(known.and_then(|(_, owner)| owner.head.gone_by())).is_some(),
            expiry_in_template: known.is_some_and(|(_, owner)| has_expiry(owner)),
        };
        Draft {
            workload,
            revisions: Vec::new(),
            latest: known.and_then(|(kind, owner)| self.latest_revision(kind, owner)),
        }
    }

    /// None if no pod can be outdated, and a revision that no pod has if all are.
    fn latest_revision(&self, kind: Kind, owner: &OwnerObject) -> Option<String> {
        let none_yet = || "-".to_owned();
        match kind {
            Kind::Deployment => {
                let (_, newest) = self.newest_sets.get(owner.head.uid())?;
                // Under Recreate the next ReplicaSet appears only when the last one's pods are gone.
                let emptied = self.owners.get(newest)?.1.wanted(Kind::ReplicaSet) == 0 && owner.wanted(kind) > 0;
                Some(if emptied { none_yet() } else { newest.clone() })
            }
            Kind::StatefulSet => Some(owner.status.update_revision.clone()),
            // Its status names no revision, so a pod of the latest template has to show it.
            Kind::DaemonSet => {
                (owner.status.updated_number_scheduled < owner.status.current_number_scheduled).then(none_yet)
            }
            _ => None,
        }
    }
}

fn has_expiry(owner: &OwnerObject) -> bool {
    owner.spec.template.annotations().contains_key(EXPIRES_AT)
}

fn is_latest_daemon(pod: &Object, set: &OwnerObject) -> bool {
    pod.labels().get("pod-template-generation")
        == set.head.annotations().get("deprecated.daemonset.template.generation")
}

impl Controller {
    pub fn of(kind: Kind, owner: &OwnerObject) -> Self {
        Self {
            kind,
            resource_version: owner.head.metadata.resource_version.clone().unwrap_or_default(),
            wanted: owner.wanted(kind),
            observed: owner.is_observed(),
            paused: owner.spec.paused,
            update: owner.update(kind),
            ordered: kind == Kind::StatefulSet && owner.spec.pod_management_policy != "Parallel",
            has_controller: owner.head.controller().is_some(),
            restarted_at: owner.spec.template.annotations().get(RESTARTED_AT).cloned(),
        }
    }
}
