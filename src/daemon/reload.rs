//! Watches the configuration's files.

use std::path::PathBuf;

use chrono::Utc;
use tokio::task::spawn_blocking;

use crate::config::{Plan, Source};
use crate::model::ConfigStatus;
use crate::os::FileStamps;

pub struct Reloader {
    source: Source,
    files: Vec<PathBuf>,
    /// Of the files as they were last read, and as they were last seen.
    read: FileStamps,
    seen: FileStamps,
    pub status: ConfigStatus,
}

impl Reloader {
    pub fn new(source: Source, plan: &Plan) -> Self {
        let stamps = FileStamps::of(&plan.files);
        Self {
            source,
            files: plan.files.clone(),
            read: stamps.clone(),
            seen: stamps,
            status: ConfigStatus { loaded: Utc::now(), error: None },
        }
    }

    /// Whether the files have changed, and then stayed the same from one look to the next, so that none is half written.
    pub fn has_settled_on_a_change(&mut self) -> bool {
        let now = FileStamps::of(&self.files);
        let settled = now == self.seen && now != self.read;
        self.seen = now;
        settled
    }

    pub async fn load(&mut self) -> Result<Plan, String> {
        self.read = FileStamps::of(&self.files);
        let source = self.source.clone();
        let loaded = spawn_blocking(move || source.plan_and_files()).await;
        let (plan, files) = loaded.map_err(|error| error.to_string())?;
        // The files of a refused plan are watched too: mending one of them is a change.
        if files != self.files {
            self.read = FileStamps::of(&files);
            self.files = files;
        }
        self.status.error = plan.as_ref().err().map(ToString::to_string);
        if plan.is_ok() {
            self.status.loaded = Utc::now();
        }
        plan.map_err(|error| error.to_string())
    }
}
