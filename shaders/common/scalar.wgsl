// A GPU may assume that infinities and NaN never occur, and its built-ins overflow or lose accuracy at the edges.
// So special values are made and tested through their bits, and each edge is guarded. It may also reorder sums and
// products, so whatever depends on their exact rounding is done in integers.
fn is_nan(x: f32) -> bool { return (as_u32(x) & 0x7fffffffu) > 0x7f800000u; }

fn is_finite(x: f32) -> bool { return (as_u32(x) & 0x7fffffffu) < 0x7f800000u; }

fn infinity() -> f32 { return as_f32(0x7f800000u); }

fn not_a_number() -> f32 { return as_f32(0x7fc00000u); }

fn quotient(a: i32, b: i32) -> i32 { return i32(u32(a) / u32(b)); }

fn modulo(a: i32, b: i32) -> i32 { return i32(u32(a) % u32(b)); }

// A normal number is significand * 2^(exponent - 150), with the exponent from 1 to 254.
fn exponent_of(x: f32) -> i32 { return i32((as_u32(x) >> 23u) & 255u); }

fn significand_of(x: f32) -> u32 { return (as_u32(x) & 0x7fffffu) | 0x800000u; }

fn isnan_f(x: f32) -> i32 { return i32(is_nan(x)); }

fn abs_f(x: f32) -> f32 { return abs(x); }

fn abs_i(x: i32) -> i32 { return abs(x); }

fn sign_f(x: f32) -> f32 { return f32(x > 0.0) - f32(x < 0.0); }

fn sign_i(x: i32) -> i32 { return i32(x > 0) - i32(x < 0); }

fn floor_f(x: f32) -> f32 { return floor(x); }

fn ceil_f(x: f32) -> f32 { return ceil(x); }

fn round_f(x: f32) -> f32 { return round_even(x); }

fn relu_f(x: f32) -> f32 { return select(max(x, 0.0), x, is_nan(x)); }

// The built-in may miss the root of a perfect square by a last place.
fn sqrt_f(x: f32) -> f32 {
  let root: f32 = sqrt(x);
  let whole: f32 = round_even(root);
  return select(select(root, whole, whole * whole == x), not_a_number(), x < 0.0);
}

fn cast_i(x: i32) -> f32 { return f32(x); }

fn cast_f(x: f32) -> i32 {
  if (is_nan(x)) { return 0; }
  return select(i32(clamp(x, -2147483648.0, 2147483520.0)), 2147483647, x >= 2147483648.0);
}

fn exp_f(x: f32) -> f32 {
  return select(select(select(exp(x), infinity(), x > 88.72283), 0.0, x < -87.33), x, is_nan(x));
}

fn expm1_f(x: f32) -> f32 {
  let series: f32 = x * (1.0 + x * (0.5 + x * (0.16666667 + x * (0.041666668 + x * (0.008333334 + x * 0.0013888889)))));
  return select(exp_f(x) - 1.0, series, abs(x) < 0.34657359);
}

// log((1 + r) / (1 - r)), for |r| up to 0.18.
fn log_ratio(r: f32) -> f32 {
  let s: f32 = r * r;
  return r * (2.0 + s * (0.6666667 + s * (0.4 + s * (0.2857143 + s * 0.22222222))));
}

fn log_f(x: f32) -> f32 {
  if (x < 0.0) { return not_a_number(); }
  if (!is_finite(x)) { return x; }
  if (x == 0.0) { return -infinity(); }
  // Near 1 the built-in has only an absolute error bound.
  return select(log(x), log_ratio((x - 1.0) / (x + 1.0)), x > 0.71 && x < 1.41);
}

fn log1p_f(x: f32) -> f32 {
  return select(log_f(1.0 + x), log_ratio(x / (2.0 + x)), x > -0.29 && x < 0.41);
}

// The upper 32 bits of a product.
fn high_product(a: u32, b: u32) -> u32 {
  let first: u32 = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let second: u32 = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
  return (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u);
}

// The bits of 1 / 2π, of which the first word is the whole part.
fn turn_word(at: i32) -> u32 {
  let first: vec4u = vec4u(0x00000000u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u);
  let second: vec4u = vec4u(0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau);
  return first[at & 3] * u32(at < 4) + second[at & 3] * u32(at >= 4);
}

// 32 of those bits, from any place.
fn turn_bits(place: i32) -> u32 {
  let shift: u32 = u32(place & 31);
  return (turn_word(place >> 5u) << shift) | ((turn_word((place >> 5u) + 1) >> 1u) >> (31u - shift));
}

// sin(|x| + quarters * π / 2). The built-in is good to only 2^-11, and only within one turn. As in Payne and Hanek's
// method, the significand times the right bits of 1 / 2π is the fraction of a turn, to 64 bits, for any finite x.
fn sine(x: f32, quarters: i32) -> f32 {
  let significand: u32 = significand_of(x);
  let place: i32 = max(exponent_of(x) - 118, 0);
  let carried: u32 = high_product(significand, turn_bits(place + 64));
  let low: u32 = significand * turn_bits(place + 32) + carried;
  let high: u32 = significand * turn_bits(place) + high_product(significand, turn_bits(place + 32)) + u32(low < carried);
  let nearest: u32 = (high + 0x20000000u) >> 30u;
  // What is left over is made positive in integers, so that the sum of its two halves cancels nothing.
  let flip: u32 = u32(i32(high << 2u) >> 31u);
  let rest: f32 = (f32((high ^ flip) & 0x3fffffffu) + f32(low ^ flip) * 2.3283064e-10) * 1.4629181e-9;
  let is_small: bool = abs(x) < 0.785;
  let r: f32 = select(select(rest, -rest, flip != 0u), abs(x), is_small);
  let quadrant: i32 = select(i32(nearest), 0, is_small) + quarters;
  let s: f32 = r * r;
  let odd: f32 = r + r * s * (-0.16666667 + s * (0.008333334 + s * (-1.984127e-4 + s * 2.7557319e-6)));
  let even: f32 = 1.0 + s * (-0.5 + s * (0.041666668 + s * (-0.0013888889 + s * 2.4801587e-5)));
  let size: f32 = select(odd, even, (quadrant & 1) != 0);
  return select(not_a_number(), clamp(select(size, -size, (quadrant & 2) != 0), -1.0, 1.0), is_finite(x));
}

fn sin_f(x: f32) -> f32 { return sine(x, select(0, 2, x < 0.0)); }

fn cos_f(x: f32) -> f32 { return sine(x, 1); }

// As in src/backend/cpu/math.rs. The built-in is good to only 4096 units in the last place.
fn atan_f(x: f32) -> f32 {
  let size: f32 = min(abs(x), 1e30);
  let r: f32 = select(select((size - 1.0) / (size + 1.0), -1.0 / size, size > 2.4142137), size, size <= 0.41421357);
  let turned: f32 = select(select(0.7853982, 1.5707964, size > 2.4142137), 0.0, size <= 0.41421357);
  let s: f32 = r * r;
  let series: f32 = 1.0 + s * (-0.33333334 + s * (0.2 + s * (-0.14285715 + s * (0.11111111 + s * (-0.09090909 + s * 0.07692308)))));
  return select(sign_f(x) * (turned + r * series), x, is_nan(x));
}

fn sortkey_f(x: f32) -> i32 {
  let size: i32 = i32(as_u32(x) & 0x7fffffffu);
  return select(select(size, -size, i32(as_u32(x)) < 0), 2147483647, is_nan(x));
}

// The same fits as in src/backend/cpu/math.rs.
fn erf_f(x: f32) -> f32 {
  let c: f32 = clamp(x, -3.9, 3.9);
  let s: f32 = c * c;
  let p: f32 = 1.1283791 + s * (0.18966752 + s * (0.052668177 + s * (0.0037383765 + s * (2.85063e-4 + s * 2.0664695e-6))));
  let q: f32 = 1.0 + s * (0.5014213 + s * (0.11381925 + s * (0.0149143385 + s * (0.0011573838 + s * 3.8270024e-5))));
  return select(select(clamp(c * p / q, -1.0, 1.0), sign_f(x), abs(x) >= 3.9), x, is_nan(x));
}

fn tanh_f(x: f32) -> f32 {
  let c: f32 = clamp(x, -9.0, 9.0);
  let s: f32 = c * c;
  let p: f32 = 1.0 + s * (0.13381027 + s * (0.0034955896 + s * (2.0609106e-5 + s * 1.3354692e-8)));
  let q: f32 = 1.0 + s * (0.46714342 + s * (0.025876988 + s * (3.2856374e-4 + s * 7.7765714e-7)));
  return select(select(clamp(c * p / q, -1.0, 1.0), sign_f(x), abs(x) >= 9.0), x, is_nan(x));
}

fn sigmoid_f(x: f32) -> f32 {
  let small: f32 = exp_f(-abs(x));
  return select(1.0, small, x < 0.0) / (1.0 + small);
}

// Correctly rounded, as on a CPU. The built-in may be 2.5 last places off, which makes 407 / 37 less than 11. So it
// only guesses the significand, and the exact remainder of that guess corrects it. No quotient is ever a tie.
fn div_f(a: f32, b: f32) -> f32 {
  let bottom: u32 = significand_of(b);
  let is_below: u32 = u32(significand_of(a) < bottom);
  let top: u32 = significand_of(a) << is_below;
  let reciprocal: f32 = 1.0 / f32(bottom);
  let guess: u32 = u32(f32(top) * 8388608.0 * reciprocal);
  let rest: i32 = i32((top << 23u) - guess * bottom);
  let missed: i32 = i32(floor(f32(rest) * reciprocal));
  let rounded: i32 = i32(guess) + missed + i32(2 * (rest - missed * i32(bottom)) > i32(bottom));
  let exponent: i32 = exponent_of(a) - exponent_of(b) + 127 - i32(is_below);
  let exact: f32 = as_f32(((as_u32(a) ^ as_u32(b)) & 0x80000000u) | (u32(rounded) + (u32(exponent - 1) << 23u)));
  let is_normal: bool = max(max(u32(exponent_of(a) - 1), u32(exponent_of(b) - 1)), u32(exponent - 1)) < 254u;
  // Some GPUs give 0 for 0 / 0.
  let are_zeros: bool = ((as_u32(a) | as_u32(b)) << 1u) == 0u;
  return select(select(a / b, not_a_number(), are_zeros), exact, is_normal);
}

fn div_i(a: i32, b: i32) -> i32 {
  if (b == 0) { return 0; }
  return quotient(abs(a), abs(b)) * select(1, -1, (a < 0) != (b < 0));
}

// Long division of the significands, eight bits at a time. The built-in rounds a quotient, and so is not exact.
fn rem_f(a: f32, b: f32) -> f32 {
  let top: u32 = as_u32(a) & 0x7fffffffu;
  let bottom: u32 = as_u32(b) & 0x7fffffffu;
  if (!is_finite(a) || is_nan(b) || bottom == 0u) { return not_a_number(); }
  if (top < bottom) { return a; }
  let top_exponent: i32 = max(i32(top >> 23u), 1);
  let bottom_exponent: i32 = max(i32(bottom >> 23u), 1);
  let divisor: u32 = bottom - (u32(bottom_exponent - 1) << 23u);
  var rest: u32 = (top - (u32(top_exponent - 1) << 23u)) % divisor;
  for (var bits: i32 = top_exponent - bottom_exponent; bits > 0; bits -= 8) {
    rest = (rest << u32(min(bits, 8))) % divisor;
  }
  let size: f32 = f32(rest) * 1.1920929e-7 * as_f32(u32(bottom_exponent) << 23u);
  return select(size, -size, a < 0.0);
}

// The built-in goes through a logarithm, so it is inexact for small powers and undefined for a negative base.
fn pow_f(a: f32, b: f32) -> f32 {
  if ((b == 0.0 && !is_nan(b)) || (a == 1.0 && !is_nan(a))) { return 1.0; }
  if (is_nan(a) || is_nan(b)) { return not_a_number(); }
  let whole: bool = floor(b) == b;
  if (whole && abs(b) <= 32.0) {
    var result: f32 = 1.0;
    var square: f32 = select(a, 1.0 / a, b < 0.0);
    for (var n: i32 = i32(abs(b)); n > 0; n = n >> 1u) {
      result = select(result, result * square, (n & 1) != 0);
      square = square * square;
    }
    return result;
  }
  if (a < 0.0 && !whole && is_finite(a)) { return not_a_number(); }
  let size: f32 = exp_f(b * log_f(abs(a)));
  return select(size, -size, a < 0.0 && whole && floor(b * 0.5) != b * 0.5);
}

fn pow_i(a: i32, b: i32) -> i32 {
  if (b < 0 && abs(a) != 1) { return 0; }
  var result: i32 = 1;
  var square: i32 = a;
  for (var n: i32 = abs(b); n > 0; n = n >> 1u) {
    result = select(result, result * square, (n & 1) != 0);
    square = square * square;
  }
  return result;
}

fn max_f(a: f32, b: f32) -> f32 { return select(select(max(a, b), b, is_nan(b)), a, is_nan(a)); }

fn min_f(a: f32, b: f32) -> f32 { return select(select(min(a, b), b, is_nan(b)), a, is_nan(a)); }

fn max_i(a: i32, b: i32) -> i32 { return max(a, b); }

fn min_i(a: i32, b: i32) -> i32 { return min(a, b); }

fn are_numbers(a: f32, b: f32) -> i32 { return i32(!is_nan(a)) & i32(!is_nan(b)); }

fn eq_f(a: f32, b: f32) -> i32 { return i32(a == b) & are_numbers(a, b); }

fn ne_f(a: f32, b: f32) -> i32 { return 1 - eq_f(a, b); }

fn lt_f(a: f32, b: f32) -> i32 { return i32(a < b) & are_numbers(a, b); }

fn le_f(a: f32, b: f32) -> i32 { return i32(a <= b) & are_numbers(a, b); }

fn eq_i(a: i32, b: i32) -> i32 { return i32(a == b); }

fn ne_i(a: i32, b: i32) -> i32 { return i32(a != b); }

fn lt_i(a: i32, b: i32) -> i32 { return i32(a < b); }

fn le_i(a: i32, b: i32) -> i32 { return i32(a <= b); }

fn where_f(condition: i32, a: f32, b: f32) -> f32 { return select(b, a, condition != 0); }

fn where_i(condition: i32, a: i32, b: i32) -> i32 { return select(b, a, condition != 0); }

fn scramble(word: u32) -> u32 {
  let first: u32 = (word ^ (word >> 16u)) * 0x7feb352du;
  let second: u32 = (first ^ (first >> 15u)) * 0x846ca68bu;
  return second ^ (second >> 16u);
}

fn hash_i(a: i32, b: i32) -> i32 { return i32(scramble(scramble(u32(a) + 0x9e3779b9u) + u32(b)) >> 1u); }

// An index along an axis of `size`: negative ones count from the end, and the rest are clamped.
fn wrap_index(index: i32, size: i32) -> i32 { return clamp(select(index, index + size, index < 0), 0, size - 1); }
