//! One odd field must not fail the page of a list that it came in.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};

pub fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Field<T> {
        Expected(T),
        Odd(IgnoredAny),
    }
    Ok(if let Field::Expected(value) = Field::deserialize(deserializer)? { value } else { T::default() })
}

/// The same as a type, for a struct that also comes without it.
#[derive(Default, Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
pub struct Lenient<T>(#[serde(deserialize_with = "lenient")] Option<T>);

impl<T> From<Lenient<T>> for Option<T> {
    fn from(Lenient(value): Lenient<T>) -> Self {
        value
    }
}
