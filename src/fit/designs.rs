//! What a survey needs to know of each part of a model that has covariates.

use std::collections::BTreeSet;

use super::FitOptions;
use super::constraints::Constraints;
use super::regressors::Kind;
use crate::data::Data;
use crate::data::input::{Input, column_name};
use crate::data::profile::Extent;
use crate::data::support::Support;
use crate::data::terms::Terms;
use crate::error::{Error, Remedy, Result};
use crate::model::{Part, Placed, Spec, Structure};
use crate::params::ParameterBlock;
use crate::runtime::Runtime;
use crate::simd::lanes::*;

/// The rows that are read at a time.
pub(super) const SCANNED: usize = 2048;

/// The terms of the part at a place, or with `None` of the transitions, with or without a link.
pub(super) fn terms_of(spec: &Spec, part: Option<usize>) -> Option<Terms> {
    let emission = part.and_then(|part| spec.part(part));
    spec.terms(part).or_else(|| Some(emission?.family.links()?.terms(&emission?.columns)))
}

fn blocks_of(structure: &Structure, part: Option<usize>) -> impl Iterator<Item = &ParameterBlock> {
    let own = part.map_or(&structure.chain_values, |part| &structure.parts[part].values);
    structure.blocks.iter().filter(|block| own.contains(&block.offset))
}

pub(super) fn kind_of(structure: &Structure, part: Option<usize>) -> Kind {
    Kind {
        is_linked: part.is_none() || structure.spec.terms(part).is_none(),
        is_shrunk: blocks_of(structure, part).any(|block| block.penalty.is_some()),
    }
}

/// The sets of columns whose slopes are free together in some predictor of a part with links. Only
/// within those can covariates be collinear. There are none if its blocks do not list their columns.
pub(super) fn fitted_together(
    (spec, part): (&Spec, Option<usize>),
    options: &FitOptions,
    extent: &Extent,
) -> Result<BTreeSet<Vec<usize>>> {
    let afresh = Spec { learned: Vec::new(), ..options.labelled(spec) };
    let structure = Structure::new(afresh, &options.given, extent)?;
    let map = Constraints::new(&structure, options)?.map;
    let moves = |&(at, _): &(usize, &usize)| map.free[at] && map.bounds(at).0 < map.bounds(at).1;
    let rows = blocks_of(&structure, part).filter(|block| !block.covariates.is_empty()).flat_map(
        |block| {
            let firsts = block.range().step_by(block.row_len());
            firsts.map(|first| (first + 1..).zip(&block.covariates))
        },
    );
    Ok(rows.map(|slopes| slopes.filter(moves).map(|(_, &column)| column).collect()).collect())
}

/// For each part, whether it has links and some row with a value and all that those read.
pub(super) fn scores_a_row(
    structure: &Structure,
    data: &Data,
    runtime: &Runtime,
) -> Result<Vec<bool>> {
    let scores = |(placed, part): (&Placed, &Part)| {
        let mut is_found = false;
        let firsts = (0..data.rows()).step_by(SCANNED).filter(|_| part.family.links().is_some());
        for rows in firsts.map(|first| first..data.rows().min(first + SCANNED)) {
            structure.inputs.for_each_block(data, rows, runtime, |_, loaded| {
                let (own, scored) =
                    (loaded.rows(runtime.level(), placed.inputs.clone()), (placed.outputs, false));
                let is_seen = |chunk| {
                    dispatch!(own.level, |simd| own.observed(simd, scored, chunk).any_true())
                };
                is_found = is_found || (0..own.chunks()).any(is_seen);
            })?;
            if is_found {
                break;
            }
        }
        Ok(is_found)
    };
    structure.parts.iter().zip(&structure.spec.emissions).map(scores).collect()
}

/// Refuses more successes than trials, which would otherwise only make every start impossible.
pub(super) fn check_trials(spec: &Spec, data: &Data, runtime: &Runtime) -> Result<()> {
    let pairs = spec.emissions.iter().flat_map(|part| {
        let trials = part.family.links().and_then(|links| links.trials);
        part.columns.iter().filter_map(move |&column| Some([column, trials?]))
    });
    for columns in pairs {
        for first in (0..data.rows()).step_by(SCANNED) {
            runtime.check()?;
            let [successes, trials] = columns.map(|column| {
                let mut values = vec![0.0; SCANNED];
                Input::new(column, Support::COUNT).read(data, first as isize, &mut values);
                values
            });
            let Some(at) = (0..SCANNED).find(|&at| successes[at] > trials[at]) else { continue };
            let [column, other] = columns.map(|column| column_name(&spec.column_names, column));
            let expected = format!("at most the {} trials in column {other}", trials[at]);
            let sequence = data.sequence_of(first + at);
            let (row, remedy) =
                (first + at - data.bounds()[sequence], Remedy::OutsideSupport { expected });
            return Err(Error::Value { sequence, row, column, value: successes[at], remedy });
        }
    }
    Ok(())
}
