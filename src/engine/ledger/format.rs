//! The annotation `pod-reaper/ledger`, as it is stored.
//!
//! Every release reads version 1, and the first one refuses another version, kind or step. It skips fields that it does
//! not know, so new state goes into optional ones.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::limits::Limits;
use super::spending::Spending;
use super::subject::Subject;
use crate::decision::History;
use crate::owners::UNKNOWN;
use crate::time::Moment;

const VERSION: u64 = 1;
/// Kubernetes allows 256 KiB for all annotations of an object.
pub const MAX_BYTES: usize = 96 << 10;
/// The most that the spending takes.
const SPENDING_BYTES: usize = 32 << 10;
/// Each replica knows the API server's time to within this.
const CLOCK_DOUBT: Duration = Duration::from_secs(1);
/// No reservation is made for longer than the longest Lease.
const FURTHEST_AHEAD: Duration = Duration::from_hours(1);

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("it is larger than {MAX_BYTES} bytes")]
    Oversized,
    #[error("it has version {0}, and this release reads version {VERSION}")]
    Version(u64),
    #[error("it was removed or is not a ledger")]
    Unreadable,
}

/// `E` is `Entry`, or a reference to one while encoding.
#[derive(Serialize, Deserialize)]
pub struct Stored<E> {
    version: u64,
    pub spending: Spending,
    pub workloads: BTreeMap<u64, E>,
}

/// What the ledger keeps of one workload.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub subject: Subject,
    /// Fingerprints of the names of its PodDisruptionBudgets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<u64>,
    pub history: History,
    /// What an owner of an unknown kind calls its kind. Once its last pod is gone, nothing else tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner_kind: Option<String>,
    /// Whether its failure has done damage. None until that has been looked into, which older releases do not do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub did_damage: Option<bool>,
}

/// What a successor can least do without comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// The limit on slots depends on it.
    HoldsSlot,
    /// A fresh read does not show that a replacement is missing, or has failed.
    KnownOnlyHere,
    Open,
    Watched,
    Cooldown,
}

impl Entry {
    pub fn new(subject: Subject) -> Self {
        Self {
            subject,
            budgets: Vec::new(),
            group: None,
            history: History::default(),
            owner_kind: None,
            did_damage: None,
        }
    }

    fn need(&self) -> Need {
        let history = &self.history;
        let hides_a_missing_pod = self.subject.kind() == UNKNOWN || self.group.is_some();
        if history.holds_slot() {
            Need::HoldsSlot
        } else if history.has_failed() || (hides_a_missing_pod && history.is_in_flight()) {
            Need::KnownOnlyHere
        } else if history.needs_reads() {
            Need::Open
        } else if history.watched_until().is_some() {
            Need::Watched
        } else {
            Need::Cooldown
        }
    }
}

pub fn encode(spending: &Spending, workloads: &BTreeMap<u64, Entry>) -> String {
    let whole = json(&Stored {
        version: VERSION,
        spending: spending.compact(),
        workloads: workloads.iter().map(|(id, entry)| (*id, entry)).collect(),
    });
    if whole.len() <= MAX_BYTES {
        return whole;
    }
    encode_what_fits(spending, workloads)
}

fn encode_what_fits(spending: &Spending, workloads: &BTreeMap<u64, Entry>) -> String {
    let mut entries = Vec::new();
    let mut bytes_in_flight = 0;
    for (id, entry) in workloads {
        let bytes = json(&(id.to_string(), entry)).len();
        if entry.history.holds_slot() {
            bytes_in_flight += bytes;
        }
        entries.push((*id, entry, bytes));
    }
    entries.sort_by_key(|(_, entry, _)| entry.need());

    let mut stored = Stored {
        version: VERSION,
        spending: spending.compact(),
        workloads: BTreeMap::new(),
    };
    if bytes_in_flight > MAX_BYTES - SPENDING_BYTES {
        stored.spending = spending.without_namespaces();
    }
    let mut room = MAX_BYTES.saturating_sub(json(&stored).len());
    for (id, entry, bytes) in entries {
        if bytes > room {
            break;
        }
        room -= bytes;
        stored.workloads.insert(id, entry);
    }
    json(&stored)
}

pub fn decode(text: &str, limits: &Limits, now: Timestamp) -> Result<Stored<Entry>, LedgerError> {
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
    let mut stored: Stored<Entry> =
        serde_json::from_str(text).map_err(|_| LedgerError::Unreadable)?;
    let latest = now.plus(FURTHEST_AHEAD);
    stored.spending.adopt(CLOCK_DOUBT, latest, limits);
    for entry in stored.workloads.values_mut() {
        if !entry.subject.is_sound() {
            return Err(LedgerError::Unreadable);
        }
        entry.history.clamp(latest, limits.pace);
    }
    Ok(stored)
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the ledger holds only text, numbers and times")
}
