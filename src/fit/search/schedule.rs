//! How a search spends its E-steps.

use super::Search;
use crate::estep::LocalEStep;
use crate::fit::em::Run;
use crate::fit::init::Initializer;
use crate::fit::problem::Problem;
use crate::model::Model;
use crate::params::Role;

const MOST_STARTS: usize = 32;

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
    /// The updates of all runs, past which there is no third or later generation.
    pub budget: usize,
}

impl Schedule {
    pub fn new(search: Search, initializer: &Initializer, starts: &[Run]) -> Self {
        let (states, count) = (search.problem.spec.states, starts.len());
        let most = if count < MOST_STARTS { count } else { 3 * count / 2 };
        let for_numbers = Self {
            rounds: &[(7, 2), (8, 4), (15, 12)],
            optimism: 3.0,
            variations: initializer.split_merges().clamp(count / 2, most),
            worth: 0.1,
            generations: 5,
            patience: 1,
            budget: usize::MAX,
        };
        if initializer.is_symbolic() {
            // Models of symbols have more optima, and take longer to show which they are bound for.
            Self {
                rounds: &[(25, 4), (18, 8)],
                optimism: 2.0,
                variations: even(count / 2).max(count.min(8)),
                generations: 16,
                patience: 5,
                budget: symbol_budget(&starts[0].candidate, search.sample),
                ..for_numbers
            }
        } else if initializer.is_ordered() {
            // States move one at a time, and their neighbours take some steps to make room.
            Self {
                rounds: &[(12, 2), (10, 4), (15, 8)],
                optimism: 4.0,
                variations: (2 * states).clamp(4, 16).min(2 * count),
                worth: 1.0,
                generations: 3 * states,
                patience: (states / 2).clamp(2, 4),
                ..for_numbers
            }
        } else {
            for_numbers
        }
    }
}

/// Fewer starts where each costs more, so that the search stays a small multiple of one fit.
pub(super) fn start_count(
    search: Search,
    initializer: &Initializer,
    model: &Model,
    monitored: bool,
) -> usize {
    /// The starts of a search on symbols take about a third of its budget.
    const BUDGET_PER_START: usize = 64;
    let Search { problem: Problem { structure, m_step, base, .. }, sample, .. } = search;
    let is_mixture = structure.blocks.iter().any(|block| block.role == Role::Weights);
    let affordable = match sample.cost(model) / 2.0 {
        _ if (model.states() == 1 || m_step.evidence.labelled == 1.0) && !is_mixture => 1,
        1e7.. => 4,
        1e6.. => 8,
        _ if monitored => 8,
        _ if initializer.is_symbolic() => {
            even(symbol_budget(model, sample) / BUDGET_PER_START).clamp(12, MOST_STARTS)
        }
        2.5e4.. => 16,
        _ => MOST_STARTS,
    };
    affordable.min((RUNNING_VALUES / base.len()).max(2))
}

/// The search's time is bounded by the size of the problem, so the better that the data compresses,
/// the further it goes.
fn symbol_budget(model: &Model, sample: &dyn LocalEStep) -> usize {
    /// Nanoseconds: for any problem, and for each row and state.
    const ALLOWED: (f64, f64) = (3e6, 3000.0);
    /// The nanoseconds of an M-step and an extrapolation on a small model.
    const STEP_OVERHEAD: f64 = 3300.0;
    const STEPS_PER_UPDATE: f64 = 1.5;
    let allowed = ALLOWED.0 + ALLOWED.1 * (sample.data().rows() * model.states()) as f64;
    (allowed / STEPS_PER_UPDATE / (sample.cost(model) + STEP_OVERHEAD)) as usize
}

/// An odd run would leave a thread idle.
fn even(count: usize) -> usize {
    count / 2 * 2
}
