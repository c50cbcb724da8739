//! The words for pauses and the brake that `status` and `explain` share.

use jiff::Timestamp;

use crate::election::Pause;
use crate::engine::place;
use crate::time::{Moment, brief};

/// Why a pod is `Braked` although the brake is not engaged.
pub const GAPS_ARE_HELD: &str = "not engaged, but no workload may stop its last ready pod while others are down or have just failed";

pub fn describe_pause(pause: &Pause, now: Timestamp) -> String {
    let place = place(&pause.namespace);
    let end = match pause.until {
        Some(until) => format!("for {} more", brief(until.after(now))),
        None => "until resumed".to_owned(),
    };
    if pause.reason.is_empty() {
        return format!("{place}, {end}");
    }
    format!("{place}, {end}: {}", pause.reason)
}
