//! Explicit durations, as a chain with one substate for each age of a sojourn.
//!
//! A substate either ages or leaves through its state's silent state, which costs two edges a
//! substate and K² in all for the jumps. The oldest loops, so a longer sojourn keeps its last chance
//! of leaving and no probability is lost. One cut off by the end of a sequence is censored for free.

mod driven;
mod sojourn;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use driven::{Drive, Driven};
use sojourn::{Fork, Seen, Sojourn};

use super::constant::Constant;
use super::matrix::MatrixModel;
use super::{TransitionModel, TransitionSetting, geometric_sojourns, varies};
use crate::chain::initial::stationary;
use crate::chain::{Chain, Graph, LifeTable, LifeTables, Weights};
use crate::data::input::Input;
use crate::data::support::Support;
use crate::emission::{Emission, Setting};
use crate::error::{Result, ensure};
use crate::limits::{MAX_DURATION, MAX_SUBSTATES};
use crate::numeric::normalise;
use crate::params::{Derivatives, ParameterBlock, Role, Update};

/// Its values are the matrix of jumps, and then each timed state's family's.
pub(super) struct SemiMarkov {
    states: usize,
    allowed: Vec<bool>,
    jumps: Constant,
    sojourns: Vec<Sojourn>,
    limit: Option<usize>,
    /// No sojourn in the data is longer, so older ages need no substates.
    horizon: usize,
}

impl SemiMarkov {
    pub fn new(
        setting: &mut TransitionSetting,
        families: &[Option<Emission>],
        limit: Option<usize>,
        ranges: &[(usize, f64, f64)],
    ) -> Result<Self> {
        let states = setting.states;
        ensure!(
            families.len() == states,
            "durations has {} entries for {states} states",
            families.len()
        );
        ensure!(
            limit.is_none_or(|limit| (1..=MAX_DURATION).contains(&limit)),
            "duration_limit must be from 1 to {MAX_DURATION}"
        );
        // The count is no column of the data.
        let (columns, scales) = (&[usize::MAX], &setting.known.scales[..]);
        let alone = Setting { states: 1, components: None, columns, scales };
        let (mut sojourns, mut end) = (Vec::new(), states * states);
        for (state, family) in families.iter().enumerate() {
            let Some(family) = family else { continue };
            if let Emission::Linked { law, links } = family {
                use Emission::{Binomial, NegativeBinomial, Poisson};
                ensure!(
                    matches!(**law, Poisson | NegativeBinomial | Binomial { .. })
                        && links.trials.is_none(),
                    "durations with covariates need Poisson, NegativeBinomial, or Binomial with one \
                     number of trials"
                );
            }
            let (is_driven, family) = (family.links().is_some(), family.build(&alone)?);
            let len: usize = family.blocks().iter().map(ParameterBlock::len).sum();
            ensure!(
                len > 0 && family.inputs()[0].support.whole,
                "durations needs a count family: Poisson, NegativeBinomial or Categorical"
            );
            let range = |input: &Input| ranges.iter().find(|range| range.0 == input.column);
            let ranges =
                family.inputs()[1..].iter().map(|input| range(input).map(|r| (r.1, r.2))).collect();
            sojourns.push(Sojourn { state, family, values: end..end + len, is_driven, ranges });
            end += len;
            setting.allowed[state * (states + 1)] = false;
        }
        let (allowed, horizon) = (setting.allowed.clone(), setting.known.longest);
        Ok(Self { states, allowed, jumps: Constant::new(setting), sojourns, limit, horizon })
    }

    fn driven(&self) -> impl Iterator<Item = &Sojourn> {
        self.sojourns.iter().filter(|sojourn| sojourn.is_driven)
    }

    /// The weight of each edge, at typical values of any covariates.
    fn typical_weights<'a>(&self, chain: &'a Chain) -> Cow<'a, [f64]> {
        chain.weights_at(&self.driven().flat_map(Sojourn::typical).collect::<Vec<_>>())
    }

    /// Each timed state with the counts and the chances of its forks, or if it has covariates with
    /// the statistics of its family.
    fn for_each_sojourn(
        &self,
        (chain, statistics): (&Chain, &[f64]),
        mut visit: impl FnMut(&Sojourn, Seen) -> Result<()>,
    ) -> Result<()> {
        let first = if chain.is_varying() { self.states * self.states } else { 0 };
        let (counts, mut rest) = statistics[first..].split_at(chain.graph.edge_count());
        let weights = self.typical_weights(chain);
        let mut all = self.forks(chain, counts).zip(self.forks(chain, &weights));
        all.try_for_each(|((sojourn, counts), (_, chances))| match sojourn.is_driven {
            true => {
                let own = rest.split_off(..sojourn.family.statistics_len()).unwrap_or_default();
                visit(sojourn, Seen::Statistics(own))
            }
            false => visit(sojourn, Seen::Forks(counts, chances)),
        })
    }

    /// Each timed state with its share of some numbers by edge: a fork for each age.
    fn forks<'a>(
        &self,
        chain: &Chain,
        by_edge: &'a [f64],
    ) -> impl Iterator<Item = (&Sojourn, &'a [Fork])> {
        let mut rest = by_edge.as_chunks().0;
        self.sojourns.iter().map(move |sojourn| {
            let own = chain.graph.state_of.iter().filter(|&&state| state as usize == sojourn.state);
            (sojourn, rest.split_off(..own.count()).unwrap_or_default())
        })
    }
}

impl TransitionModel for SemiMarkov {
    fn blocks(&self) -> Vec<ParameterBlock> {
        let timed = self.sojourns.iter().flat_map(|Sojourn { state, family, .. }| {
            family.blocks().into_iter().map(move |block| ParameterBlock {
                name: format!("durations.{state}.{}", block.name),
                role: Role::Sojourn(*state),
                state_axes: 0,
                ..block
            })
        });
        self.jumps.blocks().into_iter().chain(timed).collect()
    }

    fn neutral(&self) -> Vec<f64> {
        let timed = self.sojourns.iter().flat_map(|sojourn| sojourn.family.neutral());
        self.jumps.neutral().into_iter().chain(timed).collect()
    }

    fn inputs(&self) -> Vec<Input> {
        let covariates = self.driven().flat_map(|sojourn| sojourn.family.inputs().split_off(1));
        covariates.map(|input| Input { lag: -1, support: Support::COVARIATE, ..input }).collect()
    }

    fn graph(&self) -> Option<&Arc<Graph>> {
        None
    }

    /// The edges are each timed substate's ageing and leaving in turn, and then the jumps.
    fn weights(&self, values: &[f64]) -> Result<(Arc<Graph>, Weights)> {
        let (mut chances, mut drives) = (vec![Vec::new(); self.states], Vec::new());
        let (mut first_edge, mut first_input) = (0, 0);
        for sojourn in &self.sojourns {
            let density = sojourn.family.density(&values[sojourn.values.clone()])?;
            let horizon = if sojourn.support().symbolic { usize::MAX } else { self.horizon };
            let ages = sojourn.ages(&*density, self.limit).min(horizon);
            let edges = first_edge..first_edge + 2 * ages;
            first_edge = edges.end;
            if sojourn.is_driven {
                let statistics_len = sojourn.family.statistics_len();
                drives.push(Drive { density, edges, first_input, statistics_len });
                first_input += sojourn.ranges.len();
                chances[sojourn.state] = vec![[0.0, 1.0]; ages];
            } else {
                chances[sojourn.state] = sojourn.chances(&*density, ages);
            }
        }
        let (mut state_of, mut firsts) = (Vec::new(), Vec::new());
        for (state, chances) in chances.iter().enumerate() {
            firsts.push(state_of.len() as u32);
            state_of.resize(state_of.len() + chances.len().max(1), state as u32);
        }
        ensure!(
            state_of.len() <= MAX_SUBSTATES,
            "states times duration_limit exceeds {MAX_SUBSTATES}: lower the limit"
        );
        let silent = |state: usize| (state_of.len() + state) as u32;
        let (mut edges, mut weights) = (Vec::new(), Vec::new());
        for (state, chances) in chances.iter().enumerate() {
            for (substate, &[staying, leaving]) in (firsts[state]..).zip(chances) {
                let oldest = firsts[state] + chances.len() as u32 - 1;
                edges.extend([(substate, oldest.min(substate + 1)), (substate, silent(state))]);
                weights.extend([staying, leaving]);
            }
        }
        for at in (0..self.allowed.len()).filter(|&at| self.allowed[at]) {
            let (from, to) = (at / self.states, at % self.states);
            let source = if chances[from].is_empty() { firsts[from] } else { silent(from) };
            edges.push((source, firsts[to]));
            weights.push(values[at]);
        }
        let graph = Arc::new(Graph::sparse(self.states, state_of, self.states, edges));
        if drives.is_empty() {
            return Ok((graph, Weights::Constant(weights)));
        }
        let entries = (0..weights.len()).collect();
        let by_row = Arc::new(Driven { graph: graph.clone(), weights, drives });
        Ok((graph, Weights::Varying { by_row, entries }))
    }

    fn life_tables(&self, chain: &Chain) -> Option<LifeTables> {
        let Weights::Constant(weights) = &chain.weights else { return None };
        let mut forks = vec![&[][..]; self.states];
        self.forks(chain, weights).for_each(|(sojourn, own)| forks[sojourn.state] = own);
        let first = |state| chain.graph.state_of.partition_point(|&own| own < state);
        let tables = (0..).zip(forks).map(|(state, forks)| LifeTable::new(first(state), forks));
        let jump_edges: Vec<usize> =
            (0..self.allowed.len()).filter(|&at| self.allowed[at]).collect();
        let mut jumps = vec![0.0; self.allowed.len()];
        jump_edges.iter().rev().zip(weights.iter().rev()).for_each(|(&at, &jump)| jumps[at] = jump);
        Some(LifeTables {
            tables: tables.collect(),
            weights: weights.to_vec(),
            logs: OnceLock::new(),
            jumps,
            jump_edges,
        })
    }

    fn start(&self, counts: &[f64], update: &mut Update) -> Result<()> {
        self.jumps.update(counts, update);
        for sojourn in &self.sojourns {
            let row = &counts[sojourn.state * self.states..][..self.states];
            let staying = (row[sojourn.state] / row.iter().sum::<f64>())
                .clamp(0.3, 1.0 - 1.0 / self.horizon.clamp(2, MAX_DURATION) as f64);
            sojourn.start(staying, &mut update.part(sojourn.values.clone()))?;
        }
        Ok(())
    }

    fn update(&self, chain: &Chain, statistics: &[f64], update: &mut Update) -> Result<()> {
        self.jumps.update(&chain.transition_counts(statistics), update);
        self.for_each_sojourn((chain, statistics), |sojourn, seen| {
            sojourn.update(seen, &mut update.part(sojourn.values.clone()))
        })
    }

    fn derivatives(
        &self,
        chain: &Chain,
        values: &[f64],
        statistics: &[f64],
        out: &mut Derivatives,
    ) -> Result<()> {
        let jumps = &values[..self.states * self.states];
        self.jumps.derivatives(jumps, &chain.transition_counts(statistics), out);
        self.for_each_sojourn((chain, statistics), |sojourn, seen| {
            let own = sojourn.values.clone();
            sojourn.derivatives(&values[own.clone()], seen, &mut out.part(own))
        })
    }

    fn mean_sojourns(&self, values: &[f64]) -> Result<Vec<f64>> {
        if self.driven().next().is_some() {
            return Err(varies());
        }
        let mut means = geometric_sojourns(&values[..self.states * self.states]);
        for Sojourn { state, family, values: own, .. } in &self.sojourns {
            means[*state] = 1.0 + family.density(&values[own.clone()])?.mean(0, 0, &[0.0]);
        }
        Ok(means)
    }

    fn long_run_shares(&self, values: &[f64]) -> Result<Vec<f64>> {
        let mut shares =
            stationary::distribution(&values[..self.states * self.states], self.states)?;
        // The jumps visit a timed state once a sojourn, however long that is.
        let means = self.mean_sojourns(values)?;
        self.sojourns.iter().for_each(|sojourn| shares[sojourn.state] *= means[sojourn.state]);
        normalise(&mut shares);
        Ok(shares)
    }

    fn untracked_sojourns(&self, chain: &Chain) -> Vec<f64> {
        let mut shares = vec![0.0; self.states];
        for (sojourn, chances) in self.forks(chain, &self.typical_weights(chain)) {
            shares[sojourn.state] = chances.iter().map(|[staying, _]| staying).product();
        }
        shares
    }
}
