//! The pods of owners whose kind is unknown. Such an owner has no selector that we can read, so the watch has to tell
//! where its pods are. Those without a deadline count too, since they decide whether it is whole.

use std::{collections::BTreeMap, sync::Arc};

use super::index::PodId;
use super::interned::Interned;
use crate::{objects::Object, owners::OwnerKey};

/// Beyond this, one list of the namespace is cheaper than a request for each pod.
const MOST_BY_NAME: usize = 20;

/// Where to look for an owner's pods.
#[derive(Debug, Clone, PartialEq)]
pub enum PodQuery {
    Labelled(String),
    Named(Vec<Box<str>>),
    Anywhere,
}

#[derive(Default)]
pub struct Members {
    /// To the id of each pod's owner.
    owners: BTreeMap<PodId, u64>,
    /// By the id of the owner.
    families: BTreeMap<u64, Family>,
    pods: BTreeMap<(u64, PodId), Member>,
    texts: Interned<str>,
}

struct Family {
    namespace: Arc<str>,
    /// Each `key=value` that all its pods have had.
    labels: Vec<Arc<str>>,
}

struct Member {
    name: Box<str>,
    epoch: u32,
}

impl Members {
    pub fn add(&mut self, id: PodId, pod: &Object, owner: &OwnerKey, epoch: u32) {
        if self.owners.get(&id) != Some(&owner.id) {
            self.remove(id);
        }
        let has = |label: &Arc<str>| {
            label
                .split_once('=')
                .is_some_and(|(key, value)| pod.labels().get(key).is_some_and(|own| own == value))
        };
        let first = || {
            // The next pod is likely to differ in these, and must be found before the watch has shown it.
            let lasting = pod
                .labels()
                .iter()
                .filter(|(key, _)| !key.contains("hash") && !key.contains("revision"));
            let labels = lasting
                .map(|(key, value)| self.texts.text(&format!("{key}={value}")))
                .collect();
            Family {
                namespace: self.texts.text(&owner.namespace),
                labels,
            }
        };
        self.families
            .entry(owner.id)
            .and_modify(|family| family.labels.retain(has))
            .or_insert_with(first);
        self.owners.insert(id, owner.id);
        self.pods.insert(
            (owner.id, id),
            Member {
                name: pod.name().into(),
                epoch,
            },
        );
    }

    pub fn remove(&mut self, id: PodId) {
        let Some(owner) = self.owners.remove(&id) else {
            return;
        };
        self.pods.remove(&(owner, id));
        if self.of(owner).next().is_none() {
            self.families.remove(&owner);
        }
    }

    pub fn missed(&self, test: impl Fn(&str, u32) -> bool) -> impl Iterator<Item = PodId> {
        let is_missed = move |owner: &u64, epoch| {
            self.families
                .get(owner)
                .is_some_and(|it| test(&it.namespace, epoch))
        };
        self.pods
            .iter()
            .filter(move |((owner, _), pod)| is_missed(owner, pod.epoch))
            .map(|((_, id), _)| *id)
    }

    pub fn pod_query(&self, owner: &OwnerKey) -> PodQuery {
        match self.families.get(&owner.id) {
            Some(family) if !family.labels.is_empty() => {
                PodQuery::Labelled(family.labels.join(","))
            }
            _ if self.of(owner.id).count() > MOST_BY_NAME => PodQuery::Anywhere,
            _ => PodQuery::Named(self.of(owner.id).map(|pod| pod.name.clone()).collect()),
        }
    }

    fn of(&self, owner: u64) -> impl Iterator<Item = &Member> {
        self.pods
            .range((owner, PodId::MIN)..=(owner, PodId::MAX))
            .map(|(_, pod)| pod)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::owners::UNKNOWN;

    #[test]
    fn pods_are_sought_by_the_labels_that_all_share_and_else_by_name() {
        let (mut members, owner) = (
            Members::default(),
            OwnerKey::new(UNKNOWN, "shop", "db", "uid"),
        );
        let mut add = |id: PodId, labels: Value| {
            let pod = json!({"metadata": {"name": format!("db-{id}"), "labels": labels}});
            members.add(id, &serde_json::from_value(pod).unwrap(), &owner, 0);
            members.pod_query(&owner)
        };
        let labelled = |selector: &str| PodQuery::Labelled(selector.to_owned());
        assert_eq!(
            add(
                0,
                json!({"app": "db", "role": "a", "pod-template-hash": "x"})
            ),
            labelled("app=db,role=a")
        );
        assert_eq!(
            add(1, json!({"app": "db", "role": "b"})),
            labelled("app=db")
        );
        assert_eq!(
            add(1, json!({})),
            PodQuery::Named(vec!["db-0".into(), "db-1".into()])
        );
        assert_eq!(
            (2..=20)
                .map(|id| add(id, json!({})))
                .collect::<Vec<_>>()
                .pop(),
            Some(PodQuery::Anywhere)
        );
        (0..=20).for_each(|id| members.remove(id));
        assert!(
            members.families.is_empty() && members.pod_query(&owner) == PodQuery::Named(Vec::new())
        );
    }
}
