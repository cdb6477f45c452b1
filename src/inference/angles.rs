//! The forecast of an angle. A circle has no ends, so it is cut opposite the mean direction.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use super::residuals::mixed_tails;
use crate::data::rows::Loaded;
use crate::emission::{Density, mix};
use crate::numeric::special::Tails;
use crate::simd::lanes::Level;
use crate::simd::panel::Panel;

/// A smaller difference of two distribution functions has lost too many digits to rounding.
const FAINT: f64 = 1e-7;

/// A shorter mean vector points wherever rounding sends it.
const NO_DIRECTION: f64 = 1e-9;

/// One of a density's `width` columns, when the states have these probabilities.
pub(super) struct Circle<'a> {
    density: &'a dyn Density,
    states: &'a [f64],
    column: usize,
    width: usize,
    /// The part's inputs. It may be empty if they are only those columns.
    row: &'a [f64],
    /// The mean direction, from -π to π.
    pub centre: f64,
}

fn wrapped(angle: f64) -> f64 {
    angle - TAU * (angle / TAU).round()
}

impl<'a> Circle<'a> {
    pub fn new(
        density: &'a dyn Density,
        states: &'a [f64],
        column: usize,
        (width, row): (usize, &'a [f64]),
    ) -> Self {
        let (sin, cos) =
            mix(states.iter().copied().enumerate(), |state| density.resultant(state, column, row));
        let centre = if sin.hypot(cos) > NO_DIRECTION {
            sin.atan2(cos)
        } else {
            // Any direction serves, if it turns with the model.
            let state = states.iter().position(|&chance| chance > 0.0).unwrap_or(0);
            wrapped(density.mean(state, column, row))
        };
        Self { density, states, column, width, row, centre }
    }

    /// The tails at any angle.
    pub fn tails_at(&self, angle: f64, level: Level) -> Tails {
        self.tails(wrapped(angle - self.centre), level)
    }

    /// The tails at `turn` from the centre, which is from -π to π.
    pub fn tails(&self, turn: f64, level: Level) -> Tails {
        let (cut, angle) = (self.centre + PI.copysign(turn), self.centre + turn);
        let arc = (cut.min(angle), cut.max(angle));
        let mut outer = self.chance(self.states, arc);
        if outer < FAINT {
            outer = self.faint_chance(arc, level);
        }
        if turn.is_sign_negative() { (outer, 1.0 - outer) } else { (1.0 - outer, outer) }
    }

    /// The chance of an arc, from a distribution function that gains one with each full turn.
    fn chance(&self, states: &[f64], (from, to): (f64, f64)) -> f64 {
        let below = |angle: f64| {
            let inside = wrapped(angle).clamp(-PI, PI);
            mixed_tails(self.density, states, self.column, inside, self.row).0
                + (angle / TAU).round()
        };
        (below(to) - below(from)).clamp(0.0, 1.0)
    }

    /// Integrates the density of each state that gives the arc almost nothing. What it does give
    /// lies at the ends of the arc, where the tanh-sinh rule crowds its points.
    fn faint_chance(&self, (from, to): (f64, f64), level: Level) -> f64 {
        const POINTS: usize = 192;
        const STEP: f64 = 6.0 / POINTS as f64;
        let (angles, weights): (Vec<f64>, Vec<f64>) = (0..POINTS)
            .map(|point| {
                let t = (point as f64 + 0.5) * STEP - 3.0;
                let (inner, half) = (FRAC_PI_2 * t.sinh(), (to - from) / 2.0);
                let weight = half * STEP * FRAC_PI_2 * t.cosh() / inner.cosh().powi(2);
                (from + half * (1.0 + inner.tanh()), weight)
            })
            .unzip();
        let inputs = self.width.max(self.row.len());
        let rows = Loaded::from_fn(inputs, POINTS, |column, point| match column {
            _ if column == self.column => angles[point],
            _ if column < self.width => f64::NAN,
            _ => self.row[column],
        });
        let mut logs = Panel::zeros(self.states.len(), rows.chunks());
        self.density.write_log(&rows.rows(level, 0..inputs), logs.all_mut());
        let of_state = |state: usize| {
            let mut alone = vec![0.0; state + 1];
            alone[state] = 1.0;
            match self.chance(&alone, (from, to)) {
                ..FAINT => logs.values(state).iter().zip(&weights).map(|(l, w)| w * l.exp()).sum(),
                chance => chance,
            }
        };
        self.states.iter().enumerate().map(|(state, chance)| chance * of_state(state)).sum()
    }
}
