//! From facts about a workload to restart, evict, or wait and why.

mod builder;
#[cfg(test)]
pub mod fixtures;
mod forecast;
mod history;
mod reason;
mod restart;
mod table;
#[cfg(test)]
mod tests;
mod verdict;
mod workload;

pub use builder::WorkloadBuilder;
pub use forecast::{forecast, gap_in_service};
pub use history::{History, Pace, Step};
pub use reason::{Action, Nature, Reason, Refusal};
pub use table::{Situation, untouchable};
pub use verdict::{Decision, Method, Obstacle, Verdict, hold_request, requests};
pub use workload::{Owner, Pod, Workload};
