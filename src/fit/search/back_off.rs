//! The last stage of a default fit whose transitions have rows that the data says little about.
//!
//! The winner's expected counts give a prior that leans each rare history toward a shorter one.
//! Holding that prior fixed, the winner is run to the end again.

use crate::error::Result;
use crate::fit::em::{Em, Monitor, Run};

pub(super) fn back_off(em: Em, winner: &mut Run, monitor: Option<&Monitor>) -> Result<()> {
    let (options, structure) = (&em.problem.options, &em.problem.structure);
    let is_default =
        options.pseudocount.is_none() && !options.pseudocounts.contains_key("transmat");
    if !(is_default && structure.spec.transitions.backs_off()) || options.is_textbook() {
        return Ok(());
    }
    let (model, own) = (&winner.current.model, structure.chain.transition_values.clone());
    let found = em.e_step.expect(&[model], true, em.runtime)?.swap_remove(0);
    let statistics = structure.statistics(&found.statistics).chain;
    let Some(borrowed) = structure.chain.borrowed_counts(&model.chain, statistics) else {
        return Ok(());
    };
    let mut problem = em.problem.clone();
    let constraints = &mut problem.m_step.constraints;
    for (at, count) in own.zip(borrowed).filter(|(at, _)| constraints.map.free[*at]) {
        constraints.prior[at].count += count;
    }
    let mut values = model.values.to_vec();
    let mut update = constraints.update(&mut values);
    structure.chain.update(
        &model.chain,
        statistics,
        &mut update.part(structure.chain_values.clone()),
    )?;
    let mut runs =
        [Run::new(winner.index, problem.start_from(values)?, Vec::new(), winner.tolerance)];
    Em { problem: &problem, ..em }.advance(&mut runs, usize::MAX, monitor)?;
    [*winner] = runs;
    winner.roll_back();
    Ok(())
}
