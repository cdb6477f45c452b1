//! A borrowed column of any common number type, converted as it is read.

use ndarray::{ArrayBase, ArrayView1, ArrayView2, Axis, Ix1, ViewRepr};

use crate::simd::lanes::INTEGER_SHIFT;

/// An `ArrayView1` with its element type spelled out, which lets its lifetime shrink.
type View<'a, T> = ArrayBase<ViewRepr<&'a T>, Ix1, T>;

macro_rules! column_types {
    ($($variant:ident($number:ty)),+) => {
        /// One column of observations, with any stride. Make it with `into()` from a 1-D view.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub enum Column<'a> {
            $(
                #[doc = concat!("A column of `", stringify!($number), "`.")]
                $variant(View<'a, $number>),
            )+
        }

        $(impl<'a> From<ArrayView1<'a, $number>> for Column<'a> {
            fn from(view: ArrayView1<'a, $number>) -> Self {
                Self::$variant(view)
            }
        })+

        impl Column<'_> {
            pub(super) fn len(&self) -> usize {
                match self {
                    $(Self::$variant(view) => view.len(),)+
                }
            }

            /// Fills `out` with the values from row `first` on.
            pub(crate) fn read(&self, first: usize, out: &mut [f64]) {
                match self {
                    $(Self::$variant(view) => read(view, first, out),)+
                }
            }
        }
    };
}

column_types!(F64(f64), F32(f32), I64(i64), I32(i32), I16(i16), I8(i8), U32(u32), U16(u16), U8(u8));

impl<'a> Column<'a> {
    /// The values in place, if each has 64 bits and they lie side by side. Integers come as floats
    /// with the same bits, for [`integers_to_floats`].
    pub(super) fn raw(&self) -> Option<&'a [f64]> {
        match self {
            Self::F64(view) => view.to_slice(),
            Self::I64(view) => view.to_slice().map(bytemuck::cast_slice),
            _ => None,
        }
    }

    pub(crate) fn get(&self, row: usize) -> f64 {
        let mut value = [0.0];
        self.read(row, &mut value);
        value[0]
    }

    /// The columns of a matrix.
    pub fn split<T>(rows: ArrayView2<'a, T>) -> impl Iterator<Item = Self>
    where
        Self: From<ArrayView1<'a, T>>,
    {
        (0..rows.ncols()).map(move |column| rows.index_axis_move(Axis(1), column).into())
    }
}

/// Asks for the values that the next block will read. Eight short runs at once are more than the
/// processor foresees.
#[inline]
fn prefetch<T>(values: &[T], first: usize, len: usize) {
    const LINE_BYTES: usize = 64;
    let per_line = LINE_BYTES / size_of::<T>();
    for line in 0..len.div_ceil(per_line) {
        prefetch_index::prefetch_index(values, first + line * per_line);
    }
}

trait Number: Copy {
    fn to_float(self) -> f64;

    #[inline]
    fn convert(values: &[Self], out: &mut [f64]) {
        out.iter_mut().zip(values).for_each(|(out, value)| *out = value.to_float());
    }
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl Number for $number {
            #[inline]
            fn to_float(self) -> f64 {
                self.into()
            }
        }
    )+};
}

numbers!(f64, f32, i32, i16, i8, u32, u16, u8);

impl Number for i64 {
    #[inline]
    fn to_float(self) -> f64 {
        self as f64
    }

    #[inline]
    fn convert(values: &[Self], out: &mut [f64]) {
        out.copy_from_slice(bytemuck::cast_slice(values));
        integers_to_floats(out);
    }
}

/// Converts integers that are held as the bits of floats. Most processors have no vector
/// instruction for it, but counts and symbols fit in a mantissa.
#[inline(always)]
pub(super) fn integers_to_floats(values: &mut [f64]) {
    let all_bits = values.iter().fold(0, |all, value| all | value.to_bits());
    if all_bits >> 52 == 0 {
        values.iter_mut().for_each(|value| {
            *value = f64::from_bits(value.to_bits() | INTEGER_SHIFT.to_bits()) - INTEGER_SHIFT
        });
    } else {
        values.iter_mut().for_each(|value| *value = (value.to_bits() as i64).to_float());
    }
}

#[inline]
fn read<T: Number>(view: &ArrayView1<T>, first: usize, out: &mut [f64]) {
    if let Some(values) = view.as_slice() {
        prefetch(values, first + out.len(), out.len());
        return T::convert(&values[first..first + out.len()], out);
    }
    let rows = first..view.len().min(first + out.len());
    rows.zip(out).for_each(|(row, out)| *out = view[row].to_float());
}
