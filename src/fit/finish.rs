//! Runs the shortlisted starts to the end, and picks the winner.

use super::constraints::Constraints;
use super::drive::{Corpus, Monitor, Remote};
use super::race::{FINALISTS, RIVAL, SAME_OPTIMUM};
use super::run::Run;
use super::search::{Entry, Shortlist};
use super::{Fit, Restart, Stop, Trainer};
use crate::data::Data;
use crate::error::{Result, invalid};
use crate::model::Model;
use crate::runtime::Runtime;

/// The E-steps on all the data after which the optima of a subsample are compared.
const COMPARED_AFTER: usize = 3;

impl Trainer {
    /// All the steps, on data in memory. The survey must be of this data.
    pub fn fit(&self, data: &Data, monitor: Option<&Monitor>, runtime: &Runtime) -> Result<Fit> {
        let excerpt = self
            .windows()
            .filter(|_| self.needs_sample())
            .map(|windows| data.excerpt(&windows))
            .transpose()?;
        let sample = excerpt.as_ref().map(|excerpt| self.sample_in(excerpt)).transpose()?;
        let sample = sample.as_ref().map(|sample| self.source(sample, runtime)).transpose()?;
        let all = self.source(data, runtime)?;
        let shortlist =
            self.shortlist(sample.as_ref().unwrap_or(&all), monitor.is_some(), runtime)?;
        self.finish_on(shortlist, Corpus::Local(&all), monitor, runtime)
    }

    /// Runs the shortlisted starts to the end.
    pub fn finish(&self, shortlist: Shortlist, remote: &Remote, runtime: &Runtime) -> Result<Fit> {
        self.finish_on(shortlist, Corpus::Remote(remote), None, runtime)
    }

    fn finish_on(
        &self,
        shortlist: Shortlist,
        corpus: Corpus,
        monitor: Option<&Monitor>,
        runtime: &Runtime,
    ) -> Result<Fit> {
        let (Shortlist { mut entries, on_subsample }, mut runs) = (shortlist, Vec::new());
        for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.stop.is_none()) {
            let (mut values, mut history) = (entry.values.clone(), entry.history.clone());
            history.pop();
            if on_subsample {
                history.clear();
                Constraints::soften(&self.constraints.free, &self.structure, &mut values, 1e-7);
            }
            runs.push(Run::new(index, self.build(values)?, history, self.options.tolerance()));
        }
        if on_subsample && runs.len() > 1 {
            let mut dropped = Vec::new();
            self.advance(&mut runs, COMPARED_AFTER, corpus, None, runtime)?;
            self.thin(&mut runs, &mut dropped, FINALISTS, RIVAL, corpus, runtime)?;
            for run in dropped {
                match run.index == 0 && self.is_numbered_by_values() {
                    true => runs.push(run),
                    false => entries[run.index].stop = Some(Stop::Screened),
                }
            }
            runs.sort_by_key(|run| run.index);
        }
        self.advance(&mut runs, usize::MAX, corpus, monitor, runtime)?;
        let merits = match monitor {
            Some(_) => {
                runs.iter_mut().map(|run| run.roll_back().unwrap_or(f64::NEG_INFINITY)).collect()
            }
            None if runs.len() == 1 => vec![0.0],
            None => self.merits(&runs, corpus, runtime)?,
        };
        let possible =
            runs.iter().zip(merits).filter(|(run, _)| run.stop != Some(Stop::Impossible));
        // An earlier start wins a near tie, so that rounding does not choose.
        let tie = if self.is_numbered_by_values() && monitor.is_none() {
            SAME_OPTIMUM.max(10.0 * self.options.tolerance())
        } else {
            1e-7
        };
        let Some((winner, _)) =
            possible.reduce(|best, next| if next.1 > best.1 + tie { next } else { best })
        else {
            if let (Corpus::Local(source), Some(run)) = (corpus, runs.first()) {
                run.candidate.check_possible(source.data, runtime)?;
            }
            return Err(invalid!(
                "the data is impossible under the starting values: check their zeros"
            ));
        };
        let (best, sorted) = (winner.index, self.sorts_states());
        for Run { index, current, history, stop, .. } in runs {
            let (values, log_likelihood) = (current.model.values.to_vec(), current.log_likelihood);
            entries[index] = Entry { values, log_likelihood, history, stop };
        }
        let cost = entries.len() as f64 * 1e4;
        let restarts =
            runtime.map(entries, cost, |Entry { values, log_likelihood, history, stop }| {
                let (parameters, stop) = (
                    self.presented(&self.build(values)?, sorted)?,
                    stop.unwrap_or(Stop::MaxIterations),
                );
                Ok(Restart {
                    parameters,
                    log_likelihood,
                    history,
                    stop,
                    on_subsample: on_subsample && stop == Stop::Screened,
                })
            })?;
        let model = Model::new(self.spec.clone(), &restarts[best].parameters)?;
        Ok(Fit { model, restarts, best, free_parameters: self.free_parameters(), sorted })
    }
}
