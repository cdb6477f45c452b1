//! A next state that depends on the last few, as a chain with one substate for each history.
//!
//! A history has only K successors, so a row costs K^(order + 1) operations. Substates are numbered
//! with the newest state first, and the axes of `transmat` with the oldest first.

use std::borrow::Cow;
use std::sync::Arc;

use super::{TransitionModel, TransitionSetting};
use crate::chain::history::{FAINT_START, unchanging};
use crate::chain::initial::stationary;
use crate::chain::{Beginning, Chain, Graph, Weights};
use crate::error::{Result, ensure, invalid};
use crate::limits::{MAX_HISTORY_MOVES, MAX_STATIONARY};
use crate::numeric::{add_to, normalise};
use crate::params::{Derivatives, Domain, ParameterBlock, Role, Update};

/// The visits that a history takes from a shorter one, for each state that it has led to. This is
/// Witten and Bell's rule: the more kinds of successor there have been, the likelier is a new one.
const BORROWED: f64 = 2.0;

pub(super) struct HigherOrder {
    states: usize,
    order: usize,
    graph: Arc<Graph>,
    /// For each edge, its entry in `transmat`.
    entries: Vec<usize>,
    exists: Vec<bool>,
}

impl HigherOrder {
    pub fn new(setting: &TransitionSetting, order: usize) -> Result<Self> {
        let states = setting.states;
        // One state has one history of any length, but an array has only so many axes.
        let size = states.max(2).checked_pow(order.saturating_add(1).min(64) as u32);
        ensure!(order > 1, "a higher order is 2 or more");
        ensure!(
            size.is_some_and(|size| size <= MAX_HISTORY_MOVES),
            "{states} states at order {order} have more than {MAX_HISTORY_MOVES} transitions: use \
             fewer states or a lower order"
        );
        let substates = states.pow(order as u32);
        let earlier = substates / states;
        let (mut edges, mut entries) = (Vec::new(), Vec::new());
        let mut exists = vec![false; substates * states];
        for from in 0..substates {
            let digits = std::iter::successors(Some(from), |rest| Some(rest / states)).take(order);
            let row = digits.fold(0, |row, rest| row * states + rest % states);
            for to in (0..states).filter(|to| setting.allowed[from / earlier * states + to]) {
                edges.push((from as u32, (to * earlier + from / states) as u32));
                entries.push(row * states + to);
                exists[row * states + to] = true;
            }
        }
        // A stationary start needs the E-step to say which history each sequence began with.
        let graph = if setting.beginning == Beginning::Stationary {
            check_stationary(substates)?;
            Graph::sparse(substates, (0..substates as u32).collect(), 0, edges).remembering(earlier)
        } else {
            let state_of = (0..substates).map(|substate| (substate / earlier) as u32);
            Graph::sparse(states, state_of.collect(), 0, edges)
        };
        Ok(Self { states, order, graph: Arc::new(graph), entries, exists })
    }

    /// Numbers by edge, in the shape of `transmat`.
    fn by_entry(&self, by_edge: &[f64]) -> Vec<f64> {
        let mut values = vec![0.0; self.exists.len()];
        self.entries.iter().zip(by_edge).for_each(|(&entry, &value)| values[entry] = value);
        values
    }

    /// The long-run share of each substate.
    fn shares(&self, values: &[f64]) -> Result<Vec<f64>> {
        check_stationary(self.graph.substates())?;
        let matrix = self.substate_matrix(values).unwrap_or_default();
        stationary::distribution(&matrix, self.graph.substates())
    }
}

fn check_stationary(substates: usize) -> Result<()> {
    ensure!(
        substates <= MAX_STATIONARY,
        "a stationary distribution allows {MAX_STATIONARY} histories, and this order has {substates}"
    );
    Ok(())
}

impl TransitionModel for HigherOrder {
    fn blocks(&self) -> Vec<ParameterBlock> {
        let axes = self.order + 1;
        let block = ParameterBlock::new("transmat", vec![self.states; axes], Domain::Simplex, axes);
        vec![ParameterBlock { exists: self.exists.clone(), ..block.with_role(Role::Transitions) }]
    }

    fn neutral(&self) -> Vec<f64> {
        let mut values: Vec<f64> = self.exists.iter().map(|&exists| f64::from(exists)).collect();
        values.chunks_exact_mut(self.states).for_each(|row| _ = normalise(row));
        values
    }

    fn graph(&self) -> Option<&Arc<Graph>> {
        Some(&self.graph)
    }

    fn weights(&self, values: &[f64]) -> Result<(Arc<Graph>, Weights)> {
        let weights = self.entries.iter().map(|&entry| values[entry]).collect();
        Ok((self.graph.clone(), Weights::Constant(weights)))
    }

    /// Before its first row, a sequence is taken to have been in its first state.
    fn opening(&self, _: &Graph, state: usize) -> usize {
        unchanging(state, self.states, self.graph.substates())
    }

    fn faint_start(&self, values: &[f64]) -> Option<f64> {
        let least = self.entries.iter().fold(1.0, |least, &entry| values[entry].min(least));
        (least.powi(self.order as i32 - 1) > 1e20 * FAINT_START).then_some(FAINT_START)
    }

    fn substate_matrix<'a>(&self, values: &'a [f64]) -> Option<Cow<'a, [f64]>> {
        let size = self.graph.substates();
        let mut matrix = vec![0.0; size * size];
        for ((from, to), &entry) in self.graph.edges().zip(&self.entries) {
            matrix[from * size + to] = values[entry];
        }
        Some(matrix.into())
    }

    /// Every history moves as its last state does.
    fn start(&self, counts: &[f64], update: &mut Update) -> Result<()> {
        for first in (0..self.exists.len()).step_by(self.states) {
            update.set_shares(first..first + self.states, |to| counts[(first + to) % counts.len()]);
        }
        Ok(())
    }

    /// A history with no visits has only its prior to go by.
    fn update(&self, _: &Chain, statistics: &[f64], update: &mut Update) -> Result<()> {
        let counts = self.by_entry(statistics).into_iter().zip(update.prior);
        let counts = counts.map(|(count, prior)| count + f64::EPSILON * prior.count);
        self.start(&counts.collect::<Vec<_>>(), update)
    }

    fn derivatives(
        &self,
        _: &Chain,
        values: &[f64],
        statistics: &[f64],
        out: &mut Derivatives,
    ) -> Result<()> {
        let counts = self.by_entry(statistics);
        out.add_counts(0, values, |at| counts[at]);
        Ok(())
    }

    /// Each history borrows from the one that lacks its oldest state, and that from a shorter one.
    fn borrowed_counts(&self, statistics: &[f64]) -> Option<Vec<f64>> {
        let (counts, states) = (self.by_entry(statistics), self.states);
        let (mut shorter, mut borrowed) = (self.neutral()[..states * states].to_vec(), Vec::new());
        for length in 1..=self.order {
            let mut own = vec![0.0; states.pow(length as u32 + 1)];
            counts.chunks_exact(own.len()).for_each(|longer| add_to(&mut own, longer));
            borrowed.clear();
            let rows = own.chunks_exact_mut(states).zip(shorter.chunks_exact(states).cycle());
            for (row, shorter) in rows {
                let successors = row.iter().map(|count| count.min(1.0)).sum::<f64>().max(1.0);
                borrowed.extend(shorter.iter().map(|share| share * BORROWED * successors));
                add_to(row, &borrowed[borrowed.len() - states..]);
                normalise(row);
            }
            shorter = own;
        }
        Some(borrowed)
    }

    /// In the long run: the share of rows in a state, over the share that leave it.
    fn mean_sojourns(&self, values: &[f64]) -> Result<Vec<f64>> {
        let (shares, graph) = (self.shares(values)?, &self.graph);
        let (mut present, mut leaving) = (vec![0.0; self.states], vec![0.0; self.states]);
        graph.fold(shares.iter().copied(), &mut present);
        for ((from, to), &entry) in graph.edges().zip(&self.entries) {
            if graph.current(from) != graph.current(to) {
                leaving[graph.current(from)] += shares[from] * values[entry];
            }
        }
        if let Some(state) = present.iter().position(|&share| share == 0.0) {
            return Err(invalid!(
                "state {state} is left for good, so its stays depend on how it is entered and have \
                 no one mean: use time_to"
            ));
        }
        Ok(present.iter().zip(leaving).map(|(present, leaving)| present / leaving).collect())
    }

    fn long_run_shares(&self, values: &[f64]) -> Result<Vec<f64>> {
        let mut shares = vec![0.0; self.states];
        self.graph.fold(self.shares(values)?.into_iter(), &mut shares);
        Ok(shares)
    }
}
