//! One lookup of a pod's certificate: the question, the answer, and what people may be told about it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::lifetime::CertificateSource;
use crate::lifetime::certificate::Unreadable;
use crate::objects::Reference;
use crate::owners::OwnerKey;

#[derive(Debug, Clone)]
pub struct Lookup {
    pub pod: Reference,
    pub source: CertificateSource,
    /// Set if the pod is due, and this workload waits for the answer.
    pub waiting: Option<Arc<OwnerKey>>,
}

pub enum Answer {
    /// The pod has not started, or its server cannot be expected to yet.
    NotYet,
    /// The pod has finished or is gone.
    Ended,
    /// The expiry was read, and stands on the pod, which was created at `created`.
    Recorded {
        created: Timestamp,
        expiry: Timestamp,
    },
    /// `expiry` is set if it was read and could not be recorded.
    Failed {
        why: Unreadable,
        expiry: Option<Timestamp>,
    },
}

pub enum CertificateNews {
    Unreadable(CertificateSource, Unreadable),
    /// A due pod has another expiry now, which cannot be recorded. The recorded one stays in force.
    NotRecorded {
        expiry: Timestamp,
        why: Unreadable,
    },
    ShorterThanLifetime {
        lifetime: Duration,
        validity: Duration,
    },
    /// A new pod expires no later than the one that it replaced.
    NotRenewed {
        expiry: Timestamp,
    },
}
