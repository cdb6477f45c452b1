//! Starting values for the caller's families, which it makes from the same guesses as any other.

use ndarray::Array2;

use super::Initializer;
use crate::error::{Result, ensure};
use crate::estep::outside;
use crate::params::Update;
use crate::simd::panel::Panel;

impl Initializer<'_> {
    pub(super) fn start_customs(&self, weights: &Panel, update: &mut Update) -> Result<()> {
        for (at, part, _) in self.structure.fitted_customs() {
            let Update { values, free, .. } = update.part(part.values.clone());
            if !free.contains(&true) {
                continue;
            }
            let (loaded, count) =
                (self.loaded.rows(self.level, part.inputs.clone()), self.rows.len());
            let rows =
                Array2::from_shape_fn((count, part.outputs), |(row, at)| loaded.values(at)[row]);
            let weights = Array2::from_shape_fn((count, weights.columns()), |(row, at)| {
                weights.values(at)[row]
            });
            let Some(found) = outside(self.runtime)?.start(at, rows, weights)? else { continue };
            ensure!(found.len() == values.len(), "a start must have {} values", values.len());
            let open = values.iter_mut().zip(found).zip(free).filter(|(_, free)| **free);
            open.for_each(|((value, found), _)| *value = found);
        }
        Ok(())
    }
}
