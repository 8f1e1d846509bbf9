//! Real numbers, many at a time. A formula written over [`Lanes`] serves `f32` vectors in the
//! search, `f64` vectors in the last refinement, and a plain `f64`.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use fearless_simd::prelude::*;

/// `f32` or `f64`.
pub trait Scalar: Copy + Send + Sync + PartialOrd + Into<f64> + 'static {
    const EPSILON: f64;
    type Vector<S: Simd>: Lanes<Scalar = Self>;
    fn from_f64(value: f64) -> Self;
    fn zeros<S: Simd>(simd: S) -> Self::Vector<S>;
}

/// Vectors carry the proof that their instructions exist, so new ones are made from an old one.
pub trait Lanes:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + Add<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    type Scalar: Scalar;
    type Mask: Copy
        + BitAnd<Output = Self::Mask>
        + BitOr<Output = Self::Mask>
        + Not<Output = Self::Mask>;
    const WIDTH: usize;

    fn splat(self, value: Self::Scalar) -> Self;
    /// The first `WIDTH` of `values`.
    fn load(self, values: &[Self::Scalar]) -> Self;
    fn store(self, values: &mut [Self::Scalar]);
    /// `self * factor + term`.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    /// False where either is NaN.
    fn lt(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self;
    /// `lower_bound` where `self` is NaN.
    fn max(self, lower_bound: Self) -> Self;
    /// `upper_bound` where `self` is NaN.
    fn min(self, upper_bound: Self) -> Self;
    /// Lane `i` as bit `i`.
    fn to_bitmask(mask: Self::Mask) -> u32;
    fn sum(self) -> Self::Scalar;
    /// The lanes of `mask`, moved to the front.
    fn compress(self, mask: Self::Mask) -> Self;

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        self.splat(Self::Scalar::from_f64(value))
    }
    #[inline(always)]
    fn gt_scalar(self, bound: f64) -> Self::Mask {
        self.constant(bound).lt(self)
    }
    #[inline(always)]
    fn lt_scalar(self, bound: f64) -> Self::Mask {
        self.lt(self.constant(bound))
    }
    /// Zero outside `mask`, even where `self` is NaN.
    #[inline(always)]
    fn zero_unless(self, mask: Self::Mask) -> Self {
        Self::select(mask, self, self.constant(0.0))
    }
    #[inline(always)]
    fn inverse(self) -> Self {
        self.constant(1.0) / self
    }
    #[inline(always)]
    fn sign(self) -> Self {
        self.constant(1.0).copysign(self)
    }
}

/// `[body; count]` with `index` running. Unlike a closure, it is always inlined into the kernel.
macro_rules! each {
    ($index:ident in $count:expr => $body:expr) => {{
        let mut items = [{
            let $index = 0usize;
            $body
        }; $count];
        #[allow(clippy::needless_range_loop)]
        for $index in 1..$count {
            items[$index] = $body;
        }
        items
    }};
}
pub(crate) use each;

macro_rules! operators {
    ($name:ident: $($operator:ident $method:ident),*) => {$(
        impl<S: Simd> $operator for $name<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
        impl<S: Simd> $operator<f64> for $name<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(self.constant(other))
            }
        }
    )*};
}

/// Whether the one-instruction minimum and maximum give their second operand for a NaN.
const MIN_MAX_IGNORE_NAN: bool = cfg!(target_arch = "x86_64");

macro_rules! vector {
    ($name:ident, $scalar:ident, $native:ident, $mask:ident) => {
        #[derive(Clone, Copy)]
        pub struct $name<S: Simd>(S::$native);

        operators!($name: Add add, Sub sub, Mul mul, Div div);

        impl<S: Simd> Neg for $name<S> {
            type Output = Self;
            #[inline(always)]
            fn neg(self) -> Self {
                Self(-self.0)
            }
        }

        impl Scalar for $scalar {
            const EPSILON: f64 = $scalar::EPSILON as f64;
            type Vector<S: Simd> = $name<S>;
            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $scalar
            }
            #[inline(always)]
            fn zeros<S: Simd>(simd: S) -> $name<S> {
                $name(S::$native::splat(simd, 0.0))
            }
        }

        impl<S: Simd> Lanes for $name<S> {
            type Scalar = $scalar;
            type Mask = S::$mask;
            const WIDTH: usize = S::$native::LEN;

            #[inline(always)]
            fn splat(self, value: $scalar) -> Self {
                Self(S::$native::splat(self.0.token(), value))
            }
            #[inline(always)]
            fn load(self, values: &[$scalar]) -> Self {
                Self(S::$native::from_slice(self.0.token(), &values[..Self::WIDTH]))
            }
            #[inline(always)]
            fn store(self, values: &mut [$scalar]) {
                self.0.store_slice(&mut values[..Self::WIDTH]);
            }
            #[inline(always)]
            fn mul_add(self, factor: Self, term: Self) -> Self {
                Self(self.0.mul_add(factor.0, term.0))
            }
            #[inline(always)]
            fn abs(self) -> Self {
                Self(self.0.abs())
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                Self(self.0.sqrt())
            }
            #[inline(always)]
            fn copysign(self, sign: Self) -> Self {
                Self(self.0.copysign(sign.0))
            }
            #[inline(always)]
            fn lt(self, other: Self) -> S::$mask {
                self.0.simd_lt(other.0)
            }
            #[inline(always)]
            fn select(mask: S::$mask, if_true: Self, if_false: Self) -> Self {
                Self(mask.select(if_true.0, if_false.0))
            }
            #[inline(always)]
            fn max(self, lower_bound: Self) -> Self {
                Self(if MIN_MAX_IGNORE_NAN { self.0.max(lower_bound.0) } else { self.0.max_precise(lower_bound.0) })
            }
            #[inline(always)]
            fn min(self, upper_bound: Self) -> Self {
                Self(if MIN_MAX_IGNORE_NAN { self.0.min(upper_bound.0) } else { self.0.min_precise(upper_bound.0) })
            }
            #[inline(always)]
            fn to_bitmask(mask: S::$mask) -> u32 {
                mask.to_bitmask() as u32
            }
            #[inline(always)]
            fn sum(self) -> $scalar {
                self.0.reduce_sum()
            }
            #[inline(always)]
            fn compress(self, mask: S::$mask) -> Self {
                Self(self.0.compress(mask))
            }
        }
    };
}

vector!(F32Vector, f32, f32s, mask32s);
vector!(F64Vector, f64, f64s, mask64s);

impl Lanes for f64 {
    type Scalar = f64;
    type Mask = bool;
    const WIDTH: usize = 1;

    #[inline(always)]
    fn splat(self, value: f64) -> f64 {
        value
    }
    #[inline(always)]
    fn load(self, values: &[f64]) -> f64 {
        values[0]
    }
    #[inline(always)]
    fn store(self, values: &mut [f64]) {
        values[0] = self;
    }
    // Not fused: outside a kernel that would be a call into libm.
    #[inline(always)]
    fn mul_add(self, factor: f64, term: f64) -> f64 {
        self * factor + term
    }
    #[inline(always)]
    fn abs(self) -> f64 {
        f64::abs(self)
    }
    #[inline(always)]
    fn sqrt(self) -> f64 {
        f64::sqrt(self)
    }
    #[inline(always)]
    fn copysign(self, sign: f64) -> f64 {
        f64::copysign(self, sign)
    }
    #[inline(always)]
    fn lt(self, other: f64) -> bool {
        self < other
    }
    #[inline(always)]
    fn select(mask: bool, if_true: f64, if_false: f64) -> f64 {
        if mask { if_true } else { if_false }
    }
    #[inline(always)]
    fn max(self, lower_bound: f64) -> f64 {
        if lower_bound < self {
            self
        } else {
            lower_bound
        }
    }
    #[inline(always)]
    fn min(self, upper_bound: f64) -> f64 {
        if self < upper_bound {
            self
        } else {
            upper_bound
        }
    }
    #[inline(always)]
    fn to_bitmask(mask: bool) -> u32 {
        mask.into()
    }
    #[inline(always)]
    fn sum(self) -> f64 {
        self
    }
    #[inline(always)]
    fn compress(self, _: bool) -> f64 {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::dispatch;
    use crate::simd::list_available_levels;

    #[inline(always)]
    fn clamp_nan<V: Lanes>(zero: V) -> [f64; 2] {
        let (nan, one) = (
            zero.constant(std::hint::black_box(f64::NAN)),
            zero.constant(1.0),
        );
        [nan.max(one), nan.min(one)].map(|lanes| lanes.sum().into() / V::WIDTH as f64)
    }

    #[test]
    fn min_and_max_of_nan_return_the_bound() {
        for (_, level) in list_available_levels() {
            let results = dispatch!(level, simd => [clamp_nan(f32::zeros(simd)), clamp_nan(f64::zeros(simd))]);
            assert_eq!(results, [[1.0; 2]; 2]);
        }
    }
}
