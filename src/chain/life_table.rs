//! A semi-Markov chain as each state's distribution of sojourns, and the jumps between states.
//!
//! It is the same chain as the graph over ages, in the form that the recursions over cohorts need.

use std::ops::Range;
use std::sync::OnceLock;

use crate::simd::convolve::TAPS;
use crate::simd::elementary::ln_all;
use crate::simd::semiring::Scaled;

/// A smaller chance of reaching an age counts as zero, like anything else that underflows.
const UNREACHED: f64 = 1e-305;
/// Only a bounded family, or a limit that the caller has set, tracks ages less likely than this.
const RARE: f64 = 1e-20;

pub(crate) struct LifeTables {
    /// By state.
    pub tables: Vec<LifeTable>,
    /// The K x K probabilities of the next state, given that a sojourn ends.
    pub jumps: Vec<f64>,
    /// Which of those are edges of the graph. They come after all the ages' edges.
    pub jump_edges: Vec<usize>,
    /// By edge of the graph.
    pub weights: Vec<f64>,
    pub logs: OnceLock<Vec<f64>>,
}

impl LifeTables {
    /// Whether scaled numbers can be trusted at all with so wide a range of probabilities.
    pub fn are_scalable(&self) -> bool {
        self.tables.iter().all(|table| table.stand_in.0 * table.rarest > Scaled::SAFE)
    }

    /// The log of each edge's probability.
    pub fn logs(&self) -> &[f64] {
        self.logs.get_or_init(|| ln_all(&self.weights))
    }
}

/// Ages count from zero. The tables go on for [`TAPS`] ages past the oldest, which loops.
pub(crate) struct LifeTable {
    /// One for each age.
    pub substates: Range<usize>,
    /// How many of them a sojourn can reach.
    pub ages: usize,
    /// Whether each age has edges for staying and leaving. If not, the state jumps at every row.
    pub is_timed: bool,
    /// The chance that a sojourn reaches each age, and that it ends at it.
    pub surviving: Vec<f64>,
    pub ending: Vec<f64>,
    /// The powers of the oldest age's chance of staying.
    pub looping: [f64; TAPS + 1],
    /// How many ages have a chance of being reached, with those past the oldest.
    pub reach: usize,
    /// The ages that are not [`RARE`], and the least chance of reaching one or the next few.
    pub common: usize,
    pub rarest: f64,
    /// A sojourn that has just begun can go on as any other of this state does, with at least this
    /// share of its probability. The second is the same for one of any age.
    pub stand_in: (f64, f64),
}

impl LifeTable {
    /// From the chances of staying and of leaving at each age.
    pub fn new(first_substate: usize, forks: &[[f64; 2]]) -> Self {
        let is_timed = !forks.is_empty();
        let forks = if is_timed { forks } else { &[[0.0, 1.0]] };
        let (mut surviving, mut ending, mut alive) = (Vec::new(), Vec::new(), 1.0);
        for [staying, leaving] in (0..forks.len() + TAPS).map(|age| forks[age.min(forks.len() - 1)])
        {
            surviving.push(alive);
            ending.push(alive * leaving);
            alive = if alive * staying < UNREACHED { 0.0 } else { alive * staying };
        }
        let reach = surviving.partition_point(|&chance| chance > 0.0);
        let ages = reach.min(forks.len());
        let looping = if reach > ages { forks[ages - 1][0] } else { 0.0 };

        let (mut fresh, mut likeliest_later) = (1.0, f64::MIN_POSITIVE);
        for &chance in ending[..ages].iter().rev() {
            likeliest_later = likeliest_later.max(chance);
            fresh = f64::min(fresh, chance / likeliest_later);
        }
        let least_staying = forks[..ages].iter().fold(1.0, |least, fork| fork[0].min(least));
        let least_ending = ending[..ages].iter().copied().fold(1.0, f64::min);
        let any = least_staying * least_ending * looping.powi(ages as i32) / ages as f64;
        let common = surviving[..ages].partition_point(|&chance| chance > RARE);
        let rarest = surviving[reach.min(common + TAPS) - 1];
        Self {
            substates: first_substate..first_substate + forks.len(),
            ages,
            is_timed,
            surviving,
            ending,
            looping: std::array::from_fn(|power| looping.powi(power as i32)),
            reach,
            common,
            rarest,
            stand_in: (fresh, any),
        }
    }

    /// The substates that can hold anything.
    pub fn reachable(&self) -> Range<usize> {
        self.substates.start..self.substates.start + self.ages
    }
}
