//! The simplest pass.

use super::{Outcome, Pass, Sweep, write_rows};
use crate::simd::semiring::Semiring;

/// The forward pass alone. It writes each row's score if there is an output.
pub(crate) struct Score;

impl Pass for Score {
    type Item = f64;
    type Summary = ();
    const BACKWARD: bool = false;
    const IS_SCORE: bool = true;

    fn run<A: Semiring>(&self, sweep: &mut Sweep<A>, out: &mut [&mut [f64]]) -> Outcome<()> {
        let level = sweep.level();
        match out[0].is_empty() {
            true => sweep.total(),
            false => sweep.score_rows(|first, scores| write_rows(level, scores, 1, first, out)),
        }
    }
}
