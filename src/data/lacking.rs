//! The rows of a block that lack a regressor, with the earlier values that tell of it.

use std::ops::Range;

use super::Data;
use super::input::Input;
use super::terms::Terms;
use crate::simd::lanes::*;
use crate::simd::panel::Panel;

/// Where a regression is among the inputs of a model.
#[derive(Clone, Debug)]
pub(crate) struct Regressed {
    pub terms: Terms,
    /// Its emitted columns and then its regressors.
    pub inputs: Range<usize>,
    /// These are read only for rows that lack a regressor, so complete data never pays for them.
    further: Vec<Input>,
}

impl Regressed {
    pub fn new(terms: Terms, inputs: Range<usize>) -> Self {
        let further = terms.context().into_iter().skip(terms.inputs().len()).collect();
        Self { terms, inputs, further }
    }
}

/// The rows in which a regression emits something and lacks a regressor.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lacking {
    /// The regression's first input.
    pub first: usize,
    /// Their places in the block, in order.
    pub places: Vec<usize>,
    /// For each: the emitted columns, the regressors and their further lags.
    values: Vec<f64>,
}

impl Lacking {
    /// Also blanks what the lead-in of a sequence emits, as that is not scored. `row_at` gives the
    /// row of the concatenation at a place in the block.
    pub fn find(
        level: Level,
        (Regressed { terms, inputs, further }, data): (&Regressed, &Data),
        (panel, gaps): (&mut Panel, &[bool]),
        row_at: impl Fn(usize) -> usize,
    ) -> Self {
        let outputs = inputs.start..inputs.start + terms.emitted.len();
        let (mut places, mut values) = (Vec::new(), Vec::new());
        if gaps[outputs.end..inputs.end].contains(&true) {
            let (emitted, regressors) = panel.all()[inputs.start * panel.chunks()..]
                [..inputs.len() * panel.chunks()]
                .split_at(outputs.len() * panel.chunks());
            dispatch!(level, |simd| mark(simd, emitted, regressors, panel.chunks(), &mut places));
        }
        let len = panel.chunks() * LANES;
        let block: &mut [f64] = bytemuck::cast_slice_mut(panel.all_mut());
        places.retain(|&place| {
            let row = row_at(place);
            let start = data.bounds()[data.sequence_of(row)];
            if terms.is_lead_in(data, start, row) {
                outputs.clone().for_each(|input| block[input * len + place] = f64::NAN);
                return false;
            }
            values.extend(inputs.clone().map(|input| block[input * len + place]));
            values.extend(further.iter().map(|input| input.get(data, start, row)));
            true
        });
        Self { first: inputs.start, places, values }
    }

    /// The values of the row at `places[index]`.
    pub fn row(&self, index: usize) -> &[f64] {
        let width = self.values.len() / self.places.len();
        &self.values[index * width..][..width]
    }
}

#[inline(always)]
fn mark<S: Simd>(
    simd: S,
    emitted: &[Lanes],
    regressors: &[Lanes],
    chunks: usize,
    places: &mut Vec<usize>,
) {
    for chunk in 0..chunks {
        let (mut lacks, mut emits) = (Mask::splat(simd, false), Mask::splat(simd, false));
        let mut at = chunk;
        while let Some(value) = regressors.get(at) {
            (lacks, at) = (lacks | value.load(simd).is_nan(), at + chunks);
        }
        if lacks.any_true() {
            for value in emitted[chunk..].iter().step_by(chunks) {
                emits |= present(value.load(simd));
            }
            places.extend(set_bits((lacks & emits).to_bitmask()).map(|lane| chunk * LANES + lane));
        }
    }
}
