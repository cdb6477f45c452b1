//! Paths drawn from the posterior, by sampling backward through the forward scores.

use ndarray::Array2;
use rand::RngExt;

use super::lattice::Lattice;
use crate::data::Data;
use crate::error::{Result, ensure};
use crate::limits::array;
use crate::model::Model;
use crate::numeric::random::{Random, stream};
use crate::runtime::Runtime;

/// Draws made together, which share the work of each row.
const BATCH: usize = 16;

/// With more batches than this a job takes several, or the list of jobs could outgrow the paths.
const MOST_JOBS: usize = 4096;

impl Model {
    /// `count` independent paths, as rows.
    pub fn sample_paths(
        &self,
        data: &Data,
        count: usize,
        seed: u64,
        runtime: &Runtime,
    ) -> Result<Array2<u64>> {
        ensure!(count > 0, "n must be at least 1");
        let rows = data.rows();
        array((count, rows), |paths| {
            let lattice = Lattice::new(self, data, runtime)?;
            let batches = (count / BATCH / MOST_JOBS).max(1);
            let jobs = (0..).step_by(batches).zip(paths.chunks_mut(batches * BATCH * rows));
            let draw = |(first, paths): (usize, &mut [u64])| {
                (first..).zip(paths.chunks_mut(BATCH * rows)).try_for_each(|(batch, paths)| {
                    self.draw_batch(&lattice, rows, paths, &mut stream(seed, batch), runtime)
                })
            };
            runtime.map(jobs.collect(), 10.0 * (count * rows) as f64, draw).map(drop)
        })
    }

    fn draw_batch(
        &self,
        lattice: &Lattice<false>,
        rows: usize,
        paths: &mut [u64],
        random: &mut Random,
        runtime: &Runtime,
    ) -> Result<()> {
        let graph = &self.chain.graph;
        let mut substates = vec![0; paths.len() / rows];
        // For each next substate: the row that its choices were last worked out for, and they.
        let mut known = vec![(usize::MAX, Vec::new()); graph.substates()];
        let mut weights = lattice.edge_weights(runtime);
        for row in (0..rows).rev() {
            if row % 256 == 0 {
                runtime.check()?;
            }
            let here = lattice.row(row, &mut weights);
            for (draw, substate) in substates.iter_mut().enumerate() {
                let (known_row, choices) = &mut known[*substate];
                if std::mem::replace(known_row, row) != row {
                    here.cumulative_chances(*substate, choices);
                }
                let target = random.random::<f64>() * choices.last().map_or(0.0, |last| last.1);
                let chosen = choices.iter().find(|choice| choice.1 > target);
                *substate = chosen.map_or(0, |choice| choice.0);
                paths[draw * rows + row] = graph.current(*substate) as u64;
            }
        }
        Ok(())
    }
}
