//! The stationary distribution of a transition matrix, and a start that is tied to it.

use std::borrow::Cow;
use std::ops::Range;

use super::Initial;
use crate::chain::transition::TransitionModel;
use crate::chain::{Chain, ChainStatistics, Graph};
use crate::error::{Result, ensure};
use crate::numeric::linalg::{solve, submatrix};
use crate::numeric::{normalise, weighted_ln};
use crate::params::{Derivatives, Update};

/// The states that `from` can reach, or that can reach it if `reversed`.
fn reachable(matrix: &[f64], states: usize, from: usize, reversed: bool) -> Vec<bool> {
    let (mut seen, mut stack) = (vec![false; states], vec![from]);
    seen[from] = true;
    while let Some(at) = stack.pop() {
        for other in 0..states {
            let entry = if reversed { other * states + at } else { at * states + other };
            if matrix[entry] > 0.0 && !std::mem::replace(&mut seen[other], true) {
                stack.push(other);
            }
        }
    }
    seen
}

/// The one set of states that is never left.
fn closed_class(matrix: &[f64], states: usize) -> Result<Vec<usize>> {
    let mut state = 0;
    loop {
        let onward = reachable(matrix, states, state, false);
        let returning = reachable(matrix, states, state, true);
        if let Some(further) = (0..states).rfind(|&other| onward[other] && !returning[other]) {
            state = further;
            continue;
        }
        ensure!(
            !returning.contains(&false),
            "the stationary distribution is not unique: some states can never reach state {state}, \
             and it cannot reach them"
        );
        return Ok((0..states).filter(|&other| onward[other]).collect());
    }
}

/// By state reduction (Grassmann, Taksar and Heyman, 1985), which never subtracts and so stays
/// accurate for very sticky chains.
pub(crate) fn distribution(matrix: &[f64], states: usize) -> Result<Vec<f64>> {
    let class = closed_class(matrix, states)?;
    let size = class.len();
    let mut reduced = submatrix(matrix, states, &class);
    for last in (1..size).rev() {
        let (kept, removed) = reduced.split_at_mut(last * size);
        let leaving = removed[..last].iter().sum::<f64>().max(1e-290);
        for row in kept.chunks_exact_mut(size) {
            row[last] /= leaving;
            let through = row[last];
            row[..last].iter_mut().zip(&*removed).for_each(|(to, onward)| *to += through * onward);
        }
    }
    let mut shares = vec![1.0; size];
    for state in 1..size {
        shares[state] = (0..state).map(|from| shares[from] * reduced[from * size + state]).sum();
        normalise(&mut shares[..=state]);
    }
    let mut distribution = vec![0.0; states];
    class.iter().zip(shares).for_each(|(&state, share)| distribution[state] = share);
    Ok(distribution)
}

/// A start that is tied to the transitions. It holds the states of any clusters, which get equal
/// shares.
pub(super) struct Stationary(Vec<Range<usize>>);

impl Stationary {
    pub fn new(clusters: &[Range<usize>], transitions: &dyn TransitionModel) -> Result<Self> {
        ensure!(
            transitions.substate_matrix(&transitions.neutral()).is_some(),
            "startprob=\"stationary\" does not combine with covariate transitions or durations: \
             leave the start free"
        );
        Ok(Self(clusters.to_vec()))
    }

    fn shares(&self, matrix: &[f64], states: usize) -> Result<Vec<f64>> {
        if self.0.is_empty() {
            return distribution(matrix, states);
        }
        let mut shares = Vec::with_capacity(states);
        for cluster in &self.0 {
            let own = submatrix(matrix, states, &cluster.clone().collect::<Vec<_>>());
            let own = distribution(&own, cluster.len())?;
            shares.extend(own.iter().map(|share| share / self.0.len() as f64));
        }
        Ok(shares)
    }

    /// What turns the share of `to` into its long-run chance for a chain that is in `from`.
    fn scale(&self, from: usize, to: usize) -> f64 {
        let own = self.0.iter().find(|cluster| cluster.contains(&from));
        own.map_or(1.0, |own| f64::from(own.contains(&to)) * self.0.len() as f64)
    }
}

impl Initial for Stationary {
    fn is_derived(&self) -> bool {
        true
    }

    fn derive(
        &self,
        (model, graph): (&dyn TransitionModel, &Graph),
        values: &[f64],
        start: &mut [f64],
    ) -> Result<Option<Vec<f64>>> {
        let matrix = model.substate_matrix(values).unwrap_or_default();
        let shares = self.shares(&matrix, graph.substates())?;
        graph.fold(shares.iter().copied(), start);
        Ok(Some(shares))
    }

    /// Raises `Σ counts ln A + Σ starts ln π(A)` by a fixed-point iteration with a line search.
    fn update(
        &self,
        (model, chain): (&dyn TransitionModel, &Chain),
        statistics: ChainStatistics,
        update: &mut Update,
    ) -> Result<()> {
        const ROUNDS: usize = 30;
        let mut update = update.part(statistics.starts.len()..update.values.len());
        if chain.is_varying() {
            // Its statistics are not counts, so the fit itself has to shorten a step.
            let pulled = pulled(self, (model, chain), update.values, &chain.start, statistics);
            return model.update(chain, &pulled, &mut update);
        }
        let (starts, prior) = (by_substate(chain, statistics), update.prior);
        let counts = chain.graph.as_matrix(statistics.transitions);
        let evaluate = |values: &[f64]| {
            let matrix = model.substate_matrix(values)?;
            let shares = self.shares(&matrix, starts.len()).ok()?;
            let assumed = prior.iter().map(|prior| &prior.count).zip(values);
            let terms = counts.iter().zip(&*matrix).chain(starts.iter().zip(&shares));
            let objective: f64 =
                terms.chain(assumed).map(|(&count, &p)| weighted_ln(count, p)).sum();
            Some((objective, shares))
        };
        let Some(mut current) = evaluate(update.values) else { return Ok(()) };
        for _ in 0..ROUNDS {
            let old = update.values.to_vec();
            model.update(
                chain,
                &pulled(self, (model, chain), &old, &current.1, statistics),
                &mut update,
            )?;
            let improved = (0..8).find_map(|_| {
                let found = evaluate(update.values).filter(|found| found.0 >= current.0);
                if found.is_none() {
                    update
                        .values
                        .iter_mut()
                        .zip(&old)
                        .for_each(|(new, old)| *new = (*new + old) / 2.0);
                }
                found
            });
            let Some(found) = improved else {
                update.values.copy_from_slice(&old);
                break;
            };
            if found.0 - std::mem::replace(&mut current, found.clone()).0 < 1e-7 {
                break;
            }
        }
        Ok(())
    }

    fn derivatives<'a>(
        &self,
        (model, chain): (&dyn TransitionModel, &Chain),
        values: &[f64],
        statistics: ChainStatistics<'a>,
        _: &mut Derivatives,
    ) -> Cow<'a, [f64]> {
        pulled(self, (model, chain), &values[statistics.starts.len()..], &chain.start, statistics)
            .into()
    }
}

/// The expected number of sequences that start in each substate.
fn by_substate<'a>(chain: &Chain, statistics: ChainStatistics<'a>) -> &'a [f64] {
    if chain.graph.histories > 1 { statistics.first_histories } else { statistics.starts }
}

/// The statistics of the transitions, with steps that have the same slope as the start's term. That
/// slope in `A[i][j]` is `π[i] * pull[j]`, up to a constant that rows absorb.
fn pulled(
    start: &Stationary,
    (model, chain): (&dyn TransitionModel, &Chain),
    values: &[f64],
    shares: &[f64],
    statistics: ChainStatistics,
) -> Vec<f64> {
    let (states, matrix) = (shares.len(), model.substate_matrix(values).unwrap_or_default());
    let entry = |at: usize| {
        let (from, to) = (at / states, at % states);
        f64::from(from == to) - matrix[at] + start.scale(from, to) * shares[to]
    };
    let system: Vec<f64> = (0..matrix.len()).map(entry).collect();
    let slopes = (by_substate(chain, statistics).iter().zip(shares))
        .map(|(count, &share)| if share > 0.0 { count / share } else { 0.0 });
    let pull = solve(&system, &slopes.collect::<Vec<_>>()).unwrap_or_else(|| vec![0.0; states]);
    let least = pull.iter().copied().fold(f64::INFINITY, f64::min);
    let mut pulled = statistics.transitions.to_vec();
    model.add_steps((chain, values), &|from, to| shares[from] * (pull[to] - least), &mut pulled);
    pulled
}
