//! A family of independent columns with one univariate distribution, and optional zero inflation.

use super::columns::{Columns, STATISTICS, Sums};
use super::{Parameter, Sample, Slopes, Univariate, Values};
use crate::data::input::Input;
use crate::data::profile::Scale;
use crate::emission::{Density, Family, Footprint, Guess, Setting, refit};
use crate::error::Result;
use crate::numeric::random::Random;
use crate::params::{Derivatives, Domain, NO_WEIGHT, ParameterBlock, Prior, Role, Update};

pub(in crate::emission) fn per_column<U: Univariate>(
    law: U,
    setting: &Setting,
    zero_inflated: bool,
) -> Box<dyn Family> {
    let mut support = law.support();
    let mut parameters = U::PARAMETERS.to_vec();
    if zero_inflated {
        support.low = 0.0;
        parameters.push(Parameter::new("zero_prob", Domain::Probability, Role::Shape));
    }
    let width = [setting.columns.len()];
    let block = |&Parameter { name, domain, role, limits }: &Parameter| ParameterBlock {
        limits,
        ..setting.block(name, &width, domain, role).by_column(&[1])
    };
    let mut blocks: Vec<ParameterBlock> = parameters.iter().map(block).collect();
    blocks[0].conjugate = U::LOG_PRIOR.is_some();
    Box::new(PerColumn {
        law,
        zero_inflated,
        blocks,
        inputs: setting.inputs(support),
        scales: setting.emitted_scales(),
        pairs: setting.count() * width[0],
    })
}

struct PerColumn<U> {
    law: U,
    zero_inflated: bool,
    blocks: Vec<ParameterBlock>,
    inputs: Vec<Input>,
    scales: Vec<Scale>,
    /// The number of pairs of a state and a column, which is the length of each parameter.
    pairs: usize,
}

impl<U: Univariate> PerColumn<U> {
    /// One pair's entry of each of the law's parameters.
    fn gather<T: Copy + Default>(&self, flat: &[T], pair: usize) -> [T; 3] {
        let entry = |at: usize| (at < U::PARAMETERS.len()).then(|| flat[at * self.pairs + pair]);
        std::array::from_fn(|at| entry(at).unwrap_or_default())
    }

    fn zero_index(&self, pair: usize) -> Option<usize> {
        self.zero_inflated.then(|| U::PARAMETERS.len() * self.pairs + pair)
    }

    /// A law of one parameter has its spread in that.
    fn spread_index(&self, pair: usize) -> usize {
        U::PARAMETERS.iter().position(|each| each.role == Role::Spread).unwrap_or(0) * self.pairs
            + pair
    }

    fn resolution(&self, values: Values, pair: usize) -> f64 {
        self.law.width(values).map_or(0.0, |width| width.resolution(self.scale(pair).floor))
    }

    fn scale(&self, pair: usize) -> Scale {
        self.scales[pair % self.scales.len()]
    }
}

impl<U: Univariate> Family for PerColumn<U> {
    fn blocks(&self) -> Vec<ParameterBlock> {
        self.blocks.clone()
    }

    fn inputs(&self) -> Vec<Input> {
        self.inputs.clone()
    }

    fn density(&self, flat: &[f64]) -> Result<Box<dyn Density>> {
        let zero = |pair| self.zero_index(pair).map_or(0.0, |index| flat[index]);
        let pairs = (0..self.pairs).map(|pair| (self.gather(flat, pair), zero(pair)));
        Ok(Box::new(Columns::new(self.law, self.zero_inflated, self.scales.len(), pairs)))
    }

    fn statistics_len(&self) -> usize {
        self.pairs * STATISTICS
    }

    fn update(&self, statistics: &[f64], update: &mut Update) {
        for (pair, &Sums { moments, weight, zeros }) in
            bytemuck::cast_slice(statistics).iter().enumerate()
        {
            if let Some(index) = self.zero_index(pair).filter(|_| weight + zeros > NO_WEIGHT) {
                let prior = update.prior[index].count;
                update.set(index, (zeros + prior) / (weight + zeros + 2.0 * prior));
            }
            let mut values = self.gather(update.values, pair);
            let mut least = self.resolution(values, pair);
            if weight > NO_WEIGHT {
                // The resolution moves with the centre, and to be raised to it is not a step uphill.
                least = least.min(self.law.width(values).map_or(0.0, |width| width.variance));
            }
            least = least.max(update.least(self.spread_index(pair)));
            if weight > NO_WEIGHT {
                let Prior { count, sum } = update.prior[pair];
                let prior = Prior { count: count / weight, sum: sum / weight };
                let (free, means) =
                    (self.gather(update.free, pair), moments.map(|sum| sum / weight));
                values = self.law.update(&Sample { values, free, means, prior, least });
            }
            if self.law.width(values).is_some_and(|width| width.variance < least) {
                values = self.law.with_variance(values, least);
            }
            (0..U::PARAMETERS.len()).for_each(|at| update.set(at * self.pairs + pair, values[at]));
        }
    }

    fn derivatives(&self, flat: &[f64], statistics: &[f64], out: &mut Derivatives) {
        for (pair, &Sums { moments, weight, zeros }) in
            bytemuck::cast_slice(statistics).iter().enumerate()
        {
            if let Some(index) = self.zero_index(pair) {
                let variance = (flat[index] * (1.0 - flat[index])).max(f64::MIN_POSITIVE);
                out.add_single(
                    index,
                    (zeros - (weight + zeros) * flat[index]) / variance,
                    (weight + zeros) / variance,
                );
            }
            let Slopes { gradient, information, coupling } = match weight > NO_WEIGHT {
                true => self.law.slopes(self.gather(flat, pair), moments.map(|sum| sum / weight)),
                false => Slopes::default(),
            };
            let entries = (0..U::PARAMETERS.len()).map(|at| at * self.pairs + pair);
            entries
                .clone()
                .zip(gradient)
                .for_each(|(at, slope)| out.gradient[at] += weight * slope);
            out.add_information(entries, |a, b| {
                weight
                    * match a.abs_diff(b) {
                        0 => information[a],
                        1 => coupling[a.min(b)],
                        _ => 0.0,
                    }
            });
        }
    }

    fn neutral(&self) -> Vec<f64> {
        let pairs = |at| (0..self.pairs).map(move |pair| self.law.neutral(self.scale(pair))[at]);
        let mut flat: Vec<f64> = (0..U::PARAMETERS.len()).flat_map(pairs).collect();
        flat.resize(self.blocks.len() * self.pairs, 0.5);
        flat
    }

    fn start(&self, guess: &Guess, update: &mut Update, _: &mut Random) -> Result<()> {
        // A law with more than two moments only steps toward its estimate.
        let steps = if U::MOMENTS > 2 { 4 } else { 2 };
        (0..steps).try_for_each(|_| refit(self, &guess.rows, guess.weights, update))
    }

    fn log_prior(&self, flat: &[f64], prior: &[Prior]) -> f64 {
        let firsts = flat[..self.pairs].iter().zip(prior);
        U::LOG_PRIOR
            .map_or(0.0, |log_prior| firsts.map(|(&value, &prior)| log_prior(value, prior)).sum())
    }

    fn footprints(&self, flat: &[f64], statistics: &[f64]) -> Vec<Footprint> {
        let pairs = bytemuck::cast_slice::<_, Sums>(statistics).iter().enumerate();
        let prints = pairs.map_while(|(pair, sums)| {
            let width = self.law.width(self.gather(flat, pair))?;
            let resolution = width.resolution(self.scale(pair).floor);
            Some(Footprint {
                centre: width.centre,
                variance: width.variance,
                unit: width.unit.unwrap_or(1.0),
                resolution,
                rests: width.variance < 1.01 * resolution,
                rows: sums.weight,
                spent: 0.0,
                share: 1.0 - self.zero_index(pair).map_or(0.0, |index| flat[index]),
                place: self.spread_index(pair)..self.spread_index(pair) + 1,
            })
        });
        prints.collect()
    }

    fn cost(&self) -> f64 {
        0.8 + (U::MOMENTS * self.scales.len()) as f64
    }
}
