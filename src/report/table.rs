//! Tables and colour. The colour is stripped on the way out, unless a terminal takes it.

use anstyle::{AnsiColor, Style};

pub const BAD: Style = AnsiColor::Red.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const PLAIN: Style = Style::new();

pub fn paint(text: &str, style: Style) -> String {
    format!("{style}{text}{style:#}")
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
