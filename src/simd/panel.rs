//! A block of rows stored column by column, eight consecutive rows to a chunk.

use super::lanes::*;

#[derive(Clone, Debug, Default)]
pub(crate) struct Panel {
    buffer: Buffer,
    columns: usize,
    chunks: usize,
}

impl Panel {
    pub fn zeros(columns: usize, chunks: usize) -> Self {
        let mut panel = Self::default();
        panel.reshape(columns, chunks);
        panel
    }

    /// Sets the shape. The contents are left over from earlier use.
    #[inline]
    pub fn reshape(&mut self, columns: usize, chunks: usize) {
        self.buffer.sized::<Lanes>(columns * chunks);
        (self.columns, self.chunks) = (columns, chunks);
    }

    #[inline]
    pub fn columns(&self) -> usize {
        self.columns
    }

    #[inline]
    pub fn chunks(&self) -> usize {
        self.chunks
    }

    #[inline]
    pub fn all(&self) -> &[Lanes] {
        self.buffer.view(self.columns * self.chunks)
    }

    #[inline]
    pub fn all_mut(&mut self) -> &mut [Lanes] {
        self.buffer.sized(self.columns * self.chunks)
    }

    #[inline]
    pub fn column(&self, column: usize) -> &[Lanes] {
        &self.all()[column * self.chunks..][..self.chunks]
    }

    #[inline]
    pub fn column_mut(&mut self, column: usize) -> &mut [Lanes] {
        let chunks = self.chunks;
        &mut self.all_mut()[column * chunks..][..chunks]
    }

    #[inline]
    pub fn values(&self, column: usize) -> &[f64] {
        bytemuck::cast_slice(self.column(column))
    }

    #[inline]
    pub fn values_mut(&mut self, column: usize) -> &mut [f64] {
        bytemuck::cast_slice_mut(self.column_mut(column))
    }

    pub fn bytes(&self) -> usize {
        self.buffer.bytes()
    }
}
