//! Sixteen radix-4 Cooley-Tukey FFTs at once, one per lane, so that butterflies need no shuffles.
//!
//! The forward transform (decimation in frequency) outputs digit-reversed order, which the inverse
//! (decimation in time) takes as input. Correlation multiplies spectra elementwise, so no
//! reordering is needed.

use crate::image::{self, LANES, Register, load_register, store_register};
use crate::simd::*;

/// One complex value per lane: the real parts, then the imaginary parts.
pub type ComplexLanes = [[f32; LANES]; 2];

/// Transforms up to this length fit in the L1 cache.
const MAX_CACHED_LENGTH: usize = 256;

/// One native vector of the lanes of a [`ComplexLanes`].
#[derive(Clone, Copy)]
pub struct Complex<S: Simd> {
    pub re: Register<S>,
    pub im: Register<S>,
}

impl<S: Simd> Complex<S> {
    #[inline(always)]
    pub fn load(simd: S, element: &ComplexLanes, lane: usize) -> Self {
        Self {
            re: load_register(simd, &element[0], lane),
            im: load_register(simd, &element[1], lane),
        }
    }

    #[inline(always)]
    pub fn store(self, element: &mut ComplexLanes, lane: usize) {
        store_register::<S>(self.re, &mut element[0], lane);
        store_register::<S>(self.im, &mut element[1], lane);
    }

    /// The first lane of each native vector in a [`ComplexLanes`].
    #[inline(always)]
    pub fn lanes() -> impl Iterator<Item = usize> {
        (0..LANES / S::f32s::LEN).map(|register| register * S::f32s::LEN)
    }

    #[inline(always)]
    pub fn sum_and_difference(self, other: Self) -> (Self, Self) {
        let sum = Self {
            re: self.re + other.re,
            im: self.im + other.im,
        };
        let difference = Self {
            re: self.re - other.re,
            im: self.im - other.im,
        };
        (sum, difference)
    }

    #[inline(always)]
    pub fn times_conjugate(self, other: Self) -> Self {
        Self {
            re: self.re.mul_add(other.re, self.im * other.im),
            im: self.im.mul_sub(other.re, self.re * other.im),
        }
    }

    /// Multiplies by the twiddle factor `cosine - i sine`.
    #[inline(always)]
    fn apply_twiddle(self, simd: S, [cosine, sine]: [f32; 2]) -> Self {
        self.times_conjugate(Self {
            re: S::f32s::splat(simd, cosine),
            im: S::f32s::splat(simd, sine),
        })
    }

    /// Swapping the real and imaginary parts before and after an operation conjugates its factors.
    #[inline(always)]
    fn swap_parts_if(self, condition: bool) -> Self {
        let Self { re, im } = self;
        if condition {
            Self { re: im, im: re }
        } else {
            self
        }
    }
}

/// A transform whose length is a power of two, at least 4.
pub struct Fft {
    /// The cosine and sine of `2πk / length` for each `k`.
    twiddles: Vec<[f32; 2]>,
    /// The block lengths of the radix-4 passes, falling to 4.
    spans: Vec<usize>,
}

impl Fft {
    pub fn new(length: usize) -> Self {
        let twiddle = |index: usize| {
            let angle = std::f64::consts::TAU * index as f64 / length as f64;
            [angle.cos() as f32, angle.sin() as f32]
        };
        let passes = 1..=length.ilog2() / 2;
        Self {
            twiddles: (0..length).map(twiddle).collect(),
            spans: passes.rev().map(|pass| 1 << (2 * pass)).collect(),
        }
    }

    pub fn length(&self) -> usize {
        self.twiddles.len()
    }

    pub fn forward(&self, level: Level, elements: &mut [ComplexLanes]) {
        dispatch!(level, simd => run_passes::<_, false>(simd, self, elements));
    }

    /// The unnormalized inverse of `forward`: the result is scaled by the length.
    pub fn inverse(&self, level: Level, elements: &mut [ComplexLanes]) {
        dispatch!(level, simd => run_passes::<_, true>(simd, self, elements));
    }
}

#[simd]
fn run_passes<S: Simd, const INVERSE: bool>(
    simd: S,
    transform: &Fft,
    elements: &mut [ComplexLanes],
) {
    let (twiddles, spans) = (&transform.twiddles[..], &transform.spans[..]);
    let has_radix_2_pass = spans[0] < elements.len();
    if has_radix_2_pass && !INVERSE {
        run_radix_2_pass::<S, INVERSE>(simd, twiddles, elements);
    }
    // Depth-first order: a long block's pass runs just before its first cache-sized part in the
    // forward transform, and just after its last in the inverse.
    let part = spans[0].min(MAX_CACHED_LENGTH);
    for start in (0..elements.len()).step_by(part) {
        for pass in 0..spans.len() {
            let span = spans[if INVERSE {
                spans.len() - 1 - pass
            } else {
                pass
            }];
            let length = span.max(part);
            let first = if INVERSE {
                (start + part).wrapping_sub(length)
            } else {
                start
            };
            if first & (length - 1) == 0 {
                run_radix_4_pass::<S, INVERSE>(
                    simd,
                    twiddles,
                    span,
                    &mut elements[first..first + length],
                );
            }
        }
    }
    if has_radix_2_pass && INVERSE {
        run_radix_2_pass::<S, INVERSE>(simd, twiddles, elements);
    }
}

#[inline(always)]
fn run_radix_2_pass<S: Simd, const INVERSE: bool>(
    simd: S,
    twiddles: &[[f32; 2]],
    elements: &mut [ComplexLanes],
) {
    let (low, high) = elements.split_at_mut(elements.len() / 2);
    for ((low, high), &twiddle) in low.iter_mut().zip(high).zip(twiddles) {
        for lane in Complex::<S>::lanes() {
            let a = Complex::load(simd, low, lane).swap_parts_if(INVERSE);
            let b = Complex::load(simd, high, lane).swap_parts_if(INVERSE);
            let (a, b) = a.sum_and_difference(if INVERSE {
                b.apply_twiddle(simd, twiddle)
            } else {
                b
            });
            let b = if INVERSE {
                b
            } else {
                b.apply_twiddle(simd, twiddle)
            };
            a.swap_parts_if(INVERSE).store(low, lane);
            b.swap_parts_if(INVERSE).store(high, lane);
        }
    }
}

#[inline(always)]
fn run_radix_4_pass<S: Simd, const INVERSE: bool>(
    simd: S,
    twiddles: &[[f32; 2]],
    span: usize,
    elements: &mut [ComplexLanes],
) {
    let (quarter, step) = (span / 4, twiddles.len() >> span.ilog2());
    for block in elements.chunks_exact_mut(span) {
        let (first, rest) = block.split_at_mut(quarter);
        let (second, rest) = rest.split_at_mut(quarter);
        let (third, fourth) = rest.split_at_mut(quarter);
        for index in 0..quarter {
            let twiddle_index = index * step;
            let [w1, w2, w3] = [
                twiddles[twiddle_index],
                twiddles[2 * twiddle_index],
                twiddles[3 * twiddle_index],
            ];
            for lane in Complex::<S>::lanes() {
                let a = Complex::load(simd, &first[index], lane).swap_parts_if(INVERSE);
                let mut b = Complex::load(simd, &second[index], lane).swap_parts_if(INVERSE);
                let mut c = Complex::load(simd, &third[index], lane).swap_parts_if(INVERSE);
                let mut d = Complex::load(simd, &fourth[index], lane).swap_parts_if(INVERSE);
                if INVERSE && index > 0 {
                    b = b.apply_twiddle(simd, w1);
                    c = c.apply_twiddle(simd, w2);
                    d = d.apply_twiddle(simd, w3);
                }
                let [a, mut b, mut c, mut d] = butterfly_4(a, b, c, d);
                if !INVERSE && index > 0 {
                    b = b.apply_twiddle(simd, w1);
                    c = c.apply_twiddle(simd, w2);
                    d = d.apply_twiddle(simd, w3);
                }
                a.swap_parts_if(INVERSE).store(&mut first[index], lane);
                b.swap_parts_if(INVERSE).store(&mut second[index], lane);
                c.swap_parts_if(INVERSE).store(&mut third[index], lane);
                d.swap_parts_if(INVERSE).store(&mut fourth[index], lane);
            }
        }
    }
}

#[inline(always)]
fn butterfly_4<S: Simd>(
    a: Complex<S>,
    b: Complex<S>,
    c: Complex<S>,
    d: Complex<S>,
) -> [Complex<S>; 4] {
    let (even_sum, even) = a.sum_and_difference(c);
    let (odd_sum, odd) = b.sum_and_difference(d);
    let (zeroth, second) = even_sum.sum_and_difference(odd_sum);
    let first = Complex {
        re: even.re + odd.im,
        im: even.im - odd.re,
    };
    let third = Complex {
        re: even.re - odd.im,
        im: even.im + odd.re,
    };
    [zeroth, first, second, third]
}

/// Transposes a square of 16 elements by 16 lanes.
#[simd]
pub fn transpose<S: Simd>(simd: S, from: &[ComplexLanes], to: &mut [ComplexLanes]) {
    let (from, to) = (&from[..LANES], &mut to[..LANES]);
    for part in 0..2 {
        image::transpose(
            simd,
            #[inline(always)]
            |element, lane| load_register(simd, &from[element][part], lane),
            #[inline(always)]
            |element, lane, row| store_register::<S>(row, &mut to[element][part], lane),
        );
    }
}
