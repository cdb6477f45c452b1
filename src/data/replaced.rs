//! Data in which some columns come from elsewhere.

use ndarray::Array2;

use super::{Column, Data};

impl<'a> Data<'a> {
    /// The same sequences, with each matrix in place of the columns from its first on.
    pub(crate) fn replaced(&self, matrices: &'a [(usize, Array2<f64>)]) -> Self {
        let mut data = self.clone();
        for (first, matrix) in matrices {
            let columns = data.columns[*first..].iter_mut().zip(Column::split(matrix.view()));
            columns.for_each(|(old, new)| *old = new);
            data.row_major = None;
        }
        data
    }
}
