//! Starts for a semi-Markov model from the plain model with the same emissions.
//!
//! A plain E-step is cheaper by about the length of a stay, so the search happens there.

use super::constraints::Constraints;
use super::{FitOptions, Trainer};
use crate::chain::Transitions;
use crate::error::Result;
use crate::inference::expectation::Source;
use crate::model::Spec;
use crate::parameter::{Parameters, Update};
use crate::runtime::Runtime;

const MOST_OUTLINES: usize = 3;

impl Trainer {
    /// Starting values, best first. There are none unless a semi-Markov model needs some.
    pub(super) fn outlines(&self, sample: &Source, runtime: &Runtime) -> Result<Vec<Vec<f64>>> {
        let (structure, states) = (&self.structure, self.spec.states);
        if structure.form.has_one_wiring() || !self.needs_starts() {
            return Ok(Vec::new());
        }
        let is_shared = |name: &String| name != "transmat" && !name.starts_with("durations.");
        let shared = |values: &Parameters| {
            values.clone().into_iter().filter(|(name, _)| is_shared(name)).collect()
        };
        let options = FitOptions {
            given: shared(&self.options.given),
            fixed: self.options.fixed.iter().filter(|name| is_shared(name)).cloned().collect(),
            labels: self.options.labels,
            label_weights: self.options.label_weights,
            floors: Some(self.scales.iter().map(|scale| scale.floor).collect()),
            seed: self.options.seed,
            ..FitOptions::default()
        };
        let moves =
            (0..states * states).filter(|&at| structure.form.allowed[at] || at % (states + 1) == 0);
        let topology = Some(moves.map(|at| (at / states, at % states)).collect());
        let spec = Spec { transitions: Transitions::Constant, topology, ..self.spec.clone() };
        let optima = Self::new(spec, options, self.survey.clone())?.optima(
            sample,
            MOST_OUTLINES,
            runtime,
        )?;

        // If the states differ in their durations, the plain model cannot know which is which.
        let is_free = structure
            .state_slots()
            .iter()
            .all(|slot| !is_shared(&slot.name) || self.open[slot.offset]);
        let alike = self.sorts_states() || !is_free || self.options.labels.is_some();
        let turns = if alike || structure.form.is_left_right() { 1 } else { states.min(6) };
        let mut outlines = Vec::new();
        for (plain, turn) in
            optima.iter().flat_map(|plain| (0..turns).map(move |turn| (plain, turn)))
        {
            let order: Vec<usize> = (0..states).map(|state| (state + turn) % states).collect();
            let found = plain.reordered_values(plain.parameters(), &order)?;
            let mut values = self.base.clone();
            let mut update = Update { free: &self.open, ..self.constraints.update(&mut values) };
            for slot in structure.state_slots().iter().filter(|slot| is_shared(&slot.name)) {
                slot.range().zip(&found[&slot.name]).for_each(|(at, &value)| update.set(at, value));
            }
            let counts: Vec<f64> = found["transmat"].iter().map(|chance| chance + 1e-6).collect();
            structure.form.start(&counts, &mut update.part(structure.chain_values.clone()))?;
            Constraints::soften(&self.open, structure, &mut values, 1e-6);
            outlines.push(values);
        }
        Ok(outlines)
    }
}
