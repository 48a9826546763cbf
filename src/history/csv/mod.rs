//! Rounds as CSV: written plainly, and read as people and spreadsheets save them.

mod cells;
mod header;
mod lookalikes;
mod reader;
mod row;
#[cfg(test)]
mod tests;
mod times;
mod writer;

pub use reader::Reader;
pub use times::Times;
pub use writer::write;
