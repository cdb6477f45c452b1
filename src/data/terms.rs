//! The terms of a regression, and what a fitted model keeps of their values in training.

use serde::{Deserialize, Serialize};

use super::Data;
use super::input::Input;
use super::support::Support;
use crate::error::{Result, ensure};
use crate::numeric::basis::Basis;

/// The most leading rows that wait for a covariate's first value. A stream remembers as many.
const LEAD_IN: usize = 64;

/// The most emitted columns, regressors and further lags in a regression that bridges gaps. The
/// work on one row is cubic in it.
const MAX_JOINT: usize = 512;

/// What the means of some columns, or the odds of the transitions, are linear in.
#[derive(Clone, Debug, Default)]
pub(crate) struct Terms {
    /// Empty for transitions.
    pub emitted: Vec<usize>,
    pub lags: usize,
    pub covariates: Vec<usize>,
    pub intercept: bool,
    /// Whether each lag enters less the mean of its own row.
    pub centred: bool,
    /// Whether they act on first rows alone.
    pub initial: bool,
}

fn lagged(columns: &[usize], lags: impl Iterator<Item = usize>) -> impl Iterator<Item = Input> {
    lags.flat_map(|lag| {
        let input = move |&column| Input { column, lag: lag as isize, support: Support::REAL };
        columns.iter().map(input)
    })
}

impl Terms {
    /// The number of regressors.
    pub fn len(&self) -> usize {
        self.lags.saturating_mul(self.emitted.len()).saturating_add(self.covariates.len())
    }

    pub fn regressors(&self) -> Vec<Input> {
        lagged(&self.emitted, 1..=self.lags).chain(lagged(&self.covariates, 0..1)).collect()
    }

    /// How many earlier rows' means enter a row's density.
    pub fn memory(&self) -> usize {
        if self.centred { self.lags } else { 0 }
    }

    /// The regressors, and then the covariates of those earlier rows.
    pub fn inputs(&self) -> Vec<Input> {
        self.regressors().into_iter().chain(lagged(&self.covariates, 1..=self.memory())).collect()
    }

    /// How many rows further back the regressors' columns are read to bridge a gap. It is zero if
    /// gaps are not bridged.
    pub fn further(&self) -> usize {
        let columns = self.covariates.len() + self.lags.min(1) * self.emitted.len();
        if self.emitted.is_empty() || columns == 0 {
            return 0;
        }
        let own = self.memory().saturating_mul(self.covariates.len()).saturating_add(self.len());
        let room = MAX_JOINT.saturating_sub(own.saturating_add(self.emitted.len()));
        (8 / columns).clamp(1, 3).min(room / columns)
    }

    /// The [`Self::inputs`] and then their further lags, if gaps are bridged.
    pub fn context(&self) -> Vec<Input> {
        let (further, mut inputs) = (self.further(), self.inputs());
        if self.lags > 0 {
            inputs.extend(lagged(&self.emitted, self.lags + 1..=self.lags + further));
        }
        inputs.extend(lagged(&self.covariates, self.memory() + 1..=self.memory() + further));
        if further == 0 { Vec::new() } else { inputs }
    }

    /// The most earlier rows that the score of a row depends on.
    pub fn reach(&self) -> usize {
        (self.lags + self.further()).max(if self.covariates.is_empty() { 0 } else { LEAD_IN })
    }

    /// Whether a row is only conditioned on: its sequence, which begins at `start`, has not yet had
    /// all the lags, or a value of each covariate. No transition leads into a first row.
    #[inline]
    pub fn is_lead_in(&self, data: &Data, start: usize, row: usize) -> bool {
        let is_awaited =
            |&column: &usize| (start..=row).rev().all(|row| data.column(column).get(row).is_nan());
        row - start < self.lags.max(usize::from(self.emitted.is_empty()))
            || row - start < LEAD_IN && self.covariates.iter().any(is_awaited)
    }

    /// Whether the terms act on a row: it is past the lead-in, and has something for them to explain.
    pub fn scores(&self, data: &Data, start: usize, row: usize) -> bool {
        if self.initial {
            return row == start;
        }
        let is_seen = |&column: &usize| !data.column(column).get(row).is_nan();
        (self.emitted.is_empty() || self.emitted.iter().any(is_seen))
            && !self.is_lead_in(data, start, row)
    }
}

/// The most Gaussians in the distribution of a context.
pub(crate) const MAX_COMPONENTS: usize = 4;

/// One Gaussian of a mixture over the [`Terms::context`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Normal {
    pub share: f64,
    pub mean: Vec<f64>,
    pub covariance: Vec<f64>,
}

/// What a fit found out about the regressors of one emission, or of the transitions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learned {
    /// The place of the emission, or `None` for the transitions.
    pub(crate) part: Option<usize>,
    /// The regressors that add nothing to the earlier terms. Their coefficients are held.
    pub(crate) aliased: Vec<usize>,
    /// Only if centring alone would leave the design badly conditioned.
    pub(crate) basis: Option<Basis>,
    /// What missing regressors are integrated over.
    pub(crate) context: Vec<Normal>,
    /// Under a link, the [`Scale::step`](super::profile::Scale::step) of each regressor. It is less
    /// for nearly collinear ones, whose large slopes cancel.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) steps: Vec<f64>,
}

impl Learned {
    /// A spec may come from a file.
    pub(crate) fn check(&self, terms: &Terms) -> Result<()> {
        let suits = |Normal { share, mean, covariance }: &Normal| {
            let len = terms.context().len();
            [mean.len(), covariance.len()] == [len, len * len]
                && (f64::MIN_POSITIVE..=1.0).contains(share)
                && mean.iter().chain(covariance).all(|value| value.is_finite())
        };
        ensure!(
            self.aliased.iter().all(|&regressor| regressor < terms.len())
                && self.basis.as_ref().is_none_or(|basis| basis.is_valid_for(terms.len()))
                && [0, terms.len()].contains(&self.steps.len())
                && self.context.len() <= MAX_COMPONENTS
                && self.context.iter().all(suits),
            "what the model has learned is of other lags or covariates: fit it afresh"
        );
        Ok(())
    }
}
