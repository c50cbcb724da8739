//! Reports on standard output, with kubectl's manners.

use std::io::{self, IsTerminal, Write};

use clap::{
    ArgMatches,
    builder::styling::{AnsiColor, Style},
};

pub const BAD: Style = AnsiColor::Red.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const PLAIN: Style = Style::new();

/// A reader that has seen enough, as `head` has, is no error.
pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

pub fn wants_json(arguments: &ArgMatches) -> bool {
    arguments.get_one::<String>("output").is_some_and(|format| format == "json")
}

pub fn paint(text: &str, style: Style) -> String {
    static COLOURED: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
    });
    if *COLOURED { format!("{style}{text}{style:#}") } else { text.to_owned() }
}

pub fn table<const N: usize>(header: [&str; N], rows: Vec<(Style, [String; N])>) -> String {
    let rows: Vec<_> = std::iter::once((PLAIN.bold(), header.map(str::to_owned))).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|(_, row)| row[column].chars().count()).max().unwrap_or(0));
    let line = |(style, row): &(Style, [String; N])| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        paint(cells.join("  ").trim_end(), *style) + "\n"
    };
    rows.iter().map(line).collect()
}

/// A line on standard error that rewrites itself, on a terminal only.
pub struct Progress {
    visible: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self { visible: io::stderr().is_terminal() }
    }

    pub fn show(&self, text: &str) {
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
