//! The questions that a [`Model`](crate::Model) answers about data, one to a file.

mod ahead;
mod angles;
mod counts;
mod covariates;
mod densities;
mod divergence;
mod draws;
mod expected;
mod filter;
mod forecast;
mod held;
mod lattice;
mod nbest;
mod passage;
mod posterior;
mod residuals;
mod sample;
mod score;
mod snapshots;
mod stream;
mod survivors;
mod viterbi;

pub use divergence::Counterpart;
pub use forecast::Forecast;
pub(crate) use held::Held;
use ndarray::Array2;
pub use stream::{Stream, StreamState, Streams};

use crate::data::Data;
use crate::error::{Result, ensure, invalid};
use crate::estep::sweep::{Job, Pass, Swept};
use crate::limits::filled;
use crate::model::Model;
use crate::runtime::Runtime;

impl Model {
    fn sweep<P: Pass>(
        &self,
        pass: &P,
        data: &Data,
        runtime: &Runtime,
        out: &mut [P::Item],
    ) -> Result<Swept<P::Summary>> {
        Job::new(&[self], data, runtime).run(pass, out)
    }

    /// Like [`Self::sweep`], for an output of `width` items a row that an impossible row would
    /// spoil.
    fn sweep_possible<P: Pass>(
        &self,
        pass: &P,
        data: &Data,
        runtime: &Runtime,
        (out, width): (&mut [P::Item], usize),
    ) -> Result<Swept<P::Summary>> {
        check_len(out, data, width)?;
        let swept = self.sweep(pass, data, runtime, out)?;
        // A total leaves out the sequences of no weight, so it cannot vouch for them.
        if swept.scores[0] == f64::NEG_INFINITY
            || data.weights().is_some_and(|weights| weights.contains(&0.0))
        {
            self.check_possible(data, runtime)?;
        }
        Ok(swept)
    }
}

fn check_len<T>(out: &[T], data: &Data, width: usize) -> Result<()> {
    ensure!(out.len() == data.rows() * width, "the output needs {} x {width} values", data.rows());
    Ok(())
}

/// A new matrix that `fill` writes row by row.
fn matrix<T: Clone + Default>(
    rows: usize,
    columns: usize,
    fill: impl FnOnce(&mut [T]) -> Result<()>,
) -> Result<Array2<T>> {
    let mut values = filled(rows, columns, T::default())?;
    fill(&mut values)?;
    Array2::from_shape_vec((rows, columns), values).map_err(|error| invalid!("{error}"))
}
