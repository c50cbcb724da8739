//! The pods of owners whose kind is unknown. Such an owner has no selector that we can read, so the watch has to tell
//! where its pods are. Those without a deadline count too, since they decide whether it has all its pods ready.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::interned::Interned;
use super::listing::{Epoch, FinishedList};
use super::pod_name::PodId;
use crate::objects::Object;
use crate::owners::OwnerKey;

/// Beyond this, one list of the namespace is cheaper than a request for each pod.
const MAX_BY_NAME: usize = 20;

/// `OwnerKey::id`.
type OwnerId = u64;

/// Where to look for an owner's pods.
#[derive(Debug, Clone, PartialEq)]
pub enum PodQuery {
    /// By this label selector.
    Labelled(String),
    Named(Vec<Box<str>>),
    /// In the whole namespace.
    Anywhere,
}

#[derive(Default)]
pub struct UnknownOwners {
    owners: BTreeMap<OwnerId, Owner>,
    /// The pods of one owner stand together.
    pods: BTreeMap<(OwnerId, PodId), OwnedPod>,
    owner_of_pod: BTreeMap<PodId, OwnerId>,
    texts: Interned<str>,
}

struct Owner {
    namespace: Arc<str>,
    /// Each `key=value` that all its pods have had.
    shared_labels: Vec<Arc<str>>,
}

struct OwnedPod {
    name: Box<str>,
    last_seen: Epoch,
}

impl UnknownOwners {
    pub fn add_pod(&mut self, id: PodId, pod: &Object, owner: &OwnerKey, epoch: Epoch) {
        // Another owner may have adopted it.
        if self.owner_of_pod.get(&id) != Some(&owner.id) {
            self.remove_pod(id);
        }
        if let Some(known) = self.owners.get_mut(&owner.id) {
            known.shared_labels.retain(|label| has_label(pod, label));
        } else {
            let new = Owner {
                namespace: self.texts.text(&owner.namespace),
                shared_labels: self.lasting_labels(pod),
            };
            self.owners.insert(owner.id, new);
        }
        let record = OwnedPod {
            name: pod.name().into(),
            last_seen: epoch,
        };
        self.pods.insert((owner.id, id), record);
        self.owner_of_pod.insert(id, owner.id);
    }

    pub fn remove_pod(&mut self, id: PodId) {
        let Some(owner) = self.owner_of_pod.remove(&id) else {
            return;
        };
        self.pods.remove(&(owner, id));
        if self.pods_of(owner).next().is_none() {
            self.owners.remove(&owner);
        }
    }

    pub fn missed_by(&self, list: &FinishedList) -> Vec<PodId> {
        let mut missed = Vec::new();
        for ((owner, id), pod) in &self.pods {
            if let Some(owner) = self.owners.get(owner)
                && list.missed(&owner.namespace, pod.last_seen)
            {
                missed.push(*id);
            }
        }
        missed
    }

    pub fn pod_query(&self, owner: &OwnerKey) -> PodQuery {
        if let Some(known) = self.owners.get(&owner.id)
            && !known.shared_labels.is_empty()
        {
            return PodQuery::Labelled(known.shared_labels.join(","));
        }
        if self.pods_of(owner.id).count() > MAX_BY_NAME {
            return PodQuery::Anywhere;
        }
        PodQuery::Named(self.pods_of(owner.id).map(|pod| pod.name.clone()).collect())
    }

    fn pods_of(&self, owner: OwnerId) -> impl Iterator<Item = &OwnedPod> {
        self.pods
            .range((owner, PodId::MIN)..=(owner, PodId::MAX))
            .map(|(_, pod)| pod)
    }

    /// Leaves out the labels in which the next pod is likely to differ: it must be found before the watch has shown it.
    fn lasting_labels(&mut self, pod: &Object) -> Vec<Arc<str>> {
        let mut labels = Vec::new();
        for (key, value) in pod.labels() {
            if !key.contains("hash") && !key.contains("revision") {
                labels.push(self.texts.text(&format!("{key}={value}")));
            }
        }
        labels
    }
}

fn has_label(pod: &Object, label: &str) -> bool {
    let Some((key, value)) = label.split_once('=') else {
        return false;
    };
    pod.labels().get(key).is_some_and(|own| own == value)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::owners::UNKNOWN;

    #[test]
    fn pods_are_sought_by_the_labels_that_all_share_and_else_by_name() {
        let mut owners = UnknownOwners::default();
        let owner = OwnerKey::new(UNKNOWN, "shop", "db", "uid");
        let mut add = |id: PodId, labels: Value| {
            let pod = json!({"metadata": {"name": format!("db-{id}"), "labels": labels}});
            owners.add_pod(id, &serde_json::from_value(pod).unwrap(), &owner, 0);
            owners.pod_query(&owner)
        };
        let labelled = |selector: &str| PodQuery::Labelled(selector.to_owned());

        let first = json!({"app": "db", "role": "a", "pod-template-hash": "x"});
        assert_eq!(add(0, first), labelled("app=db,role=a"));
        assert_eq!(
            add(1, json!({"app": "db", "role": "b"})),
            labelled("app=db")
        );
        assert_eq!(
            add(1, json!({})),
            PodQuery::Named(vec!["db-0".into(), "db-1".into()])
        );
        for id in 2..20 {
            add(id, json!({}));
        }
        assert_eq!(add(20, json!({})), PodQuery::Anywhere);

        for id in 0..=20 {
            owners.remove_pod(id);
        }
        assert!(owners.owners.is_empty());
        assert_eq!(owners.pod_query(&owner), PodQuery::Named(Vec::new()));
    }
}
