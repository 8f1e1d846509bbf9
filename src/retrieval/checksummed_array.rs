//! Immutable arrays, in memory or read from a file on demand with a CRC-32 check of each block.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytemuck::Pod;

use super::block_cache::{BLOCK_BYTES, BlockCache, get_block_range};
use super::stored_file::StoredFile;
use crate::error::{Error, Result};
use crate::runtime::Context;

pub fn compute_block_checksums(context: &Context, bytes: &[u8]) -> Result<Vec<u32>> {
    const TASK_BLOCKS: usize = 256;
    let mut checksums = vec![0; bytes.len().div_ceil(BLOCK_BYTES)];
    let tasks = checksums
        .chunks_mut(TASK_BLOCKS)
        .zip(bytes.chunks(TASK_BLOCKS * BLOCK_BYTES));
    context.for_each(tasks, |(checksums, bytes)| {
        for (checksum, block) in checksums.iter_mut().zip(bytes.chunks(BLOCK_BYTES)) {
            *checksum = crc32fast::hash(block);
        }
        Ok(())
    })?;
    Ok(checksums)
}

pub struct ChecksummedArray {
    source: Source,
    byte_count: usize,
    /// For error messages; empty for an array that was never in a file.
    path: PathBuf,
}

enum Source {
    Memory(Box<dyn AsRef<[u8]> + Send + Sync>),
    File(FileRegion),
}

struct FileRegion {
    file: Arc<StoredFile>,
    offset: u64,
    checksums: Vec<u32>,
    cache: BlockCache,
}

impl FileRegion {
    /// Reads and verifies the whole blocks from `first_block` on that fill `output`.
    fn read_blocks(&self, first_block: usize, output: &mut [u8]) -> Result<()> {
        let offset = self.offset + (first_block * BLOCK_BYTES) as u64;
        let mut blocks = self.checksums[first_block..].iter();
        let cause = if self.file.read_at(output, offset)? < output.len() {
            "the file was truncated after it was opened".into()
        } else if let Some(index) = output
            .chunks(BLOCK_BYTES)
            .position(|bytes| blocks.next() != Some(&crc32fast::hash(bytes)))
        {
            let start = offset + (index * BLOCK_BYTES) as u64;
            format!("corrupt file: checksum mismatch in the block at offset {start}")
        } else {
            return Ok(());
        };
        let path = self.file.path.clone();
        Err(Error::BadFile { path, cause })
    }

    fn cache_blocks(&self, blocks: Range<usize>) -> Result<()> {
        for block in blocks {
            self.cache
                .insert(block, |output| self.read_blocks(block, output))?;
        }
        Ok(())
    }

    /// Copies the bytes from `start` on into `output`, and caches none.
    fn copy_bytes(&self, mut start: usize, mut output: &mut [u8]) -> Result<()> {
        while !output.is_empty() {
            let block = start / BLOCK_BYTES;
            let bytes = self.cache.get_byte_range(block);
            let count = output.len().min(bytes.end - start);
            let (part, remainder) = output.split_at_mut(count);
            if let Some(cached) = self.cache.get(start..start + count) {
                part.copy_from_slice(cached);
            } else if count == bytes.len() {
                self.read_blocks(block, part)?;
            } else {
                let buffer = &mut [0; BLOCK_BYTES][..bytes.len()];
                self.read_blocks(block, buffer)?;
                part.copy_from_slice(&buffer[start - bytes.start..][..count]);
            }
            (start, output) = (start + count, remainder);
        }
        Ok(())
    }
}

impl ChecksummedArray {
    pub fn from_memory(bytes: impl AsRef<[u8]> + Send + Sync + 'static, path: PathBuf) -> Self {
        Self {
            byte_count: bytes.as_ref().len(),
            source: Source::Memory(Box::new(bytes)),
            path,
        }
    }

    /// The `byte_count` bytes at `offset`, whose [`compute_block_checksums`] are `checksums`.
    pub fn from_file(
        file: Arc<StoredFile>,
        offset: u64,
        byte_count: usize,
        checksums: Vec<u32>,
    ) -> Result<Self> {
        if checksums.len() != byte_count.div_ceil(BLOCK_BYTES) {
            return Err(Error::Invalid(
                "checksums must have one entry per block".into(),
            ));
        }
        Ok(Self {
            byte_count,
            path: file.path.clone(),
            source: Source::File(FileRegion {
                file,
                offset,
                checksums,
                cache: BlockCache::new(byte_count),
            }),
        })
    }

    /// The length of the array as a slice of `T`.
    pub fn value_count<T>(&self) -> usize {
        self.byte_count / size_of::<T>()
    }

    pub fn make_corrupt_file_error(&self, cause: &str) -> Error {
        Error::BadFile {
            path: self.path.clone(),
            cause: format!("corrupt file: {cause}"),
        }
    }

    /// A range of values, if it is in memory.
    #[inline]
    pub fn get_resident<T: Pod>(&self, range: Range<usize>) -> Option<&[T]> {
        let size = size_of::<T>();
        let range = range.start.checked_mul(size)?..range.end.checked_mul(size)?;
        if range.start == range.end {
            return (range.end <= self.byte_count).then_some(&[]);
        }
        let bytes = match &self.source {
            Source::Memory(bytes) => (**bytes).as_ref().get(range)?,
            Source::File(region) => region.cache.get(range)?,
        };
        bytemuck::try_cast_slice(bytes).ok()
    }

    /// A range of values, which stays in memory. For the small arrays that every query needs.
    #[inline]
    pub fn get<T: Pod>(&self, range: Range<usize>) -> Result<&[T]> {
        if let Some(values) = self.get_resident(range.clone()) {
            return Ok(values);
        }
        let (region, bytes) = self.locate_in_file::<T>(&range)?;
        region.cache_blocks(get_block_range(&bytes))?;
        self.get_resident(range.clone())
            .ok_or_else(|| self.make_range_error::<T>(&range))
    }

    pub fn get_all<T: Pod>(&self) -> Result<&[T]> {
        self.get(0..self.value_count::<T>())
    }

    #[inline]
    pub fn get_value<T: Pod>(&self, index: usize) -> Result<T> {
        Ok(self.get(index..index + 1)?[0])
    }

    /// A range of values, which stays in memory only if the cache admits it. For postings.
    #[inline]
    pub fn read<T: Pod>(&self, range: Range<usize>) -> Result<Cow<'_, [T]>> {
        if let Some(values) = self.get_resident(range.clone()) {
            return Ok(values.into());
        }
        let (region, bytes) = self.locate_in_file::<T>(&range)?;
        match region.cache.should_admit(get_block_range(&bytes)) {
            true => self.get(range).map(Cow::Borrowed),
            false => self.read_uncached(range),
        }
    }

    /// A range of values, without adding it to the cache. For a single pass over an array.
    pub fn read_uncached<T: Pod>(&self, range: Range<usize>) -> Result<Cow<'_, [T]>> {
        if let Some(values) = self.get_resident(range.clone()) {
            return Ok(values.into());
        }
        let (region, bytes) = self.locate_in_file::<T>(&range)?;
        let mut values = vec![T::zeroed(); range.len()];
        region.copy_bytes(bytes.start, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values.into())
    }

    /// [`Self::read_uncached`] of all values, in parallel.
    pub fn read_all<T: Pod>(&self, context: &Context) -> Result<Cow<'_, [T]>> {
        let count = self.value_count::<T>();
        if let Some(values) = self.get_resident(0..count) {
            return Ok(values.into());
        }
        let mut values = vec![T::zeroed(); count];
        self.copy_to(context, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values.into())
    }

    /// Copies the first `output.len()` bytes of an array of a file, in parallel.
    pub fn copy_to(&self, context: &Context, output: &mut [u8]) -> Result<()> {
        const TASK_BYTES: usize = 256 * BLOCK_BYTES;
        let region = self.locate_in_file::<u8>(&(0..output.len()))?.0;
        let tasks = output.chunks_mut(TASK_BYTES).enumerate();
        context.for_each(tasks, |(task, output)| {
            region.copy_bytes(task * TASK_BYTES, output)
        })
    }

    /// The file's region, and `range` in bytes.
    fn locate_in_file<T>(&self, range: &Range<usize>) -> Result<(&FileRegion, Range<usize>)> {
        let is_in_bounds = range.start <= range.end && range.end <= self.value_count::<T>();
        match &self.source {
            Source::File(region) if is_in_bounds => Ok((
                region,
                range.start * size_of::<T>()..range.end * size_of::<T>(),
            )),
            _ => Err(self.make_range_error::<T>(range)),
        }
    }

    #[cold]
    fn make_range_error<T>(&self, range: &Range<usize>) -> Error {
        let length = self.value_count::<T>();
        self.make_corrupt_file_error(&format!(
            "range {range:?} is out of bounds or misaligned in an array of length {length}"
        ))
    }
}
