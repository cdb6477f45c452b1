//! A first state, or a cluster of states, whose log odds are linear in covariates.
//!
//! The chain starts in each of these outcomes alike, and this multiplies each first row's densities
//! by their number times the outcome's chance. So it is a part like any emission, and works with
//! every chain.

use std::iter::repeat_n;
use std::sync::Arc;

use super::links::Linking;
use super::{Density, Family, Guess, Links, Setting};
use crate::data::input::Input;
use crate::data::rows::Rows;
use crate::data::support::Support;
use crate::data::terms::Learned;
use crate::error::{Result, ensure};
use crate::linear::{Predictor, Regressions, logit};
use crate::numeric::random::Random;
use crate::numeric::special::Tails;
use crate::params::{Derivatives, Domain, ParameterBlock, Role, Update};
use crate::simd::lanes::*;
use crate::simd::spare::Pooled;

/// What the family and its densities share.
struct Layout {
    /// The outcome that each state belongs to.
    outcomes: Vec<usize>,
    /// The outcomes other than the reference, and one group with a predictor for each.
    others: Vec<usize>,
    regressions: Regressions,
}

/// Its inputs are the covariates, and then a mark on first rows.
pub(super) struct Start {
    layout: Arc<Layout>,
    block: ParameterBlock,
    inputs: Vec<Input>,
}

impl Start {
    pub fn new(
        (setting, learned): (&Setting, Option<&Learned>),
        links: &Links,
        reference: usize,
        clusters: &[usize],
    ) -> Result<Self> {
        let is_by_state = clusters.is_empty();
        let sizes = if is_by_state { &vec![1; setting.states] } else { clusters };
        let count = sizes.len();
        let plain =
            ParameterBlock::new("startprob", vec![count], Domain::Simplex, is_by_state.into());
        let plain = [plain.with_role(Role::Start)];
        let linking = Linking::new(links, &plain, setting, learned)?;
        ensure!(!(is_by_state && linking.covariates.is_empty()), "LogisticStart needs a covariate");
        ensure!(reference < count, "the start's reference is not one of its {count} outcomes");
        let (places, mut design) =
            (linking.places("startprob").unwrap_or_default(), linking.design()?);
        let (mut block, terms) = (linking.block(&plain[0], &places, &[1.0])?, design.terms());
        let penalty = block.penalty.iter_mut().map(|own| &mut own.ridge);
        design.ridge.iter_mut().chain(penalty).for_each(|ridge| ridge.outcomes = count);
        block.exists = (0..block.len()).map(|at| at / terms != reference).collect();

        let others: Vec<usize> = (0..count).filter(|&other| other != reference).collect();
        let group = others.iter().map(|other| Predictor::new(other * terms, places.clone()));
        let regressions = Regressions::new(design, vec![group.collect()])?;
        let covariates = linking.covariates.iter().map(|&at| Input::new(at, Support::INITIAL));
        // A mark reads nothing from its column.
        let mark = Input::new(*linking.covariates.last().unwrap_or(&0), Support::FIRST_ROW);
        let outcomes = (0..count).flat_map(|at| repeat_n(at, sizes[at])).collect();
        let layout = Arc::new(Layout { outcomes, others, regressions });
        Ok(Self { layout, block, inputs: covariates.chain([mark]).collect() })
    }
}

impl Family for Start {
    fn blocks(&self) -> Vec<ParameterBlock> {
        vec![self.block.clone()]
    }

    fn inputs(&self) -> Vec<Input> {
        self.inputs.clone()
    }

    fn density(&self, values: &[f64]) -> Result<Box<dyn Density>> {
        Ok(Box::new(Odds { layout: self.layout.clone(), values: values.to_vec() }))
    }

    fn statistics_len(&self) -> usize {
        self.layout.regressions.statistics_len()
    }

    fn update(&self, statistics: &[f64], update: &mut Update) {
        self.layout.regressions.update(statistics, update);
    }

    fn derivatives(&self, values: &[f64], statistics: &[f64], out: &mut Derivatives) {
        self.layout.regressions.derivatives(values, statistics, out);
    }

    fn neutral(&self) -> Vec<f64> {
        vec![0.0; self.block.len()]
    }

    /// Like a plain start, it favours no state until the emissions say which is which.
    fn start(&self, _: &Guess, _: &mut Update, _: &mut Random) -> Result<()> {
        Ok(())
    }

    fn cost(&self) -> f64 {
        0.5
    }
}

struct Odds {
    layout: Arc<Layout>,
    values: Vec<f64>,
}

impl Odds {
    /// The marks and each outcome's log odds, unless no sequence begins in these rows.
    fn logits<'a>(&self, rows: &Rows<'a>) -> Option<(&'a [Lanes], Pooled<Lanes>)> {
        let (Layout { others, regressions, .. }, chunks) = (&*self.layout, rows.chunks());
        rows.values(rows.width() - 1).contains(&1.0).then(|| {
            let mut logits = Pooled::filled(Lanes::ZERO, (1 + others.len()) * chunks);
            for (other, predictor) in others.iter().zip(&regressions.groups[0]) {
                predictor.write(&self.values, (rows, 0), &mut logits[other * chunks..][..chunks]);
            }
            (rows.column(rows.width() - 1), logits)
        })
    }
}

impl Density for Odds {
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        let Some((marks, mut logs)) = self.logits(rows) else { return };
        logit::to_logs(rows.level, &mut logs, rows.chunks());
        let even = (1.0 + self.layout.others.len() as f64).ln();
        let chunks = rows.chunks();
        dispatch!(rows.level, |simd| for (out, outcome) in
            out.chunks_exact_mut(chunks).zip(&self.layout.outcomes)
        {
            for ((out, log), mark) in out.iter_mut().zip(&logs[outcome * chunks..]).zip(marks) {
                out.add(masked(mark.load(simd).simd_eq(1.0), log.load(simd) + even));
            }
        });
    }

    fn accumulate(&self, rows: &Rows, weights: &[Lanes], statistics: &mut [f64]) {
        let Some((marks, mut chances)) = self.logits(rows) else { return };
        logit::to_chances(rows.level, &mut chances, rows.chunks());
        let (chunks, mut counts) = (rows.chunks(), Pooled::filled(Lanes::ZERO, chances.len()));
        dispatch!(rows.level, |simd| for (weights, outcome) in
            weights.chunks_exact(chunks).zip(&self.layout.outcomes)
        {
            let counts = counts[outcome * chunks..].iter_mut();
            for ((count, weight), mark) in counts.zip(weights).zip(marks) {
                count.add(masked(mark.load(simd).simd_eq(1.0), weight.load(simd)));
            }
        });
        self.layout.regressions.accumulate((rows, 0), statistics, &mut |_, factors| {
            logit::write_factors(rows.level, (&chances, &counts), &self.layout.others, factors);
        });
    }

    fn draw(&self, _: usize, _: &mut [f64], _: &mut Random) {}

    fn tails(&self, _: usize, _: usize, _: f64, _: &[f64]) -> Tails {
        (f64::NAN, f64::NAN)
    }

    fn mean(&self, _: usize, _: usize, _: &[f64]) -> f64 {
        f64::NAN
    }
}
