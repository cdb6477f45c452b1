//! A table of probabilities over symbols.

mod linked;
mod table;

pub(super) use linked::Linked;
use rand::RngExt;
use table::{Layout, Table};

use super::{Density, Family, Guess, Setting};
use crate::data::input::Input;
use crate::data::support::Support;
use crate::error::{Result, ensure};
use crate::limits::MAX_SYMBOLS;
use crate::numeric::random::{Random, gamma};
use crate::params::{Derivatives, Domain, ParameterBlock, Role, Update};

pub(super) struct Categorical {
    layout: Layout,
    block: ParameterBlock,
    inputs: Vec<Input>,
}

impl Categorical {
    pub fn new(setting: &Setting, symbols: usize) -> Result<Self> {
        let (states, width) = (setting.count(), setting.columns.len());
        ensure!(width == 1, "a Categorical part needs one column, not {width}");
        ensure!(
            (1..=MAX_SYMBOLS).contains(&symbols),
            "Categorical needs 1 to {MAX_SYMBOLS} symbols but got {symbols}"
        );
        Ok(Self {
            layout: Layout::new(states, symbols),
            block: setting.block("emissionprob", &[symbols], Domain::Simplex, Role::Location),
            inputs: setting.inputs(Support::symbols(symbols)),
        })
    }
}

impl Family for Categorical {
    fn blocks(&self) -> Vec<ParameterBlock> {
        vec![self.block.clone()]
    }

    fn inputs(&self) -> Vec<Input> {
        self.inputs.clone()
    }

    fn density(&self, values: &[f64]) -> Result<Box<dyn Density>> {
        Ok(Box::new(Table::new(self.layout, values)))
    }

    fn statistics_len(&self) -> usize {
        self.layout.counts_len()
    }

    fn update(&self, counts: &[f64], update: &mut Update) {
        let (Layout { states, symbols, stride }, counts) =
            (self.layout, self.layout.pooled(counts));
        for state in 0..states {
            let row = state * symbols..(state + 1) * symbols;
            update.set_shares(row, |symbol| counts[symbol * stride + state]);
        }
    }

    fn derivatives(&self, values: &[f64], counts: &[f64], out: &mut Derivatives) {
        let (Layout { symbols, stride, .. }, counts) = (self.layout, self.layout.pooled(counts));
        out.add_counts(0, values, |at| counts[at % symbols * stride + at / symbols]);
    }

    fn recentre(&self, _: &[f64], _: &[f64], _: &mut [f64]) -> bool {
        true
    }

    fn neutral(&self) -> Vec<f64> {
        vec![1.0 / self.layout.symbols as f64; self.block.len()]
    }

    /// The guess's counts, smoothed toward the overall frequencies and shaken by a Dirichlet draw.
    fn start(&self, guess: &Guess, update: &mut Update, random: &mut Random) -> Result<()> {
        let Layout { states, symbols, stride } = self.layout;
        let mut counts = vec![0.0; self.layout.counts_len()];
        self.density(update.values)?.accumulate(&guess.rows, guess.weights, &mut counts);
        let mut counts = self.layout.pooled(&counts).into_owned();
        let concentration =
            if guess.is_rough { random.random_range(0.0..3f64).exp() } else { 100.0 };
        for row in counts.chunks_exact_mut(stride).take(symbols) {
            let shared = (row[..states].iter().sum::<f64>() + 1.0) / (10 * states) as f64;
            for count in &mut row[..states] {
                *count = (*count + shared) * gamma(concentration, random) / concentration;
            }
        }
        self.update(&counts, update);
        Ok(())
    }

    fn observations(&self, counts: &[f64]) -> Vec<f64> {
        let (Layout { states, symbols, stride }, counts) =
            (self.layout, self.layout.pooled(counts));
        (0..states)
            .map(|state| counts[state..].iter().step_by(stride).take(symbols).sum())
            .collect()
    }

    fn cost(&self) -> f64 {
        0.3
    }
}
