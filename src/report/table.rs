//! Tables for a terminal, and in Markdown.

use std::fmt::Display;

use comfy_table::{CellAlignment, Table, presets};

use crate::stats::Change;

/// A table without borders. The first `text_columns` are set left, and the figures after them right.
pub fn table(header: &[&str], text_columns: usize, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if index >= text_columns {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// The first and the last column are set left, and the figures between them right.
pub fn markdown_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let head = format!("| {} |\n|---|{}---|", header.join(" | "), "--:|".repeat(header.len().saturating_sub(2)));
    rows.into_iter().fold(head, |text, row| format!("{text}\n| {} |", row.join(" | ")))
}

/// A Markdown code span, inside which a file's or a server's words stay words.
pub fn code(text: &str) -> String {
    format!("`{}`", text.replace('`', "'").replace(char::is_control, " "))
}

/// The old and the new value, the change and its interval. A change between shares is in points.
pub fn change_cells(change: &Change, show: impl Fn(f64) -> String, is_of_shares: bool) -> [String; 4] {
    let signed = |change: f64| format!("{:+.1}{}", change * 100.0, if is_of_shares { " pt" } else { "%" });
    let interval = change.interval.map(|interval| format!("{} to {}", signed(interval.low), signed(interval.high)));
    [show(change.old), show(change.new), signed(change.change), figure(interval)]
}

/// A dash stands for what was not measured.
pub fn figure(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

pub fn percent(share: f64) -> String {
    // Adding zero drops the sign of a negative zero.
    format!("{:.1}%", (share * 1000.0).round() / 10.0 + 0.0)
}

/// Such as `1 round` or `2 rounds`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
