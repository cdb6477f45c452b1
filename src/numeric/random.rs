//! Seeded random numbers that are the same on every platform.

use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Gamma, StandardNormal};

pub(crate) type Random = rand::rngs::ChaCha8Rng;

/// One of many independent streams of a seed, so that parallel work is repeatable.
pub(crate) fn stream(seed: u64, stream: usize) -> Random {
    let mut random = Random::seed_from_u64(seed);
    random.set_stream(stream as u64);
    random
}

pub(crate) fn normal(random: &mut Random) -> f64 {
    StandardNormal.sample(random)
}

/// A gamma draw with unit scale, or NaN unless `shape` is positive.
pub(crate) fn gamma(shape: f64, random: &mut Random) -> f64 {
    Gamma::new(shape, 1.0).map_or(f64::NAN, |gamma| gamma.sample(random))
}

/// An index drawn in proportion to `weights`. It is 0 if they are all zero.
pub(crate) fn choose(weights: impl Iterator<Item = f64> + Clone, random: &mut Random) -> usize {
    let mut left = random.random::<f64>() * weights.clone().sum::<f64>();
    let mut chosen = 0;
    for (index, weight) in weights.enumerate().filter(|&(_, weight)| weight > 0.0) {
        chosen = index;
        left -= weight;
        if left < 0.0 {
            break;
        }
    }
    chosen
}

/// Numbers in `[0, 1)` that cover it evenly and never fall into step with a period in the data.
pub(crate) fn scattered(index: usize) -> f64 {
    (index as f64 * 0.618_033_988_749_895).fract()
}
