//! The independent factors of a posterior, and which of a model's values each is over.

use std::ops::Range;

use crate::chain::Transitions;
use crate::emission::{Covariance, Emission};
use crate::error::{Result, ensure, invalid};
use crate::fit::FitOptions;
use crate::model::{Model, Statistics, Structure};
use crate::params::{Domain, ParameterBlock};

#[derive(Clone)]
pub(super) struct Factor {
    pub law: Law,
    pub values: Range<usize>,
    pub owner: Owner,
}

#[derive(Clone, Copy)]
pub(super) enum Owner {
    Start,
    Transitions,
    Part(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Law {
    /// Over each row of so many probabilities. A count is a mean times its strength.
    Dirichlet { len: usize },
    /// Over each Poisson rate. The strength is its rate, and the mean times that is its shape.
    Gamma,
    /// Over a Gaussian's means and precisions. The strengths are β and the degrees of freedom, and
    /// a covariance is the inverse of the mean precision.
    NormalWishart(Gaussians),
}

/// The layout of a Gaussian's values: its means, and then its covariances.
#[derive(Clone, Copy)]
pub(super) struct Gaussians {
    kind: Covariance,
    pub width: usize,
    pub means: usize,
    pub has_correlations: bool,
    /// The size of each Wishart. One of size one is a gamma distribution.
    pub size: usize,
    /// How many values each is over.
    pub len: usize,
}

impl Gaussians {
    fn new(kind: Covariance, blocks: &[ParameterBlock], wishart: bool) -> Self {
        let (width, has_correlations) =
            (blocks[0].row_len(), blocks[1].domain == Domain::Covariance);
        let (size, len) = match kind {
            _ if has_correlations => (width, width * width),
            Covariance::Diag if wishart => (width, width),
            _ if wishart => (width, 1),
            _ => (1, 1),
        };
        Self { kind, width, means: blocks[0].len(), has_correlations, size, len }
    }

    /// Where the variance around the mean at some place is, among the covariances.
    pub fn variance_of(&self, mean: usize) -> usize {
        let (state, column) = (mean / self.width, mean % self.width);
        match self.kind {
            Covariance::Diag => mean,
            Covariance::Spherical => state,
            Covariance::Full => state * self.width.pow(2) + column * (self.width + 1),
            Covariance::Tied => column * (self.width + 1),
        }
    }

    /// The degrees of freedom of a Wishart with this strength. A variance that several columns
    /// share counts each of their values, and the Wishart counts rows.
    pub fn freedom(&self, strength: f64) -> f64 {
        if self.len == 1 { strength / self.size as f64 } else { strength }
    }
}

impl Factor {
    /// The chain's and then each part's, or why the model has none.
    pub fn all(structure: &Structure, options: &FitOptions) -> Result<Vec<Self>> {
        let (spec, states) = (&structure.spec, structure.spec.states);
        ensure!(
            spec.transitions == Transitions::Constant
                && !spec.stationary
                && spec.start.is_none()
                && structure.chain_values.len() == states * (states + 1),
            "a variational fit needs a conjugate prior, which only a free startprob and one \
             transmat have: use algorithm=\"em\" with transitions, durations, order, endprob, or a \
             start that is stationary or has covariates"
        );
        let law = Law::Dirichlet { len: states };
        let mut factors = vec![
            Self { law, values: 0..states, owner: Owner::Start },
            Self { law, values: states..structure.chain_values.end, owner: Owner::Transitions },
        ];
        for (at, (part, placed)) in spec.emissions.iter().zip(&structure.parts).enumerate() {
            let law = match part.family {
                Emission::Labels | Emission::LogDensities => continue,
                Emission::Custom(ref custom) if custom.parameters.is_empty() => continue,
                Emission::Categorical { symbols } => Law::Dirichlet { len: symbols },
                Emission::Poisson => Law::Gamma,
                Emission::Gaussian { covariance, .. } => {
                    let blocks = &structure.blocks[placed.blocks.clone()];
                    Law::NormalWishart(Gaussians::new(covariance, blocks, options.wishart))
                }
                _ => {
                    return Err(invalid!(
                        "a variational fit needs a conjugate prior, and the family of column {} \
                         has none: use a plain Categorical, Gaussian or Poisson, or \
                         algorithm=\"em\"",
                        structure.inputs.name(part.columns[0])
                    ));
                }
            };
            factors.push(Self { law, values: placed.values.clone(), owner: Owner::Part(at) });
        }
        Ok(factors)
    }

    /// Its values, so many at a time.
    pub fn rows(&self, len: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        self.values.clone().step_by(len).map(move |first| first..first + len)
    }

    /// Adds the expected observations of each of its values to `seen`.
    pub fn add_rows(&self, model: &Model, statistics: Statistics, seen: &mut [f64]) {
        let total = |row: &[f64]| row.iter().sum();
        let rows: Vec<f64> = match self.owner {
            Owner::Start => vec![total(statistics.chain.starts)],
            Owner::Transitions => {
                model.counts(statistics).chunks(model.states()).map(total).collect()
            }
            Owner::Part(at) => {
                let part = &model.structure.parts[at];
                part.family.observations(&statistics.emissions[part.statistics.clone()])
            }
        };
        let seen = &mut seen[self.values.clone()];
        match self.law {
            Law::Dirichlet { len } => {
                seen.chunks_mut(len).zip(rows).for_each(|(seen, rows)| seen.fill(rows));
            }
            Law::Gamma => seen.copy_from_slice(&rows),
            Law::NormalWishart(layout) => {
                let (means, covars) = seen.split_at_mut(layout.means);
                means.copy_from_slice(&rows);
                // Correlated columns have the same rows, which count for the whole of their matrix.
                let (step, len) =
                    if layout.has_correlations { (layout.width, layout.len) } else { (1, 1) };
                for (mean, rows) in rows.iter().enumerate().step_by(step) {
                    let own = &mut covars[layout.variance_of(mean)..][..len];
                    own.iter_mut().for_each(|seen| *seen += rows);
                }
            }
        }
    }
}
