//! Values that remember where they stood.

use std::{collections::BTreeMap, io::Read, ops::Range};

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{DuplicateKeyPolicy, MergeKeyPolicy, Spanned};

use super::bounds::{Bounds, FileError};

#[derive(Debug, Clone)]
pub struct Node {
    pub line: usize,
    bytes: Range<usize>,
    value: Value,
}

#[derive(Debug, Clone)]
enum Value {
    Null,
    Text(String),
    /// Without quotes, `30` is a number and `yes` a switch.
    Typed(String, serde_json::Value),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) | Value::Typed(text, _) = &self.value {
            Some(text)
        } else {
            None
        }
    }

    /// As `file` spells it, since YAML takes a name such as 1e3 for a number.
    pub fn spelling<'a>(&'a self, file: &'a str) -> Option<&'a str> {
        if let Value::Typed(..) = self.value {
            file.get(self.bytes.clone())
        } else {
            self.text()
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value {
            items
        } else {
            &[]
        }
    }

    pub fn entries(&self) -> &[(Node, Node)] {
        if let Value::Map(entries) = &self.value {
            entries
        } else {
            &[]
        }
    }

    /// Of a repeated key the last counts, as in kubectl.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries()
            .iter()
            .rfind(|(name, _)| name.text() == Some(key))
            .map(|(_, value)| value)
    }

    /// The entries that count, in the order of their keys.
    pub fn effective(&self) -> BTreeMap<&str, &(Node, Node)> {
        self.entries()
            .iter()
            .map(|entry| (entry.0.text().unwrap_or_default(), entry))
            .collect()
    }

    pub fn to_json(&self) -> serde_json::Value {
        let present = || {
            self.effective()
                .into_values()
                .filter(|(_, value)| !value.is_null())
        };
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Text(text) => text.as_str().into(),
            Value::Typed(_, value) => value.clone(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(_) => present()
                .map(|(key, value)| (key.text().unwrap_or_default(), value.to_json()))
                .collect(),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, defined, .. } = Spanned::deserialize(deserializer)?;
        let position = |number: u64| usize::try_from(number).map_err(serde::de::Error::custom);
        let start = position(defined.span().byte_offset().unwrap_or(0))?;
        let length = position(defined.span().byte_len().unwrap_or(0))?;
        Ok(Self {
            line: position(defined.line())?,
            bytes: start..start + length,
            value,
        })
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! typed {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Value, E> {
            Ok(Value::Typed(value.to_string(), value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;
    typed!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(merged)
    }
}

/// Resolves `<<` as kubectl does: in place, so that it overwrites the keys above it. Of several maps, the first wins.
fn merged(written: Vec<(Node, Node)>) -> Value {
    let mut entries = Vec::with_capacity(written.len());
    for (key, value) in written {
        match key.text() {
            Some("<<") => entries.extend(
                value
                    .items()
                    .iter()
                    .rev()
                    .chain([&value])
                    .flat_map(Node::entries)
                    .cloned(),
            ),
            _ => entries.push((key, value)),
        }
    }
    Value::Map(entries)
}

/// Hands over each document that is not empty, so that a long stream is never in memory as trees.
pub fn read_documents(
    source: impl Read,
    bounds: Bounds,
    mut each: impl FnMut(Node),
) -> Result<(), FileError> {
    let text = bounds.read_text(source)?;
    let text = separate_json(&text).unwrap_or(text);
    // Without aliases, no text has more values than this.
    let bounds = Bounds {
        values: bounds.values.max(text.len() / 2),
        ..bounds
    };
    let mut options = bounds.options();
    options.duplicate_keys = DuplicateKeyPolicy::PassThrough;
    options.merge_keys = MergeKeyPolicy::AsOrdinary;
    let mut bytes = text.as_bytes();
    for document in serde_saphyr::read_with_options(&mut bytes, options) {
        each(document.map_err(|error| bounds.explain(&text, &error))?);
    }
    Ok(())
}

/// JSON documents that follow each other without `---`, as jq prints them, as one list on the same lines.
fn separate_json(text: &str) -> Option<String> {
    let (mut values, mut start) = (
        serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>(),
        0,
    );
    let part = || {
        Some(
            values
                .next()?
                .map(|_| &text[std::mem::replace(&mut start, values.byte_offset())..start]),
        )
    };
    let parts: Vec<_> = std::iter::from_fn(part).collect::<Result<_, _>>().ok()?;
    (parts.len() > 1).then(|| format!("[{}]", parts.join(",")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn documents(bytes: &[u8]) -> Result<Vec<Node>, FileError> {
        let mut documents = Vec::new();
        read_documents(
            bytes,
            Bounds {
                mebibytes: 1,
                values: 10_000,
            },
            |document| documents.push(document),
        )
        .map(|()| documents)
    }

    #[test]
    fn the_way_a_file_was_saved_changes_nothing() {
        let text = "---\n---\nbase: &base {a: 1, b: 2}\nuse:\n  <<: *base\n  b: 3\n";
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 =
            |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for bytes in [
            text.as_bytes(),
            windows.as_bytes(),
            &utf16(u16::to_le_bytes),
            &utf16(u16::to_be_bytes),
        ] {
            let [document] = &documents(bytes).unwrap()[..] else {
                panic!("one document has content")
            };
            let value = |key| {
                document
                    .get("use")
                    .unwrap()
                    .get(key)
                    .map(|node| (node.text().unwrap(), node.line))
            };
            assert_eq!((value("a"), value("b")), (Some(("1", 3)), Some(("3", 6))));
        }
    }

    #[test]
    fn json_documents_need_no_separator() {
        let found = documents(b"{\"a\":\n 1}\n{\"a\": 2} {\"a\": 3}\n").unwrap();
        assert_eq!(
            found[0]
                .items()
                .iter()
                .map(|document| document.get("a").unwrap().line)
                .collect::<Vec<_>>(),
            [2, 3, 3]
        );
    }

    #[test]
    fn a_syntax_error_names_a_cause_that_is_hard_to_see() {
        for (text, cause) in [
            ("a:\u{a0}1\nb: 2", "non-breaking"),
            ("{{- if .Values.a }}\nb: 2", "helm template"),
        ] {
            assert!(
                documents(text.as_bytes())
                    .unwrap_err()
                    .to_string()
                    .contains(cause),
                "{text}"
            );
        }
    }

    #[test]
    fn a_syntax_error_has_its_own_line() {
        assert!(matches!(
            documents(b"a:\n  b:\n  - c: 1\n    d: e: f\n"),
            Err(FileError::Syntax(4, _))
        ));
    }

    #[test]
    fn input_past_a_bound_is_refused() {
        assert!(matches!(
            read_documents(
                std::io::repeat(b' '),
                Bounds {
                    mebibytes: 1,
                    values: 1
                },
                drop
            ),
            Err(FileError::TooLarge(1))
        ));
        let levels: Vec<_> = (1..30)
            .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
            .collect();
        let laughs = levels.concat();
        assert!(matches!(
            documents(format!("a0: &a0 x\n{laughs}").as_bytes()),
            Err(FileError::TooManyValues(..))
        ));
        assert!(matches!(
            documents(b"a: &a [*a]"),
            Err(FileError::Syntax(1, _))
        ));
    }
}
