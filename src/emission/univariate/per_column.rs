//! A family of independent columns with one univariate distribution, and optional inflation.

use super::columns::{Columns, STATISTICS, Sums};
use super::inflation::{Inflation, Masses};
use super::{Parameter, Sample, Slopes, Univariate, Values};
use crate::data::input::Input;
use crate::data::profile::Scale;
use crate::emission::{Density, Family, Footprint, Guess, Setting, refit};
use crate::error::{Result, ensure};
use crate::numeric::random::Random;
use crate::params::{Derivatives, Domain, NO_WEIGHT, ParameterBlock, Prior, Role, Update};

pub(in crate::emission) fn per_column<U: Univariate>(
    law: U,
    setting: &Setting,
    inflation: Inflation,
) -> Box<dyn Family> {
    let inflated =
        |value| Parameter::new(["zero_prob", "one_prob"][value], Domain::Probability, Role::Shape);
    let parameters: Vec<_> =
        U::PARAMETERS.iter().copied().chain(inflation.values().map(inflated)).collect();
    let width = [setting.columns.len()];
    let block = |&Parameter { name, domain, role, limits }: &Parameter| ParameterBlock {
        limits,
        ..setting.block(name, &width, domain, role).by_column(&[1])
    };
    let mut blocks: Vec<ParameterBlock> = parameters.iter().map(block).collect();
    blocks[0].conjugate = U::LOG_PRIOR.is_some();
    Box::new(PerColumn {
        law,
        inflation,
        blocks,
        inputs: setting.inputs(inflation.widened(law.support())),
        scales: setting.emitted_scales(),
        pairs: setting.count() * width[0],
    })
}

struct PerColumn<U> {
    law: U,
    inflation: Inflation,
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

    /// Each inflated value, with the place of its chance.
    fn inflated(&self, pair: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
        self.inflation.values().zip((U::PARAMETERS.len() * self.pairs + pair..).step_by(self.pairs))
    }

    fn masses(&self, flat: &[f64], pair: usize) -> Masses {
        let mut masses = Masses::default();
        self.inflated(pair).for_each(|(value, at)| masses.0[value] = flat[at]);
        masses
    }

    /// The M-step of the inflated chances. A pseudocount is one row with the value and one without,
    /// which the other outcomes share by their present chances.
    fn update_masses(&self, pair: usize, sums: &Sums, update: &mut Update) {
        let (masses, mut counts) = (self.masses(update.values, pair), sums.inflated);
        let (mut total, mut room) = (sums.weight, 1.0);
        for (value, at) in self.inflated(pair) {
            let (count, other) = (update.prior[at].count, masses.0[1 - value]);
            let taken = if other > 0.0 { count * other / (other + masses.rest()) } else { 0.0 };
            (counts[value], counts[1 - value]) = (counts[value] + count, counts[1 - value] + taken);
            total += count - taken;
        }
        for (value, at) in self.inflated(pair) {
            if update.free[at] { total += counts[value] } else { room -= masses.0[value] }
        }
        self.inflated(pair).for_each(|(value, at)| update.set(at, room * counts[value] / total));
    }

    fn add_mass_derivatives(
        &self,
        masses: Masses,
        (pair, sums): (usize, &Sums),
        out: &mut Derivatives,
    ) {
        let per = |chance: f64| chance.max(f64::MIN_POSITIVE).recip();
        let (total, rest) = (sums.weight + sums.inflated.iter().sum::<f64>(), per(masses.rest()));
        let mut own = [0.0; 2];
        for (place, (value, at)) in self.inflated(pair).enumerate() {
            own[place] = per(masses.0[value]);
            out.gradient[at] += sums.inflated[value] * own[place] - sums.weight * rest;
        }
        let entries = self.inflated(pair).map(|(_, at)| at);
        out.add_information(entries, |a, b| total * (rest + f64::from(a == b) * own[a]));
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
        let fits = |pair| self.masses(flat, pair).0.iter().sum::<f64>() <= 1.0 + 1e-12;
        ensure!(
            self.inflation.count() < 2 || (0..self.pairs).all(fits),
            "zero_prob and one_prob add up to more than 1"
        );
        let pairs = (0..self.pairs).map(|pair| (self.gather(flat, pair), self.masses(flat, pair)));
        Ok(Box::new(Columns::new(self.law, self.inflation, self.scales.len(), pairs)))
    }

    fn statistics_len(&self) -> usize {
        self.pairs * STATISTICS
    }

    fn update(&self, statistics: &[f64], update: &mut Update) {
        for (pair, sums @ &Sums { moments, weight, .. }) in
            bytemuck::cast_slice(statistics).iter().enumerate()
        {
            if self.inflation.count() > 0 && weight + sums.inflated.iter().sum::<f64>() > NO_WEIGHT
            {
                self.update_masses(pair, sums, update);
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
        for (pair, sums @ &Sums { moments, weight, .. }) in
            bytemuck::cast_slice(statistics).iter().enumerate()
        {
            self.add_mass_derivatives(self.masses(flat, pair), (pair, sums), out);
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

    fn recentre(&self, _: &[f64], _: &[f64], _: &mut [f64]) -> bool {
        U::MOMENTS == 1
    }

    fn neutral(&self) -> Vec<f64> {
        let pairs = |at| (0..self.pairs).map(move |pair| self.law.neutral(self.scale(pair))[at]);
        let mut flat: Vec<f64> = (0..U::PARAMETERS.len()).flat_map(pairs).collect();
        flat.resize(self.blocks.len() * self.pairs, 1.0 / (1 + self.inflation.count()) as f64);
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
                share: self.masses(flat, pair).rest(),
                place: self.spread_index(pair)..self.spread_index(pair) + 1,
            })
        });
        prints.collect()
    }

    fn observations(&self, statistics: &[f64]) -> Vec<f64> {
        bytemuck::cast_slice(statistics).iter().map(|sums: &Sums| sums.weight).collect()
    }

    fn cost(&self) -> f64 {
        0.8 + (U::MOMENTS * self.scales.len()) as f64
    }
}
