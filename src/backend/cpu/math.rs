//! The scalar functions, each as a SIMD loop over whole chunks.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E};
use std::hint::black_box;

use super::simd::{V, unroll};
use crate::ir::{Binary, DType, Reducer, Unary};

/// Loops go four vectors at a time, and may run past the end to finish a chunk.
pub(super) const CHUNK: usize = 16;

/// Dense values, or with a `step` of 0, one chunk that stands for all of them.
#[derive(Clone, Copy)]
pub(super) struct Lanes {
    pub start: *const f32,
    pub step: usize,
}

impl Lanes {
    pub fn dense(start: *const f32) -> Self {
        Self { start, step: 1 }
    }

    pub fn uniform(start: *const f32) -> Self {
        Self { start, step: 0 }
    }

    #[inline(always)]
    pub unsafe fn skip(self, elements: usize) -> Self {
        Self { start: self.start.add(elements * self.step), ..self }
    }

    #[inline(always)]
    unsafe fn at(self, offset: usize) -> V {
        V::load(self.start.add(offset))
    }
}

/// Vectors that the optimiser cannot see into. V8 would rebuild a literal from integers at each use.
#[inline(always)]
fn constants<const N: usize>(values: [f32; N]) -> [V; N] {
    let (values, mut vectors) = (black_box(values), V::zeros::<N>());
    unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11] { if i < N { vectors[i] = V::splat(values[i]); } });
    vectors
}

/// Highest power first.
#[inline(always)]
fn polynomial<const N: usize>(x: V, coefficients: &[V; N]) -> V {
    let mut sum = coefficients[0];
    unroll!(i in [1, 2, 3, 4, 5, 6] { if i < N { sum = sum.mul_add(x, coefficients[i]); } });
    sum
}

/// (eˣ - 1) / x for |x| up to ln(2) / 2, by its Taylor series.
const EXP_SERIES: [f32; 6] = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0];

/// Results too small to be normal become 0, which also spares later loops the cost of subnormals.
#[inline(always)]
fn exp() -> impl Fn(V) -> V {
    // Adding 1.5 * 2²³ rounds to a whole number, and leaves it in the low bits.
    let [log2e, magic, ln2_high, ln2_low, least, most, infinity] =
        constants([LOG2_E, 12_582_912.0, -355.0 / 512.0, 2.121_944_4e-4, -87.33, 88.722_83, f32::INFINITY]);
    let series = constants(EXP_SERIES);
    #[inline(always)]
    move |x| {
        let shifted = x.mul_add(log2e, magic);
        let twos = shifted - magic;
        let rest = twos.mul_add(ln2_low, twos.mul_add(ln2_high, x));
        let scaled = polynomial(rest, &series).mul_add(rest, series[5]).int_add(shifted.shl(23));
        x.le(most).select(scaled, x + infinity).without(x.lt(least))
    }
}

#[inline(always)]
fn log() -> impl Fn(V) -> V {
    let [root_half, ln2, one, least, boost, boost_log, infinity, nan] =
        constants([FRAC_1_SQRT_2, LN_2, 1.0, f32::MIN_POSITIVE, 16_777_216.0, 24.0, f32::INFINITY, f32::NAN]);
    let series = constants([2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]);
    #[inline(always)]
    move |x| {
        // x = m * 2ⁿ with m between √½ and √2, and log(m) = 2 atanh((m - 1) / (m + 1)).
        let tiny = x.lt(least);
        let normal = tiny.select(x * boost, x);
        let exponent = normal.int_sub(root_half).shr(23).shl(23);
        let m = normal.int_sub(exponent);
        let twos = exponent.int_to_float() * V::splat(1.0 / 8_388_608.0) - (tiny & boost_log);
        let ratio = (m - one) / (m + one);
        let finite = twos.mul_add(ln2, ratio * polynomial(ratio * ratio, &series));
        let not_positive = x.eq(V::zero()).select(V::zero() - infinity, nan);
        V::zero().lt(x).select(x.eq(infinity).select(x, finite), not_positive)
    }
}

/// An odd function that is x P(x²) / Q(x²) up to `limit`, and ±1 from there on. Both fits are within 4e-7.
#[inline(always)]
fn saturating<const N: usize>(limit: f32, numerator: [f32; N], denominator: [f32; N]) -> impl Fn(V) -> V {
    let ([limit, one, sign], p, q) = (constants([limit, 1.0, -0.0]), constants(numerator), constants(denominator));
    #[inline(always)]
    move |x| {
        let (size, square) = (x.without(sign), x * x);
        limit.le(size).select(one, (size * polynomial(square, &p) / polynomial(square, &q)).min(one)) | (x & sign)
    }
}

/// The argument is brought within tan(π / 8) of 0, where seven terms of the Taylor series are within 3e-7.
#[inline(always)]
fn atan() -> impl Fn(V) -> V {
    let [near, far, one, sign, eighth_turn, quarter_turn] =
        constants([0.414_213_57, 2.414_213_7, 1.0, -0.0, FRAC_PI_4, FRAC_PI_2]);
    let series = constants([1.0 / 13.0, -1.0 / 11.0, 1.0 / 9.0, -1.0 / 7.0, 1.0 / 5.0, -1.0 / 3.0, 1.0]);
    #[inline(always)]
    move |x| {
        let size = x.without(sign);
        let (is_near, is_far) = (size.le(near), far.lt(size));
        let rest = is_near.select(size, is_far.select((one | sign) / size, (size - one) / (size + one)));
        let turned = is_far.select(quarter_turn, eighth_turn).without(is_near);
        (turned + rest * polynomial(rest * rest, &series)) | (x & sign)
    }
}

/// For the cheap functions, whose loop overhead is worth unrolling.
#[inline(always)]
unsafe fn map(mut x: Lanes, to: *mut f32, len: usize, f: impl Fn(V) -> V) {
    for at in (0..len.div_ceil(CHUNK)).map(|chunk| chunk * CHUNK) {
        unroll!(i in [0, 4, 8, 12] { f(x.at(i)).store(to.add(at).add(i)); });
        x = x.skip(CHUNK);
    }
}

#[inline(never)]
unsafe fn map_long(mut x: Lanes, to: *mut f32, len: usize, f: impl Fn(V) -> V) {
    for at in (0..len.div_ceil(4)).map(|vector| vector * 4) {
        f(x.at(0)).store(to.add(at));
        x = x.skip(4);
    }
}

#[inline(always)]
unsafe fn zip(mut a: Lanes, mut b: Lanes, to: *mut f32, len: usize, f: impl Fn(V, V) -> V) {
    for at in (0..len.div_ceil(CHUNK)).map(|chunk| chunk * CHUNK) {
        unroll!(i in [0, 4, 8, 12] { f(a.at(i), b.at(i)).store(to.add(at).add(i)); });
        (a, b) = (a.skip(CHUNK), b.skip(CHUNK));
    }
}

/// For the rare functions that have no vector form.
#[inline(never)]
unsafe fn zip_scalars(a: Lanes, b: Lanes, to: *mut f32, len: usize, f: fn(f32, f32) -> f32) {
    (0..len).for_each(|at| *to.add(at) = f(*a.skip(at).start, *b.skip(at).start));
}

fn int(word: f32) -> i32 {
    word.to_bits() as i32
}

fn word(value: i32) -> f32 {
    f32::from_bits(value as u32)
}

pub(super) unsafe fn unary(f: Unary, dtype: DType, x: Lanes, to: *mut f32, len: usize) {
    let zero = V::zero();
    match (f, dtype) {
        (Unary::Neg, DType::I32) => map(x, to, len, |x| zero.int_sub(x)),
        (Unary::Abs, DType::I32) => map_long(x, to, len, |x| x.int_max(zero.int_sub(x))),
        (Unary::Sign, DType::I32) => map_long(x, to, len, |x| x.int_lt(zero).int_sub(zero.int_lt(x))),
        (Unary::Cast, DType::I32) => map(x, to, len, V::int_to_float),
        (Unary::Cast, _) => map_long(x, to, len, V::float_to_int),
        (Unary::Neg, _) => {
            let [minus_one] = constants([-1.0]);
            map(x, to, len, |x| x * minus_one);
        }
        (Unary::Abs, _) => map(x, to, len, V::abs),
        (Unary::Sign, _) => map_long(x, to, len, |x| x.lt(zero).int_sub(zero.lt(x)).int_to_float()),
        (Unary::Floor, _) => map_long(x, to, len, V::floor),
        (Unary::Ceil, _) => map_long(x, to, len, V::ceil),
        (Unary::Round, _) => map_long(x, to, len, V::round),
        (Unary::Sqrt, _) => map_long(x, to, len, V::sqrt),
        (Unary::Relu, _) => map(x, to, len, |x| x.max(zero)),
        (Unary::IsNan, _) => map_long(x, to, len, |x| x.is_nan().shr(31)),
        (Unary::Exp, _) => map_long(x, to, len, exp()),
        (Unary::Log, _) => map_long(x, to, len, log()),
        (Unary::Expm1, _) => {
            let (exp, series, [near]) = (exp(), constants(EXP_SERIES), constants([LN_2 / 2.0]));
            map_long(x, to, len, move |x| x.abs().lt(near).select(x * polynomial(x, &series), exp(x) - series[5]));
        }
        (Unary::Log1p, _) => {
            let (log, [one, infinity]) = (log(), constants([1.0, f32::INFINITY]));
            // The quotient cancels the rounding of 1 + x. A tiny x and infinity are their own answers.
            map_long(x, to, len, move |x| {
                let correction = x / (one + x - one);
                ((one + x).eq(one) | x.eq(infinity)).select(x, log(one + x) * correction)
            });
        }
        (Unary::Sigmoid, _) => {
            let (exp, [one]) = (exp(), constants([1.0]));
            map_long(x, to, len, move |x| one / (one + exp(zero - x)));
        }
        (Unary::Tanh, _) => {
            let p = [1.335_469_2e-8, 2.060_910_6e-5, 0.003_495_589_6, 0.133_810_27, 1.0];
            map_long(
                x,
                to,
                len,
                saturating(9.0, p, [7.776_571_4e-7, 3.285_637_4e-4, 0.025_876_988, 0.467_143_42, 1.0]),
            );
        }
        (Unary::Erf, _) => {
            let p = [
                2.066_469_5e-6,
                2.850_63e-4,
                0.003_738_376_5,
                0.052_668_177,
                0.189_667_52,
                std::f32::consts::FRAC_2_SQRT_PI,
            ];
            let q = [3.827_002_4e-5, 0.001_157_383_8, 0.014_914_338_5, 0.113_819_25, 0.501_421_3, 1.0];
            map_long(x, to, len, saturating(3.9, p, q));
        }
        (Unary::Atan, _) => map_long(x, to, len, atan()),
        (Unary::SortKey, _) => map_long(x, to, len, |x| {
            let size = x.abs();
            x.is_nan().select(V::bits(i32::MAX as u32), x.int_lt(zero).select(zero.int_sub(size), size))
        }),
        (Unary::Sin, _) => zip_scalars(x, x, to, len.max(CHUNK), |x, _| x.sin()),
        (Unary::Cos, _) => zip_scalars(x, x, to, len.max(CHUNK), |x, _| x.cos()),
    }
}

fn int_pow(base: i32, exponent: i32) -> i32 {
    if exponent < 0 && base.unsigned_abs() != 1 { 0 } else { base.wrapping_pow(exponent.unsigned_abs()) }
}

pub(super) unsafe fn binary(f: Binary, dtype: DType, a: Lanes, b: Lanes, to: *mut f32, len: usize) {
    match (f, dtype) {
        (Binary::Add, DType::F32) => zip(a, b, to, len, V::plus),
        (Binary::Sub, DType::F32) => zip(a, b, to, len, V::minus),
        (Binary::Mul, DType::F32) => zip(a, b, to, len, V::times),
        (Binary::Div, DType::F32) => zip(a, b, to, len, V::over),
        (Binary::Rem, _) => zip_scalars(a, b, to, len, |a, b| a % b),
        (Binary::Pow, DType::F32) => zip_scalars(a, b, to, len, f32::powf),
        (Binary::Max, DType::F32) => zip(a, b, to, len, |a, b| a.max(b) | b.is_nan()),
        (Binary::Min, DType::F32) => zip(a, b, to, len, |a, b| a.min(b) | b.is_nan()),
        (Binary::Eq, DType::F32) => zip(a, b, to, len, |a, b| a.eq(b).shr(31)),
        (Binary::Ne, DType::F32) => zip(a, b, to, len, |a, b| a.ne(b).shr(31)),
        (Binary::Lt, DType::F32) => zip(a, b, to, len, |a, b| a.lt(b).shr(31)),
        (Binary::Le, DType::F32) => zip(a, b, to, len, |a, b| a.le(b).shr(31)),
        (Binary::Add, _) => zip(a, b, to, len, V::int_add),
        (Binary::Sub, _) => zip(a, b, to, len, V::int_sub),
        (Binary::Mul, _) => zip(a, b, to, len, V::int_mul),
        (Binary::Div, _) => {
            zip_scalars(a, b, to, len, |a, b| word(if int(b) == 0 { 0 } else { int(a).wrapping_div(int(b)) }))
        }
        (Binary::Pow, _) => zip_scalars(a, b, to, len, |a, b| word(int_pow(int(a), int(b)))),
        (Binary::Max, _) => zip(a, b, to, len, V::int_max),
        (Binary::Min, _) => zip(a, b, to, len, V::int_min),
        (Binary::Eq, _) => zip(a, b, to, len, |a, b| a.int_eq(b).shr(31)),
        (Binary::Ne, _) => zip(a, b, to, len, |a, b| V::bits(1).without(a.int_eq(b))),
        (Binary::Lt, _) => zip(a, b, to, len, |a, b| a.int_lt(b).shr(31)),
        (Binary::Le, _) => zip(a, b, to, len, |a, b| V::bits(1).without(b.int_lt(a))),
        (Binary::Hash, _) => {
            // The same steps as `hash_i` in shaders/common/scalar.wgsl.
            let [first, second, offset] = constants([0x7feb_352d, 0x846c_a68b, 0x9e37_79b9].map(f32::from_bits));
            let mix = |x: V| {
                let x = (x ^ x.shr(16)).int_mul(first);
                let x = (x ^ x.shr(15)).int_mul(second);
                x ^ x.shr(16)
            };
            zip(a, b, to, len, |a, b| mix(mix(a.int_add(offset)).int_add(b)).shr(1));
        }
    }
}

pub(super) unsafe fn select(mut condition: Lanes, mut a: Lanes, mut b: Lanes, to: *mut f32, len: usize) {
    for at in (0..len.div_ceil(CHUNK)).map(|chunk| chunk * CHUNK) {
        unroll!(i in [0, 4, 8, 12] { condition.at(i).int_eq(V::zero()).select(b.at(i), a.at(i)).store(to.add(at).add(i)); });
        (condition, a, b) = (condition.skip(CHUNK), a.skip(CHUNK), b.skip(CHUNK));
    }
}

/// Folds `len` values. Each stretch of 512 has running values of its own, which keeps a long sum accurate.
#[inline(always)]
unsafe fn fold(mut x: Lanes, len: usize, identity: V, f: impl Fn(V, V) -> V) -> f32 {
    let (mut total, mut left) = (identity, len);
    while left >= CHUNK {
        let mut partial = [identity, identity, identity, identity];
        for _ in 0..(left / CHUNK).min(32) {
            unroll!(i in [0, 1, 2, 3] { partial[i] = f(partial[i], x.at(4 * i)); });
            (x, left) = (x.skip(CHUNK), left - CHUNK);
        }
        total = f(total, f(f(partial[0], partial[1]), f(partial[2], partial[3])));
    }
    let lanes = V::from_lanes([word(0), word(1), word(2), word(3)]);
    for at in (0..left.div_ceil(4)).map(|vector| vector * 4) {
        total = f(total, lanes.int_lt(V::bits((left - at) as u32)).select(x.at(at), identity));
    }
    let [a, b, c, d] = V::transpose([total, total, total, total]);
    f(f(a, b), f(c, d)).lanes()[0]
}

pub(super) unsafe fn reduce(reducer: Reducer, dtype: DType, x: Lanes, len: usize) -> f32 {
    let identity = V::bits(reducer.identity(dtype));
    match (reducer, dtype) {
        (Reducer::Sum, DType::F32) => fold(x, len, identity, V::plus),
        (Reducer::Max, DType::F32) => fold(x, len, identity, |a, b| a.max(b) | b.is_nan()),
        (Reducer::Min, DType::F32) => fold(x, len, identity, |a, b| a.min(b) | b.is_nan()),
        (Reducer::Sum, _) => fold(x, len, identity, V::int_add),
        (Reducer::Max, _) => fold(x, len, identity, V::int_max),
        (Reducer::Min, _) => fold(x, len, identity, V::int_min),
    }
}

/// Folds each of `rows` dense rows into `totals`, which has room for a last whole chunk.
pub(super) unsafe fn reduce_rows(reducer: Reducer, dtype: DType, x: Lanes, [rows, cols]: [usize; 2], totals: *mut f32) {
    if (reducer, dtype) != (Reducer::Sum, DType::F32) {
        return (0..rows)
            .for_each(|row| binary(reducer.binary(), dtype, Lanes::dense(totals), x.skip(row * cols), totals, cols));
    }
    for column in (0..cols.div_ceil(CHUNK)).map(|chunk| chunk * CHUNK) {
        let (mut sums, mut x, totals) = (V::zeros::<4>(), x.skip(column), totals.add(column));
        for _ in 0..rows {
            unroll!(i in [0, 1, 2, 3] { sums[i] = sums[i] + x.at(4 * i); });
            x = x.skip(cols);
        }
        unroll!(i in [0, 1, 2, 3] { (V::load(totals.add(4 * i)) + sums[i]).store(totals.add(4 * i)); });
    }
}
