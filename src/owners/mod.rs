//! What each kind of owner does with its pods: whether it replaces them, in which order, and how
//! to tell an outdated pod from a current one.
//!
//! `interface.rs` lists the questions that the rest of the program asks about a kind, and each file
//! in `kinds/` answers them for one kind, from an owner in the shape of `object.rs`. `key.rs`
//! identifies one workload. Operators are not kinds: users describe them in the settings, and
//! `operator.rs` holds such a description.

mod interface;
mod key;
mod kinds;
mod object;
mod operator;

pub use interface::{OwnerFacts, Update};
pub use key::OwnerKey;
pub use kinds::{BARE_POD, Kind, UNKNOWN};
pub use object::{OwnerObject, RESTARTED_AT};
pub use operator::{Operator, Trigger};
