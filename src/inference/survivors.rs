//! The tree of best paths into each substate, for exact Viterbi decoding as rows arrive.
//!
//! A node stays alive while some path into the newest row runs through it. When one node of the
//! oldest row is left, every future best path goes through it, so its state is final. Each node
//! dies once, so a row costs constant time on average.

mod moves;

use std::collections::VecDeque;
use std::hint::select_unpredictable;

use serde::{Deserialize, Serialize};

pub(super) use self::moves::Moves;
use crate::chain::Graph;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Node {
    parent: u32,
    /// Its living children. A reachable substate of the newest row counts itself.
    holders: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Survivors {
    /// By substate: the score of the best path into the newest row, less the best of them.
    scores: Vec<f64>,
    /// The undecided rows, oldest first, a node for each substate.
    nodes: VecDeque<Node>,
    /// The living nodes in each undecided row.
    alive: VecDeque<u32>,
    pub decided: Vec<u32>,
    /// The substate that was last decided.
    #[serde(default)]
    last: Option<u32>,
    /// The substates of the path that was last best, for the oldest undecided rows.
    #[serde(skip)]
    traced: VecDeque<usize>,
    #[serde(skip)]
    spare: (Vec<f64>, Vec<u32>),
}

/// One step of Viterbi's recursion. It writes the score of the best path into each substate, less
/// the best of them, and the substate that it comes from. `arrival` holds the logs of the edges, or
/// of the start if there are no scores from `before`.
#[inline]
pub(super) fn choose(
    graph: &Graph,
    before: Option<&[f64]>,
    (arrival, log_densities): (&[f64], &[f64]),
    (scores, parents): (&mut [f64], &mut [u32]),
) {
    let (substates, mut peak) = (scores.len(), f64::MIN);
    for (substate, (score, parent)) in scores.iter_mut().zip(parents).enumerate() {
        let mut best = (0, f64::NEG_INFINITY);
        let mut offer = |source, score: f64| {
            best = select_unpredictable(score > best.1, (source, score), best);
        };
        match before {
            None => offer(0, arrival[substate]),
            Some(before) if graph.is_dense() => {
                for (source, score) in before.iter().enumerate() {
                    offer(source, score + arrival[source * substates + substate]);
                }
            }
            Some(before) => graph.for_each_route(substate, before, arrival, offer),
        }
        (*parent, *score) = (best.0 as u32, best.1 + log_densities[graph.state(substate)]);
        peak = select_unpredictable(*score > peak, *score, peak);
    }
    scores.iter_mut().for_each(|score| *score -= peak);
}

impl Survivors {
    /// Those that follow a row with these scores, and know nothing of the paths up to it.
    pub fn after(scores: Vec<f64>) -> Self {
        Self { scores, ..Self::default() }
    }

    pub fn undecided(&self) -> usize {
        self.alive.len()
    }

    /// Whether any further rows would add the same decisions to both.
    pub fn has_paths_of(&self, other: &Self) -> bool {
        self.scores == other.scores && self.nodes == other.nodes && self.last == other.last
    }

    pub fn without_decided(&self) -> Self {
        let (nodes, alive) = (self.nodes.clone(), self.alive.clone());
        Self { nodes, alive, last: self.last, ..Self::after(self.scores.clone()) }
    }

    /// Becomes `later`, whose decisions follow its own.
    pub fn continue_as(&mut self, mut later: Self) {
        if !self.decided.is_empty() {
            self.decided.append(&mut later.decided);
            later.decided = std::mem::take(&mut self.decided);
        }
        *self = later;
    }

    /// The same among more `substates`, with its own at these `places`, if it has so many.
    pub fn spread(&self, places: &[usize], substates: usize) -> Option<Self> {
        let rows = self.alive.len();
        (self.scores.len() == places.len() && self.nodes.len() == rows * places.len())
            .then_some(())?;
        let mut scores = vec![f64::NEG_INFINITY; substates];
        places.iter().zip(&self.scores).for_each(|(&place, &score)| scores[place] = score);
        let mut nodes = vec![Node { parent: 0, holders: 0 }; rows * substates];
        for (at, node) in self.nodes.iter().enumerate() {
            let parent = *places.get(node.parent as usize)? as u32;
            nodes[at / places.len() * substates + places[at % places.len()]] =
                Node { parent, ..*node };
        }
        let (alive, decided) = (self.alive.clone(), self.decided.clone());
        Some(Self { nodes: nodes.into(), alive, decided, ..Self::after(scores) })
    }

    /// Whether this could have come from a chain with this graph. It may be from a file.
    pub fn fits(&self, graph: &Graph) -> bool {
        let (substates, rows) = (graph.substates(), self.alive.len());
        let has_shape = self.nodes.len() == rows * substates
            && (self.scores.len() == substates || self.scores.is_empty() && rows == 0)
            && self.nodes.iter().all(|node| (node.parent as usize) < substates)
            && self.decided.iter().all(|&state| (state as usize) < graph.model_states())
            && self.last.is_none_or(|last| (last as usize) < substates);
        let mut holders: Vec<u32> =
            self.scores.iter().map(|&score| u32::from(score > f64::NEG_INFINITY)).collect();
        has_shape
            && (0..rows).rev().all(|row| {
                let nodes = self.nodes.range(row * substates..(row + 1) * substates);
                let living = nodes.clone().filter(|node| node.holders > 0);
                let agrees = nodes.map(|node| &node.holders).eq(&holders);
                holders.fill(0);
                living.clone().for_each(|node| holders[node.parent as usize] += 1);
                agrees && living.count() == self.alive[row] as usize
            })
    }

    /// The scores at the newest row, if it has had any.
    pub fn scores(&self) -> &[f64] {
        &self.scores
    }

    /// Adds a row, whose logs are as for [`choose`].
    pub fn push(&mut self, moves: &Moves, logs: (&[f64], &[f64])) {
        let (substates, rows) = (moves.graph.substates(), self.alive.len());
        let ((mut scores, mut parents), mut alive) = (std::mem::take(&mut self.spare), 0);
        scores.resize(substates, 0.0);
        parents.resize(substates, 0);
        let before = Some(&self.scores[..]).filter(|scores| !scores.is_empty());
        choose(&moves.graph, before, logs, (&mut scores, &mut parents));
        for (&score, &parent) in scores.iter().zip(&parents) {
            let holders = u32::from(score > f64::NEG_INFINITY);
            if rows > 0 {
                self.nodes[(rows - 1) * substates + parent as usize].holders += holders;
            }
            self.nodes.push_back(Node { parent, holders });
            alive += holders;
        }
        self.alive.push_back(alive);
        for substate in 0..if rows > 0 { substates } else { 0 } {
            if self.scores[substate] > f64::NEG_INFINITY {
                self.release(rows - 1, substate);
            }
        }
        self.spare = (std::mem::replace(&mut self.scores, scores), parents);
        while self.alive.front() == Some(&1) {
            let substate = self.nodes.iter().position(|node| node.holders > 0).unwrap_or(0);
            self.decide(moves, substate);
        }
    }

    /// Adds several rows at once, given the `parents` in each and the `scores` at the last.
    pub fn append(&mut self, moves: &Moves, scores: &[f64], parents: &[u32]) {
        let (substates, known) = (scores.len(), self.alive.len());
        scores.clone_into(&mut self.scores);
        self.nodes.extend(parents.iter().map(|&parent| Node { parent, holders: 0 }));
        self.alive.resize(known + parents.len() / substates, 0);
        let (nodes, holders) = (self.nodes.make_contiguous(), &mut self.spare.1);
        holders.clear();
        holders.extend(scores.iter().map(|&score| u32::from(score > f64::NEG_INFINITY)));
        // Holders are counted afresh, back to where the paths meet or are as they were.
        let mut rows = nodes.chunks_exact_mut(substates).enumerate().rev();
        let (merged, mut substate) = loop {
            let Some((row, own)) = rows.next() else { return };
            if row < known && own.iter().map(|node| &node.holders).eq(&*holders) {
                return;
            }
            own.iter_mut()
                .zip(&mut *holders)
                .for_each(|(node, count)| node.holders = std::mem::take(count));
            let living = own.iter().filter(|node| node.holders > 0);
            living.clone().for_each(|node| holders[node.parent as usize] += 1);
            self.alive[row] = living.count() as u32;
            if self.alive[row] == 1 {
                break (row + 1, own.iter().position(|node| node.holders > 0).unwrap_or(0));
            }
        };
        let first = self.decided.len();
        self.decided.resize(first + merged, 0);
        for (row, decided) in self.decided[first..].iter_mut().enumerate().rev() {
            *decided = substate as u32;
            substate = nodes[row * substates + substate].parent as usize;
        }
        for decided in &mut self.decided[first..] {
            let parent = std::mem::replace(&mut substate, *decided as usize);
            *decided = moves.decide(&mut self.last, (parent, substate));
        }
        self.nodes.drain(..merged * substates);
        self.alive.drain(..merged);
        self.traced.clear();
    }

    /// Drops one hold on a node, and on each ancestor that then has no other child.
    fn release(&mut self, row: usize, mut substate: usize) {
        for row in (0..=row).rev() {
            let node = &mut self.nodes[row * self.scores.len() + substate];
            node.holders -= 1;
            if node.holders > 0 {
                return;
            }
            self.alive[row] -= 1;
            substate = node.parent as usize;
        }
    }

    fn decide(&mut self, moves: &Moves, substate: usize) {
        let parent = self.nodes[substate].parent as usize;
        self.decided.push(moves.decide(&mut self.last, (parent, substate)));
        self.nodes.drain(..moves.graph.substates());
        self.alive.pop_front();
        self.traced.pop_front();
    }

    /// Decides all but the newest `kept` rows by the path that is best now.
    pub fn force(&mut self, moves: &Moves, kept: usize) {
        let forced = self.alive.len().saturating_sub(kept);
        if forced == 0 {
            return;
        }
        let mut substate = self.scores.iter().position(|&score| score == 0.0).unwrap_or(0);
        // The best path seldom changes far back, so the walk stops where it meets the last one.
        self.traced.resize(self.alive.len(), usize::MAX);
        for row in (0..self.alive.len()).rev() {
            if std::mem::replace(&mut self.traced[row], substate) == substate {
                break;
            }
            substate = self.nodes[row * self.scores.len() + substate].parent as usize;
        }
        (0..forced).for_each(|_| self.decide(moves, self.traced[0]));
    }
}
