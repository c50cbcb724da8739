//! One finding of `doctor`.

use serde::Serialize;

use super::table::{BAD, DOUBTFUL, GOOD, paint};
use crate::text::printable;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warn,
    Fail,
}

#[derive(Serialize)]
pub struct Check {
    pub check: &'static str,
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
}

impl Check {
    pub fn ok(check: &'static str, detail: String) -> Self {
        Self {
            check,
            status: Status::Ok,
            detail,
            fix: None,
        }
    }

    pub fn warn(check: &'static str, detail: String, fix: String) -> Self {
        Self {
            check,
            status: Status::Warn,
            detail,
            fix: Some(fix),
        }
    }

    pub fn fail(check: &'static str, detail: String, fix: String) -> Self {
        Self {
            check,
            status: Status::Fail,
            detail,
            fix: Some(fix),
        }
    }
}

pub fn line(
    Check {
        check,
        status,
        detail,
        fix,
    }: &Check,
) -> String {
    let status = match status {
        Status::Ok => paint("ok  ", GOOD),
        Status::Warn => paint("warn", DOUBTFUL),
        Status::Fail => paint("FAIL", BAD),
    };
    let fix = fix
        .as_ref()
        .map(|fix| format!(". Fix: {fix}"))
        .unwrap_or_default();
    format!(
        "{status}  {check:<10}  {}\n",
        printable(&format!("{detail}{fix}"), 2_000)
    )
}
