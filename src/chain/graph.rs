//! Which transitions a chain has, apart from their probabilities.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::Origins;

/// Nodes are the substates, which emit, and then the silent states, which do not. A transition may
/// pass through one silent state, so that many substates reach many others by few edges.
pub(crate) struct Graph {
    /// The states that have densities of their own. Each is one of the model's with a history.
    pub states: usize,
    /// How many of those each of the model's states has: one, unless earlier states matter.
    pub histories: usize,
    pub state_of: Vec<u32>,
    pub silent_states: usize,
    /// `None` joins every state to every state, in row-major order.
    edges: Option<Vec<(u32, u32)>>,
    links: OnceLock<Links>,
    origins: OnceLock<Option<Origins>>,
}

pub(crate) struct Links {
    pub incoming: Adjacency,
    pub outgoing: Adjacency,
}

/// The far end of an edge.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub node: u32,
    pub edge: u32,
}

pub(crate) struct Adjacency {
    firsts: Vec<usize>,
    links: Vec<Link>,
}

/// An [`Adjacency`] as slices, which a loop can keep in registers.
#[derive(Clone, Copy)]
pub(crate) struct Neighbours<'a> {
    firsts: &'a [usize],
    links: &'a [Link],
}

impl Adjacency {
    fn new(nodes: usize, edges: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut ends: Vec<_> =
            edges.enumerate().map(|(edge, (near, far))| (near, far, edge)).collect();
        ends.sort_unstable();
        Self {
            firsts: (0..=nodes).map(|node| ends.partition_point(|end| end.0 < node)).collect(),
            links: ends
                .iter()
                .map(|&(_, far, edge)| Link { node: far as u32, edge: edge as u32 })
                .collect(),
        }
    }

    #[inline(always)]
    pub fn view(&self) -> Neighbours<'_> {
        Neighbours { firsts: &self.firsts, links: &self.links }
    }

    #[inline(always)]
    pub fn of(&self, node: usize) -> &[Link] {
        self.view().of(node)
    }
}

impl<'a> Neighbours<'a> {
    /// A node's links, lowest neighbour first.
    #[inline(always)]
    pub fn of(self, node: usize) -> &'a [Link] {
        &self.links[self.firsts[node]..self.firsts[node + 1]]
    }

    /// Those of each node in turn.
    #[inline(always)]
    pub fn each(self) -> impl Iterator<Item = &'a [Link]> {
        self.firsts.windows(2).map(move |ends| &self.links[ends[0]..ends[1]])
    }
}

impl Graph {
    pub fn dense(states: usize) -> Self {
        let state_of = (0..states as u32).collect();
        Self { edges: None, ..Self::sparse(states, state_of, 0, Vec::new()) }
    }

    pub fn sparse(
        states: usize,
        state_of: Vec<u32>,
        silent_states: usize,
        edges: Vec<(u32, u32)>,
    ) -> Self {
        let (links, origins) = Default::default();
        Self { states, histories: 1, state_of, silent_states, edges: Some(edges), links, origins }
    }

    /// The same where each run of so many states is one state of the model.
    pub fn remembering(self, histories: usize) -> Self {
        Self { histories, ..self }
    }

    /// Another graph on the same states.
    pub fn with_edges(&self, state_of: Vec<u32>, silent: usize, edges: Vec<(u32, u32)>) -> Self {
        Self::sparse(self.states, state_of, silent, edges).remembering(self.histories)
    }

    /// The graph of some transitions between states. It lists its edges where walking them beats a
    /// dense product. A left-right chain runs in extended range, where every edge saved counts.
    pub fn allowing(states: usize, allowed: &[bool]) -> Self {
        const MAX_LISTED: usize = 1 << 19;
        let count = allowed.iter().filter(|&&allowed| allowed).count();
        let worth_it = 3 * count <= allowed.len() || states > 2 && is_left_right(states, allowed);
        if !worth_it || count > MAX_LISTED {
            return Self::dense(states);
        }
        let edges = (0..allowed.len()).filter(|&at| allowed[at]);
        let edges = edges.map(|at| ((at / states) as u32, (at % states) as u32)).collect();
        Self::sparse(states, (0..states as u32).collect(), 0, edges)
    }

    pub fn is_dense(&self) -> bool {
        self.edges.is_none()
    }

    /// Whether its nodes are just the states.
    pub fn is_plain(&self) -> bool {
        self.silent_states == 0 && self.state_of.iter().copied().eq(0..self.states as u32)
    }

    /// The weights of a plain graph's edges as a matrix.
    pub fn as_matrix<'a>(&self, weights: &'a [f64]) -> Cow<'a, [f64]> {
        if self.is_dense() {
            return Cow::Borrowed(weights);
        }
        let mut matrix = vec![0.0; self.states * self.states];
        self.edges().zip(weights).for_each(|((from, to), &w)| matrix[from * self.states + to] = w);
        Cow::Owned(matrix)
    }

    #[inline(always)]
    pub fn substates(&self) -> usize {
        self.state_of.len()
    }

    #[inline(always)]
    pub fn nodes(&self) -> usize {
        self.substates() + self.silent_states
    }

    #[inline(always)]
    pub fn state(&self, substate: usize) -> usize {
        self.state_of[substate] as usize
    }

    /// The number of states that the model reports.
    #[inline(always)]
    pub fn model_states(&self) -> usize {
        self.states / self.histories
    }

    /// Which of those a substate is in.
    #[inline(always)]
    pub fn current(&self, substate: usize) -> usize {
        match self.histories {
            1 => self.state(substate),
            histories => self.state(substate) / histories,
        }
    }

    pub fn edge_count(&self) -> usize {
        self.edges.as_ref().map_or(self.states * self.states, Vec::len)
    }

    /// The source and target of each edge.
    pub fn edges(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        let states = if self.is_dense() { self.states } else { 0 };
        let listed = self.edges.iter().flatten().map(|&(from, to)| (from as usize, to as usize));
        listed.chain((0..states).flat_map(move |from| (0..states).map(move |to| (from, to))))
    }

    pub fn links(&self) -> &Links {
        self.links.get_or_init(|| Links {
            incoming: Adjacency::new(self.nodes(), self.edges().map(|(from, to)| (to, from))),
            outgoing: Adjacency::new(self.nodes(), self.edges()),
        })
    }

    /// This graph with a memory of where it began, unless that would be too large to be of use.
    pub fn origins(&self) -> Option<&Origins> {
        self.origins.get_or_init(|| Origins::new(self)).as_ref()
    }

    /// Visits each substate that can move to `substate`, with the one or two edges of that
    /// transition.
    #[inline(always)]
    pub fn for_each_source(
        &self,
        substate: usize,
        mut visit: impl FnMut(usize, usize, Option<usize>),
    ) {
        let incoming = &self.links().incoming;
        for last in incoming.of(substate) {
            if (last.node as usize) < self.substates() {
                visit(last.node as usize, last.edge as usize, None);
            } else {
                for first in incoming.of(last.node as usize) {
                    visit(first.node as usize, first.edge as usize, Some(last.edge as usize));
                }
            }
        }
    }

    /// Visits each substate that can move to `substate`, with its log score plus the log of that
    /// transition.
    #[inline(always)]
    pub fn for_each_route(
        &self,
        substate: usize,
        scores: &[f64],
        logs: &[f64],
        mut visit: impl FnMut(usize, f64),
    ) {
        self.for_each_source(substate, |source, first, second| {
            visit(source, scores[source] + logs[first] + second.map_or(0.0, |edge| logs[edge]));
        });
    }

    /// The K x K transitions between the model's states, from the count of each edge.
    pub fn between_states(&self, by_edge: &[f64]) -> Vec<f64> {
        let states = self.model_states();
        // The silent states of state `s` are its way out, so a jump is counted as it leaves those.
        let state = |node: usize| match node.checked_sub(self.substates()) {
            Some(silent) => silent / self.histories,
            None => self.current(node),
        };
        let mut counts = vec![0.0; states * states];
        for ((from, to), count) in
            self.edges().zip(by_edge).filter(|((_, to), _)| *to < self.substates())
        {
            counts[state(from) * states + state(to)] += count;
        }
        counts
    }

    /// Sums values over the substates of each of the model's states, or if there is room for them
    /// of each history.
    pub fn fold(&self, by_substate: impl Iterator<Item = f64>, sums: &mut [f64]) {
        let merged = self.states / sums.len();
        sums.fill(0.0);
        by_substate.enumerate().for_each(|(at, value)| sums[self.state(at) / merged] += value);
    }
}

/// Whether no allowed transition leads back to an earlier state.
pub(crate) fn is_left_right(states: usize, allowed: &[bool]) -> bool {
    allowed.chunks_exact(states).enumerate().all(|(from, row)| !row[..from].contains(&true))
}
