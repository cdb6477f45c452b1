//! Transitions whose log odds are linear in covariates.

use std::sync::Arc;

use super::{TransitionModel, TransitionSetting};
use crate::chain::{Chain, Graph, RowWeights, Weights};
use crate::data::input::Input;
use crate::data::rows::Rows;
use crate::data::support::Support;
use crate::error::{Result, ensure};
use crate::linear::{Design, MAX_COEFFICIENTS, Predictor, Regressions, Slopes, logit};
use crate::params::{Derivatives, Domain, ParameterBlock, Penalty, Update};
use crate::simd::lanes::*;
use crate::simd::product::column_sum;
use crate::simd::spare::Spare;

const MAX_STATES: usize = 64;

/// What the parameters and their chains share.
struct Layout {
    states: usize,
    /// For each state, the others that it can move to.
    targets: Vec<Vec<usize>>,
    /// A group for each state, with a predictor for each target.
    regressions: Regressions,
}

impl Layout {
    fn terms(&self) -> usize {
        self.regressions.design.terms()
    }

    /// Each target of a state, with the predictor of its log odds against staying.
    fn moves(&self, from: usize) -> impl Iterator<Item = (usize, &Predictor)> {
        self.targets[from].iter().copied().zip(&self.regressions.groups[from])
    }
}

pub(super) struct Logistic {
    layout: Arc<Layout>,
    graph: Arc<Graph>,
    covariates: Vec<usize>,
    /// Which coefficients exist.
    exists: Vec<bool>,
}

impl Logistic {
    pub fn new(
        setting: &TransitionSetting,
        (covariates, slopes): (&[usize], &Slopes),
        moves: Option<&[(usize, usize)]>,
    ) -> Result<Self> {
        let (states, allowed) = (setting.states, &setting.allowed);
        let design = Design::new(covariates, slopes, &setting.known.scales, setting.basis)?;
        let terms = design.terms();
        ensure!(
            states <= MAX_STATES && states * design.dense_terms() <= MAX_COEFFICIENTS,
            "covariate transitions allow {MAX_STATES} states, and {MAX_COEFFICIENTS} for states \
             times (1 + covariates)"
        );
        ensure!(
            allowed.iter().step_by(states + 1).all(|&stays| stays),
            "covariate transitions measure moves against staying, so every state must be able to stay"
        );
        let moving = |from: usize, to: usize| from != to && allowed[from * states + to];
        for &(from, to) in moves.unwrap_or_default() {
            ensure!(
                from < states && to < states && moving(from, to),
                "moves has ({from}, {to}): list only allowed moves between two different states"
            );
        }
        let targets: Vec<Vec<usize>> =
            (0..states).map(|from| (0..states).filter(|&to| moving(from, to)).collect()).collect();
        let (all, mut exists) =
            ((0..covariates.len()).collect(), vec![false; states * states * terms]);
        let mut predictor = |from: usize, to: usize| {
            let is_driven = moves.is_none_or(|moves| moves.contains(&(from, to)));
            let (first, own) = ((from * states + to) * terms, is_driven.then(|| Arc::clone(&all)));
            exists[first..][..if is_driven { terms } else { 1 }].fill(true);
            Predictor::new(first, own.unwrap_or_default())
        };
        let groups = (0..states)
            .map(|from| targets[from].iter().map(|&to| predictor(from, to)).collect())
            .collect();
        let regressions = Regressions::new(design, groups)?;
        Ok(Self {
            layout: Arc::new(Layout { states, targets, regressions }),
            graph: Arc::new(Graph::dense(states)),
            covariates: covariates.to_vec(),
            exists,
        })
    }
}

impl TransitionModel for Logistic {
    fn blocks(&self) -> Vec<ParameterBlock> {
        let shape = vec![self.layout.states, self.layout.states, self.layout.terms()];
        let block = ParameterBlock::of_transitions("coef", shape, Domain::Real, 2);
        let design = &self.layout.regressions.design;
        let standard = Some(design.standard(0..self.covariates.len(), true));
        let penalty = design.ridge.clone().map(|ridge| Penalty { ridge, units: vec![1.0] });
        let (exists, covariates) = (self.exists.clone(), self.covariates.clone());
        vec![ParameterBlock { exists, covariates, penalty, standard, ..block }]
    }

    fn neutral(&self) -> Vec<f64> {
        vec![0.0; self.exists.len()]
    }

    fn inputs(&self) -> Vec<Input> {
        self.covariates
            .iter()
            .map(|&column| Input { column, lag: -1, support: Support::COVARIATE })
            .collect()
    }

    fn graph(&self) -> Option<&Arc<Graph>> {
        Some(&self.graph)
    }

    fn weights(&self, values: &[f64]) -> Result<(Arc<Graph>, Weights)> {
        let by_row = Arc::new(Odds { layout: self.layout.clone(), coefficients: values.to_vec() });
        let entries = (0..self.graph.edge_count()).collect();
        Ok((self.graph.clone(), Weights::Varying { by_row, entries }))
    }

    /// Intercepts that match the counts, with no effect of any covariate.
    fn start(&self, counts: &[f64], update: &mut Update) -> Result<()> {
        let states = self.layout.states;
        for (at, count) in counts.iter().enumerate() {
            update.set(at * self.layout.terms(), (count / counts[at / states * (states + 1)]).ln());
        }
        Ok(())
    }

    /// One Newton step for each state's multinomial regression.
    fn update(&self, _: &Chain, statistics: &[f64], update: &mut Update) -> Result<()> {
        self.layout.regressions.update(&statistics[self.layout.states.pow(2)..], update);
        Ok(())
    }

    fn derivatives(
        &self,
        _: &Chain,
        values: &[f64],
        statistics: &[f64],
        out: &mut Derivatives,
    ) -> Result<()> {
        self.layout.regressions.derivatives(values, &statistics[self.layout.states.pow(2)..], out);
        Ok(())
    }
}

/// Coefficients, which give a transition matrix for each row.
struct Odds {
    layout: Arc<Layout>,
    coefficients: Vec<f64>,
}

impl Odds {
    /// Writes the log odds against staying of moving from one state to each.
    fn write_logits(&self, from: usize, rows: &Rows, out: &mut [Lanes]) {
        let chunks = rows.chunks();
        out.fill(Lanes::splat(f64::NEG_INFINITY));
        out[from * chunks..][..chunks].fill(Lanes::ZERO);
        for (to, predictor) in self.layout.moves(from) {
            predictor.write(&self.coefficients, (rows, 0), &mut out[to * chunks..][..chunks]);
        }
    }
}

impl RowWeights for Odds {
    fn matrix(&self, covariates: &[f64]) -> Vec<f64> {
        let states = self.layout.states;
        let mut matrix = vec![f64::NEG_INFINITY; states * states];
        for (from, row) in matrix.chunks_exact_mut(states).enumerate() {
            // Missing covariates give NaN even where no move depends on them.
            row[from] = 0.0 * covariates.iter().sum::<f64>();
            for (to, predictor) in self.layout.moves(from) {
                row[to] = predictor.at(&self.coefficients, covariates);
            }
            logit::row_to_chances(row);
        }
        matrix
    }

    fn write(&self, rows: &Rows, logs: bool, out: &mut [Lanes]) {
        let convert = if logs { logit::to_logs } else { logit::to_chances };
        for (from, out) in out.chunks_exact_mut(self.layout.states * rows.chunks()).enumerate() {
            self.write_logits(from, rows, out);
            convert(rows.level, out, rows.chunks());
        }
    }

    /// The transitions, and then the statistics of the regressions.
    fn statistics_len(&self) -> usize {
        self.layout.states.pow(2) + self.layout.regressions.statistics_len()
    }

    fn accumulate(&self, rows: &Rows, transitions: &[Lanes], statistics: &mut [f64]) {
        let (Layout { states, targets, regressions }, chunks) = (&*self.layout, rows.chunks());
        let (counts, own) = statistics.split_at_mut(states * states);
        dispatch!(rows.level, |simd| {
            for (count, moved) in counts.iter_mut().zip(transitions.chunks_exact(chunks)) {
                *count += column_sum(simd, moved);
            }
        });
        let mut chances = Spare::new(*states, chunks);
        regressions.accumulate((rows, 0), own, &mut |from, factors| {
            self.write_logits(from, rows, chances.all_mut());
            logit::to_chances(rows.level, chances.all_mut(), chunks);
            let moved = &transitions[from * states * chunks..][..states * chunks];
            logit::write_factors(rows.level, (chances.all(), moved), &targets[from], factors);
        });
    }
}
