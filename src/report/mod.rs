//! Tables, charts and HTML.

mod table;

pub use table::{figure, percent, table};
