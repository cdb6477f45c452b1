//! Carries a search on from one window of a series to the next.
//!
//! The best optimum of the last window is a poor start by itself: as rows come and go, its rivals
//! overtake it, and new ones appear. So several distinct optima are followed, and each window tries
//! a few new starts, which over some windows add up to a whole search.

use std::ops::Range;

use super::halving::{Field, SAME_OPTIMUM};
use super::{Entry, Search, Shortlist};
use crate::error::Result;
use crate::fit::Stop;
use crate::fit::constraints::soften;
use crate::fit::init::Initializer;
use crate::params::Parameters;

/// The most ends of the last search that are taken up, and the optima that are followed.
const TAKEN: usize = 24;
const FOLLOWED: usize = 6;

/// How far apart those are in objective, and how far behind the best.
const DISTINCT: Range<f64> = SAME_OPTIMUM..40.0;

/// The new starts in each turn, and the E-steps after which only the best few go on.
const NEW_STARTS: usize = 4;
const TRIAL_STEPS: usize = 6;
const NEW_KEPT: usize = 2;

/// The most E-steps in which a run settles on its optimum.
const SETTLING_STEPS: usize = 60;

impl Search<'_> {
    /// The shortlist from the `earlier` optima, best first, and this `turn`'s new starts. It is
    /// `None` where a search from nothing is called for.
    pub fn carry(self, earlier: &[&Parameters], turn: usize) -> Result<Option<Shortlist>> {
        let Self { problem, sample, runtime } = self;
        if !problem.sorts_states || !problem.needs_starts() || problem.options.starts.is_some() {
            return Ok(None);
        }
        let initializer = Initializer::new(problem, sample.data(), runtime);
        if !initializer.can_vary() || initializer.is_symbolic() || initializer.is_ordered() {
            return Ok(None);
        }
        let mut field = Field { runs: Vec::new(), dropped: Vec::new() };
        for (index, parameters) in earlier.iter().take(TAKEN).enumerate() {
            // The window may have symbols or levels that the last one lacked.
            let Ok(mut values) = problem.structure.values_from(parameters) else { return Ok(None) };
            soften(&problem.map().free, &problem.structure, &mut values, 1e-7);
            field.runs.push(self.launch(index, values)?);
        }
        self.em().advance(&mut field.runs, SETTLING_STEPS, None)?;
        if field.runs.is_empty() || !field.thin(self.em(), FOLLOWED, DISTINCT)?.is_finite() {
            return Ok(None);
        }

        let (first, tried) = (earlier.len(), turn * NEW_STARTS);
        let start = |index: usize| initializer.fresh(tried + index - first);
        let runs = self.launch_all(first..first + NEW_STARTS, start)?;
        let mut new = Field { runs, dropped: Vec::new() };
        self.em().advance(&mut new.runs, TRIAL_STEPS, None)?;
        new.thin(self.em(), NEW_KEPT, DISTINCT)?;
        self.em().advance(&mut new.runs, SETTLING_STEPS, None)?;

        field.runs.append(&mut new.runs);
        field.thin(self.em(), FOLLOWED, DISTINCT)?;
        let stops = std::iter::once(None).chain(std::iter::repeat(Some(Stop::Screened)));
        let entries = field.runs.into_iter().zip(stops).map(|(run, stop)| Entry::of(run, stop));
        Ok(Some(Shortlist { entries: entries.collect(), on_subsample: false }))
    }
}
