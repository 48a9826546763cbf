//! Tables, charts and HTML.

mod axis;
mod chart;
mod digest;
mod explanation;
mod html;
mod page;
mod probe;
mod table;
mod trend;

pub use axis::Unit;
pub use chart::{Chart, Colour, Line, Mark, Point, Rule, XAxis};
pub use digest::Digest;
pub use explanation::explanation;
pub use html::document;
pub use page::{SCRIPT, charted, history_page, status_page};
pub use probe::{ProbeReport, ProbedServer, ProbedWorkload};
pub use table::{counted, figure, percent, table};
