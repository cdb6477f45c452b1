//! Transitions whose log odds are linear in covariates.

use std::sync::Arc;

use super::{TransitionModel, TransitionSetting};
use crate::chain::{Chain, Graph, RowWeights, Weights};
use crate::data::input::Input;
use crate::data::rows::Rows;
use crate::data::support::Support;
use crate::error::{Result, ensure};
use crate::numeric::basis::{Basis, Direction};
use crate::numeric::linalg::{combined, pseudo_inverse, semidefinite_root};
use crate::numeric::{dot, normalise};
use crate::params::{Derivatives, Domain, ParameterBlock, Update};
use crate::simd::lanes::*;
use crate::simd::panel::Panel;
use crate::simd::product::{add_cross_products, column_sum};
use crate::simd::shift::softmax;

/// The most states times coefficients of one transition. The Newton step is cubic in it.
const MAX_COEFFICIENTS: usize = 512;
const MAX_STATES: usize = 64;

/// The most that one step may change a coefficient in standard units. Under perfect separation the
/// Newton step has no bound.
const MAX_STEP: f64 = 3.0;

/// What the parameters and their chains share.
struct Layout {
    states: usize,
    /// For each state, the others that it can move to.
    targets: Vec<Vec<usize>>,
    /// Statistics are of the covariates in these standard units.
    basis: Basis,
}

impl Layout {
    fn terms(&self) -> usize {
        1 + self.basis.len()
    }

    fn regressions<'a>(&'a self, statistics: &'a [f64]) -> impl Iterator<Item = Regression<'a>> {
        let mut rows = statistics[self.states.pow(2)..].chunks_exact(pairs(self.terms()).count());
        self.targets.iter().enumerate().map(move |(from, targets)| Regression {
            from,
            targets,
            slopes: rows.by_ref().take(targets.len()).collect(),
            curvatures: rows.by_ref().take(pairs(targets.len()).count()).collect(),
        })
    }

    /// Each state has a slope row per target, and then a curvature row per pair of targets.
    fn statistic_rows(&self) -> usize {
        self.targets.iter().map(|targets| targets.len() + pairs(targets.len()).count()).sum()
    }
}

/// The statistics of the multinomial regression of the transitions from one state. Each row has a
/// number for each of the [`pairs`] of terms.
struct Regression<'a> {
    from: usize,
    targets: &'a [usize],
    /// A row for each target.
    slopes: Vec<&'a [f64]>,
    /// A row for each pair of targets.
    curvatures: Vec<&'a [f64]>,
}

/// Every `(a, b)` with `a <= b < len`. The first `len` have `a = 0`.
fn pairs(len: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..len).flat_map(move |a| (a..len).map(move |b| (a, b)))
}

fn pair_index(len: usize, a: usize, b: usize) -> usize {
    a.min(b) * (2 * len - a.min(b) - 1) / 2 + a.max(b)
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
        covariates: &[usize],
        moves: Option<&[(usize, usize)]>,
    ) -> Result<Self> {
        let (states, allowed, scales, basis) =
            (setting.states, &setting.allowed, &setting.known.scales, setting.basis);
        let terms = 1 + covariates.len();
        ensure!(
            states <= MAX_STATES && states * terms <= MAX_COEFFICIENTS,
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
        let exists = (0..states * states * terms).map(|at| {
            let (from, to) = (at / terms / states, at / terms % states);
            moving(from, to)
                && (at % terms == 0 || moves.is_none_or(|moves| moves.contains(&(from, to))))
        });
        let targets = (0..states).map(|from| (0..states).filter(|&to| moving(from, to)).collect());
        let units =
            covariates.iter().map(|&column| scales.get(column).copied().unwrap_or_default());
        let (centres, sds) = units.map(|scale| (scale.mean, scale.variance.sqrt())).unzip();
        let basis = basis.cloned().unwrap_or(Basis { centres, sds, loadings: Vec::new() });
        Ok(Self {
            layout: Arc::new(Layout { states, targets: targets.collect(), basis }),
            graph: Arc::new(Graph::dense(states)),
            covariates: covariates.to_vec(),
            exists: exists.collect(),
        })
    }
}

impl TransitionModel for Logistic {
    fn blocks(&self) -> Vec<ParameterBlock> {
        let shape = vec![self.layout.states, self.layout.states, self.layout.terms()];
        let block = ParameterBlock::of_transitions("coef", shape, Domain::Real, 2);
        vec![ParameterBlock { exists: self.exists.clone(), ..block }]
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
        let (Layout { states, basis, .. }, terms) = (&*self.layout, self.layout.terms());
        for Regression { from, targets, slopes, curvatures } in self.layout.regressions(statistics)
        {
            let intercept = |target: usize| (from * states + targets[target]) * terms;
            let directions = |target: usize| {
                let found = basis.directions(&update.free[intercept(target)..][..terms]);
                found.into_iter().map(move |direction| (target, direction))
            };
            let free: Vec<_> = (0..targets.len()).flat_map(directions).collect();
            if free.is_empty() {
                continue;
            }
            let curvature = |(j, x): &(usize, Direction), (l, y): &(usize, Direction)| {
                let products = curvatures[pair_index(targets.len(), *j, *l)];
                x.project(|a| y.project(|b| products[pair_index(terms, a, b)]))
            };
            let matrix: Vec<f64> =
                free.iter().flat_map(|x| free.iter().map(move |y| curvature(x, y))).collect();
            let slope: Vec<f64> =
                free.iter().map(|(target, x)| x.project(|term| slopes[*target][term])).collect();
            let inverse = pseudo_inverse(&matrix, free.len());
            let steps: Vec<f64> =
                inverse.chunks_exact(free.len()).map(|row| dot(row, &slope)).collect();
            let damping = MAX_STEP / steps.iter().fold(MAX_STEP, |most, step| most.max(step.abs()));
            for ((target, direction), step) in free.iter().zip(steps) {
                for &(term, change) in &direction.change {
                    let at = intercept(*target) + term;
                    update.set(at, update.values[at] + damping * step * change);
                }
            }
        }
        Ok(())
    }

    fn derivatives(
        &self,
        _: &Chain,
        _: &[f64],
        statistics: &[f64],
        out: &mut Derivatives,
    ) -> Result<()> {
        let (Layout { states, basis, .. }, terms) = (&*self.layout, self.layout.terms());
        let columns: Vec<Vec<f64>> = (0..terms).map(|term| basis.column(term, true)).collect();
        for Regression { from, targets, slopes, curvatures } in self.layout.regressions(statistics)
        {
            let len = targets.len() * terms;
            let place = |at: usize| (from * states + targets[at / terms]) * terms + at % terms;
            for at in 0..len {
                out.gradient[place(at)] += dot(&columns[at % terms], &slopes[at / terms][..terms]);
            }
            out.add_root((0..len).map(place), || {
                let root = semidefinite_root(len, |a, b| {
                    let products = curvatures[pair_index(targets.len(), a / terms, b / terms)];
                    products[pair_index(terms, a % terms, b % terms)]
                });
                (0..len)
                    .map(|at| combined(&root[at - at % terms..], &columns[at % terms]))
                    .collect()
            });
        }
        Ok(())
    }
}

/// Coefficients, which give a transition matrix for each row.
struct Odds {
    layout: Arc<Layout>,
    coefficients: Vec<f64>,
}

impl Odds {
    fn coefficients(&self, from: usize, to: usize) -> &[f64] {
        let terms = self.layout.terms();
        &self.coefficients[(from * self.layout.states + to) * terms..][..terms]
    }
}

impl RowWeights for Odds {
    fn matrix(&self, covariates: &[f64]) -> Vec<f64> {
        let states = self.layout.states;
        let mut matrix = vec![f64::NEG_INFINITY; states * states];
        for (from, row) in matrix.chunks_exact_mut(states).enumerate() {
            for &to in self.layout.targets[from].iter().chain([&from]) {
                row[to] = self.coefficients(from, to)[0]
                    + dot(&self.coefficients(from, to)[1..], covariates);
            }
            let peak = row.iter().copied().fold(f64::MIN, f64::max);
            row.iter_mut().for_each(|logit| *logit = (*logit - peak).exp());
            normalise(row);
        }
        matrix
    }

    fn write(&self, rows: &Rows, logs: bool, out: &mut [Lanes]) {
        let (states, chunks) = (self.layout.states, rows.chunks());
        let (mut totals, mut shares) = (vec![Lanes::ZERO; chunks], Vec::new());
        dispatch!(rows.level, |simd| {
            for (from, out) in out.chunks_exact_mut(states * chunks).enumerate() {
                out.fill(Lanes::splat(f64::NEG_INFINITY));
                out[from * chunks..][..chunks].fill(Lanes::ZERO);
                for &to in &self.layout.targets[from] {
                    let (logits, coefficients) =
                        (&mut out[to * chunks..][..chunks], self.coefficients(from, to));
                    logits.fill(Lanes::splat(coefficients[0]));
                    for (covariate, &slope) in coefficients[1..].iter().enumerate() {
                        for (logit, value) in logits.iter_mut().zip(rows.column(covariate)) {
                            logit.add(value.load(simd) * slope);
                        }
                    }
                }
                if !logs {
                    softmax(simd, out, &mut totals);
                    continue;
                }
                out.clone_into(&mut shares);
                softmax(simd, &mut shares, &mut totals);
                for (logit, total) in out.iter_mut().zip(totals.iter().cycle()) {
                    logit.add(-total.load(simd));
                }
            }
        });
    }

    /// The transitions, then slope and curvature rows against each product of two terms.
    fn statistics_len(&self) -> usize {
        self.layout.states.pow(2)
            + self.layout.statistic_rows() * pairs(self.layout.terms()).count()
    }

    fn accumulate(&self, rows: &Rows, transitions: &[Lanes], statistics: &mut [f64]) {
        let Layout { states, targets, basis } = &*self.layout;
        let (chunks, terms) = (rows.chunks(), self.layout.terms());
        let (counts, derivatives) = statistics.split_at_mut(states * states);
        let mut chances = vec![Lanes::ZERO; transitions.len()];
        self.write(rows, false, &mut chances);
        let mut products = Panel::zeros(pairs(terms).count(), chunks);
        let mut factors = Panel::zeros(self.layout.statistic_rows(), chunks);
        let mut leaving = vec![Lanes::ZERO; chunks];
        dispatch!(rows.level, |simd| {
            let products = products.all_mut();
            products[..chunks].fill(Lanes::splat(1.0));
            for (covariate, &centre) in basis.centres.iter().enumerate() {
                let terms = products[(1 + covariate) * chunks..].iter_mut();
                for (term, value) in terms.zip(rows.column(covariate)) {
                    *term = (value.load(simd) - centre).into();
                }
            }
            basis.transform(simd, &mut products[chunks..], chunks);
            for (index, (a, b)) in pairs(terms).enumerate().skip(terms) {
                for chunk in 0..chunks {
                    let (a, b) = (products[a * chunks + chunk], products[b * chunks + chunk]);
                    products[index * chunks + chunk] = (a.load(simd) * b.load(simd)).into();
                }
            }
            let mut factors = factors.all_mut().chunks_exact_mut(chunks);
            for (from, targets) in targets.iter().enumerate() {
                let column =
                    |to: usize| (from * states + to) * chunks..(from * states + to + 1) * chunks;
                leaving.fill(Lanes::ZERO);
                for to in 0..*states {
                    counts[from * states + to] += column_sum(simd, &transitions[column(to)]);
                    for (leaving, moved) in leaving.iter_mut().zip(&transitions[column(to)]) {
                        leaving.add(moved.load(simd));
                    }
                }
                for (&to, slope) in targets.iter().zip(factors.by_ref()) {
                    let (moved, chance) = (&transitions[column(to)], &chances[column(to)]);
                    for at in 0..chunks {
                        slope[at] = (moved[at].load(simd)
                            - leaving[at].load(simd) * chance[at].load(simd))
                        .into();
                    }
                }
                for ((j, l), curvature) in pairs(targets.len()).zip(factors.by_ref()) {
                    let (first, second) =
                        (&chances[column(targets[j])], &chances[column(targets[l])]);
                    for at in 0..chunks {
                        let expected = leaving[at].load(simd) * first[at].load(simd);
                        curvature[at] =
                            (expected * (-second[at].load(simd) + f64::from(j == l))).into();
                    }
                }
            }
        });
        add_cross_products(rows.level, &factors, &products, derivatives);
    }
}
