//! The E-step on compressed data.

use std::f64::consts::LN_2;

use super::Compressed;
use super::cuts::agree;
use super::dictionary::Line;
use super::ngrams::{Ngrams, Tally};
use super::pass::{Messages, inner_product};
use super::shard::{Segment, Shard};
use crate::error::Result;
use crate::model::Model;
use crate::numeric::add_to;
use crate::runtime::Runtime;
use crate::simd::lanes::*;
use crate::simd::row::Row;
use crate::simd::spare::Pooled;

/// A log-likelihood, and the statistics if they were asked for.
pub(crate) type Found = (f64, Vec<f64>);

impl Compressed {
    /// `None` if the model's probabilities are too extreme for this to be exact.
    pub fn expect(
        &self,
        model: &Model,
        statistics: bool,
        runtime: &Runtime,
    ) -> Result<Option<Found>> {
        let expect = match model.states() {
            2 => Self::expect_with::<[f64; 2], 2>,
            3 => Self::expect_with::<[f64; 4], 3>,
            4 => Self::expect_with::<[f64; 4], 4>,
            5 => Self::expect_with::<[f64; 8], 5>,
            6 => Self::expect_with::<[f64; 8], 6>,
            7 => Self::expect_with::<[f64; 8], 7>,
            _ => Self::expect_with::<[f64; 8], 8>,
        };
        expect(self, model, statistics, runtime)
    }

    fn expect_with<R: Row, const K: usize>(
        &self,
        model: &Model,
        statistics: bool,
        runtime: &Runtime,
    ) -> Result<Option<Found>> {
        let ngrams = Ngrams::<R, K>::new(runtime.level(), self, model);
        let at_cuts = ngrams.messages_at_cuts(runtime)?;
        let parts = runtime.map(self.shards.iter().collect(), self.cost, |shard| {
            Ok(ngrams.expect(shard, &at_cuts, statistics))
        })?;
        let total = parts.into_iter().reduce(|total, part| {
            let (mut total, part) = (total?, part?);
            add_to(&mut total.1, &part.1);
            Some((total.0 + part.0, total.1))
        });
        Ok(total.flatten())
    }
}

impl<R: Row, const K: usize> Ngrams<'_, R, K> {
    fn expect(&self, shard: &Shard, at_cuts: &[Messages<R>], statistics: bool) -> Option<Found> {
        let mut held = Pooled::new(2 * shard.longest);
        let (mut tally, mut total) = (statistics.then(|| self.empty_tally()), 0.0);
        dispatch!(self.level, |simd| {
            for segment in &shard.segments {
                let place = (segment, shard.lines(segment), at_cuts);
                total +=
                    segment.weight * self.expect_segment(simd, place, &mut held, tally.as_mut())?;
            }
            Some(())
        })?;
        Some((total, tally.map(|tally| self.statistics(tally)).unwrap_or_default()))
    }

    /// Adds a segment to any tally, and returns its log-likelihood given the earlier rows.
    #[inline(always)]
    fn expect_segment<S: Simd>(
        &self,
        simd: S,
        (segment, lines, at_cuts): (&Segment, &[Line], &[Messages<R>]),
        held: &mut Pooled<R>,
        tally: Option<&mut Tally<R>>,
    ) -> Option<f64> {
        let ends = self.ends(segment, at_cuts);
        let passed = self.pass(simd, lines, ends, held)?;
        // The rows after a cut are the next segment's to score.
        let rest = if segment.cuts[1].is_some() { R::from_values([1.0; K]) } else { ends.backward };
        let opening = inner_product(simd, &ends.forward, &passed.far.backward)?;
        let closing = inner_product(simd, &passed.far.forward, &rest)?;
        agree(simd, segment, &passed.far, at_cuts).then_some(())?;
        if let Some(tally) = tally {
            self.count(simd, (lines, segment.weight), held, &mut tally.gradients)?;
            if segment.cuts[0].is_none() {
                let first = ends.forward.load(simd) * passed.far.backward.load(simd);
                tally.starts =
                    R::of(first.mul_add(segment.weight / opening, tally.starts.load(simd)));
            }
            let last = passed.far.forward.load(simd) * rest.load(simd) * (segment.weight / closing);
            for state in (0..K).filter(|_| segment.cuts[1].is_none()) {
                tally.posteriors.values_mut(state)[usize::from(segment.last)] +=
                    last.as_slice()[state];
            }
        }
        Some(closing.ln() + passed.exponent as f64 * LN_2)
    }
}
