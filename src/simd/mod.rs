//! Vectors of eight `f64`, and the arithmetic on them that every inner loop is made of.

pub(crate) mod convolve;
pub(crate) mod elementary;
pub(crate) mod grid;
pub(crate) mod lanes;
pub(crate) mod outer;
pub(crate) mod panel;
pub(crate) mod product;
pub(crate) mod row;
pub(crate) mod semiring;
pub(crate) mod shift;
pub(crate) mod spare;
