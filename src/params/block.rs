//! One named parameter: its shape, its domain and what it is for.

use std::ops::Range;

use ndarray::{ArrayD, Dimension, IxDyn};

use super::Penalty;
use crate::error::{Result, ensure, invalid};
use crate::numeric::basis::Basis;
use crate::numeric::linalg::Cholesky;
use crate::numeric::normalise;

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

impl Domain {
    /// The least and the most that one entry may be.
    pub fn range(self) -> (f64, f64) {
        match self {
            Self::Real | Self::Covariance => (f64::NEG_INFINITY, f64::INFINITY),
            Self::Positive | Self::Rate => (0.0, f64::INFINITY),
            Self::Probability | Self::Simplex => (0.0, 1.0),
        }
    }

    pub fn is_probability(self) -> bool {
        matches!(self, Self::Simplex | Self::Probability)
    }
}

/// What a parameter is for. Code that treats some parameters specially asks this, and never goes by
/// a name or a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The probabilities of the first state.
    Start,
    /// The K x K probabilities of the transitions, or of the jumps between sojourns.
    Transmat,
    /// Any other parameter of the transitions.
    Transitions,
    /// The chances that a sequence ends.
    End,
    /// Of this state's durations.
    Sojourn(usize),
    /// Where each state's emissions lie. Given values of it say which state is which.
    Location,
    /// How widely they spread.
    Spread,
    /// The weights of a mixture's components.
    Weights,
    /// Any other parameter of an emission.
    Shape,
}

impl Role {
    pub fn is_emission(self) -> bool {
        matches!(self, Self::Location | Self::Spread | Self::Weights | Self::Shape)
    }
}

/// Standard units for rows of coefficients that predict logs or log odds.
#[derive(Clone, Debug)]
pub(crate) struct Standard {
    pub basis: Basis,
    /// The regressor of the basis that each slope of a row is of.
    pub places: Vec<usize>,
    pub is_of_odds: bool,
}

impl Standard {
    /// The intercept and each term in those units.
    pub fn columns(&self) -> Vec<Vec<f64>> {
        let terms = [0].into_iter().chain(self.places.iter().map(|place| 1 + place));
        terms.map(|term| self.basis.column(term, true)).collect()
    }
}

/// One named parameter.
#[derive(Clone, Debug)]
pub(crate) struct ParameterBlock {
    pub name: String,
    pub shape: Vec<usize>,
    pub domain: Domain,
    pub role: Role,
    /// How many leading axes run over the states.
    pub state_axes: usize,
    /// The stride of each axis that runs over the emitted columns.
    pub column_strides: Vec<usize>,
    /// Whether it takes a prior of pseudo-observations: a count of them and their sum.
    pub conjugate: bool,
    /// For values with units: the size of a typical change in each, repeated to fill the shape.
    pub units: Vec<f64>,
    /// The range that a fit keeps to, if that is less than the domain's.
    pub limits: (f64, f64),
    /// Which entries exist, if not all do. The others are always zero.
    pub exists: Vec<bool>,
    /// For coefficients under a link: the column of the data that each slope is of.
    pub covariates: Vec<usize>,
    /// For coefficients: the places on the last axis whose terms the training data could not tell
    /// from earlier ones. They are not free.
    pub aliased: Vec<usize>,
    /// For coefficients: how far from zero a fit may take each place on the last axis, if limited.
    pub reach: Vec<f64>,
    /// For coefficients: any ridge. Its owner's M-step must allow for it.
    pub penalty: Option<Penalty>,
    /// For coefficients of logs or log odds, which can run away.
    pub standard: Option<Standard>,
    /// Whether the log of each value is an intercept, beside slopes in another block. The likelihood
    /// is then nearly quadratic in the logs, and far from it in the values.
    pub in_logs: bool,
    /// Whether its owner's M-step sets it. Otherwise it is found by Fisher scoring.
    pub has_closed_form: bool,
    /// Where it starts in the flat vector, once the model is laid out.
    pub offset: usize,
}

impl ParameterBlock {
    pub fn new(name: &str, shape: Vec<usize>, domain: Domain, state_axes: usize) -> Self {
        Self {
            name: name.into(),
            shape,
            domain,
            state_axes,
            column_strides: Vec::new(),
            conjugate: false,
            units: Vec::new(),
            role: Role::Shape,
            limits: (f64::NEG_INFINITY, f64::INFINITY),
            exists: Vec::new(),
            covariates: Vec::new(),
            aliased: Vec::new(),
            reach: Vec::new(),
            penalty: None,
            standard: None,
            in_logs: false,
            has_closed_form: true,
            offset: 0,
        }
    }

    /// A parameter of a transition model, which callers know as `transitions.name`. Its first
    /// `state_axes` axes run over the states.
    pub fn of_transitions(
        name: &str,
        shape: Vec<usize>,
        domain: Domain,
        state_axes: usize,
    ) -> Self {
        Self::new(&format!("transitions.{name}"), shape, domain, state_axes)
            .with_role(Role::Transitions)
    }

    pub fn with_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Its name within its part.
    pub fn stem(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    /// The entries on the diagonal of a matrix in the row and in the column of one entry.
    pub fn diagonal(&self, at: usize) -> [usize; 2] {
        let size = self.row_len();
        let (row, column) = ((at - self.offset) / size % size, (at - self.offset) % size);
        [row, column].map(|place| at - row * size - column + place * (size + 1))
    }

    /// The entry across the diagonal of a covariance. Any other entry is its own.
    pub fn mirror(&self, at: usize) -> usize {
        match self.domain {
            Domain::Covariance => self.diagonal(at).iter().sum::<usize>() - at,
            _ => at,
        }
    }

    pub fn by_column(self, strides: &[usize]) -> Self {
        Self { column_strides: strides.to_vec(), ..self }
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

    /// The places of the values that are [`Self::aliased`].
    pub fn aliased_values(&self) -> impl Iterator<Item = usize> {
        self.aliased.iter().flat_map(|&place| self.range().skip(place).step_by(self.row_len()))
    }

    pub fn array(&self, values: &[f64]) -> ArrayD<f64> {
        ArrayD::from_shape_vec(self.shape.clone(), values[self.range()].to_vec())
            .unwrap_or_default()
    }

    /// Checks a given value and writes it into the flat vector. Axes of length one are optional,
    /// and one number stands for all.
    pub fn assign(&self, given: &ArrayD<f64>, values: &mut [f64]) -> Result<()> {
        self.write(given, values).map_err(|error| error.about(&self.name))
    }

    fn write(&self, given: &ArrayD<f64>, values: &mut [f64]) -> Result<()> {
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
        if let Some(at) =
            self.exists.iter().zip(values).position(|(exists, value)| !exists && *value != 0.0)
        {
            return Err(invalid!(
                "{} is {} but must be 0: the topology or moves rule it out, or it is the diagonal \
                 of coef or of a state with a duration family, or is of the first symbol",
                self.place(at, 0),
                values[at]
            ));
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

pub(crate) fn is_symmetric(matrix: &[f64], size: usize) -> bool {
    let scale = |i: usize| matrix[i * size + i].abs().sqrt();
    (0..size).all(|i| {
        (0..i).all(|j| {
            (matrix[i * size + j] - matrix[j * size + i]).abs() <= 1e-6 * scale(i) * scale(j)
        })
    })
}
