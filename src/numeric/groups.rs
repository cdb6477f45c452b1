//! Disjoint sets of indices.

pub(crate) struct Groups {
    parents: Vec<usize>,
}

impl Groups {
    pub fn new(len: usize) -> Self {
        Self { parents: (0..len).collect() }
    }

    pub fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.parents[a.max(b)] = a.min(b);
    }

    /// For each index, the least in its set.
    pub fn leaders(mut self) -> Vec<usize> {
        // A parent is never after its child, so it is final by the time that it is read.
        (0..self.parents.len()).for_each(|at| self.parents[at] = self.parents[self.parents[at]]);
        self.parents
    }

    fn root(&mut self, mut at: usize) -> usize {
        while self.parents[at] != at {
            self.parents[at] = self.parents[self.parents[at]];
            at = self.parents[at];
        }
        at
    }
}
