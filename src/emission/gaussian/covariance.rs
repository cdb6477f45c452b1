//! The four shapes of covariance: how each is stored, estimated and kept off zero.

use serde::{Deserialize, Serialize};

use crate::data::profile::Scale;
use crate::emission::{Footprint, Setting};
use crate::error::{Result, ensure};
use crate::limits::MAX_VALUES;
use crate::numeric::add_to;
use crate::numeric::linalg::{
    Cholesky, least_ratio, map_eigenvalues, raised_to, rescaled, sandwich, transposed,
};
use crate::params::{Derivatives, Domain, NO_WEIGHT, ParameterBlock, Prior, Role, Update};

/// The shape of a Gaussian's `covars`, which are variances, for K states and D columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Covariance {
    /// (K, D): independent columns.
    Diag,
    /// (K, D, D).
    Full,
    /// (D, D), shared by the states. In a mixture it is (K, D, D), shared by a state's components.
    Tied,
    /// (K,): one variance for all columns.
    Spherical,
}

/// A variance this close to its floor rests on it.
const ON_FLOOR: f64 = 1.001;

/// The least share of a column's variance left in any direction, so that collinear columns factor.
const CONDITIONING: f64 = 1e-9;

/// The least share of a state's own variance, which a far value makes much more than the column's.
const ROUNDING: f64 = 1e-12;

/// A matrix that keeps this share of its own variances in every direction needs no conditioning.
const WELL_CONDITIONED: f64 = 1e-4;

pub(super) struct Spread {
    kind: Covariance,
    pub block: ParameterBlock,
    /// How many consecutive states share one covariance.
    pub sharing: usize,
    pub scales: Vec<Scale>,
}

impl Spread {
    pub fn new(setting: &Setting, kind: Covariance, min_variance: Option<f64>) -> Result<Self> {
        let mut scales = setting.emitted_scales();
        if let Some(floor) = min_variance {
            ensure!(floor.is_finite() && floor >= 0.0, "min_variance is {floor}: use zero or more");
            for scale in &mut scales {
                scale.floor = floor.max(Scale::default().floor);
                scale.variance = scale.variance.max(floor);
            }
        }
        let width = scales.len();
        let matrices = if width == 1 { Domain::Positive } else { Domain::Covariance };
        let (block, sharing) = match (kind, setting.components) {
            (Covariance::Diag, _) => {
                (setting.block("covars", &[width], Domain::Positive, Role::Spread), 1)
            }
            (Covariance::Spherical, _) => {
                (setting.block("covars", &[], Domain::Positive, Role::Spread), 1)
            }
            (Covariance::Full, _) => {
                (setting.block("covars", &[width, width], matrices, Role::Spread), 1)
            }
            (Covariance::Tied, None) => {
                (ParameterBlock::new("covars", vec![width, width], matrices, 0), setting.states)
            }
            (Covariance::Tied, Some(components)) => (
                ParameterBlock::new("covars", vec![setting.states, width, width], matrices, 1),
                components,
            ),
        };
        let column_axes = match kind {
            Covariance::Spherical => 0,
            Covariance::Diag => 1,
            Covariance::Full | Covariance::Tied => 2,
        };
        let block = block.conjugate().with_role(Role::Spread).by_column(&[1, width][..column_axes]);
        let mut spread = Self { kind, block, sharing, scales };
        // A model past the limit is refused once it is laid out.
        if spread.has_correlations() && spread.block.len() <= MAX_VALUES {
            spread.block.units = rescaled(&vec![1.0; width * width], &spread.sds());
        }
        Ok(spread)
    }

    /// Each column's standard deviation in the data.
    pub fn sds(&self) -> Vec<f64> {
        self.scales.iter().map(|scale| scale.variance.sqrt()).collect()
    }

    pub fn width(&self) -> usize {
        self.scales.len()
    }

    pub fn has_correlations(&self) -> bool {
        self.block.domain == Domain::Covariance
    }

    /// The number of values in one covariance.
    fn len(&self) -> usize {
        match self.kind {
            Covariance::Spherical => 1,
            Covariance::Diag => self.width(),
            Covariance::Full | Covariance::Tied => self.width() * self.width(),
        }
    }

    /// Without correlations: where a state's variance for a column is stored.
    pub fn variance_index(&self, state: usize, column: usize) -> usize {
        state / self.sharing * self.len() + column % self.len()
    }

    /// Without correlations: the scale of the variance stored at `index`.
    fn variance_scale(&self, index: usize) -> Scale {
        if self.kind != Covariance::Spherical {
            return self.scales[index % self.width()];
        }
        let variances = self.scales.iter().map(|scale| scale.variance);
        let variance = variances.sum::<f64>() / self.width() as f64;
        let varying = self.scales.iter().filter(|scale| !scale.is_constant);
        let floor = varying.map(|scale| scale.floor).fold(variance, f64::min);
        Scale { variance, floor, ..Scale::default() }
    }

    /// Each distinct covariance as a full matrix.
    pub fn matrices(&self, covars: &[f64]) -> impl Iterator<Item = Vec<f64>> {
        covars.chunks_exact(self.len()).map(|stored| match self.has_correlations() {
            true => stored.to_vec(),
            false => self.diagonal(|column| stored[column % stored.len()]),
        })
    }

    fn diagonal(&self, entry: impl Fn(usize) -> f64) -> Vec<f64> {
        let width = self.width();
        let mut matrix = vec![0.0; width * width];
        (0..width).for_each(|column| matrix[column * (width + 1)] = entry(column));
        matrix
    }

    pub fn neutral(&self) -> Vec<f64> {
        if self.has_correlations() {
            self.diagonal(|column| self.scales[column].variance)
                .repeat(self.block.len() / self.len())
        } else {
            (0..self.block.len()).map(|index| self.variance_scale(index).variance).collect()
        }
    }

    /// The neutral values of a family that begins with `len` coefficients. Any intercepts among
    /// them are a `stride` apart.
    pub fn neutral_after(&self, len: usize, stride: Option<usize>) -> Vec<f64> {
        let mut values = vec![0.0; len];
        if let Some(stride) = stride {
            let intercepts = values.iter_mut().step_by(stride);
            intercepts.zip(self.scales.iter().cycle()).for_each(|(to, scale)| *to = scale.mean);
        }
        values.extend(self.neutral());
        values
    }

    /// For each state: the first of the covariances that are estimated as one with its own, if they
    /// are wholly free and clear of any floor.
    pub fn unlimited_pools(&self, update: &Update) -> Vec<Option<usize>> {
        let len = self.len();
        let leaders: Vec<_> = update.ties.iter().step_by(len).collect();
        let pool = |(group, matrix): (usize, Vec<f64>)| {
            let is_unlimited = (group * len..(group + 1) * len)
                .all(|at| update.free[at] && update.least(at) == 0.0)
                && !self.is_near_floor(&matrix);
            let first = leaders.iter().position(|other| *other == leaders[group]);
            std::iter::repeat_n(is_unlimited.then(|| first.unwrap_or(group)), self.sharing)
        };
        self.matrices(update.values).enumerate().flat_map(pool).collect()
    }

    /// For each state: the least ratio of its covariance to the floor against spikes, over all
    /// directions. It is infinite without such a floor.
    pub fn clearances(&self, update: &Update) -> Vec<f64> {
        let clearance = |first: usize| {
            let matrix = |all: &[f64]| -> Vec<f64> {
                self.matrices(&all[first..first + self.len()]).flatten().collect()
            };
            match update.least(first) > 0.0 {
                true => least_ratio(&matrix(update.values), &matrix(update.least)),
                false => f64::INFINITY,
            }
        };
        let all = (0..self.block.len()).step_by(self.len()).map(clearance);
        all.flat_map(|own| std::iter::repeat_n(own, self.sharing)).collect()
    }

    /// Without correlations: the M-step from a weight and a scatter for each state and column.
    pub fn update_variances(&self, moments: impl Iterator<Item = (f64, f64)>, update: &mut Update) {
        let mut pooled = vec![(0.0, 0.0); self.block.len()];
        for (at, (weight, scatter)) in moments.enumerate() {
            let pool = &mut pooled[self.variance_index(at / self.width(), at % self.width())];
            *pool = (pool.0 + weight, pool.1 + scatter);
        }
        for (index, (weight, scatter)) in pooled.into_iter().enumerate() {
            let Prior { count, sum } = update.prior[index];
            let variance = if weight > NO_WEIGHT {
                (scatter + sum) / (weight + count)
            } else {
                update.values[index]
            };
            let floor = self.variance_scale(index).floor.max(update.least(index));
            update.set(index, variance.max(floor));
        }
    }

    /// The M-step from a weight and a scatter matrix for each state.
    pub fn update(&self, moments: &[(f64, Vec<f64>)], update: &mut Update) {
        if !self.has_correlations() {
            let diagonals = moments.iter().flat_map(|(weight, scatter)| {
                scatter.iter().step_by(self.width() + 1).map(|&scatter| (*weight, scatter))
            });
            return self.update_variances(diagonals, update);
        }
        let ties = update.ties;
        let leader = |group: usize| ties.get(group * self.len()).copied().unwrap_or(group);
        for group in 0..moments.len() / self.sharing {
            // Matrices that are tied pool their states' moments and their priors.
            let among =
                if ties.is_empty() { group..group + 1 } else { 0..moments.len() / self.sharing };
            let (mut weight, mut count, mut matrix) = (0.0, 0.0, vec![0.0; self.len()]);
            for other in among.filter(|&other| leader(other) == leader(group)) {
                let prior = &update.prior[other * self.len()..][..self.len()];
                matrix.iter_mut().zip(prior).for_each(|(entry, prior)| *entry += prior.sum);
                count += prior[0].count;
                for (own, scatter) in &moments[other * self.sharing..][..self.sharing] {
                    weight += own;
                    add_to(&mut matrix, scatter);
                }
            }
            matrix.iter_mut().for_each(|entry| *entry /= weight + count);
            if weight <= NO_WEIGHT {
                matrix.copy_from_slice(&update.values[group * self.len()..][..self.len()]);
            }
            if update.least(group * self.len()) > 0.0 {
                matrix = raised_to(&matrix, &update.least[group * self.len()..][..self.len()]);
            }
            for (index, entry) in self.clipped(matrix).into_iter().enumerate() {
                update.set(group * self.len() + index, entry);
            }
        }
    }

    /// Without correlations: adds the derivatives in the variance of one state and column, from the
    /// `weight` and the `scatter` about its mean. `covars` and `out` begin at the first variance.
    pub fn add_variance_derivatives(
        &self,
        covars: &[f64],
        index: usize,
        (weight, scatter): (f64, f64),
        out: &mut Derivatives,
    ) {
        let variance = covars[index];
        out.gradient[index] += (scatter / variance - weight) / (2.0 * variance);
        out.add_root(index..index + 1, || vec![vec![(weight / 2.0).sqrt() / variance]]);
    }

    /// The same for all of one state's columns. `whitener` is the inverse of its covariance's factor.
    pub fn add_derivatives(
        &self,
        covars: &[f64],
        (state, whitener): (usize, &[f64]),
        (weight, scatter): (f64, &[f64]),
        out: &mut Derivatives,
    ) {
        let width = self.width();
        if !self.has_correlations() {
            for (column, &scatter) in scatter.iter().step_by(width + 1).enumerate() {
                self.add_variance_derivatives(
                    covars,
                    self.variance_index(state, column),
                    (weight, scatter),
                    out,
                );
            }
            return;
        }
        let first = state / self.sharing * self.len();
        let excess = scatter
            .iter()
            .zip(&covars[first..])
            .map(|(scatter, own)| (scatter - weight * own) / 2.0);
        let white = sandwich(whitener, &excess.collect::<Vec<_>>());
        add_to(&mut out.gradient[first..], &sandwich(&transposed(whitener, width), &white));
        out.add_root(first..first + self.len(), || {
            let entry = |at: usize, row: usize| {
                whitener[row / width * width + at / width]
                    * whitener[row % width * width + at % width]
            };
            let column =
                |at| (0..self.len()).map(|row| (weight / 2.0).sqrt() * entry(at, row)).collect();
            (0..self.len()).map(column).collect()
        });
    }

    /// The normal-inverse-Wishart prior, for a family's `values`: its means and then `covars`.
    pub fn log_prior(&self, values: &[f64], prior: &[Prior]) -> f64 {
        let (width, split) = (self.width(), values.len() - self.block.len());
        let ((means, covars), (on_means, on_covars)) =
            (values.split_at(split), prior.split_at(split));
        let offsets = means
            .iter()
            .zip(on_means)
            .map(|(&mean, prior)| prior.count.sqrt() * prior.offset_from(mean));
        let offsets: Vec<f64> = offsets.collect();
        let mut penalty = 0.0;
        if !self.has_correlations() {
            for (variance, Prior { count, sum }) in covars.iter().zip(on_covars) {
                penalty += count * variance.ln() + sum / variance;
            }
            for (at, offset) in offsets.iter().enumerate().filter(|(_, offset)| **offset != 0.0) {
                penalty += offset * offset / covars[self.variance_index(at / width, at % width)];
            }
            return -penalty / 2.0;
        }
        let groups = on_covars
            .chunks_exact(self.len())
            .zip(offsets.chunks_exact(split * self.len() / covars.len()));
        for (matrix, (prior, offsets)) in covars.chunks_exact(self.len()).zip(groups) {
            let Some(cholesky) = Cholesky::new(matrix, width) else { return f64::NEG_INFINITY };
            penalty += prior[0].count * cholesky.log_determinant();
            for (at, (precision, prior)) in cholesky.inverse().iter().zip(prior).enumerate() {
                let from_means = offsets
                    .chunks_exact(width)
                    .map(|offset| offset[at / width] * offset[at % width]);
                penalty += precision * (prior.sum + from_means.sum::<f64>());
            }
        }
        -penalty / 2.0
    }

    /// The standard deviations in whose units no eigenvalue of a `matrix` may fall below one. They
    /// never exceed what [`Self::is_near_floor`] lets pass, or a narrowing state would jump up.
    fn units(&self, matrix: &[f64]) -> Vec<f64> {
        let unit = |(own, scale): (&f64, &Scale)| {
            let least = (CONDITIONING * scale.variance).min(WELL_CONDITIONED * own);
            least.max(ROUNDING * own).max(scale.floor).sqrt()
        };
        matrix.iter().step_by(self.width() + 1).zip(&self.scales).map(unit).collect()
    }

    fn is_near_floor(&self, matrix: &[f64]) -> bool {
        let width = self.width();
        let mut lowered = matrix.to_vec();
        for (variance, scale) in lowered.iter_mut().step_by(width + 1).zip(&self.scales) {
            *variance -= (ON_FLOOR * scale.floor).max(WELL_CONDITIONED * *variance);
        }
        Cholesky::new(&lowered, width).is_none()
    }

    fn clipped(&self, mut matrix: Vec<f64>) -> Vec<f64> {
        if !self.is_near_floor(&matrix) {
            return matrix;
        }
        // After a long move of a mean, cancellation can leave correlations far beyond one.
        let width = self.width();
        let sds: Vec<f64> =
            matrix.iter().step_by(width + 1).map(|own| own.max(0.0).sqrt()).collect();
        for (at, entry) in matrix.iter_mut().enumerate() {
            let most = sds[at / width] * sds[at % width];
            if entry.abs() > 2.0 * most {
                *entry = most.copysign(*entry);
            }
        }
        let units = self.units(&matrix);
        let scaled = rescaled(&matrix, &units.iter().map(|unit| unit.recip()).collect::<Vec<_>>());
        // Adding only the shortfall leaves the other directions as accurate as they were.
        let shortfall = map_eigenvalues(&scaled, width, |value| (1.0 - value).max(0.0));
        add_to(&mut matrix, &rescaled(&shortfall, &units));
        matrix
    }

    /// The footprints of a family whose `values` end with `covars`, from the centre and the rows of
    /// each state and column in turn. Each state has so many `slopes`.
    pub fn footprints(
        &self,
        values: &[f64],
        slopes: usize,
        centres_and_rows: impl Iterator<Item = (f64, f64)>,
    ) -> Vec<Footprint> {
        let (width, first) = (self.width(), values.len() - self.block.len());
        let footprint = |(at, (centre, rows)): (usize, (f64, f64))| {
            let (state, column) = (at / width, at % width);
            let (place, index, floor, correlations) = if self.has_correlations() {
                let corner = first + state / self.sharing * self.len();
                let index = corner + column * (width + 1);
                (corner..corner + self.len(), index, self.scales[column].floor, width - 1)
            } else {
                let index = self.variance_index(state, column);
                let floor = self.variance_scale(index).floor;
                (first + index..first + index + 1, first + index, floor, 0)
            };
            let (variance, spent) = (values[index], (slopes + correlations) as f64);
            let rests = (floor / ON_FLOOR..floor * ON_FLOOR).contains(&variance);
            let (unit, resolution, share) = (1.0, 0.0, 1.0);
            Footprint { centre, variance, unit, resolution, rests, rows, spent, share, place }
        };
        centres_and_rows.enumerate().map(footprint).collect()
    }
}
