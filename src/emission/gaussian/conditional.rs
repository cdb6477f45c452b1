//! The distribution of the gaps in a stretch given what is observed, under up to eight states.

use super::common::Common;
use super::gaps::Gaps;
use super::rare::Rare;
use super::stretch::Stretch;
use super::transposed::TransposedStates;
use crate::simd::lanes::*;

/// What is asked beyond the gaps' means.
pub(super) enum Wanted<'a> {
    /// What turns each row's full log-density into the marginal one.
    Corrections,
    /// Given each state's weight on each row: the weighted sum of the rows' covariances, which is
    /// added to a lower triangle.
    Uncertainty([&'a [Lanes]; LANES], &'a mut [Lanes]),
}

pub(super) struct Conditional<'a> {
    common: Vec<Common<'a>>,
    rare: Rare,
}

impl<'a> Conditional<'a> {
    pub fn new(
        states: &'a TransposedStates,
        (stretch, gaps): (&Stretch, &'a Gaps),
        mut wanted: Wanted,
    ) -> Self {
        let common =
            gaps.common().map(|own| Common::new(stretch.level(), states, own, &mut wanted));
        Self { common: common.collect(), rare: Rare::new(states, stretch, gaps, &mut wanted) }
    }

    /// Writes one state's means into a panel of the stretch, whose columns less their `centres`
    /// are the residuals.
    pub fn fill(&self, state: usize, centres: &[f64], panel: &mut [Lanes]) {
        self.common.iter().for_each(|common| common.fill(state % LANES, centres, panel));
        self.rare.fill(state % LANES, panel);
    }

    /// Makes one state's log-densities those of the observed columns.
    pub fn correct(&self, state: usize, logs: &mut [Lanes]) {
        self.common.iter().for_each(|common| common.correct(state % LANES, logs));
        self.rare.correct(state % LANES, logs);
    }
}
