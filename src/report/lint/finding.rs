//! What `lint` finds, and how it is printed.

use std::rc::Rc;

use crate::report::table::{BAD, DOUBTFUL, paint};
use crate::text::count;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone)]
pub struct Place {
    pub file: Rc<str>,
    pub line: usize,
}

#[derive(Debug)]
pub struct Finding {
    pub place: Place,
    pub severity: Severity,
    pub message: String,
}

pub fn errors(findings: &[Finding]) -> usize {
    findings.iter().filter(|finding| finding.severity == Severity::Error).count()
}

/// The summary needs the number of templates, which is not known if a file could not be read.
pub fn text(findings: &[Finding], templates: Option<usize>) -> String {
    let line = |Finding { place, severity, message }: &Finding| {
        let severity = if *severity == Severity::Error { paint("error", BAD) } else { paint("warning", DOUBTFUL) };
        format!("{}:{}: {severity}: {message}\n", place.file, place.line)
    };
    let (errors, warnings) = (count(errors(findings), "error"), count(findings.len() - errors(findings), "warning"));
    let summary = templates.map(|number| format!("{} checked: {errors}, {warnings}\n", count(number, "pod template")));
    findings.iter().map(line).chain(summary).collect()
}
