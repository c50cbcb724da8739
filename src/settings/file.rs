//! The YAML file of `--config`.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{Error, Spanned};

use super::catalog::File;
use super::given::{Origin, SettingsError};
use crate::text::{nearest, printable, quote};
use crate::user_file::Bounds;

const BOUNDS: Bounds = Bounds {
    mebibytes: 1,
    values: 100_000,
};

#[derive(Default)]
pub struct SettingsFile {
    pub origin: Origin,
    pub content: File,
    /// As it was written, for the evidence of `audit`.
    pub json: Value,
}

impl SettingsFile {
    pub fn read(path: &str) -> Result<Self, SettingsError> {
        let text = std::fs::File::open(path)
            .map_err(Into::into)
            .and_then(|file| BOUNDS.read_text(file));
        let path = printable(path, 300);
        Self::of(Origin {
            text: text.map_err(|error| SettingsError::File {
                path: path.clone(),
                error,
            })?,
            path,
        })
    }

    pub fn of(origin: Origin) -> Result<Self, SettingsError> {
        Ok(Self {
            json: parse(&origin)?,
            content: parse(&origin)?,
            origin,
        })
    }
}

fn parse<T: DeserializeOwned + Default>(origin: &Origin) -> Result<T, SettingsError> {
    let documents: Vec<Spanned<T>> =
        serde_saphyr::from_multiple_with_options(&origin.text, BOUNDS.options())
            .map_err(|error| explain(origin, &error))?;
    match documents.get(1) {
        Some(second) => Err(origin.error(
            second.referenced.line(),
            "the file has a second document; put all settings into one",
        )),
        None => Ok(documents
            .into_iter()
            .next()
            .map(|document| document.value)
            .unwrap_or_default()),
    }
}

fn is_opposite(written: &str, meant: &str) -> bool {
    written.to_lowercase().starts_with("min") && meant.starts_with("max")
}

/// serde names the cause, and this adds the fix.
fn explain(origin: &Origin, error: &Error) -> SettingsError {
    let line = error.location().map_or(1, |location| location.line());
    let problem = match error {
        Error::AliasError { error, .. } => return explain(origin, error),
        Error::SerdeUnknownField {
            field, expected, ..
        } => match nearest(field, expected).filter(|meant| !is_opposite(field, meant)) {
            Some(meant) => format!("unknown key {}; write {meant}", quote(field)),
            None => format!(
                "unknown key {}; the keys are {}",
                quote(field),
                expected.join(", ")
            ),
        },
        Error::DuplicateMappingKey { key, .. } => {
            format!(
                "{} is given twice; remove one",
                printable(key.as_deref().unwrap_or("a key"), 80)
            )
        }
        Error::Unexpected {
            expected: "sequence start",
            ..
        } => "this takes a list; start each item with a dash".into(),
        Error::Unexpected {
            expected: "mapping start",
            ..
        } => "expected lines such as KEY: VALUE".into(),
        Error::Message { msg, .. } => printable(msg, 200),
        _ => {
            return SettingsError::File {
                path: origin.path.clone(),
                error: BOUNDS.explain(&origin.text, error),
            };
        }
    };
    origin.error(line, &problem)
}
