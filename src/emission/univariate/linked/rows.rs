//! What a law must give for its parameters to differ from row to row.

use crate::data::profile::Scale;
use crate::emission::univariate::Law;
use crate::linear::Factors;
use crate::simd::lanes::*;

/// Eight rows of one column.
#[derive(Clone, Copy)]
pub(in crate::emission) struct Row<S: Simd> {
    pub x: Vector<S>,
    /// Anything, unless the rows have their own numbers of trials.
    pub trials: Vector<S>,
    /// Each parameter on the scale of its link: itself if it is real, its log if it is positive,
    /// and its log odds if it is a probability.
    pub predictors: [Vector<S>; 3],
}

/// The derivatives of the log-density of a [`Row`] in its predictors.
pub(in crate::emission) struct RowSlopes<S: Simd> {
    pub gradient: [Vector<S>; 3],
    /// The upper triangle of the Fisher information, by row. It need only be about right.
    pub information: [Vector<S>; 6],
}

impl<S: Simd> RowSlopes<S> {
    #[inline(always)]
    pub fn of_one(slope: Vector<S>, information: Vector<S>) -> Self {
        Self { gradient: [slope; 3], information: [information; 6] }
    }

    #[inline(always)]
    pub fn of_two([first, second]: [Vector<S>; 2], [a, b, c]: [Vector<S>; 3]) -> Self {
        Self { gradient: [first, second, second], information: [a, b, c, c, c, c] }
    }
}

/// The vector methods must be `#[inline(always)]`. They may return anything for a missing value.
pub(in crate::emission) trait Linkable: Law {
    const PREDICTORS: usize;

    fn row_log<S: Simd>(&self, row: Row<S>) -> Vector<S>;

    fn row_slopes<S: Simd>(&self, row: Row<S>) -> RowSlopes<S>;

    /// Writes the probabilities themselves, and says so, if that is cheaper than their logs. A
    /// missing value has 1.
    fn plain(&self, _block: Block, _out: &mut [Lanes]) -> bool {
        false
    }

    /// The least that a fit gives the spread in a column, if less could never be told from it.
    fn least_spread(&self, _scale: Scale) -> f64 {
        0.0
    }
}

/// The columns of a block of [`Row`]s.
#[derive(Clone, Copy)]
pub(in crate::emission) struct Block<'a> {
    pub level: Level,
    pub values: &'a [Lanes],
    pub trials: &'a [Lanes],
    /// End to end.
    pub predictors: &'a [Lanes],
}

impl Block<'_> {
    #[inline(always)]
    fn row<S: Simd>(&self, simd: S, count: usize, at: usize) -> Row<S> {
        let mut predictors = [splat(simd, 0.0); 3];
        for own in 0..count {
            predictors[own] = self.predictors[own * self.values.len() + at].load(simd);
        }
        Row { x: self.values[at].load(simd), trials: self.trials[at].load(simd), predictors }
    }
}

/// A [`Linkable`] law on blocks. Its loops are all that is compiled for each law.
pub(in crate::emission) trait BlockLaw: Law {
    fn write_logs(&self, block: Block, out: &mut [Lanes]);

    fn write_factors(&self, block: Block, weights: &[Lanes], out: Factors);

    fn write_plain(&self, block: Block, out: &mut [Lanes]) -> bool;

    fn spread_floor(&self, scale: Scale) -> f64;
}

impl<L: Linkable> BlockLaw for L {
    fn write_logs(&self, block: Block, out: &mut [Lanes]) {
        dispatch!(block.level, |simd| for (at, out) in out.iter_mut().enumerate() {
            *out = self.row_log(block.row(simd, L::PREDICTORS, at)).into();
        });
    }

    fn write_factors(&self, block: Block, weights: &[Lanes], out: Factors) {
        let Factors { slopes, curvatures, chunks } = out;
        dispatch!(block.level, |simd| for (at, weight) in weights.iter().enumerate() {
            let found = self.row_slopes(block.row(simd, L::PREDICTORS, at));
            // A derivative may be infinite where its weight is zero.
            let (weight, counted) = (weight.load(simd), weight.load(simd).simd_gt(0.0));
            for own in 0..L::PREDICTORS {
                slopes[own * chunks + at] = masked(counted, weight * found.gradient[own]).into();
            }
            for own in 0..L::PREDICTORS * (L::PREDICTORS + 1) / 2 {
                let curvature = weight * found.information[own];
                curvatures[own * chunks + at] = masked(counted, curvature).into();
            }
        });
    }

    fn write_plain(&self, block: Block, out: &mut [Lanes]) -> bool {
        self.plain(block, out)
    }

    fn spread_floor(&self, scale: Scale) -> f64 {
        self.least_spread(scale)
    }
}
