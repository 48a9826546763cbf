//! Tables, charts and HTML.

mod axis;
mod chart;
mod digest;
mod episodes;
mod explanation;
mod gate;
mod html;
mod page;
mod period;
mod probe;
mod table;
mod trend;
mod worst;

pub use axis::Unit;
pub use chart::{Chart, Colour, Line, Mark, Point, Rule, XAxis};
pub use digest::Digest;
pub use explanation::explanation;
pub use gate::{gate_markdown, gate_text};
pub use html::document;
pub use page::{Narrowing, SCRIPT, charted, history_page, status_page};
pub use period::read_period;
pub use probe::{Cost, ProbeReport, ProbedServer, ProbedWorkload};
pub use table::{change_cells, code, counted, figure, markdown_table, percent, table};
