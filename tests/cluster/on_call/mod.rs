//! The commands as someone on call uses them.

mod lease;
mod outage;
