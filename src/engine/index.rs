//! The pods that have a deadline or a bad annotation, in under a hundred bytes each. It only says when to read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::members::{Members, PodQuery};
use super::{certificates::Certificates, flaws::Flaws, interned::Interned};
use crate::decision::{Reason, Workload, untouchable};
use crate::lifetime::{PodLifetime, Rules, annotations::EXPIRES_AT};
use crate::objects::{Labels, NO_LABELS, Object};
use crate::owners::{BARE_POD, OwnerKey, UNKNOWN};
use crate::{text::fingerprint, time::Moment};

/// How often all entries are gone through for those that come near.
const FORESIGHT: Duration = Duration::from_secs(3_600);

/// The fingerprint of a pod's UID.
pub type PodId = u64;

pub fn pod_id(uid: &str) -> PodId {
    fingerprint(&[uid])
}

/// One watch of pods.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Source {
    pub namespace: Option<String>,
    /// The extra watch of failed pods, whose status tells whether the kubelet evicted them.
    pub failed_only: bool,
}

impl Source {
    fn covers(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|own| own == namespace)
    }
}

#[derive(Default)]
pub struct Index {
    entries: BTreeMap<PodId, Entry>,
    /// Only those that fall due up to `horizon`: most pods have weeks left, and all of them would take a third more.
    upcoming: BTreeSet<(i64, PodId)>,
    horizon: Option<i64>,
    due: BTreeSet<(Arc<OwnerKey>, PodId)>,
    pub flaws: Flaws,
    members: Members,
    /// Of the due pods that have been read, for when they go unseen.
    names: BTreeMap<PodId, Named>,
    pub certificates: Certificates,
    namespace_labels: HashMap<String, Labels>,
    owners: Interned<OwnerKey>,
    texts: Interned<str>,
    /// A relist marks and sweeps, so that there are never two copies.
    epoch: u32,
    listings: HashMap<Source, u32>,
}

pub struct Entry {
    owner: Arc<OwnerKey>,
    /// Milliseconds, at half the size of a `Timestamp`.
    due: i64,
    deadline: i64,
    epoch: u32,
    pub untouchable: Option<Reason>,
    evicted_by_kubelet: bool,
    /// Has an `expires-at` that may yet turn out to stand in its owner's template.
    unchecked_expiry: bool,
}

pub struct Gone {
    pub owner: Arc<OwnerKey>,
    pub deadline: Timestamp,
    /// None for a pod that went unseen before its turn had come.
    pub named: Option<Named>,
}

pub struct Named {
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
}

impl Entry {
    /// `Timestamp::MAX` if it has none.
    pub fn deadline(&self) -> Timestamp {
        Timestamp::from_millisecond(self.deadline).unwrap_or(Timestamp::MAX)
    }

    pub fn is_evicted_by_kubelet(&self) -> bool {
        self.evicted_by_kubelet
    }
}

impl Index {
    pub fn set_namespace(&mut self, name: String, labels: Option<Labels>) {
        match labels {
            Some(labels) => self.namespace_labels.insert(name, labels),
            None => self.namespace_labels.remove(&name),
        };
    }

    /// Returns whether the pod newly calls for a read of its owner: for the template, or for the notice.
    pub fn apply(&mut self, pod: &Object, owner: &OwnerKey, rules: &Rules, now: Timestamp) -> bool {
        let id = pod_id(pod.uid());
        let in_template = self.flaws.has_expiry_in_template(id);
        let lifetime = rules.lifetime_of(
            pod,
            self.namespace_labels
                .get(pod.namespace())
                .unwrap_or(&NO_LABELS),
            in_template,
        );
        self.flaws.set(
            [pod.namespace(), pod.name(), pod.uid()],
            &lifetime,
            in_template,
            self.epoch,
        );
        match owner.kind == UNKNOWN && rules.scope.selector.selects_all() {
            true => self.members.add(id, pod, owner, self.epoch),
            false => self.members.remove(id),
        }
        let known = &lifetime.certificate;
        if rules.read_certificates
            && pod.gone_by().is_none()
            && (known.source.is_some() || known.expiry.is_some())
        {
            let place = (self.texts.text(pod.namespace()), self.epoch);
            self.certificates
                .apply(id, place, known, [pod.name(), pod.uid()]);
        } else {
            self.certificates.remove(id);
        }

        let before = self.take(id);
        // Metadata alone does not repeat that the kubelet evicted it.
        let evicted = before
            .as_ref()
            .filter(|entry| entry.evicted_by_kubelet)
            .map(|entry| (entry.due, entry.deadline));
        let Some((due, deadline)) = evicted.or(milliseconds(&lifetime)) else {
            return false;
        };
        let has_template = owner.kind.resource.is_some();
        let is_news = before
            .as_ref()
            .is_none_or(|entry| entry.deadline != deadline);
        let to_check =
            is_news && has_template && !in_template && pod.annotations().contains_key(EXPIRES_AT);
        let is_soon =
            |notice| (now.as_millisecond() + 1..=now.plus(notice).as_millisecond()).contains(&due);
        let to_notice = rules.notice.is_some_and(is_soon)
            && before.as_ref().is_none_or(|entry| entry.due != due);
        let entry = Entry {
            owner: self.share(owner),
            due,
            deadline,
            epoch: self.epoch,
            untouchable: untouchable(pod.is_mirror(), pod.gone_by().is_some(), &lifetime),
            evicted_by_kubelet: evicted.is_some() || pod.was_evicted_by_kubelet(),
            unchecked_expiry: to_check || before.is_some_and(|entry| entry.unchecked_expiry),
        };
        self.put(id, entry);
        to_check || to_notice
    }

    /// Takes over what a fresh read shows of a workload's pods, which knows more than their metadata.
    pub fn correct(&mut self, workload: &Workload, now: Timestamp) {
        for pod in &workload.pods {
            let id = pod_id(&pod.uid);
            let Some(entry) = self.entries.get_mut(&id) else {
                continue;
            };
            entry.unchecked_expiry = false;
            if pod.is_due(now) {
                self.names.insert(
                    id,
                    Named {
                        name: pod.name.clone(),
                        uid: pod.uid.clone(),
                        created: pod.created,
                    },
                );
            }
            let times = milliseconds(&pod.lifetime);
            if times != Some((entry.due, entry.deadline))
                && let (Some(entry), Some((due, deadline))) = (self.take(id), times)
            {
                self.put(
                    id,
                    Entry {
                        due,
                        deadline,
                        ..entry
                    },
                );
            }
            let names = [&*workload.key.namespace, &pod.name, &pod.uid];
            self.flaws.set(
                names,
                &pod.lifetime,
                workload.expiry_in_template,
                self.epoch,
            );
        }
    }

    /// Returns the pod if it was due.
    pub fn remove(&mut self, id: PodId) -> Option<Gone> {
        self.flaws.remove(id);
        self.members.remove(id);
        self.certificates.remove(id);
        let was_due = self
            .entries
            .get(&id)
            .is_some_and(|entry| self.due.contains(&(entry.owner.clone(), id)));
        let (named, entry) = (self.names.remove(&id), self.take(id).filter(|_| was_due)?);
        Some(Gone {
            named,
            deadline: entry.deadline(),
            owner: entry.owner,
        })
    }

    pub fn begin_listing(&mut self, source: Source) {
        self.epoch += 1;
        self.listings.insert(source, self.epoch);
    }

    /// Drops the source's pods that its list no longer had, and returns those that were due.
    pub fn end_listing(&mut self, source: &Source) -> Vec<Gone> {
        let Some(began) = self.listings.remove(source) else {
            return Vec::new();
        };
        let missed = |namespace: &str, epoch| epoch < began && source.covers(namespace);
        let entries = self
            .entries
            .iter()
            .filter(|(_, entry)| entry.evicted_by_kubelet || !source.failed_only);
        let entries = entries
            .filter(|(_, entry)| missed(&entry.owner.namespace, entry.epoch))
            .map(|(id, _)| *id);
        let missed = |namespace: &str, epoch| !source.failed_only && missed(namespace, epoch);
        let others = self
            .flaws
            .missed(missed)
            .chain(self.certificates.missed(missed))
            .chain(self.members.missed(missed));
        let missing: Vec<_> = entries.chain(others).collect();
        missing
            .into_iter()
            .filter_map(|id| self.remove(id))
            .collect()
    }

    /// Marks the pods that are due by `now`, and returns their owners.
    pub fn advance(&mut self, now: Timestamp, notice: Option<Duration>) -> BTreeSet<Arc<OwnerKey>> {
        let needed = now.plus(notice.unwrap_or_default());
        if self.horizon <= Some(needed.as_millisecond()) {
            let (old, new) = (self.horizon, Some(needed.plus(FORESIGHT).as_millisecond()));
            let nearer = self
                .entries
                .iter()
                .filter(|(_, entry)| old < Some(entry.due) && Some(entry.due) <= new);
            self.upcoming
                .extend(nearer.map(|(id, entry)| (entry.due, *id)));
            self.horizon = new;
        }
        let mut owners = BTreeSet::new();
        while self
            .upcoming
            .first()
            .is_some_and(|(due, _)| *due <= now.as_millisecond())
        {
            if let Some((id, entry)) = self
                .upcoming
                .pop_first()
                .and_then(|(_, id)| self.entries.get_key_value(&id))
            {
                self.due.insert((entry.owner.clone(), *id));
                owners.insert(entry.owner.clone());
            }
        }
        owners
    }

    /// When `advance` next has something to do.
    pub fn next_wakeup(&self, notice: Option<Duration>) -> Option<Timestamp> {
        let horizon = Timestamp::from_millisecond(self.horizon?)
            .ok()
            .map(|it| it.minus(notice.unwrap_or_default()));
        let due = self
            .upcoming
            .first()
            .and_then(|(due, _)| Timestamp::from_millisecond(*due).ok());
        due.into_iter().chain(horizon).min()
    }

    /// The pods that fall due after `time`, in order, at least as far as the notice reaches.
    pub fn due_after(&self, time: Timestamp) -> impl Iterator<Item = (Timestamp, &Arc<OwnerKey>)> {
        let later = self
            .upcoming
            .range((time.as_millisecond() + 1, PodId::MIN)..);
        later.filter_map(|(due, id)| {
            Some((
                Timestamp::from_millisecond(*due).ok()?,
                &self.entries.get(id)?.owner,
            ))
        })
    }

    pub fn due_pods(&self, owner: &Arc<OwnerKey>) -> impl Iterator<Item = (PodId, &Entry)> {
        let range = self
            .due
            .range((owner.clone(), PodId::MIN)..=(owner.clone(), PodId::MAX));
        range.filter_map(|(_, id)| Some((*id, self.entries.get(id)?)))
    }

    pub fn all_due(&self) -> impl Iterator<Item = (&Arc<OwnerKey>, PodId, &Entry)> {
        self.due
            .iter()
            .filter_map(|(owner, id)| Some((owner, *id, self.entries.get(id)?)))
    }

    pub fn unchecked_owners(&self) -> impl Iterator<Item = &Arc<OwnerKey>> {
        self.entries
            .values()
            .filter(|entry| entry.unchecked_expiry)
            .map(|entry| &entry.owner)
    }

    /// The watch shows all pods of an owner only without `--selector`, and once it has caught up.
    pub fn pod_query(&self, owner: &OwnerKey, rules: &Rules) -> PodQuery {
        let is_behind = self
            .listings
            .keys()
            .any(|source| !source.failed_only && source.covers(&owner.namespace));
        let is_known = owner.kind == UNKNOWN && rules.scope.selector.selects_all() && !is_behind;
        if is_known {
            self.members.pod_query(owner)
        } else {
            PodQuery::Anywhere
        }
    }

    pub fn tracked(&self) -> usize {
        self.entries.len()
    }

    fn put(&mut self, id: PodId, entry: Entry) {
        if Some(entry.due) <= self.horizon {
            self.upcoming.insert((entry.due, id));
        }
        self.entries.insert(id, entry);
    }

    fn take(&mut self, id: PodId) -> Option<Entry> {
        let entry = self.entries.remove(&id)?;
        if !self.upcoming.remove(&(entry.due, id)) {
            self.due.remove(&(entry.owner.clone(), id));
        }
        Some(entry)
    }

    fn share(&mut self, owner: &OwnerKey) -> Arc<OwnerKey> {
        let mut own = || {
            Arc::new(OwnerKey {
                namespace: self.texts.text(&owner.namespace),
                ..owner.clone()
            })
        };
        if owner.kind == BARE_POD {
            own()
        } else {
            self.owners.get_or(owner, own)
        }
    }
}

/// Due is rounded up, so that a reconcile never comes too early to act.
fn milliseconds(lifetime: &PodLifetime) -> Option<(i64, i64)> {
    let timing = lifetime.timing.as_ref()?;
    let due =
        timing.due.as_millisecond() + i64::from(timing.due.subsec_nanosecond() % 1_000_000 > 0);
    Some((
        due,
        timing.deadline.map_or(i64::MAX, Timestamp::as_millisecond),
    ))
}
