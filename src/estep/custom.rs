//! The E-step of a model with families of the caller's.
//!
//! For each model it asks the caller for their log-densities of all the rows, sweeps those on every
//! core, and hands back the posteriors. The caller is thus called on large blocks, and on one thread.

use ndarray::{Array2, ArrayView2, Zip};

use super::{AlongBestPath, EStep, Expectation, LocalEStep, Swept};
use crate::data::Data;
use crate::emission::Custom;
use crate::error::{Result, ensure, invalid};
use crate::limits::array;
use crate::model::{Model, Placed, Structure};
use crate::outside::Outside;
use crate::params::{Domain, block_of};
use crate::runtime::Runtime;

/// A state with fewer rows than this keeps its values. Nothing is known of the family that would
/// stop it from closing in on one row, where the likelihood has no bound.
const FEWEST_ROWS: f64 = 2.5;

/// A state may have log-densities this many nats above the others', for each column and each row
/// after its first. More is likelier to be a chance cluster, up to so many rows.
const SPIKE: (f64, f64) = (0.25, 40.0);

/// A difference moves a value by this share of its unit, or of the room that it has.
const NUDGE: f64 = 2e-7;

/// Rough nanoseconds of a call in an array language: for the call, and for each row and state.
const CALL_COST: (f64, f64) = (2e4, 10.0);

/// Columns to put in place of the data's, each matrix from its first column on.
pub(crate) type Replacements = Vec<(usize, Array2<f64>)>;

pub(super) struct WithCustom<'a> {
    data: &'a Data<'a>,
    /// For each family that is fitted: what the caller calls its rows, and which of them are blank.
    kept: Vec<(usize, Vec<usize>)>,
    along_best_path: bool,
}

pub(crate) fn outside<'a>(runtime: &Runtime<'a>) -> Result<&'a dyn Outside> {
    runtime.outside().ok_or_else(|| invalid!("a custom family needs a runtime with its Outside"))
}

impl<'a> WithCustom<'a> {
    pub fn new(
        structure: &Structure,
        data: &'a Data<'a>,
        along_best_path: bool,
        runtime: &Runtime,
    ) -> Result<Self> {
        let keep = |(at, ..): (usize, &Placed, &Custom)| {
            let columns = &structure.spec.emissions[at].columns;
            let rows = array((columns.len(), data.rows()), |out| {
                let own = columns.iter().zip(out.chunks_exact_mut(data.rows()));
                own.for_each(|(&column, out)| data.column(column).read(0, out));
                Ok(())
            })?;
            let is_blank = |row: &usize| rows.column(*row).iter().all(|value: &f64| value.is_nan());
            let blanks = (0..data.rows()).filter(is_blank).collect();
            Ok((outside(runtime)?.keep(at, rows.reversed_axes())?, blanks))
        };
        let kept = structure.fitted_customs().map(keep).collect::<Result<_>>()?;
        Ok(Self { data, kept, along_best_path })
    }

    fn logs(
        &self,
        (rows, values): (usize, &[f64]),
        states: usize,
        runtime: &Runtime,
    ) -> Result<Option<Array2<f64>>> {
        runtime.check()?;
        let (logs, shape) =
            (outside(runtime)?.log_densities(rows, values)?, [self.data.rows(), states]);
        ensure!(logs.iter().all(|logs| logs.shape() == shape), "log-densities must be {shape:?}");
        Ok(logs)
    }

    fn expect_one(
        &self,
        model: &Model,
        statistics: bool,
        runtime: &Runtime,
    ) -> Result<Expectation> {
        let (structure, states) = (&model.structure, model.states());
        let Some(logs) = self.replacements(model, runtime)? else {
            // A step of scoring can be shortened, but the caller's own would only be taken again.
            let is_lost = structure.spec.is_updated_outside();
            let log_likelihood = if is_lost { Expectation::BROKEN } else { f64::NEG_INFINITY };
            return Ok(Expectation {
                log_likelihood,
                statistics: vec![0.0; model.statistics_len()],
            });
        };
        let data = self.data.replaced(&logs);
        if !statistics {
            let e_step: &dyn EStep =
                if self.along_best_path { &AlongBestPath(&data) } else { &Swept(&data) };
            return Ok(e_step.expect(&[model], false, runtime)?.swap_remove(0));
        }
        let mut found = Expectation::default();
        let mut weights = array((data.rows(), states), |out| {
            found = match self.along_best_path {
                true => AlongBestPath(&data).expect_into(model, runtime, out)?,
                false => Swept(&data).expect_into(model, runtime, out)?,
            };
            Ok(())
        })?;
        if !found.log_likelihood.is_finite() {
            return Ok(found);
        }
        let mut parts = structure.fitted_customs().zip(&self.kept).zip(&logs).peekable();
        while let Some((((_, part, custom), (rows, blanks)), (_, logs))) = parts.next() {
            let mut own =
                if parts.peek().is_some() { weights.clone() } else { std::mem::take(&mut weights) };
            blanks.iter().for_each(|&row| own.row_mut(row).fill(0.0));
            let family = Fitted { e_step: self, model, part, custom, rows: *rows, runtime };
            let (gain, out) = found.statistics[part.statistics.clone()].split_at_mut(1);
            if !custom.discrete {
                gain[0] = self.spike_gain(logs.view(), own.view(), part.outputs);
            }
            match custom.updates {
                true => family.write_update(own, out)?,
                false => family.write_slopes(logs.view(), own.view(), out)?,
            }
        }
        Ok(found)
    }

    /// The weight that counts as one row.
    fn row_weight(&self) -> f64 {
        let positive = self.data.weights().into_iter().flatten().filter(|&&weight| weight > 0.0);
        positive.copied().fold(1.0, f64::min)
    }

    /// Whether each state has fewer than so many rows.
    fn has_fewer(&self, rows: f64, weights: ArrayView2<f64>) -> Vec<bool> {
        let least = rows * self.row_weight();
        let has_fewer = |state: usize| {
            let mut total = 0.0;
            weights.column(state).iter().all(|weight| {
                total += weight;
                total < least
            })
        };
        (0..weights.ncols()).map(has_fewer).collect()
    }

    /// What small states gain by being far narrower than the largest. Runs are ranked without it.
    fn spike_gain(&self, logs: ArrayView2<f64>, weights: ArrayView2<f64>, columns: usize) -> f64 {
        if !self.has_fewer(SPIKE.1, weights).contains(&true) {
            return 0.0;
        }
        let summary = |state: usize| {
            let pairs = weights.column(state).into_iter().zip(logs.column(state));
            let add =
                |(total, sum), (weight, log): (&f64, &f64)| (total + weight, sum + weight * log);
            let (total, sum) = pairs.filter(|(weight, _)| **weight > 0.0).fold((0.0, 0.0), add);
            (total, sum / total)
        };
        let states: Vec<(f64, f64)> = (0..logs.ncols()).map(summary).collect();
        let usual =
            states.iter().max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |largest| largest.1);
        let gain = |&(total, mean): &(f64, f64)| {
            let rows = total / self.row_weight();
            let allowed = SPIKE.0 * columns as f64 * (rows - 1.0).max(0.0);
            if rows < SPIKE.1 { total * (mean - usual - allowed).max(0.0) } else { 0.0 }
        };
        states.iter().map(gain).sum()
    }
}

/// One family of one model.
struct Fitted<'a> {
    e_step: &'a WithCustom<'a>,
    model: &'a Model,
    part: &'a Placed,
    custom: &'a Custom,
    rows: usize,
    runtime: &'a Runtime<'a>,
}

impl Fitted<'_> {
    fn values(&self) -> &[f64] {
        &self.model.values[self.part.values.clone()]
    }

    fn write_update(&self, weights: Array2<f64>, out: &mut [f64]) -> Result<()> {
        let (old, is_scarce) = (self.values(), self.e_step.has_fewer(FEWEST_ROWS, weights.view()));
        let mut next = outside(self.runtime)?.update(self.rows, old, weights)?;
        ensure!(next.len() == old.len(), "an update must give {} values", old.len());
        if is_scarce.contains(&true) {
            let directions = self.custom.directions(is_scarce.len());
            for places in directions.iter().filter(|places| places.first() != places.last()) {
                let held = places.iter().zip(&is_scarce).filter(|(_, is_scarce)| **is_scarce);
                held.for_each(|(&at, _)| next[at] = old[at]);
            }
        }
        out[0] = 1.0;
        out[1..].copy_from_slice(&next);
        Ok(())
    }

    /// Sums each row's slopes, whose products estimate the information (Berndt et al., 1974).
    fn write_slopes(
        &self,
        logs: ArrayView2<f64>,
        weights: ArrayView2<f64>,
        out: &mut [f64],
    ) -> Result<()> {
        let directions = self.custom.directions(logs.ncols());
        let slopes = directions.iter().map(|places| self.slopes(places, logs));
        let (slopes, len) = (slopes.collect::<Result<Vec<_>>>()?, directions.len());
        let states =
            out.chunks_exact_mut(len * (1 + len)).zip(self.e_step.has_fewer(FEWEST_ROWS, weights));
        for (state, (out, _)) in states.enumerate().filter(|(_, (_, is_scarce))| !is_scarce) {
            for (a, own) in slopes.iter().enumerate() {
                let weighted = &own.row(state) * &weights.column(state);
                out[a] = weighted.sum();
                for (b, other) in slopes[..=a].iter().enumerate() {
                    out[len + a * len + b] = weighted.dot(&other.row(state));
                }
            }
        }
        Ok(())
    }

    /// By state and row, the slope of the log-density in that state's value among these `places`.
    fn slopes(&self, places: &[usize], logs: ArrayView2<f64>) -> Result<Array2<f64>> {
        let (old, mut slopes) = (self.values(), Array2::zeros(logs.t().raw_dim()));
        // At the edge of what the family allows, only one way is open.
        for way in [1.0, -1.0] {
            let mut moved = old.to_vec();
            places.iter().for_each(|&at| moved[at] = old[at] + way * self.nudge(at));
            let Some(new) = self.e_step.logs((self.rows, &moved), places.len(), self.runtime)?
            else {
                continue;
            };
            for (state, &at) in places.iter().enumerate() {
                let per_step = (moved[at] - old[at]).recip();
                let rows = Zip::from(slopes.row_mut(state)).and(new.column(state));
                rows.and(logs.column(state)).for_each(|slope, new, old| {
                    let found = (new - old) * per_step;
                    *slope = if found.is_finite() { found } else { 0.0 };
                });
            }
            break;
        }
        Ok(slopes)
    }

    fn nudge(&self, own: usize) -> f64 {
        let at = self.part.values.start + own;
        let (block, value) = (block_of(&self.model.structure.blocks, at), self.model.values[at]);
        let room = match block.domain {
            Domain::Real => {
                block.units.iter().cycle().nth(at - block.offset).map_or(1.0, |unit| *unit)
            }
            Domain::Probability => value.min(1.0 - value),
            _ => value,
        };
        (NUDGE * room).max(8.0 * f64::EPSILON * value.abs())
    }
}

impl EStep for WithCustom<'_> {
    fn expect(
        &self,
        models: &[&Model],
        statistics: bool,
        runtime: &Runtime,
    ) -> Result<Vec<Expectation>> {
        models.iter().map(|model| self.expect_one(model, statistics, runtime)).collect()
    }

    fn local(&self) -> Option<&dyn LocalEStep> {
        Some(self)
    }
}

impl LocalEStep for WithCustom<'_> {
    fn data(&self) -> &Data<'_> {
        self.data
    }

    fn replacements(&self, model: &Model, runtime: &Runtime) -> Result<Option<Replacements>> {
        let parts = model.structure.fitted_customs().zip(&self.kept);
        let each = parts.map(|((_, part, custom), (rows, _))| {
            let values = &model.values[part.values.clone()];
            let logs = self.logs((*rows, values), model.states(), runtime)?;
            Ok(logs.map(|logs| (custom.densities, logs)))
        });
        each.collect()
    }

    fn cost(&self, model: &Model) -> f64 {
        let calls = model
            .structure
            .fitted_customs()
            .map(|(_, _, custom)| 1 + if custom.updates { 1 } else { custom.directions(1).len() });
        let each = CALL_COST.0 + CALL_COST.1 * (self.data.rows() * model.states()) as f64;
        Swept(self.data).cost(model) + calls.sum::<usize>() as f64 * each
    }

    fn batch_len(&self, _: &Model) -> usize {
        1
    }

    /// Runs stay on the calling thread, and only the sweeps are shared out.
    fn spreading_cost(&self, _: &Model, _: usize) -> f64 {
        0.0
    }
}
