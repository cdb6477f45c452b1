//! Each state's log-density of each row, before any recursion.

use super::check_len;
use crate::data::Data;
use crate::error::{Result, ensure};
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::spare::Spare;

impl Model {
    /// Writes the row-major (N, K) log-densities. A row in which nothing is observed has zeros.
    pub fn log_densities_into(
        &self,
        data: &Data,
        runtime: &Runtime,
        out: &mut [f64],
    ) -> Result<()> {
        let (inputs, states) = (&self.structure.inputs, self.states());
        inputs.check_width(data)?;
        check_len(out, data, states)?;
        ensure!(
            self.structure.parts.iter().all(|part| part.histories == 1),
            "with centred lags a row's density depends on the earlier states too, so it has no one \
             value in each state"
        );
        runtime.map_rows(out, states, self.structure.cost(states as f64), |rows, out| {
            inputs.for_each_block(data, rows.clone(), runtime, |block, loaded| {
                let mut logs = Spare::new(self.chain.graph.states, loaded.chunks());
                logs.all_mut().fill(bytemuck::Zeroable::zeroed());
                let is_emission = |&(at, _): &(usize, _)| Some(at) != self.spec().starting_part();
                for (_, (part, density)) in self.parts().enumerate().filter(is_emission) {
                    let rows = loaded.rows(runtime.level(), part.inputs.clone());
                    density.add_log(&rows, logs.all_mut());
                }
                let out = &mut out[(block.start - rows.start) * states..][..block.len() * states];
                for state in 0..states {
                    let own = out.chunks_exact_mut(states).zip(logs.values(self.lasting(state)));
                    own.for_each(|(row, log)| row[state] = *log);
                }
            })
        })
    }
}
