//! The ledger as it is stored on the Lease. Every later release must read version 1.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Entry, Ledger, Limits, Spending};
use crate::{
    objects::Kind,
    text::{is_namespace_name, is_object_name},
    time::Moment,
};

const VERSION: u64 = 1;
/// Kubernetes allows 256 KiB for all annotations of an object.
pub const MAX_BYTES: usize = 96 << 10;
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

impl Ledger {
    pub fn encode(&self) -> String {
        let mut stored = Stored { version: VERSION, spending: self.spending.compact(), workloads: BTreeMap::new() };
        let mut room = MAX_BYTES.saturating_sub(json(&stored).len());
        // What does not fit is what a successor can best do without: only for an unknown kind does a fresh look
        // not show that a replacement is missing.
        let mut entries: Vec<_> = self.workloads.iter().collect();
        entries.sort_by_key(|(_, Entry { history, subject, .. })| {
            (
                !history.holds_slot(),
                !(subject.kind == Kind::Unknown && history.awaits_replacement()),
                !history.is_open(),
            )
        });
        for (id, entry) in entries {
            let Some(rest) = room.checked_sub(json(&(id.to_string(), entry)).len()) else { break };
            room = rest;
            stored.workloads.insert(*id, entry.clone());
        }
        json(&stored)
    }

    pub fn decode(text: &str, limits: Limits, now: Timestamp) -> Result<Self, LedgerError> {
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
        let Stored { mut spending, mut workloads, .. } =
            serde_json::from_str(text).map_err(|_| LedgerError::Unreadable)?;
        let latest = now.plus(FURTHEST_AHEAD);
        spending.adopt(CLOCK_DOUBT, latest, &limits);
        for Entry { subject, history, .. } in workloads.values_mut() {
            // These names go into URLs.
            if !is_namespace_name(&subject.namespace) || !(subject.name.is_empty() || is_object_name(&subject.name)) {
                return Err(LedgerError::Unreadable);
            }
            history.clamp(latest);
        }
        Ok(Self { limits, spending, workloads })
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the ledger holds only text, numbers and times")
}
