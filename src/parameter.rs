//! How a model's parameters are named, shaped, checked and laid out in one flat vector.

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::{ArrayD, Dimension, IxDyn};

use crate::error::{Result, ensure, invalid};
use crate::math::linalg::Cholesky;
use crate::math::normalise;

/// A model's parameters by name, such as `"transmat"` or `"means"`.
pub type Parameters = BTreeMap<String, ArrayD<f64>>;

/// Given probabilities may miss a sum of one by this much, as single precision does.
const SUM_TOLERANCE: f64 = 1e-5;

/// The values that a parameter may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    Real,
    Positive,
    /// Zero or more.
    Rate,
    Probability,
    /// Probabilities that sum to one along the last axis.
    Simplex,
    /// Positive definite matrices in the last two axes.
    Covariance,
}

/// One named parameter.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub name: String,
    pub shape: Vec<usize>,
    pub domain: Domain,
    /// How many leading axes run over the states.
    pub state_axes: usize,
    /// Whether it takes a prior of pseudo-observations: a count of them and their sum.
    pub conjugate: bool,
    /// For values with units: the size of a typical change in each, repeated to fill the shape.
    pub units: Vec<f64>,
    /// Where it starts in the flat vector, once the model is laid out.
    pub offset: usize,
}

impl Slot {
    pub fn new(name: &str, shape: Vec<usize>, domain: Domain, state_axes: usize) -> Self {
        Self {
            name: name.into(),
            shape,
            domain,
            state_axes,
            conjugate: false,
            units: Vec::new(),
            offset: 0,
        }
    }

    pub fn in_units(self, units: Vec<f64>) -> Self {
        Self { units, ..self }
    }

    pub fn conjugate(self) -> Self {
        Self { conjugate: true, ..self }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().fold(1, |len, &axis| len.saturating_mul(axis))
    }

    pub fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.len()
    }

    pub fn row_len(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    pub fn array(&self, values: &[f64]) -> ArrayD<f64> {
        ArrayD::from_shape_vec(self.shape.clone(), values[self.range()].to_vec())
            .unwrap_or_default()
    }

    /// Checks a given value and writes it into the flat vector. Axes of length one are optional,
    /// and one number stands for all.
    pub fn assign(&self, given: &ArrayD<f64>, values: &mut [f64]) -> Result<()> {
        let squeezed =
            |shape: &[usize]| shape.iter().copied().filter(|&n| n != 1).collect::<Vec<_>>();
        ensure!(
            given.ndim() == 0 || squeezed(given.shape()) == squeezed(&self.shape),
            "{} has shape {:?} but this model needs {:?}",
            self.name,
            given.shape(),
            self.shape
        );
        let values = &mut values[self.range()];
        values.iter_mut().zip(given.iter().cycle()).for_each(|(value, &given)| *value = given);
        self.check(values)?;
        if self.domain == Domain::Simplex {
            // A row that is right to rounding keeps its bits, so that a saved model does.
            let rows = values.chunks_exact_mut(self.row_len());
            for row in rows.filter(|row| (row.iter().sum::<f64>() - 1.0).abs() > 1e-13) {
                normalise(row);
            }
        }
        Ok(())
    }

    fn check(&self, values: &[f64]) -> Result<()> {
        let (allowed, expected) = match self.domain {
            Domain::Real | Domain::Covariance => (f64::MIN..=f64::MAX, "a finite number"),
            Domain::Positive => (f64::MIN_POSITIVE..=f64::MAX, "a positive number"),
            Domain::Rate => (0.0..=f64::MAX, "zero or more"),
            Domain::Probability => (0.0..=1.0, "a probability from 0 to 1"),
            Domain::Simplex => (0.0..=1.0 + SUM_TOLERANCE, "a probability from 0 to 1"),
        };
        if let Some(at) = values.iter().position(|value| !allowed.contains(value)) {
            return Err(invalid!("{} is {}: expected {expected}", self.place(at, 0), values[at]));
        }
        let size = self.row_len();
        if self.domain == Domain::Simplex {
            for (at, row) in values.chunks_exact(size).enumerate() {
                let sum: f64 = row.iter().sum();
                ensure!(
                    (sum - 1.0).abs() <= SUM_TOLERANCE,
                    "{} sums to {sum}: probabilities must sum to 1, so divide them by their sum",
                    self.place(at, 1)
                );
            }
        }
        if self.domain == Domain::Covariance {
            for (at, matrix) in values.chunks_exact(size * size).enumerate() {
                ensure!(
                    is_symmetric(matrix, size) && Cholesky::new(matrix, size).is_some(),
                    "{} is not a symmetric, positive definite matrix: check it, or add a little \
                     to its diagonal",
                    self.place(at, 2)
                );
            }
        }
        Ok(())
    }

    /// Names an entry, such as `transmat[1]`, counting over all but the last `inner_axes`.
    pub fn place(&self, index: usize, inner_axes: usize) -> String {
        let outer = IxDyn(&self.shape[..self.shape.len() - inner_axes]);
        match ndarray::indices(outer).into_iter().nth(index) {
            Some(at) if at.ndim() > 0 => format!("{}{:?}", self.name, at.slice()),
            _ => self.name.clone(),
        }
    }
}

fn is_symmetric(matrix: &[f64], size: usize) -> bool {
    let scale = |i: usize| matrix[i * size + i].abs().sqrt();
    (0..size).all(|i| {
        (0..i).all(|j| {
            (matrix[i * size + j] - matrix[j * size + i]).abs() <= 1e-6 * scale(i) * scale(j)
        })
    })
}

/// Observations that are assumed for one value: how many, and where it matters their sum.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Prior {
    pub count: f64,
    pub sum: f64,
}

impl Prior {
    /// How far their mean is from `value`, or zero if there are none.
    pub fn offset_from(self, value: f64) -> f64 {
        if self.count > 0.0 { self.sum / self.count - value } else { 0.0 }
    }
}

/// A stretch of the flat vector that an M-step may change.
pub(crate) struct Update<'a> {
    pub values: &'a mut [f64],
    /// Which values may change. The others are fixed, or structural zeros.
    pub free: &'a [bool],
    pub prior: &'a [Prior],
    /// At each spread's [`Footprint::place`](crate::emission::Footprint), the least variance or
    /// covariance that it may have. It is empty if there are none.
    pub least: &'a [f64],
}

/// A state with less posterior weight than this keeps its parameters.
pub(crate) const NO_WEIGHT: f64 = 1e-100;

impl Update<'_> {
    pub fn part(&mut self, range: Range<usize>) -> Update<'_> {
        Update {
            values: &mut self.values[range.clone()],
            free: &self.free[range.clone()],
            least: self.least.get(range.clone()).unwrap_or_default(),
            prior: &self.prior[range],
        }
    }

    pub fn least(&self, index: usize) -> f64 {
        self.least.get(index).copied().unwrap_or_default()
    }

    pub fn set(&mut self, index: usize, value: f64) {
        if self.free[index] && value.is_finite() {
            self.values[index] = value;
        }
    }

    /// Sets the probabilities in `row` to their most probable values given `count(position)`.
    pub fn set_shares(&mut self, row: Range<usize>, count: impl Fn(usize) -> f64) {
        let Update { values, free, prior, .. } = self.part(row);
        let free_positions = (0..values.len()).filter(|&at| free[at]);
        let (seen, assumed) = free_positions
            .clone()
            .fold((0.0, 0.0), |(seen, assumed), at| (seen + count(at), assumed + prior[at].count));
        if seen > NO_WEIGHT {
            free_positions
                .for_each(|at| values[at] = (count(at) + prior[at].count) / (seen + assumed));
        }
    }
}
