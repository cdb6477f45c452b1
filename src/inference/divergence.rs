//! How unlike the states of one model are to those of another, for matching them up.

use ndarray::Array2;
use serde::Deserialize;

use crate::data::input::Input;
use crate::data::rows::Loaded;
use crate::error::{Result, ensure};
use crate::model::Model;
use crate::numeric::random::{normal, stream};
use crate::runtime::Runtime;
use crate::simd::lanes::LANES;
use crate::simd::panel::Panel;

/// The rows that are drawn from each state.
const DRAWS: usize = 16 * LANES;

/// What one row adds at most, as when it is impossible in a state.
const MOST_NATS: f64 = 1e6;

/// One column of a model, as another reads it.
#[derive(Clone, Debug, Deserialize)]
pub struct Counterpart {
    /// Its place among the other model's columns.
    pub column: usize,
    /// The other model's code for each of its symbols, which is NaN if there is none. It is empty
    /// for numbers.
    pub codes: Vec<f64>,
    /// A usual value, for where it is a regressor.
    pub typical: f64,
    /// How far its values lie from that.
    pub spread: f64,
}

impl Model {
    /// For each of its states (a row) and each of the `other`'s: the mean absolute difference of
    /// their log-densities, over rows that are drawn from its own state. Unlike the estimate of a
    /// Kullback-Leibler divergence, it is never negative, and is zero for equal states.
    pub fn divergences(
        &self,
        other: &Model,
        columns: &[Counterpart],
        runtime: &Runtime,
    ) -> Result<Array2<f64>> {
        ensure!(columns.len() == self.spec().width, "each column needs its counterpart");
        let (own_inputs, inputs) = (&self.structure.inputs.list, &other.structure.inputs.list);
        let is_source =
            |own: &Input, of: &Input| (columns[own.column].column, own.lag) == (of.column, of.lag);
        let sources: Vec<_> =
            inputs.iter().map(|of| own_inputs.iter().position(|own| is_source(own, of))).collect();
        let mut found = Array2::zeros((self.states(), other.states()));
        for (state, mut distances) in found.rows_mut().into_iter().enumerate() {
            runtime.check()?;
            let rows = self.rows_of(state, columns);
            let own =
                self.log_densities_of(|input, row| rows[row * own_inputs.len() + input], runtime);
            let translated = |input: usize, row: usize| {
                let Some(source) = sources[input] else { return 0.0 };
                let value = rows[row * own_inputs.len() + source];
                let code = columns[own_inputs[source].column].codes.get(value as usize);
                code.filter(|_| inputs[input].support.symbolic).copied().unwrap_or(value)
            };
            let theirs = other.log_densities_of(translated, runtime);
            for (rival, distance) in distances.iter_mut().enumerate() {
                let pairs =
                    own.values(self.lasting(state)).iter().zip(theirs.values(other.lasting(rival)));
                *distance =
                    pairs.map(|(a, b)| (a - b).abs().min(MOST_NATS)).sum::<f64>() / DRAWS as f64;
            }
        }
        Ok(found)
    }

    /// The inputs of rows that are drawn from one state. A lag is an earlier draw at typical
    /// regressors, so that no process explodes, and a covariate varies about its typical value.
    fn rows_of(&self, state: usize, columns: &[Counterpart]) -> Vec<f64> {
        let (inputs, mut random) = (&self.structure.inputs.list, stream(0, 0));
        let typical: Vec<f64> = inputs.iter().map(|input| columns[input.column].typical).collect();
        let mut rows = typical.repeat(DRAWS);
        for (part, density) in self.parts() {
            let (own, usual) = (&inputs[part.inputs.clone()], &typical[part.inputs.clone()]);
            let mut earlier = usual.to_vec();
            for row in rows.chunks_exact_mut(inputs.len()).map(|row| &mut row[part.inputs.clone()])
            {
                if own.iter().any(|input| input.lag > 0) {
                    density.draw(self.lasting(state), &mut earlier, &mut random);
                }
                for (value, input) in row.iter_mut().zip(own).skip(part.outputs) {
                    *value =
                        match own[..part.outputs].iter().position(|of| of.column == input.column) {
                            Some(output) => earlier[output],
                            None if input.support.whole => value.round(),
                            None => *value + columns[input.column].spread * normal(&mut random),
                        };
                }
                density.draw(self.lasting(state), row, &mut random);
            }
        }
        rows
    }

    /// Each state's log-densities of the drawn rows. A `value` that it does not allow is missing.
    fn log_densities_of(&self, value: impl Fn(usize, usize) -> f64, runtime: &Runtime) -> Panel {
        let inputs = &self.structure.inputs.list;
        let loaded = Loaded::from_fn(inputs.len(), DRAWS, |input, row| {
            Some(value(input, row)).filter(|&x| inputs[input].support.allows(x)).unwrap_or(f64::NAN)
        });
        let mut logs = Panel::zeros(self.chain.graph.states, loaded.chunks());
        self.write_logs(runtime.level(), &loaded, logs.all_mut());
        logs
    }
}
