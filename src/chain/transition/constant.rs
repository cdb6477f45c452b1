//! A free probability for every allowed transition.

use std::borrow::Cow;

use super::TransitionSetting;
use super::matrix::MatrixModel;
use crate::numeric::normalise;
use crate::params::{Derivatives, Domain, ParameterBlock, Role, Update};

pub(super) struct Constant {
    states: usize,
    allowed: Vec<bool>,
}

impl Constant {
    pub fn new(setting: &TransitionSetting) -> Self {
        Self { states: setting.states, allowed: setting.allowed.clone() }
    }
}

impl MatrixModel for Constant {
    const HAS_CLOSED_FORM: bool = true;

    fn blocks(&self) -> Vec<ParameterBlock> {
        let block = ParameterBlock::new("transmat", vec![self.states; 2], Domain::Simplex, 2);
        vec![ParameterBlock { exists: self.allowed.clone(), ..block.with_role(Role::Transmat) }]
    }

    fn neutral(&self) -> Vec<f64> {
        let mut values: Vec<f64> = self.allowed.iter().map(|&allowed| f64::from(allowed)).collect();
        values.chunks_exact_mut(self.states).for_each(|row| _ = normalise(row));
        values
    }

    fn matrix<'a>(&self, values: &'a [f64]) -> Cow<'a, [f64]> {
        Cow::Borrowed(values)
    }

    fn update(&self, counts: &[f64], update: &mut Update) {
        for first in (0..counts.len()).step_by(self.states) {
            update.set_shares(first..first + self.states, |to| counts[first + to]);
        }
    }

    fn derivatives(&self, values: &[f64], counts: &[f64], out: &mut Derivatives) -> bool {
        out.add_counts(0, values, |at| counts[at]);
        true
    }
}
