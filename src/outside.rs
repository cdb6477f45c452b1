//! How a fit reaches the families that the caller works out.

use ndarray::Array2;

use crate::error::Result;

/// The caller's side of each [`Emission::Custom`](crate::Emission::Custom) that has parameters.
///
/// A `part` is a place in the spec's emissions, and `values` are its parameters end to end. Rows
/// hold the columns that it emits, with NaN where they are missing. Weights and log-densities have a
/// column for each state. Every call is on the thread that began the fit, and an error ends the fit.
pub trait Outside: Sync {
    /// Values that suit a guess at the states of a few rows, or `None` to keep the neutral ones.
    fn start(
        &self,
        part: usize,
        rows: Array2<f64>,
        weights: Array2<f64>,
    ) -> Result<Option<Vec<f64>>>;

    /// Takes the rows that many E-steps will be on, and returns what to call them.
    fn keep(&self, part: usize, rows: Array2<f64>) -> Result<usize>;

    /// The log-densities of rows that were kept, or `None` if these values give none. A row in
    /// which nothing is observed has zeros.
    fn log_densities(&self, rows: usize, values: &[f64]) -> Result<Option<Array2<f64>>>;

    /// The M-step, given the weighted posteriors under `values`.
    fn update(&self, rows: usize, values: &[f64], weights: Array2<f64>) -> Result<Vec<f64>>;
}
