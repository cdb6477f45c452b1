//! The two estimates that do not come from EM, which are applied to a model once it is fitted.

use std::collections::BTreeMap;

use ndarray::{ArrayD, Axis};

use crate::error::{Result, ensure, invalid};
use crate::{Emission, FitOptions, Model, Part, Spec, Survey};

/// The least probability of a rare symbol, so that a new one is never impossible.
const LEAST_RARE: f64 = 1e-9;

/// What to change in a fitted model. It starts as nothing.
#[derive(Clone, Debug, Default)]
pub struct Adjustments {
    rare: Vec<Rare>,
    /// By part.
    trials: BTreeMap<usize, u32>,
}

#[derive(Clone, Debug)]
struct Rare {
    parameter: String,
    seen_once: Vec<usize>,
    fixed: Option<ArrayD<bool>>,
}

fn part(spec: &Spec, index: usize) -> Result<&Part> {
    spec.emissions.get(index).ok_or_else(|| invalid!("the model has no emission {index}"))
}

fn trials_of(family: &mut Emission) -> Option<&mut u32> {
    match family {
        Emission::Multinomial { trials } => Some(trials),
        Emission::Mixture { family, .. } => trials_of(family),
        _ => None,
    }
}

impl Adjustments {
    /// Lets the last code of a categorical emission stand for every symbol that has not been seen.
    /// It gains the probability of the codes that were seen once, as in Good and Turing's estimate.
    pub fn learn_rare(
        &mut self,
        spec: &Spec,
        emission: usize,
        seen_once: Vec<usize>,
        options: &FitOptions,
    ) -> Result<()> {
        let bare = "emissionprob".to_owned();
        let parameter = match part(spec, emission)?.name.as_str() {
            "" => bare.clone(),
            name => format!("{name}.{bare}"),
        };
        let names = [&parameter, &bare];
        let is_limited = |name: &&String| {
            options.ties.contains_key(*name)
                || options.lower.contains_key(*name)
                || options.upper.contains_key(*name)
        };
        ensure!(
            !names.iter().any(is_limited),
            "unknown=\"rare\" changes {parameter} after the fit, so its entries cannot be bounded \
             or tied by id: use unknown=\"missing\""
        );
        if !names.iter().any(|name| options.fixed.contains(name)) {
            let fixed = names.iter().find_map(|name| options.masks.get(*name)).cloned();
            self.rare.push(Rare { parameter, seen_once, fixed });
        }
        Ok(())
    }

    /// Gives a multinomial emission the mean total of the training rows as its `trials`, which is
    /// `u32::MAX` if that total is too large to draw.
    pub fn learn_trials(&mut self, spec: &Spec, emission: usize, survey: &Survey) -> Result<()> {
        let means = survey.means();
        let total: f64 = part(spec, emission)?.columns.iter().filter_map(|&at| means.get(at)).sum();
        self.trials.insert(emission, (total.round() as u32).max(1));
        Ok(())
    }

    /// The model with these changes.
    pub fn apply(&self, model: &Model) -> Result<Model> {
        if self.rare.is_empty() && self.trials.is_empty() {
            return Ok(model.clone());
        }
        let (mut spec, mut parameters) = (model.spec().clone(), model.parameters());
        for (index, part) in spec.emissions.iter_mut().enumerate() {
            if let Some((trials, total)) = trials_of(&mut part.family).zip(self.trials.get(&index))
            {
                *trials = *total;
            }
        }
        for rare in &self.rare {
            let missing = || invalid!("the model has no {}", rare.parameter);
            rare.apply(parameters.get_mut(&rare.parameter).ok_or_else(missing)?);
        }
        Model::new(spec, &parameters)
    }
}

impl Rare {
    fn apply(&self, table: &mut ArrayD<f64>) {
        let symbols = Axis(table.ndim() - 1);
        let last = table.len_of(symbols) - 1;
        let mut fixed = self.fixed.iter().flatten().copied().cycle();
        for mut row in table.lanes_mut(symbols) {
            let free: Vec<usize> = (0..=last).filter(|_| fixed.next() != Some(true)).collect();
            if free.last() != Some(&last) {
                continue;
            }
            let mass: f64 = free.iter().map(|&code| row[code]).sum();
            let gain = LEAST_RARE + self.seen_once.iter().filter_map(|&c| row.get(c)).sum::<f64>();
            row[last] += gain;
            free.iter().for_each(|&code| row[code] *= mass / (mass + gain));
        }
    }
}
