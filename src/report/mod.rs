//! Tables, charts and HTML.

mod axis;
mod chart;
mod digest;
mod html;
mod page;
mod table;
mod trend;

pub use axis::Unit;
pub use chart::{Chart, Colour, Line, Mark, Point, Rule, XAxis};
pub use digest::Digest;
pub use html::document;
pub use page::{SCRIPT, charted, history_page, status_page};
pub use table::{counted, figure, percent, table};

mod explanation;
mod probe;

pub use explanation::explanation;
pub use probe::{ProbeReport, ProbedServer, ProbedWorkload};
