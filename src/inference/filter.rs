//! State probabilities that use no later row.

use std::collections::BTreeSet;

use ndarray::Array2;

use crate::data::Data;
use crate::data::input::Input;
use crate::data::support::Support;
use crate::error::{Result, ensure};
use crate::estep::sweep::{Outcome, Pass, Sweep, write_rows};
use crate::limits::array;
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::lanes::*;
use crate::simd::semiring::Semiring;

pub(super) struct Filter {
    pub by_substate: bool,
}

impl Pass for Filter {
    type Item = f64;
    type Summary = ();
    const BACKWARD: bool = false;

    fn run<A: Semiring>(&self, sweep: &mut Sweep<A>, out: &mut [&mut [f64]]) -> Outcome<()> {
        let (level, graph) = (sweep.level(), &sweep.job.models[0].chain.graph);
        let width = if self.by_substate { graph.substates() } else { graph.model_states() };
        if size_of::<A>() == size_of::<Lanes>() && sweep.nodes == width {
            return sweep.filter_as_held(|block| {
                write_rows(level, bytemuck::cast_slice(block.filtered), width, block.first, out)
            });
        }
        let mut grid = Vec::new();
        sweep.filter(|block| {
            grid.clear();
            grid.resize(block.steps * width, Lanes::ZERO);
            dispatch!(level, |simd| {
                for (row, nodes) in
                    grid.chunks_exact_mut(width).zip(block.filtered.chunks_exact(graph.nodes()))
                {
                    for substate in 0..graph.substates() {
                        row[if self.by_substate { substate } else { graph.current(substate) }]
                            .add(nodes[substate].plain(simd));
                    }
                }
            });
            write_rows(level, &grid, width, block.first, out);
        })
    }
}

impl Model {
    /// The probability of each state at row `t` given the rows up to and including `t - ahead`.
    ///
    /// `ahead` must be zero if the transitions have covariates, as those come from later rows.
    pub fn filter(&self, data: &Data, ahead: usize, runtime: &Runtime) -> Result<Array2<f64>> {
        array((data.rows(), self.states()), |out| self.filter_into(data, ahead, runtime, out))
    }

    /// [`Self::filter`] into the caller's row-major memory.
    pub fn filter_into(
        &self,
        data: &Data,
        ahead: usize,
        runtime: &Runtime,
        out: &mut [f64],
    ) -> Result<()> {
        if ahead == 0 {
            return self
                .sweep_possible(&Filter { by_substate: false }, data, runtime, (out, self.states()))
                .map(drop);
        }
        let inputs = &self.structure.inputs;
        // When the rows come is known beforehand, and so is a covariate of the row before.
        let is_later =
            |input: &&Input| input.support == Support::COVARIATE || input.opens() && ahead > 1;
        let covariates = inputs.list[self.structure.chain_inputs.clone()].iter().filter(is_later);
        let columns: BTreeSet<usize> = covariates.map(|input| input.column).collect();
        let names: Vec<_> = columns.into_iter().map(|column| inputs.name(column)).collect();
        ensure!(
            names.is_empty(),
            "ahead={ahead} would read the transitions' covariates ({}) from rows after t - {ahead}: \
             use forecast with future=",
            names.join(", ")
        );
        self.filter_ahead(data, ahead, runtime, (out, self.states()))
    }
}
