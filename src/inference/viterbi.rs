//! The most probable path of states.

use ndarray::Array1;

use crate::chain::RunLimits;
use crate::data::Data;
use crate::error::{Result, ensure};
use crate::estep::sweep::{Outcome, Pass, Sweep, write_rows};
use crate::limits::{MAX_LIMITED_WORK, filled};
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::semiring::Semiring;

struct BestPath;

impl Pass for BestPath {
    type Item = u64;
    type Summary = ();
    const BEST_PATH: bool = true;
    const BACKWARD: bool = true;

    fn run<A: Semiring>(&self, sweep: &mut Sweep<A>, out: &mut [&mut [u64]]) -> Outcome<()> {
        let (level, graph) = (sweep.level(), &sweep.job.models[0].chain.graph);
        let is_plain = graph.is_plain() && graph.histories == 1;
        sweep.trace(&mut |first, path| {
            if !is_plain {
                let substates: &mut [u64] = bytemuck::cast_slice_mut(path);
                substates
                    .iter_mut()
                    .for_each(|substate| *substate = graph.current(*substate as usize) as u64);
            }
            write_rows(level, path, 1, first, out);
        })
    }
}

impl Model {
    /// The best path and its joint log-probability with the data. Ties go to the lowest state.
    pub fn decode(&self, data: &Data, runtime: &Runtime) -> Result<(f64, Array1<u64>)> {
        let mut path = filled(data.rows(), 1, 0)?;
        Ok((self.decode_into(data, None, runtime, &mut path)?, path.into()))
    }

    /// [`Self::decode`] into the caller's memory, among the paths within any `limits`.
    pub fn decode_into(
        &self,
        data: &Data,
        limits: Option<&RunLimits>,
        runtime: &Runtime,
        path: &mut [u64],
    ) -> Result<f64> {
        match limits {
            Some(limits) => {
                ensure!(
                    self.spec().gaps.is_none() && !self.spec().transitions.is_continuous(),
                    "limits on runs count rows, so they need a row for every step of time"
                );
                let chain = limits.apply(&self.chain, data.longest())?;
                let (rows, substates) = (data.longest(), chain.graph.substates());
                ensure!(
                    rows as u64 * substates as u64 <= MAX_LIMITED_WORK,
                    "{rows} rows of {substates} combinations of state and run length are too many to \
                     decode: shorten the limits or split the sequence"
                );
                self.with_chain(chain).decode_into(data, None, runtime, path)
            }
            None => Ok(self.sweep_possible(&BestPath, data, runtime, (path, 1))?.scores[0]),
        }
    }
}
