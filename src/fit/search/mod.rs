//! The search for the best optimum: which starts are made, and which are left to finish.

mod back_off;
mod carry;
mod clusters;
mod finish;
mod halving;
mod part;
mod plain;
mod prune;
mod rescue;
mod schedule;

pub(super) use finish::finish;
use halving::{Field, RIVAL};
use schedule::start_count;
use serde::{Deserialize, Serialize};

use super::Stop;
use super::em::{Em, Run};
use super::init::Initializer;
use super::problem::Problem;
use crate::error::Result;
use crate::estep::LocalEStep;
use crate::model::Model;
use crate::runtime::Runtime;

/// Screening needs only to rank the runs, so it stops them sooner.
const SCREENING_TOLERANCE: f64 = 0.01;

/// The most optima of a subsample that are compared on all the data, and the least difference
/// between two of them.
const CONTENDERS: usize = 6;
const UNRESOLVED: f64 = 0.5;

/// Rough nanoseconds to make one start.
const START_COST: f64 = 3e4;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entry {
    values: Vec<f64>,
    log_likelihood: f64,
    history: Vec<f64>,
    /// `None` if it is to be finished.
    stop: Option<Stop>,
}

impl Entry {
    fn of(Run { current, history, .. }: Run, stop: Option<Stop>) -> Self {
        let (values, log_likelihood) = (
            current.model.flat(),
            if current.model.posterior.is_some() {
                current.objective
            } else {
                current.log_likelihood
            },
        );
        Self { values, log_likelihood, history, stop }
    }
}

/// Every start after screening, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shortlist {
    entries: Vec<Entry>,
    on_subsample: bool,
}

/// A search on the `sample`, which is all of the data unless that is large.
#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    pub problem: &'a Problem,
    pub sample: &'a dyn LocalEStep,
    pub runtime: &'a Runtime<'a>,
}

impl<'a> Search<'a> {
    fn em(self) -> Em<'a> {
        Em { problem: self.problem, e_step: self.sample, runtime: self.runtime }
    }

    /// A `monitored` fit is ranked by its monitor, so none of its starts is screened.
    pub fn shortlist(self, monitored: bool) -> Result<Shortlist> {
        let mut shortlist = self.screen(monitored)?;
        if self.problem.may_need_rescue() {
            self.rescue(&mut shortlist.entries)?;
        }
        Ok(shortlist)
    }

    fn screen(self, monitored: bool) -> Result<Shortlist> {
        let Self { problem, sample, runtime } = self;
        if problem.needs_partitions() {
            let screens = problem.options.starts.is_none() && !monitored;
            return self.listed(self.partitioned(screens)?, screens);
        }
        let initializer =
            problem.needs_starts().then(|| Initializer::new(problem, sample.data(), runtime));
        let plain = self.plain_starts()?;
        let start = |index: usize| match (plain.get(index), &initializer) {
            (Some(values), _) => Ok(values.clone()),
            (None, Some(initializer)) => initializer.fresh(index),
            (None, None) => Ok(problem.base.clone()),
        };
        let mut field = Field { runs: vec![self.launch(0, start(0)?)?], dropped: Vec::new() };
        let count = match (problem.options.starts, &initializer) {
            (_, None) => 1,
            (Some(starts), _) => starts,
            _ if !plain.is_empty() => plain.len(),
            (_, Some(initializer)) => {
                start_count(self, initializer, &field.runs[0].candidate, monitored)
            }
        };
        field.runs.extend(self.launch_all(1..count, start)?);
        let screens = problem.options.starts.is_none() && count > 1 && !monitored;
        let initializer = initializer.as_ref().filter(|_| screens);
        if let Some(initializer) = initializer {
            self.contest(&mut field, initializer)?;
        }
        if !monitored {
            self.settle_states(&mut field.runs, initializer)?;
        }
        self.listed(field, screens)
    }

    /// The shortlist of a field, which may have been `screened`.
    fn listed(self, mut field: Field, screened: bool) -> Result<Shortlist> {
        let Self { problem, sample, .. } = self;
        let on_subsample = screened && sample.data().rows() < problem.survey.rows();
        if on_subsample {
            // Another subsample would rank optima differently, by about the root of its rows.
            let margins = UNRESOLVED..(sample.data().rows() as f64).sqrt();
            field
                .runs
                .extend(field.dropped.extract_if(.., |run| run.stop != Some(Stop::Impossible)));
            field.thin(self.em(), 2 * CONTENDERS, margins.clone())?;
            self.em().advance(&mut field.runs, 100, None)?;
            field.thin(self.em(), CONTENDERS, margins)?;
        }
        field.keep_first_if(problem.is_numbered_by_values());
        let ended = field.dropped.into_iter().map(|run| {
            (Some(run.stop.filter(|&stop| stop == Stop::Impossible).unwrap_or(Stop::Screened)), run)
        });
        let mut all: Vec<_> = field.runs.into_iter().map(|run| (None, run)).chain(ended).collect();
        all.sort_by_key(|(_, run)| run.index);
        let entries = all.into_iter().map(|(stop, run)| Entry::of(run, stop)).collect();
        Ok(Shortlist { entries, on_subsample })
    }

    /// Up to `count` distinct optima that a search on the sample alone ends at, best first.
    fn optima(self, count: usize) -> Result<Vec<Model>> {
        let entries =
            self.shortlist(false)?.entries.into_iter().filter(|entry| entry.stop.is_none());
        let runs = entries.enumerate().map(|(index, entry)| self.launch(index, entry.values));
        let mut field = Field { runs: runs.collect::<Result<_>>()?, dropped: Vec::new() };
        self.em().advance(&mut field.runs, 50, None)?;
        field.thin(self.em(), count, RIVAL)?;
        Ok(field.runs.into_iter().map(|run| run.current.model).collect())
    }

    /// A run for screening.
    fn launch(self, index: usize, values: Vec<f64>) -> Result<Run> {
        let tolerance = self.problem.options.tolerance().max(SCREENING_TOLERANCE);
        Ok(Run::new(index, self.problem.start_from(values)?, Vec::new(), tolerance).among_many())
    }

    /// A run from the values that `start` gives for each index.
    fn launch_all(
        self,
        indices: std::ops::Range<usize>,
        start: impl Fn(usize) -> Result<Vec<f64>> + Sync,
    ) -> Result<Vec<Run>> {
        // The caller's code runs only on its own thread.
        let cost = START_COST * indices.len() as f64 * f64::from(self.runtime.outside().is_none());
        self.runtime.map(indices.collect(), cost, |index| self.launch(index, start(index)?))
    }
}
