//! The `policies` of the file.

use jiff::{
    civil::{Time, Weekday},
    tz::TimeZone,
};

use super::{
    SettingsError,
    file::Section,
    values::{self, Parsed},
};
use crate::{
    lifetime::{Policy, window::Window},
    text::quote,
};

const POLICY_KEYS: [&str; 10] = [
    "name",
    "namespaces",
    "namespaceSelector",
    "selector",
    "lifetime",
    "maxLifetime",
    "leadTime",
    "jitter",
    "forceAfter",
    "windows",
];
const WINDOW_KEYS: [&str; 4] = ["days", "start", "end", "timeZone"];

pub fn read(file: &Section) -> Result<Vec<Policy>, SettingsError> {
    let mut policies: Vec<Policy> = Vec::new();
    for section in file.sections("policies", &POLICY_KEYS)? {
        let policy = policy(&section)?;
        if policies.iter().any(|earlier| earlier.name == policy.name) {
            return Err(section.error(&format!("two policies are named {}; rename one", quote(&policy.name))));
        }
        policies.push(policy);
    }
    Ok(policies)
}

fn policy(section: &Section) -> Result<Policy, SettingsError> {
    // Left blank, one of these would widen the policy to every pod.
    if let Some(key) = POLICY_KEYS[1..4].iter().find(|key| {
        section
            .node
            .get(key)
            .is_some_and(|node| node.is_null() || node.text().is_some_and(|text| text.trim().is_empty()))
    }) {
        return Err(
            section.error(&format!("the policy's {key} has no value; give one, or remove the key to match everything"))
        );
    }
    Ok(Policy {
        name: section
            .get("name", values::text)?
            .ok_or_else(|| section.error("the policy has no name; add one, such as name: mtls"))?,
        namespaces: section.get("namespaces", values::covered_namespaces)?.unwrap_or_default(),
        namespace_selector: section.get("namespaceSelector", values::label_selector)?.unwrap_or_default(),
        selector: section.get("selector", values::label_selector)?.unwrap_or_default(),
        lifetime: section.get("lifetime", values::positive_span)?,
        max_lifetime: section.get("maxLifetime", values::positive_span)?,
        lead_time: section.get("leadTime", values::span)?,
        jitter: section.get("jitter", values::span)?,
        force_after: section.get("forceAfter", values::positive_span)?,
        windows: section.sections("windows", &WINDOW_KEYS)?.iter().map(window).collect::<Result<_, _>>()?,
    })
}

fn window(section: &Section) -> Result<Window, SettingsError> {
    let time = |key| {
        section
            .get(key, time_of_day)?
            .ok_or_else(|| section.error(&format!("the window has no {key}; add one, such as {key}: \"02:00\"")))
    };
    Ok(Window {
        days: section.get("days", days)?.unwrap_or_else(|| week().collect()),
        start: time("start")?,
        end: time("end")?,
        zone: section.get("timeZone", zone)?.unwrap_or(TimeZone::UTC),
    })
}

fn week() -> impl Iterator<Item = Weekday> {
    Weekday::Monday.cycle_forward().take(7)
}

fn days(text: &str) -> Parsed<Vec<Weekday>> {
    let day = |name: &str| {
        week().find(|day| name.len() >= 3 && format!("{day:?}").to_lowercase().starts_with(&name.to_lowercase()))
    };
    let days: Option<Vec<_>> = values::list(text).map(day).collect();
    days.filter(|days| !days.is_empty()).ok_or("is no list of days; write one such as [Mon, Tue]".to_owned())
}

fn time_of_day(text: &str) -> Parsed<Time> {
    let text = if text == "24:00" { "00:00" } else { text };
    let time = Time::strptime("%H:%M", text).or_else(|_| Time::strptime("%H:%M:%S", text));
    time.map_err(|_| "is no time of day; write one such as \"02:00\"".to_owned())
}

fn zone(text: &str) -> Parsed<TimeZone> {
    TimeZone::get(text).map_err(|_| "is no time zone; write an IANA name such as Europe/Berlin or UTC".to_owned())
}
