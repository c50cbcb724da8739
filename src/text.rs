//! Handling of text that came from outside.

use std::hash::Hasher;

/// A value in quotes, cut short and escaped, so that it cannot pose as part of the message around it.
pub fn quote(value: &str) -> String {
    format!("{:?}", clip(value, 80))
}

/// One line without control characters, of at most `max_bytes`.
pub fn printable(text: &str, max_bytes: usize) -> String {
    let mut line = String::new();
    for character in clip(text, max_bytes).chars() {
        match character {
            '"' | '\'' | '\\' => line.push(character),
            _ => line.extend(character.escape_debug()),
        }
    }
    clip(&line, max_bytes)
}

fn clip(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    format!(
        "{}...",
        &text[..text.floor_char_boundary(max_bytes.saturating_sub(3))]
    )
}

/// A hash that is the same in every process and release: jitter, Event names and the ledger depend on that.
pub fn fingerprint(parts: &[&str]) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    for part in parts {
        hasher.write(part.as_bytes());
        hasher.write_u8(0);
    }
    hasher.finish()
}

/// The candidate that `word` is probably a misspelling of.
pub fn nearest<T: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    let letters = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let word = letters(&clip(word, 80));
    candidates
        .into_iter()
        .map(|candidate| (letters(candidate.as_ref()), candidate))
        .filter(|(spelling, _)| spelling.len().abs_diff(word.len()) <= 2)
        .map(|(spelling, candidate)| (strsim::osa_distance(&word, &spelling), candidate))
        .filter(|(distance, _)| *distance <= 2)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// Whether this can be the name of a workload or Lease. Such a name is safe in a URL.
pub fn is_object_name(name: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 253
        && name.starts_with(alphanumeric)
        && name.ends_with(alphanumeric)
        && name
            .chars()
            .all(|c| alphanumeric(c) || c == '-' || c == '.')
}

pub fn is_namespace_name(name: &str) -> bool {
    is_object_name(name) && name.len() <= 63 && !name.contains('.')
}

/// Whether any of these names or globs, such as `team-*`, stands for `name`.
pub fn is_named(patterns: &[String], name: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| fast_glob::glob_match(pattern, name))
}

pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n'])
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

/// `1 pod`, `2 pods`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_cannot_forge_a_line_or_steer_a_terminal() {
        assert_eq!(
            quote("a\n\u{1b}[2J\u{202e}\""),
            r#""a\n\u{1b}[2J\u{202e}\"""#
        );
        assert_eq!(
            printable("pod \"a\"\r\nlevel=INFO", 100),
            r#"pod "a"\r\nlevel=INFO"#
        );
        assert!(printable(&"é\u{1}".repeat(2000), 1000).len() <= 1000);
    }

    #[test]
    fn fingerprints_are_fixed_for_good() {
        assert_eq!(fingerprint(&["shop", "web"]), 0x3b58_35df_07b2_2b29);
        assert_ne!(fingerprint(&["sho", "pweb"]), fingerprint(&["shop", "web"]));
    }

    #[test]
    fn a_name_that_would_change_a_url_is_no_name() {
        for name in ["", "..", "a/b", "a?watch=1", "a b", "a%2f", "A"] {
            assert!(!is_object_name(name), "{name}");
        }
        assert!(is_object_name("web.v2-7d9"));
    }
}
