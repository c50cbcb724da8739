//! The `policies` of the file.

use jiff::civil::{Time, Weekday};
use jiff::tz::TimeZone;

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::given::{Origin, SettingsError, Written};
use super::values::{self, Parsed};
use crate::lifetime::{CertificateSource, Policy, window::Window};
use crate::text::quote;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PolicyEntry {
    name: Written,
    namespaces: Written,
    namespace_selector: Written,
    selector: Written,
    lifetime: Written,
    max_lifetime: Written,
    lead_time: Written,
    jitter: Written,
    force_after: Written,
    certificate: Written,
    windows: Option<Vec<Spanned<WindowEntry>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct WindowEntry {
    days: Written,
    start: Written,
    end: Written,
    time_zone: Written,
}

pub fn read(file: &Origin, entries: &[Spanned<PolicyEntry>]) -> Result<Vec<Policy>, SettingsError> {
    let mut policies: Vec<Policy> = Vec::new();
    for Spanned { value, referenced, .. } in entries {
        let policy = policy(file, value, referenced.line())?;
        if policies.iter().any(|earlier| earlier.name == policy.name) {
            let problem = format!("two policies are named {}; rename one", quote(&policy.name));
            return Err(file.error(referenced.line(), &problem));
        }
        policies.push(policy);
    }
    Ok(policies)
}

fn policy(file: &Origin, entry: &PolicyEntry, line: u64) -> Result<Policy, SettingsError> {
    // Left blank, a matcher would widen the policy to every pod.
    let matcher = |key: &str, written: &Written| match file.given(key, written)? {
        given if written.0.is_some() && given.as_ref().is_none_or(|given| given.text.trim().is_empty()) => Err(file
            .error(line, &format!("the policy's {key} has no value; give one, or remove the key to match everything"))),
        given => Ok(given),
    };
    let selector = |key, written| matcher(key, written)?.map(|given| given.parse(values::label_selector)).transpose();
    let namespaces = matcher("namespaces", &entry.namespaces)?.map(|given| given.parse(values::covered_namespaces));
    let unnamed = || file.error(line, "the policy has no name; add one, such as name: mtls");
    Ok(Policy {
        name: file.get("name", &entry.name, values::text)?.ok_or_else(unnamed)?,
        namespaces: namespaces.transpose()?.unwrap_or_default(),
        namespace_selector: selector("namespaceSelector", &entry.namespace_selector)?.unwrap_or_default(),
        selector: selector("selector", &entry.selector)?.unwrap_or_default(),
        lifetime: file.get("lifetime", &entry.lifetime, values::positive_span)?,
        max_lifetime: file.get("maxLifetime", &entry.max_lifetime, values::positive_span)?,
        lead_time: file.get("leadTime", &entry.lead_time, values::span)?,
        jitter: file.get("jitter", &entry.jitter, values::span)?,
        force_after: file.get("forceAfter", &entry.force_after, values::positive_span)?,
        certificate: file.get("certificate", &entry.certificate, CertificateSource::parse)?,
        windows: entry.windows.iter().flatten().map(|entry| window(file, entry)).collect::<Result<_, _>>()?,
    })
}

fn window(file: &Origin, Spanned { value, referenced, .. }: &Spanned<WindowEntry>) -> Result<Window, SettingsError> {
    let time = |key, written| {
        let problem = format!("the window has no {key}; add one, such as {key}: \"02:00\"");
        file.get(key, written, time_of_day)?.ok_or_else(|| file.error(referenced.line(), &problem))
    };
    Ok(Window {
        days: file.get("days", &value.days, days)?.unwrap_or_else(|| week().collect()),
        start: time("start", &value.start)?,
        end: time("end", &value.end)?,
        zone: file.get("timeZone", &value.time_zone, zone)?.unwrap_or(TimeZone::UTC),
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
