//! Values in; tables or JSON out.

pub mod audit;
pub mod check;
pub mod lint;
pub mod plan;
mod snapshot;
pub mod table;

pub use snapshot::Snapshot;
