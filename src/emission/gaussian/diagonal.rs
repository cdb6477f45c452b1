//! Gaussians with constant means and independent columns.

use bytemuck::{Pod, Zeroable};

use super::Spread;
use crate::data::input::Input;
use crate::data::rows::Rows;
use crate::data::support::Support;
use crate::emission::{Density, Family, Footprint, Points, Setting, TailSums};
use crate::error::Result;
use crate::numeric::add_to;
use crate::numeric::random::{Random, normal};
use crate::numeric::special::{LN_TAU, Tails, normal_tails};
use crate::params::{Derivatives, Domain, NO_WEIGHT, ParameterBlock, Prior, Role, Update};
use crate::simd::lanes::*;

/// The statistics of one state and column.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Moments {
    weight: f64,
    /// The weighted sums of the offsets from the current mean, and of their squares.
    first: f64,
    second: f64,
}

const MOMENTS: usize = size_of::<Moments>() / size_of::<f64>();

pub(super) struct Diagonal {
    means: ParameterBlock,
    spread: Spread,
    inputs: Vec<Input>,
}

impl Diagonal {
    pub fn new(setting: &Setting, spread: Spread) -> Self {
        let means = setting
            .block("means", &[spread.width()], Domain::Real, Role::Location)
            .by_column(&[1])
            .conjugate()
            .in_units(spread.sds());
        Self { means, spread, inputs: setting.inputs(Support::REAL) }
    }
}

impl Family for Diagonal {
    fn blocks(&self) -> Vec<ParameterBlock> {
        vec![self.means.clone(), self.spread.block.clone()]
    }

    fn inputs(&self) -> Vec<Input> {
        self.inputs.clone()
    }

    fn density(&self, values: &[f64]) -> Result<Box<dyn Density>> {
        let (means, covars) = values.split_at(self.means.len());
        let width = self.spread.width();
        let bells = means.iter().enumerate().map(|(at, &mean)| {
            let variance = covars[self.spread.variance_index(at / width, at % width)];
            Bell {
                mean,
                variance,
                curvature: -0.5 / variance,
                peak: -0.5 * (LN_TAU + variance.ln()),
            }
        });
        Ok(Box::new(Bells { width, bells: bells.collect() }))
    }

    fn statistics_len(&self) -> usize {
        self.means.len() * MOMENTS
    }

    fn update(&self, statistics: &[f64], update: &mut Update) {
        let moments: &[Moments] = bytemuck::cast_slice(statistics);
        let mut scatters = Vec::with_capacity(moments.len());
        for (at, &Moments { weight, first, second }) in moments.iter().enumerate() {
            let (assumed, offset) =
                (update.prior[at].count, update.prior[at].offset_from(update.values[at]));
            let (first, second) = (first + assumed * offset, second + assumed * offset * offset);
            let shift = if update.free[at] && weight > NO_WEIGHT {
                first / (weight + assumed)
            } else {
                0.0
            };
            let scale = self.spread.scales[at % self.spread.width()];
            // Rounding would leave a constant column a spread that differs between the states.
            if scale.is_constant && assumed == 0.0 && shift != 0.0 {
                update.set(at, scale.mean);
                scatters.push((weight, 0.0));
                continue;
            }
            update.set(at, update.values[at] + shift);
            scatters.push((weight, second - shift * first));
        }
        let covars = moments.len()..update.values.len();
        self.spread.update_variances(scatters.into_iter(), &mut update.part(covars));
    }

    fn derivatives(&self, values: &[f64], statistics: &[f64], out: &mut Derivatives) {
        let (width, covars) = (self.spread.width(), self.means.len()..values.len());
        for (at, &Moments { weight, first, second }) in
            bytemuck::cast_slice(statistics).iter().enumerate()
        {
            let index = self.spread.variance_index(at / width, at % width);
            let (own, variance) = (&values[covars.clone()], values[covars.start + index]);
            out.add_single(at, first / variance, weight / variance);
            self.spread.add_variance_derivatives(
                own,
                index,
                (weight, second),
                &mut out.part(covars.clone()),
            );
        }
    }

    fn recentre(&self, old: &[f64], new: &[f64], statistics: &mut [f64]) -> bool {
        let moments: &mut [Moments] = bytemuck::cast_slice_mut(statistics);
        for (own, shift) in moments.iter_mut().zip(new.iter().zip(old).map(|(a, b)| a - b)) {
            own.second -= shift * (2.0 * own.first - shift * own.weight);
            own.first -= shift * own.weight;
        }
        true
    }

    fn neutral(&self) -> Vec<f64> {
        let means = self.spread.scales.iter().map(|scale| scale.mean).cycle();
        means.take(self.means.len()).chain(self.spread.neutral()).collect()
    }

    fn log_prior(&self, values: &[f64], prior: &[Prior]) -> f64 {
        self.spread.log_prior(values, prior)
    }

    fn footprints(&self, values: &[f64], statistics: &[f64]) -> Vec<Footprint> {
        let rows =
            bytemuck::cast_slice::<_, Moments>(statistics).iter().map(|moments| moments.weight);
        self.spread.footprints(values, 0, values.iter().copied().zip(rows))
    }

    fn observations(&self, statistics: &[f64]) -> Vec<f64> {
        bytemuck::cast_slice(statistics).iter().map(|moments: &Moments| moments.weight).collect()
    }

    fn cost(&self) -> f64 {
        0.8 + 0.2 * self.spread.width() as f64
    }
}

/// One state's distribution of one column.
struct Bell {
    mean: f64,
    variance: f64,
    curvature: f64,
    peak: f64,
}

struct Bells {
    width: usize,
    bells: Vec<Bell>,
}

/// Which weights a tile of moments adds up itself.
const NO_WEIGHTS: u8 = 0;
const ALL_WEIGHTS: u8 = 1;
const OBSERVED_WEIGHTS: u8 = 2;

impl Bells {
    /// Puts the log-densities in `out`, added to what is there if `adds`.
    fn put_logs(&self, rows: &Rows, adds: bool, out: &mut [Lanes]) {
        match (0..self.width).any(|column| rows.has_gaps(column)) {
            true => {
                dispatch!(rows.level, |simd| self.put_tiles::<_, true>(simd, rows, adds, out))
            }
            false => {
                dispatch!(rows.level, |simd| self.put_tiles::<_, false>(simd, rows, adds, out))
            }
        }
    }

    #[inline(always)]
    fn put_tiles<S: Simd, const GAPS: bool>(
        &self,
        simd: S,
        rows: &Rows,
        adds: bool,
        out: &mut [Lanes],
    ) {
        const N: usize = 4;
        let (chunks, values) = (rows.chunks(), rows.all());
        for state in 0..self.bells.len() / self.width {
            let bells = &self.bells[state * self.width..][..self.width];
            let peak = if GAPS { 0.0 } else { bells.iter().map(|bell| bell.peak).sum() };
            let (tiles, rest) = out[state * chunks..][..chunks].as_chunks_mut::<N>();
            for (tile, out) in tiles.iter_mut().enumerate() {
                put_tile::<_, N, GAPS>(simd, (bells, peak), (values, tile * N, chunks), adds, out);
            }
            for (chunk, out) in (tiles.len() * N..).zip(rest) {
                let out = std::array::from_mut(out);
                put_tile::<_, 1, GAPS>(simd, (bells, peak), (values, chunk, chunks), adds, out);
            }
        }
    }

    /// Adds the moments of `N` states from `first` on, which share the loads of each column.
    #[inline(always)]
    fn add_moments<S: Simd, const N: usize>(
        &self,
        simd: S,
        rows: &Rows,
        (weights, first): (&[Lanes], usize),
        statistics: &mut [[f64; MOMENTS]],
    ) -> usize {
        let len = rows.chunks() * LANES;
        let weights: &[f64] = bytemuck::cast_slice(weights);
        let weights: [&[f64]; N] = std::array::from_fn(|at| &weights[(first + at) * len..][..len]);
        let mut totals = None;
        for column in 0..self.width {
            let place = |at: usize| (first + at) * self.width + column;
            let data = (&rows.values(column)[..len], weights);
            let means = std::array::from_fn(|at| self.bells[place(at)].mean);
            let [own, firsts, seconds] = match (rows.has_gaps(column), totals) {
                (true, _) => moments::<S, N, OBSERVED_WEIGHTS>(simd, data, means),
                (false, None) => moments::<S, N, ALL_WEIGHTS>(simd, data, means),
                (false, Some(_)) => moments::<S, N, NO_WEIGHTS>(simd, data, means),
            };
            let own = if rows.has_gaps(column) { own } else { *totals.get_or_insert(own) };
            for at in 0..N {
                add_to(&mut statistics[place(at)], &[own[at], firsts[at], seconds[at]]);
            }
        }
        N
    }
}

/// `values` holds columns `stride` apart, and the tile starts at `place` in the first.
#[inline(always)]
fn put_tile<S: Simd, const N: usize, const GAPS: bool>(
    simd: S,
    (bells, peak): (&[Bell], f64),
    (values, mut place, stride): (&[Lanes], usize, usize),
    adds: bool,
    out: &mut [Lanes; N],
) {
    let mut sums = [splat(simd, peak); N];
    // The peaks come first here too, so that a complete row has the same bits beside gaps.
    for (column, bell) in bells.iter().enumerate().filter(|_| GAPS) {
        let values = &values[place + column * stride..][..N];
        for at in 0..N {
            sums[at] += masked(present(values[at].load(simd)), splat(simd, bell.peak));
        }
    }
    for bell in bells {
        let values = &values[place..place + N];
        for at in 0..N {
            let mut offset = values[at].load(simd) - bell.mean;
            if GAPS {
                offset = masked(present(offset), offset);
            }
            sums[at] = (offset * bell.curvature).mul_add(offset, sums[at]);
        }
        place += stride;
    }
    for at in 0..N {
        if adds { out[at].add(sums[at]) } else { out[at] = sums[at].into() }
    }
}

/// Each of the [`MOMENTS`] of one column in `N` states.
#[inline(always)]
fn moments<S: Simd, const N: usize, const WEIGHTS: u8>(
    simd: S,
    (values, weights): (&[f64], [&[f64]; N]),
    means: [f64; N],
) -> [[f64; N]; MOMENTS] {
    let (width, zero) = (S::f64s::LEN, S::f64s::splat(simd, 0.0));
    let mut sums = [[zero; N]; MOMENTS];
    for step in 0..values.len() / width {
        let value = S::f64s::from_slice(simd, &values[step * width..][..width]);
        for at in 0..N {
            let mut weight = S::f64s::from_slice(simd, &weights[at][step * width..][..width]);
            let mut offset = value - means[at];
            if WEIGHTS == OBSERVED_WEIGHTS {
                let known = value.simd_eq(value);
                (weight, offset) = (known.select(weight, zero), known.select(offset, zero));
            }
            if WEIGHTS != NO_WEIGHTS {
                sums[0][at] += weight;
            }
            let weighted = weight * offset;
            sums[1][at] += weighted;
            sums[2][at] = weighted.mul_add(offset, sums[2][at]);
        }
    }
    let mut totals = [[0.0; N]; MOMENTS];
    for moment in usize::from(WEIGHTS == NO_WEIGHTS)..MOMENTS {
        for at in 0..N {
            totals[moment][at] = sums[moment][at].reduce_sum();
        }
    }
    totals
}

impl Density for Bells {
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        self.put_logs(rows, true, out);
    }

    fn write_log(&self, rows: &Rows, out: &mut [Lanes]) {
        self.put_logs(rows, false, out);
    }

    fn accumulate(&self, rows: &Rows, weights: &[Lanes], statistics: &mut [f64]) {
        let (statistics, states) = (statistics.as_chunks_mut().0, self.bells.len() / self.width);
        let mut first = 0;
        dispatch!(rows.level, |simd| while first < states {
            first += match states - first {
                1 => self.add_moments::<_, 1>(simd, rows, (weights, first), statistics),
                2 => self.add_moments::<_, 2>(simd, rows, (weights, first), statistics),
                3 | 5 | 6 | 9 => self.add_moments::<_, 3>(simd, rows, (weights, first), statistics),
                _ => self.add_moments::<_, 4>(simd, rows, (weights, first), statistics),
            };
        });
    }

    fn draw(&self, state: usize, row: &mut [f64], random: &mut Random) {
        for (value, bell) in row.iter_mut().zip(&self.bells[state * self.width..]) {
            *value = bell.mean + bell.variance.sqrt() * normal(random);
        }
    }

    fn tails(&self, state: usize, column: usize, x: f64, _: &[f64]) -> Tails {
        let bell = &self.bells[state * self.width + column];
        normal_tails((x - bell.mean) / bell.variance.sqrt())
    }

    fn add_tails(&self, state: usize, points: &Points, sums: &mut TailSums) {
        let bell = &self.bells[state * self.width + points.column];
        points.add_normal(
            points.rows.column(points.column),
            (bell.mean, bell.variance.sqrt()),
            sums,
        );
    }

    fn mean(&self, state: usize, column: usize, _: &[f64]) -> f64 {
        self.bells[state * self.width + column].mean
    }
}
