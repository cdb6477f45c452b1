//! How a search spends its E-steps.

use crate::inference::expectation::Source;
use crate::model::Model;

pub(super) const MOST_STARTS: usize = 32;

/// A search of a large model has fewer starts, so that those in a race have about so many values,
/// and all that it keeps have about so many.
pub(super) const RACED_VALUES: usize = 1 << 20;
pub(super) const KEPT_VALUES: usize = 1 << 22;

pub(super) struct Schedule {
    /// Each round of a race: its E-steps, and one in how many of all the runs go on from it.
    pub rounds: &'static [(usize, usize)],
    /// How many times its latest gain a run is credited with, until the last round.
    pub optimism: f64,
    /// The variations on the best run in one generation.
    pub brood: usize,
    /// The gain that earns the best run another generation.
    pub worth: f64,
    /// The most generations, and the most in a row that find nothing better.
    pub generations: usize,
    pub patience: usize,
    /// The updates of all runs, past which there is no third or later generation.
    pub budget: usize,
}

impl Schedule {
    /// After so many `starts`, with so many `variations` to choose from.
    pub fn for_numbers(starts: usize, variations: usize) -> Self {
        let most = if starts < MOST_STARTS { starts } else { 3 * starts / 2 };
        Self {
            rounds: &[(7, 2), (8, 4), (15, 12)],
            worth: 0.1,
            optimism: 3.0,
            brood: variations.clamp(starts / 2, most),
            generations: 5,
            patience: 1,
            budget: usize::MAX,
        }
    }

    /// A chain of so many `states` in order is improved by moving one at a time. Its neighbours
    /// take some steps to make room, so the first round is longer.
    pub fn for_chains(states: usize) -> Self {
        Self {
            rounds: &[(12, 2), (10, 4), (15, 8)],
            optimism: 4.0,
            brood: (2 * states).clamp(4, 16),
            worth: 1.0,
            generations: 3 * states,
            patience: 2,
            budget: usize::MAX,
        }
    }

    /// Models of symbols have more optima, and take longer to show which they are bound for.
    pub fn for_symbols(starts: usize, model: &Model, sample: &Source) -> Self {
        Self {
            rounds: &[(25, 4), (18, 8)],
            worth: 0.1,
            optimism: 2.0,
            brood: even(starts / 2).max(starts.min(8)),
            generations: 16,
            patience: 5,
            budget: symbol_budget(model, sample),
        }
    }
}

/// The starts of a search on symbols, which take about a third of its budget.
pub(super) fn symbol_starts(model: &Model, sample: &Source) -> usize {
    const BUDGET_PER_START: usize = 64;
    even(symbol_budget(model, sample) / BUDGET_PER_START).clamp(12, MOST_STARTS)
}

/// The search's time is bounded by the size of the problem, so the better that the data compresses,
/// the further it goes.
fn symbol_budget(model: &Model, sample: &Source) -> usize {
    /// Nanoseconds: for any problem, and for each row and state.
    const ALLOWED: (f64, f64) = (3e6, 3000.0);
    /// The nanoseconds of an M-step and a leap on a small model.
    const STEP_OVERHEAD: f64 = 3300.0;
    const STEPS_PER_UPDATE: f64 = 1.5;
    let allowed = ALLOWED.0 + ALLOWED.1 * (sample.data.rows() * model.states()) as f64;
    (allowed / STEPS_PER_UPDATE / (sample.cost(model) + STEP_OVERHEAD)) as usize
}

/// An odd run would leave a thread idle.
fn even(count: usize) -> usize {
    count / 2 * 2
}
