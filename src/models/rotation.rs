//! Rotary position embeddings: each pair of a head's elements, half its width apart, turns by an angle that grows with
//! the token's position.

use std::f32::consts::TAU;

use super::config::Config;
use crate::error::{Result, bail, ensure};
use crate::ir::{Unary, Value};

/// The angles of some tokens.
#[derive(Clone, Copy)]
pub(super) struct Rotation<'g> {
    /// Both are [tokens, 1, 1, 2, half a head]. The first half's angles are negated.
    cosines: Value<'g>,
    sines: Value<'g>,
}

impl<'g> Rotation<'g> {
    /// From i32 positions [tokens], and the angle of each pair at position 1.
    pub fn new(positions: Value<'g>, frequencies: Value<'g>) -> Self {
        let signs = positions.graph.iota(&[2, 1]).float() * 2.0 - 1.0;
        let angles = positions.float().reshape(&[positions.count(), 1, 1, 1, 1]) * frequencies * signs;
        Self { cosines: angles.unary(Unary::Cos), sines: angles.unary(Unary::Sin) }
    }

    /// For [tokens, any, heads, width].
    pub fn apply(self, x: Value<'g>) -> Value<'g> {
        let halves = x.reshape(&[x.size(0), x.size(1), x.size(2), 2, x.size(3) / 2]);
        (halves * self.cosines + halves.flip(3) * self.sines).reshape(&x.shape())
    }
}

/// In f32 throughout, as in transformers: thousands of positions later, a last place matters.
pub(super) fn frequencies(head_width: usize, base: f64, slowing: f64) -> Result<Vec<f32>> {
    ensure!(head_width.is_multiple_of(2), Format, "a head of width {head_width} cannot be rotated in pairs");
    let is_sound = (1e-3..1e30).contains(&base) && (1e-3..1e30).contains(&slowing);
    ensure!(is_sound, Format, "the rope's base and its scaling factor must be positive");
    let frequency = |pair: usize| 1.0 / (base as f32).powf((2 * pair) as f32 / head_width as f32) / slowing as f32;
    Ok((0..head_width / 2).map(frequency).collect())
}

/// By a config of transformers 4, which has `rope_theta` and `rope_scaling`, or of 5, which has `rope_parameters`.
pub(super) fn read(config: &Config, head_width: usize, longest: usize) -> Result<Vec<f32>> {
    let [older, newer] = ["rope_scaling", "rope_parameters"].map(|key| config.0.get(key));
    ensure!(
        [&older, &newer].iter().all(|rope| rope.is_null() || rope.is_object()),
        Format,
        "the config's rope settings must be an object"
    );
    let rope = Config(if older.keys().is_empty() { newer } else { older });
    let is_nested = rope.0.keys().iter().any(|key| rope.0.get(key).is_object());
    ensure!(!is_nested, Unsupported, "rope settings for each type of layer are not supported");
    let share = rope.number("partial_rotary_factor", config.number("partial_rotary_factor", 1.0)?)?;
    ensure!(share == 1.0, Unsupported, "the setting partial_rotary_factor is not supported");

    let (base, factor) = (rope.number("rope_theta", config.number("rope_theta", 1e4)?)?, rope.number("factor", 0.0)?);
    match &rope.text("rope_type", &rope.text("type", "default")?)?[..] {
        "default" => frequencies(head_width, base, 1.0),
        "linear" => frequencies(head_width, base, factor),
        "llama3" => {
            let original = rope.size("original_max_position_embeddings", longest)? as f32;
            let [low, high] =
                [rope.number("low_freq_factor", 0.0)? as f32, rope.number("high_freq_factor", 0.0)? as f32];
            ensure!(
                factor > 0.0 && 0.0 < low && low <= high,
                Format,
                "llama3 rope scaling needs a factor, a low_freq_factor and a high_freq_factor"
            );
            // Slow pairs are slowed further, quick ones are left alone, and those between are blended.
            let blended = |frequency: f32| {
                let turns = original / (TAU / frequency);
                let kept = if turns <= low { 0.0 } else { ((turns - low) / (high - low)).min(1.0) };
                (1.0 - kept) * frequency / factor as f32 + kept * frequency
            };
            Ok(frequencies(head_width, base, 1.0)?.into_iter().map(blended).collect())
        }
        other => bail!(Unsupported, "rope scaling \"{other}\" is not supported: expected linear or llama3"),
    }
}
