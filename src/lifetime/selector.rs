//! Label selectors in kubectl's syntax.

use std::collections::BTreeSet;

use kube::core::{Expression, Selector};

use crate::text::{is_object_name, quote};

#[derive(Debug, thiserror::Error)]
#[error("is no label selector at {}; write for example app=web,tier!=db or env in (prod,stage)", quote(.0))]
pub struct SelectorError(String);

pub fn parse(text: &str) -> Result<Selector, SelectorError> {
    if text.trim().is_empty() {
        return Ok(Selector::default());
    }
    let mut in_set = false;
    let ends_requirement = |character| {
        in_set = (in_set || character == '(') && character != ')';
        character == ',' && !in_set
    };
    text.split(ends_requirement)
        .map(|part| requirement(part.trim()).ok_or_else(|| SelectorError(part.to_owned())))
        .collect()
}

fn requirement(text: &str) -> Option<Expression> {
    if let Some((head, set)) = text.split_once('(') {
        let values = set
            .strip_suffix(')')?
            .split(',')
            .map(value)
            .collect::<Option<BTreeSet<_>>>()?;
        return match head.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "in"] => Some(Expression::In(key(name)?, values)),
            [name, "notin"] => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    if let Some((name, wanted)) = text.split_once("!=") {
        return Some(Expression::NotEqual(key(name)?, value(wanted)?));
    }
    if let Some((name, wanted)) = text.split_once("==").or_else(|| text.split_once('=')) {
        return Some(Expression::Equal(key(name)?, value(wanted)?));
    }
    match text.strip_prefix('!') {
        Some(name) => Some(Expression::DoesNotExist(key(name)?)),
        None => Some(Expression::Exists(key(text)?)),
    }
}

fn key(text: &str) -> Option<String> {
    let text = text.trim();
    let (prefix_is_valid, name) = text
        .split_once('/')
        .map_or((true, text), |(p, name)| (is_object_name(p), name));
    (prefix_is_valid && is_word(name)).then(|| text.to_owned())
}

fn value(text: &str) -> Option<String> {
    let text = text.trim();
    (text.is_empty() || is_word(text)).then(|| text.to_owned())
}

fn is_word(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_operator() {
        let selector = parse("a=1, b == 2,c!=3,example.com/d,!e,f in (x, y),g notin (z)").unwrap();
        assert_eq!(
            selector.to_string(),
            "a=1,b=2,c!=3,example.com/d,!e,f in (x,y),g notin (z)"
        );
    }

    #[test]
    fn refuses_what_the_api_server_would() {
        for text in [
            "app: web",
            "a=1,",
            "=x",
            "a in x",
            "a in (x",
            "a=b&watch=1",
            "a b",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
