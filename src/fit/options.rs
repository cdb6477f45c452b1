//! What a fit may be told, and what it reports.

use std::collections::BTreeMap;

use ndarray::ArrayD;
use serde::{Deserialize, Serialize};

use super::Memory;
use crate::model::{Model, Spec};
use crate::params::Parameters;

/// What a fit maximises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Algorithm {
    /// Baum and Welch's: the likelihood over all paths.
    #[default]
    Em,
    /// The likelihood jointly with the best path. It never extrapolates.
    Viterbi,
    /// The lower bound on the evidence, over a conjugate posterior. The model is its mean. Priors
    /// that are not given follow the scale of the data.
    Variational,
}

/// How to fit. The defaults search for the best optimum and run it to convergence.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct FitOptions {
    /// Starting values, which no initialiser overwrites. Their zero probabilities are structural.
    pub given: Parameters,
    /// The names of given parameters to leave alone.
    ///
    /// Here and below, a name is a parameter's own, such as `step.means`, or stands for several:
    /// `means` for those of every part, `transitions` or `durations` for all of theirs, and
    /// `durations.rates` for every state's, with the states on a first axis.
    pub fixed: Vec<String>,
    /// For given parameters, the entries to leave alone.
    pub masks: BTreeMap<String, ArrayD<bool>>,
    /// The names of parameters that have one value for all states.
    pub tied: Vec<String>,
    /// An id for each entry of a parameter. Entries with one id share a value.
    pub ties: BTreeMap<String, ArrayD<i64>>,
    /// The least that each entry of a parameter may be, or one number for all.
    pub lower: Parameters,
    /// The most, likewise.
    pub upper: Parameters,
    /// An earlier fit to continue from, as the only start. Its zeros are not structural.
    pub resume: Option<Parameters>,
    /// The Dirichlet count on every allowed probability. `None` is 1e-8, and 1/K on the start. At
    /// a higher order it also backs rare histories off to shorter ones.
    pub pseudocount: Option<f64>,
    /// Counts for named parameters, each one number or of the parameter's shape. Gaussian `means`
    /// and `covars` and Poisson `rates` take pseudo-observations, whose sum is named like
    /// `means_sum`.
    pub pseudocounts: Parameters,
    /// A further count on staying in each state.
    pub stickiness: f64,
    /// Whether the data has the column of [`Model::marked`] for gaps.
    pub gaps: bool,
    /// Whether it has the one for sequences that ended.
    pub ended: bool,
    /// The column that holds the state where it is known. It must come after all those.
    pub labels: Option<usize>,
    /// Whether `labels` is instead the first of K columns, which hold the log of a weight on each
    /// state.
    pub label_weights: bool,
    /// The number of starts, all run to the end. `None` runs many briefly and finishes the best.
    pub starts: Option<usize>,
    /// The most updates of the parameters in one run.
    pub max_iterations: usize,
    /// Stop when the objective gains less than this many nats. Zero never stops. `None` is 1e-8 for
    /// each observed value, and at least 1e-6.
    pub tolerance: Option<f64>,
    /// Stop when no parameter moves by as much as this.
    pub parameter_tolerance: Option<f64>,
    /// Whether to extrapolate between EM steps, keeping only what raises the objective.
    pub accelerate: bool,
    /// Whether to take the plain steps of the textbook from the values given, even toward a spike
    /// or toward states that are alike. A zero `tolerance` without acceleration does so too.
    pub textbook: bool,
    /// How many updates a monitor may go without a new best.
    pub patience: usize,
    /// Whether to sort the states when nothing tells them apart beforehand.
    pub sort_states: bool,
    /// If the data is part of a larger set, such as one class or fold: the [`Survey::floors`] of the
    /// whole. Fits to its parts then have one resolution, so their scores can be compared.
    ///
    /// [`Survey::floors`]: super::Survey::floors
    pub floors: Option<Vec<f64>>,
    /// What to maximise.
    pub algorithm: Algorithm,
    /// Whether a variational fit leaves out the states that the data does not need. It keeps them
    /// all if there are labels, fixed values or a fit to resume.
    pub drop_states: bool,
    /// Whether the fit that is resumed has a state which is not worth keeping as it is. One that the
    /// data lacks is then put to other use wherever that clearly helps.
    pub has_spare_state: bool,
    /// For given parameters, the [`Fit::strengths`] of a posterior to start from. One that is fixed
    /// keeps its posterior, where without these it would be known exactly.
    pub strengths: Parameters,
    /// Whether a variational fit takes independent columns to have a Wishart with a diagonal scale,
    /// as hmmlearn does, in place of a gamma distribution each. It is for data without gaps.
    pub wishart: bool,
    /// The seed of the starts.
    pub seed: u64,
}

impl Default for FitOptions {
    fn default() -> Self {
        Self {
            given: Parameters::new(),
            fixed: Vec::new(),
            masks: BTreeMap::new(),
            tied: Vec::new(),
            ties: BTreeMap::new(),
            lower: Parameters::new(),
            upper: Parameters::new(),
            resume: None,
            pseudocount: None,
            pseudocounts: Parameters::new(),
            stickiness: 0.0,
            gaps: false,
            ended: false,
            labels: None,
            label_weights: false,
            starts: None,
            max_iterations: 2000,
            tolerance: None,
            parameter_tolerance: None,
            accelerate: true,
            textbook: false,
            patience: 5,
            sort_states: true,
            floors: None,
            algorithm: Algorithm::Em,
            drop_states: true,
            has_spare_state: false,
            strengths: Parameters::new(),
            wishart: false,
            seed: 0,
        }
    }
}

impl FitOptions {
    /// The spec that reads all the columns of the data, with any labels as one more emission.
    pub(super) fn labelled(&self, spec: &Spec) -> Spec {
        let spec = spec.marked(self.gaps, self.ended);
        if self.labels.is_some() { spec.labelled(self.label_weights) } else { spec }
    }

    pub(super) fn settle_tolerance(&mut self, observed_values: usize) {
        self.tolerance.get_or_insert(f64::max(1e-6, 1e-8 * observed_values as f64));
    }

    pub(super) fn is_textbook(&self) -> bool {
        self.textbook || self.tolerance == Some(0.0) && !self.accelerate
    }

    /// The best path changes in jumps, so its updates have no trend to follow.
    pub(super) fn extrapolates(&self) -> bool {
        self.accelerate && self.algorithm != Algorithm::Viterbi
    }

    /// The tolerance, once it is settled.
    pub(super) fn tolerance(&self) -> f64 {
        self.tolerance.unwrap_or_default()
    }
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Stop {
    /// The objective stopped rising.
    #[serde(rename = "tol")]
    Tolerance,
    /// The parameters stopped moving.
    #[serde(rename = "param_tol")]
    ParameterTolerance,
    /// It reached the limit on updates.
    #[serde(rename = "max_iter")]
    MaxIterations,
    /// The monitor stopped improving, and the run went back to its best step.
    #[serde(rename = "monitor")]
    Monitor,
    /// No step in the direction of the update raised the objective.
    #[serde(rename = "stalled")]
    Stalled,
    /// After a few steps, other starts looked better or were at the same optimum.
    #[serde(rename = "screened")]
    Screened,
    /// The data is impossible under its starting values.
    #[serde(rename = "impossible")]
    Impossible,
}

impl Stop {
    /// Whether the run reached a maximum.
    pub fn converged(self) -> bool {
        matches!(self, Self::Tolerance | Self::ParameterTolerance)
    }
}

/// How one start went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Restart {
    /// Where it ended.
    pub parameters: Parameters,
    /// The log-likelihood there, jointly with any labels. In Viterbi training it is joint with the
    /// best path, and in a variational fit it is the lower bound.
    pub log_likelihood: f64,
    /// The objective at the start and after each update: the log-likelihood plus the log prior.
    pub history: Vec<f64>,
    /// Why it ended.
    pub stop: Stop,
    /// Whether its figures are from the subsample that large data is screened on.
    pub on_subsample: bool,
}

/// A fitted model, and how it was found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit {
    /// The best model.
    pub model: Model,
    /// Every start, in the order that they were made.
    pub restarts: Vec<Restart>,
    /// The index of the start that gave the model.
    pub best: usize,
    /// For a variational fit, how many observations each value rests on, the prior's included. A
    /// value times that is its Dirichlet count, or the sum of those observations.
    pub strengths: Parameters,
    /// The number of parameters that were free to move.
    pub free_parameters: usize,
    /// Whether the states were sorted.
    pub sorted: bool,
    /// What [`Model::learn`] needs to go on from here, if it can.
    pub memory: Option<Memory>,
}

impl Fit {
    /// The start that gave the model.
    pub fn winner(&self) -> &Restart {
        &self.restarts[self.best]
    }
}
