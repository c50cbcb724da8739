//! Reports on standard output, with kubectl's manners.

use std::io::{self, IsTerminal, Write};

use clap::ArgMatches;
use serde::Serialize;

use crate::{report::table::Layout, text::printable};

pub enum Conclusion {
    Fine,
    Findings,
}

impl Conclusion {
    pub fn findings_if(found: bool) -> Self {
        if found { Self::Findings } else { Self::Fine }
    }
}

/// A reader that has seen enough, as `head` has, is no error.
pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// In the format of `-o`.
pub fn report<T: Serialize>(
    arguments: &ArgMatches,
    value: impl FnOnce() -> T,
    text: impl FnOnce(Layout) -> String,
) -> anyhow::Result<()> {
    let bare = arguments.try_get_one::<bool>("no-headers").ok().flatten() == Some(&true);
    Ok(print(&match format(arguments) {
        "jsonl" => serde_json::to_string(&value())? + "\n",
        "json" | "sarif" => serde_json::to_string_pretty(&value())? + "\n",
        "yaml" | "policyreport" => serde_saphyr::to_string(&serde_json::to_value(value())?)?,
        format => text(Layout {
            wide: format == "wide",
            bare,
        }),
    })?)
}

pub fn format(arguments: &ArgMatches) -> &str {
    arguments
        .get_one::<String>("output")
        .map_or("table", String::as_str)
}

/// A word to the person, beside the report.
pub fn remark(text: &str) {
    drop(writeln!(io::stderr(), "{}", printable(text, 2_000)));
}

/// A line on standard error that rewrites itself, on a terminal only.
pub struct Progress {
    visible: bool,
    pods: usize,
}

impl Progress {
    pub fn new() -> Self {
        let progress = Self {
            visible: io::stderr().is_terminal(),
            pods: 0,
        };
        progress.show("Reading workloads...");
        progress
    }

    pub fn count_pod(&mut self) {
        self.pods += 1;
        if self.pods.is_multiple_of(250) {
            self.show(&format!("Reading pods... {}", self.pods));
        }
    }

    fn show(&self, text: &str) {
        if self.visible {
            drop(write!(io::stderr(), "\r\x1b[K{text}"));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.show("");
    }
}
