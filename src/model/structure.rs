//! A checked [`Spec`], laid out: where each part's inputs, values and statistics are.

use std::ops::Range;

use super::Spec;
use crate::chain::{
    Beginning, ChainModel, ChainStatistics, Layers, TransitionSetting, Transitions,
};
use crate::data::input::{Input, Inputs};
use crate::data::lacking::Regressed;
use crate::data::profile::Extent;
use crate::data::rows::Loaded;
use crate::data::support::Support;
use crate::data::terms::{Learned, Terms};
use crate::emission::{Family, Setting};
use crate::error::{Result, ensure, invalid};
use crate::limits::{MAX_FEATURES, MAX_HISTORIES, MAX_STATES, MAX_VALUES};
use crate::params::{Domain, ParameterBlock, Parameters, Role, block_of};
use crate::simd::lanes::*;

pub(crate) struct Placed {
    pub family: Box<dyn Family>,
    /// How many of its inputs it emits.
    pub outputs: usize,
    /// How many histories of each state it tells apart.
    pub histories: usize,
    pub inputs: Range<usize>,
    pub blocks: Range<usize>,
    pub values: Range<usize>,
    pub statistics: Range<usize>,
}

/// Values and blocks are the chain's and then each part's. Inputs and statistics are each part's and
/// then the chain's.
pub(crate) struct Structure {
    pub spec: Spec,
    pub chain: ChainModel,
    pub parts: Vec<Placed>,
    pub blocks: Vec<ParameterBlock>,
    pub inputs: Inputs,
    pub chain_values: Range<usize>,
    pub chain_inputs: Range<usize>,
    /// The input that marks the rows at which a sequence ended.
    pub ended: Option<usize>,
    pub emission_statistics: usize,
}

/// What an E-step gathered. As one flat vector, those of separate data merge by addition.
#[derive(Clone, Copy)]
pub(crate) struct Statistics<'a> {
    /// Each part's, at its [`Placed::statistics`].
    pub emissions: &'a [f64],
    pub chain: ChainStatistics<'a>,
}

pub(crate) struct StatisticsMut<'a> {
    pub emissions: &'a mut [f64],
    pub starts: &'a mut [f64],
    pub first_histories: &'a mut [f64],
    pub ends: &'a mut [f64],
    pub transitions: &'a mut [f64],
}

impl Spec {
    /// The terms of the emission at this place if it is a regression, or with `None` of the
    /// transitions.
    pub(crate) fn terms(&self, part: Option<usize>) -> Option<Terms> {
        let Some(part) = part else { return self.transitions.terms() };
        self.emissions.get(part).and_then(|part| part.family.terms(&part.columns))
    }

    /// [`Model::jumps`](super::Model::jumps) and [`Model::look_back`](super::Model::look_back), for
    /// any model of this shape.
    pub fn gap_rules(&self) -> Result<(bool, usize)> {
        let structure = Structure::new(self.clone(), &Parameters::new(), &Extent::UNKNOWN)?;
        Ok((structure.chain.jumps(), structure.inputs.reach()))
    }

    fn learned(&self, part: Option<usize>) -> Option<&Learned> {
        self.learned.iter().find(|learned| learned.part == part)
    }
}

impl Structure {
    /// The zeros of a `transmat` among `given` are ruled out for good, like those of the topology.
    pub fn new(spec: Spec, given: &Parameters, known: &Extent) -> Result<Self> {
        let Spec { states, width, .. } = spec;
        ensure!((1..=MAX_STATES).contains(&states), "n_states is {states}: use 1 to {MAX_STATES}");
        ensure!(spec.ends || spec.ended.is_none(), "ended needs a model with endprob");
        ensure!(
            width <= MAX_FEATURES,
            "X has {width} columns but the limit is {MAX_FEATURES}: rows must be time"
        );
        let of_transitions = spec.learned(None).zip(spec.terms(None));
        of_transitions.as_ref().map(|(learned, terms)| learned.check(terms)).transpose()?;
        let basis = of_transitions.and_then(|(learned, _)| learned.basis.as_ref());
        let clusters = spec.clusters()?;
        let families = families(&spec, known)?;
        let histories = families.iter().map(|(_, histories)| *histories).max().unwrap_or(1);
        let allowed = allowed_transitions(&spec, &clusters, given)?;
        let is_driven = spec.starting_part().is_some() && clusters.is_empty();
        let beginning = match (spec.stationary, is_driven) {
            (false, false) => Beginning::Free,
            (true, false) => Beginning::Stationary,
            (false, true) => Beginning::Driven,
            (true, true) => {
                return Err(invalid!("a start cannot be stationary and have covariates"));
            }
        };
        let chain = ChainModel::new(
            &spec.transitions,
            Layers { ends: spec.ends, histories, gaps: spec.gaps },
            TransitionSetting { states, allowed, known, basis, beginning },
            clusters,
        )?;
        let (mut blocks, mut inputs, mut parts) = (Vec::new(), Vec::new(), Vec::new());
        let chain_values = place(&mut blocks, "", chain.blocks())?;
        let (mut statistics, mut regressions) = (0, Vec::new());
        for (at, (part, (family, histories))) in spec.parts().zip(families).enumerate() {
            let (first_input, first_block, first_statistic) =
                (inputs.len(), blocks.len(), statistics);
            let own = part.family.shrunk(family.blocks(), &part.columns, &known.scales)?;
            let values = place(&mut blocks, &part.name, own)?;
            inputs.extend(family.inputs());
            statistics += family.statistics_len();
            ensure!(
                inputs.len() <= MAX_FEATURES && statistics <= 2 * MAX_VALUES,
                "the model reads too many columns for its states: use fewer columns or lags"
            );
            let terms = spec.terms(Some(at));
            regressions.extend(terms.map(|terms| Regressed::new(terms, first_input..inputs.len())));
            parts.push(Placed {
                family,
                outputs: part.columns.len(),
                histories,
                inputs: first_input..inputs.len(),
                blocks: first_block..blocks.len(),
                values,
                statistics: first_statistic..statistics,
            });
        }
        let chain_inputs = inputs.len()..inputs.len() + chain.inputs().len();
        inputs.extend(chain.inputs());
        let ended = spec.ended.map(|_| inputs.len());
        inputs.extend(spec.ended.map(|column| Input::new(column, Support::FLAG)));
        if let Some(input) = inputs.iter().find(|input| input.column >= width) {
            return Err(invalid!(
                "the model reads column {} but X has {width} columns",
                input.column
            ));
        }
        ensure!(
            spec.constants.iter().all(|(_, low, high)| low <= high),
            "constants has an empty range"
        );
        let range = |input: &Input| spec.constants.iter().find(|each| each.0 == input.column);
        let clamps = (0..)
            .zip(&inputs)
            .filter(|(_, input)| input.support != Support::FIRST_ROW)
            .filter_map(|(at, input)| range(input).map(|each| (at, each.1, each.2)));
        let (clamps, names) = (clamps.collect(), spec.column_names.clone());
        let inputs = Inputs { list: inputs, width, names, regressions, clamps };
        let emitted = || spec.emissions.iter().flat_map(|part| &part.columns);
        let drivers = inputs.list[chain_inputs.clone()]
            .iter()
            .filter(|input| !input.opens() && emitted().any(|&column| column == input.column));
        let regressors = parts.iter().zip(&spec.emissions).flat_map(|(placed, part)| {
            let own = inputs.list[placed.inputs.clone()][placed.outputs..].iter();
            own.filter(|input| input.lag == 0 && part.columns.contains(&input.column))
        });
        if let Some(input) = drivers.chain(regressors).next() {
            return Err(invalid!(
                "column {} is a covariate of its own row: use lags=, or a copy of it shifted down one row",
                inputs.name(input.column)
            ));
        }
        Ok(Self {
            spec,
            chain,
            parts,
            blocks,
            inputs,
            chain_values,
            chain_inputs,
            ended,
            emission_statistics: statistics,
        })
    }

    pub fn block(&self, name: &str) -> Result<&ParameterBlock> {
        self.shown_blocks().iter().find(|block| block.name == name).ok_or_else(|| {
            let names: Vec<_> = self.shown_blocks().iter().map(|block| &block.name).collect();
            invalid!("the model has no parameter {name:?}: its parameters are {names:?}")
                .about(name)
        })
    }

    /// The coefficients of the emission at this place, or with `None` of the transitions.
    fn coefficients(&self, part: Option<usize>) -> Option<&ParameterBlock> {
        let (role, among) = match part {
            Some(part) => (Role::Location, &self.blocks[self.parts[part].blocks.clone()]),
            None => (Role::Transitions, &self.blocks[..]),
        };
        among.iter().find(|block| block.role == role && block.domain == Domain::Real)
    }

    /// The values that are coefficients of terms which the training data could not tell from
    /// earlier ones. They are not free.
    pub fn aliased(&self) -> impl Iterator<Item = usize> {
        let found = self.spec.learned.iter().filter_map(|learned| {
            Some((learned, self.spec.terms(learned.part)?, self.coefficients(learned.part)?))
        });
        found.flat_map(|(learned, terms, block)| {
            let rows = block.range().skip(block.row_len() - terms.len()).step_by(block.row_len());
            rows.flat_map(|first| learned.aliased.iter().map(move |term| first + term))
        })
    }

    /// A bit for each row of a chunk in which something is observed. `bridges` says whether the
    /// part at a place scores rows that lack a regressor.
    pub fn observed(
        &self,
        level: Level,
        (loaded, chunk): (&Loaded, usize),
        bridges: impl Fn(usize) -> bool,
    ) -> u8 {
        self.parts.iter().enumerate().fold(0, |observed, (at, part)| {
            let rows = loaded.rows(level, part.inputs.clone());
            let scored = (part.outputs, rows.lacking().is_some() && bridges(at));
            observed
                | dispatch!(level, |simd| rows.observed(simd, scored, chunk).to_bitmask()) as u8
        })
    }

    /// Rough nanoseconds of a forward pass over one row, given those of its `transitions`.
    pub fn cost(&self, transitions: f64) -> f64 {
        let emissions: f64 = self.parts.iter().map(|part| part.family.cost()).sum();
        1.0 + 0.3 * self.inputs.list.len() as f64
            + emissions * (self.spec.states * self.chain.histories()) as f64
            + transitions
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.range().end)
    }

    /// The mean length of a stay in each state under some values. The end of a sequence ends one too.
    pub fn mean_stays(&self, values: &[f64]) -> Result<Vec<f64>> {
        let ChainModel { transitions, transition_values, .. } = &self.chain;
        let mut means = transitions.mean_sojourns(&values[transition_values.clone()])?;
        ensure!(
            !self.spec.ends || self.spec.transitions == Transitions::Constant,
            "with endprob, only a plain chain has its mean stays worked out: use time_to, or read \
             durations_ for the stays that are not cut short"
        );
        for (mean, end) in means.iter_mut().zip(&values[self.chain.end_values()]) {
            *mean = (end + (1.0 - end) / *mean).recip();
        }
        Ok(means)
    }

    /// The probabilities of the transitions, if they are parameters themselves.
    pub fn transmat(&self) -> Option<&ParameterBlock> {
        self.blocks.iter().find(|block| block.role == Role::Transmat)
    }

    /// Whether a block's values follow from the others.
    pub fn is_derived(&self, block: &ParameterBlock) -> bool {
        block.role == Role::Start
            && block.domain == Domain::Simplex
            && self.chain.initial.is_derived()
    }

    /// Those that callers see. With log odds on the start, derived probabilities stand for nothing.
    pub fn shown_blocks(&self) -> &[ParameterBlock] {
        let hides_start = self.spec.starting_part().is_some() && self.chain.initial.is_derived();
        &self.blocks[usize::from(hides_start)..]
    }

    /// Whether a value is anything but a structural zero.
    pub fn exists(&self, at: usize) -> bool {
        let block = block_of(&self.blocks, at);
        block.exists.get(at - block.offset) != Some(&false)
    }

    /// The lengths of the statistics that come before those of the transitions.
    pub fn statistics_lens(&self) -> [usize; 4] {
        let (states, histories) = (self.spec.states, self.chain.histories());
        let first_histories = if histories > 1 { states * histories } else { 0 };
        [self.emission_statistics, states, first_histories, self.chain.end_values().len()]
    }

    /// Names the parts of what an E-step gathered.
    pub fn statistics<'a>(&self, mut flat: &'a [f64]) -> Statistics<'a> {
        let [emissions, starts, first_histories, ends] =
            self.statistics_lens().map(|len| flat.split_off(..len).unwrap_or_default());
        let chain = ChainStatistics { starts, first_histories, ends, transitions: flat };
        Statistics { emissions, chain }
    }

    /// The same, to add to.
    pub fn statistics_mut<'a>(&self, mut flat: &'a mut [f64]) -> StatisticsMut<'a> {
        let [emissions, starts, first_histories, ends] =
            self.statistics_lens().map(|len| flat.split_off_mut(..len).unwrap_or_default());
        StatisticsMut { emissions, starts, first_histories, ends, transitions: flat }
    }

    /// Valid values that treat all states alike, overwritten by those that are given.
    pub fn values_from(&self, given: &Parameters) -> Result<Vec<f64>> {
        let mut values = self.chain.neutral();
        self.parts.iter().for_each(|part| values.extend(part.family.neutral()));
        for (name, array) in given {
            self.block(name)?.assign(array, &mut values)?;
        }
        Ok(values)
    }

    /// The parameters that a model needs and that are not among `given`.
    pub fn missing<'a>(&'a self, given: &Parameters) -> Vec<&'a str> {
        let needed = self.blocks.iter().filter(|block| !self.is_derived(block));
        needed.map(|block| block.name.as_str()).filter(|name| !given.contains_key(*name)).collect()
    }

    pub fn parameters(&self, values: &[f64]) -> Parameters {
        self.shown_blocks().iter().map(|block| (block.name.clone(), block.array(values))).collect()
    }
}

/// Each part's family, with the number of histories that it tells apart in a state.
fn families(spec: &Spec, known: &Extent) -> Result<Vec<(Box<dyn Family>, usize)>> {
    let (states, scales) = (spec.states, &known.scales[..]);
    let families = spec.parts().enumerate().map(|(at, part)| {
        ensure!(part.columns.len() <= spec.width, "an emission reads more columns than X has");
        let setting = Setting { states, components: None, columns: &part.columns, scales };
        let family = part.family.build_with(&setting, spec.learned(Some(at)))?;
        let histories = states.saturating_pow(family.memory().min(64) as u32);
        ensure!(
            histories.saturating_mul(states) <= MAX_HISTORIES,
            "{states} states with {} centred lags have more than {MAX_HISTORIES} histories: use \
             fewer of either",
            family.memory()
        );
        Ok((family, histories))
    });
    families.collect()
}

/// Appends blocks, and returns the values that they cover.
fn place(
    blocks: &mut Vec<ParameterBlock>,
    prefix: &str,
    new: Vec<ParameterBlock>,
) -> Result<Range<usize>> {
    let start = blocks.last().map_or(0, |last| last.range().end);
    let mut end = start;
    for block in new {
        let name =
            if prefix.is_empty() { block.name.clone() } else { format!("{prefix}.{}", block.name) };
        ensure!(
            blocks.iter().all(|other| other.name != name),
            "two parameters are named {name:?}: name the parts"
        );
        ensure!(
            end.saturating_add(block.len()) <= MAX_VALUES,
            "{name} of shape {:?} takes the model past {MAX_VALUES} values: make it smaller",
            block.shape
        );
        let offset = end;
        end += block.len();
        blocks.push(ParameterBlock { name, offset, ..block });
    }
    Ok(start..end)
}

fn allowed_transitions(
    spec: &Spec,
    clusters: &[Range<usize>],
    given: &Parameters,
) -> Result<Vec<bool>> {
    let states = spec.states;
    let mut allowed = vec![spec.topology.is_none(); states * states];
    for &(from, to) in spec.topology.iter().flatten() {
        ensure!(
            from.max(to) < states,
            "topology has the move ({from}, {to}) but there are {states} states"
        );
        allowed[from * states + to] = true;
    }
    for cluster in clusters {
        for row in allowed[cluster.start * states..cluster.end * states].chunks_exact_mut(states) {
            row[..cluster.start].fill(false);
            row[cluster.end..].fill(false);
        }
    }
    let intensities = given.get("transitions.intensities");
    for (at, _) in (intensities.filter(|given| given.shape() == [states, states]).into_iter())
        .flat_map(|given| given.iter().enumerate().filter(|(_, rate)| **rate == 0.0))
    {
        allowed[at] = false;
    }
    // A row that would be left with nothing is wrong in a way that its own check explains better.
    if let Some(transmat) =
        given.get("transmat").filter(|transmat| transmat.shape() == [states, states])
    {
        for (allowed, row) in allowed.chunks_exact_mut(states).zip(transmat.rows()) {
            if allowed.iter().zip(row).any(|(&allowed, &chance)| allowed && chance != 0.0) {
                allowed
                    .iter_mut()
                    .zip(row)
                    .for_each(|(allowed, &chance)| *allowed &= chance != 0.0);
            }
        }
    }
    Ok(allowed)
}
