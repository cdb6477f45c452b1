//! The best paths of each of many streams.
//!
//! A tree of survivors lies in several places in memory, and to visit those of every stream at every
//! row would cost more than filtering does. So unless decisions are forced, each row's choices wait
//! in one vector, and join their tree some dozens at a time.

use crate::error::Result;
use crate::inference::stream::decoding::Decoding;
use crate::inference::survivors::Survivors;
use crate::runtime::Runtime;

/// The most rows of one stream that wait, and the most choices in them.
const WAITING: (usize, usize) = (32, 256);

#[derive(Clone, Copy, Default)]
struct Queue {
    rows: u8,
    has_begun: bool,
}

pub(super) struct Paths {
    decoding: Decoding,
    substates: usize,
    /// The rows that may wait. If it is zero, only the trees are used.
    capacity: usize,
    trees: Vec<Survivors>,
    queues: Vec<Queue>,
    /// By stream: the scores at its newest row, and each substate's parent in the rows that wait.
    scores: Vec<f64>,
    parents: Vec<u32>,
}

impl Paths {
    pub fn new(decoding: Decoding, substates: usize) -> Self {
        let capacity = if decoding.forces() { 0 } else { WAITING.0.min(WAITING.1 / substates) };
        let (trees, queues, scores, parents) = Default::default();
        Self { decoding, substates, capacity, trees, queues, scores, parents }
    }

    pub fn resize(&mut self, count: usize) {
        self.trees.resize_with(count, Survivors::default);
        self.queues.resize(count, Queue::default());
        self.scores.resize(count * self.substates, 0.0);
        self.parents.resize(count * self.substates * self.capacity, 0);
    }

    /// Adds a stream's waiting rows to its tree, or to a copy of that.
    fn completed(&self, stream: usize, mut tree: Survivors) -> Survivors {
        let (substates, rows) = (self.substates, usize::from(self.queues[stream].rows));
        if rows > 0 {
            let parents = &self.parents[stream * substates * self.capacity..][..rows * substates];
            self.decoding.append(
                &mut tree,
                &self.scores[stream * substates..][..substates],
                parents,
            );
        }
        tree
    }

    pub fn get(&self, stream: usize) -> Survivors {
        self.completed(stream, self.trees[stream].clone())
    }

    pub fn set(&mut self, stream: usize, tree: Survivors) {
        self.scores[stream * self.substates..][..tree.scores().len()]
            .copy_from_slice(tree.scores());
        self.queues[stream] = Queue { rows: 0, has_begun: !tree.scores().is_empty() };
        self.trees[stream] = tree;
    }

    /// As [`Decoding::take`].
    pub fn take(&mut self, stream: usize, flush: bool) -> Vec<u32> {
        let tree = std::mem::take(&mut self.trees[stream]);
        let mut tree = self.completed(stream, tree);
        let decided = self.decoding.take(&mut tree, flush);
        self.set(stream, tree);
        decided
    }

    /// Adds rows, given the stream of each and its share of the `logs`. Each thread takes a run of
    /// the streams, and nothing stops them partway.
    pub fn extend(&mut self, streams: &[usize], logs: &[f64], runtime: &Runtime) -> Result<()> {
        let (decoding, substates, capacity) = (&self.decoding, self.substates, self.capacity);
        let (share, len) =
            (self.trees.len().div_ceil(runtime.threads()), logs.len() / streams.len());
        let mut parents = &mut self.parents[..];
        let each = self.trees.chunks_mut(share).zip(self.queues.chunks_mut(share));
        let runs = each.zip(self.scores.chunks_mut(share * substates)).enumerate();
        let runs = runs.map(|(run, ((trees, queues), scores))| {
            let parents = parents.split_off_mut(..scores.len() * capacity).unwrap_or_default();
            Run { first: run * share, trees, queues, scores, parents }
        });
        let cost = (streams.len() * substates) as f64 * 8.0;
        runtime.unwatched().map(runs.collect(), cost, |run: Run| {
            let mut next = vec![0.0; substates];
            for (stream, logs) in streams.iter().zip(logs.chunks_exact(len)) {
                let at = stream.wrapping_sub(run.first);
                let Some(queue) = run.queues.get_mut(at) else { continue };
                if capacity == 0 {
                    decoding.add(&mut run.trees[at], logs);
                    continue;
                }
                let scores = &mut run.scores[at * substates..][..substates];
                let waiting = &mut run.parents[at * substates * capacity..];
                let (rows, before) =
                    (usize::from(queue.rows) + 1, queue.has_begun.then_some(&*scores));
                let (parents, chosen) = (&mut waiting[..rows * substates], (rows - 1) * substates);
                decoding.choose(before, logs, (&mut next, &mut parents[chosen..]));
                scores.iter_mut().zip(&next).for_each(|(score, next)| *score = *next);
                *queue = Queue { rows: rows as u8, has_begun: true };
                if rows == capacity {
                    decoding.append(&mut run.trees[at], scores, parents);
                    queue.rows = 0;
                }
            }
            Ok(())
        })?;
        Ok(())
    }
}

/// One thread's streams.
struct Run<'a> {
    first: usize,
    trees: &'a mut [Survivors],
    queues: &'a mut [Queue],
    scores: &'a mut [f64],
    parents: &'a mut [u32],
}
