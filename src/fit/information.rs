//! The observed information, and the standard errors that follow from it.
//!
//! The information is the slope of the gradient, so it takes two E-steps for each parameter. Steps
//! are along directions in which the complete-data information is the identity. No origin or unit
//! of the data then affects their size, or the condition of the result.

use std::sync::Arc;

use super::constraints::{Constraints, add_penalty_derivatives, aliased, penalised_gradient};
use super::{FitOptions, Survey};
use crate::data::Data;
use crate::data::profile::Extent;
use crate::error::{Result, ensure};
use crate::estep::{self, LocalEStep};
use crate::limits::MAX_ERRORS;
use crate::model::{Model, Statistics, Structure};
use crate::numeric::linalg::Cholesky;
use crate::params::{Derivatives, Direction, Domain, ParameterMap, Role, block_of, place};
use crate::runtime::Runtime;

/// A step is this share of a standard error, and at most this share of the way to a boundary.
const STEP: f64 = 0.01;
const REACH: f64 = 0.02;

/// The data says nothing of a direction that keeps less of its complete-data information than this.
const LEAST_INFORMATION: f64 = 1e-7;

/// Nor of a state with fewer rows than this.
const LEAST_ROWS: f64 = 0.01;

/// The most models that are held at once.
const BATCH: usize = 32;

/// What the curvature of the log-likelihood says of a model's values.
pub(super) struct Information {
    /// Zero for a value that is fixed, and NaN for one with no error to give.
    pub errors: Vec<f64>,
    /// Why each NaN is there.
    pub reasons: Vec<String>,
    /// The least and the most that each value may be in a fit to this data.
    pub limits: Vec<(f64, f64)>,
    /// The directions that the data settles, each with a step that is small along it.
    pub steps: Vec<(Direction, f64)>,
    /// Between those directions, unless this is no maximum.
    covariance: Option<Vec<f64>>,
}

impl Information {
    /// In the parameters that a fit with `options` is free to move.
    pub fn of(model: &Model, data: &Data, options: &FitOptions, runtime: &Runtime) -> Result<Self> {
        let structure =
            |known: &Extent| Structure::new(options.labelled(model.spec()), &options.given, known);
        let survey = Survey::of(&structure(&Extent::UNKNOWN)?, data, runtime)?;
        let extent = survey.extent();
        let structure = Arc::new(structure(&extent)?);
        let map = Constraints::new(&structure, options)?.map;
        let count = map.count(&structure.blocks, &model.values, &[]);
        ensure!(
            count <= MAX_ERRORS,
            "standard errors allow {MAX_ERRORS} free parameters, but there are {count}"
        );
        let model = Model::from_values(&structure, model.values.to_vec())?;
        model.check_possible(data, runtime)?;
        let e_step = estep::prepare(&structure, data, (&survey.profiles, survey.rows()), runtime)?;
        let unknown = vec![false; map.free.len()];
        Surface { model, map, e_step: &*e_step, runtime, unknown, reasons: Vec::new() }.measure()
    }

    /// The standard error of something with these `slopes` along the [`Self::steps`] at some places.
    pub fn error(&self, slopes: &[(usize, f64)]) -> f64 {
        let Some(covariance) = &self.covariance else {
            return if slopes.is_empty() { 0.0 } else { f64::NAN };
        };
        let row = |&(a, by): &(usize, f64)| {
            let row = &covariance[a * self.steps.len()..];
            by * slopes.iter().map(|&(b, by)| by * row[b]).sum::<f64>()
        };
        slopes.iter().map(row).fold(0.0, |sum, term| sum + term).sqrt()
    }
}

/// The log-likelihood around a model, less any ridge.
struct Surface<'a> {
    model: Model,
    map: ParameterMap,
    e_step: &'a dyn LocalEStep,
    runtime: &'a Runtime<'a>,
    /// The values that are held, as they have no error to give.
    unknown: Vec<bool>,
    reasons: Vec<String>,
}

/// What the steps up and down one direction showed.
struct Probe {
    /// The observed information between it and every direction.
    information: Vec<f64>,
    /// How each value changes along it, those that follow from others too.
    change: Vec<(usize, f64)>,
}

impl Surface<'_> {
    fn measure(mut self) -> Result<Information> {
        let (directions, gradient) = self.directions()?;
        let mut probes = Vec::new();
        for batch in directions.chunks(BATCH) {
            probes.extend(self.probe(batch, &directions)?);
        }
        let mut kept = Vec::new();
        for (index, (direction, probe)) in directions.iter().zip(&probes).enumerate() {
            // The peak along it must be a real one, and inside the domain.
            let (curvature, (down, up)) = (probe.information[index], self.room(direction));
            if curvature > LEAST_INFORMATION
                && (-down..up).contains(&(along(direction, &gradient) / curvature))
            {
                kept.push(index);
            } else {
                self.give_up(direction.at);
            }
        }
        let entry =
            |a: usize, b: usize| (probes[a].information[b] + probes[b].information[a]) / 2.0;
        let information: Vec<f64> =
            kept.iter().flat_map(|&a| kept.iter().map(move |&b| entry(a, b))).collect();
        let mut slopes = vec![Vec::new(); gradient.len()];
        for (place, &index) in kept.iter().enumerate() {
            probes[index].change.iter().for_each(|&(at, by)| slopes[at].push((place, by)));
        }
        let covariance = Cholesky::new(&information, kept.len()).map(|factor| factor.inverse());
        if covariance.is_none() {
            let reason = "the information is not positive definite: this is not a maximum for this \
                          data, or some states are alike";
            self.reasons.push(reason.into());
        }
        // A value that only directions with no error move has none either.
        let mut is_moved = vec![false; gradient.len()];
        probes.iter().flat_map(|probe| &probe.change).for_each(|&(at, _)| is_moved[at] = true);
        let steps =
            kept.iter().map(|&index| (directions[index].clone(), self.step(&directions[index])));
        let (steps, Self { model, map, unknown, reasons, .. }) = (steps.collect(), self);
        let blocks = &model.structure.blocks;
        let limits = (0..gradient.len()).map(|at| map.limits(block_of(blocks, at), at)).collect();
        let mut found = Information { errors: Vec::new(), reasons, limits, steps, covariance };
        let errors = slopes.iter().enumerate().map(|(at, slopes)| {
            let has_none = unknown[at] || is_moved[at] && slopes.is_empty();
            if has_none { f64::NAN } else { found.error(slopes) }
        });
        found.errors = errors.collect();
        Ok(found)
    }

    /// The ways in which the values can move, and the gradient.
    fn directions(&mut self) -> Result<(Vec<Direction>, Vec<f64>)> {
        let (model, free) = (self.model.clone(), self.map.free.clone());
        let (blocks, found) =
            (&model.structure.blocks, self.e_step.expect(&[&model], true, self.runtime)?);
        let statistics = model.structure.statistics(&found[0].statistics);
        let (mut gradient, mut roots) = (vec![0.0; free.len()], Vec::new());
        let mut out = Derivatives::new(&mut gradient, &free, &mut roots);
        model.derivatives(statistics, &mut out)?;
        add_penalty_derivatives(&model, &mut out);
        self.hold_boundaries(statistics);
        let mut directions = self.map.whitened(blocks, &roots, &self.map.free);
        let mut is_moved = vec![false; free.len()];
        directions.iter().for_each(|direction| is_moved[direction.at] = true);
        for at in (0..free.len()).filter(|&at| block_of(blocks, at).domain != Domain::Simplex) {
            if self.map.free[at]
                && self.map.variable(block_of(blocks, at), at) == at
                && !is_moved[at]
            {
                self.give_up(at);
            }
        }
        for mut direction in self.map.share_directions(blocks, &model.values) {
            let terms =
                direction.change.iter().map(|&(at, by)| by * by * gradient[at] / model.values[at]);
            let scale = terms.sum::<f64>().sqrt().recip().min(1.0);
            direction.change.iter_mut().for_each(|(_, by)| *by *= scale);
            directions.push(direction);
        }
        for at in aliased(&model.structure).filter(|&at| model.structure.exists(at)) {
            self.give_up(at);
        }
        Ok((directions, gradient))
    }

    /// Holds the values that rest on a limit, or that belong to a state with no rows.
    fn hold_boundaries(&mut self, statistics: Statistics) {
        let (model, tied) = (self.model.clone(), self.map.tied());
        let (structure, mut held) = (&model.structure, Vec::new());
        for block in &structure.blocks {
            let free = block.range().filter(|&at| self.map.free[at]);
            let sequences: f64 = statistics.chain.starts.iter().sum();
            let is_few =
                sequences.max(self.e_step.data().sequences() as f64) < model.states() as f64 + 0.5;
            if block.role == Role::Start && is_few && free.clone().count() > 1 {
                free.collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|at| (self.map.free[at], self.unknown[at]) = (false, true));
                let reason =
                    "startprob is at a boundary: there are too few sequences to estimate it";
                self.reasons.push(reason.into());
                continue;
            }
            held.extend(free.filter(|&at| {
                let ((least, most), value) = (self.map.limits(block, at), model.values[at]);
                let slack = 1e-9 * value.abs();
                value - slack <= least.max(block.domain.range().0) || value + slack >= most
            }));
        }
        for (state, _) in
            model.occupancy(statistics).iter().enumerate().filter(|(_, rows)| **rows < LEAST_ROWS)
        {
            let own =
                structure.blocks.iter().filter_map(|block| structure.state_range(block, state));
            held.extend(own.flatten().filter(|&at| tied.get(at) != Some(&true)));
        }
        for part in &structure.parts {
            let (values, own) = (
                &model.values[part.values.clone()],
                &statistics.emissions[part.statistics.clone()],
            );
            let prints = part.family.footprints(values, own).into_iter().enumerate();
            for (at, print) in prints.filter(|(_, print)| print.rests) {
                // In a matrix, the column's covariances rest with its variance.
                let (size, first) =
                    (print.place.len().isqrt(), part.values.start + print.place.start);
                held.extend((0..size).map(|other| first + at % part.outputs % size * size + other));
            }
        }
        held.into_iter()
            .filter(|&at| self.map.free[at])
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|at| self.give_up(at));
    }

    /// Holds a value and all that are tied to it, and says why.
    fn give_up(&mut self, at: usize) {
        let blocks = &self.model.structure.blocks;
        if !self.unknown[at] {
            let name = place(blocks, at);
            self.reasons
                .push(format!("{name} is at a boundary, or the data says nothing about it"));
        }
        for other in self.map.sharing(blocks, at) {
            (self.map.free[other], self.unknown[other]) = (false, true);
        }
    }

    /// How far the values can go down and up a direction.
    fn room(&self, direction: &Direction) -> (f64, f64) {
        direction.change.iter().fold((f64::INFINITY, f64::INFINITY), |(down, up), &(at, by)| {
            let (block, value) =
                (block_of(&self.model.structure.blocks, at), self.model.values[at]);
            let ((least, most), (low, high)) = (self.map.limits(block, at), block.domain.range());
            let ends = [least.max(low), most.min(high)];
            let distance =
                |end: f64| if block.in_logs { value * (end / value).ln() } else { end - value };
            let [below, above] = ends.map(|end| (distance(end) / by).abs());
            if by > 0.0 {
                (down.min(below), up.min(above))
            } else {
                (down.min(above), up.min(below))
            }
        })
    }

    /// The gradient at a stepped model, to be taken along the directions of this one.
    fn gradient(&self, stepped: &Model, statistics: &[f64]) -> Result<Vec<f64>> {
        let (mut gradient, values) = (penalised_gradient(stepped, statistics)?, &self.model.values);
        let logs = self.model.structure.blocks.iter().filter(|block| block.in_logs);
        for at in logs.flat_map(|block| block.range()).filter(|&at| values[at] > 0.0) {
            gradient[at] *= stepped.values[at] / values[at];
        }
        Ok(gradient)
    }

    fn step(&self, direction: &Direction) -> f64 {
        let (down, up) = self.room(direction);
        STEP.min(REACH * down.min(up))
    }

    /// Steps along a `batch` of the `directions`. One that leaves the domain has NaN information.
    fn probe(&self, batch: &[Direction], directions: &[Direction]) -> Result<Vec<Probe>> {
        let stepped = |direction: &Direction| {
            let step = self.step(direction);
            let moved = |step: f64| {
                Model::from_values(
                    &self.model.structure,
                    direction.stepped(&self.model.structure.blocks, &self.model.values, step),
                )
                .ok()
            };
            Some((step, [moved(step)?, moved(-step)?]))
        };
        let pairs: Vec<_> = batch.iter().map(stepped).collect();
        let models: Vec<&Model> = pairs.iter().flatten().flat_map(|(_, models)| models).collect();
        let found = self.e_step.expect(&models, true, self.runtime)?;
        let mut gradients =
            models.iter().zip(&found).map(|(model, found)| self.gradient(model, &found.statistics));
        let mut probes = Vec::new();
        for (direction, pair) in batch.iter().zip(&pairs) {
            let mut probe = Probe {
                information: vec![f64::NAN; directions.len()],
                change: direction.change.clone(),
            };
            if let Some((step, [up, down])) = pair {
                let mut next = || gradients.next().transpose().map(Option::unwrap_or_default);
                let slope = |(up, down): (&f64, &f64)| (up - down) / (2.0 * step);
                let (above, below) = (next()?, next()?);
                let fall: Vec<f64> = below.iter().zip(&above).map(slope).collect();
                probe.information = directions.iter().map(|other| along(other, &fall)).collect();
                let structure = &self.model.structure;
                let derived = structure.blocks.iter().filter(|block| structure.is_derived(block));
                let derived = derived
                    .flat_map(|block| block.range())
                    .map(|at| (at, slope((&up.values[at], &down.values[at]))));
                probe.change.extend(derived.filter(|(_, by)| *by != 0.0));
            }
            probes.push(probe);
        }
        Ok(probes)
    }
}

fn along(direction: &Direction, gradient: &[f64]) -> f64 {
    direction.change.iter().map(|&(at, by)| by * gradient[at]).sum()
}
