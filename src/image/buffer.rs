//! A pool of aligned buffers for planes and other per-pixel arrays.
//!
//! The allocator returns large freed blocks to the operating system, and the page faults of
//! reallocating them cost more than filtering. The pool retains the most recently freed buffers, up
//! to `MAX_POOL_BYTES`.

use std::any::Any;
use std::sync::Mutex;

const MAX_POOL_BYTES: usize = 128 << 20;
const MAX_POOL_BUFFERS: usize = 256;
const CACHE_LINE_BYTES: usize = 64;

struct PooledBuffer {
    bytes: usize,
    /// A `Vec` of some [`Value`]. Reused only for that type: stale integer bits could read as NaN.
    storage: Box<dyn Any + Send>,
}

/// Accessed only with `try_lock`, because a forked child may inherit it locked.
static POOL: Mutex<Vec<PooledBuffer>> = Mutex::new(Vec::new());

pub trait Value: Copy + Default + Send + 'static {}
impl Value for f32 {}
impl Value for u32 {}
impl Value for u16 {}
impl Value for u8 {}

/// A slice aligned to a cache line. The initial contents are unspecified.
pub struct Buffer<T: Value = f32> {
    storage: Vec<T>,
    start: usize,
    length: usize,
}

impl<T: Value> Buffer<T> {
    pub fn new(length: usize) -> Self {
        let capacity = length + CACHE_LINE_BYTES / size_of::<T>();
        let storage = take_from_pool(capacity).unwrap_or_else(|| vec![T::default(); capacity]);
        let start = (storage.as_ptr() as usize).wrapping_neg() % CACHE_LINE_BYTES / size_of::<T>();
        Self {
            storage,
            start,
            length,
        }
    }
}

fn take_from_pool<T: Value>(length: usize) -> Option<Vec<T>> {
    let mut pool = POOL.try_lock().ok()?;
    let bytes = length * size_of::<T>();
    let fits = |buffer: &PooledBuffer| {
        (bytes..2 * bytes).contains(&buffer.bytes) && buffer.storage.is::<Vec<T>>()
    };
    let candidates = (0..pool.len()).filter(|&index| fits(&pool[index]));
    let best = candidates.rev().min_by_key(|&index| pool[index].bytes)?;
    Some(*pool.remove(best).storage.downcast().ok()?)
}

impl<T: Value> Drop for Buffer<T> {
    fn drop(&mut self) {
        let bytes = size_of_val(self.storage.as_slice());
        if bytes > MAX_POOL_BYTES / 2 {
            return;
        }
        if let Ok(mut pool) = POOL.try_lock() {
            let storage = Box::new(std::mem::take(&mut self.storage));
            pool.push(PooledBuffer { bytes, storage });
            let total_bytes =
                |pool: &[PooledBuffer]| pool.iter().map(|buffer| buffer.bytes).sum::<usize>();
            while pool.len() > MAX_POOL_BUFFERS || total_bytes(&pool) > MAX_POOL_BYTES {
                pool.remove(0);
            }
        }
    }
}

impl<T: Value> std::ops::Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..][..self.length]
    }
}

impl<T: Value> std::ops::DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..][..self.length]
    }
}
