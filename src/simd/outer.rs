//! Sums of outer products of two grids, over their steps and lanes together.

use super::lanes::*;
use super::spare::Pooled;

/// The rows of the result whose sums stay in registers.
const HEIGHT: usize = 6;

/// Adds to the row-major `out[i][j]` the sum of `a[i]` times `b[j]` over the first `lanes` of every
/// step, for two grids by step that are `width` wide, and no less than eight.
pub(crate) fn add_outer_products(
    level: Level,
    (a, b): (&[Lanes], &[Lanes]),
    (width, lanes): (usize, usize),
    out: &mut [f64],
) {
    let steps = a.len() / width;
    let rows = &mut Pooled::<Lanes>::new(4 * steps * lanes)[..];
    dispatch!(level, |simd| {
        let mut left = 0;
        while left < width {
            let most = if register_lanes(simd) == LANES { 4 } else { 1 };
            let tiles = (width - left).div_ceil(LANES).min(most);
            // A band of `b` with its columns across the vectors, which stays in the cache. The last
            // overlaps the one before it rather than being short.
            let first = left.min(width.saturating_sub(tiles * LANES));
            let tiles = tiles.min(width / LANES);
            for (b, rows) in b.chunks_exact(width).zip(rows.chunks_exact_mut(lanes * tiles)) {
                for tile in 0..tiles {
                    let turned = transpose_strided(simd, b, first + tile * LANES, 1);
                    for lane in 0..lanes {
                        rows[lane * tiles + tile] = turned[lane];
                    }
                }
            }
            let band = Band { rows: &rows[..steps * lanes * tiles], lanes, first, left };
            with_constant!(TILES = tiles, [1, 2, 3; 4], band.add::<_, TILES>(simd, (a, width), out));
            left = first + tiles * LANES;
        }
    });
}

/// The columns of `b` from `first` on, by step and then lane. Those before `left` are done already.
struct Band<'a> {
    rows: &'a [Lanes],
    lanes: usize,
    first: usize,
    left: usize,
}

impl Band<'_> {
    #[inline(always)]
    fn add<S: Simd, const TILES: usize>(
        &self,
        simd: S,
        (a, width): (&[Lanes], usize),
        out: &mut [f64],
    ) {
        let rows = self.rows.as_chunks::<TILES>().0;
        for done in (0..width).step_by(HEIGHT) {
            let top = done.min(width - HEIGHT);
            let mut sums = [[splat(simd, 0.0); TILES]; HEIGHT];
            for (a, rows) in a.chunks_exact(width).zip(rows.chunks_exact(self.lanes)) {
                let a = &a[top..top + HEIGHT];
                for (lane, row) in (0..LANES).zip(rows) {
                    for i in 0..HEIGHT {
                        let weight = splat(simd, a[i].0[lane]);
                        for tile in 0..TILES {
                            sums[i][tile] = row[tile].load(simd).mul_add(weight, sums[i][tile]);
                        }
                    }
                }
            }
            let mut found = [[Lanes::ZERO; TILES]; HEIGHT];
            for i in 0..HEIGHT {
                for tile in 0..TILES {
                    found[i][tile] = sums[i][tile].into();
                }
            }
            for i in done - top..HEIGHT {
                let found = &bytemuck::cast_slice::<_, f64>(&found[i])[self.left - self.first..];
                let out = &mut out[(top + i) * width + self.left..][..found.len()];
                for at in 0..found.len() {
                    out[at] += found[at];
                }
            }
        }
    }
}
