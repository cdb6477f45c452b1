//! The shape of a model, as plain data.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::chain::Transitions;
use crate::data::terms::Learned;
use crate::emission::Emission;
use crate::error::{Result, ensure};

/// Everything about a model except the values of its parameters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    /// The number of hidden states.
    pub states: usize,
    /// The number of columns in the data.
    pub width: usize,
    /// What is emitted. The parts are independent given the state. With none, the states
    /// themselves are what is observed.
    pub emissions: Vec<Part>,
    /// How the state moves.
    pub transitions: Transitions,
    /// The only transitions `(from, to)` that can happen. `None` allows all.
    pub topology: Option<Vec<(usize, usize)>>,
    /// Whether the start is the stationary distribution of the transitions.
    pub stationary: bool,
    /// An [`Emission::Start`], if the start depends on covariates or is over clusters. There is then
    /// no `startprob`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Part>,
    /// Whether a sequence may end after any row, with a chance for each state: `endprob` (K).
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ends: bool,
    /// The column of the steps from the previous row to each, if some rows are absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gaps: Option<usize>,
    /// The column that is 1 in the last row of each sequence that ended. Others are censored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<usize>,
    /// Column names for messages. May be empty.
    pub column_names: Vec<String>,
    /// What a fit found out about lags and covariates. A fit replaces it, so leave it empty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub learned: Vec<Learned>,
    /// `(column, least, most)` for each column that had one value in training. A value further from
    /// it is read as the nearer of these. A fit replaces this too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub constants: Vec<(usize, f64, f64)>,
}

/// One family over some columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// If not empty, its parameters are named like `"name.means"`.
    pub name: String,
    /// The columns that it emits.
    pub columns: Vec<usize>,
    /// Their distribution.
    pub family: Emission,
}

impl Spec {
    /// Free, constant transitions and one family over all `width` columns.
    pub fn new(states: usize, width: usize, family: Emission) -> Self {
        let part = Part { name: String::new(), columns: (0..width).collect(), family };
        Self { states, width, emissions: vec![part], ..Self::default() }
    }

    /// The emissions, and then any start.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Part> {
        self.emissions.iter().chain(&self.start)
    }

    pub(crate) fn part(&self, at: usize) -> Option<&Part> {
        self.emissions.get(at).or(self.start.as_ref().filter(|_| at == self.emissions.len()))
    }

    /// The place of the part that starts a sequence, if covariates do.
    pub(crate) fn starting_part(&self) -> Option<usize> {
        self.parts().position(|part| matches!(part.family, Emission::Start { .. }))
    }

    /// The states of each cluster, if the model is a mixture of chains.
    pub(super) fn clusters(&self) -> Result<Vec<Range<usize>>> {
        let sizes = self.parts().find_map(|part| match &part.family {
            Emission::Start { clusters, .. } => Some(&clusters[..]),
            _ => None,
        });
        let (mut clusters, mut end) = (Vec::new(), 0usize);
        for &size in sizes.unwrap_or_default() {
            ensure!(size > 0, "a cluster needs at least one state");
            clusters.push(end..end.saturating_add(size));
            end = end.saturating_add(size);
        }
        ensure!(
            end == 0 || end == self.states,
            "the clusters have {end} states but the model has {}",
            self.states
        );
        Ok(clusters)
    }

    /// The same with a further column for each of [`Self::gaps`] and [`Self::ended`] that is wanted.
    pub(crate) fn marked(&self, gaps: bool, ended: bool) -> Self {
        let mut spec = self.clone();
        for (is_wanted, column) in [(gaps, &mut spec.gaps), (ended, &mut spec.ended)] {
            if is_wanted {
                *column = Some(spec.width);
                spec.width += 1;
            }
        }
        spec
    }

    /// The same with what is known of the states after the last column: one column of labels, or
    /// K that hold the logs of `weights`.
    pub(crate) fn labelled(&self, weights: bool) -> Self {
        let (family, added) =
            if weights { (Emission::LogDensities, self.states) } else { (Emission::Labels, 1) };
        let mut spec = Self { width: self.width + added, ..self.clone() };
        let columns = (self.width..spec.width).collect();
        // Each part keeps its place.
        spec.emissions.extend(spec.start.take());
        spec.emissions.push(Part { name: String::new(), columns, family });
        spec
    }
}
