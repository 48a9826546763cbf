//! Work that may hang, such as reading a file on a dead mount or asking a silent resolver.
//!
//! A thread that hangs cannot be ended, so it is left behind, and no other is started for the same resource.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use super::FileStamps;

/// The longest wait for a small file.
pub const FILE_PATIENCE: Duration = Duration::from_secs(5);

/// Tokio gives work to its idle threads in turn. With its usual ten seconds, all that a peak has started would stay.
pub const IDLE_THREAD: Duration = Duration::from_millis(10);

/// Only its threads for blocking work are used. They are kept apart, so that those which hang starve nothing else.
static THREADS: LazyLock<Option<Runtime>> = LazyLock::new(|| {
    Builder::new_current_thread().max_blocking_threads(1 << 15).thread_keep_alive(IDLE_THREAD).build().ok()
});
static IN_USE: LazyLock<Mutex<HashMap<String, Weak<Resource>>>> = LazyLock::new(Mutex::default);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{what} did not answer within {} s", patience.as_secs())]
pub struct Hung {
    what: String,
    patience: Duration,
}

struct Resource {
    name: String,
    turn: Arc<tokio::sync::Mutex<()>>,
    is_hung: AtomicBool,
}

impl Resource {
    fn named(name: String) -> Arc<Self> {
        let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let resource = Arc::new(Self { name: name.clone(), turn: Arc::default(), is_hung: false.into() });
            in_use.insert(name, Arc::downgrade(&resource));
            resource
        })
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        if in_use.get(&self.name).is_some_and(|known| known.strong_count() == 0) {
            in_use.remove(&self.name);
        }
    }
}

/// Does `work` on another thread. Work on the same `what` takes turns, and fails at once while some of it hangs.
pub async fn bounded<T: Send + 'static>(
    what: String,
    patience: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Hung> {
    let resource = Resource::named(what.clone());
    let done = async {
        let threads = THREADS.as_ref().filter(|_| !resource.is_hung.load(Relaxed))?;
        let (held, turn) = (resource.clone(), resource.turn.clone().lock_owned().await);
        let work = threads.spawn_blocking(move || {
            let (done, _turn) = (work(), turn);
            held.is_hung.store(false, Relaxed);
            done
        });
        work.await.ok()
    };
    let done = tokio::time::timeout(patience, done).await.inspect_err(|_| resource.is_hung.store(true, Relaxed));
    done.ok().flatten().ok_or(Hung { what, patience })
}

/// [`bounded`] for work that reads these files. A file that is put in the place of one that hangs is read.
pub async fn reading<T: Send + 'static>(
    files: Vec<PathBuf>,
    patience: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Hung> {
    let names = files.iter().take(4).map(|file| file.display().to_string()).collect::<Vec<_>>().join(" or ");
    let stamps = bounded(names.clone(), patience, move || FileStamps::of(&files)).await?;
    bounded(format!("{names} {stamps:?}"), patience, work).await.map_err(|_| Hung { what: names, patience })
}

/// For a caller that may block, and seldom calls. `None` if the work hangs.
pub fn blocking<T: Send + 'static>(patience: Duration, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (done, result) = std::sync::mpsc::channel();
    THREADS.as_ref()?.spawn_blocking(move || done.send(work()).is_ok());
    result.recv_timeout(patience).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_file_that_hangs_holds_up_no_other_and_is_read_once_it_is_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let (hung, sound) = (dir.path().join("hung"), dir.path().join("sound"));
        assert!(std::process::Command::new("mkfifo").arg(&hung).status().unwrap().success());
        std::fs::write(&sound, "key").unwrap();
        let read = |path: &PathBuf, seconds| {
            let (files, path) = (vec![path.clone()], path.clone());
            reading(files, Duration::from_secs(seconds), move || std::fs::read_to_string(path).unwrap())
        };
        assert!(read(&hung, 2).await.unwrap_err().to_string().ends_with("hung did not answer within 2 s"));
        assert!(read(&hung, 86_400).await.is_err(), "it is not waited for again");
        assert_eq!(read(&sound, 60).await.as_deref(), Ok("key"));
        std::fs::rename(&sound, &hung).unwrap();
        assert_eq!(read(&hung, 60).await.as_deref(), Ok("key"));
    }
}
