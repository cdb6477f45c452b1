//! The values of one column in a block of rows, at which a forecast's tails are wanted.

use super::Density;
use crate::data::rows::Rows;
use crate::numeric::special::normal_tails_lanes;
use crate::simd::lanes::*;

/// For each chunk: the weighted sums of the tails at or below its values, and above them.
pub(crate) type TailSums = [[Lanes; 2]];

#[derive(Clone, Copy)]
pub(crate) struct Points<'a> {
    pub rows: Rows<'a>,
    pub column: usize,
    /// The weight of one state in each row. It is zero where the value is not scored.
    pub weights: &'a [Lanes],
}

impl Points<'_> {
    /// Adds a state's tails at some `places`, one at a time.
    pub(super) fn add_each(
        &self,
        (density, state): (&(impl Density + ?Sized), usize),
        places: impl Iterator<Item = usize>,
        sums: &mut TailSums,
    ) {
        let (values, mut row) = (self.rows.values(self.column), Vec::new());
        let weights: &[f64] = bytemuck::cast_slice(self.weights);
        for place in places.filter(|&place| weights[place] > 0.0) {
            if !density.has_fixed_tails() {
                self.rows.row(place, &mut row);
            }
            let tails = density.tails(state, self.column, values[place], &row);
            let [below, above] = &mut sums[place / LANES];
            below.0[place % LANES] += weights[place] * tails.0;
            above.0[place % LANES] += weights[place] * tails.1;
        }
    }

    /// Adds the tails of a normal distribution at `values`, where those are not NaN.
    pub(super) fn add_normal(&self, values: &[Lanes], (mean, sd): (f64, f64), sums: &mut TailSums) {
        dispatch!(self.rows.level, |simd| {
            let per_sd = sd.recip();
            for ((sums, value), weight) in sums.iter_mut().zip(values).zip(self.weights) {
                let z = (value.load(simd) - mean) * per_sd;
                let [below, above] = normal_tails_lanes(z);
                sums[0].add(masked(present(z), weight.load(simd) * below));
                sums[1].add(masked(present(z), weight.load(simd) * above));
            }
        });
    }
}
