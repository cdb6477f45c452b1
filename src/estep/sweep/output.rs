//! Shares a pass's output among the groups, and writes their rows.

use super::plan::Group;
use crate::runtime::Runtime;
use crate::simd::lanes::*;

/// An output this large is fresh from the system, which clears each huge page when it is first
/// touched. Threads that work side by side would wait for each other's pages.
const FRESH_BYTES: usize = 32 << 20;
const BATCH_BYTES: usize = 4 << 20;

/// A group, and the output of each of its segments.
type Share<'a, T> = (Group, Vec<&'a mut [T]>);

/// Splits `out` into the rows of each segment of each group.
pub(super) fn share_out<'a, T>(
    groups: &[Group],
    mut out: &'a mut [T],
    width: usize,
) -> Vec<Vec<&'a mut [T]>> {
    let mut shares: Vec<Vec<&mut [T]>> = groups
        .iter()
        .map(|group| group.segments.iter().map(|_| Default::default()).collect())
        .collect();
    if width > 0 {
        let mut segments: Vec<_> = groups
            .iter()
            .flat_map(|group| &group.segments)
            .zip(shares.iter_mut().flatten())
            .collect();
        segments.sort_unstable_by_key(|(rows, _)| std::cmp::Reverse(rows.start));
        for (rows, share) in segments {
            let (before, rest) = std::mem::take(&mut out).split_at_mut(rows.start * width);
            (out, *share) = (before, &mut rest[..rows.len() * width]);
        }
    }
    shares
}

/// The groups that a thread takes at a time: one, or several pages' worth of a large output.
pub(super) fn batched<'a, T>(
    shares: impl Iterator<Item = Share<'a, T>>,
    runtime: &Runtime,
) -> Vec<Vec<Share<'a, T>>> {
    let shares: Vec<_> = shares.collect();
    let bytes = |(_, out): &Share<T>| out.iter().map(|rows| size_of_val(*rows)).sum::<usize>();
    let total: usize = shares.iter().map(bytes).sum();
    let wanted =
        if total < FRESH_BYTES { 0 } else { BATCH_BYTES.min(total / (8 * runtime.threads())) };
    let (mut batches, mut filled) = (Vec::<Vec<_>>::new(), wanted);
    for share in shares {
        let size = bytes(&share);
        match batches.last_mut() {
            Some(batch) if filled < wanted => {
                batch.push(share);
                filled += size;
            }
            _ => {
                batches.push(vec![share]);
                filled = size;
            }
        }
    }
    batches
}

/// Copies a grid whose first step is `first` into each segment's row-major output.
pub(crate) fn write_rows<T: bytemuck::Pod>(
    level: Level,
    grid: &[Lanes],
    width: usize,
    first: usize,
    out: &mut [&mut [T]],
) {
    // Each lane's rows are a plain transpose of the grid, whatever the width.
    let start = first * width;
    let mut runs = out.iter_mut().map(|rows| {
        let rows: &mut [f64] = bytemuck::cast_slice_mut(rows);
        rows.get_mut(start..).unwrap_or_default()
    });
    let runs: [&mut [f64]; LANES] = std::array::from_fn(|_| runs.next().unwrap_or_default());
    dispatch!(level, |simd| {
        for (tile, values) in grid.as_chunks::<LANES>().0.iter().enumerate() {
            let lanes = transpose(simd, per_lane(|step| &values[step].0));
            for lane in 0..LANES {
                let Some(rest) = runs[lane].get_mut(tile * LANES..) else { continue };
                match rest.first_chunk_mut() {
                    Some(whole) => *whole = lanes[lane].0,
                    None => fill_rest(rest, lanes[lane]),
                }
            }
        }
    });
}

/// If this were inlined, the copies of whole chunks would share its call to `memcpy`.
#[cold]
#[inline(never)]
fn fill_rest(rest: &mut [f64], values: Lanes) {
    rest.copy_from_slice(&values.0[..rest.len()]);
}
