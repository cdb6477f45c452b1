//! The most probable paths, in order.
//!
//! Read backward, every path is an earlier-ranked one that takes a worse choice at one row and the
//! best choices before it. So each path found offers its detours as candidates for the next.

use std::collections::BTreeSet;

use ndarray::{Array1, Array2, s};

use super::lattice::Lattice;
use crate::data::Data;
use crate::error::{Result, ensure};
use crate::limits::{array, check_room, zeroed};
use crate::model::Model;
use crate::runtime::Runtime;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Detour {
    /// The bits of the loss against the best path, which sort as it does since it is not negative.
    loss: u64,
    parent: usize,
    row: usize,
    substate: usize,
}

impl Model {
    /// Up to `count` best paths as rows, best first, with their joint log-probabilities.
    pub fn best_paths(
        &self,
        data: &Data,
        count: usize,
        runtime: &Runtime,
    ) -> Result<(Array1<f64>, Array2<u64>)> {
        ensure!(count > 0, "n must be at least 1");
        let rows = data.rows();
        let count = count.min(self.states().saturating_pow(rows.min(64) as u32));
        let (mut scores, mut found) = (zeroed(count, 1)?, 0);
        let mut detours = BTreeSet::from([Detour { loss: 0, parent: 0, row: rows, substate: 0 }]);
        let mut paths = array((count, rows), |paths: &mut [u64]| {
            let lattice = Lattice::new::<true>(self, data, runtime)?;
            // The tree holds up to `count` detours, in nodes that may be half empty.
            check_room(count, 3 * size_of::<Detour>() / size_of::<f64>())?;
            while let Some(Detour { loss, parent, row: turn, substate }) = detours.pop_first() {
                let (rank, loss) = (found, f64::from_bits(loss));
                (scores[rank], found) = (lattice.score - loss, rank + 1);
                paths.copy_within(parent * rows + turn..(parent + 1) * rows, rank * rows + turn);
                let path = &mut paths[rank * rows..][..rows];
                path.get_mut(turn).into_iter().for_each(|at| *at = substate as u64);
                let (mut next, wanted) = (substate, count - found);
                let mut worst_kept = f64::INFINITY;
                for row in (0..turn).rev() {
                    if row % 1024 == 0 {
                        runtime.check()?;
                    }
                    let (best, best_score) = lattice.best_choice(row, next);
                    lattice.for_each_choice(row, next, |substate, score| {
                        let loss = loss + (best_score - score);
                        if substate != best && loss < worst_kept {
                            detours.insert(Detour {
                                loss: loss.to_bits(),
                                parent: rank,
                                row,
                                substate,
                            });
                            if detours.len() > wanted {
                                worst_kept = detours
                                    .pop_last()
                                    .map_or(0.0, |worst| f64::from_bits(worst.loss));
                            }
                        }
                    });
                    (path[row], next) = (best as u64, best);
                }
            }
            Ok(())
        })?;
        scores.truncate(found);
        paths.slice_collapse(s![..found, ..]);
        paths.mapv_inplace(|substate| self.chain.graph.state(substate as usize) as u64);
        Ok((scores.into(), paths))
    }
}
