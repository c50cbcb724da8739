//! Reads users' YAML and JSON files into a tree that remembers lines and quoting.

use std::{collections::HashMap, io::Read, rc::Rc};

use granit_parser::{Event, Parser, ScalarStyle};

#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    pub mebibytes: u64,
    /// In one document, with every alias counted as what it stands for.
    pub values: usize,
}

const MAX_DEPTH: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum YamlError {
    #[error("cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("is larger than {0} MiB; split it, or check that it is the right file")]
    TooLarge(u64),
    #[error("is neither UTF-8 nor UTF-16; save it as UTF-8")]
    Encoding,
    #[error("line {0}: is nested more than {MAX_DEPTH} levels deep; flatten it")]
    TooDeep(usize),
    #[error("line {0}: has more than {1} values once aliases are expanded; split it or use fewer aliases")]
    TooManyValues(usize, usize),
    #[error("line {0}: is not valid YAML: {1}")]
    Syntax(usize, String),
}

#[derive(Debug, Clone)]
pub struct Node {
    pub line: usize,
    pub value: Value,
    values: usize,
    depth: usize,
}

#[derive(Debug, Clone)]
pub enum Value {
    Null,
    /// `plain` is without quotes, where `30` is a number and not text.
    Scalar {
        text: Rc<str>,
        plain: bool,
    },
    List(Rc<[Node]>),
    Map(Rc<[(Node, Node)]>),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Value::Scalar { text, .. } = &self.value { Some(text) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn entries(&self) -> &[(Node, Node)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    /// Of a repeated key the last counts, as in kubectl.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().rfind(|(name, _)| name.text() == Some(key)).map(|(_, value)| value)
    }

    /// With the types that kubectl gives unquoted values.
    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Scalar { text, plain: true } => match text.to_lowercase().as_str() {
                "true" | "yes" | "on" => true.into(),
                "false" | "no" | "off" => false.into(),
                _ => text.parse::<i64>().map(Into::into).unwrap_or_else(|_| match text.parse::<f64>() {
                    Ok(number) if number.is_finite() => number.into(),
                    _ => text.as_ref().into(),
                }),
            },
            Value::Scalar { text, .. } => text.as_ref().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(entries) => {
                let present = entries.iter().filter(|(_, value)| !value.is_null());
                present.map(|(key, value)| (key.text().unwrap_or_default(), value.to_json())).collect()
            }
        }
    }
}

/// Hands over each document that is not empty, so that a long stream is never in memory as trees.
pub fn read(source: impl Read, bounds: Bounds, mut each: impl FnMut(Node)) -> Result<(), YamlError> {
    let mut bytes = Vec::new();
    let max_bytes = bounds.mebibytes << 20;
    if source.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        return Err(YamlError::TooLarge(bounds.mebibytes));
    }
    let text = decode(&bytes)?;
    let mut tree = Tree { bounds, open: Vec::new(), anchors: HashMap::new(), values: 0 };
    for (lines_before, part) in json_stream(&text).unwrap_or(vec![(0, &text)]) {
        for event in Parser::new_from_str(part) {
            let (event, span) = event.map_err(|error| match (error.info(), lines_before + error.marker().line()) {
                (info, line) if info.contains("recursion limit") => YamlError::TooDeep(line),
                (info, line) => YamlError::Syntax(line, crate::text::printable(&info, 200) + likely_cause(&text)),
            })?;
            tree.add(event, lines_before + span.start.line())?
                .into_iter()
                .filter(|node| !node.is_null())
                .for_each(&mut each);
        }
    }
    Ok(())
}

/// For mistakes that the parser's own message does not point to.
fn likely_cause(text: &str) -> &'static str {
    if text.contains(":\u{a0}") || text.contains("\n\u{a0}") {
        "; replace the file's non-breaking spaces with ordinary ones"
    } else if text.contains("{{-") || text.contains("{{ .") {
        "; if it is a Helm template, give the output of helm template"
    } else {
        ""
    }
}

/// JSON documents that follow each other without `---`, as jq prints them, each with the lines before it.
fn json_stream(text: &str) -> Option<Vec<(usize, &str)>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let (mut parts, mut start, mut lines) = (Vec::new(), 0, 0);
    while let Some(value) = values.next() {
        let part = &text[start..values.byte_offset()];
        value.ok().filter(|_| part.ends_with('}'))?;
        parts.push((lines, part));
        (start, lines) = (start + part.len(), lines + part.matches('\n').count());
    }
    Some(parts)
}

fn decode(bytes: &[u8]) -> Result<String, YamlError> {
    // A byte order mark overrides this guess.
    let encoding = match bytes {
        [0, _, ..] => encoding_rs::UTF_16BE,
        [_, 0, ..] => encoding_rs::UTF_16LE,
        _ => encoding_rs::UTF_8,
    };
    match encoding.decode(bytes) {
        // Files joined by `cat` keep their marks.
        (text, _, false) if !text.contains('\0') => Ok(text.replace('\u{feff}', "")),
        _ => Err(YamlError::Encoding),
    }
}

struct Tree {
    bounds: Bounds,
    open: Vec<Collection>,
    anchors: HashMap<usize, Node>,
    values: usize,
}

struct Collection {
    line: usize,
    anchor: usize,
    children: Vec<Node>,
}

impl Tree {
    /// Returns a document once it is complete.
    fn add(&mut self, event: Event, line: usize) -> Result<Option<Node>, YamlError> {
        let (node, anchor, added) = match event {
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                self.open.push(Collection { line, anchor, children: Vec::new() });
                return if self.open.len() > MAX_DEPTH { Err(YamlError::TooDeep(line)) } else { Ok(None) };
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Collection { line, anchor, children }) = self.open.pop() else { return Ok(None) };
                let values = 1 + children.iter().map(|child| child.values).sum::<usize>();
                let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
                let is_map = matches!(event, Event::MappingEnd);
                let value = if is_map { Value::Map(merged(&children).into()) } else { Value::List(children.into()) };
                (Node { line, value, values, depth }, anchor, 1)
            }
            Event::Scalar(text, style, anchor, tag) => {
                let plain = style == ScalarStyle::Plain && tag.is_none_or(|tag| tag.suffix() != "str");
                // A long text weighs more, or aliases of it could still expand without bound.
                let values = 1 + text.len() / 256;
                let is_null = plain && ["", "~", "null", "Null", "NULL"].contains(&&*text);
                let value = if is_null { Value::Null } else { Value::Scalar { text: text.into(), plain } };
                (Node { line, value, values, depth: 0 }, anchor, values)
            }
            Event::Alias(id) => {
                let unfinished = || YamlError::Syntax(line, "an alias stands inside its own anchor".to_owned());
                let node = self.anchors.get(&id).ok_or_else(unfinished)?;
                (node.clone(), 0, node.values)
            }
            _ => return Ok(None),
        };
        self.values += added;
        if self.values > self.bounds.values {
            return Err(YamlError::TooManyValues(line, self.bounds.values));
        }
        if self.open.len() + node.depth > MAX_DEPTH {
            return Err(YamlError::TooDeep(line));
        }
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        let Some(parent) = self.open.last_mut() else {
            self.anchors.clear();
            self.values = 0;
            return Ok(Some(node));
        };
        parent.children.push(node);
        Ok(None)
    }
}

/// Pairs keys with values and resolves `<<`, under which a map's own keys win.
fn merged(children: &[Node]) -> Vec<(Node, Node)> {
    let (merges, mut entries): (Vec<_>, Vec<_>) = children
        .chunks_exact(2)
        .map(|pair| (pair[0].clone(), pair[1].clone()))
        .partition(|(key, _)| key.text() == Some("<<"));
    if !merges.is_empty() {
        let mut keys: std::collections::HashSet<_> = children.iter().step_by(2).map(Node::text).collect();
        let sources = merges.iter().flat_map(|(_, source)| std::iter::once(source).chain(source.items()));
        entries.extend(sources.flat_map(Node::entries).filter(|(key, _)| keys.insert(key.text())).cloned());
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    fn documents(bytes: &[u8]) -> Result<Vec<Node>, YamlError> {
        let mut documents = Vec::new();
        read(bytes, Bounds { mebibytes: 1, values: 10_000 }, |document| documents.push(document)).map(|()| documents)
    }

    #[test]
    fn the_way_a_file_was_saved_changes_nothing() {
        let text = "---\n---\nbase: &base {a: 1, b: 2}\nuse:\n  <<: *base\n  b: 3\n";
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for bytes in [text.as_bytes(), windows.as_bytes(), &utf16(u16::to_le_bytes), &utf16(u16::to_be_bytes)] {
            let [document] = &documents(bytes).unwrap()[..] else { panic!("one document has content") };
            let value = |key| document.get("use").unwrap().get(key).map(|node| (node.text().unwrap(), node.line));
            assert_eq!((value("a"), value("b")), (Some(("1", 3)), Some(("3", 6))));
        }
    }

    #[test]
    fn json_documents_need_no_separator() {
        let found = documents(b"{\"a\":\n 1}\n{\"a\": 2} {\"a\": 3}\n").unwrap();
        assert_eq!(found.iter().map(|document| document.get("a").unwrap().line).collect::<Vec<_>>(), [2, 3, 3]);
    }

    #[test]
    fn a_syntax_error_names_a_cause_that_is_hard_to_see() {
        for (text, cause) in [("a:\u{a0}1\nb: 2", "non-breaking"), ("{{- if .Values.a }}\nb: 2", "helm template")] {
            assert!(documents(text.as_bytes()).unwrap_err().to_string().contains(cause), "{text}");
        }
    }

    #[test]
    fn input_past_a_bound_is_refused() {
        assert!(matches!(
            read(std::io::repeat(b' '), Bounds { mebibytes: 1, values: 1 }, drop),
            Err(YamlError::TooLarge(1))
        ));
        for deep in ["[".repeat(100_000), "- ".repeat(100_000)] {
            assert!(matches!(documents(deep.as_bytes()), Err(YamlError::TooDeep(1))));
        }
        let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
        assert!(matches!(documents(format!("a0: &a0 x\n{laughs}").as_bytes()), Err(YamlError::TooManyValues(..))));
        assert!(matches!(documents(b"a: &a [*a]"), Err(YamlError::Syntax(1, _))));
    }
}
