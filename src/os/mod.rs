//! Files, and the rest of what the operating system gives.

pub mod bounded;
mod compute;
mod crypto;
mod file_stamps;
mod host_name;
mod key;
mod limits;
mod private;
mod replace;
mod state_dir;
mod text_file;

pub use compute::*;
pub use crypto::*;
pub use file_stamps::*;
pub use host_name::*;
pub use key::*;
pub use limits::*;
pub use private::*;
pub use replace::*;
pub use state_dir::*;
pub use text_file::*;
