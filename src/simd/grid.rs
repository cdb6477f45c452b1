//! The two layouts of a grid of vectors.

/// Where a grid keeps the vector of each step and column.
#[derive(Clone, Copy)]
pub(crate) struct Order {
    pub columns: usize,
    pub per_step: usize,
    pub per_column: usize,
}

impl Order {
    #[inline(always)]
    pub fn by_step(columns: usize) -> Self {
        Self { columns, per_step: columns, per_column: 1 }
    }

    #[inline(always)]
    pub fn by_column(columns: usize, steps: usize) -> Self {
        Self { columns, per_step: 1, per_column: steps }
    }

    #[inline(always)]
    pub fn at(self, step: usize, column: usize) -> usize {
        step * self.per_step + column * self.per_column
    }

    /// How many steps, up to `most`, to cover one column at a time. Steps that lie far apart would
    /// push each other out of the cache.
    #[inline(always)]
    pub fn steps_at_once(self, most: usize) -> usize {
        if self.per_step > 16 { 8 } else { most }
    }

    /// The part of a grid that holds a step, in which [`Self::at`] step zero finds each column.
    /// Slicing once lets the compiler drop the bounds checks of the columns.
    #[inline(always)]
    pub fn span(self, step: usize) -> std::ops::Range<usize> {
        self.at(step, 0)..self.at(step, 0) + self.at(0, self.columns - 1) + 1
    }
}
