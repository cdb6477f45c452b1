//! A density that depends on fewer of the earlier states than the chain remembers.

use crate::data::rows::Rows;
use crate::emission::{Density, Points, TailSums};
use crate::numeric::add_to;
use crate::numeric::random::Random;
use crate::numeric::special::Tails;
use crate::simd::lanes::Lanes;
use crate::simd::spare::Pooled;

/// Each of its own states serves a run of the chain's.
pub(super) struct Repeated {
    own: Box<dyn Density>,
    run: usize,
}

impl Repeated {
    pub fn boxed(own: Box<dyn Density>, run: usize) -> Box<dyn Density> {
        if run == 1 { own } else { Box::new(Self { own, run }) }
    }
}

fn add_column(total: &mut [Lanes], part: &[Lanes]) {
    add_to(bytemuck::cast_slice_mut(total), bytemuck::cast_slice(part));
}

impl Density for Repeated {
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        let (mut logs, chunks) = (Pooled::new(out.len() / self.run), rows.chunks());
        self.own.write_log(rows, &mut logs);
        for (state, out) in out.chunks_exact_mut(chunks).enumerate() {
            add_column(out, &logs[state / self.run * chunks..]);
        }
    }

    fn bridges_gaps(&self) -> bool {
        self.own.bridges_gaps()
    }

    fn accumulate(&self, rows: &Rows, weights: &[Lanes], statistics: &mut [f64]) {
        let mut sums = Pooled::filled(Lanes::ZERO, weights.len() / self.run);
        for (state, weights) in weights.chunks_exact(rows.chunks()).enumerate() {
            add_column(&mut sums[state / self.run * rows.chunks()..], weights);
        }
        self.own.accumulate(rows, &sums, statistics);
    }

    fn draw(&self, state: usize, row: &mut [f64], random: &mut Random) {
        self.own.draw(state / self.run, row, random);
    }

    fn tails(&self, state: usize, column: usize, x: f64, row: &[f64]) -> Tails {
        self.own.tails(state / self.run, column, x, row)
    }

    fn has_fixed_tails(&self) -> bool {
        self.own.has_fixed_tails()
    }

    fn add_tails(&self, state: usize, points: &Points, sums: &mut TailSums) {
        self.own.add_tails(state / self.run, points, sums);
    }

    fn mean(&self, state: usize, column: usize, row: &[f64]) -> f64 {
        self.own.mean(state / self.run, column, row)
    }

    fn resultant(&self, state: usize, column: usize, row: &[f64]) -> (f64, f64) {
        self.own.resultant(state / self.run, column, row)
    }
}
