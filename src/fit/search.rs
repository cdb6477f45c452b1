//! The search for the best optimum: which starts are made, and which are left to finish.

use serde::{Deserialize, Serialize};

use super::drive::Corpus;
use super::race::RIVAL;
use super::run::Run;
use super::schedule::{MOST_STARTS, RACED_VALUES, symbol_starts};
use super::starts::Starter;
use super::{Stop, Trainer};
use crate::data::Excerpt;
use crate::error::Result;
use crate::inference::expectation::Source;
use crate::model::Model;
use crate::runtime::Runtime;

/// Screening needs only to rank the runs, so it stops them sooner.
pub(super) const SCREENING_TOLERANCE: f64 = 0.01;

/// The most optima of a subsample that are compared on all the data, and the least difference
/// between two of them.
const CONTENDERS: usize = 6;
const UNRESOLVED: f64 = 0.5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub values: Vec<f64>,
    pub log_likelihood: f64,
    pub history: Vec<f64>,
    /// `None` if it is to be finished.
    pub stop: Option<Stop>,
}

/// Every start after screening, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shortlist {
    pub(super) entries: Vec<Entry>,
    pub(super) on_subsample: bool,
}

impl Trainer {
    /// Makes the starts from the rows of [`Self::windows`], and screens them there.
    pub fn screen(&self, excerpt: &Excerpt, runtime: &Runtime) -> Result<Shortlist> {
        let sample = &self.sample_in(excerpt)?;
        self.structure.inputs.check_width(sample)?;
        self.shortlist(&self.source(sample, runtime)?, false, runtime)
    }

    /// Fewer starts where each costs more, so that the search stays a small multiple of one fit.
    fn start_count(
        &self,
        model: &Model,
        sample: &Source,
        monitored: bool,
        is_symbolic: bool,
    ) -> usize {
        let is_mixture = self.structure.slots.iter().any(|slot| slot.name.ends_with("weights"));
        let fully_labelled = self
            .options
            .labels
            .is_some_and(|column| self.survey.counts()[column] == self.survey.rows())
            && !self.options.label_weights;
        let one_optimum = (self.spec.states == 1 || fully_labelled) && !is_mixture;
        let affordable = match (self.options.starts, sample.cost(model) / 2.0) {
            _ if !self.needs_starts() => 1,
            (Some(starts), _) => return starts,
            _ if one_optimum => 1,
            (_, 1e7..) => 4,
            (_, 1e6..) => 8,
            _ if monitored => 8,
            _ if is_symbolic => symbol_starts(model, sample),
            (_, 2.5e4..) => 16,
            _ => MOST_STARTS,
        };
        affordable.min((RACED_VALUES / self.base.len()).max(2))
    }

    /// The distinct optima that a search on `sample` alone ends at, best first.
    pub(super) fn optima(
        &self,
        sample: &Source,
        count: usize,
        runtime: &Runtime,
    ) -> Result<Vec<Model>> {
        let entries = self
            .shortlist(sample, false, runtime)?
            .entries
            .into_iter()
            .filter(|entry| entry.stop.is_none());
        let runs = entries.enumerate().map(|(index, entry)| {
            Ok(Run::new(index, self.build(entry.values)?, Vec::new(), SCREENING_TOLERANCE))
        });
        let mut runs = runs.collect::<Result<Vec<_>>>()?;
        self.advance(&mut runs, 50, Corpus::Local(sample), None, runtime)?;
        self.thin(&mut runs, &mut Vec::new(), count, RIVAL, Corpus::Local(sample), runtime)?;
        Ok(runs.into_iter().map(|run| run.current.model).collect())
    }

    /// A run for screening.
    pub(super) fn launch(&self, index: usize, mut values: Vec<f64>) -> Result<Run> {
        self.constraints.clip(&self.structure, &[], &mut values);
        let tolerance = self.options.tolerance().max(SCREENING_TOLERANCE);
        Ok(Run::new(index, self.build(values)?, Vec::new(), tolerance).among_many())
    }

    pub(super) fn shortlist(
        &self,
        sample: &Source,
        monitored: bool,
        runtime: &Runtime,
    ) -> Result<Shortlist> {
        let mut shortlist = self.search(sample, monitored, runtime)?;
        if self.may_need_rescue() {
            self.rescue(&mut shortlist.entries, sample, runtime)?;
        }
        Ok(shortlist)
    }

    fn search(&self, sample: &Source, monitored: bool, runtime: &Runtime) -> Result<Shortlist> {
        let starter = self.needs_starts().then(|| {
            let setup = (&*self.structure, &self.constraints, &self.scales[..]);
            Starter::new(
                setup,
                (&self.base, &self.open),
                &self.options,
                sample.data,
                runtime.level(),
            )
        });
        let outlines = self.outlines(sample, runtime)?;
        let start = |index: usize| match (outlines.get(index), &starter) {
            (Some(outline), _) => Ok(outline.clone()),
            (None, Some(starter)) => starter.fresh(self.options.seed, index),
            (None, None) => Ok(self.base.clone()),
        };
        let mut runs = vec![self.launch(0, start(0)?)?];
        let count = match self.options.starts {
            None if !outlines.is_empty() => outlines.len(),
            _ => self.start_count(
                &runs[0].candidate,
                sample,
                monitored,
                starter.as_ref().is_some_and(Starter::is_symbolic),
            ),
        };
        runs.extend(self.launch_all(1..count, runtime, start)?);
        let screens = self.options.starts.is_none() && count > 1 && !monitored;
        let on_subsample = screens && sample.data.rows() < self.survey.rows();
        let (mut dropped, local) = (Vec::new(), Corpus::Local(sample));
        if screens {
            dropped = self.contest(&mut runs, starter.as_ref(), sample, runtime)?;
            if on_subsample {
                // Another subsample would rank optima differently, by about the root of its rows.
                let margins = UNRESOLVED..(sample.data.rows() as f64).sqrt();
                runs.extend(dropped.extract_if(.., |run| run.stop != Some(Stop::Impossible)));
                self.thin(
                    &mut runs,
                    &mut dropped,
                    2 * CONTENDERS,
                    margins.clone(),
                    local,
                    runtime,
                )?;
                self.advance(&mut runs, 100, local, None, runtime)?;
                self.thin(&mut runs, &mut dropped, CONTENDERS, margins, local, runtime)?;
            }
        }
        // The first start is the plainest reading of given values, which number the states.
        if let Some(first) =
            dropped.iter().position(|run| run.index == 0).filter(|_| self.is_numbered_by_values())
        {
            runs.push(dropped.swap_remove(first));
        }
        let ended = dropped.into_iter().map(|run| {
            (Some(run.stop.filter(|&stop| stop == Stop::Impossible).unwrap_or(Stop::Screened)), run)
        });
        let mut all: Vec<_> = runs.into_iter().map(|run| (None, run)).chain(ended).collect();
        all.sort_by_key(|(_, run)| run.index);
        let entries = all.into_iter().map(|(stop, Run { current, history, .. })| Entry {
            values: current.model.values.to_vec(),
            log_likelihood: current.log_likelihood,
            history,
            stop,
        });
        Ok(Shortlist { entries: entries.collect(), on_subsample })
    }
}
