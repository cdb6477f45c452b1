//! Extrapolates toward a maximum, from the updates and the gradients seen so far.
//!
//! An EM update is the gradient times a rough inverse curvature, and falls short by the information
//! that is missing. A quasi-Newton method learns the difference (Jamshidian and Jennrich, 1997).
//! This one is limited-memory BFGS, with the update in place of its first guess at a step.

use std::collections::VecDeque;

use super::coordinates;
use crate::fit::constraints::Constraints;
use crate::model::{Model, Structure};
use crate::numeric::dot;

/// The most moves, and the most numbers, to remember.
const MEMORY: usize = 10;
const MEMORY_VALUES: usize = 1 << 21;

/// The most numbers to remember for each run of a search.
const FRUGAL_VALUES: usize = 1 << 16;

/// A move is taken to show at least this share of the curvature that was expected (Powell's
/// damping). Steps then lengthen steadily near a saddle, where they would otherwise turn back.
const LEAST_CURVATURE: f64 = 0.3;

/// The furthest that any coordinate goes in one step, in its own units.
const REACH: f64 = 1.0;

/// What an E-step says of one place, in unbounded coordinates.
struct Site {
    place: Vec<f64>,
    gradient: Vec<f64>,
    /// The change that EM makes.
    update: Vec<f64>,
    /// The values that EM changes. The rest are fixed, or rest on a bound that the gradient pushes at.
    moving: Vec<bool>,
}

impl Site {
    fn new(
        constraints: &Constraints,
        (model, statistics): (&Model, &[f64]),
        next: &[f64],
    ) -> Option<Self> {
        let place = coordinates::of_values(&model.structure, &model.values)?;
        let mut update = coordinates::of_values(&model.structure, next)?;
        add_scaled(&mut update, -1.0, &place);
        let pairs = model.values.iter().zip(next).zip(&constraints.map.free);
        let moving: Vec<bool> = pairs.map(|((old, new), free)| free & (old != new)).collect();
        let gradient = match constraints.gradient(model, statistics) {
            Some(mut gradient) => {
                coordinates::chain_rule(&model.structure, &place, &moving, &mut gradient);
                gradient
            }
            // The update without its units points much the same way.
            None => {
                update.iter().zip(&constraints.per_unit).map(|(by, per)| by * per * per).collect()
            }
        };
        Some(Self { place, gradient, update, moving })
    }
}

/// The way from one site to the next, and how far the gradient and the update fell along it.
struct Move {
    way: Vec<f64>,
    gradient_fall: Vec<f64>,
    update_fall: Vec<f64>,
    curvature: f64,
}

impl Move {
    /// `None` unless it shows a maximum ahead. `length` is the share of a full step that was taken.
    fn between(from: Site, to: &Site, length: f64) -> Option<Self> {
        let mut way = from.place;
        way.iter_mut().zip(&to.place).for_each(|(from, to)| *from = to - *from);
        let (before, after) = (dot(&way, &from.gradient), dot(&way, &to.gradient));
        let (seen, expected) = (before - after, length * before);
        let curvature = seen.max(LEAST_CURVATURE * expected);
        let trust = if curvature > seen { (expected - curvature) / (expected - seen) } else { 1.0 };
        let fall = |mut from: Vec<f64>, to: &[f64]| {
            for (from, to) in from.iter_mut().zip(to) {
                *from = trust * (*from - to) + (1.0 - trust) * length * *from;
            }
            from
        };
        (expected > 0.0 && curvature.is_finite()).then(|| Self {
            way,
            gradient_fall: fall(from.gradient, &to.gradient),
            update_fall: fall(from.update, &to.update),
            curvature,
        })
    }
}

pub(super) struct Extrapolator {
    latest: Option<Site>,
    /// Newest last.
    moves: VecDeque<Move>,
    most_values: usize,
    /// The share of a full step that leads on from the latest site.
    length: f64,
}

impl Default for Extrapolator {
    fn default() -> Self {
        Self { latest: None, moves: VecDeque::new(), most_values: MEMORY_VALUES, length: 1.0 }
    }
}

impl Extrapolator {
    pub fn frugal() -> Self {
        Self { most_values: FRUGAL_VALUES, ..Self::default() }
    }

    /// Drops all that it has seen.
    pub fn forget(&mut self) {
        *self = Self { most_values: self.most_values, ..Self::default() };
    }

    /// Drops the moves that led to a failed extrapolation. The run takes the plain update instead.
    pub fn retreat(&mut self) {
        self.moves.clear();
        self.length = 1.0;
    }

    /// Notes that a run has come to a model, whose E-step gave some statistics and this `update`.
    pub fn record(&mut self, constraints: &Constraints, found: (&Model, &[f64]), update: &[f64]) {
        let Some(site) = Site::new(constraints, found, update) else { return self.forget() };
        let length = std::mem::replace(&mut self.length, 1.0);
        self.moves.extend(self.latest.take().and_then(|from| Move::between(from, &site, length)));
        if self.moves.len() > (self.most_values / update.len()).clamp(2, MEMORY) {
            self.moves.pop_front();
        }
        self.latest = Some(site);
    }

    /// Values to try in place of `update`, the last that was recorded, if there are any.
    pub fn extrapolate(
        &mut self,
        structure: &Structure,
        Constraints { map, per_unit, .. }: &Constraints,
        update: &[f64],
    ) -> Option<Vec<f64>> {
        let site = self.latest.as_ref()?;
        let step = self.step(site)?;
        let sizes = step.iter().zip(per_unit).map(|(step, per)| (step * per).abs());
        let (length, mut place) =
            ((REACH / sizes.fold(0.0, f64::max)).min(1.0), site.place.clone());
        add_scaled(&mut place, length, &step);
        let mut values = coordinates::values_at(structure, place, &site.moving, update);
        let is_finite = values.iter().all(|value| value.is_finite());
        (is_finite && map.project(&structure.blocks, &mut values).is_ok()).then(|| {
            self.length = length;
            values
        })
    }

    /// The two-loop recursion (Nocedal, 1980). It is `None` unless the step is uphill.
    fn step(&self, site: &Site) -> Option<Vec<f64>> {
        let newest = self.moves.back()?;
        let (mut gradient, mut step) = (site.gradient.clone(), site.update.clone());
        let mut weights = [0.0; MEMORY];
        for (each, weight) in self.moves.iter().zip(&mut weights).rev() {
            *weight = dot(&each.way, &gradient) / each.curvature;
            add_scaled(&mut gradient, -*weight, &each.gradient_fall);
            add_scaled(&mut step, -*weight, &each.update_fall);
        }
        // In directions not yet seen, EM is taken to fall as far short as it did in the newest.
        let stretch = (newest.curvature / dot(&newest.gradient_fall, &newest.update_fall)).max(1.0);
        step.iter_mut().for_each(|step| *step *= stretch);
        for (each, weight) in self.moves.iter().zip(weights) {
            let taken = dot(&each.gradient_fall, &step) / each.curvature;
            add_scaled(&mut step, weight - taken, &each.way);
        }
        (dot(&step, &site.gradient) > 0.0).then_some(step)
    }
}

fn add_scaled(totals: &mut [f64], factor: f64, terms: &[f64]) {
    totals.iter_mut().zip(terms).for_each(|(total, term)| *total += factor * term);
}
