//! What each kind of owner does with its pods. A new kind is one file here and one row in `kinds.rs`.

mod daemon_set;
mod deployment;
mod interface;
mod job;
mod key;
mod kinds;
mod object;
mod operator;
mod replica_set;
mod replication_controller;
mod stateful_set;

pub use interface::{OwnerFacts, Update};
pub use key::OwnerKey;
pub use kinds::{BARE_POD, Kind, UNKNOWN};
pub use object::{OwnerObject, RESTARTED_AT};
pub use operator::{Operator, Trigger};
