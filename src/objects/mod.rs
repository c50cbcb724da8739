//! The few fields of Kubernetes objects that the rules read, and the names that objects go by.

mod budget;
pub mod containers;
mod lenient;
mod object;
mod pod;
mod reference;
mod resource;
mod trouble;

pub use budget::{Budget, scaled};
pub use object::{Labels, NO_LABELS, Object, metadata_only};
pub use pod::{CrashLoop, SuspectContainer};
pub use reference::Reference;
pub use resource::Resource;
pub use trouble::{Condition, Trouble};
