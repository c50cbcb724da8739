//! What a check is given, and what it answers.

use jiff::Timestamp;

use crate::decision::impact::Impact;
use crate::decision::pod::Pod;
use crate::decision::reason::Reason;
use crate::decision::situation::Situation;
use crate::decision::verdict::Method;

/// One due pod, and the way in which it would go.
pub struct Case<'a> {
    pub situation: &'a Situation<'a, 'a>,
    pub pod: &'a Pod,
    pub method: Method,
    pub impact: Impact,
    /// Whether a rollout of the workload is under way.
    pub is_rolling: bool,
    pub is_whole: bool,
    /// The replacement that was granted to an earlier pod in this same decision.
    pub granted: Option<Method>,
}

/// A check's finding that the pod must stay.
#[derive(Debug, Clone, Copy)]
pub struct Hold {
    pub reason: Reason,
    /// When time alone ends it. The workload is looked at again then.
    pub until: Option<Timestamp>,
}

impl Hold {
    pub fn new(reason: Reason) -> Self {
        Self {
            reason,
            until: None,
        }
    }

    pub fn when(applies: bool, reason: Reason) -> Option<Self> {
        applies.then_some(Self::new(reason))
    }

    /// A hold that lasts until `end`, unless that has come by `now`.
    pub fn until(end: Timestamp, now: Timestamp, reason: Reason) -> Option<Self> {
        let until = Some(end);
        (now < end).then_some(Self { reason, until })
    }
}
