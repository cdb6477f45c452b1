//! A family of independent columns whose law has parameters that depend on covariates.
//!
//! Every parameter has a predictor in each state and column. That of a parameter with no covariates
//! is an intercept alone, which is stored as the parameter itself.

mod density;
mod hazards;
mod rows;

use std::sync::Arc;

use density::Varying;
use rows::BlockLaw;
pub(in crate::emission) use rows::{Block, Linkable, Row, RowSlopes};

use super::{Inflation, Values};
use crate::data::input::Input;
use crate::data::profile::Scale;
use crate::data::support::Support;
use crate::data::terms::Learned;
use crate::emission::links::{Linking, approach, plain_start};
use crate::emission::{Density, Family, Footprint, Guess, Links, Setting};
use crate::error::{Result, ensure};
use crate::limits::MAX_VALUES;
use crate::linear::{Link, Predictor, Regressions};
use crate::numeric::random::Random;
use crate::params::{Derivatives, NO_WEIGHT, ParameterBlock, Role, Update};

/// The most that a fit lets one step of a covariate add to the log of a spread. A spread that
/// depends on a category could otherwise collapse on a level that has one row in a state.
const SPREAD_REACH: f64 = 10.0;

/// A law for links, and the family that it makes without them.
pub(in crate::emission) struct Base {
    pub law: Box<dyn BlockLaw>,
    pub inflation: Inflation,
    pub plain: Box<dyn Family>,
    /// A least variance, in place of the data's resolution.
    pub min_variance: Option<f64>,
}

/// What the guard against a collapsing spread needs to know of one state and column.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Sums {
    /// The weights of the values that follow the law, and of all.
    weight: f64,
    total: f64,
    /// The weighted sums of what each predictor exceeds its value at the [`Layout::centre`] by.
    excess: Values,
}

const SUMS: usize = size_of::<Sums>() / size_of::<f64>();

/// What the family and its densities share. A pair is a state and a column.
struct Layout {
    law: Box<dyn BlockLaw>,
    inflation: Inflation,
    /// That of the law alone.
    support: Support,
    /// For each pair, a group for the law and then one for any inflation.
    regressions: Regressions,
    /// Those of the law's parameters.
    links: Vec<Link>,
    width: usize,
    /// Their places among the inputs.
    offset: Option<usize>,
    trials: Option<usize>,
    /// The mean of each input.
    centre: Vec<f64>,
}

impl Layout {
    fn groups_per_pair(&self) -> usize {
        1 + self.inflation.count().min(1)
    }

    fn pairs(&self) -> usize {
        self.regressions.groups.len() / self.groups_per_pair()
    }

    /// The predictors of the law's parameters, and those of the log odds of any inflated values.
    fn predictors(&self, pair: usize) -> (&[Predictor], &[Predictor]) {
        let groups = &self.regressions.groups[pair * self.groups_per_pair()..];
        (&groups[0], if self.groups_per_pair() > 1 { &groups[1] } else { &[] })
    }

    /// The law's predictors, given the inputs of a row.
    fn predicted(&self, values: &[f64], pair: usize, row: &[f64]) -> Values {
        let mut found = [0.0; 3];
        for (found, predictor) in found.iter_mut().zip(self.predictors(pair).0) {
            *found = predictor.at(values, &row[self.width..]);
        }
        found[0] += self.offset.map_or(0.0, |offset| row[offset]);
        found
    }

    /// The law's parameters at these predictors.
    fn parameters(&self, mut predicted: Values) -> Values {
        predicted.iter_mut().zip(&self.links).for_each(|(own, link)| *own = link.value(*own));
        predicted
    }
}

pub(in crate::emission) struct Linked {
    layout: Arc<Layout>,
    plain: Box<dyn Family>,
    blocks: Vec<ParameterBlock>,
    inputs: Vec<Input>,
    /// Of the emitted columns.
    scales: Vec<Scale>,
}

impl Linked {
    pub fn new(
        (setting, learned): (&Setting, Option<&Learned>),
        Base { law, inflation, plain, min_variance }: Base,
        links: &Links,
    ) -> Result<Self> {
        let (width, parameters) = (setting.columns.len(), plain.blocks());
        let linking = Linking::new(links, &parameters, setting, learned)?;
        let (own, pairs) = (parameters.len() - inflation.count(), setting.count() * width);
        ensure!(
            pairs.saturating_mul(8 + linking.covariates.len()) <= MAX_VALUES / 8,
            "the model reads too many columns for its states: use fewer"
        );
        let mut scales = setting.emitted_scales();
        scales.iter_mut().for_each(|scale| scale.floor = min_variance.unwrap_or(scale.floor));
        let support = links.trials.map_or(plain.inputs()[0].support, |_| Support::COUNT);

        let (mut blocks, mut predictors, mut first) = (Vec::new(), Vec::new(), 0);
        for (at, parameter) in parameters.iter().enumerate() {
            let link = Link::of(parameter.domain);
            let has_units = link == Link::Identity && support == Support::REAL;
            let unit = |scale: &Scale| if has_units { scale.variance.sqrt() } else { 1.0 };
            let units: Vec<f64> = scales.iter().map(unit).collect();
            // The log odds of a zero and of a one are both against the rest, so neither is plain.
            let is_joint = at >= own && inflation.count() > 1;
            let places = linking.places(&parameter.name).or_else(|| is_joint.then(Arc::default));
            let mut block = match &places {
                Some(places) => linking.block(parameter, places, &units)?,
                None => ParameterBlock { conjugate: false, ..parameter.clone() },
            };
            if let Some(places) = places.as_ref().filter(|_| block.role == Role::Spread) {
                let slopes = places.iter().map(|&place| {
                    linking.step(place).map_or(f64::INFINITY, |step| SPREAD_REACH / step)
                });
                block.reach = [f64::INFINITY].into_iter().chain(slopes).collect();
            }
            // With an offset, the value is per unit of an exposure that may be of any size.
            if at == 0 && links.offset.is_some() && link == Link::Log && places.is_none() {
                block.limits = (f64::MIN_POSITIVE, f64::MAX);
            }
            let predictor = |pair: usize| {
                let (each, unit) = (block.len() / pairs, units[pair % width]);
                let linked =
                    Predictor::new(first + pair * each, places.clone().unwrap_or_default());
                let (mut limits, scale) = (block.limits, scales[pair % width]);
                if parameter.role == Role::Spread {
                    limits.0 = limits.0.max(law.spread_floor(scale));
                }
                match places {
                    Some(_) => Predictor { unit, ..linked },
                    None => Predictor { unit, stored: link, limits, ..linked },
                }
            };
            predictors.push((0..pairs).map(predictor).collect::<Vec<_>>());
            first += block.len();
            blocks.push(block);
        }
        let groups = (0..pairs).flat_map(|pair| {
            let kinds = [&predictors[..own], &predictors[own..]].into_iter();
            let kinds = kinds.filter(|kind| !kind.is_empty());
            kinds.map(move |kind| kind.iter().map(|own| own[pair].clone()).collect())
        });

        let (inputs, extra) = (linking.inputs(support), width + linking.covariates.len());
        let layout = Layout {
            law,
            inflation,
            support: inflation.narrowed(support),
            regressions: Regressions::new(linking.design()?, groups.collect())?,
            links: parameters[..own].iter().map(|block| Link::of(block.domain)).collect(),
            width,
            offset: links.offset.map(|_| extra),
            trials: links.trials.map(|_| inputs.len() - 1),
            centre: inputs.iter().map(|input| setting.scale(input.column).mean).collect(),
        };
        Ok(Self { layout: Arc::new(layout), plain, blocks, inputs, scales })
    }

    /// The statistics of the regressions, and the [`Sums`] of each pair.
    fn split<'a>(&self, statistics: &'a [f64]) -> (&'a [f64], &'a [Sums]) {
        let (own, sums) = statistics.split_at(self.layout.regressions.statistics_len());
        (own, bytemuck::cast_slice(sums))
    }

    /// A pair's parameters at the mean of its predictors over its rows. The likelihood has no bound
    /// only where the spread there can shrink to nothing.
    fn typical(&self, values: &[f64], pair: usize, sums: &Sums) -> Values {
        let mut predicted = self.layout.predicted(values, pair, &self.layout.centre);
        if sums.weight > NO_WEIGHT {
            predicted.iter_mut().zip(sums.excess).for_each(|(own, sum)| *own += sum / sums.weight);
        }
        self.layout.parameters(predicted)
    }

    /// The predictor of a pair's spread. A law of one parameter has its spread in that.
    fn spread(&self, pair: usize) -> &Predictor {
        let spread = self.blocks.iter().position(|block| block.role == Role::Spread);
        &self.layout.predictors(pair).0[spread.unwrap_or(0)]
    }

    /// Sets the intercepts to match the values of the plain family.
    fn set_intercepts(&self, plain: &[f64], update: &mut Update) {
        let (layout, pairs) = (&*self.layout, self.layout.pairs());
        for pair in 0..pairs {
            let (own, inflated) = layout.predictors(pair);
            let (values, masses) = (&plain[pair..], &plain[pair..].get(own.len() * pairs..));
            let predicted = layout.predicted(update.values, pair, &layout.centre);
            for (at, (predictor, link)) in own.iter().zip(&layout.links).enumerate() {
                predictor.shift(link.predictor(values[at * pairs]) - predicted[at], update);
            }
            // A sample may show no inflated value, or nothing else.
            let masses = || masses.unwrap_or_default().iter().step_by(pairs);
            let rest = 1.0 - masses().sum::<f64>();
            for (predictor, mass) in inflated.iter().zip(masses()) {
                let odds = mass.max(1e-3) / rest.max(1e-3);
                predictor.shift(odds.ln() - predictor.intercept(update.values), update);
            }
        }
    }

    /// One Newton step, after which spreads are raised to their floors. Returns its length.
    fn step(&self, statistics: &[f64], update: &mut Update) -> f64 {
        let (Layout { law, regressions, links, width, .. }, (own, sums)) =
            (&*self.layout, self.split(statistics));
        let floor = |(pair, sums): (usize, &Sums)| {
            let found = law.width(self.typical(update.values, pair, sums))?;
            let resolution = found.resolution(self.scales[pair % width].floor);
            // The resolution moves with the centre, and to be raised to it is not a step uphill.
            let most = if sums.weight > NO_WEIGHT { found.variance } else { resolution };
            Some(resolution.min(most).max(update.least(self.spread(pair).first)))
        };
        let floors: Vec<f64> = sums.iter().enumerate().map_while(floor).collect();
        let before = if floors.is_empty() { Vec::new() } else { update.values.to_vec() };
        let length = regressions.update(own, update);
        let is_narrow = |&pair: &usize| {
            let found = law.width(self.typical(update.values, pair, &sums[pair]));
            found.is_some_and(|found| found.variance < floors[pair])
        };
        let narrow: Vec<usize> = (0..floors.len()).filter(is_narrow).collect();
        if !narrow.is_empty() {
            // The other steps counted on a spread going where its floor does not allow.
            let mut free = update.free.to_vec();
            for spread in narrow.iter().map(|&pair| self.spread(pair)) {
                free[spread.first..][..=spread.covariates.len()].fill(false);
            }
            update.values.copy_from_slice(&before);
            regressions.update(own, &mut Update { free: &free, ..update.part(0..before.len()) });
        }
        for pair in narrow {
            let typical = self.typical(update.values, pair, &sums[pair]);
            let raised = law.with_variance(typical, floors[pair]);
            for (at, (own, link)) in self.layout.predictors(pair).0.iter().zip(links).enumerate() {
                own.shift(link.predictor(raised[at]) - link.predictor(typical[at]), update);
            }
        }
        length
    }
}

impl Family for Linked {
    fn blocks(&self) -> Vec<ParameterBlock> {
        self.blocks.clone()
    }

    fn inputs(&self) -> Vec<Input> {
        self.inputs.clone()
    }

    fn density(&self, values: &[f64]) -> Result<Box<dyn Density>> {
        Ok(Box::new(Varying { layout: self.layout.clone(), values: values.to_vec() }))
    }

    fn statistics_len(&self) -> usize {
        self.layout.regressions.statistics_len() + self.layout.pairs() * SUMS
    }

    fn update(&self, statistics: &[f64], update: &mut Update) {
        self.step(statistics, update);
    }

    fn derivatives(&self, values: &[f64], statistics: &[f64], out: &mut Derivatives) {
        self.layout.regressions.derivatives(values, self.split(statistics).0, out);
    }

    fn neutral(&self) -> Vec<f64> {
        let mut values = vec![0.0; self.blocks.iter().map(ParameterBlock::len).sum()];
        for predictor in self.layout.regressions.groups.iter().flatten() {
            values[predictor.first] = predictor.stored.value(0.0);
        }
        let free = vec![true; values.len()];
        let mut update =
            Update { values: &mut values, free: &free, prior: &[], least: &[], ties: &[] };
        self.set_intercepts(&self.plain.neutral(), &mut update);
        values
    }

    fn start(&self, guess: &Guess, update: &mut Update, random: &mut Random) -> Result<()> {
        // The plain family would take every row to have the same number of trials.
        if self.layout.trials.is_none() {
            self.set_intercepts(
                &plain_start((&*self.plain, self.layout.width), guess, random)?,
                update,
            );
        }
        approach(self, guess, update, |statistics, update| self.step(statistics, update))
    }

    fn footprints(&self, values: &[f64], statistics: &[f64]) -> Vec<Footprint> {
        let prints = self.split(statistics).1.iter().enumerate().map_while(|(pair, sums)| {
            let (layout, own) = (&*self.layout, self.layout.predictors(pair).0);
            let width = layout.law.width(self.typical(values, pair, sums))?;
            let resolution = width.resolution(self.scales[pair % layout.width].floor);
            let moves = !own[0].covariates.is_empty() || layout.offset.is_some();
            let slopes = own.iter().map(|predictor| predictor.covariates.len());
            Some(Footprint {
                centre: if moves && !width.centre.is_nan() { 0.0 } else { width.centre },
                variance: width.variance,
                unit: width.unit.unwrap_or(1.0),
                resolution,
                rests: width.variance < 1.01 * resolution,
                rows: sums.weight,
                spent: if layout.regressions.design.ridge.is_some() {
                    0.0
                } else {
                    slopes.sum::<usize>() as f64
                },
                share: if sums.total > NO_WEIGHT { sums.weight / sums.total } else { 1.0 },
                place: self.spread(pair).first..self.spread(pair).first + 1,
            })
        });
        prints.collect()
    }

    fn cost(&self) -> f64 {
        let (layout, terms) = (&*self.layout, self.layout.regressions.design.terms() as f64);
        (layout.width * self.blocks.len()) as f64 * (3.0 + 0.2 * terms)
    }
}
