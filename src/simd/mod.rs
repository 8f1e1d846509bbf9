//! Which vector instructions to use. Kernels are written once, generic over [`Simd`].
//!
//! Enter a kernel with `dispatch!(context.level(), simd => ...)` inside the threaded closure.
//! Everything below it must be `#[simd]` or `#[inline(always)]`, closures too, or it is compiled
//! without the instructions.

pub mod lanes;
pub mod table;
pub mod transpose;

use std::sync::OnceLock;

pub use fearless_simd::prelude::*;
pub use fearless_simd::{Level, dispatch};
pub use fearless_simd_macros::simd;

/// The instruction sets that this machine runs, by name, widest first.
pub fn list_available_levels() -> Vec<(&'static str, Level)> {
    let mut levels = Vec::new();
    #[cfg(target_arch = "x86_64")]
    {
        let best = Level::new();
        levels.extend(best.as_avx512().map(|set| ("avx512", Level::Avx512(set))));
        levels.extend(best.as_avx2().map(|set| ("avx2", Level::Avx2(set))));
    }
    // NEON on Arm, SSE2 on x86-64, scalar code elsewhere.
    levels.push(("baseline", Level::baseline()));
    levels
}

/// The widest instruction set, unless `FASTRANSAC_SIMD` names another that this machine has.
pub fn select_level() -> (&'static str, Level) {
    static SELECTED: OnceLock<(&str, Level)> = OnceLock::new();
    *SELECTED.get_or_init(|| {
        let levels = list_available_levels();
        let requested = std::env::var("FASTRANSAC_SIMD").unwrap_or_default();
        let named = levels.iter().find(|(name, _)| *name == requested);
        *named.unwrap_or(&levels[0])
    })
}

/// Asks for the memory `byte_offset` bytes on from `values`, which need not exist.
#[inline(always)]
pub fn prefetch<T>(values: &[T], byte_offset: usize) {
    for offset in (0..size_of_val(values)).step_by(64) {
        let _address = values
            .as_ptr()
            .cast::<i8>()
            .wrapping_add(byte_offset)
            .wrapping_add(offset);
        // SAFETY: a prefetch reads nothing, and cannot fault.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address);
        }
    }
}
