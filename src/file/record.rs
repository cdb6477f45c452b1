//! The record of a fit.

use serde::{Deserialize, Serialize};

use super::arrays;
use crate::error::{Result, ensure};
use crate::{Fit, Memory, Model, Parameters, Stop};

/// How the fit that made a model went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FitRecord {
    /// The log-likelihood of the training data, without any labels.
    pub log_likelihood: f64,
    /// The [`Fit::strengths`] of a variational fit, with the states numbered as in the starts.
    #[serde(default, with = "arrays", skip_serializing_if = "Parameters::is_empty")]
    pub strengths: Parameters,
    /// The number of parameters that were free to move.
    pub free_parameters: usize,
    /// The mean of each of the model's columns in training, and then of any labels.
    pub column_means: Vec<f64>,
    /// Every start, in the order that they were made.
    pub starts: Vec<Start>,
    /// The index of the start that gave the model.
    pub best: usize,
    /// What [`Model::learn`] needs to go on from here.
    #[serde(default)]
    pub memory: Option<Memory>,
}

/// How one start went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    /// Where it ended, with the states numbered as before any [`States::order`](super::States).
    #[serde(with = "arrays")]
    pub parameters: Parameters,
    /// The log-likelihood there, jointly with any labels.
    pub log_likelihood: f64,
    /// The objective at the start and after each update.
    pub history: Vec<f64>,
    /// Why it ended.
    pub stop: Stop,
    /// Whether its figures are from the subsample that large data is screened on.
    pub on_subsample: bool,
}

impl FitRecord {
    /// The record of a fit to data with these [`Survey::means`](crate::Survey::means). If the fit
    /// had labels, replace its `log_likelihood`, which is joint with them.
    pub fn new(fit: Fit, column_means: Vec<f64>) -> Self {
        let log_likelihood = fit.winner().log_likelihood;
        let starts = fit.restarts.into_iter().map(|restart| Start {
            parameters: restart.parameters,
            log_likelihood: restart.log_likelihood,
            history: restart.history,
            stop: restart.stop,
            on_subsample: restart.on_subsample,
        });
        let (starts, free_parameters) = (starts.collect(), fit.free_parameters);
        Self {
            log_likelihood,
            free_parameters,
            column_means,
            starts,
            best: fit.best,
            strengths: fit.strengths,
            memory: fit.memory,
        }
    }

    /// Where each start ended, best first, for [`Trainer::refit`](crate::Trainer::refit).
    pub fn optima(&self) -> Vec<&Parameters> {
        let objective = |start: &Start| start.history.last().copied().unwrap_or(f64::NEG_INFINITY);
        let mut order: Vec<usize> = (0..self.starts.len()).collect();
        order.sort_by(|&a, &b| objective(&self.starts[b]).total_cmp(&objective(&self.starts[a])));
        order.sort_by_key(|&start| start != self.best);
        order.into_iter().map(|start| &self.starts[start].parameters).collect()
    }

    /// Checks that this could be the record of `model`, with its states as the fit numbered them.
    pub(super) fn check(&self, model: &Model) -> Result<()> {
        fn shapes(arrays: &Parameters) -> impl Iterator<Item = (&String, &[usize])> {
            arrays.iter().map(|(name, array)| (name, array.shape()))
        }
        let own = model.parameters();
        ensure!(
            self.best < self.starts.len()
                && self.starts.iter().all(|start| shapes(&start.parameters).eq(shapes(&own))),
            "its starts do not match its values"
        );
        ensure!(
            self.strengths.is_empty()
                || shapes(&self.strengths).eq(shapes(&own))
                    && !self.starts[self.best].history.is_empty(),
            "its posterior does not match its values"
        );
        self.memory.iter().try_for_each(|memory| memory.check(model))?;
        let means = self.column_means.get(..model.spec().width);
        ensure!(
            means.is_some_and(|means| means.iter().all(|mean| mean.is_finite())),
            "its means do not match its columns"
        );
        Ok(())
    }
}
