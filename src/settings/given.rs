//! A setting's text and where it stood, which every message about it names.

use std::fmt;

use serde::Deserialize;

use super::values::Parsed;
use crate::{
    text::quote,
    user_file::{FileError, Node},
};

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("{given} {problem}")]
    Value { given: Given, problem: String },
    #[error("the settings file {path} {error}")]
    File { path: String, error: FileError },
    #[error("{0}")]
    Other(String),
}

#[derive(Debug, Clone)]
pub struct Given {
    pub origin: String,
    pub text: String,
}

impl Given {
    pub fn parse<T>(self, parse: impl Fn(&str) -> Parsed<T>) -> Result<T, SettingsError> {
        parse(self.text.trim()).map_err(|problem| SettingsError::Value {
            given: self,
            problem,
        })
    }
}

impl fmt::Display for Given {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.origin, quote(&self.text))
    }
}

/// A value in the file. None if its key is absent, which a null is not.
#[derive(Default, Deserialize)]
#[serde(from = "Node")]
pub struct Written(pub Option<Node>);

impl From<Node> for Written {
    fn from(node: Node) -> Self {
        Self(Some(node))
    }
}

/// The settings file, as far as messages and `Written` values need it.
#[derive(Default)]
pub struct Origin {
    pub path: String,
    pub text: String,
}

impl Origin {
    pub fn error(&self, line: u64, problem: &str) -> SettingsError {
        SettingsError::Other(format!("{} line {line}: {problem}", self.path))
    }

    /// The text that would say the same on the command line.
    pub fn given(&self, key: &str, written: &Written) -> Result<Option<Given>, SettingsError> {
        let Some(node) = written.0.as_ref().filter(|node| !node.is_null()) else {
            return Ok(None);
        };
        let items = if node.text().is_some() {
            std::slice::from_ref(node)
        } else {
            node.items()
        };
        let texts: Option<Vec<_>> = items.iter().map(|item| item.spelling(&self.text)).collect();
        let advice =
            format!("{key} takes text, not a map; write it as you would on the command line");
        let texts = texts
            .filter(|_| !node.to_json().is_object())
            .ok_or_else(|| self.error(node.line as u64, &advice))?;
        Ok(Some(Given {
            origin: format!("{} line {}: {key}", self.path, node.line),
            text: texts.join(","),
        }))
    }

    pub fn get<T>(
        &self,
        key: &str,
        value: &Written,
        parse: Parser<T>,
    ) -> Result<Option<T>, SettingsError> {
        self.given(key, value)?
            .map(|given| given.parse(parse))
            .transpose()
    }
}

/// One item of a list in the file.
pub struct Entry<'a> {
    pub file: &'a Origin,
    pub line: u64,
    pub what: &'static str,
}

impl Entry<'_> {
    /// Left blank, a matcher would widen its entry to every pod.
    pub fn matcher<T: Default>(
        &self,
        key: &str,
        written: &Written,
        parse: Parser<T>,
    ) -> Result<T, SettingsError> {
        let given = self.file.given(key, written)?;
        if written.0.is_some()
            && given
                .as_ref()
                .is_none_or(|given| given.text.trim().is_empty())
        {
            let problem = format!(
                "the {}'s {key} has no value; give one, or remove the key to match everything",
                self.what
            );
            return Err(self.file.error(self.line, &problem));
        }
        given.map_or(Ok(T::default()), |given| given.parse(parse))
    }

    pub fn required<T>(
        &self,
        key: &str,
        written: &Written,
        parse: Parser<T>,
        example: &str,
    ) -> Result<T, SettingsError> {
        let problem = format!(
            "the {} has no {key}; add one, such as {key}: {example}",
            self.what
        );
        self.file
            .get(key, written, parse)?
            .ok_or_else(|| self.file.error(self.line, &problem))
    }
}

type Parser<T> = fn(&str) -> Parsed<T>;
