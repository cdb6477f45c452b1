//! Borrows NumPy arrays as the engine's data, without copying them.

use hmmrs::ndarray::{ArrayView2, ArrayViewD, Axis};
use hmmrs::{Column, Data};
use numpy::{PyArrayDyn, PyArrayMethods, PyReadonlyArray1, PyReadonlyArrayDyn, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;

use crate::error::exception;

macro_rules! blocks {
    ($($variant:ident($number:ty)),+) => {
        /// One column, or a matrix of columns.
        pub enum Block<'py> {
            $($variant(PyReadonlyArrayDyn<'py, $number>),)+
        }

        impl<'py> FromPyObject<'_, 'py> for Block<'py> {
            type Error = PyErr;

            fn extract(array: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
                $(if let Ok(array) = array.cast::<PyArrayDyn<$number>>() {
                    return Ok(Self::$variant(array.try_readonly()?));
                })+
                Err(PyTypeError::new_err("expected an array of a number type that the engine reads"))
            }
        }

        impl Block<'_> {
            fn alone(&self) -> PyResult<Data<'_>> {
                match self {
                    $(Self::$variant(array) => Data::new(as_matrix(array.as_array())?).map_err(exception),)+
                }
            }

            fn add_to<'a>(&'a self, columns: &mut Vec<Column<'a>>) -> PyResult<()> {
                match self {
                    $(Self::$variant(array) => columns.extend(Column::split(as_matrix(array.as_array())?)),)+
                }
                Ok(())
            }
        }
    };
}

blocks!(F64(f64), I64(i64), F32(f32), U8(u8), I32(i32), I16(i16), I8(i8), U32(u32), U16(u16));

fn as_matrix<T>(view: ArrayViewD<T>) -> PyResult<ArrayView2<T>> {
    let view = if view.ndim() == 1 { view.insert_axis(Axis(1)) } else { view };
    view.into_dimensionality().map_err(|_| PyValueError::new_err("expected rows and columns"))
}

/// The data of one call. A bare array stands for one sequence.
pub struct Batch<'py> {
    /// Blocks of columns, side by side.
    blocks: Vec<Block<'py>>,
    /// By sequence.
    lengths: Option<PyReadonlyArray1<'py, isize>>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
}

impl<'py> FromPyObject<'_, 'py> for Batch<'py> {
    type Error = PyErr;

    fn extract(batch: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = batch.py();
        if batch.is_instance_of::<PyUntypedArray>() {
            return Ok(Self { blocks: vec![batch.extract()?], lengths: None, weights: None });
        }
        Ok(Self {
            blocks: batch.getattr(intern!(py, "blocks"))?.extract()?,
            lengths: batch.getattr(intern!(py, "lengths"))?.extract()?,
            weights: batch.getattr(intern!(py, "weights"))?.extract()?,
        })
    }
}

impl Batch<'_> {
    pub fn data(&self) -> PyResult<Data<'_>> {
        let mut data = if let [matrix] = &self.blocks[..] {
            matrix.alone()?
        } else {
            let mut columns = Vec::new();
            self.blocks.iter().try_for_each(|block| block.add_to(&mut columns))?;
            Data::from_columns(columns).map_err(exception)?
        };
        if let Some(lengths) = &self.lengths {
            data =
                data.with_lengths(bytemuck::cast_slice(lengths.as_slice()?)).map_err(exception)?;
        }
        if let Some(weights) = &self.weights {
            data = data.with_weights(weights.as_slice()?).map_err(exception)?;
        }
        Ok(data)
    }
}
