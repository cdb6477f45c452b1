//! Pseudo-residuals: each value's place in its one-step forecast, on the normal scale.

use ndarray::Array2;
use rand::RngExt;

use super::angles::Circle;
use crate::data::Data;
use crate::data::support::Support;
use crate::emission::{Density, mix};
use crate::error::Result;
use crate::limits::array;
use crate::model::{Model, Placed};
use crate::numeric::random::stream;
use crate::numeric::special::{Tails, normal_quantile};
use crate::runtime::Runtime;
use crate::simd::lanes::Level;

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
        let predicted =
            array((data.rows(), self.states()), |out| self.filter_ahead(data, 1, runtime, out))?;
        let (inputs, width) = (&self.structure.inputs, data.width());
        array((data.rows(), width), |out| {
            runtime.map_rows(out, width, (50 * width * self.states()) as f64, |rows, out| {
                let (mut values, mut going) = (Vec::new(), Ok(()));
                out.fill(f64::NAN);
                inputs.for_each_block(data, rows.clone(), runtime, |block, loaded| {
                    for row in block.clone() {
                        // Some tails take a thousand times as long as a normal's.
                        if row % 64 == 63 {
                            going = runtime.check();
                        }
                        if going.is_err() {
                            return;
                        }
                        for (part, density) in self.parts() {
                            let loaded = loaded.rows(runtime.level(), part.inputs.clone());
                            loaded.row(row - block.start, &mut values);
                            self.write_residuals(
                                (part, density),
                                predicted.row(row).to_slice().unwrap_or_default(),
                                &values,
                                |column| uniform(data, row, column),
                                runtime.level(),
                                &mut out[(row - rows.start) * width..],
                            );
                        }
                    }
                })?;
                going
            })
        })
    }

    fn write_residuals(
        &self,
        (part, density): (&Placed, &dyn Density),
        states: &[f64],
        row: &[f64],
        uniform: impl Fn(usize) -> f64,
        level: Level,
        out: &mut [f64],
    ) {
        let inputs = &self.structure.inputs.list[part.inputs.clone()];
        if row[part.outputs..].iter().any(|value| value.is_nan()) && !density.bridges_gaps() {
            return;
        }
        for column in (0..part.outputs).filter(|&column| !row[column].is_nan()) {
            let (x, input) = (row[column], &inputs[column]);
            let tails = |x| mixed_tails(density, states, column, x, row);
            let within_step = |share: f64| {
                let (before, after) = (tails(x - 1.0), tails(x));
                let between = |from: f64, to: f64| (1.0 - share) * from + share * to;
                (between(before.0, after.0), between(before.1, after.1))
            };
            out[input.column] = normal_quantile(if input.support == Support::ANGLE {
                Circle::new(density, states, column, part.outputs).tails_at(x, level)
            } else if input.support.whole {
                within_step(0.5)
            } else if x == 0.0 && input.support.low == 0.0 {
                within_step(uniform(input.column))
            } else {
                tails(x)
            });
        }
    }
}
