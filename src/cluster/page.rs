//! One page of a list, decoded an item at a time. An item that is used and dropped while it is still in the CPU's
//! cache costs far less than one of 250 that are kept together.

use std::{fmt, marker::PhantomData};

use serde::de::{DeserializeOwned, DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::ApiError;

/// Where the list goes on.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cursor {
    pub r#continue: Option<String>,
    pub resource_version: Option<String>,
    /// How many this page had.
    #[serde(skip)]
    pub items: usize,
}

pub fn decode<T: DeserializeOwned>(body: &[u8], mut each: impl FnMut(T)) -> Result<Cursor, ApiError> {
    let mut count = 0;
    let counted = |item| {
        count += 1;
        each(item);
    };
    let text = str::from_utf8(body).map_err(|_| ApiError::Undecodable)?;
    let cursor = serde_json::Deserializer::from_str(text).deserialize_map(List(Items(counted, PhantomData)));
    Ok(Cursor { items: count, ..cursor.map_err(|_| ApiError::Undecodable)? })
}

struct List<T, F>(Items<T, F>);

struct Items<T, F>(F, PhantomData<T>);

impl<'de, T: DeserializeOwned, F: FnMut(T)> Visitor<'de> for List<T, F> {
    type Value = Cursor;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Cursor, A::Error> {
        let (mut cursor, mut has_items) = (None, false);
        while let Some(name) = fields.next_key::<String>()? {
            match name.as_str() {
                "metadata" => cursor = Some(fields.next_value()?),
                "items" => has_items = fields.next_value_seed(&mut self.0).map(|()| true)?,
                _ => fields.next_value().map(|IgnoredAny| ())?,
            }
        }
        // Taking some other reply for an empty list would empty the index.
        cursor.filter(|_| has_items).ok_or(A::Error::custom("it is no list"))
    }
}

impl<'de, T: DeserializeOwned, F: FnMut(T)> DeserializeSeed<'de> for &mut Items<T, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, T: DeserializeOwned, F: FnMut(T)> Visitor<'de> for &mut Items<T, F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the items of a list")
    }

    /// An empty list of metadata has null.
    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            (self.0)(item);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_list_is_a_page() {
        let items = |body: &str| {
            let mut items = Vec::new();
            decode(body.as_bytes(), |item: u8| items.push(item)).ok().map(|cursor| (items, cursor.r#continue))
        };
        assert_eq!(
            items(r#"{"items": [1, 2], "metadata": {"continue": "c"}}"#),
            Some((vec![1, 2], Some("c".to_owned())))
        );
        assert_eq!(items(r#"{"kind": "List", "metadata": {}, "items": null}"#), Some((vec![], None)));
        assert_eq!(
            [r#"{"kind": "Status", "metadata": {}}"#, r#"{"metadata": {}, "items": [1"#, "<html>"].map(items),
            [None, None, None]
        );
    }
}
