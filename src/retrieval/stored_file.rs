//! Positioned reads of a saved file. It is not memory-mapped, because a mapping raises SIGBUS once
//! another program truncates the file or an NFS server deletes it.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use crate::error::{Error, Result};

pub struct StoredFile {
    file: File,
    /// For error messages.
    pub path: PathBuf,
}

impl StoredFile {
    /// On Windows, `File::open` lets other handles write, rename and delete the file.
    pub fn open(path: PathBuf) -> Result<Self> {
        match File::open(&path) {
            Ok(file) => Ok(Self { file, path }),
            Err(source) => Err(Error::Io { path, source }),
        }
    }

    pub fn get_size(&self) -> Result<u64> {
        let metadata = self.file.metadata();
        Ok(metadata.map_err(|error| self.make_io_error(error))?.len())
    }

    /// Fills `buffer` from `offset` on, and returns the byte count: less only at the end of the file.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        #[cfg(unix)]
        let read_at = <File as std::os::unix::fs::FileExt>::read_at;
        #[cfg(windows)]
        let read_at = <File as std::os::windows::fs::FileExt>::seek_read;
        let mut filled = 0;
        while filled < buffer.len() {
            match read_at(&self.file, &mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.make_io_error(error)),
            }
        }
        Ok(filled)
    }

    fn make_io_error(&self, source: io::Error) -> Error {
        let path = self.path.clone();
        Error::Io { path, source }
    }
}
