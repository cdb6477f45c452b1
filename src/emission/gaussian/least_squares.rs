//! Moves one state's free coefficients by least squares on its weighted cross products.

use crate::numeric::basis::{Basis, Direction};
use crate::numeric::linalg::pseudo_inverse;
use crate::params::Update;

const MOST_SWEEPS: usize = 200;

/// Sweeps end when one gains less than this share of what the first did.
const SETTLED: f64 = 1e-12;

/// The cross products of `[1, regressors in a basis, residuals]`.
pub(super) struct Products<'a> {
    pub values: &'a [f64],
    pub basis: &'a Basis,
    pub intercept: bool,
    /// The number of residuals.
    pub width: usize,
}

/// The normal equations of the coefficients that are free in a column.
struct Equations {
    directions: Vec<Direction>,
    inverse: Vec<f64>,
}

impl Equations {
    /// Moves one column's coefficients, given the products of the terms with its target. Writes
    /// that `step` in the basis.
    fn advance(&self, products: &[f64], update: &mut Update, step: &mut [f64]) {
        let slopes = || self.directions.iter().map(|each| each.project(|term| products[term]));
        step.fill(0.0);
        for (direction, row) in
            self.directions.iter().zip(self.inverse.chunks(self.directions.len().max(1)))
        {
            let distance: f64 = row.iter().zip(slopes()).map(|(a, b)| a * b).sum();
            direction.along.iter().for_each(|&(term, weight)| step[term] += weight * distance);
            for &(term, weight) in &direction.change {
                update.set(term, update.values[term] + weight * distance);
            }
        }
    }
}

/// The sum over the terms that moved. The products of one that is held need not be finite.
fn along(step: &[f64], products: &[f64]) -> f64 {
    step.iter().zip(products).filter(|(step, _)| **step != 0.0).map(|(a, b)| a * b).sum()
}

impl Products<'_> {
    /// The number of coefficients of a column.
    fn len(&self) -> usize {
        usize::from(self.intercept) + self.basis.len()
    }

    /// The products of a term, or past those of a residual, with the terms and the residuals.
    pub fn row(&self, at: usize) -> &[f64] {
        let (skipped, size) = (usize::from(!self.intercept), 1 + self.basis.len() + self.width);
        &self.values[(skipped + at) * size..][skipped..size]
    }

    /// The products of the residuals as they are.
    pub fn scatter(&self) -> Vec<f64> {
        let mut scatter = Vec::with_capacity(self.width.pow(2));
        (0..self.width).for_each(|at| scatter.extend(&self.row(self.len() + at)[self.len()..]));
        scatter
    }

    fn equations(&self, free: &[bool]) -> Equations {
        let directions = self.basis.directions(free);
        let product = |a: &Direction, b: &Direction| a.project(|i| b.project(|j| self.row(i)[j]));
        let matrix: Vec<f64> =
            directions.iter().flat_map(|a| directions.iter().map(|b| product(a, b))).collect();
        let inverse =
            if matrix.is_empty() { matrix } else { pseudo_inverse(&matrix, directions.len()) };
        Equations { directions, inverse }
    }

    /// Returns the scatter that is left. `precision` is that of the residuals, which matters only
    /// if the columns differ in what is free.
    pub fn regress(
        &self,
        update: &mut Update,
        precision: impl Fn() -> Option<Vec<f64>>,
    ) -> Vec<f64> {
        let (len, width) = (self.len(), self.width);
        if update.free.chunks_exact(len).any(|free| *free != update.free[..len]) {
            return precision()
                .map_or_else(|| self.scatter(), |precision| self.sweep(update, &precision));
        }
        let (equations, mut scatter) = (self.equations(&update.free[..len]), self.scatter());
        let mut step = vec![0.0; len];
        for column in 0..width {
            let own = &mut update.part(column * len..(column + 1) * len);
            equations.advance(self.row(len + column), own, &mut step);
            for other in 0..=column {
                scatter[column * width + other] -= along(&step, self.row(len + other));
                scatter[other * width + column] = scatter[column * width + other];
            }
        }
        scatter
    }

    /// Generalised least squares, by maximising over each column in turn given the others.
    fn sweep(&self, update: &mut Update, precision: &[f64]) -> Vec<f64> {
        let (len, width) = (self.len(), self.width);
        let equations: Vec<_> =
            update.free.chunks_exact(len).map(|free| self.equations(free)).collect();
        // For each column: the products of the terms with its residual so far, and its step.
        let mut left: Vec<Vec<f64>> =
            (0..width).map(|column| self.row(len + column)[..len].to_vec()).collect();
        let (mut totals, mut first) = (vec![vec![0.0; len]; width], 0.0);
        let mut step = vec![0.0; len];
        for _ in 0..MOST_SWEEPS {
            let mut gain = 0.0;
            for (column, equations) in equations.iter().enumerate() {
                let weights = &precision[column * width..][..width];
                let pull = |term: usize| -> f64 {
                    weights.iter().zip(&left).map(|(weight, left)| weight * left[term]).sum()
                };
                let target: Vec<f64> = (0..len).map(|term| pull(term) / weights[column]).collect();
                equations.advance(
                    &target,
                    &mut update.part(column * len..(column + 1) * len),
                    &mut step,
                );
                gain += weights[column] * along(&step, &target);
                for term in 0..len {
                    left[column][term] -= along(&step, self.row(term));
                    totals[column][term] += step[term];
                }
            }
            first = f64::max(first, gain);
            if gain <= SETTLED * first {
                break;
            }
        }
        let mut scatter = self.scatter();
        for i in 0..width {
            for j in 0..=i {
                scatter[i * width + j] -=
                    along(&totals[i], self.row(len + j)) + along(&totals[j], &left[i]);
                scatter[j * width + i] = scatter[i * width + j];
            }
        }
        scatter
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::basis::Triangle;
    use crate::numeric::dot;
    use crate::numeric::linalg::solve;
    use crate::params::Prior;

    /// Every mask over two columns' three terms, against one solve of the stacked equations.
    #[test]
    fn any_mask_gives_generalised_least_squares() {
        let wave = |row: usize, by: f64| (row as f64 * by).sin();
        let terms = |row| [1.0, 3.0 + wave(row, 0.7), wave(row, 0.7) + wave(row, 1.9)];
        let targets = |row| [wave(row, 0.71) + 2.0, wave(row, 1.88) - wave(row, 0.3)];
        let sum = |each: &dyn Fn(usize) -> f64| (0..40).map(each).sum::<f64>();
        let (precision, mut triangle) = ([2.0, -0.8, -0.8, 1.0], Triangle::new(2));
        (0..40).for_each(|row| triangle.add(&terms(row)[1..]));
        let centred = Basis { centres: vec![2.5, 0.1], sds: vec![1.0; 2], loadings: Vec::new() };
        for basis in [triangle.basis(true), centred] {
            let whole = |row| {
                let first = (terms(row)[1] - basis.centres[0]) / basis.sds[0];
                let rest = terms(row)[2] - basis.centres[1] - dot(&basis.loadings, &[first]);
                [1.0, first, rest / basis.sds[1], targets(row)[0], targets(row)[1]]
            };
            let values: Vec<f64> =
                (0..25).map(|at| sum(&|row| whole(row)[at / 5] * whole(row)[at % 5])).collect();
            let products = Products { values: &values, basis: &basis, intercept: true, width: 2 };
            for mask in 1..64 {
                let free: [bool; 6] = std::array::from_fn(|at| mask >> at & 1 == 1);
                let (mut found, prior) = ([0.0; 6], [Prior::default(); 6]);
                let mut update = Update {
                    values: &mut found,
                    free: &free,
                    prior: &prior,
                    least: &[],
                    ties: &[],
                };
                let scatter = products.regress(&mut update, || Some(precision.to_vec()));
                let (mut matrix, mut right) = ([0.0; 36], [0.0; 6]);
                for i in 0..6 {
                    let (weights, term) = (&precision[i / 3 * 2..][..2], |row| terms(row)[i % 3]);
                    right[i] = f64::from(free[i]) * sum(&|t| term(t) * dot(weights, &targets(t)));
                    for j in 0..6 {
                        matrix[i * 6 + j] = match free[i] {
                            true => weights[j / 3] * sum(&|row| term(row) * terms(row)[j % 3]),
                            false => f64::from(i == j),
                        };
                    }
                }
                let expected = solve(&matrix, &right).unwrap();
                let left = |row, at: usize| targets(row)[at] - dot(&found[3 * at..], &terms(row));
                assert!((0..6).all(|at| (found[at] - expected[at]).abs() < 1e-5), "{mask}");
                for at in 0..4 {
                    let product = sum(&|row| left(row, at / 2) * left(row, at % 2));
                    assert!((scatter[at] - product).abs() < 1e-9, "{mask}");
                }
            }
        }
    }
}
