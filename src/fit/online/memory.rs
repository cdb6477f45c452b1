//! What online EM remembers of the batches that it has seen.

use serde::{Deserialize, Serialize};

use crate::data::profile::Scale;
use crate::error::{Result, ensure};
use crate::fit::Survey;
use crate::fit::problem::Problem;
use crate::model::{Model, Structure};

/// A state is spare once fewer rows of it are remembered than this, or less of its usual share.
const SPARE: (f64, f64) = (2.5, 0.03);

/// Statistics are gathered as if every probability rested on at least so many rows of its state,
/// but such floors take no more than this share of a distribution.
const DOUBT: (f64, f64) = (2.0, 0.1);

/// All that a fit keeps of its rows. Its size does not depend on their number.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    /// The number that the statistics have for each state of the fitted model.
    pub(super) order: Vec<usize>,
    /// Of each column. Statistics rest on the means and variances, so those never change.
    pub(super) scales: Vec<Scale>,
    /// Those of a chain without gaps, under the fitted values.
    pub(super) statistics: Vec<f64>,
    /// For each state: its rows in the batches that it was in, and all the rows of those.
    pub(super) presence: Vec<(f64, f64)>,
    /// See [`Self::has_spare_state`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_spare_state: bool,
}

/// Whether some state is spare, given the presence in what is `remembered` and the `usual` one.
pub(super) fn has_spare(remembered: &[(f64, f64)], usual: &[(f64, f64)]) -> bool {
    let mut states = remembered.iter().zip(usual);
    states.any(|(&(rows, all), usual)| rows < SPARE.0 || rows * usual.1 < SPARE.1 * usual.0 * all)
}

/// The statistics of an E-step as those of a model that crosses no gap.
pub(super) fn without_gaps(model: &Model, statistics: &[f64]) -> Vec<f64> {
    let transitions = model.structure.statistics(statistics).chain.transitions;
    let counts = model.chain.of_stepwise(transitions, !model.structure.chain.layers.ends);
    [&statistics[..statistics.len() - transitions.len()], &counts].concat()
}

/// Each state's rows, and all the rows.
pub(super) fn presence(model: &Model, statistics: &[f64]) -> Vec<(f64, f64)> {
    let rows = model.occupancy(model.structure.statistics(statistics));
    let total = rows.iter().sum();
    rows.into_iter().map(|rows| (rows, total)).collect()
}

impl Memory {
    /// From the `statistics` of a fit's last E-step, if there are any that can be added to.
    pub(in crate::fit) fn of(problem: &Problem, model: &Model, statistics: &[f64]) -> Option<Self> {
        let chain = &problem.structure.chain;
        (!statistics.is_empty() && chain.has_one_graph() && chain.clusters.is_empty()).then(|| {
            let presence = presence(model, statistics);
            Self {
                order: match problem.sorts_states {
                    true => problem.state_order(model),
                    false => (0..model.states()).collect(),
                },
                scales: problem.scales.clone(),
                statistics: without_gaps(model, statistics),
                has_spare_state: has_spare(&presence, &presence),
                presence,
            }
        })
    }

    /// The number that its statistics have for each state of the model that it came with.
    pub fn order(&self) -> &[usize] {
        &self.order
    }

    /// The standard deviation of each column.
    pub fn column_sds(&self) -> Vec<f64> {
        self.scales.iter().map(|scale| scale.variance.sqrt()).collect()
    }

    /// The least variance that means anything in each column.
    pub fn floors(&self) -> Vec<f64> {
        self.scales.iter().map(|scale| scale.floor).collect()
    }

    /// Whether a state rests on next to no rows, as one does that an outlier made, or that has been
    /// absent until its statistics faded. See [`FitOptions::has_spare_state`](crate::FitOptions::has_spare_state).
    pub fn has_spare_state(&self) -> bool {
        self.has_spare_state
    }

    /// Checks that it could be of this model. It may be from a file.
    pub(crate) fn check(&self, model: &Model) -> Result<()> {
        let mut states = self.order.clone();
        states.sort_unstable();
        ensure!(
            states.into_iter().eq(0..model.states())
                && self.presence.len() == model.states()
                && self.scales.len() >= model.spec().width,
            "its statistics do not match its values"
        );
        Ok(())
    }

    /// The rows of all the batches, whether or not they have been forgotten.
    pub fn rows(&self) -> f64 {
        self.presence.iter().map(|&(_, all)| all).fold(f64::MIN_POSITIVE, f64::max)
    }

    pub(super) fn least_probability(&self, structure: &Structure) -> f64 {
        let shares = structure.blocks.iter().filter(|block| block.domain.is_probability());
        let outcomes = shares.map(|block| block.row_len()).fold(2, usize::max);
        (DOUBT.0 * self.order.len() as f64 / self.rows()).min(DOUBT.1 / outcomes as f64)
    }

    /// Its scales, with the finer resolution that a batch may show.
    pub(super) fn refined(&self, survey: &Survey, width: usize) -> Vec<Scale> {
        let mut scales = survey.extent().scales;
        for ((scale, &known), count) in
            scales.iter_mut().zip(&self.scales[..width]).zip(survey.counts())
        {
            let floor = match (known.is_constant, scale.is_constant) {
                _ if count == 0 => known.floor,
                (true, false) => scale.floor,
                (false, false) => known.floor.min(scale.floor),
                (_, true) => known.floor,
            };
            let stays = count == 0 || scale.is_constant && scale.mean == known.mean;
            *scale = Scale { floor, is_constant: known.is_constant && stays, ..known };
        }
        scales
    }
}
