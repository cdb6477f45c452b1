//! Small dense factorisations on row-major slices. The only module that names `nalgebra`.

use nalgebra::{DMatrix, DVector};

use super::dot;

fn matrix(values: &[f64], size: usize) -> DMatrix<f64> {
    DMatrix::from_row_slice(size, size, values)
}

fn row_major(matrix: &DMatrix<f64>) -> Vec<f64> {
    matrix.transpose().data.into()
}

pub(crate) fn transposed(values: &[f64], columns: usize) -> Vec<f64> {
    let rows = values.len() / columns;
    DMatrix::from_row_slice(rows, columns, values).data.into()
}

/// The lower triangle `L` with `L Lᵀ` equal to a positive definite matrix.
pub(crate) struct Cholesky(nalgebra::Cholesky<f64, nalgebra::Dyn>);

impl Cholesky {
    /// `None` unless the matrix is positive definite.
    pub fn new(values: &[f64], size: usize) -> Option<Self> {
        matrix(values, size).cholesky().map(Self)
    }

    pub fn factor(&self) -> Vec<f64> {
        row_major(&self.0.l())
    }

    /// The matrix that was factored.
    pub fn matrix(&self) -> Vec<f64> {
        row_major(&(self.0.l() * self.0.l().transpose()))
    }

    pub fn inverse_factor(&self) -> Vec<f64> {
        let factor = self.0.l_dirty();
        let mut inverse = DMatrix::identity(factor.nrows(), factor.nrows());
        factor.solve_lower_triangular_unchecked_mut(&mut inverse);
        row_major(&inverse)
    }

    pub fn inverse(&self) -> Vec<f64> {
        row_major(&self.0.inverse())
    }

    pub fn log_determinant(&self) -> f64 {
        self.0.l_dirty().diagonal().iter().map(|pivot| 2.0 * pivot.ln()).sum()
    }
}

/// Solves `values * x = right`, or gives `None` if the matrix is singular.
pub(crate) fn solve(values: &[f64], right: &[f64]) -> Option<Vec<f64>> {
    let solution = matrix(values, right.len()).lu().solve(&DVector::from_column_slice(right))?;
    Some(solution.data.into())
}

/// The covariance that `x = step * x + noise` settles at, or `None` if it never does.
pub(crate) fn stationary_covariance(step: &[f64], noise: &[f64], size: usize) -> Option<Vec<f64>> {
    let (mut power, mut sum) = (matrix(step, size), matrix(noise, size));
    // Each round doubles the number of steps that are summed.
    for _ in 0..32 {
        sum += &power * &sum * power.transpose();
        power = &power * &power;
        if power.norm() < 1e-10 {
            return Some(row_major(&((&sum + sum.transpose()) / 2.0)));
        }
    }
    None
}

/// Rebuilds a symmetric matrix with `change` applied to each eigenvalue.
pub(crate) fn map_eigenvalues(
    values: &[f64],
    size: usize,
    change: impl Fn(f64) -> f64,
) -> Vec<f64> {
    // Without a limit on the iterations, a matrix holding NaN would never return.
    let Some(mut eigen) = matrix(values, size).try_symmetric_eigen(f64::EPSILON, 100 * size) else {
        return vec![f64::NAN; values.len()];
    };
    eigen.eigenvalues.apply(|value| *value = change(*value));
    let rebuilt = eigen.recompose();
    row_major(&((&rebuilt + rebuilt.transpose()) / 2.0))
}

/// `values` in the coordinates that make `unit` the identity, and the factor that leads back.
fn whitened(values: &[f64], unit: &[f64]) -> Option<(DMatrix<f64>, DMatrix<f64>)> {
    let size = values.len().isqrt();
    let factor = matrix(unit, size).cholesky()?.unpack();
    let half = factor.solve_lower_triangular(&matrix(values, size))?;
    Some((factor.solve_lower_triangular(&half.transpose())?, factor))
}

/// The least ratio of one covariance's variance to another's, over all directions.
pub(crate) fn least_ratio(values: &[f64], unit: &[f64]) -> f64 {
    let eigen = whitened(values, unit)
        .and_then(|(white, _)| white.try_symmetric_eigen(f64::EPSILON, 100 * values.len()));
    eigen.map_or(1.0, |eigen| eigen.eigenvalues.min())
}

/// A covariance with what it lacks of `floor` added, in each direction.
pub(crate) fn raised_to(values: &[f64], floor: &[f64]) -> Vec<f64> {
    let size = values.len().isqrt();
    let excess: Vec<f64> = values.iter().zip(floor).map(|(value, floor)| value - floor).collect();
    let short = Cholesky::new(&excess, size).is_none().then(|| whitened(values, floor));
    let Some((white, factor)) = short.flatten() else { return values.to_vec() };
    let shortfall = map_eigenvalues(white.as_slice(), size, |value| (1.0 - value).max(0.0));
    let added = &factor * matrix(&shortfall, size) * factor.transpose();
    row_major(&(matrix(values, size) + (&added + added.transpose()) / 2.0))
}

/// The columns of an upper triangle `R` with `Rᵀ R` equal to a matrix that may be singular.
pub(crate) fn semidefinite_root(size: usize, entry: impl Fn(usize, usize) -> f64) -> Vec<Vec<f64>> {
    let mut columns: Vec<Vec<f64>> = Vec::with_capacity(size);
    for j in 0..size {
        let mut own = vec![0.0; size];
        for (i, earlier) in columns.iter().enumerate().filter(|(i, earlier)| earlier[*i] > 0.0) {
            own[i] = (entry(i, j) - dot(&earlier[..i], &own)) / earlier[i];
        }
        let left = entry(j, j) - dot(&own, &own);
        own[j] = if left > 1e-14 * entry(j, j) { left.sqrt() } else { 0.0 };
        columns.push(own);
    }
    columns
}

/// Solves a positive semidefinite system. Each of the `rows` runs from its first entry that may not
/// be zero up to the diagonal, and its factor needs no more room. An unknown that the earlier ones
/// leave undetermined is zero.
pub(crate) fn solve_envelope(mut rows: Vec<Vec<f64>>, right: &[f64]) -> Vec<f64> {
    const UNDETERMINED: f64 = 1e-12;
    let mut solution = right.to_vec();
    // The factor replaces the rows, with the inverse of its diagonal.
    for i in 0..rows.len() {
        let (earlier, later) = rows.split_at_mut(i);
        let Some((diagonal, row)) = later[0].split_last_mut() else { continue };
        let first = i - row.len();
        for (at, other) in earlier[first..].iter().enumerate() {
            let (last, shared) = (other.len() - 1, at.min(other.len() - 1));
            row[at] = (row[at] - dot(&row[at - shared..at], &other[last - shared..])) * other[last];
        }
        let left = *diagonal - dot(row, row);
        *diagonal = if left > UNDETERMINED * diagonal.abs() { left.sqrt().recip() } else { 0.0 };
        solution[i] = (solution[i] - dot(row, &solution[first..])) * *diagonal;
    }
    for (i, row) in rows.iter().enumerate().rev() {
        let Some((inverse, row)) = row.split_last() else { continue };
        let own = solution[i] * inverse;
        solution[i] = own;
        solution[i - row.len()..].iter_mut().zip(row).for_each(|(to, by)| *to -= own * by);
    }
    solution
}

/// `A M Aᵀ`, for square matrices.
pub(crate) fn sandwich(outer: &[f64], middle: &[f64]) -> Vec<f64> {
    let size = outer.len().isqrt();
    let outer = matrix(outer, size);
    row_major(&(&outer * matrix(middle, size) * outer.transpose()))
}

/// The sum of some `columns` with these `weights`.
pub(crate) fn combined(columns: &[Vec<f64>], weights: &[f64]) -> Vec<f64> {
    let mut sum = vec![0.0; columns.first().map_or(0, Vec::len)];
    for (column, weight) in columns.iter().zip(weights).filter(|(_, weight)| **weight != 0.0) {
        sum.iter_mut().zip(column).for_each(|(sum, entry)| *sum += weight * entry);
    }
    sum
}

/// Inverts a matrix of cross products in the directions that the data determines, and gives zero
/// in the others. The result does not depend on the units of the variables.
pub(crate) fn pseudo_inverse(values: &[f64], size: usize) -> Vec<f64> {
    const UNDETERMINED: f64 = 1e-12;
    let scale = |i: usize| match values[i * size + i] {
        square if square > 0.0 => square.sqrt().recip(),
        _ => 0.0,
    };
    let scales: Vec<f64> = (0..size).map(scale).collect();
    let scaled = rescaled(values, &scales);
    let well_posed =
        Cholesky::new(&scaled, size).filter(|c| c.log_determinant() > UNDETERMINED.ln());
    let inverse = well_posed.map(|cholesky| cholesky.inverse()).unwrap_or_else(|| {
        map_eigenvalues(&scaled, size, |value| if value > UNDETERMINED { 1.0 / value } else { 0.0 })
    });
    rescaled(&inverse, &scales)
}

/// Multiplies row `i` and column `i` of a square matrix by `scales[i]`.
pub(crate) fn rescaled(values: &[f64], scales: &[f64]) -> Vec<f64> {
    let entries = values.chunks_exact(scales.len()).zip(scales);
    entries.flat_map(|(row, &a)| row.iter().zip(scales).map(move |(v, b)| v * (a * b))).collect()
}

/// The rows and columns `kept` of a square matrix.
pub(crate) fn submatrix(values: &[f64], size: usize, kept: &[usize]) -> Vec<f64> {
    kept.iter().flat_map(|&i| kept.iter().map(move |&j| values[i * size + j])).collect()
}
