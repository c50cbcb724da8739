//! From facts about a workload to restart, evict, or wait and why.

mod builder;
#[cfg(test)]
pub mod fixtures;
mod forecast;
mod history;
mod reason;
mod refusal;
mod renewal;
mod restart;
mod step;
mod table;
#[cfg(test)]
mod tests;
mod verdict;
mod workload;

pub use builder::WorkloadBuilder;
pub use forecast::{forecast, gap_in_service, preview};
pub use history::{Ending, History, Pace};
pub use reason::{Action, Nature, Reason};
pub use refusal::{MAX_REFUSALS, Refusal};
pub use step::Step;
pub use table::{Braking, Situation, untouchable};
pub use verdict::{Decision, Method, Obstacle, Verdict, hold_request, requests};
pub use workload::{Operated, Owner, Pod, Workload};
