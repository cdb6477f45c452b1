//! What an M-step in closed form is handed.

use std::ops::Range;

/// Observations that are assumed for one value: how many, and where it matters their sum.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Prior {
    pub count: f64,
    pub sum: f64,
}

impl Prior {
    /// How far their mean is from `value`, or zero if there are none.
    pub fn offset_from(self, value: f64) -> f64 {
        if self.count > 0.0 { self.sum / self.count - value } else { 0.0 }
    }
}

/// A stretch of the flat vector that an M-step may change.
pub(crate) struct Update<'a> {
    pub values: &'a mut [f64],
    /// Which values may change. The others are fixed, or structural zeros.
    pub free: &'a [bool],
    pub prior: &'a [Prior],
    /// At each spread's [`Footprint::place`](crate::emission::Footprint), the least variance or
    /// covariance that it may have. It is empty if there are none.
    pub least: &'a [f64],
    /// Equal for values that are tied. It is empty if none are. Only whole covariance matrices that
    /// are tied are left to a closed form.
    pub ties: &'a [usize],
}

/// A state with less posterior weight than this keeps its parameters.
pub(crate) const NO_WEIGHT: f64 = 1e-100;

impl Update<'_> {
    pub fn part(&mut self, range: Range<usize>) -> Update<'_> {
        Update {
            values: &mut self.values[range.clone()],
            free: &self.free[range.clone()],
            least: self.least.get(range.clone()).unwrap_or_default(),
            ties: self.ties.get(range.clone()).unwrap_or_default(),
            prior: &self.prior[range],
        }
    }

    pub fn least(&self, index: usize) -> f64 {
        self.least.get(index).copied().unwrap_or_default()
    }

    pub fn set(&mut self, index: usize, value: f64) {
        if self.free[index] && value.is_finite() {
            self.values[index] = value;
        }
    }

    /// Sets the probabilities in `row` to their most probable values given `count(position)`.
    pub fn set_shares(&mut self, row: Range<usize>, count: impl Fn(usize) -> f64) {
        let Update { values, free, prior, .. } = self.part(row);
        let free_positions = (0..values.len()).filter(|&at| free[at]);
        let (seen, assumed) = free_positions
            .clone()
            .fold((0.0, 0.0), |(seen, assumed), at| (seen + count(at), assumed + prior[at].count));
        if seen > NO_WEIGHT {
            let held: f64 = (0..values.len()).filter(|&at| !free[at]).map(|at| values[at]).sum();
            let total = (seen + assumed) / (1.0 - held).max(0.0);
            free_positions.for_each(|at| values[at] = (count(at) + prior[at].count) / total);
        }
    }
}
