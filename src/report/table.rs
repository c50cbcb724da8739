//! Tables and colour. The colour is stripped on the way out, unless a terminal takes it.

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;

pub const BAD: Style = AnsiColor::Red.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const PLAIN: Style = Style::new();

pub fn paint(text: &str, style: Style) -> String {
    format!("{style}{text}{style:#}")
}

/// What `-o wide` and `--no-headers` ask for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Layout {
    pub wide: bool,
    pub bare: bool,
}

impl Layout {
    /// The last `extra` columns show only when it is wide.
    pub fn table<const N: usize>(
        self,
        header: [&str; N],
        extra: usize,
        rows: Vec<(Style, [String; N])>,
    ) -> String {
        let header = (!self.bare).then(|| (PLAIN.bold(), header.map(str::to_owned)));
        let rows: Vec<_> = header.into_iter().chain(rows).collect();
        let width = |column: usize| {
            rows.iter()
                .map(|(_, row)| row[column].chars().count())
                .max()
                .unwrap_or(0)
        };
        let widths: Vec<_> = (0..if self.wide { N } else { N - extra })
            .map(width)
            .collect();
        let line = |(style, row): &(Style, [String; N])| {
            let cells: Vec<_> = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{cell:width$}"))
                .collect();
            paint(cells.join("  ").trim_end(), *style) + "\n"
        };
        rows.iter().map(line).collect()
    }
}

/// For a cell. A dash if there is none.
pub fn time(time: Option<Timestamp>) -> String {
    time.map_or("-".to_owned(), |time| format!("{time:.0}"))
}
