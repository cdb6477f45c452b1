//! Which parameters of a family depend on covariates, and how their coefficients are laid out.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Family, Guess, Setting};
use crate::data::input::Input;
use crate::data::rows::{Loaded, Rows};
use crate::data::support::Support;
use crate::data::terms::{Learned, Terms};
use crate::error::{Result, ensure};
use crate::limits::MAX_FEATURES;
use crate::linear::{Design, Link, Slopes};
use crate::numeric::random::Random;
use crate::params::{Domain, ParameterBlock, Penalty, Prior, Update};
use crate::simd::lanes::*;

/// The most Newton steps toward the values that suit a guess, and the length that ends them sooner.
const STARTING_STEPS: (usize, f64) = (5, 0.2);

/// What an [`Emission::Linked`](super::Emission::Linked) depends on, as columns of the data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Links {
    /// The covariates of some parameters, by name.
    pub covariates: BTreeMap<String, Vec<usize>>,
    /// It is added to the predictor of the first parameter.
    pub offset: Option<usize>,
    /// For a binomial law, each row's own number of trials.
    pub trials: Option<usize>,
    /// Any ridge, and which covariates are categories.
    pub slopes: Slopes,
}

impl Links {
    /// The terms of all the parameters, each once, for a part with these `emitted` columns.
    pub(crate) fn terms(&self, emitted: &[usize]) -> Terms {
        let mut covariates = Vec::new();
        for &column in self.covariates.values().flatten().take(MAX_FEATURES + 1) {
            covariates.extend((!covariates.contains(&column)).then_some(column));
        }
        let (emitted, initial) = (emitted.to_vec(), emitted.is_empty());
        Terms { emitted, covariates, intercept: true, initial, ..Terms::default() }
    }
}

/// [`Links`] that have been checked, for building a family.
pub(super) struct Linking<'a> {
    pub links: &'a Links,
    pub setting: &'a Setting<'a>,
    learned: Option<&'a Learned>,
    /// The column of each covariate of the design.
    pub covariates: Vec<usize>,
}

impl<'a> Linking<'a> {
    /// `plain` has the parameters of the family without covariates.
    pub fn new(
        links: &'a Links,
        plain: &[ParameterBlock],
        setting: &'a Setting<'a>,
        learned: Option<&'a Learned>,
    ) -> Result<Self> {
        let names: Vec<&String> = plain.iter().map(|block| &block.name).collect();
        let listed: usize = links.covariates.values().map(Vec::len).sum();
        ensure!(listed <= MAX_FEATURES, "a family may have {MAX_FEATURES} covariates in all");
        for (name, own) in &links.covariates {
            ensure!(names.contains(&name), "covariates names {name:?}: expected one of {names:?}");
            ensure!(
                own.iter().enumerate().all(|(at, column)| !own[..at].contains(column)),
                "a covariate of {name} is listed twice, so its effect cannot be estimated: drop one"
            );
        }
        let terms = links.terms(setting.columns);
        learned.map(|learned| learned.check(&terms)).transpose()?;
        Ok(Self { links, setting, learned, covariates: terms.covariates })
    }

    pub fn design(&self) -> Result<Design> {
        let basis = self.learned.and_then(|learned| learned.basis.as_ref());
        Design::new(&self.covariates, &self.links.slopes, self.setting.scales, basis)
    }

    /// The emitted columns, the covariates, and then any offset and trials.
    pub fn inputs(&self, support: Support) -> Vec<Input> {
        let real = self.covariates.iter().chain(&self.links.offset);
        let real = real.map(|&column| Input::new(column, Support::REAL));
        let trials = self.links.trials.map(|column| Input::new(column, Support::COUNT));
        self.setting.inputs(support).into_iter().chain(real).chain(trials).collect()
    }

    /// The places in the design of a parameter's covariates, if it is linked.
    pub fn places(&self, name: &str) -> Option<Arc<[usize]>> {
        let place = |column| self.covariates.iter().position(|other| other == column);
        Some(self.links.covariates.get(name)?.iter().filter_map(place).collect())
    }

    /// A typical change in the covariate at a place, if a fit has found one.
    pub fn step(&self, place: usize) -> Option<f64> {
        self.learned?.steps.get(place).copied().filter(|step| *step > 0.0)
    }

    /// The coefficients of a `plain` parameter on the covariates at some `places`. `units` are those
    /// of the predictors of its values, repeated to fill them.
    pub fn block(
        &self,
        plain: &ParameterBlock,
        places: &[usize],
        units: &[f64],
    ) -> Result<ParameterBlock> {
        let (terms, name) = (1 + places.len(), format!("{}_coef", plain.name));
        let columns: Vec<usize> = places.iter().map(|&place| self.covariates[place]).collect();
        let ridge = self.links.slopes.ridge_on((&columns, true), self.setting.scales)?;
        let is_aliased = |&term: &usize| {
            self.learned.is_some_and(|learned| learned.aliased.contains(&places[term - 1]))
        };
        let shape = [&plain.shape[..], &[terms]].concat();
        let standard = match Link::of(plain.domain) {
            Link::Identity => None,
            link => Some(self.design()?.standard(places.iter().copied(), link == Link::Logit)),
        };
        Ok(ParameterBlock {
            standard,
            column_strides: plain.column_strides.iter().map(|stride| stride * terms).collect(),
            covariates: columns,
            aliased: (1..terms).filter(is_aliased).collect(),
            penalty: ridge.map(|ridge| Penalty { ridge, units: units.to_vec() }),
            ..ParameterBlock::new(&name, shape, Domain::Real, plain.state_axes)
                .with_role(plain.role)
        })
    }
}

/// Moves a linked family's values toward those that suit a guess. `step` is its M-step, and returns
/// the length of that.
pub(super) fn approach(
    family: &dyn Family,
    guess: &Guess,
    update: &mut Update,
    step: impl Fn(&[f64], &mut Update) -> f64,
) -> Result<()> {
    for _ in 0..STARTING_STEPS.0 {
        let mut statistics = vec![0.0; family.statistics_len()];
        let density = family.density(update.values)?;
        density.accumulate(&guess.rows, guess.weights, &mut statistics);
        if step(&statistics, update) < STARTING_STEPS.1 {
            break;
        }
    }
    Ok(())
}

/// Makes `out` a column's values, with NaN in the rows that lack one of the inputs from `first` on.
/// Nothing is known of how those are distributed, so such a row's value is not scored.
pub(super) fn write_scored(rows: &Rows, (column, first): (usize, usize), out: &mut [Lanes]) {
    out.copy_from_slice(rows.column(column));
    dispatch!(rows.level, |simd| {
        for input in (first..rows.width()).filter(|&input| rows.has_gaps(input)) {
            for (out, known) in out.iter_mut().zip(rows.column(input)) {
                *out = present(known.load(simd)).select(out.load(simd), known.load(simd)).into();
            }
        }
    });
}

/// Moves the values that the plain family has for a guess, which ignore the covariates, into a
/// vector of its own. `width` is the number of emitted columns.
pub(super) fn plain_start(
    (plain, width): (&dyn Family, usize),
    guess: &Guess,
    random: &mut Random,
) -> Result<Vec<f64>> {
    let len = guess.rows.chunks() * LANES;
    let emitted = Loaded::from_fn(width, len, |column, row| guess.rows.values(column)[row]);
    let mut values = plain.neutral();
    let (free, prior) = (vec![true; values.len()], vec![Prior::default(); values.len()]);
    let mut update =
        Update { values: &mut values, free: &free, prior: &prior, least: &[], ties: &[] };
    let rows = emitted.rows(guess.rows.level, 0..width);
    plain.start(&Guess { rows, ..*guess }, &mut update, random)?;
    Ok(values)
}
