//! Tables for a terminal.

use std::fmt::Display;

use comfy_table::{CellAlignment, Table, presets};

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
