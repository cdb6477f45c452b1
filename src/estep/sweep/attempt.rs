//! Runs one group in the quickest semiring that can be trusted with it.

use super::boundaries::{self, Boundary};
use super::group::Halt;
use super::plan::Group;
use super::{Finished, Job, Outcome, Pass, Sweep};
use crate::simd::lanes::Lanes;
use crate::simd::semiring::{Extended, MaxPlus, Scaled, Semiring};

impl Job<'_> {
    pub(super) fn run_group<P: Pass>(
        &self,
        pass: &P,
        group: Group,
        out: &mut [&mut [P::Item]],
    ) -> Outcome<Finished<P::Summary>> {
        struct Whole<'a, 'b, P: Pass>(&'a P, &'a mut [&'b mut [P::Item]]);
        impl<P: Pass> Attempt for Whole<'_, '_, P> {
            type Output = (P::Summary, Vec<Boundary>, Lanes);
            const BEST_PATH: bool = P::BEST_PATH;
            fn attempt<A: Semiring>(&mut self, mut sweep: Sweep<A>) -> Outcome<Self::Output> {
                #[cfg(test)]
                super::events::record_sweep(&sweep);
                let summary = self.0.run(&mut sweep, self.1)?;
                Ok((summary, std::mem::take(&mut sweep.boundaries), sweep.score))
            }
        }
        let (summary, boundaries, score) = self.in_safe_semiring(&group, Whole(pass, out))?;
        Ok(Finished { group, boundaries, score, summary })
    }

    /// The overlap after which a segment has forgotten its start, if that is within `limit` rows.
    pub(super) fn forgetting_time<P: Pass>(&self, limit: usize) -> Outcome<Option<usize>> {
        struct Probe<P>(usize, std::marker::PhantomData<P>);
        impl<P: Pass> Attempt for Probe<P> {
            type Output = Option<usize>;
            const BEST_PATH: bool = P::BEST_PATH;
            fn attempt<A: Semiring>(&mut self, mut sweep: Sweep<A>) -> Outcome<Self::Output> {
                boundaries::probe(&mut sweep, self.0)
            }
        }
        self.in_safe_semiring(
            &boundaries::probe_group(self.data, limit),
            Probe::<P>(limit, std::marker::PhantomData),
        )
    }

    /// Tries scaled arithmetic, and starts again in the extended range if a path might have been
    /// lost.
    fn in_safe_semiring<T: Attempt>(&self, group: &Group, mut work: T) -> Outcome<T::Output> {
        if const { T::BEST_PATH } {
            work.attempt(Sweep::<MaxPlus>::new(*self, group))
        } else {
            match work.attempt(Sweep::<Scaled>::new(*self, group)) {
                Err(Halt::Underflow) if !self.by_sojourn => {
                    work.attempt(Sweep::<Extended>::new(*self, group))
                }
                outcome => outcome,
            }
        }
    }
}

/// Work on one group that can be done in any semiring.
trait Attempt {
    type Output;
    const BEST_PATH: bool;
    fn attempt<A: Semiring>(&mut self, sweep: Sweep<A>) -> Outcome<Self::Output>;
}
