//! Pseudo-residuals: each value's place in its one-step forecast, on the normal scale.

mod steps;

use ndarray::Array2;
use rand::RngExt;

use self::steps::{Steps, within_step};
use super::angles::Circle;
use crate::data::Data;
use crate::data::input::Input;
use crate::data::rows::{Loaded, Rows};
use crate::data::support::Support;
use crate::emission::{Density, Points, TailSums, mix};
use crate::error::Result;
use crate::limits::{array, zeroed};
use crate::model::{Model, Placed};
use crate::numeric::normalise;
use crate::numeric::random::stream;
use crate::numeric::special::{Tails, normal_quantile};
use crate::runtime::Runtime;
use crate::simd::lanes::*;
use crate::simd::spare::{Pooled, Spare};

/// The tails of a column at `x` when the states have these probabilities.
pub(super) fn mixed_tails(
    density: &dyn Density,
    states: &[f64],
    column: usize,
    x: f64,
    row: &[f64],
) -> Tails {
    mix(states.iter().copied().enumerate(), |state| density.tails(state, column, x, row))
}

/// A uniform draw that depends only on where a value is, so that every call gives the same one.
fn uniform(data: &Data, row: usize, column: usize) -> f64 {
    let sequence = data.sequence_of(row);
    // Small seeds are the ones that simulated data comes from.
    let mut random = stream(!(sequence as u64), column);
    random.set_word_pos(2 * (row - data.sequence(sequence).start) as u128);
    random.random()
}

impl Model {
    /// One column for each column of the data: independent standard normal values if the model is
    /// right. It is NaN where nothing is observed or emitted.
    ///
    /// A count takes the middle of its step in the distribution function. An inflated zero, whose
    /// step can be most of it, takes a seeded random place in the step (Dunn and Smyth, 1996). An
    /// angle is measured from the point opposite its forecast's mean direction.
    pub fn residuals(&self, data: &Data, runtime: &Runtime) -> Result<Array2<f64>> {
        let (inputs, states, width) =
            (&self.structure.inputs, self.chain.graph.states, data.width());
        let mut predicted = zeroed(data.rows(), states)?;
        self.filter_ahead(data, 1, runtime, (&mut predicted, states))?;
        if !self.exact_states().is_empty() {
            // A row that has a residual is one at which no exact state has been entered.
            for row in predicted.chunks_exact_mut(states) {
                let mut own = row.chunks_exact_mut(self.chain.graph.histories).enumerate();
                own.by_ref()
                    .filter(|(state, _)| self.exact_states().contains(state))
                    .for_each(|(_, own)| own.fill(0.0));
                normalise(row);
            }
        }
        let columns = self.parts().flat_map(|(part, density)| {
            (0..part.outputs).map(move |column| {
                let input = inputs.list[part.inputs.start + column];
                let steps =
                    input.support.whole.then(|| Steps::new(density, column, (data.rows(), states)));
                Emitted { part, density, column, input, steps }
            })
        });
        let columns: Vec<_> = columns.collect();
        // However wide the rows, a thread takes enough of them at once to fill the lanes.
        let cost = (50 * width * states).min(15_000) as f64;
        array((data.rows(), width), |out| {
            runtime.map_rows(out, width, cost, |rows, out| {
                let mut going = Ok(());
                out.fill(f64::NAN);
                inputs.for_each_block(data, rows.clone(), runtime, |block, loaded| {
                    let predicted = &predicted[block.start * states..block.end * states];
                    let out = &mut out[(block.start - rows.start) * width..][..block.len() * width];
                    let block =
                        Block { data, runtime, loaded, first: block.start, states, predicted };
                    if going.is_ok() {
                        going = columns.iter().try_for_each(|column| column.write(&block, out));
                    }
                })?;
                going
            })
        })
    }
}

/// Some consecutive rows.
struct Block<'a> {
    data: &'a Data<'a>,
    runtime: &'a Runtime<'a>,
    loaded: &'a Loaded,
    first: usize,
    states: usize,
    /// By row: the probability of each state given the earlier rows.
    predicted: &'a [f64],
}

/// One column that a part of the model emits.
struct Emitted<'a> {
    part: &'a Placed,
    density: &'a dyn Density,
    /// Counted within the part.
    column: usize,
    input: Input,
    /// For counts.
    steps: Option<Steps<'a>>,
}

impl Emitted<'_> {
    /// Writes its residuals into the block's rows of the result.
    fn write(&self, block: &Block, out: &mut [f64]) -> Result<()> {
        let rows = block.loaded.rows(block.runtime.level(), self.part.inputs.clone());
        let (mut values, mut tails) =
            (self.scored(&rows), Pooled::filled([Lanes::ZERO; 2], rows.chunks()));
        self.find_tails((block, &rows, values.values(0)), &mut tails)?;
        dispatch!(rows.level, |simd| {
            for (value, [below, above]) in values.all_mut().iter_mut().zip(&*tails) {
                let (x, residual) =
                    (value.load(simd), normal_quantile([below.load(simd), above.load(simd)]));
                *value = present(x).select(residual, x).into();
            }
        });
        for (row, &residual) in out.chunks_exact_mut(block.data.width()).zip(values.values(0)) {
            row[self.input.column] = residual;
        }
        Ok(())
    }

    fn find_tails(&self, known @ (block, rows, _): Known, out: &mut TailSums) -> Result<()> {
        let Self { density, column, input, .. } = *self;
        if let Some(steps) = &self.steps {
            return self
                .put_each(known, out, |_, states, x, row| Some(steps.tails(states, x, row)));
        }
        if input.support == Support::ANGLE {
            return self.put_each(known, out, |_, states, x, row| {
                Some(
                    Circle::new(density, states, column, (self.part.outputs, row))
                        .tails_at(x, rows.level),
                )
            });
        }
        self.add_states(known, out)?;
        if !input.support.is_inflated(0.0) && !input.support.is_inflated(1.0) {
            return Ok(());
        }
        self.put_each(known, out, |place, states, x, row| {
            let tails = |x| mixed_tails(density, states, column, x, row);
            let share = || uniform(block.data, block.first + place, input.column);
            input
                .support
                .is_inflated(x)
                .then(|| within_step((tails(x.next_down()), tails(x)), share()))
        })
    }

    /// Its values, with NaN in the rows that are not scored for lack of a regressor.
    fn scored(&self, rows: &Rows) -> Spare {
        let mut values = Spare::new(1, rows.chunks());
        values.all_mut().copy_from_slice(rows.column(self.column));
        let lacking = (self.part.outputs..rows.width()).filter(|&input| rows.has_gaps(input));
        for input in lacking.filter(|_| !self.density.bridges_gaps()) {
            let pairs = values.values_mut(0).iter_mut().zip(rows.values(input));
            pairs.filter(|(_, regressor)| regressor.is_nan()).for_each(|(x, _)| *x = f64::NAN);
        }
        values
    }

    /// Adds up the tails a state at a time.
    fn add_states(&self, (block, rows, values): Known, tails: &mut TailSums) -> Result<()> {
        let mut weights = Pooled::filled(Lanes::ZERO, rows.chunks());
        for state in 0..block.states {
            block.runtime.check()?;
            let chances = block.predicted.chunks_exact(block.states).map(|states| states[state]);
            let own: &mut [f64] = bytemuck::cast_slice_mut(&mut weights);
            for ((weight, chance), x) in own.iter_mut().zip(chances).zip(values) {
                *weight = if x.is_nan() { 0.0 } else { chance };
            }
            let points = Points { rows: *rows, column: self.column, weights: &weights };
            self.density.add_tails(state, &points, tails);
        }
        Ok(())
    }

    /// Sets the tails a row at a time, where `tails` has any. That is given the row's place, its
    /// states' probabilities, the value and the part's inputs.
    fn put_each(
        &self,
        (block, rows, values): Known,
        out: &mut TailSums,
        tails: impl Fn(usize, &[f64], f64, &[f64]) -> Option<Tails>,
    ) -> Result<()> {
        let (reads_row, mut row) = (!self.density.has_fixed_tails(), Vec::new());
        for (place, (states, &x)) in
            block.predicted.chunks_exact(block.states).zip(values).enumerate()
        {
            // Some tails take a thousand times as long as a normal's.
            if place % 64 == 0 {
                block.runtime.check()?;
            }
            if x.is_nan() {
                continue;
            }
            if reads_row {
                rows.row(place, &mut row);
            }
            if let Some(found) = tails(place, states, x, &row) {
                let [below, above] = &mut out[place / LANES];
                (below.0[place % LANES], above.0[place % LANES]) = found;
            }
        }
        Ok(())
    }
}

/// A block, one part's inputs in it, and the values of one column that have residuals.
type Known<'a> = (&'a Block<'a>, &'a Rows<'a>, &'a [f64]);
