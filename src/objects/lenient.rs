//! One odd field must not fail the page of a list that it came in.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};

pub fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Field<T> {
        Expected(T),
        Odd(IgnoredAny),
    }
    Ok(
        if let Field::Expected(value) = Field::deserialize(deserializer)? {
            value
        } else {
            T::default()
        },
    )
}
