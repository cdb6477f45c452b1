//! What follows the end of a sequence.

use std::f64::consts::PI;
use std::sync::Arc;

use ndarray::{Array1, Array2, Array3, ArrayView2};

use super::angles::Circle;
use super::residuals::mixed_tails;
use super::snapshots::plain;
use crate::data::Data;
use crate::data::input::Input;
use crate::data::rows::Loaded;
use crate::data::support::Support;
use crate::error::{Result, ensure, invalid};
use crate::limits::{array, check_room, filled};
use crate::model::Model;
use crate::numeric::random::stream;
use crate::numeric::solve::first_reaching;
use crate::numeric::special::Tails;
use crate::runtime::Runtime;
use crate::simd::panel::Panel;

/// The simulated futures behind a quantile that depends on lags not yet seen.
const SIMULATIONS: usize = 20_000;

/// The distribution of the rows after one sequence. Step 0 is one row ahead.
#[derive(Clone, Debug)]
pub struct Forecast {
    model: Model,
    /// The probabilities of the substates at the last row seen.
    last: Vec<f64>,
    /// Row-major: a blank for each row that lags reach back to, then the covariates of each step.
    /// With no covariates, one blank row stands for every step.
    table: Arc<Vec<f64>>,
    /// What belongs in those blanks.
    recent: Vec<f64>,
    history: usize,
    steps: usize,
}

impl Model {
    /// A forecast for each sequence. `future` is as for [`Self::sample`].
    pub fn forecast(
        &self,
        data: &Data,
        steps: usize,
        future: Option<ArrayView2<f64>>,
        runtime: &Runtime,
    ) -> Result<Vec<Forecast>> {
        let blank = Forecast::blank(self, steps, future)?;
        check_room(data.sequences(), 3 * self.chain.graph.substates() + blank.recent.len() + 32)?;
        let ends = self.snapshots::<false>(data, &data.bounds()[1..], runtime)?;
        let forecasts = ends.enumerate().map(|(sequence, (_, last))| {
            let rows = data.sequence(sequence);
            let recent = rows.start.max(rows.end.saturating_sub(blank.history))..rows.end;
            let values = recent
                .flat_map(|row| (0..data.width()).map(move |column| data.column(column).get(row)));
            blank.clone().after(last.into_iter().map(plain).collect(), &values.collect::<Vec<_>>())
        });
        Ok(forecasts.collect())
    }
}

/// The rows before a forecast that it reads.
fn history(model: &Model) -> usize {
    model.structure.inputs.list.iter().map(Input::delay).max().unwrap_or(0)
}

impl Forecast {
    /// A forecast with its covariates and nothing else yet.
    pub(super) fn blank(
        model: &Model,
        steps: usize,
        future: Option<ArrayView2<f64>>,
    ) -> Result<Self> {
        ensure!(steps > 0, "steps must be at least 1");
        let (width, history) = (model.spec().width, history(model));
        check_room(steps, width)?;
        let mut table =
            filled(history + if future.is_some() { steps } else { 1 }, width, f64::NAN)?;
        model.write_future(future, 0, &mut table[history * width..])?;
        for input in model.structure.inputs.list.iter().filter(|input| input.opens()) {
            for at in (history * width + input.column..table.len()).step_by(width) {
                table[at] = if table[at].is_nan() { table[at - width] } else { table[at] };
            }
        }
        Ok(Self {
            model: model.prospective(),
            last: Vec::new(),
            table: Arc::new(table),
            recent: vec![f64::NAN; history * width],
            history,
            steps,
        })
    }

    /// Sets the substates at the last row seen, and the row-major `recent` rows that end with it.
    pub(super) fn after(mut self, last: Vec<f64>, recent: &[f64]) -> Self {
        self.recent.iter_mut().rev().zip(recent.iter().rev()).for_each(|(to, from)| *to = *from);
        Self { last, ..self }
    }

    /// The model, the number of steps, and what else [`Self::from_parts`] needs to make a copy.
    pub fn parts(&self) -> (&Model, usize, [&[f64]; 3]) {
        (&self.model, self.steps, [&self.last, &self.table, &self.recent])
    }

    /// The forecast that had these [`Self::parts`].
    pub fn from_parts(
        model: &Model,
        steps: usize,
        [last, table, recent]: [Vec<f64>; 3],
    ) -> Result<Self> {
        let (width, history) = (model.spec().width, history(model));
        let holds =
            |steps: usize| table.len() == steps.saturating_add(history).saturating_mul(width);
        ensure!(
            steps > 0
                && (holds(1) || holds(steps))
                && recent.len() == history * width
                && last.len() == model.chain.graph.substates(),
            "this forecast was made by another model"
        );
        Ok(Self {
            model: model.prospective(),
            last,
            table: Arc::new(table),
            recent,
            history,
            steps,
        })
    }

    fn inputs(&self, step: usize) -> Vec<f64> {
        let mut inputs = vec![0.0; self.model.structure.inputs.list.len()];
        let last_row = self.table.len() / self.model.spec().width - 1;
        self.model.read_inputs(&self.table, last_row.min(self.history + step), &mut inputs);
        for (value, input) in inputs.iter_mut().zip(&self.model.structure.inputs.list) {
            let at = |rows: &[f64], row: usize| rows[row * self.model.spec().width + input.column];
            if input.opens() {
                let given = at(&self.table, last_row.min(self.history + step - 1));
                *value = if given.is_nan() { at(&self.recent, self.history - 1) } else { given };
            } else if input.delay() > step {
                *value = at(&self.recent, self.history + step - input.delay());
            }
        }
        inputs
    }

    /// Moves a vector over the substates into `step`. It loses the chance that the sequence ends.
    fn advance(&self, step: usize, substates: &mut Vec<f64>) {
        let (chain, covariates) = (&self.model.chain, self.model.structure.chain_inputs.clone());
        let mut next = vec![0.0; substates.len()];
        chain.step(&chain.weights_at(&self.inputs(step)[covariates]), substates, &mut next);
        *substates = next;
    }

    /// What turns advanced `substates` into their probabilities given that the sequence has lasted.
    fn given_lasting(&self, substates: &[f64]) -> f64 {
        if self.model.spec().ends { substates.iter().sum::<f64>().recip() } else { 1.0 }
    }

    /// The (steps, K) probabilities of the states, given that the sequence lasts so long.
    pub fn states(&self, runtime: &Runtime) -> Result<Array2<f64>> {
        self.folded(self.model.states(), runtime)
    }

    /// The same for so many `states`: the model's, or every history.
    fn folded(&self, states: usize, runtime: &Runtime) -> Result<Array2<f64>> {
        let mut substates = self.last.clone();
        array((self.steps, states), |out| {
            for (step, out) in out.chunks_exact_mut(states).enumerate() {
                runtime.check()?;
                self.advance(step, &mut substates);
                let scale = self.given_lasting(&substates);
                substates.iter_mut().for_each(|chance| *chance *= scale);
                self.model.chain.graph.fold(substates.iter().copied(), out);
            }
            Ok(())
        })
    }

    /// For each step, the chance of having been in any of `states` at that step or an earlier one.
    pub fn reached(&self, states: &[usize], runtime: &Runtime) -> Result<Array1<f64>> {
        let count = self.model.states();
        ensure!(states.iter().all(|&state| state < count), "the model has only {count} states");
        ensure!(
            !self.model.spec().transitions.is_continuous(),
            "in continuous time a state may be reached and left between the times of a forecast: use \
             time_to, or state_proba for a state that is never left"
        );
        let (mut substates, mut reached) = (self.last.clone(), 0.0);
        array(self.steps, |out| {
            for (step, out) in out.iter_mut().enumerate() {
                runtime.check()?;
                self.advance(step, &mut substates);
                let arrived = substates.iter_mut().enumerate().filter(|(substate, _)| {
                    states.contains(&self.model.chain.graph.current(*substate))
                });
                reached += arrived.map(|(_, chance)| std::mem::take(chance)).sum::<f64>();
                *out = f64::min(reached, 1.0);
            }
            Ok(())
        })
    }

    /// The (steps, M) probabilities of the symbols that the categorical emission at `part` reads.
    pub fn symbols(&self, part: usize, runtime: &Runtime) -> Result<Array2<f64>> {
        let list = &self.model.structure.inputs.list;
        let found =
            self.model.parts().nth(part).filter(|(own, _)| list[own.inputs.start].support.symbolic);
        let (own, density) = found.ok_or_else(|| invalid!("emission {part} has no symbols"))?;
        let (states, count) = (
            self.folded(self.model.chain.graph.states, runtime)?,
            list[own.inputs.start].support.high as usize + 1,
        );
        array((self.steps, count), |out: &mut [f64]| {
            for (step, out) in out.chunks_exact_mut(count).enumerate() {
                runtime.check()?;
                let inputs = &self.inputs(step)[own.inputs.clone()];
                let value = |input, code| if input == 0 { code as f64 } else { inputs[input] };
                let rows = Loaded::from_fn(inputs.len(), count, value);
                let mut logs = Panel::zeros(states.ncols(), rows.chunks());
                density.write_log(&rows.rows(runtime.level(), 0..inputs.len()), logs.all_mut());
                for (code, out) in out.iter_mut().enumerate() {
                    let joint = |state| states[[step, state]] * logs.values(state)[code].exp();
                    *out = (0..states.ncols()).map(joint).sum();
                }
            }
            Ok(())
        })
    }

    fn check_lags(&self) -> Result<()> {
        let lags = self.model.structure.inputs.list.iter().zip(self.inputs(0));
        ensure!(
            !lags.into_iter().any(|(input, value)| input.lag > 0 && value.is_nan()),
            "forecasting values needs the last {} rows of X, with nothing missing",
            self.history
        );
        Ok(())
    }

    /// The exact mean of each column of the data at each step. It is NaN where nothing is emitted.
    pub fn mean(&self, runtime: &Runtime) -> Result<Array2<f64>> {
        self.check_lags()?;
        let (model, width) = (&self.model, self.model.spec().width);
        let list = &model.structure.inputs.list;
        let mut substates = self.last.clone();
        // For recent steps, newest first, and each column: its mean jointly with the present substate.
        // Means are linear in the lags, so a lag's mean given the substate can stand in for it.
        let mut recent: Vec<Vec<Vec<f64>>> = Vec::new();
        let mut states = vec![0.0; model.chain.graph.states];
        let mut is_emitted = vec![false; width];
        (model.spec().emissions.iter().flat_map(|part| &part.columns))
            .for_each(|&at| is_emitted[at] = true);
        let is_lag = |input: &Input| input.lag > 0 && is_emitted[input.column];
        array((self.steps, width), |out: &mut [f64]| {
            check_room((self.history + 1) * width, substates.len())?;
            for (step, out) in out.chunks_exact_mut(width).enumerate() {
                runtime.check()?;
                recent
                    .iter_mut()
                    .flatten()
                    .chain([&mut substates])
                    .for_each(|vector| self.advance(step, vector));
                let scale = self.given_lasting(&substates);
                let all = recent.iter_mut().flatten().chain([&mut substates]);
                all.flatten().for_each(|chance| *chance *= scale);
                let (mut inputs, mut joint) =
                    (self.inputs(step), vec![vec![0.0; substates.len()]; width]);
                for (substate, &chance) in
                    substates.iter().enumerate().filter(|(_, chance)| **chance > 0.0)
                {
                    for (value, input) in
                        inputs.iter_mut().zip(list).filter(|(_, input)| is_lag(input))
                    {
                        *value = recent
                            .get(input.lag as usize - 1)
                            .map_or(*value, |lag| lag[input.column][substate] / chance);
                    }
                    for (part, density) in model.parts() {
                        for (column, input) in
                            list[part.inputs.clone()][..part.outputs].iter().enumerate()
                        {
                            let mean = density.mean(
                                model.chain.graph.state(substate),
                                column,
                                &inputs[part.inputs.clone()],
                            );
                            joint[input.column][substate] = chance * mean;
                        }
                    }
                }
                out.fill(f64::NAN);
                model.chain.graph.fold(substates.iter().copied(), &mut states);
                for (part, density) in model.parts() {
                    for (column, input) in
                        list[part.inputs.clone()][..part.outputs].iter().enumerate()
                    {
                        out[input.column] = joint[input.column].iter().sum();
                        if input.support == Support::ANGLE {
                            out[input.column] = Circle::new(
                                density,
                                &states,
                                column,
                                (part.outputs, &inputs[part.inputs.clone()]),
                            )
                            .centre;
                        }
                    }
                }
                recent.insert(0, joint);
                recent.truncate(self.history);
            }
            Ok(())
        })
    }

    /// The (levels, steps, columns) quantiles. They are exact, except that an autoregression's come
    /// from 20,000 seeded simulations after the first step. Those of an angle lie within half a
    /// turn of its mean direction, so they rise with the level and may pass ±π.
    pub fn quantiles(&self, levels: &[f64], runtime: &Runtime) -> Result<Array3<f64>> {
        ensure!(
            levels.iter().all(|&level| level > 0.0 && level < 1.0),
            "q must be strictly between 0 and 1"
        );
        self.check_lags()?;
        let width = self.model.spec().width;
        array((levels.len(), self.steps, width), |out| {
            let states = self.folded(self.model.chain.graph.states, runtime)?;
            let has_lags = self.model.structure.inputs.longest_lag() > 0;
            let simulated =
                (has_lags && self.steps > 1).then(|| self.simulate(runtime)).transpose()?;
            for step in 0..self.steps {
                let states = states.row(step).to_slice().unwrap_or_default();
                let (inputs, simulated) =
                    (self.inputs(step), simulated.as_ref().filter(|_| step > 0));
                for (at, &level) in levels.iter().enumerate() {
                    let out = &mut out[(at * self.steps + step) * width..][..width];
                    out.fill(f64::NAN);
                    for (part, density) in self.model.parts() {
                        let (list, row) = (
                            &self.model.structure.inputs.list[part.inputs.clone()],
                            &inputs[part.inputs.clone()],
                        );
                        let simulated =
                            simulated.filter(|_| list.iter().any(|input| input.lag > 0));
                        for (column, input) in list[..part.outputs].iter().enumerate() {
                            runtime.check()?;
                            out[input.column] = if let Some(sorted) = simulated {
                                // Futures that have ended are NaN, and so come last.
                                let sorted = sorted.column(step * width + input.column);
                                let lasting = sorted.iter().filter(|x| !x.is_nan()).count();
                                sorted[(level * lasting as f64) as usize]
                            } else if input.support == Support::ANGLE {
                                let circle =
                                    Circle::new(density, states, column, (part.outputs, row));
                                let reached =
                                    |turn| reaches(circle.tails(turn, runtime.level()), level, 0.0);
                                circle.centre + first_reaching(-PI, PI, reached)
                            } else {
                                quantile(input.support, level, |x| {
                                    mixed_tails(density, states, column, x, row)
                                })
                            };
                        }
                    }
                }
            }
            Ok(())
        })
    }

    /// A column for each value of each step, with its simulated futures in rising order.
    fn simulate(&self, runtime: &Runtime) -> Result<Array2<f64>> {
        let len = self.steps.saturating_mul(self.model.spec().width);
        let mut first = self.last.clone();
        self.advance(0, &mut first);
        let mut futures = array((SIMULATIONS, len), |out| {
            runtime.map_rows(out, len, 50.0 * len as f64, |draws, out| {
                let (mut random, mut states) = (stream(0, draws.start), vec![0; self.steps]);
                let mut table = [&self.recent[..], &self.table[self.recent.len()..]].concat();
                table.resize(self.recent.len() + len, f64::NAN);
                for out in out.chunks_exact_mut(len) {
                    let lasted = self.model.simulate(
                        &first,
                        &mut table,
                        &mut states,
                        &mut random,
                        runtime,
                    )?;
                    out.copy_from_slice(&table[table.len() - len..]);
                    out[lasted * self.model.spec().width..].fill(f64::NAN);
                }
                Ok(())
            })
        })?;
        for mut column in futures.columns_mut() {
            runtime.check()?;
            let mut sorted = column.to_vec();
            sorted.sort_unstable_by(f64::total_cmp);
            column.assign(&Array1::from(sorted));
        }
        Ok(futures)
    }
}

/// Judges by the smaller tail, which is the accurate one, allowing it a relative `slack`.
fn reaches((below, above): Tails, level: f64, slack: f64) -> bool {
    if level <= 0.5 {
        below >= level * (1.0 - slack)
    } else {
        above <= (1.0 - level) * (1.0 + slack)
    }
}

fn quantile(support: Support, level: f64, tails: impl Fn(f64) -> Tails) -> f64 {
    // A step that ends exactly at the level, as in a fair coin's median, must not hang on rounding.
    let reached = |x: f64| {
        let is_step = support.whole || support.is_inflated(x);
        reaches(tails(x), level, if is_step { 1e-12 } else { 0.0 })
    };
    if reached(support.low) {
        return support.low;
    }
    first_reaching(support.low, support.high, reached)
}
