//! A model's parameters: named blocks of one flat vector, and the ways in which they may move.

mod block;
mod derivatives;
mod map;
mod names;
mod ridge;
mod scoring;
mod shares;
mod update;

use std::collections::BTreeMap;

pub(crate) use block::{Domain, ParameterBlock, Role, Standard, is_symmetric};
pub(crate) use derivatives::{Derivatives, Root};
pub(crate) use map::{Direction, ParameterMap, block_of, place};
pub(crate) use names::select;
use ndarray::ArrayD;
pub(crate) use ridge::{Penalty, Ridge};
pub(crate) use update::{NO_WEIGHT, Prior, Update};

/// A model's parameters by name, such as `"transmat"` or `"means"`.
pub type Parameters = BTreeMap<String, ArrayD<f64>>;
