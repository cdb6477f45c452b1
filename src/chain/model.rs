//! The parameters of a chain: where a sequence starts, how its state moves, and when it ends.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::ends::{self, EndCounts};
use super::gaps::Gaps;
use super::history::History;
use super::initial::{self, Initial};
use super::transition::{TransitionModel, TransitionSetting, Transitions};
use super::{Chain, Graph, is_left_right};
use crate::data::input::Input;
use crate::data::support::Support;
use crate::error::{Result, ensure, invalid};
use crate::limits::MAX_JUMPING;
use crate::params::{Derivatives, ParameterBlock, Update};

/// What an E-step gathers for the chain.
#[derive(Clone, Copy)]
pub(crate) struct ChainStatistics<'a> {
    /// The expected number of sequences that start in each state.
    pub starts: &'a [f64],
    /// The same for each history, if the graph has several for a state.
    pub first_histories: &'a [f64],
    /// The expected number that are known to end in each state, if they can end.
    pub ends: &'a [f64],
    /// The expected count of each edge, or what [`RowWeights`](super::RowWeights) gather.
    pub transitions: &'a [f64],
}

/// What lies over the chain of the transition model.
#[derive(Clone, Copy)]
pub(crate) struct Layers {
    pub ends: bool,
    /// The number of histories that emissions tell apart in each state.
    pub histories: usize,
    /// The column of the steps into each row.
    pub gaps: Option<usize>,
}

/// Its values are the K probabilities of the start, those of the transition model, and any K
/// chances of ending.
pub(crate) struct ChainModel {
    pub states: usize,
    /// Which transitions between states can happen, in row-major order.
    pub allowed: Vec<bool>,
    /// If it is a mixture of chains: the states of each, whose starts sum to one.
    pub clusters: Vec<Range<usize>>,
    pub initial: Box<dyn Initial>,
    pub transitions: Box<dyn TransitionModel>,
    pub layers: Layers,
    pub transition_values: Range<usize>,
    /// The steps between two rows, and the rows in a sequence, that a fit starts by assuming.
    typical: (f64, f64),
    /// If there is one graph: what the layers over it share.
    history: Option<History>,
    gaps: OnceLock<Arc<Gaps>>,
}

impl ChainModel {
    pub fn new(
        kind: &Transitions,
        layers: Layers,
        mut setting: TransitionSetting,
        clusters: Vec<Range<usize>>,
    ) -> Result<Self> {
        let (states, transitions) = (setting.states, kind.build(&mut setting)?);
        let initial = initial::build(setting.beginning, &clusters, &*transitions)?;
        ensure!(
            clusters.is_empty() || !matches!(kind, Transitions::HigherOrder { .. }),
            "clusters do not combine with a higher order: most histories would span two of them"
        );
        if let Some(stuck) =
            setting.allowed.chunks_exact(states).position(|row| !row.contains(&true))
        {
            return Err(invalid!(
                "state {stuck} has no move: allow one, and to make it absorbing let it move to \
                 itself with no duration family"
            ));
        }
        ensure!(
            !(layers.ends && kind.is_continuous()),
            "endprob is a chance for each row, which continuous time does not count: give the model \
             an absorbing state, and list it as exact"
        );
        let history = transitions.graph().filter(|_| layers.histories > 1).map(|graph| {
            ensure!(
                graph.histories == 1,
                "centred lags do not combine with a stationary start at a higher order: leave the \
                 start free"
            );
            History::new(graph, layers.histories)
        });
        let len: usize = transitions.blocks().iter().map(ParameterBlock::len).sum();
        let steps = layers.gaps.map_or(1.0, |column| setting.typical(column).max(1.0));
        let model = Self {
            states,
            typical: (steps, setting.known.longest.clamp(2, 1 << 30) as f64),
            allowed: setting.allowed,
            clusters,
            initial,
            transitions,
            layers,
            transition_values: states..states + len,
            history: history.transpose()?,
            gaps: OnceLock::new(),
        };
        ensure!(
            layers.gaps.is_none() || model.jumps(),
            "only constant transitions with at most {MAX_JUMPING} substates cross a gap at once: \
             fill it with blank rows"
        );
        Ok(model)
    }

    pub fn blocks(&self) -> Vec<ParameterBlock> {
        let ends = self.layers.ends.then(|| ends::block(self.states));
        let start = self.initial.blocks(self.states);
        start.into_iter().chain(self.transitions.blocks()).chain(ends).collect()
    }

    /// The places of any chances of ending.
    pub fn end_values(&self) -> Range<usize> {
        let first = self.transition_values.end;
        first..first + if self.layers.ends { self.states } else { 0 }
    }

    /// Valid values that favour no state.
    pub fn neutral(&self) -> Vec<f64> {
        let ends = vec![(self.typical.0 * self.typical.1).recip(); self.end_values().len()];
        let mut start = vec![1.0 / self.states as f64; self.states];
        self.clusters.iter().for_each(|own| start[own.clone()].fill(1.0 / own.len() as f64));
        [start, self.transitions.neutral(), ends].concat()
    }

    /// The cluster of a state, which is zero if there are none.
    pub fn cluster_of(&self, state: usize) -> usize {
        self.clusters.partition_point(|cluster| cluster.end <= state)
    }

    /// The columns that its weights depend on.
    pub fn inputs(&self) -> Vec<Input> {
        match self.layers.gaps {
            Some(column) => vec![Input { column, lag: -1, support: Support::STEPS }],
            None => self.transitions.inputs(),
        }
    }

    /// The number of histories that the graph has for each state.
    pub fn histories(&self) -> usize {
        self.layers.histories * self.transitions.graph().map_or(1, |graph| graph.histories)
    }

    /// Whether it could cross a gap by a power of its matrix.
    pub fn jumps(&self) -> bool {
        let is_small = |graph: &Arc<Graph>| graph.nodes() * self.layers.histories <= MAX_JUMPING;
        self.transitions.graph().is_some_and(is_small) && self.transitions.inputs().is_empty()
    }

    /// Whether the chain can never return to an earlier state.
    pub fn is_left_right(&self) -> bool {
        self.can_move() && is_left_right(self.states, &self.allowed)
    }

    /// Whether the state ever changes. If not, the states are classes of sequences.
    pub fn can_move(&self) -> bool {
        let mut moves = self.allowed.iter().enumerate();
        moves.any(|(at, &allowed)| allowed && !at.is_multiple_of(self.states + 1))
    }

    /// Whether all its chains have the same graph, and so can share lanes.
    pub fn has_one_graph(&self) -> bool {
        self.transitions.graph().is_some()
    }

    /// Whether its chains are one constant transition matrix, and are worked on as such.
    pub fn is_dense(&self) -> bool {
        let is_dense = self.transitions.graph().is_some_and(|graph| graph.is_dense());
        is_dense && self.inputs().is_empty() && !self.layers.ends && self.layers.histories == 1
    }

    /// Sets any values that follow from the others, and makes the chain.
    pub fn chain(&self, values: &mut [f64]) -> Result<Chain> {
        let mut chain = self.base(values)?;
        if self.layers.ends {
            chain = ends::chain(chain, &values[self.end_values()]);
        }
        match &self.history {
            Some(history) => chain = history.chain(chain),
            None if self.layers.histories > 1 => {
                chain = History::new(&chain.graph, self.layers.histories)?.chain(chain)
            }
            None => chain.life_tables = self.transitions.life_tables(&chain).map(Arc::new),
        }
        if self.layers.gaps.is_some() {
            let gaps = self.gaps.get_or_init(|| Arc::new(Gaps::new(&chain.graph)));
            chain = gaps.chain(chain, !self.layers.ends);
        }
        Ok(chain)
    }

    fn base(&self, values: &mut [f64]) -> Result<Chain> {
        let (start, own) = values[..self.transition_values.end].split_at_mut(self.states);
        let (graph, weights) = self.transitions.weights(own)?;
        if let Some(derived) = self.initial.derive((&*self.transitions, &graph), own, start)? {
            return Ok(Chain::new(graph, derived, weights));
        }
        let start = |state: usize| start[state] / self.clusters.len().max(1) as f64;
        let mut opening = vec![0.0; graph.substates()];
        (0..self.states).for_each(|at| opening[self.transitions.opening(&graph, at)] = start(at));
        let scaled_start = self.transitions.faint_start(own).map(|share| {
            let raised = |(at, own): (usize, &f64)| own.max(share * start(graph.current(at)));
            opening.iter().enumerate().map(raised).collect()
        });
        Ok(Chain { scaled_start, ..Chain::new(graph, opening, weights) })
    }

    /// Starting values that move from row to row about as often as the positive `counts` say.
    pub fn start(&self, counts: &[f64], update: &mut Update) -> Result<()> {
        let mut counts = counts.to_vec();
        for (state, row) in counts.chunks_exact_mut(self.states).enumerate() {
            row[state] += (self.typical.0 - 1.0) * row.iter().sum::<f64>();
        }
        self.transitions.start(&counts, &mut update.part(self.transition_values.clone()))
    }

    fn end_counts<'a>(&self, chain: &Arc<Chain>, statistics: ChainStatistics<'a>) -> EndCounts<'a> {
        let moves = chain.moves(statistics.transitions);
        let continued = moves.chunks_exact(self.states).map(|row| row.iter().sum()).collect();
        EndCounts { ended: statistics.ends, continued }
    }

    /// The M-step. `chain` is the one that the statistics were gathered under.
    pub fn update(
        &self,
        chain: &Arc<Chain>,
        statistics: ChainStatistics,
        update: &mut Update,
    ) -> Result<()> {
        if self.layers.ends {
            self.end_counts(chain, statistics).update(&mut update.part(self.end_values()));
        }
        self.initial.update(
            (&*self.transitions, chain.base()),
            ChainStatistics {
                transitions: &chain.of_base(statistics.transitions.into(), true),
                ..statistics
            },
            &mut update.part(0..self.transition_values.end),
        )
    }

    pub fn derivatives(
        &self,
        (chain, values): (&Arc<Chain>, &[f64]),
        statistics: ChainStatistics,
        out: &mut Derivatives,
    ) -> Result<()> {
        if self.layers.ends {
            let (counts, own) = (self.end_counts(chain, statistics), self.end_values());
            counts.derivatives(&values[own.clone()], &mut out.part(own));
        }
        let (own, of) = (self.transition_values.clone(), (&*self.transitions, &**chain.base()));
        let transitions = &chain.of_base(statistics.transitions.into(), true);
        let statistics = ChainStatistics { transitions, ..statistics };
        let counts = self.initial.derivatives(of, &values[..own.end], statistics, out);
        self.transitions.derivatives(of.1, &values[own.clone()], &counts, &mut out.part(own))
    }

    /// Prior counts on the transitions that make up for what these statistics lack, if any do.
    pub fn borrowed_counts(
        &self,
        chain: &Arc<Chain>,
        statistics: ChainStatistics,
    ) -> Option<Vec<f64>> {
        self.transitions.borrowed_counts(&chain.of_base(statistics.transitions.into(), true))
    }
}
