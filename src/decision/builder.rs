//! Sorts the pods of one namespace into workloads.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::workload::{Operated, Owner, Pod, Workload};
use crate::lifetime::Rules;
use crate::lifetime::annotations::{EXPIRES_AT, LIFETIME};
use crate::objects::{Budget, Object, Reference};
use crate::owners::{Kind, Operator, OwnerKey, OwnerObject, RESTARTED_AT, UNKNOWN};
use crate::time::Moment;

/// Takes the namespace, owners and budgets first, and then the pods, which it does not keep whole.
#[derive(Default)]
pub struct WorkloadBuilder {
    pub namespace: Object,
    owners: HashMap<OwnerKey, OwnerObject>,
    children: HashMap<OwnerKey, Vec<OwnerKey>>,
    budgets: Vec<Arc<Budget>>,
    pub operators: Arc<[Operator]>,
    drafts: BTreeMap<OwnerKey, Draft>,
}

struct Draft {
    workload: Workload,
    /// Of each pod.
    revisions: Vec<String>,
    /// The owner's latest revision, once known.
    latest: Option<String>,
}

impl WorkloadBuilder {
    pub fn add_owner(&mut self, kind: Kind, owner: OwnerObject) {
        let key = OwnerKey::of_object(kind, &owner.head);
        if let Some(parent) = key.parent(&owner) {
            self.children.entry(parent).or_default().push(key.clone());
        }
        self.owners.insert(key, owner);
    }

    pub fn add_budget(&mut self, budget: Budget) {
        self.budgets.push(Arc::new(budget));
    }

    /// Makes a workload of an owner, even if it has no pods just now.
    pub fn open(&mut self, key: &OwnerKey) {
        self.start(key, None, Reference::default);
    }

    pub fn add_pod(&mut self, object: &Object, rules: &Rules) {
        let direct = OwnerKey::of_pod(object);
        // A ReplicaSet stands for its Deployment. Under any other controller it still knows how many pods it wants.
        let parent = self
            .owners
            .get(&direct)
            .and_then(|owner| direct.parent(owner));
        let key = parent
            .filter(|parent| self.owners.contains_key(parent))
            .unwrap_or(direct);
        self.start(&key, object.owner(), || match object.owner() {
            Some(owner) => Reference::owner(object.namespace(), owner),
            None => Reference::pod(object.namespace(), object.name(), object.uid()),
        });
        let (owner, Some(draft)) = (self.owners.get(&key), self.drafts.get_mut(&key)) else {
            return;
        };
        let ready_since = object
            .status
            .ready_since()
            .filter(|_| object.gone_by().is_none() && !object.is_finished());
        let min_ready = draft
            .workload
            .facts()
            .map(|facts| facts.min_ready)
            .filter(|span| !span.is_zero());
        if draft.workload.revision.is_none() {
            draft.workload.revision =
                owner.and_then(|owner| (key.kind.revision_name)(owner, object));
        }
        draft.workload.pods.push(Pod {
            name: object.name().to_owned(),
            uid: object.uid().to_owned(),
            node: object.spec.node_name.clone(),
            created: object.created().unwrap_or_default(),
            gone_by: object.gone_by(),
            mirror: object.is_mirror(),
            pending: object.is_pending(),
            finished: object.is_finished(),
            ready: ready_since.is_some(),
            available_from: ready_since
                .zip(min_ready)
                .map(|(since, span)| since.plus(span))
                .unwrap_or_default(),
            trouble: ready_since.is_none().then(|| object.trouble()).flatten(),
            runs_once: key.kind == UNKNOWN && object.spec.runs_once(),
            restarted_at: object.annotations().get(RESTARTED_AT).cloned(),
            outdated: false,
            awaits_lookup: false,
            ordinal: owner
                .and_then(|owner| (key.kind.ordinal)(owner, object))
                .unwrap_or(0),
            budgets: self
                .budgets
                .iter()
                .filter(|budget| budget.covers(object.labels()))
                .cloned()
                .collect(),
            lifetime: rules.lifetime_of(
                object,
                self.namespace.labels(),
                draft.workload.expiry_in_template,
            ),
        });
        let revision = (key.kind.revision)(object).cloned();
        if draft.latest.is_some()
            && owner.is_some_and(|owner| (key.kind.shows_latest)(owner, object))
        {
            draft.latest.clone_from(&revision);
        }
        draft.revisions.push(revision.unwrap_or_default());
    }

    pub fn finish(self) -> impl Iterator<Item = Workload> {
        self.drafts.into_values().map(
            |Draft {
                 mut workload,
                 revisions,
                 latest,
             }| {
                for (pod, revision) in workload.pods.iter_mut().zip(revisions) {
                    pod.outdated = latest.as_ref().is_some_and(|latest| *latest != revision);
                }
                compare_troubles_with_siblings(&mut workload.pods);
                workload
            },
        )
    }

    fn start(
        &mut self,
        key: &OwnerKey,
        named: Option<&OwnerReference>,
        unread: impl FnOnce() -> Reference,
    ) {
        if self.drafts.contains_key(key) {
            return;
        }
        let object = self.owners.get(key);
        let children = self.children.get(key).into_iter().flatten();
        let mut children: Vec<_> = children
            .filter_map(|child| self.owners.get_key_value(child))
            .collect();
        children.sort_by_key(|(_, child)| (child.replicas() > 0, child.head.created()));
        let above = object.and_then(|object| object.head.controller());
        let top = above
            .or(named.filter(|_| key.kind == UNKNOWN))
            .filter(|_| key.kind.replaces_pods);
        let operator = top.and_then(|top| {
            Some((
                top,
                self.operators.iter().find(|operator| operator.owns(top))?,
            ))
        });
        let operated = operator.and_then(|(top, operator)| {
            Some(Operated {
                resource: Reference::owner(&key.namespace, top),
                trigger: operator.trigger.clone()?,
                stamp: None,
            })
        });
        let workload = Workload {
            group: above.map(|above| OwnerKey::of_owner(&key.namespace, above).id),
            keeps_our_patch: operator.is_some_and(|(_, operator)| operator.trigger.is_none()),
            operated,
            revision: None,
            key: key.clone(),
            reference: object.map_or_else(unread, |object| key.reference(object.head.uid())),
            children: children
                .iter()
                .map(|(key, child)| ((*key).clone(), child.head.uid().to_owned()))
                .collect(),
            owner: match object {
                Some(object) if key.kind.replaces_pods => Owner::Known((key.kind.facts)(object)),
                _ if key.kind == UNKNOWN => Owner::Unknown,
                _ => Owner::None,
            },
            pods: Vec::new(),
            terminating: self
                .namespace
                .gone_by()
                .or(object.and_then(|object| object.head.gone_by()))
                .is_some(),
            has_stray_lifetime: object
                .is_some_and(|object| object.head.annotations().contains_key(LIFETIME)),
            expiry_in_template: object
                .is_some_and(|it| it.spec.template.annotations().contains_key(EXPIRES_AT)),
        };
        let children: Vec<_> = children.into_iter().map(|(_, child)| child).collect();
        let latest = object
            .and_then(|object| (key.kind.latest_revision)(object, &children))
            .map(str::to_owned);
        self.drafts.insert(
            key.clone(),
            Draft {
                workload,
                revisions: Vec::new(),
                latest,
            },
        );
    }
}

/// One pod alone cannot tell whether the nodes that refuse it are those of its siblings.
fn compare_troubles_with_siblings(pods: &mut [Pod]) {
    let ready = pods.iter().filter(|pod| pod.ready);
    let nodes: std::collections::HashSet<_> = ready.map(|pod| &pod.node).collect();
    let sibling_nodes = nodes.len();
    for trouble in pods.iter_mut().filter_map(|pod| pod.trouble.as_mut()) {
        trouble.compare_with_siblings(sibling_nodes);
    }
}
