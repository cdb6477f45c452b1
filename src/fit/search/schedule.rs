//! How a search spends its E-steps.

use super::Search;
use crate::estep::LocalEStep;
use crate::fit::em::{Run, update_cost};
use crate::fit::init::Initializer;
use crate::fit::problem::Problem;
use crate::model::Model;
use crate::params::Role;

pub(super) const USUAL_STARTS: usize = 16;
const MOST_STARTS: usize = 32;
const MOST_VARIATIONS: usize = 48;

/// The nanoseconds of an E-step under which a search can afford the most of either.
const CHEAP_STEP: f64 = 5e4;

/// A search of a large model has fewer starts, so that those that run at once have about so many
/// values, and all that it keeps have about so many.
const RUNNING_VALUES: usize = 1 << 20;
pub(super) const KEPT_VALUES: usize = 1 << 22;

pub(super) struct Schedule {
    /// Each round of halving: its E-steps, and one in how many of all the runs go on from it.
    pub rounds: &'static [(usize, usize)],
    /// How many times its latest gain a run is credited with, until the last round.
    pub optimism: f64,
    /// The variations on the best run in one generation.
    pub variations: usize,
    /// The gain that earns the best run another generation.
    pub worth: f64,
    /// The most generations, and the most in a row that find nothing better.
    pub generations: usize,
    pub patience: usize,
    /// The sets of starts that evolve apart. A fresh start seldom beats an evolved run, so in one
    /// set the first deep optimum stays.
    pub lineages: usize,
    /// The runs at the best optimum that end the search. Where few reach it, a better one may be
    /// as hard to reach.
    pub arrivals: usize,
    /// Of so many generations that find nothing better, one is of fresh starts.
    pub fresh_every: usize,
    /// The updates of all runs, past which there is no third or later generation.
    pub budget: usize,
}

impl Schedule {
    pub fn new(search: Search, initializer: &Initializer, starts: &[Run]) -> Self {
        let (states, count) = (search.problem.spec.states, starts.len());
        let model = &starts[0].candidate;
        let is_cheap = count >= USUAL_STARTS && search.sample.cost(model) < CHEAP_STEP;
        let most = if is_cheap { MOST_VARIATIONS } else { count };
        let for_numbers = Self {
            rounds: &[(7, 2), (8, 4), (15, 12)],
            optimism: 3.0,
            variations: initializer.split_merges().clamp(count / 2, most),
            worth: 0.1,
            generations: 5,
            patience: 1,
            lineages: 1,
            arrivals: usize::MAX,
            fresh_every: usize::MAX,
            budget: usize::MAX,
        };
        if initializer.is_symbolic() {
            // Models of symbols have more optima, and take longer to show which they are bound for.
            Self {
                rounds: &[(25, 4), (18, 8)],
                variations: even(count / 2).max(count.min(12)),
                generations: 48,
                patience: 18,
                arrivals: 20,
                fresh_every: 3,
                budget: symbol_budget(model, search.sample),
                ..for_numbers
            }
        } else if initializer.is_ordered() {
            // States move one at a time, and their neighbours take some steps to make room.
            Self {
                rounds: &[(10, 2), (8, 4), (12, 8)],
                optimism: 4.0,
                variations: (2 * states).clamp(4, 16).min(2 * count),
                worth: 1.0,
                generations: 3 * states,
                patience: (states / 2).clamp(2, 4),
                ..for_numbers
            }
        } else if is_simple(search) {
            Self { rounds: &[(5, 2), (4, 3), (4, 6), (6, 12)], optimism: 2.0, ..for_numbers }
        } else {
            Self { patience: 2, ..for_numbers }
        }
    }

    /// For a mixture of chains, whose starts have already been fitted cluster by cluster.
    pub fn for_clusters(clusters: usize, are_symbols: bool) -> Self {
        Self {
            rounds: &[(8, 2), (10, 4), (15, 8)],
            optimism: 3.0,
            variations: (4 * clusters).clamp(12, 24),
            worth: 0.1,
            generations: 48,
            patience: 3,
            lineages: if are_symbols { 4 } else { 1 },
            arrivals: if are_symbols { usize::MAX } else { 20 },
            fresh_every: if are_symbols { usize::MAX } else { 3 },
            budget: usize::MAX,
        }
    }
}

/// Whether the emissions have so few distinct values that a run soon shows where it is bound. With more
/// columns, lags or states, a short search loses optima.
fn is_simple(search: Search) -> bool {
    const MOST_VALUES: usize = 8;
    let (structure, map) = (&search.problem.structure, search.problem.map());
    let values = structure.parts.iter().flat_map(|part| part.values.clone());
    values.filter(|&at| map.leaders.get(at).is_none_or(|&leader| leader == at)).count()
        <= MOST_VALUES
}

/// Fewer starts where each costs more, so that the search stays a small multiple of one fit.
pub(super) fn start_count(
    search: Search,
    initializer: &Initializer,
    model: &Model,
    monitored: bool,
) -> usize {
    /// The starts of a search on symbols take about a tenth of its budget.
    const BUDGET_PER_START: usize = 256;
    let Search { problem: Problem { structure, m_step, base, .. }, sample, .. } = search;
    let is_mixture = structure.blocks.iter().any(|block| block.role == Role::Weights);
    let affordable = match sample.cost(model) {
        _ if (model.states() == 1 || m_step.evidence.labelled == 1.0) && !is_mixture => 1,
        2e7.. => 4,
        2e6.. => 8,
        _ if monitored => 8,
        _ if initializer.is_symbolic() => {
            even(symbol_budget(model, sample) / BUDGET_PER_START).clamp(12, MOST_STARTS)
        }
        CHEAP_STEP.. => USUAL_STARTS,
        // Splitting and merging states finds more than further starts would.
        _ if initializer.can_vary() && !initializer.is_ordered() && is_simple(search) => {
            USUAL_STARTS
        }
        _ => MOST_STARTS,
    };
    affordable.min((RUNNING_VALUES / base.len()).max(2))
}

/// The search's time is bounded by the size of the problem, so the better that the data compresses,
/// the further it goes.
fn symbol_budget(model: &Model, sample: &dyn LocalEStep) -> usize {
    /// Nanoseconds: for any problem, and for each row and state.
    const ALLOWED: (f64, f64) = (8e6, 8000.0);
    let allowed = ALLOWED.0 + ALLOWED.1 * (sample.data().rows() * model.states()) as f64;
    (allowed / (sample.cost(model) + update_cost(model))) as usize
}

/// An odd run would leave a thread idle.
fn even(count: usize) -> usize {
    count / 2 * 2
}
