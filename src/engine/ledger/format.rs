//! The ledger as it is stored on the Lease. Every release reads version 1, and the first one refuses another version,
//! kind or step. It skips fields that it does not know, so new state goes into optional ones.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{limits::Limits, spending::Spending};
use crate::decision::{History, Workload};
use crate::owners::{Kind, OwnerKey, UNKNOWN};
use crate::text::{fingerprint, is_namespace_name, is_object_name};
use crate::time::Moment;

const KINDS: [&str; 7] = [
    "Pod",
    "Deployment",
    "ReplicaSet",
    "StatefulSet",
    "DaemonSet",
    "ReplicationController",
    "Job",
];
const VERSION: u64 = 1;
/// Kubernetes allows 256 KiB for all annotations of an object.
pub const MAX_BYTES: usize = 96 << 10;
/// The most that the spending takes.
const SPENDING_BYTES: usize = 32 << 10;
/// Each replica knows the API server's time to within this.
const CLOCK_DOUBT: Duration = Duration::from_secs(1);
/// No reservation is made for longer than the longest Lease.
const FURTHEST_AHEAD: Duration = Duration::from_secs(3_600);

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("it is larger than {MAX_BYTES} bytes")]
    Oversized,
    #[error("it has version {0}, and this release reads version {VERSION}")]
    Version(u64),
    #[error("it was removed or is not a ledger")]
    Unreadable,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u64,
    spending: Spending,
    workloads: BTreeMap<u64, Entry>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub subject: Subject,
    /// Fingerprints of the names of its PodDisruptionBudgets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<u64>,
    pub history: History,
}

/// An `OwnerKey` as it is stored, under the first release's name. It is the direct owner of the workload's pods.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Subject {
    /// The fingerprint of the UID, by which the first release recognizes it.
    id: u64,
    pub namespace: Arc<str>,
    kind: Box<str>,
    name: Box<str>,
}

impl Entry {
    pub fn new(subject: Subject) -> Self {
        Self {
            subject,
            budgets: Vec::new(),
            group: None,
            history: History::default(),
        }
    }
}

impl Subject {
    pub fn of(workload: &Workload) -> Self {
        let (key, uid) = workload
            .children
            .last()
            .map_or((&workload.key, &workload.reference.uid), |(a, b)| (a, b));
        let kind = if KINDS.contains(&key.kind.name) {
            key.kind
        } else {
            UNKNOWN
        };
        let (id, namespace) = (fingerprint(&[uid]), key.namespace.clone());
        Self {
            id,
            namespace,
            kind: kind.name.into(),
            name: key.name.clone(),
        }
    }

    /// Its names go into URLs.
    pub fn is_sound(&self) -> bool {
        is_namespace_name(&self.namespace) && (self.name.is_empty() || is_object_name(&self.name))
    }

    pub fn key(&self, id: u64) -> OwnerKey {
        OwnerKey {
            id,
            namespace: self.namespace.clone(),
            kind: Kind::named(&self.kind),
            name: self.name.clone(),
        }
    }
}

pub fn encode(spending: &Spending, workloads: &BTreeMap<u64, Entry>) -> String {
    let size = |(id, entry): (&u64, &Entry)| json(&(id.to_string(), entry)).len();
    let flying: usize = workloads
        .iter()
        .filter(|(_, entry)| entry.history.holds_slot())
        .map(size)
        .sum();
    let spending = spending.compact(flying > MAX_BYTES - SPENDING_BYTES);
    let mut stored = Stored {
        version: VERSION,
        spending,
        workloads: BTreeMap::new(),
    };
    let mut room = MAX_BYTES.saturating_sub(json(&stored).len());
    // What does not fit is what a successor can best do without: only for an unknown kind or a group does a fresh read
    // not show that a replacement is missing.
    let mut entries: Vec<_> = workloads.iter().collect();
    entries.sort_by_key(
        |(
            _,
            Entry {
                history,
                subject,
                group,
                ..
            },
        )| {
            let only_known_here =
                (*subject.kind == *UNKNOWN.name || group.is_some()) && history.is_unfinished();
            (!history.holds_slot(), !only_known_here, !history.is_open())
        },
    );
    for (id, entry) in entries {
        let Some(rest) = room.checked_sub(size((id, entry))) else {
            break;
        };
        room = rest;
        stored.workloads.insert(*id, entry.clone());
    }
    json(&stored)
}

pub fn decode(
    text: &str,
    limits: &Limits,
    now: Timestamp,
) -> Result<(Spending, BTreeMap<u64, Entry>), LedgerError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    if text.len() > MAX_BYTES {
        return Err(LedgerError::Oversized);
    }
    let Versioned { version } = serde_json::from_str(text).map_err(|_| LedgerError::Unreadable)?;
    if version != VERSION {
        return Err(LedgerError::Version(version));
    }
    let Stored {
        mut spending,
        mut workloads,
        ..
    } = serde_json::from_str(text).map_err(|_| LedgerError::Unreadable)?;
    let latest = now.plus(FURTHEST_AHEAD);
    spending.adopt(CLOCK_DOUBT, latest, limits);
    for Entry {
        subject, history, ..
    } in workloads.values_mut()
    {
        if !subject.is_sound() {
            return Err(LedgerError::Unreadable);
        }
        history.clamp(latest);
    }
    Ok((spending, workloads))
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the ledger holds only text, numbers and times")
}
