//! Variations on a good fit to symbols. No clustering of single rows says anything of its states,
//! so these change the values themselves.

use rand::seq::index::sample;

use super::Initializer;
use crate::error::Result;
use crate::numeric::normalise;
use crate::numeric::random::{Random, gamma};
use crate::params::Role;

/// The share of a fresh start in every value, since EM is slow to leave a zero.
const FRESH: f64 = 0.03;

#[derive(Clone, Copy, PartialEq)]
enum Change {
    /// One state starts again, as a lasting background to the others.
    Background,
    /// One state starts again, with any transitions.
    Renewal,
    /// One state becomes a lasting variant of another.
    Twin,
    /// Every value is shaken.
    Shake,
    /// The transitions are kept and the emissions start again.
    Emissions,
    /// The emissions are kept and the transitions start again.
    Transitions,
}

/// Those that most often lead to something better have two turns.
const CHANGES: [Change; 8] = [
    Change::Background,
    Change::Renewal,
    Change::Emissions,
    Change::Shake,
    Change::Background,
    Change::Twin,
    Change::Emissions,
    Change::Transitions,
];

impl Initializer<'_> {
    /// The `parent`'s values with one change, each kind in turn.
    pub(super) fn perturbed(&self, parent: &[f64], index: usize) -> Result<Vec<f64>> {
        let (states, mut random) = (self.structure.spec.states, self.random(index));
        let (mut values, change) = (self.loose(&mut random)?, CHANGES[index % CHANGES.len()]);
        let pair = sample(&mut random, states, 2);
        let (freed, other) = (pair.index(0), pair.index(1));
        // With symbols alone, each of these holds rows of probabilities for each state.
        let open = self
            .structure
            .blocks
            .iter()
            .filter(|block| !self.problem.open[block.range()].contains(&false));
        for block in open.clone().filter(|block| block.role.is_emission()) {
            let (len, inherited) = (block.len() / states, &parent[block.range()]);
            for (state, own) in values[block.range()].chunks_exact_mut(len).enumerate() {
                let (source, fresh, is_shaken) = match change {
                    Change::Background | Change::Renewal if state == freed => continue,
                    Change::Emissions => continue,
                    Change::Twin if state == freed || state == other => (other, FRESH, true),
                    Change::Shake => (state, 0.25, true),
                    Change::Transitions => (state, 0.2, false),
                    _ => (state, FRESH, false),
                };
                for (value, inherited) in own.iter_mut().zip(&inherited[source * len..]) {
                    let noise = if is_shaken { gamma(2.0, &mut random) } else { 1.0 };
                    *value = noise * (inherited + fresh * (*value - inherited));
                }
                own.chunks_exact_mut(block.row_len()).for_each(|row| _ = normalise(row));
            }
        }
        for block in
            open.filter(|block| block.role == Role::Transmat && change != Change::Transitions)
        {
            let mut transitions: Vec<Vec<f64>> =
                parent[block.range()].chunks_exact(states).map(<[f64]>::to_vec).collect();
            change_transitions(&mut transitions, change, (freed, other), &mut random);
            for (row, changed) in
                values[block.range()].chunks_exact_mut(states).zip(&mut transitions)
            {
                normalise(changed);
                let even = FRESH * if change == Change::Shake { 3.0 } else { 1.0 } / states as f64;
                row.iter_mut().zip(changed).for_each(|(value, changed)| *value = *changed + even);
                normalise(row);
            }
        }
        Ok(values)
    }
}

/// Changes the rows of a transition matrix, leaving them to be normalised.
fn change_transitions(
    transitions: &mut [Vec<f64>],
    change: Change,
    (freed, other): (usize, usize),
    random: &mut Random,
) {
    match change {
        Change::Shake => {
            transitions.iter_mut().flatten().for_each(|chance| *chance *= gamma(2.0, random))
        }
        Change::Emissions | Change::Transitions => {}
        Change::Background => {
            bypass(transitions, freed);
            transitions[freed].fill(0.0);
            transitions[freed][freed] = 1.0;
        }
        Change::Renewal => {
            bypass(transitions, freed);
            transitions.iter_mut().for_each(|row| row[freed] = 0.3 * gamma(0.5, random));
            transitions[freed].fill_with(|| gamma(0.3, random) + 0.01);
        }
        Change::Twin => {
            bypass(transitions, freed);
            transitions[freed] = transitions[other].clone();
            for (state, row) in
                transitions.iter_mut().enumerate().filter(|(state, _)| *state != other)
            {
                let moved = row[other] * if state == freed { 1.0 } else { 0.5 };
                (row[freed], row[other]) = (moved, row[other] - moved);
            }
        }
    }
}

/// Sends every transition into a state on to where that state would next go.
fn bypass(transitions: &mut [Vec<f64>], state: usize) {
    let mut onward = transitions[state].clone();
    onward[state] = 0.0;
    normalise(&mut onward);
    for row in transitions {
        let entering = std::mem::take(&mut row[state]);
        row.iter_mut().zip(&onward).for_each(|(chance, onward)| *chance += entering * onward);
    }
}
