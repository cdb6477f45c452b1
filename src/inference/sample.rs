//! Simulates states and observations.

use ndarray::{Array1, Array2, ArrayView2, s};
use rand::RngExt;

use super::covariates::{Covariates, EdgeWeights};
use crate::data::input::Input;
use crate::data::support::Support;
use crate::error::{Result, ensure};
use crate::limits::{array, zeroed};
use crate::model::Model;
use crate::numeric::random::{Random, choose, stream};
use crate::runtime::Runtime;

impl Model {
    /// One sequence of `rows` observations, or fewer if it ends, and its states.
    ///
    /// A model with covariates needs `future`: `rows` rows laid out like the data, of which only
    /// the covariates are read. Lags before the first row are taken as zero, or if they are centred
    /// as their mean.
    pub fn sample(
        &self,
        rows: usize,
        future: Option<ArrayView2<f64>>,
        seed: u64,
        runtime: &Runtime,
    ) -> Result<(Array2<f64>, Array1<u64>)> {
        ensure!(rows > 0, "n must be at least 1");
        let mut states = zeroed(rows, 1)?;
        let (model, mut lasted) = (self.prospective(), 0);
        let mut values = array((rows, self.spec().width), |table: &mut [f64]| {
            for stretch in table.chunks_mut(1 << 20) {
                runtime.check()?;
                stretch.fill(f64::NAN);
            }
            model.write_future(future, 1, table)?;
            let random = &mut stream(seed, 0);
            let start = model.start_given(|column| table[column]);
            lasted = model.simulate(&start, table, &mut states, random, runtime)?;
            Ok(())
        })?;
        values.slice_collapse(s![..lasted, ..]);
        states.truncate(lasted);
        Ok((values, states.into()))
    }

    /// Copies the covariates into a row-major table. The transitions need theirs from row
    /// `first_transition` on.
    pub(super) fn write_future(
        &self,
        future: Option<ArrayView2<f64>>,
        first_transition: usize,
        table: &mut [f64],
    ) -> Result<()> {
        let (inputs, width) = (&self.structure.inputs, self.spec().width);
        let shape = [table.len() / width, width];
        ensure!(
            future.is_none_or(|future| future.shape() == shape),
            "future needs {} rows",
            shape[0]
        );
        let emitted =
            |column: &usize| self.spec().emissions.iter().any(|part| part.columns.contains(column));
        for (index, input) in inputs.list.iter().enumerate() {
            let is_output =
                self.structure.parts.iter().any(|part| {
                    (part.inputs.start..part.inputs.start + part.outputs).contains(&index)
                });
            let is_mark = [self.spec().gaps, self.spec().ended].contains(&Some(input.column));
            let is_unread = [Support::FIRST_ROW, Support::LOG_DENSITY].contains(&input.support);
            if is_output || is_mark || input.lag > 0 || is_unread {
                continue;
            }
            let name = inputs.name(input.column);
            ensure!(
                !emitted(&input.column),
                "column {name} is both emitted and a covariate, so it cannot be simulated"
            );
            // One that opens an interval holds until it changes, from the rows before if there are any.
            let needed = match input.lag {
                _ if input.opens() || input.is_initial() => 0..first_transition,
                0 => 0..shape[0],
                _ => first_transition..shape[0],
            };
            for row in needed {
                let value = future.map_or(f64::NAN, |future| future[[row, input.column]]);
                ensure!(
                    value.is_finite() && (input.support != Support::INTERVAL || value >= 0.0),
                    "the model needs covariate {name} for row {row}: pass it in future="
                );
                ensure!(
                    input.support.allows(value),
                    "{name} cannot be {value}, as it is in row {row} of future"
                );
            }
            for (row, value) in
                future.iter().flat_map(|future| future.column(input.column)).enumerate()
            {
                table[row * width + input.column] = *value;
            }
        }
        Ok(())
    }

    /// The inputs at a row of a row-major table. Transition covariates are that row's own.
    pub(super) fn read_inputs(&self, table: &[f64], row: usize, out: &mut [f64]) {
        let width = self.spec().width;
        for (out, Input { column, lag, .. }) in out.iter_mut().zip(&self.structure.inputs.list) {
            *out = row
                .checked_sub((*lag).max(0) as usize)
                .map_or(0.0, |row| table[row * width + column]);
        }
    }

    /// Fills in the last `states.len()` rows of a table, from a substate drawn by `first`. Returns
    /// how many of them the sequence lasted for.
    pub(super) fn simulate(
        &self,
        first: &[f64],
        table: &mut [f64],
        states: &mut [u64],
        random: &mut Random,
        runtime: &Runtime,
    ) -> Result<usize> {
        let (graph, list, width) =
            (&self.chain.graph, &self.structure.inputs.list, self.spec().width);
        let mut inputs = vec![0.0; list.len()];
        let mut node = choose(first.iter().copied(), random);
        let first_row = table.len() / width - states.len();
        let covariates = Covariates::in_table(self, table)?;
        let mut weights = EdgeWeights::new(&self.chain, &covariates, runtime.level(), false);
        let outgoing = &graph.links().outgoing;
        let unchecked = (1024 / list.len().max(1)).max(1).next_power_of_two() - 1;
        for (step, state) in states.iter_mut().enumerate() {
            if step & unchecked == unchecked {
                runtime.check()?;
            }
            self.read_inputs(table, first_row + step, &mut inputs);
            if step > 0 {
                let weights = weights.at(first_row + step);
                let mut follow = |node: usize| {
                    let links = outgoing.of(node);
                    links[choose(links.iter().map(|link| weights[link.edge as usize]), random)].node
                        as usize
                };
                node = follow(node);
                if node >= graph.substates() {
                    node = follow(node);
                }
            }
            *state = graph.current(node) as u64;
            for (part, density) in self.parts() {
                if first_row + step < part.family.memory() {
                    let own = part.inputs.clone().filter(|&at| list[at].delay() > first_row + step);
                    own.for_each(|at| inputs[at] = f64::NAN);
                }
                density.draw(graph.state(node), &mut inputs[part.inputs.clone()], random);
                for input in part.inputs.clone().take(part.outputs) {
                    table[(first_row + step) * width + list[input].column] = inputs[input];
                }
            }
            if self.end_chances().get(*state as usize).is_some_and(|&end| random.random_bool(end)) {
                return Ok(step + 1);
            }
        }
        Ok(states.len())
    }
}
