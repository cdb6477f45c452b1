//! A chain's parameters: their layout, the chain that they make, and their M-step.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::durations::Durations;
use super::logistic::Logistic;
use super::{Chain, Weights, Wiring, stationary};
use crate::data::input::Input;
use crate::data::profile::Extent;
use crate::emission::Emission;
use crate::error::{Result, ensure, invalid};
use crate::math::basis::Basis;
use crate::parameter::{Domain, Slot, Update};

/// How the hidden state moves from row to row. Every kind has `startprob` (K).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
#[non_exhaustive]
pub enum Transitions {
    /// One `transmat` (K, K), whose row `i` is *from* state `i`.
    #[default]
    Constant,

    /// Log odds of moving against staying that are linear in the covariates of the row moved
    /// into: `transitions.coef` (K, K, 1 + C), with the intercept first.
    Logistic {
        /// The columns of the covariates.
        covariates: Vec<usize>,
        /// The moves that the covariates affect. `None` is all of them.
        moves: Option<Vec<(usize, usize)>>,
    },

    /// A stay lasts one row plus a draw from a count family, and then `transmat` picks another
    /// state. The parameters of state 0's family are named like `durations.0.rates`.
    SemiMarkov {
        /// A family for each state, or `None` to stay by the diagonal of `transmat`.
        durations: Vec<Option<Emission>>,
        /// The stay beyond which the chance of leaving is constant. `None` follows the families.
        limit: Option<usize>,
    },
}

/// Values are the start, then the moves, then any durations. Statistics are the start's counts,
/// then the chain's.
pub(crate) struct Form {
    pub states: usize,
    pub stationary: bool,
    /// Which moves between states can happen, in row-major order.
    pub allowed: Vec<bool>,
    motion: Motion,
}

enum Motion {
    Constant(Arc<Wiring>),
    Logistic(Logistic),
    SemiMarkov(Durations),
}

impl Form {
    pub fn new(
        states: usize,
        transitions: &Transitions,
        stationary: bool,
        mut allowed: Vec<bool>,
        known: &Extent,
        basis: Option<&Basis>,
    ) -> Result<Self> {
        ensure!(
            !stationary || *transitions == Transitions::Constant,
            "startprob=\"stationary\" does not combine with covariate transitions or durations: \
             leave the start free"
        );
        let motion = match transitions {
            Transitions::Constant => Motion::Constant(Arc::new(wire(states, &allowed))),
            Transitions::Logistic { covariates, moves } => Motion::Logistic(Logistic::new(
                states,
                covariates,
                moves.as_deref(),
                &allowed,
                &known.scales,
                basis,
            )?),
            Transitions::SemiMarkov { durations, limit } => {
                let durations = Durations::new(states, durations, *limit, known.longest)?;
                durations.timed_states().for_each(|state| allowed[state * (states + 1)] = false);
                Motion::SemiMarkov(durations)
            }
        };
        if let Some(stuck) = allowed.chunks_exact(states).position(|row| !row.contains(&true)) {
            return Err(invalid!(
                "state {stuck} has no move: allow one, and to make it absorbing let it move to \
                 itself with no duration family"
            ));
        }
        Ok(Self { states, stationary, allowed, motion })
    }

    pub fn slots(&self) -> Vec<Slot> {
        let states = self.states;
        let transmat = Slot::new("transmat", vec![states, states], Domain::Simplex, 2);
        let mut slots = vec![Slot::new("startprob", vec![states], Domain::Simplex, 1)];
        match &self.motion {
            Motion::Constant(_) => slots.push(transmat),
            Motion::Logistic(logistic) => slots.push(logistic.slot()),
            Motion::SemiMarkov(durations) => {
                slots.extend([transmat].into_iter().chain(durations.slots()))
            }
        }
        slots
    }

    pub fn inputs(&self) -> Vec<Input> {
        match &self.motion {
            Motion::Logistic(logistic) => logistic.inputs(),
            _ => Vec::new(),
        }
    }

    /// Which values of the second slot exist at all. The others are always zero.
    pub fn open_moves(&self) -> Vec<bool> {
        match &self.motion {
            Motion::Logistic(logistic) => logistic.open.clone(),
            _ => self.allowed.clone(),
        }
    }

    /// Whether all chains of this form have the same wiring, and so can share lanes.
    pub fn has_one_wiring(&self) -> bool {
        !matches!(self.motion, Motion::SemiMarkov(_))
    }

    /// Whether its chains are one constant matrix, and are worked on as such.
    pub fn is_dense(&self) -> bool {
        matches!(&self.motion, Motion::Constant(wiring) if wiring.is_dense())
    }

    /// Whether the chain can never return to an earlier state.
    pub fn is_left_right(&self) -> bool {
        self.states > 1 && is_left_right(self.states, &self.allowed)
    }

    /// Sets any values that follow from the others, and makes the chain.
    pub fn chain(&self, values: &mut [f64]) -> Result<Chain> {
        let (start, rest) = values.split_at_mut(self.states);
        match &self.motion {
            Motion::Constant(wiring) => {
                if self.stationary {
                    start.copy_from_slice(&stationary::distribution(rest, self.states)?);
                }
                let weights = match wiring.is_dense() {
                    true => rest.to_vec(),
                    false => {
                        wiring.edges().map(|(from, to)| rest[from * self.states + to]).collect()
                    }
                };
                Ok(Chain::new(wiring.clone(), start.to_vec(), Weights::Constant(weights)))
            }
            Motion::Logistic(logistic) => Ok(logistic.chain(start, rest)),
            Motion::SemiMarkov(durations) => durations.chain(start, rest, &self.allowed),
        }
    }

    /// The expected number of moves between each pair of states, from the chain's statistics.
    pub fn move_counts(&self, chain: &Chain, statistics: &[f64]) -> Vec<f64> {
        if let Weights::Varying { odds, .. } = &chain.weights {
            return odds.move_counts(statistics).to_vec();
        }
        let wiring = &chain.wiring;
        if wiring.is_dense() {
            return statistics.to_vec();
        }
        // Hub `s` is the way out of state `s`, so a move is counted as it leaves the hub.
        let state =
            |node: usize| node.checked_sub(wiring.cells()).unwrap_or_else(|| wiring.state(node));
        let mut counts = vec![0.0; self.states * self.states];
        for ((from, to), count) in
            wiring.edges().zip(statistics).filter(|((_, to), _)| *to < wiring.cells())
        {
            counts[state(from) * self.states + state(to)] += count;
        }
        counts
    }

    /// The M-step. `chain` is the one that the statistics were gathered under.
    pub fn update(&self, chain: &Chain, statistics: &[f64], update: &mut Update) -> Result<()> {
        let (states, end) = (self.states, update.values.len());
        let (starts, moves) = statistics.split_at(states);
        update.set_shares(0..states, |state| starts[state]);
        let mut rest = update.part(states..end);
        match &self.motion {
            Motion::Constant(_) if self.stationary => {
                stationary::update(starts, &self.move_counts(chain, moves), &mut rest);
            }
            Motion::Constant(_) => self.set_transmat(&self.move_counts(chain, moves), &mut rest),
            Motion::Logistic(logistic) => logistic.update(moves, &mut rest),
            Motion::SemiMarkov(durations) => {
                self.set_transmat(&self.move_counts(chain, moves), &mut rest);
                durations.update(chain, moves, &mut update.part(states * (states + 1)..end))?;
            }
        }
        Ok(())
    }

    fn set_transmat(&self, counts: &[f64], update: &mut Update) {
        for first in (0..counts.len()).step_by(self.states) {
            update.set_shares(first..first + self.states, |to| counts[first + to]);
        }
    }

    /// Valid values that favour no state: every allowed move is as likely as any other.
    pub fn neutral(&self) -> Vec<f64> {
        let mut values = vec![1.0 / self.states as f64; self.states];
        if let Motion::Logistic(logistic) = &self.motion {
            values.resize(self.states + logistic.open.len(), 0.0);
            return values;
        }
        values.extend(self.allowed.iter().map(|&allowed| f64::from(allowed)));
        values.chunks_exact_mut(self.states).for_each(|row| _ = crate::math::normalise(row));
        if let Motion::SemiMarkov(durations) = &self.motion {
            values.extend(durations.neutral());
        }
        values
    }

    /// Starting values that move about as often as the positive `counts` between states say.
    pub fn start(&self, counts: &[f64], update: &mut Update) -> Result<()> {
        let (states, end) = (self.states, update.values.len());
        match &self.motion {
            Motion::Logistic(logistic) => logistic.start(counts, &mut update.part(states..end)),
            _ => self.set_transmat(counts, &mut update.part(states..end)),
        }
        if let Motion::SemiMarkov(durations) = &self.motion {
            durations.start(counts, &mut update.part(states * (states + 1)..end))?;
        }
        Ok(())
    }

    pub fn untracked_stays(&self, chain: &Chain) -> Vec<f64> {
        let mut shares = vec![0.0; self.states];
        if let Motion::SemiMarkov(durations) = &self.motion {
            durations.timed_states().for_each(|state| shares[state] = 1.0);
            let timed = chain
                .wiring
                .state_of
                .iter()
                .map(|&state| state as usize)
                .filter(|&state| durations.timed_states().any(|timed| timed == state));
            timed
                .zip(chain.weights_at(&[]).iter().step_by(2))
                .for_each(|(state, staying)| shares[state] *= staying);
        }
        shares
    }

    /// The mean length of a stay in each state, where that does not depend on covariates.
    pub fn expected_durations(&self, values: &[f64]) -> Result<Vec<f64>> {
        let states = self.states;
        let row = |state: usize| values[states * (state + 1)..][..states].iter().enumerate();
        let leaving = |state: usize| {
            row(state).filter(|(to, _)| *to != state).fold(0.0, |sum, (_, p)| sum + p)
        };
        let geometric = || (0..states).map(|state| leaving(state).recip()).collect();
        match &self.motion {
            Motion::Constant(_) => Ok(geometric()),
            Motion::SemiMarkov(durations) => {
                durations.means(&values[states * (states + 1)..], geometric())
            }
            Motion::Logistic(_) => Err(invalid!(
                "these transitions depend on covariates, so stays have no one mean or long-run \
                 share: use transition_matrices(X)"
            )),
        }
    }
}

fn is_left_right(states: usize, allowed: &[bool]) -> bool {
    allowed.chunks_exact(states).enumerate().all(|(from, row)| !row[..from].contains(&true))
}

/// Lists the edges where walking them beats a dense product. A left-right chain runs in wide
/// arithmetic, where every edge saved counts.
fn wire(states: usize, allowed: &[bool]) -> Wiring {
    const MAX_LISTED: usize = 1 << 19;
    let count = allowed.iter().filter(|&&allowed| allowed).count();
    let worth_it = 3 * count <= allowed.len() || states > 2 && is_left_right(states, allowed);
    if !worth_it || count > MAX_LISTED {
        return Wiring::dense(states);
    }
    let edges = (0..allowed.len()).filter(|&at| allowed[at]);
    let edges = edges.map(|at| ((at / states) as u32, (at % states) as u32)).collect();
    Wiring::sparse(states, (0..states as u32).collect(), 0, edges)
}
