//! Symbols whose log odds against the first are linear in covariates.

use std::sync::Arc;

use super::Categorical;
use crate::data::input::Input;
use crate::data::rows::Rows;
use crate::data::terms::Learned;
use crate::emission::links::{Linking, approach, plain_start, write_scored};
use crate::emission::{Density, Family, Guess, Links, Setting};
use crate::error::{Result, ensure};
use crate::linear::{MAX_COEFFICIENTS, Predictor, Regressions, logit};
use crate::numeric::random::{Random, choose};
use crate::numeric::special::Tails;
use crate::params::{Derivatives, ParameterBlock, Update};
use crate::simd::lanes::*;
use crate::simd::spare::Spare;

pub(in crate::emission) struct Linked {
    plain: Categorical,
    block: ParameterBlock,
    inputs: Vec<Input>,
    /// A group for each state, with a predictor for each symbol but the first.
    regressions: Arc<Regressions>,
}

impl Linked {
    pub fn new(
        (setting, learned): (&Setting, Option<&Learned>),
        symbols: usize,
        links: &Links,
    ) -> Result<Self> {
        ensure!(links.offset.is_none(), "Categorical has no one predictor to add an offset to");
        ensure!(
            symbols <= MAX_COEFFICIENTS,
            "Categorical with covariates allows {MAX_COEFFICIENTS} symbols, but there are {symbols}"
        );
        let plain = Categorical::new(setting, symbols)?;
        let linking = Linking::new(links, &plain.blocks(), setting, learned)?;
        let (places, mut design) =
            (linking.places(&plain.block.name).unwrap_or_default(), linking.design()?);
        let (mut block, terms) = (linking.block(&plain.block, &places, &[1.0])?, design.terms());
        let ridges =
            design.ridge.iter_mut().chain(block.penalty.iter_mut().map(|own| &mut own.ridge));
        ridges.for_each(|ridge| ridge.outcomes = symbols);
        let group = |state: usize| {
            let firsts = (1..symbols).map(|symbol| (state * symbols + symbol) * terms);
            firsts.map(|first| Predictor::new(first, places.clone())).collect()
        };
        let regressions = Regressions::new(design, (0..setting.count()).map(group).collect())?;
        block.exists = (0..block.len()).map(|at| !(at / terms).is_multiple_of(symbols)).collect();
        let inputs = linking.inputs(plain.inputs[0].support);
        Ok(Self { plain, block, inputs, regressions: Arc::new(regressions) })
    }
}

impl Family for Linked {
    fn blocks(&self) -> Vec<ParameterBlock> {
        vec![self.block.clone()]
    }

    fn inputs(&self) -> Vec<Input> {
        self.inputs.clone()
    }

    fn density(&self, values: &[f64]) -> Result<Box<dyn Density>> {
        let (regressions, symbols) = (self.regressions.clone(), self.plain.layout.symbols);
        Ok(Box::new(Odds { regressions, symbols, values: values.to_vec() }))
    }

    fn statistics_len(&self) -> usize {
        self.regressions.statistics_len()
    }

    fn update(&self, statistics: &[f64], update: &mut Update) {
        self.regressions.update(statistics, update);
    }

    fn derivatives(&self, values: &[f64], statistics: &[f64], out: &mut Derivatives) {
        self.regressions.derivatives(values, statistics, out);
    }

    fn neutral(&self) -> Vec<f64> {
        vec![0.0; self.block.len()]
    }

    fn start(&self, guess: &Guess, update: &mut Update, random: &mut Random) -> Result<()> {
        let table = plain_start((&self.plain, 1), guess, random)?;
        for (group, own) in
            self.regressions.groups.iter().zip(table.chunks_exact(self.plain.layout.symbols))
        {
            for (predictor, chance) in group.iter().zip(&own[1..]) {
                update.set(predictor.first, (chance / own[0]).ln());
            }
        }
        approach(self, guess, update, |statistics, update| {
            self.regressions.update(statistics, update)
        })
    }

    fn cost(&self) -> f64 {
        self.plain.layout.symbols as f64 * (2.0 + 0.2 * self.inputs.len() as f64)
    }
}

struct Odds {
    regressions: Arc<Regressions>,
    symbols: usize,
    values: Vec<f64>,
}

impl Odds {
    fn write_logits(&self, state: usize, rows: &Rows, out: &mut [Lanes]) {
        let (first, others) = out.split_at_mut(rows.chunks());
        first.fill(Lanes::ZERO);
        let predictors = &self.regressions.groups[state];
        for (predictor, out) in predictors.iter().zip(others.chunks_exact_mut(rows.chunks())) {
            predictor.write(&self.values, (rows, 1), out);
        }
    }

    /// The chance of each symbol, given the inputs of a row.
    fn chances(&self, state: usize, row: &[f64]) -> Vec<f64> {
        let others =
            self.regressions.groups[state].iter().map(|own| own.at(&self.values, &row[1..]));
        let mut chances: Vec<f64> = [0.0].into_iter().chain(others).collect();
        logit::row_to_chances(&mut chances);
        chances
    }
}

impl Density for Odds {
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        let chunks = rows.chunks();
        let (mut codes, mut logs) = (Spare::new(1, chunks), Spare::new(self.symbols, chunks));
        write_scored(rows, (0, 1), codes.all_mut());
        for (state, out) in out.chunks_exact_mut(chunks).enumerate() {
            self.write_logits(state, rows, logs.all_mut());
            logit::to_logs(rows.level, logs.all_mut(), chunks);
            dispatch!(rows.level, |simd| {
                for (symbol, logs) in logs.all().chunks_exact(chunks).enumerate() {
                    for ((out, log), code) in out.iter_mut().zip(logs).zip(codes.all()) {
                        out.add(masked(code.load(simd).simd_eq(symbol as f64), log.load(simd)));
                    }
                }
            });
        }
    }

    fn accumulate(&self, rows: &Rows, weights: &[Lanes], statistics: &mut [f64]) {
        let (chunks, others) = (rows.chunks(), (1..self.symbols).collect::<Vec<_>>());
        let [mut codes, mut chances, mut counts] =
            [1, self.symbols, self.symbols].map(|columns| Spare::new(columns, chunks));
        write_scored(rows, (0, 1), codes.all_mut());
        self.regressions.accumulate((rows, 1), statistics, &mut |state, factors| {
            self.write_logits(state, rows, chances.all_mut());
            logit::to_chances(rows.level, chances.all_mut(), chunks);
            let weights = &weights[state * chunks..];
            dispatch!(rows.level, |simd| {
                for (symbol, counts) in counts.all_mut().chunks_exact_mut(chunks).enumerate() {
                    for ((count, weight), code) in counts.iter_mut().zip(weights).zip(codes.all()) {
                        let is_own = code.load(simd).simd_eq(symbol as f64);
                        *count = masked(is_own, weight.load(simd)).into();
                    }
                }
            });
            logit::write_factors(rows.level, (chances.all(), counts.all()), &others, factors);
        });
    }

    fn draw(&self, state: usize, row: &mut [f64], random: &mut Random) {
        row[0] = choose(self.chances(state, row).into_iter(), random) as f64;
    }

    fn tails(&self, state: usize, _: usize, x: f64, row: &[f64]) -> Tails {
        let chances = self.chances(state, row);
        let (below, above) = chances.split_at(((x + 1.0) as usize).min(self.symbols));
        (below.iter().sum(), above.iter().sum())
    }

    fn mean(&self, state: usize, _: usize, row: &[f64]) -> f64 {
        let chances = self.chances(state, row).into_iter().enumerate();
        chances.map(|(code, chance)| code as f64 * chance).sum()
    }
}
