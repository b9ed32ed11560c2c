//! Initial weights, the same for a seed on every machine.

use std::f32::consts::TAU;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Init {
    Constant(f32),
    /// From minus this bound to plus it.
    Uniform(f32),
    /// With this standard deviation.
    Normal(f32),
}

impl Init {
    /// What torch.nn's linear and convolution layers use for both weight and bias.
    pub fn torch(fan_in: usize) -> Self {
        Self::Uniform(1.0 / (fan_in.max(1) as f32).sqrt())
    }

    /// A variance of 2 / `fan_in`, which keeps the scale of activations through a ReLU.
    pub fn he(fan_in: usize) -> Self {
        Self::Uniform((6.0 / fan_in as f32).sqrt())
    }

    /// Glorot and Bengio's, for a matrix of this shape.
    pub fn xavier([rows, columns]: [usize; 2]) -> Self {
        Self::Uniform((6.0 / (rows as f32 + columns as f32)).sqrt())
    }

    pub fn sample(self, rng: &mut Rng) -> f32 {
        match self {
            Self::Constant(value) => value,
            Self::Uniform(bound) => (2.0 * rng.unit() - 1.0) * bound,
            Self::Normal(std) => std * (-2.0 * (1.0 - rng.unit()).ln()).sqrt() * (TAU * rng.unit()).cos(),
        }
    }
}

/// SplitMix64.
pub(crate) struct Rng(u64);

impl Rng {
    /// A stream for each name, so that adding a layer leaves the others' weights as they were.
    pub fn new(seed: u64, name: &str) -> Self {
        name.bytes().fold(Self(seed), |mut rng, byte| Self(rng.bits() ^ u64::from(byte)))
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// From 0 up to 1.
    pub fn unit(&mut self) -> f32 {
        (self.bits() >> 40) as f32 / (1 << 24) as f32
    }
}
