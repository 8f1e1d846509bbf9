//! Prints one x86-64 core's peak throughput, in multiply-adds or compared bits per second, on the
//! instructions of a matching kernel without loads. The `matching` suite compiles and runs it.

use std::arch::asm;
use std::time::Instant;

const ROUNDS: u64 = 4_000_000;

/// Runs the instructions on twelve independent accumulators, and returns the iterations per second.
/// Panics if the processor lacks one of the listed features.
macro_rules! measure_iterations_per_second {
    ([$($feature:tt),*], $($instruction:literal),*) => {{
        $(assert!(is_x86_feature_detected!($feature), "the processor lacks {}", $feature);)*
        let start = Instant::now();
        for _ in 0..ROUNDS {
            // SAFETY: the features are checked above. Only vector registers change, and all are
            // declared as clobbered.
            unsafe { asm!(".irp n,0,1,2,3,4,5,6,7,8,9,10,11", $($instruction,)* ".endr", clobber_abi("C")) };
        }
        (12 * ROUNDS) as f64 / start.elapsed().as_secs_f64()
    }};
}

fn main() {
    let name = std::env::args().nth(1).unwrap_or_default();
    let (operations_per_iteration, iterations_per_second) = match name.as_str() {
        "avx512 int8" => (
            64,
            measure_iterations_per_second!(
                ["avx512f", "avx512vnni"],
                r"vpdpbusd zmm\n, zmm12, zmm13"
            ),
        ),
        "avx512 int16" => (
            32,
            measure_iterations_per_second!(
                ["avx512f", "avx512vnni"],
                r"vpdpwssd zmm\n, zmm12, zmm13"
            ),
        ),
        "avx512 bits" => (
            512,
            measure_iterations_per_second!(
                ["avx512f", "avx512vpopcntdq"],
                "vpxord zmm14, zmm12, zmm13",
                "vpopcntd zmm14, zmm14",
                r"vpaddd zmm\n, zmm\n, zmm14"
            ),
        ),
        "avx2 int8_pairs" => (
            32,
            measure_iterations_per_second!(
                ["avx2"],
                "vpmaddubsw ymm14, ymm12, ymm13",
                r"vpaddw ymm\n, ymm\n, ymm14"
            ),
        ),
        "avx2 int16" => (
            16,
            measure_iterations_per_second!(
                ["avx2"],
                "vpmaddwd ymm14, ymm12, ymm13",
                r"vpaddd ymm\n, ymm\n, ymm14"
            ),
        ),
        "avx2 nibbles" => (
            128,
            measure_iterations_per_second!(
                ["avx2"],
                "vpxor ymm14, ymm12, ymm13",
                "vpshufb ymm14, ymm15, ymm14",
                r"vpaddb ymm\n, ymm\n, ymm14"
            ),
        ),
        _ => panic!("unknown kernel {name:?}"),
    };
    println!(
        "{}",
        f64::from(operations_per_iteration) * iterations_per_second
    );
}
