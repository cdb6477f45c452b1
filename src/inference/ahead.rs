//! What the rows so far say of later rows' states, at every row.

use ndarray::Array1;

use super::check_len;
use super::covariates::{Covariates, EdgeWeights};
use super::filter::Filter;
use crate::data::Data;
use crate::error::{Result, ensure};
use crate::estep::sweep::{Outcome, Pass, Sweep, write_rows};
use crate::limits::{check_room, zeroed};
use crate::model::Model;
use crate::numeric::normalise;
use crate::runtime::Runtime;
use crate::simd::lanes::*;
use crate::simd::semiring::Semiring;

/// The filtered mean of each of several chances that are given by substate.
struct Mean<'a>(&'a [Vec<f64>]);

impl Pass for Mean<'_> {
    type Item = f64;
    type Summary = ();
    const BACKWARD: bool = false;

    fn run<A: Semiring>(&self, sweep: &mut Sweep<A>, out: &mut [&mut [f64]]) -> Outcome<()> {
        let (level, nodes) = (sweep.level(), sweep.job.models[0].chain.graph.nodes());
        let mut means: Vec<Lanes> = Vec::new();
        sweep.filter(|block| {
            means.clear();
            dispatch!(level, |simd| {
                for substates in block.filtered.chunks_exact(nodes) {
                    for chances in self.0 {
                        let mut mean = splat(simd, 0.0);
                        for (substate, &chance) in substates.iter().zip(chances) {
                            mean = substate.plain(simd).mul_add(chance, mean);
                        }
                        means.push(mean.min(1.0).into());
                    }
                }
            });
            write_rows(level, &means, self.0.len(), block.first, out);
        })
    }
}

impl Model {
    /// For each row, given the rows up to it: the chance of being in any of `states` on at least
    /// one of the next `steps` rows.
    pub fn reach(
        &self,
        data: &Data,
        states: &[usize],
        steps: usize,
        runtime: &Runtime,
    ) -> Result<Array1<f64>> {
        let (graph, count) = (&self.chain.graph, self.states());
        ensure!(
            !self.spec().transitions.is_continuous(),
            "continuous time has no steps to count: use time_to, or forecast at the times wanted"
        );
        ensure!(states.iter().all(|&state| state < count), "the model has only {count} states");
        ensure!(
            !self.chain.stepwise().is_varying(),
            "these transitions need future covariates: use forecast with future="
        );
        let chances =
            self.pulled_back(vec![0.0; graph.substates()], steps, runtime, |substate, chance| {
                if states.contains(&graph.current(substate)) { 1.0 } else { chance }
            })?;
        let mut out = zeroed(data.rows(), 1)?;
        self.sweep_possible(&Mean(&[chances]), data, runtime, (&mut out, 1))?;
        Ok(out.into())
    }

    /// The mean of `chances` from each substate `steps` rows earlier, changed by `visit` on each row.
    fn pulled_back(
        &self,
        mut chances: Vec<f64>,
        steps: usize,
        runtime: &Runtime,
        visit: impl Fn(usize, f64) -> f64,
    ) -> Result<Vec<f64>> {
        let chain = self.chain.stepwise();
        let weights = chain.weights_at(&[]);
        for _ in 0..steps {
            runtime.check()?;
            let later: Vec<f64> = chances
                .iter()
                .enumerate()
                .map(|(substate, &chance)| visit(substate, chance))
                .collect();
            if std::mem::replace(&mut chances, chain.step_back(&weights, &later)) == chances {
                break;
            }
        }
        Ok(chances)
    }

    /// [`Self::filter_into`] for at least one row ahead, given the covariates of every row. It
    /// writes so many `states`: the model's, or every history.
    pub(super) fn filter_ahead(
        &self,
        data: &Data,
        ahead: usize,
        runtime: &Runtime,
        (out, states): (&mut [f64], usize),
    ) -> Result<()> {
        let (chain, ahead) = (self.chain.prospective(), ahead.min(data.longest()));
        check_len(out, data, states)?;
        self.structure.inputs.check_width(data)?;
        let covariates = Covariates::read(self, data)?;
        if chain.is_varying() || data.rows() < states {
            self.push_each_row(data, &covariates, ahead, runtime, (out, states))?;
        } else {
            check_room(states, chain.graph.substates())?;
            let indicator = |state| {
                let own = chain.graph.state_of.iter().map(|&own| own as usize);
                own.map(|own| f64::from(own / (chain.graph.states / states) == state)).collect()
            };
            let chances = (0..states).map(|state| {
                self.pulled_back(indicator(state), ahead, runtime, |_, chance| chance)
            });
            self.sweep_possible(
                &Mean(&chances.collect::<Result<Vec<_>>>()?),
                data,
                runtime,
                (out, states),
            )?;
        }
        // Each forecast moves to the row that it is for. The first rows have only the start to go
        // on.
        let (mut now, mut next) = (chain.start.clone(), chain.start.clone());
        let mut weights = EdgeWeights::new(&chain, &covariates, runtime.level(), false);
        for rows in (0..data.sequences()).map(|sequence| data.sequence(sequence)) {
            let (out, blind) =
                (&mut out[rows.start * states..rows.end * states], ahead.min(rows.len()));
            out.copy_within(..(rows.len() - blind) * states, blind * states);
            now.copy_from_slice(&self.start_given(|column| data.column(column).get(rows.start)));
            for (row, out) in rows.clone().zip(out.chunks_exact_mut(states)).take(blind) {
                if row > rows.start {
                    runtime.check()?;
                    chain.step(weights.at(row), &now, &mut next);
                    std::mem::swap(&mut now, &mut next);
                }
                chain.graph.fold(now.iter().copied(), out);
            }
        }
        if self.spec().ends {
            // The row is there, so its sequence has lasted.
            out.chunks_exact_mut(states).for_each(|row| _ = normalise(row));
        }
        Ok(())
    }

    /// Writes at each row its forecast of the row `ahead`, if its sequence has one.
    fn push_each_row(
        &self,
        data: &Data,
        covariates: &Covariates,
        ahead: usize,
        runtime: &Runtime,
        (out, states): (&mut [f64], usize),
    ) -> Result<()> {
        let (chain, substates) = (&self.chain.prospective(), self.chain.graph.substates());
        let mut filtered = zeroed(data.rows(), substates)?;
        self.sweep_possible(
            &Filter { by_substate: true },
            data,
            runtime,
            (&mut filtered, substates),
        )?;
        let cost = (10 + chain.graph.edge_count()) as f64 * ahead as f64;
        runtime.map_rows(out, states, cost, |rows, out| {
            let (mut now, mut next) = (vec![0.0; substates], vec![0.0; substates]);
            let mut weights = EdgeWeights::new(chain, covariates, runtime.level(), false);
            for (sequence, own) in data.overlaps(rows.clone()) {
                for row in own.filter(|row| row + ahead < data.sequence(sequence).end) {
                    now.copy_from_slice(&filtered[row * substates..][..substates]);
                    for target in row + 1..=row + ahead {
                        if target > row + 1 {
                            runtime.check()?;
                        }
                        chain.step(weights.at(target), &now, &mut next);
                        std::mem::swap(&mut now, &mut next);
                    }
                    chain.graph.fold(
                        now.iter().copied(),
                        &mut out[(row - rows.start) * states..][..states],
                    );
                }
            }
            Ok(())
        })
    }
}
