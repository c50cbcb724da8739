//! The YAML file of `--config`, as maps whose keys are checked and whose values know their line.

use std::{fs::File, rc::Rc};

use super::{Given, SettingsError, values::Parsed};
use crate::{
    text::{nearest, printable, quote},
    yaml::{self, Bounds, Node, Value},
};

const BOUNDS: Bounds = Bounds { mebibytes: 1, values: 100_000 };

#[derive(Clone)]
pub struct Section {
    path: Rc<str>,
    pub node: Node,
}

impl Section {
    /// None for a file without content.
    pub fn read(path: &str, keys: &[String]) -> Result<Option<Self>, SettingsError> {
        let shown: Rc<str> = printable(path, 300).into();
        let mut documents = Vec::new();
        let read = File::open(path)
            .map_err(Into::into)
            .and_then(|file| yaml::read(file, BOUNDS, |document| documents.push(document)));
        read.map_err(|error| SettingsError::File { path: shown.to_string(), error })?;
        let mut sections = documents.into_iter().map(|node| Self { path: shown.clone(), node });
        match (sections.next(), sections.next()) {
            (_, Some(second)) => Err(second.error("the file has a second document; put all settings into one")),
            (first, None) => first.map(|section| section.with_keys(keys)).transpose(),
        }
    }

    pub fn error(&self, problem: &str) -> SettingsError {
        SettingsError::Other(format!("{} line {}: {problem}", self.path, self.node.line))
    }

    pub fn given(&self, key: &str) -> Result<Option<Given>, SettingsError> {
        let Some(node) = self.node.get(key).filter(|node| !node.is_null()) else { return Ok(None) };
        let items: Option<Vec<_>> = match &node.value {
            Value::List(items) => items.iter().map(Node::text).collect(),
            _ => node.text().map(|text| vec![text]),
        };
        let text = items.ok_or_else(|| {
            self.at(node).error(&format!("{key} takes text, not a map; write it as you would on the command line"))
        })?;
        Ok(Some(Given { origin: format!("{} line {}: {key}", self.path, node.line), text: text.join(",") }))
    }

    pub fn get<T>(&self, key: &str, parse: impl Fn(&str) -> Parsed<T>) -> Result<Option<T>, SettingsError> {
        self.given(key)?.map(|given| given.parse(parse)).transpose()
    }

    pub fn sections(&self, key: &str, keys: &[&str]) -> Result<Vec<Self>, SettingsError> {
        match self.node.get(key) {
            Some(Node { value: Value::List(items), .. }) => {
                items.iter().map(|item| self.at(item).with_keys(keys)).collect()
            }
            Some(node) if !node.is_null() => {
                Err(self.at(node).error(&format!("{key} takes a list; start each item with a dash")))
            }
            _ => Ok(Vec::new()),
        }
    }

    fn at(&self, node: &Node) -> Self {
        Self { path: self.path.clone(), node: node.clone() }
    }

    fn with_keys(self, keys: &[impl AsRef<str>]) -> Result<Self, SettingsError> {
        let keys: Vec<&str> = keys.iter().map(AsRef::as_ref).collect();
        let Value::Map(entries) = &self.node.value else {
            return Err(self.error(&format!("expected lines such as {}: VALUE", keys[0])));
        };
        for (position, (node, _)) in entries.iter().enumerate() {
            let key = node.text().unwrap_or_default();
            if !keys.contains(&key) {
                let advice = nearest(key, &keys)
                    .map_or_else(|| format!("the keys are {}", keys.join(", ")), |meant| format!("write {meant}"));
                return Err(self.at(node).error(&format!("unknown key {}; {advice}", quote(key))));
            }
            if entries[..position].iter().any(|(earlier, _)| earlier.text() == Some(key)) {
                return Err(self.at(node).error(&format!("{key} is given twice; remove one")));
            }
        }
        Ok(self)
    }
}
