//! The `owners` of the file.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::given::{Origin, SettingsError, Written};
use super::values::{self, Parsed};
use crate::owners::{Kind, Operator, Trigger, UNKNOWN};
use crate::text::is_object_name;

const PRESETS: &str = include_str!("../../deploy/chart/files/presets.yaml");

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct OwnerEntry {
    preset: Written,
    api_version: Written,
    kind: Written,
    resource: Written,
    path: Written,
    value: Written,
    strategy: Written,
}

pub fn read(
    file: &Origin,
    entries: &[Spanned<OwnerEntry>],
) -> Result<Vec<Operator>, SettingsError> {
    let mut operators: Vec<Operator> = Vec::new();
    for entry in entries {
        let OwnerEntry {
            api_version,
            kind,
            resource,
            path,
            value,
            strategy,
            ..
        } = &entry.value;
        let error = |problem: &str| file.error(entry.referenced.line(), problem);
        let rows = match file.get("preset", &entry.value.preset, preset)? {
            Some(_)
                if [api_version, kind, resource, path, value, strategy]
                    .iter()
                    .any(|key| key.0.is_some()) =>
            {
                return Err(error(
                    "a preset takes no other key; remove them, or write the whole row without preset",
                ));
            }
            Some(rows) => rows,
            None => vec![row(file, entry)?],
        };
        for row in rows {
            if operators.iter().any(|earlier| {
                (&earlier.api_version, &earlier.kind) == (&row.api_version, &row.kind)
            }) {
                return Err(error(&format!("owners has {} twice; remove one", row.kind)));
            }
            operators.push(row);
        }
    }
    Ok(operators)
}

fn preset(name: &str) -> Parsed<Vec<Operator>> {
    let presets: BTreeMap<String, Vec<Spanned<OwnerEntry>>> =
        serde_saphyr::from_str(PRESETS).expect("a test reads them");
    let names: Vec<_> = presets.keys().map(String::as_str).collect();
    let rows = presets
        .get(name)
        .ok_or(format!("is no preset; write one of {}", names.join(", ")))?;
    read(
        &Origin {
            path: "the presets".to_owned(),
            text: PRESETS.to_owned(),
        },
        rows,
    )
    .map_err(|error| error.to_string())
}

fn row(
    file: &Origin,
    Spanned {
        value: entry,
        referenced,
        ..
    }: &Spanned<OwnerEntry>,
) -> Result<Operator, SettingsError> {
    let error = |problem: &str| file.error(referenced.line(), problem);
    let lacks = |example: &str| {
        error(&format!(
            "the owner needs a key such as {example}, or else a preset"
        ))
    };
    let api_version = file.get("apiVersion", &entry.api_version, api_version)?;
    let api_version = api_version.ok_or_else(|| lacks("apiVersion: example.com/v1"))?;
    let kind = file
        .get("kind", &entry.kind, kind)?
        .ok_or_else(|| lacks("kind: Database"))?;
    if Kind::of(&api_version, &kind) != UNKNOWN {
        return Err(error(&format!(
            "{kind} is one of Kubernetes' own kinds; name the operator's resource instead"
        )));
    }
    let (plural, value) = (
        file.get("resource", &entry.resource, plural)?,
        file.get("value", &entry.value, value)?,
    );
    let trigger = match (
        file.get("path", &entry.path, pointer)?,
        file.get("strategy", &entry.strategy, strategy)?,
    ) {
        (Some(path), None) => {
            let plural = plural.ok_or_else(|| lacks("resource: databases"))?;
            Some(Arc::new(Trigger {
                api_version: api_version.clone(),
                plural,
                path,
                value,
            }))
        }
        (None, Some(())) if value.is_none() => None,
        _ => {
            return Err(error(
                "the owner takes either a path, with or without a value, or strategy: restart",
            ));
        }
    };
    Ok(Operator {
        api_version,
        kind,
        trigger,
    })
}

fn api_version(text: &str) -> Parsed<String> {
    let fits = text
        .split_once('/')
        .is_some_and(|(group, version)| is_object_name(group) && is_object_name(version));
    values::checked(
        text,
        fits,
        "is no group and version; write one such as example.com/v1",
    )
}

fn kind(text: &str) -> Parsed<String> {
    let fits = text.starts_with(|c: char| c.is_ascii_uppercase())
        && text.chars().all(|c| c.is_ascii_alphanumeric());
    values::checked(text, fits, "is no kind; write one such as Database")
}

fn plural(text: &str) -> Parsed<String> {
    let fits = is_object_name(text) && !text.contains('.');
    values::checked(
        text,
        fits,
        "is no resource; write the plural in lower case, such as databases",
    )
}

/// A dot is the likeliest sign of a key whose slash was not escaped.
fn pointer(text: &str) -> Parsed<String> {
    let keys: Vec<_> = text.split('/').collect();
    let fits = matches!(
        keys[..],
        ["", "metadata", "annotations" | "labels", _] | ["", "spec", _, ..]
    ) && keys[1..]
        .iter()
        .all(|key| !key.is_empty() && key.parse::<u32>().is_err())
        && keys[..keys.len() - 1].iter().all(|key| !key.contains('.'));
    let advice = "is no JSON pointer to an annotation, a label or a field of spec outside any list; \
        write one such as /metadata/annotations/example.com~1restart, with ~1 for a slash in a key";
    values::checked(text, fits, advice)
}

fn value(text: &str) -> Parsed<String> {
    values::checked(
        text,
        (1..=63).contains(&text.len()),
        "is empty or too long; write 1 to 63 characters",
    )
}

fn strategy(text: &str) -> Parsed<()> {
    (text == "restart")
        .then_some(())
        .ok_or("is no strategy for an owner; write restart".to_owned())
}
