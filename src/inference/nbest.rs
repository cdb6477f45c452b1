//! The most probable paths, in order.
//!
//! Read backward, every path is an earlier-ranked one that takes a worse choice at one row and the
//! best choices before it. So each path found offers its detours as candidates for the next.
//! A path soon rejoins the best one. From there back it is a copy, and has the same detours.

use std::collections::BTreeSet;

use ndarray::{Array1, Array2, s};

use super::lattice::Lattice;
use crate::data::Data;
use crate::error::{Result, ensure};
use crate::limits::{array, check_room, zeroed};
use crate::model::Model;
use crate::runtime::Runtime;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Detour {
    /// The bits of the loss against the best path, which sort as it does since it is not negative.
    loss: u64,
    parent: usize,
    row: usize,
    substate: usize,
}

/// The best detours that have not been taken.
struct Candidates {
    detours: BTreeSet<Detour>,
    wanted: usize,
    /// A loss that is too great for any path that is still wanted.
    bound: f64,
}

impl Candidates {
    fn offer(&mut self, loss: f64, parent: usize, row: usize, substate: usize) {
        if loss < self.bound {
            self.detours.insert(Detour { loss: loss.to_bits(), parent, row, substate });
            if self.detours.len() > self.wanted {
                self.bound =
                    self.detours.pop_last().map_or(0.0, |worst| f64::from_bits(worst.loss));
            }
        }
    }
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
        ensure!(
            self.chain.start.iter().filter(|&&chance| chance > 0.0).count() <= self.states(),
            "at a higher order a stationary start gives each path several pasts, so paths cannot be \
             ranked: give startprob"
        );
        let (mut scores, mut found) = (zeroed(count, 1)?, 0);
        let detours = BTreeSet::from([Detour { loss: 0, parent: 0, row: rows, substate: 0 }]);
        let mut candidates = Candidates { detours, wanted: count, bound: f64::INFINITY };
        let mut paths = array((count, rows), |paths: &mut [u64]| {
            let lattice = Lattice::<true>::new(self, data, runtime)?;
            // The tree holds up to `count` detours, in nodes that may be half empty.
            check_room(count, 4 * size_of::<Detour>() / size_of::<f64>())?;
            let (mut weights, mut from_best) = (lattice.edge_weights(runtime), Vec::new());
            while found < count
                && let Some(detour) = candidates.detours.pop_first()
            {
                runtime.check()?;
                let (rank, loss, turn) = (found, f64::from_bits(detour.loss), detour.row);
                (scores[rank], found) = (lattice.score - loss, rank + 1);
                candidates.wanted = count - found;
                let (earlier, later) = paths.split_at_mut(rank * rows);
                let path = &mut later[..rows];
                if rank > 0 {
                    path[turn..].copy_from_slice(&earlier[detour.parent * rows..][turn..rows]);
                    path[turn] = detour.substate as u64;
                }
                let (mut row, mut next) = (turn, detour.substate);
                while row > 0 && (rank == 0 || earlier[row] != next as u64) {
                    row -= 1;
                    if row % 1024 == 1023 {
                        runtime.check()?;
                    }
                    let here = lattice.row(row, &mut weights);
                    let (best, best_score, second_score) = here.best_choice(next);
                    if loss + (best_score - second_score) < candidates.bound {
                        here.for_each_choice(next, |substate, score| {
                            if substate != best {
                                candidates.offer(loss + (best_score - score), rank, row, substate);
                            }
                        });
                    }
                    (path[row], next) = (best as u64, best);
                }
                if rank == 0 {
                    from_best.extend(candidates.detours.iter().copied());
                    continue;
                }
                path[..row].copy_from_slice(&earlier[..row]);
                for each in from_best.iter().filter(|each| each.row < row) {
                    candidates.offer(
                        loss + f64::from_bits(each.loss),
                        rank,
                        each.row,
                        each.substate,
                    );
                }
            }
            Ok(())
        })?;
        scores.truncate(found);
        paths.slice_collapse(s![..found, ..]);
        if !self.chain.graph.is_dense() {
            paths.mapv_inplace(|substate| self.chain.graph.current(substate as usize) as u64);
        }
        Ok((scores.into(), paths))
    }
}
