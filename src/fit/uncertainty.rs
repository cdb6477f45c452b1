//! How many parameters are free, and how well the data settles them.
//!
//! An interval is Wald's, on the scale of each value's link, so that it stays inside its domain.
//! That of anything which follows from the parameters comes by the delta method.

use ndarray::{ArrayD, ArrayView2, Axis};
use statrs::distribution::{ContinuousCDF, Normal};

use super::FitOptions;
use super::constraints::Constraints;
use super::information::Information;
use crate::data::Data;
use crate::data::profile::Extent;
use crate::error::{Result, ensure, invalid};
use crate::inference::Held;
use crate::limits::check_room;
use crate::linear::Link;
use crate::model::{Model, Spec, Structure};
use crate::params::{Domain, ParameterBlock, Parameters};
use crate::runtime::Runtime;

/// The rows of covariates for which each stepped model is built once.
const ROWS: usize = 64;

/// The share by which values with no error are moved, to see what rests on them.
const NUDGE: f64 = 1e-6;

/// A result has no interval if all of such a value would move it by this share of its error.
const RESTING: f64 = 0.1;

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

/// Arrays by name, each with a first axis for the low ends, the estimates and the high ends.
pub type Intervals = Parameters;

/// What some data says of a model's parameters, from [`Model::uncertainty`].
pub struct Uncertainty {
    model: Model,
    information: Information,
}

impl Spec {
    /// The number of parameters that a fit with these options is free to move.
    pub fn free_parameters(&self, options: &FitOptions) -> Result<usize> {
        let structure = Structure::new(self.clone(), &options.given, &Extent::UNKNOWN)?;
        let map = Constraints::new(&structure, options)?.map;
        Ok(map.count(&structure.blocks, &structure.values_from(&options.given)?, &[]))
    }
}

impl Model {
    /// The observed information in the parameters that a fit with `options` is free to move.
    pub fn uncertainty(
        &self,
        data: &Data,
        options: &FitOptions,
        runtime: &Runtime,
    ) -> Result<Uncertainty> {
        let information = Information::of(self, data, options, runtime)?;
        Ok(Uncertainty { model: self.clone(), information })
    }

    /// The standard errors of those parameters.
    pub fn standard_errors(
        &self,
        data: &Data,
        options: &FitOptions,
        runtime: &Runtime,
    ) -> Result<StandardErrors> {
        Ok(self.uncertainty(data, options, runtime)?.standard_errors())
    }
}

impl Uncertainty {
    /// The standard error of every parameter.
    pub fn standard_errors(&self) -> StandardErrors {
        let Information { errors, reasons, .. } = &self.information;
        StandardErrors { errors: self.model.structure.parameters(errors), reasons: reasons.clone() }
    }

    /// Each parameter's intervals at a `level` of confidence, within any bounds on it.
    pub fn intervals(&self, level: f64) -> Result<Intervals> {
        let (reach, Information { errors, limits, .. }) = (reach(level)?, &self.information);
        let blocks = self.model.structure.shown_blocks().iter();
        let each = blocks.map(|block| {
            let (values, mut predictors) =
                (&self.model.values[block.range()], vec![0.0; block.len()]);
            block.write_predictors(values, &mut predictors);
            let ends =
                block.range().zip(values).zip(predictors).map(|((at, &value), predictor)| {
                    if errors[at] == 0.0 {
                        return [value; 3];
                    }
                    let (link, (least, most)) = (block.link(at), limits[at]);
                    let [low, _, high] =
                        ends(link, predictor, reach * errors[at] / link.slope(predictor));
                    [low.clamp(least, most), value, high.clamp(least, most)]
                });
            stacked(block, &[], ends)
        });
        each.collect()
    }

    /// The intervals of the parameters that hold at the covariates in each row of `at`, which has
    /// the model's columns, and of the `expected_durations` and `stationary_distribution` there.
    /// Those rows are the second axis. State `order[i]` is given as state `i`.
    pub fn intervals_at(
        &self,
        level: f64,
        (at, order): (ArrayView2<f64>, &[usize]),
        runtime: &Runtime,
    ) -> Result<Intervals> {
        let (reach, width, at) = (reach(level)?, self.model.spec().width, at.as_standard_layout());
        ensure!(at.ncols() == width && at.nrows() > 0, "at needs a row or more of {width} columns");
        let (table, model) = (at.as_slice().unwrap_or_default(), self.model.reordered(order)?);
        let held = Held::new(&model, &table[..width], runtime.level())?;
        let len = held.len();
        check_room(at.nrows(), 5 * len)?;
        let cost = 100.0 * (at.nrows() * len * self.information.steps.len()) as f64;
        let found = runtime.map(table.chunks(ROWS * width).collect(), cost, |rows| {
            let predictors = |values: Vec<f64>| {
                runtime.check()?;
                let model = Model::from_values(&self.model.structure, values)?.reordered(order)?;
                let each = rows.chunks_exact(width).map(|row| held.predictors(&model, row));
                Ok(each.collect::<Result<Vec<_>>>()?.concat())
            };
            self.propagate(&predictors)
        })?;
        let found = found.concat();
        let each = held.results().map(|(block, least)| {
            let own =
                found.chunks_exact(len).flat_map(|row| block.range().map(move |at| (at, row[at])));
            let own = own.map(|(at, (predictor, error))| {
                ends(block.link(at), predictor, reach * error)
                    .map(|end| end.clamp(least, f64::INFINITY))
            });
            stacked(block, &[at.nrows()], own)
        });
        each.collect()
    }

    /// The `results` of the model's values, each with its standard error.
    fn propagate(&self, results: &dyn Fn(Vec<f64>) -> Result<Vec<f64>>) -> Result<Vec<(f64, f64)>> {
        let (information, values) = (&self.information, &*self.model.values);
        let estimates = results(values.clone())?;
        let mut slopes = vec![Vec::new(); estimates.len()];
        for (place, (direction, step)) in information.steps.iter().enumerate() {
            let stepped =
                |step| results(direction.stepped(&self.model.structure.blocks, values, step));
            let (up, down) = (stepped(*step)?, stepped(-step)?);
            for ((slopes, up), down) in slopes.iter_mut().zip(up).zip(down) {
                slopes.extend((up != down).then_some((place, (up - down) / (2.0 * step))));
            }
        }
        let nudged = results(self.nudged())?;
        let each =
            estimates.into_iter().zip(slopes).zip(nudged).map(|((estimate, slopes), nudged)| {
                let error = if estimate.is_finite() { information.error(&slopes) } else { 0.0 };
                let rests = (nudged - estimate).abs() / NUDGE > RESTING * error;
                (estimate, if rests { f64::NAN } else { error })
            });
        Ok(each.collect())
    }

    /// The values, with those that have no error moved inward, each by a share of its own so that no
    /// two cancel.
    fn nudged(&self) -> Vec<f64> {
        let mut values = self.model.values.to_vec();
        for block in &self.model.structure.blocks {
            for at in block.range().filter(|&at| self.information.errors[at].is_nan()) {
                let share = 1.0 + (0.618 * at.min(block.mirror(at)) as f64).fract();
                let is_edge = values[at] == 0.0 && block.domain.range().0 == 0.0;
                let is_edge = is_edge && block.domain != Domain::Simplex;
                values[at] =
                    if is_edge { f64::MIN_POSITIVE } else { values[at] * (1.0 - NUDGE * share) };
            }
        }
        values
    }
}

/// The standard errors on each side of an estimate that a `level` of confidence takes.
fn reach(level: f64) -> Result<f64> {
    ensure!(level > 0.0 && level < 1.0, "level is {level}: expected a share such as 0.95");
    Ok(-Normal::standard().inverse_cdf((1.0 - level) / 2.0))
}

/// The values at a predictor, and `reach` below and above it.
fn ends(link: Link, predictor: f64, reach: f64) -> [f64; 3] {
    let value = |predictor: f64| match link {
        Link::Identity => predictor,
        Link::Log => predictor.exp(),
        Link::Logit => (1.0 + (-predictor).exp()).recip(),
    };
    [predictor - reach, predictor, predictor + reach].map(value)
}

/// A block's name, and its `ends` in its shape after the `leading` axes.
fn stacked(
    block: &ParameterBlock,
    leading: &[usize],
    ends: impl Iterator<Item = [f64; 3]>,
) -> Result<(String, ArrayD<f64>)> {
    let shape = [leading, &block.shape, &[3]].concat();
    let array = ArrayD::from_shape_vec(shape, ends.flatten().collect());
    let array = array.map_err(|error| invalid!("{error}"))?;
    let sides: Vec<_> = array.axis_iter(Axis(array.ndim() - 1)).collect();
    let array = ndarray::stack(Axis(0), &sides).map_err(|error| invalid!("{error}"))?;
    Ok((block.name.clone(), array))
}
