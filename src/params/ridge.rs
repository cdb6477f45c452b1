//! A penalty on the squares of slopes, which draws them toward zero.
//!
//! Slopes are measured in standard units. The effects of a category's levels are measured from
//! their mean, counting the zero of the first level, so it does not matter which level that is.

use std::ops::Range;

use super::Derivatives;
use crate::numeric::dot;

/// The penalty on rows of coefficients is half of a quadratic form in them.
#[derive(Clone, Debug)]
pub(crate) struct Ridge {
    /// The weight on the square of each coefficient of a row. It is zero for an intercept.
    pub weights: Vec<f64>,
    /// The places in a row that hold the levels of each category, apart from its first.
    pub categories: Vec<Range<usize>>,
    /// If rows are the log odds of so many outcomes, which are measured from their mean too.
    /// Otherwise it is one.
    pub outcomes: usize,
}

impl Ridge {
    /// The same on rows whose intercepts are stored elsewhere.
    pub fn without_intercept(&self) -> Self {
        let categories = self.categories.iter().map(|own| own.start - 1..own.end - 1).collect();
        Self { weights: self.weights[1..].to_vec(), categories, ..*self }
    }

    /// How the penalty joins two rows. Two outcomes have the penalty of their one log odds.
    pub fn coupling(&self, row: usize, other: usize) -> f64 {
        let same = f64::from(row == other);
        if self.outcomes > 1 { 2.0 * (same - 1.0 / self.outcomes as f64) } else { same }
    }

    /// The gradient of the penalty in the `rows` of one set of outcomes, or in one row.
    pub fn pull(&self, rows: &[f64]) -> Vec<f64> {
        let (len, mut own) = (self.weights.len(), rows.to_vec());
        for row in own.chunks_exact_mut(len) {
            for levels in &self.categories {
                let mean = row[levels.clone()].iter().sum::<f64>() / (1 + levels.len()) as f64;
                row[levels.clone()].iter_mut().for_each(|effect| *effect -= mean);
            }
            row.iter_mut().zip(&self.weights).for_each(|(slope, weight)| *slope *= weight);
        }
        let joined = |at: usize| {
            let like = own[at % len..].iter().step_by(len).enumerate();
            like.map(|(row, pull)| self.coupling(at / len, row) * pull).sum()
        };
        (0..own.len()).map(joined).collect()
    }

    /// The second derivative of the penalty in two places of such rows.
    fn curvature(&self, a: usize, b: usize) -> f64 {
        let (len, coupling) = (self.weights.len(), |len| self.coupling(a / len, b / len));
        let holds = |levels: &&Range<usize>| [a, b].iter().all(|at| levels.contains(&(at % len)));
        let shared = self.categories.iter().find(holds).map(|levels| 1 + levels.len());
        let own = f64::from(a % len == b % len) - shared.map_or(0.0, |count| 1.0 / count as f64);
        coupling(len) * self.weights[a % len] * own
    }
}

/// A ridge on a whole block of coefficients.
#[derive(Clone, Debug)]
pub(crate) struct Penalty {
    pub ridge: Ridge,
    /// The unit of what each row predicts, repeated to fill the block.
    pub units: Vec<f64>,
}

impl Penalty {
    /// The places of each set of rows among `len` values, and the square of its unit.
    fn sets(&self, len: usize) -> impl Iterator<Item = (Range<usize>, f64)> {
        let each = self.ridge.outcomes * self.ridge.weights.len();
        let firsts = (0..len).step_by(each).zip(self.units.iter().cycle());
        firsts.map(move |(first, unit)| (first..first + each, unit * unit))
    }

    /// The log of the prior that it stands for, up to a constant.
    pub fn log_prior(&self, values: &[f64]) -> f64 {
        let of = |set: &[f64]| -dot(set, &self.ridge.pull(set)) / 2.0;
        self.sets(values.len()).map(|(set, square)| of(&values[set]) / square).sum()
    }

    /// Adds the derivatives of [`Self::log_prior`].
    pub fn add_derivatives(&self, values: &[f64], out: &mut Derivatives) {
        for (set, square) in self.sets(values.len()) {
            let pulls = set.clone().zip(self.ridge.pull(&values[set.clone()]));
            pulls.for_each(|(at, pull)| out.gradient[at] -= pull / square);
            out.add_information(set, |a, b| self.ridge.curvature(a, b) / square);
        }
    }
}
