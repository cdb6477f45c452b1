//! How many parameters are free, and their standard errors from the observed information.
//!
//! The information comes from second differences of the log-likelihood, so it needs nothing from a
//! family or a chain. Each step is tuned to a small share of that parameter's own standard error.

use std::sync::Arc;

use super::FitOptions;
use super::constraints::Constraints;
use crate::data::Data;
use crate::data::profile::Extent;
use crate::error::{Result, ensure};
use crate::inference::expectation::Source;
use crate::math::dot;
use crate::math::linalg::Cholesky;
use crate::model::{Model, Spec, Structure};
use crate::parameter::{Domain, Parameters, Slot};
use crate::runtime::Runtime;

/// The passes over the data grow with the square of this.
const MAX_DIRECTIONS: usize = 400;

/// The second difference that each step aims for, and the least that counts as curvature.
const TARGET_DROP: f64 = 1e-3;
const LEAST_DROP: f64 = 1e-7;

/// The standard errors of a model's parameters.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StandardErrors {
    /// In the parameters' own shapes. A fixed value has zero, and one with no error to give has
    /// NaN.
    pub errors: Parameters,
    /// Why each NaN is there.
    pub reasons: Vec<String>,
}

/// One way in which the values can move.
struct Direction<'a> {
    slot: &'a Slot,
    at: usize,
    /// A second value that moves too, and by how much for each unit of the first.
    partner: Option<(usize, f64)>,
    /// How far it can go down and up.
    room: (f64, f64),
    step: f64,
}

impl Direction<'_> {
    fn shift(&self, values: &mut [f64], sign: f64) {
        values[self.at] += sign * self.step;
        self.partner.into_iter().for_each(|(at, rate)| values[at] += sign * rate * self.step);
    }

    fn limited(&self, step: f64) -> f64 {
        step.min(self.room.0.min(self.room.1) / 8.0)
    }
}

fn directions<'a>(structure: &'a Structure, values: &[f64], free: &[bool]) -> Vec<Direction<'a>> {
    let mut found = Vec::new();
    for slot in &structure.slots {
        let len = slot.row_len();
        for at in slot.range().filter(|&at| free[at]) {
            let (value, column) = (values[at], (at - slot.offset) % len);
            let (partner, room) = match slot.domain {
                Domain::Real => (None, (f64::INFINITY, f64::INFINITY)),
                Domain::Positive | Domain::Rate => (None, (value, f64::INFINITY)),
                Domain::Probability => (None, (value, 1.0 - value)),
                Domain::Simplex => {
                    let row = at - column..at - column + len;
                    let largest =
                        row.max_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(at);
                    if largest == at {
                        continue;
                    }
                    (Some((largest, -1.0)), (value, values[largest]))
                }
                Domain::Covariance => {
                    let row = (at - slot.offset) / len % len;
                    let corner = at - row * len - column;
                    if column > row {
                        continue;
                    }
                    let scale = (values[corner + row * (len + 1)]
                        * values[corner + column * (len + 1)])
                        .sqrt();
                    ((row != column).then_some((corner + column * len + row, 1.0)), (scale, scale))
                }
            };
            let mut direction = Direction { slot, at, partner, room, step: 0.0 };
            direction.step = direction.limited(1e-4 * if value == 0.0 { 1.0 } else { value.abs() });
            found.push(direction);
        }
    }
    found
}

impl Spec {
    /// The number of parameters that a fit with these options is free to move.
    pub fn free_parameters(&self, options: &FitOptions) -> Result<usize> {
        let structure = Structure::new(self.clone(), &options.given, &Extent::UNKNOWN)?;
        Ok(Constraints::new(&structure, options)?.free_parameters(&structure))
    }
}

impl Model {
    /// The standard errors of the parameters that a fit with `options` is free to move.
    pub fn standard_errors(
        &self,
        data: &Data,
        options: &FitOptions,
        runtime: &Runtime,
    ) -> Result<StandardErrors> {
        let structure = Arc::new(Structure::new(
            options.labelled(self.spec()),
            &options.given,
            &Extent::UNKNOWN,
        )?);
        let mut free = Constraints::new(&structure, options)?.free;
        let model = Model::from_values(&structure, self.values.to_vec())?;
        model.check_possible(data, runtime)?;
        let (mut unknown, mut reasons) = (vec![false; free.len()], Vec::new());
        let start = structure.slots[0].range();
        if data.sequences() <= self.states()
            && free[start.clone()].iter().filter(|&&free| free).count() > 1
        {
            reasons.push(
                "startprob is at a boundary: there are too few sequences to estimate it".into(),
            );
            start.for_each(|at| unknown[at] = std::mem::take(&mut free[at]));
        }
        let mut directions = directions(&structure, &self.values, &free);
        ensure!(
            directions.len() <= MAX_DIRECTIONS,
            "standard errors allow {MAX_DIRECTIONS} free parameters, but there are {}",
            directions.len()
        );
        let surface = Surface {
            structure: &structure,
            values: &self.values,
            data,
            runtime,
            centre: model.score(data, runtime)?,
        };
        let mut curved = surface.tune(&mut directions)?.into_iter();
        directions.retain(|direction| {
            let inside = curved.next() == Some(true);
            if !inside {
                let place = direction.slot.place(direction.at - direction.slot.offset, 0);
                reasons
                    .push(format!("{place} is at a boundary, or the data says nothing about it"));
                unknown[direction.at] = true;
            }
            inside
        });
        let mut errors = vec![0.0; free.len()];
        if let Some(information) =
            Cholesky::new(&surface.information(&directions)?, directions.len())
        {
            let (whitener, slopes) = (information.inverse_factor(), surface.slopes(&directions)?);
            for (at, error) in errors.iter_mut().enumerate() {
                let slope: Vec<f64> = slopes.iter().map(|slopes| slopes[at]).collect();
                let rows = whitener.chunks_exact(slope.len().max(1));
                *error = rows.fold(0.0, |sum, row| sum + dot(row, &slope).powi(2)).sqrt();
            }
        } else {
            reasons.push(
                "the information is not positive definite: this is not a maximum for this data, \
                 or some states are alike"
                    .into(),
            );
        }
        // A free value that nothing moved is pinned by others at a boundary, unless it is alone.
        let alone = |at: usize| self.values[at] == 1.0 && !unknown.contains(&true);
        for at in (0..free.len()).filter(|&at| unknown[at] || free[at] && !alone(at)) {
            errors[at] = if errors[at] == 0.0 { f64::NAN } else { errors[at] };
        }
        Ok(StandardErrors { errors: structure.parameters(&errors), reasons })
    }
}

/// The log-likelihood around a model, in steps along its directions.
struct Surface<'a> {
    structure: &'a Arc<Structure>,
    values: &'a [f64],
    data: &'a Data<'a>,
    runtime: &'a Runtime<'a>,
    centre: f64,
}

impl Surface<'_> {
    fn moved(&self, along: &[&Direction], sign: f64) -> Result<Model> {
        let mut values = self.values.to_vec();
        along.iter().for_each(|direction| direction.shift(&mut values, sign));
        Model::from_values(self.structure, values)
    }

    /// For a step along each set of directions at once: the first and the negated second
    /// difference. They are NaN if the step leaves the domain.
    fn differences(&self, sets: &[Vec<&Direction>]) -> Result<Vec<(f64, f64)>> {
        let mut differences = vec![(f64::NAN, f64::NAN); sets.len()];
        for (sets, differences) in sets.chunks(64).zip(differences.chunks_mut(64)) {
            let pairs: Vec<_> = sets
                .iter()
                .map(|set| Some([self.moved(set, 1.0).ok()?, self.moved(set, -1.0).ok()?]))
                .collect();
            let found = Source::rows(self.data).expect(
                &pairs.iter().flatten().flatten().collect::<Vec<_>>(),
                false,
                self.runtime,
            )?;
            let valid = differences.iter_mut().zip(&pairs).filter(|(_, pair)| pair.is_some());
            for ((difference, _), [up, down]) in valid.zip(found.as_chunks().0) {
                let (up, down) =
                    (up.log_likelihood - self.centre, down.log_likelihood - self.centre);
                *difference = ((up - down) / 2.0, -(up + down));
            }
        }
        Ok(differences)
    }

    fn singly(&self, directions: &[Direction]) -> Result<Vec<(f64, f64)>> {
        self.differences(&directions.iter().map(|direction| vec![direction]).collect::<Vec<_>>())
    }

    /// Sizes each step, and says which directions curve down to a peak inside their domain.
    fn tune(&self, directions: &mut [Direction]) -> Result<Vec<bool>> {
        let mut found = self.singly(directions)?;
        for _ in 0..8 {
            let mut settled = true;
            for (direction, (_, drop)) in directions.iter_mut().zip(&found) {
                let factor = if drop.is_finite() {
                    (TARGET_DROP / drop.abs()).sqrt().clamp(1e-3, 1e3)
                } else {
                    0.01
                };
                let step = direction.limited(direction.step * factor);
                settled &= step <= 2.0 * direction.step && direction.step <= 2.0 * step;
                direction.step = step;
            }
            found = self.singly(directions)?;
            if settled {
                break;
            }
        }
        let verdicts = directions.iter().zip(found).map(|(direction, (rise, drop))| {
            drop > LEAST_DROP
                && (-direction.room.0..direction.room.1).contains(&(direction.step * rise / drop))
        });
        Ok(verdicts.collect())
    }

    /// The observed information, in units of the steps.
    fn information(&self, directions: &[Direction]) -> Result<Vec<f64>> {
        let count = directions.len();
        let pairs: Vec<_> = (0..count).flat_map(|a| (0..a).map(move |b| (a, b))).collect();
        let joint = self.differences(
            &pairs.iter().map(|&(a, b)| vec![&directions[a], &directions[b]]).collect::<Vec<_>>(),
        )?;
        let (single, mut information) = (self.singly(directions)?, vec![0.0; count * count]);
        (0..count).for_each(|a| information[a * (count + 1)] = single[a].1);
        for (&(a, b), (_, drop)) in pairs.iter().zip(joint) {
            information[a * count + b] = (drop - single[a].1 - single[b].1) / 2.0;
            information[b * count + a] = information[a * count + b];
        }
        Ok(information)
    }

    /// How every value changes for a step along each direction, those that follow from others too.
    fn slopes(&self, directions: &[Direction]) -> Result<Vec<Vec<f64>>> {
        let slope = |direction| {
            let (up, down) = (self.moved(&[direction], 1.0)?, self.moved(&[direction], -1.0)?);
            Ok(up.values.iter().zip(&*down.values).map(|(up, down)| (up - down) / 2.0).collect())
        };
        directions.iter().map(slope).collect()
    }
}
