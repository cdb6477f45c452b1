//! Probabilities of exactly zero, and of exactly one, that are added to a law.

use rand::RngExt;

use super::{Law, Values};
use crate::data::support::Support;
use crate::numeric::random::Random;
use crate::numeric::special::Tails;

/// Which values have a probability of their own.
#[derive(Clone, Copy, Default)]
pub(in crate::emission) struct Inflation {
    pub zeros: bool,
    pub ones: bool,
}

impl Inflation {
    /// Which of the [`Masses`] are parameters.
    pub(super) fn values(self) -> impl Iterator<Item = usize> + Clone {
        (0..2).filter(move |&value| [self.zeros, self.ones][value])
    }

    pub(super) fn count(self) -> usize {
        self.values().count()
    }

    /// A law's support, with the inflated values.
    pub(super) fn widened(self, mut support: Support) -> Support {
        support.low = if self.zeros { 0.0 } else { support.low };
        support.high = if self.ones { 1.0 } else { support.high };
        support
    }

    /// The reverse of [`Self::widened`].
    pub(super) fn narrowed(self, mut support: Support) -> Support {
        support.low =
            if self.zeros && !support.whole { Support::POSITIVE.low } else { support.low };
        support.high = if self.ones { Support::FRACTION.high } else { support.high };
        support
    }
}

/// The chances of an inflated zero and of an inflated one. The law has the rest.
#[derive(Clone, Copy, Default)]
pub(super) struct Masses(pub [f64; 2]);

impl Masses {
    pub fn rest(self) -> f64 {
        (1.0 - self.0[0] - self.0[1]).max(0.0)
    }

    /// A draw, given the `support` of the law alone.
    pub fn draw(
        self,
        (law, values): (&(impl Law + ?Sized), Values),
        support: Support,
        random: &mut Random,
    ) -> f64 {
        let [zero, one] = self.0;
        match if zero + one > 0.0 { random.random() } else { 1.0 } {
            chance if chance < zero => 0.0,
            chance if chance < zero + one => 1.0,
            // Rounding can put a draw on the edge of an open support.
            _ => law.draw(values, random).clamp(support.low, support.high),
        }
    }

    /// The tails at `x`, given those of the law.
    pub fn tails(self, (below, above): Tails, x: f64) -> Tails {
        let (reached, left) = self.0.split_at(usize::from(x >= 0.0) + usize::from(x >= 1.0));
        let tail = |own: f64, masses: &[f64]| {
            masses.iter().fold(self.rest() * own, |sum, mass| sum + mass)
        };
        (tail(below, reached), tail(above, left))
    }

    /// The mean, given that of the law.
    pub fn mean(self, mean: f64) -> f64 {
        self.rest() * mean + self.0[1]
    }
}
