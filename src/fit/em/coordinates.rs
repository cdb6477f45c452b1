//! Coordinates in which any step stays inside the domain, or is easily put back.
//!
//! Probabilities go by their square roots. A maximum at zero is then a smooth one like any other,
//! where in logs it would be infinitely far away. A covariance goes by its Cholesky factor, with
//! the diagonal in logs, mirrored and scaled to have the shape and the units of the matrix.

use crate::fit::constraints::normalise_free;
use crate::model::Structure;
use crate::numeric::dot;
use crate::numeric::linalg::{Cholesky, transposed};
use crate::params::{Domain, ParameterBlock};

/// The coordinates of some values, unless a covariance is singular.
pub(super) fn of_values(structure: &Structure, values: &[f64]) -> Option<Vec<f64>> {
    let mut place = values.to_vec();
    for block in &structure.blocks {
        let own = place[block.range()].iter_mut();
        match block.domain {
            Domain::Real => {}
            Domain::Positive | Domain::Rate => own.for_each(|x| *x = x.max(f64::MIN_POSITIVE).ln()),
            Domain::Probability => own.for_each(|x| *x = x.sqrt().asin()),
            Domain::Simplex => own.for_each(|x| *x = x.sqrt()),
            Domain::Covariance => {
                let shape = Square::of(block);
                for matrix in place[block.range()].chunks_exact_mut(shape.len()) {
                    let factor = Cholesky::new(matrix, shape.size())?.factor();
                    shape.fill(matrix, |row, column| {
                        let (entry, sd) = (factor[row * shape.size() + column], shape.sds[column]);
                        if row == column { sd * sd * 2.0 * entry.ln() } else { sd * entry }
                    });
                }
            }
        }
    }
    Some(place)
}

/// The values at a `place` where they are `moving`, and those of `update` elsewhere.
pub(super) fn values_at(
    structure: &Structure,
    mut place: Vec<f64>,
    moving: &[bool],
    update: &[f64],
) -> Vec<f64> {
    for block in &structure.blocks {
        let (own, moving) = (&mut place[block.range()], &moving[block.range()]);
        match block.domain {
            Domain::Real => {}
            Domain::Positive | Domain::Rate => {
                let (least, most) = block.limits;
                own.iter_mut().for_each(|x| *x = x.clamp(-690.0, 690.0).exp().clamp(least, most))
            }
            Domain::Probability => own.iter_mut().for_each(|x| *x = x.sin().powi(2)),
            Domain::Simplex => own.iter_mut().for_each(|x| *x *= *x),
            Domain::Covariance => {
                let shape = Square::of(block);
                for matrix in own.chunks_exact_mut(shape.len()) {
                    let factor = shape.factor_at(matrix);
                    shape.fill(matrix, |a, b| dot(shape.row(&factor, a), shape.row(&factor, b)));
                }
            }
        }
        for ((value, &moving), &kept) in own.iter_mut().zip(moving).zip(&update[block.range()]) {
            *value = if moving { *value } else { kept };
        }
        if block.domain == Domain::Simplex {
            let rows =
                own.chunks_exact_mut(block.row_len()).zip(moving.chunks_exact(block.row_len()));
            rows.for_each(|(row, moving)| normalise_free(row, moving));
        }
    }
    place
}

/// Turns a gradient in the values that are `moving` into one in the coordinates of their `place`.
pub(super) fn chain_rule(
    structure: &Structure,
    place: &[f64],
    moving: &[bool],
    gradient: &mut [f64],
) {
    for (slope, &moving) in gradient.iter_mut().zip(moving) {
        *slope = if moving { *slope } else { 0.0 };
    }
    for block in &structure.blocks {
        let (slopes, place) = (&mut gradient[block.range()], &place[block.range()]);
        let pairs = slopes.iter_mut().zip(place);
        match block.domain {
            Domain::Real => {}
            Domain::Positive | Domain::Rate => pairs.for_each(|(slope, x)| *slope *= x.exp()),
            Domain::Probability => pairs.for_each(|(slope, x)| *slope *= (2.0 * x).sin()),
            Domain::Simplex => {
                let (len, pairs) = (block.row_len(), place.iter().zip(&moving[block.range()]));
                let roots: Vec<f64> =
                    pairs.map(|(root, &moving)| root * f64::from(moving)).collect();
                for (slopes, roots) in slopes.chunks_exact_mut(len).zip(roots.chunks_exact(len)) {
                    slopes.iter_mut().zip(roots).for_each(|(slope, root)| *slope *= 2.0 * root);
                    // What one share gains, the others of its row lose.
                    let outward = dot(slopes, roots) / dot(roots, roots).max(f64::MIN_POSITIVE);
                    slopes.iter_mut().zip(roots).for_each(|(slope, root)| *slope -= outward * root);
                }
            }
            Domain::Covariance => {
                let shape = Square::of(block);
                let matrices = slopes.chunks_exact_mut(shape.len());
                for (slopes, place) in matrices.zip(place.chunks_exact(shape.len())) {
                    let (by_value, columns) =
                        (slopes.to_vec(), transposed(&shape.factor_at(place), shape.size()));
                    shape.fill(slopes, |row, column| {
                        let (own, sd) = (shape.row(&columns, column), shape.sds[column]);
                        let slope = dot(shape.row(&by_value, row), own) / sd;
                        if row == column { slope * own[row] / sd } else { slope }
                    });
                }
            }
        }
    }
}

/// The shape and units of a block's covariance matrices.
struct Square {
    sds: Vec<f64>,
}

impl Square {
    fn of(block: &ParameterBlock) -> Self {
        let variance = |at: usize| block.units.get(at * (block.row_len() + 1)).unwrap_or(&1.0);
        Self { sds: (0..block.row_len()).map(|at| variance(at).sqrt()).collect() }
    }

    fn size(&self) -> usize {
        self.sds.len()
    }

    fn len(&self) -> usize {
        self.size().pow(2)
    }

    fn row<'a>(&self, matrix: &'a [f64], row: usize) -> &'a [f64] {
        &matrix[row * self.size()..][..self.size()]
    }

    /// Fills a symmetric matrix from each row and column of its lower triangle.
    fn fill(&self, matrix: &mut [f64], entry: impl Fn(usize, usize) -> f64) {
        for row in 0..self.size() {
            for column in 0..=row {
                matrix[row * self.size() + column] = entry(row, column);
                matrix[column * self.size() + row] = matrix[row * self.size() + column];
            }
        }
    }

    /// The Cholesky factor at one matrix's coordinates.
    fn factor_at(&self, place: &[f64]) -> Vec<f64> {
        let mut factor = vec![0.0; self.len()];
        for (row, own) in factor.chunks_exact_mut(self.size()).enumerate() {
            let pairs = self.row(place, row).iter().zip(&self.sds);
            own[..=row].iter_mut().zip(pairs).for_each(|(entry, (x, sd))| *entry = x / sd);
            own[row] = (own[row] / self.sds[row] / 2.0).exp();
        }
        factor
    }
}
