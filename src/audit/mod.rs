//! A team's schemas and tools on its servers: what is enforced, what it costs, and what to change.

mod cost;
mod enforcement;
mod inputs;
mod page;
mod text;
mod words;

use serde::Serialize;

pub use self::cost::{Priced, price};
pub use self::enforcement::{Enforcement, test_enforcement};
pub use self::inputs::{Subject, read_subjects};

#[derive(Serialize)]
pub struct Audit {
    pub servers: Vec<AuditedServer>,
    pub schemas: Vec<AuditedSchema>,
    pub notes: Vec<String>,
    /// The user stopped it before its end.
    pub interrupted: bool,
}

#[derive(Default, Serialize)]
pub struct AuditedServer {
    pub url: String,
    /// Such as `vllm 0.35.0`.
    pub server: Option<String>,
    pub model: Option<String>,
    /// Why nothing could be tested on it.
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct AuditedSchema {
    pub name: String,
    pub file: String,
    /// In the order of [`Audit::servers`].
    pub servers: Vec<Outcome>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub url: String,
    #[serde(flatten)]
    pub enforcement: Enforcement,
    pub cost: Option<Priced>,
}

impl Audit {
    /// With nothing tested.
    pub fn new(subjects: &[Subject], urls: &[String]) -> Self {
        let schema = |subject: &Subject| {
            let enforcement = Enforcement::untested(subject.generation(), "the audit did not come to it");
            let outcome = |url: &String| Outcome { url: url.clone(), enforcement: enforcement.clone(), cost: None };
            AuditedSchema {
                name: subject.name.clone(),
                file: subject.file.clone(),
                servers: urls.iter().map(outcome).collect(),
            }
        };
        let server = |url: &String| AuditedServer { url: url.clone(), ..AuditedServer::default() };
        Self {
            servers: urls.iter().map(server).collect(),
            schemas: subjects.iter().map(schema).collect(),
            notes: Vec::new(),
            interrupted: false,
        }
    }

    fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.schemas.iter().flat_map(|schema| &schema.servers)
    }

    /// It ran to its end, every server answered, and no schema is partly enforced, ignored or refused.
    pub fn is_fine(&self) -> bool {
        let has_run = !self.interrupted && self.servers.iter().all(|server| server.error.is_none());
        has_run && self.outcomes().all(|of| !of.enforcement.verdict.is_fault() && !of.enforcement.failed)
    }
}
