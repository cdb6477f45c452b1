//! Reads eight runs of a row-major matrix into the lanes.

use prefetch_index::prefetch_index;

use super::Data;
use super::column::{Column, integers_to_floats};
use crate::simd::lanes::*;
use crate::simd::panel::Panel;

/// Transposes eight runs of a row-major matrix, which start at these places in it, into columns
/// that are `steps` long.
pub(super) fn read_transposed(
    level: Level,
    (matrix, places): (&Column, [usize; LANES]),
    steps: usize,
    spare: &mut Panel,
    out: &mut [Lanes],
) {
    let len = out.len();
    let (values, places) = match matrix.raw() {
        Some(values) => (values, places),
        None => {
            spare.reshape(1, len);
            let runs = spare.values_mut(0).chunks_exact_mut(len).zip(places);
            runs.for_each(|(run, place)| matrix.read(place, run));
            (spare.values(0), per_lane(|lane| lane * len))
        }
    };
    dispatch!(level, |simd| {
        let runs = per_lane(|lane| &values[places[lane]..].as_chunks().0[..len / LANES]);
        let mut place = 0;
        for tile in 0..len / LANES {
            for value in transpose(simd, per_lane(|lane| &runs[lane][tile])) {
                out[place] = value;
                // The next column, or after the last one the first at the next step.
                place += steps;
                place = if place < len { place } else { place - len + 1 };
            }
        }
        if matches!(matrix, Column::I64(_)) && matrix.raw().is_some() {
            integers_to_floats(bytemuck::cast_slice_mut(out));
        }
    });
}

/// The same, given the columns of the runs that start one row `later`.
pub(super) fn read_delayed(
    (matrix, places): (&Column, [usize; LANES]),
    later: &[Lanes],
    steps: usize,
    out: &mut [Lanes],
) {
    out[1..].copy_from_slice(&later[..later.len() - 1]);
    for (column, first) in out.iter_mut().step_by(steps).enumerate() {
        *first = Lanes(per_lane(|lane| matrix.get(places[lane] + column)));
    }
}

/// Where the next block's rows lie, if they are read in place. Asked for all at once they would
/// hold up the processor, so the recursion asks for a share at each step.
#[derive(Clone, Copy, Default)]
pub(crate) struct Upcoming<'a> {
    values: &'a [f64],
    places: [usize; LANES],
    width: usize,
}

impl<'a> Upcoming<'a> {
    pub fn new(data: &Data<'a>, firsts: [usize; LANES]) -> Self {
        let Some(values) = data.row_major().and_then(Column::raw) else {
            return Self::default();
        };
        Self { values, places: firsts.map(|first| first * data.width()), width: data.width() }
    }

    /// Eight steps of a lane are `width` cache lines, which are shared out among those steps.
    #[inline(always)]
    pub fn fetch(&self, step: usize) {
        let mut line = step % LANES;
        while line < self.width {
            let offset = (step / LANES * self.width + line) * LANES;
            self.places.iter().for_each(|place| prefetch_index(self.values, place + offset));
            line += LANES;
        }
    }
}
