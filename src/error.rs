//! Every way a call into the core can fail.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A caller's mistake. The message names the argument and the cause.
    #[error("{0}")]
    Invalid(String),
    /// A file that is truncated, corrupt, foreign or from a later release.
    #[error("{path}: {cause}")]
    BadFile { path: PathBuf, cause: String },
    /// A failed system call on a file.
    #[error("{path}: {source}")]
    Io {
        path: PathBuf,
        source: std::io::Error,
    },

    #[error("interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;
