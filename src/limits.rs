//! Sizes past which a request is refused before any work is done.

use bytemuck::Zeroable;
use ndarray::{Array, Dimension, IntoDimension};

use crate::error::{Error, Result};

/// The most hidden states in a model.
pub const MAX_STATES: usize = 4096;

/// The most columns that a model reads, counting each lag of a column.
pub const MAX_FEATURES: usize = 16_384;

/// The most symbols in one categorical column.
pub const MAX_SYMBOLS: usize = 1 << 24;

/// The most numbers in all of a model's parameters, and in all the starts that a fit is asked for.
pub const MAX_VALUES: usize = 1 << 27;

/// The longest sojourn that a semi-Markov state tracks exactly.
pub const MAX_DURATION: usize = 10_000;

/// The most combinations of state and run length in a semi-Markov model or a limited decoding.
pub const MAX_SUBSTATES: usize = 200_000;

/// The most transitions of a higher-order chain, which has K^(order + 1).
pub const MAX_HISTORY_MOVES: usize = 1 << 20;

/// The most combinations of present and earlier states that an emission can tell apart.
pub const MAX_HISTORIES: usize = 1 << 14;

/// The most histories of a higher-order chain whose stationary distribution is worked out.
pub const MAX_STATIONARY: usize = 512;

/// The most substates of a chain that crosses a gap by a power of its matrix.
pub const MAX_JUMPING: usize = 128;

/// A sequence's rows times its combinations of state and run length, in decoding under limits.
pub const MAX_LIMITED_WORK: u64 = 50_000_000_000;

/// The most working memory of one thread's pass over a sequence.
pub const MAX_SWEEP_BYTES: usize = 2 << 30;

/// The most free parameters that have standard errors. The memory for them is its square.
pub const MAX_ERRORS: usize = 5000;

/// The most starts in one fit.
pub const MAX_STARTS: usize = 100_000;

/// The largest magnitude of an observation. Squares of larger ones overflow.
pub const MAX_MAGNITUDE: f64 = 1e150;

fn too_large(shape: &[usize]) -> Error {
    let shape: Vec<_> = shape.iter().map(usize::to_string).collect();
    Error::OutOfMemory(format!("{} values do not fit in memory: ask for fewer", shape.join(" x ")))
}

fn reserved<T>(rows: usize, columns: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values
        .try_reserve_exact(rows.saturating_mul(columns))
        .map_err(|_| too_large(&[rows, columns]))?;
    Ok(values)
}

/// Fails unless `rows * columns` numbers would fit, ahead of work that allocates them piecemeal.
pub(crate) fn check_room(rows: usize, columns: usize) -> Result<()> {
    // The optimiser would remove an allocation that is never used.
    reserved::<f64>(rows, columns).map(|values| drop(std::hint::black_box(values)))
}

/// `rows * columns` copies of `value`, or an error where a plain allocation would abort.
pub(crate) fn filled<T: Clone>(rows: usize, columns: usize, value: T) -> Result<Vec<T>> {
    let mut values = reserved(rows, columns)?;
    values.resize(rows * columns, value);
    Ok(values)
}

/// Like [`filled`] with zeros, but at once however many: the system clears pages as they are used.
pub(crate) fn zeroed<T: Zeroable>(rows: usize, columns: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(rows.saturating_mul(columns)).map_err(|()| too_large(&[rows, columns]))
}

/// A new array of [`zeroed`] values, which `fill` writes in row-major order.
pub(crate) fn array<T: Zeroable, D: Dimension>(
    shape: impl IntoDimension<Dim = D>,
    fill: impl FnOnce(&mut [T]) -> Result<()>,
) -> Result<Array<T, D>> {
    let shape = shape.into_dimension();
    let refusal = || too_large(shape.slice());
    let mut values =
        shape.size_checked().and_then(|len| zeroed(len, 1).ok()).ok_or_else(refusal)?;
    fill(&mut values)?;
    Array::from_shape_vec(shape.clone(), values).map_err(|_| refusal())
}
