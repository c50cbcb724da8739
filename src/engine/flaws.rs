//! The pods that have a bad annotation.

use std::{collections::BTreeMap, sync::Arc};

use super::index::{PodId, pod_id};
use super::interned::Interned;
use crate::{lifetime::PodLifetime, objects::Reference, round_robin::RoundRobin};

#[derive(Default)]
pub struct Flaws {
    all: BTreeMap<PodId, Flaw>,
    unannounced: RoundRobin<()>,
    texts: Interned<str>,
}

struct Flaw {
    namespace: Arc<str>,
    name: Box<str>,
    uid: Box<str>,
    message: Arc<str>,
    expiry_in_template: bool,
    epoch: u32,
}

impl Flaws {
    /// `pod` is its namespace, name and UID.
    pub fn set(
        &mut self,
        pod: [&str; 3],
        lifetime: &PodLifetime,
        expiry_in_template: bool,
        epoch: u32,
    ) {
        let ([namespace, name, uid], id) = (pod, pod_id(pod[2]));
        if lifetime.problems.is_empty() {
            return self.remove(id);
        }
        let messages: Vec<_> = lifetime
            .problems
            .iter()
            .take(4)
            .map(|problem| &*problem.message)
            .collect();
        let (namespace, message) = (
            self.texts.text(namespace),
            self.texts.text(&messages.join(". ")),
        );
        if self
            .all
            .get(&id)
            .is_none_or(|before| before.message != message)
        {
            self.unannounced.insert(namespace.clone(), id, ());
        }
        self.all.insert(
            id,
            Flaw {
                namespace,
                name: name.into(),
                uid: uid.into(),
                message,
                expiry_in_template,
                epoch,
            },
        );
    }

    pub fn remove(&mut self, id: PodId) {
        if let Some(flaw) = self.all.remove(&id) {
            self.unannounced.remove(flaw.namespace, id);
        }
    }

    pub fn has_expiry_in_template(&self, id: PodId) -> bool {
        self.all
            .get(&id)
            .is_some_and(|flaw| flaw.expiry_in_template)
    }

    pub fn missed(&self, test: impl Fn(&str, u32) -> bool) -> impl Iterator<Item = PodId> {
        self.all
            .iter()
            .filter(move |(_, flaw)| test(&flaw.namespace, flaw.epoch))
            .map(|(id, _)| *id)
    }

    /// The namespace of each.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.all.values().map(|flaw| &*flaw.namespace)
    }

    pub fn has_unannounced(&self) -> bool {
        self.unannounced.len() > 0
    }

    /// A pod that this replica has not reported yet, and what is wrong with it.
    pub fn next_unannounced(&mut self) -> Option<(Reference, Arc<str>)> {
        let flaw = self.all.get(&self.unannounced.pop()?.0)?;
        Some((
            Reference::pod(&flaw.namespace, &flaw.name, &flaw.uid),
            flaw.message.clone(),
        ))
    }
}
