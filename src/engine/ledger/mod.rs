//! What was spent and what is in flight, which one leader hands to the next on the Lease.
//!
//! Every request is reserved here before it is sent, and settled or refunded afterwards; `admission` does that, by the
//! counts in `spending`. Each read of a workload goes through `replacements`, which moves that workload's `History` on
//! and tells the `brake` how its replacement has ended. `format` is the stored form, and `state` holds it all together.

mod admission;
mod brake;
mod format;
mod limits;
mod nodes;
mod rate;
mod replacements;
mod spending;
mod state;
mod subject;
mod suspects;
#[cfg(test)]
mod tests;

pub use admission::{Claim, Demand, Denial, Permit, Refund};
pub use brake::{Brake, BrakeNews, CLUSTER, Damaged, place};
pub use format::LedgerError;
pub use limits::{Limits, MAX_IN_FLIGHT, MAX_STALLED};
pub use rate::Rate;
pub use state::Ledger;
