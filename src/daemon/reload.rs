//! Watches the configuration's files, in a task of its own, since reading them may hang.

use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::systemd;
use crate::config::{Plan, Source};
use crate::control::Answer;
use crate::os::bounded::{FILE_PATIENCE, bounded, reading};
use crate::os::{FileStamps, is_out_of_descriptors};

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(25);

/// Whoever waits to hear how a reload went.
pub type Caller = Option<oneshot::Sender<Answer>>;

pub struct Reloader {
    source: Source,
    files: Vec<PathBuf>,
    /// Of the files as they were last read, and as they were last seen.
    read: Option<FileStamps>,
    seen: Option<FileStamps>,
}

impl Reloader {
    pub fn new(source: Source, plan: &Plan) -> Self {
        let stamps = Some(FileStamps::of(&plan.files));
        Self { source, files: plan.files.clone(), read: stamps.clone(), seen: stamps }
    }

    /// Loads the plan when it is asked to, and when the files change.
    pub async fn run(
        mut self,
        mut requests: mpsc::UnboundedReceiver<Caller>,
        loaded: mpsc::UnboundedSender<(Result<Plan, String>, Caller)>,
    ) {
        loop {
            let caller = match tokio::time::timeout(LOOK_INTERVAL, requests.recv()).await {
                Ok(Some(caller)) => caller,
                Ok(None) => return,
                Err(_) if self.has_settled_on_a_change().await => None,
                Err(_) => continue,
            };
            systemd::reloading();
            let _ = loaded.send((self.load().await, caller));
        }
    }

    async fn stamps(&self) -> Option<FileStamps> {
        let files = self.files.clone();
        bounded("the configuration".into(), FILE_PATIENCE, move || FileStamps::of(&files)).await.ok()
    }

    /// Whether the files have changed, and then stayed the same from one look to the next, so that none is half written.
    async fn has_settled_on_a_change(&mut self) -> bool {
        let now = self.stamps().await;
        let settled = now == self.seen && now != self.read && !is_out_of_descriptors();
        self.seen = now;
        settled
    }

    async fn load(&mut self) -> Result<Plan, String> {
        self.read = self.stamps().await;
        let source = self.source.clone();
        let loaded = reading(self.files.clone(), PATIENCE, move || source.plan_and_files()).await;
        let (plan, files) = loaded.map_err(|hung| hung.to_string())?;
        // The files of a refused plan are watched too: fixing one of them is a change.
        if files != self.files {
            self.files = files;
            self.read = self.stamps().await;
        }
        // That says nothing of the files, so they are read again.
        if plan.is_err() && is_out_of_descriptors() {
            self.read = None;
        }
        plan.map_err(|error| error.to_string())
    }
}
