//! Durations as Go reads them, plus days, weeks and spelled-out units.

use std::time::Duration;

/// Go's limit, about 292 years.
const MAX_NANOS: u128 = i64::MAX as u128;
const MAX_TEXT_BYTES: usize = 256;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DurationError {
    #[error("is empty; write a duration such as 29d or 720h")]
    Empty,
    #[error("has a number without a unit; write for example {0}d, {0}h or {0}s")]
    NoUnit(String),
    #[error("could mean minutes or months; write {0}m for minutes, or days such as 30d")]
    MinutesOrMonths(String),
    #[error("uses months or years, which have no fixed length; write days, such as 30d or 365d")]
    NoFixedLength,
    #[error("is negative; write a duration above zero, such as 29d")]
    Negative,
    #[error("is zero; write a duration above zero, such as 29d")]
    Zero,
    #[error("is longer than 292 years; write a shorter duration, such as 29d")]
    TooLong,
    #[error("is no duration; write one such as 29d, or remove it to set no limit")]
    Unlimited,
    #[error("is no duration; write {0}")]
    Respell(String),
    #[error("is no duration; write one such as 29d, 720h or 2h45m")]
    Malformed,
}

pub fn parse_positive(text: &str) -> Result<Duration, DurationError> {
    Some(parse(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or(DurationError::Zero)
}

pub fn parse(text: &str) -> Result<Duration, DurationError> {
    let text = text.trim();
    match parse_signed(text) {
        Err(error @ (DurationError::Malformed | DurationError::NoUnit(_))) => {
            Err(advise(text).unwrap_or(error))
        }
        result => result,
    }
}

fn parse_signed(text: &str) -> Result<Duration, DurationError> {
    if text.is_empty() {
        return Err(DurationError::Empty);
    }
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    if rest.is_empty() || rest.len() > MAX_TEXT_BYTES {
        return Err(DurationError::Malformed);
    }
    let mut nanos = 0u128;
    while !rest.is_empty() {
        let (number, tail) = split_while(rest, |c| c.is_ascii_digit() || c == '.');
        let (unit, tail) = split_while(tail.trim_start(), char::is_alphabetic);
        nanos = nanos.saturating_add(part_nanos(number, unit)?);
        rest = tail.trim_start();
    }
    if text.starts_with('-') && nanos > 0 {
        return Err(DurationError::Negative);
    }
    if nanos > MAX_NANOS {
        return Err(DurationError::TooLong);
    }
    Ok(Duration::from_nanos_u128(nanos))
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

fn part_nanos(number: &str, unit: &str) -> Result<u128, DurationError> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.len() + fraction.len() == 0 || fraction.contains('.') {
        return Err(DurationError::Malformed);
    }
    let unit = unit_nanos(number, unit)?;
    let value = |digits: &str| {
        digits.bytes().fold(0u128, |sum, digit| {
            sum.saturating_mul(10)
                .saturating_add(u128::from(digit - b'0'))
        })
    };
    let fraction = &fraction[..fraction.len().min(18)];
    let denominator: u128 = fraction.bytes().map(|_| 10).product();
    let whole_nanos = value(whole).saturating_mul(unit);
    Ok(whole_nanos.saturating_add(value(fraction) * unit / denominator))
}

/// humantime is asked only for the length of one unit: on whole values it can panic, and it misreads `1 2h`.
fn unit_nanos(number: &str, unit: &str) -> Result<u128, DurationError> {
    match unit {
        "" => Err(DurationError::NoUnit(number.to_owned())),
        "M" => Err(DurationError::MinutesOrMonths(number.to_owned())),
        "mo" => Err(DurationError::NoFixedLength),
        _ => match humantime::parse_duration(&format!(
            "1{}",
            unit.to_lowercase().replace(['µ', 'μ'], "u")
        )) {
            Ok(length) if length <= Duration::from_hours(7 * 24) => Ok(length.as_nanos()),
            Ok(_) => Err(DurationError::NoFixedLength),
            Err(_) => Err(DurationError::Malformed),
        },
    }
}

/// Recognizes what people write instead of a duration, to show them their own value spelled right.
fn advise(text: &str) -> Option<DurationError> {
    let lower = text.to_lowercase();
    if [
        "never",
        "forever",
        "infinite",
        "none",
        "unlimited",
        "off",
        "false",
    ]
    .contains(&lower.as_str())
    {
        return Some(DurationError::Unlimited);
    }
    // In ISO 8601 an M before the T is months.
    let iso = lower
        .strip_prefix('p')
        .filter(|rest| !rest.split('t').next().unwrap_or("").contains('m'));
    let guess = match iso {
        Some(rest) => rest.replace('t', ""),
        None => text
            .trim_matches(['"', '\''])
            .replace(", ", " ")
            .replace(',', "."),
    };
    parse_signed(&guess)
        .is_ok()
        .then(|| DurationError::Respell(crate::text::printable(&guess, 40)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_case_reads_as_listed() {
        let cases: Vec<_> = include_str!("../../tests/data/durations.tsv")
            .lines()
            .skip(1)
            .collect();
        assert_eq!(cases.len(), 48);
        for case in cases {
            let columns: Vec<_> = case.split('\t').collect();
            let value: String = serde_json::from_str(columns[0]).unwrap();
            assert_eq!(
                parse_positive(&value).ok().map(|d| d.as_nanos()),
                columns[1].parse().ok(),
                "{case}"
            );
        }
    }

    #[test]
    fn errors_show_a_correct_spelling() {
        for (value, advice) in [
            ("30", "30d"),
            ("30M", "30m for minutes"),
            ("1,5h", "write 1.5h"),
            ("P30D", "write 30d"),
            ("PT90M", "write 90m"),
            ("P1M", "such as 29d"),
            ("1 month", "write days"),
            ("'29d'", "write 29d"),
            ("never", "remove it"),
        ] {
            let message = parse_positive(value).unwrap_err().to_string();
            assert!(message.contains(advice), "{value}: {message}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_gives_an_error_or_a_duration_in_range(text in "[-+]?([0-9.]{0,45} ?[dhmsMwyµP,]{0,2}){0,4}|\\PC*") {
            proptest::prop_assert!(parse(&text).map_or(true, |duration| duration.as_nanos() <= MAX_NANOS));
        }
    }
}
