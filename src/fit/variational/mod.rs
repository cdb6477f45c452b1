//! Variational Bayes: a conjugate posterior over the parameters, in place of one value of them.
//!
//! A posterior is a *mean* and a *strength* for each value, which is how many observations it rests
//! on. The means are what the ordinary M-step gives under the prior, and the strengths are the
//! prior's counts plus the expected rows. The objective is the lower bound on the evidence: the
//! likelihood under the expected logs, less the divergence of the posterior from the prior.

mod expected;
mod factor;
mod outcome;
mod prior;

use std::sync::Arc;

use factor::{Factor, Law, Owner};

use super::FitOptions;
use super::constraints::Constraints;
use crate::data::profile::Scale;
use crate::error::{Result, ensure};
use crate::model::{Model, Posterior, Statistics, Structure};
use crate::params::{NO_WEIGHT, Prior};

/// A state with fewer expected rows than this is not needed.
const NEEDED_ROWS: f64 = 0.5;

#[derive(Clone)]
pub(super) struct Variational {
    factors: Vec<Factor>,
    /// It is nothing for a value that is known.
    prior: Vec<Prior>,
    /// The strengths of a start, which a value that is not free keeps.
    first_strengths: Vec<f64>,
    /// The terms of the divergence that depend on the prior alone.
    constant: f64,
    /// Whether the fit may empty states, and leave out those that are empty.
    pub drops_states: bool,
}

impl Variational {
    /// Checks that the model is conjugate, and settles the priors for so many `rows` of data.
    pub fn new(
        structure: &Structure,
        options: &FitOptions,
        constraints: &mut Constraints,
        (scales, rows): (&[Scale], usize),
    ) -> Result<Self> {
        let factors = Factor::all(structure, options)?;
        ensure!(
            constraints.map.is_plain(),
            "a variational fit has no posterior for values that are tied or bounded: use \
             algorithm=\"em\", or covariance_type=\"tied\" for one covariance"
        );
        let (free, share) = (&constraints.map.free, rows as f64 / structure.spec.states as f64);
        let mut prior = prior::settled(structure, &factors, options, (scales, rows))?;
        let mut first_strengths: Vec<f64> = (prior.iter().zip(free))
            .map(|(prior, &free)| if free { prior.count + share } else { 0.0 })
            .collect();
        for (name, strengths) in &options.strengths {
            let block = structure.block(name)?;
            ensure!(strengths.shape() == block.shape, "the strengths of {name} have another shape");
            ensure!(
                strengths.iter().all(|strength| *strength > 0.0 && strength.is_finite()),
                "the posterior counts of {name} must be positive"
            );
            block.range().zip(strengths).for_each(|(at, &own)| first_strengths[at] = own);
        }
        let known = prior.iter_mut().zip(&first_strengths).filter(|(_, own)| **own == 0.0);
        known.for_each(|(prior, _)| *prior = Prior::default());
        prior::check(structure, &factors, (&prior, &first_strengths), &constraints.fixed)?;
        // A part with no posterior, such as the labels, tells the states apart by their numbers.
        let owned = factors.iter().filter(|factor| matches!(factor.owner, Owner::Part(_)));
        let is_unmarked = owned.count() == structure.parts.len() && options.resume.is_none();
        let drops_states = options.drop_states && is_unmarked && !constraints.fixed.contains(&true);
        constraints.assume(&prior);
        let mut this = Self { factors, prior, first_strengths, constant: 0.0, drops_states };

        // The prior has no divergence from itself.
        let mut flat =
            [structure.values_from(&options.given)?, vec![0.0; structure.len()]].concat();
        this.revert(structure, &mut flat, |at| this.first_strengths[at] > 0.0);
        let (means, strengths) = flat.split_at(structure.len());
        this.constant = -this.expected(structure, means, strengths).divergence;
        ensure!(
            this.constant.is_finite(),
            "pseudocount does not give a proper prior: covars_sum must be positive definite"
        );
        Ok(this)
    }

    /// The model of a posterior, which is its means and then its strengths.
    pub fn build(&self, structure: &Arc<Structure>, mut flat: Vec<f64>) -> Result<Model> {
        let strengths = flat.split_off(structure.len());
        let found = self.expected(structure, &flat, &strengths);
        let posterior = Posterior { strengths, divergence: found.divergence + self.constant };
        Model::from_posterior(structure, (flat, posterior), (found.values, found.shifts))
    }

    /// A posterior to start from, in which the states share the rows equally unless the caller
    /// gave `strengths`.
    pub fn around(&self, means: Vec<f64>, options: &FitOptions) -> Vec<f64> {
        match options.strengths.is_empty() {
            true => self.supported(means, &self.first_strengths),
            false => [&means[..], &self.first_strengths].concat(),
        }
    }

    /// The posterior with about these means and strengths in which no count is below the prior's.
    /// No data leads there, and a count near zero would rule its event out for good.
    pub fn supported(&self, mut means: Vec<f64>, strengths: &[f64]) -> Vec<f64> {
        let mut strengths = strengths.to_vec();
        for factor in &self.factors {
            match factor.law {
                Law::Dirichlet { len } => {
                    for row in factor.rows(len).filter(|row| self.is_uncertain(row.clone())) {
                        let count =
                            |at: usize| (means[at] * strengths[at]).max(self.prior[at].count);
                        let total: f64 = row.clone().map(count).sum();
                        for at in row.filter(|&at| self.prior[at].count > 0.0) {
                            means[at] =
                                (means[at] * strengths[at]).max(self.prior[at].count) / total;
                            strengths[at] = total;
                        }
                    }
                }
                Law::Gamma => {
                    for at in factor.values.clone().filter(|&at| strengths[at] > 0.0) {
                        means[at] = means[at].max(self.prior[at].sum / strengths[at]);
                    }
                }
                Law::NormalWishart(_) => {}
            }
        }
        means.extend(strengths);
        means
    }

    fn is_uncertain(&self, values: std::ops::Range<usize>) -> bool {
        self.prior[values].iter().any(|prior| prior.count > 0.0)
    }

    /// The next posterior, given the `means` from the ordinary M-step and the same `statistics`.
    /// It also says whether any value went back to its prior.
    pub fn update(
        &self,
        model: &Model,
        statistics: Statistics,
        (mut means, free): (Vec<f64>, &[bool]),
    ) -> (Vec<f64>, bool) {
        let (structure, len) = (&model.structure, means.len());
        let mut seen = vec![0.0; len];
        self.factors.iter().for_each(|factor| factor.add_rows(model, statistics, &mut seen));
        means.extend_from_slice(model.strengths());
        self.strengthen(&mut means[len..], &seen, |at| free[at]);
        // The ordinary M-step leaves a value that has no rows where it was.
        let is_unseen = |at: usize| free[at] && seen[at] <= NO_WEIGHT;
        let reverts = (0..len).any(is_unseen);
        if reverts {
            self.revert(structure, &mut means, is_unseen);
        }
        (means, reverts)
    }

    /// Sets the `chosen` strengths to the prior's plus the rows that were `seen`.
    fn strengthen(&self, strengths: &mut [f64], seen: &[f64], chosen: impl Fn(usize) -> bool) {
        for factor in &self.factors {
            let len = if let Law::Dirichlet { len } = factor.law { len } else { 1 };
            for row in factor.rows(len) {
                let assumed: f64 = self.prior[row.clone()].iter().map(|prior| prior.count).sum();
                row.filter(|&at| chosen(at)).for_each(|at| strengths[at] = assumed + seen[at]);
            }
        }
    }

    /// Puts the `chosen` values of a posterior back to the prior. A row of chances goes as a whole.
    fn revert(&self, structure: &Structure, flat: &mut [f64], chosen: impl Fn(usize) -> bool) {
        let (means, strengths) = flat.split_at_mut(structure.len());
        self.strengthen(strengths, &vec![0.0; means.len()], &chosen);
        for factor in &self.factors {
            for at in factor.values.clone().filter(|&at| chosen(at)) {
                let Prior { count, sum } = self.prior[at];
                let is_chance = matches!(factor.law, Law::Dirichlet { .. });
                means[at] = if is_chance { count / strengths[at] } else { sum / count };
            }
        }
    }

    /// The expected rows in each state, if no part of the chain is fixed.
    fn occupancy(&self, model: &Model) -> Vec<f64> {
        let mut rows = vec![0.0; model.states()];
        for at in model.structure.chain_values.clone() {
            let count = model.values[at] * model.strengths()[at];
            rows[at % model.states()] += count - self.prior[at].count;
        }
        rows
    }

    /// The states that the data needs, from the least used to the most.
    pub fn needed_states(&self, model: &Model) -> Vec<usize> {
        let rows = self.occupancy(model);
        let least = NEEDED_ROWS.min(rows.iter().copied().fold(0.0, f64::max));
        let mut needed = Self::by_use(&rows);
        needed.retain(|&state| !self.drops_states || rows[state] >= least);
        needed
    }

    fn by_use(rows: &[f64]) -> Vec<usize> {
        let mut states: Vec<usize> = (0..rows.len()).collect();
        states.sort_by(|&a, &b| rows[a].total_cmp(&rows[b]));
        states
    }

    /// The posterior in which some states have had no rows. The next E-step gives them to the rest.
    pub fn without(&self, model: &Model, states: &[usize]) -> Vec<f64> {
        let (structure, mut flat) = (&model.structure, model.flat());
        let mut is_own = vec![false; structure.len()];
        let own = states.iter().flat_map(|&state| structure.own_values(state));
        own.for_each(|at| is_own[at] = self.prior[at].count > 0.0);
        self.revert(structure, &mut flat, |at| is_own[at]);
        let strengths = flat.split_off(structure.len());
        let ways_in =
            structure.chain_values.clone().filter(|at| states.contains(&(at % model.states())));
        ways_in.for_each(|at| flat[at] = 0.0);
        self.supported(flat, &strengths)
    }
}
