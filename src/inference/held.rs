//! What a model with covariates comes to while they are held at some values.

use super::covariates::{Covariates, EdgeWeights};
use crate::chain::Transitions;
use crate::data::profile::Extent;
use crate::emission::Emission;
use crate::error::Result;
use crate::linear::{Link, logit};
use crate::model::{Model, Spec, Structure};
use crate::params::{Domain, ParameterBlock, Role};
use crate::simd::lanes::Level;

/// The parameters of the same model without covariates, and what follows from its transitions.
pub(crate) struct Held {
    plain: Structure,
    /// Those of `plain`, and then of the consequences.
    blocks: Vec<ParameterBlock>,
    sources: Vec<Source>,
    lacking: Vec<bool>,
    level: Level,
}

/// How a block follows from the model with covariates.
enum Source {
    /// It is the block at this offset.
    Same(usize),
    /// Each value has a predictor, with coefficients from `first` on.
    Linear {
        first: usize,
        intercept: bool,
        covariates: Vec<usize>,
    },
    Start,
    Matrix,
    Intensities,
    Shares,
    Stays,
}

impl Held {
    /// `row` is any that has the covariates.
    pub fn new(model: &Model, row: &[f64], level: Level) -> Result<Self> {
        let plain = Structure::new(model.spec().held(), &model.parameters(), &Extent::UNKNOWN)?;
        let mut blocks = plain.blocks.clone();
        let sources = blocks.iter().map(|block| Source::of(block, &model.structure));
        let mut sources: Vec<Source> = sources.collect::<Result<_>>()?;
        let states = model.states();
        let mut add = |name, shape: &[usize], domain, source| {
            let offset = blocks.last().map_or(0, |last| last.range().end);
            let block = ParameterBlock::new(name, shape.to_vec(), domain, shape.len());
            blocks.push(ParameterBlock { offset, ..block });
            sources.push(source);
        };
        if plain.spec.transitions.is_continuous() {
            add("transmat", &[states, states], Domain::Simplex, Source::Matrix);
        }
        add("expected_durations", &[states], Domain::Positive, Source::Stays);
        add("stationary_distribution", &[states], Domain::Simplex, Source::Shares);
        let mut held = Self { plain, blocks, sources, lacking: Vec::new(), level };
        // Not every chain has them.
        let found = held.predictors(model, row)?;
        held.lacking = held.blocks.iter().map(|block| found[block.offset].is_nan()).collect();
        Ok(held)
    }

    /// The blocks that have values, each with the least that those can be.
    pub fn results(&self) -> impl Iterator<Item = (&ParameterBlock, f64)> {
        let counts_rows = !self.plain.spec.transitions.is_continuous();
        let all = self.blocks.iter().zip(&self.sources).zip(&self.lacking);
        all.filter(|(_, lacks)| !**lacks).map(move |((block, source), _)| {
            (
                block,
                if counts_rows && matches!(source, Source::Stays) {
                    1.0
                } else {
                    f64::NEG_INFINITY
                },
            )
        })
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.blocks.last().map_or(0, |last| last.range().end)
    }

    /// Every value at the covariates of a `row`, on the scale of [`ParameterBlock::link`].
    pub fn predictors(&self, model: &Model, row: &[f64]) -> Result<Vec<f64>> {
        let (mut values, mut predictors) = (vec![0.0; self.len()], vec![0.0; self.len()]);
        let chain = &self.plain.chain;
        for (block, source) in self.blocks.iter().zip(&self.sources) {
            let moves = &values[chain.transition_values.clone()];
            let or_nan = |found: Result<_>| found.unwrap_or_else(|_| vec![f64::NAN; block.len()]);
            let mut own = match *source {
                Source::Same(first) => model.values[first..][..block.len()].to_vec(),
                Source::Linear { first, intercept, ref covariates } => {
                    let terms = [1.0][..intercept.into()].iter();
                    let terms = terms.chain(covariates.iter().map(|&column| &row[column]));
                    let rows =
                        model.values[first..].chunks(covariates.len() + usize::from(intercept));
                    let predictor =
                        |own: &[f64]| own.iter().zip(terms.clone()).map(|(b, x)| b * x).sum();
                    rows.take(block.len()).map(predictor).collect()
                }
                Source::Start => model.start_probabilities(row).to_vec(),
                Source::Matrix => {
                    let (chain, at) =
                        (model.chain.base().prospective(), Covariates::in_table(model, row)?);
                    EdgeWeights::new(&chain, &at, self.level, false).at(0).to_vec()
                }
                Source::Intensities => {
                    let (moves, at) =
                        (&model.structure.chain.transitions, Covariates::in_table(model, row)?);
                    moves.intensities(model.transition_values(), at.row(0)).unwrap_or_default()
                }
                Source::Shares => or_nan(chain.transitions.long_run_shares(moves)),
                Source::Stays => or_nan(self.plain.mean_stays(&values)),
            };
            let out = &mut predictors[block.range()];
            match (source, block.domain) {
                (Source::Linear { .. }, Domain::Simplex) => {
                    own.chunks_exact_mut(block.row_len()).for_each(logit::row_to_chances);
                    block.write_predictors(&own, out);
                }
                // Going by the value would lose a predictor whose chance rounds to one.
                (Source::Linear { .. }, domain) => {
                    out.copy_from_slice(&own);
                    own.iter_mut().for_each(|value| *value = Link::of(domain).value(*value));
                }
                _ => block.write_predictors(&own, out),
            }
            values[block.range()].copy_from_slice(&own);
        }
        self.separate_rivals(&mut predictors);
        Ok(predictors)
    }

    /// Two chances of one part, of a zero and of a one, have log odds against what is neither.
    fn separate_rivals(&self, predictors: &mut [f64]) {
        for part in &self.plain.parts {
            let is_rival = |&at: &usize| {
                self.blocks[at].domain == Domain::Probability
                    && matches!(self.sources[at], Source::Linear { .. })
            };
            let rivals: Vec<usize> = part.blocks.clone().filter(is_rival).collect();
            let [first, second] = rivals[..] else { continue };
            for (a, b) in self.blocks[first].range().zip(self.blocks[second].range()) {
                let rest = |at: usize| -Link::Logit.value(-predictors[at]).ln();
                (predictors[a], predictors[b]) = (predictors[a] - rest(b), predictors[b] - rest(a));
            }
        }
    }
}

impl Source {
    fn of(block: &ParameterBlock, whole: &Structure) -> Result<Self> {
        let named = |name: &str| whole.blocks.iter().find(|own| own.name == name);
        if block.role == Role::Start {
            return Ok(Self::Start);
        }
        if let Some(own) = named(&format!("{}_coef", block.name)) {
            let covariates = own.covariates.clone();
            return Ok(Self::Linear { first: own.offset, intercept: true, covariates });
        }
        Ok(match (named(&block.name), block.role) {
            (Some(own), _) if own.in_logs => Self::Intensities,
            (Some(own), _) => Self::Same(own.offset),
            (None, Role::Transmat) => Self::Matrix,
            (None, _) => {
                let prefix = block.name.strip_suffix(block.stem()).unwrap_or_default();
                let first = whole.block(&format!("{prefix}coef"))?.offset;
                let part = whole.parts.iter().position(|part| part.values.contains(&first));
                let terms = whole.spec.terms(part).unwrap_or_default();
                Self::Linear { first, intercept: terms.intercept, covariates: terms.covariates }
            }
        })
    }
}

impl Spec {
    /// The same without covariates, except in a regression with lags, whose mean they do not settle.
    fn held(&self) -> Self {
        let mut spec = Self { start: None, learned: Vec::new(), ..self.clone() };
        spec.emissions.iter_mut().for_each(|part| part.family = part.family.held());
        match &mut spec.transitions {
            Transitions::Logistic { .. } => spec.transitions = Transitions::Constant,
            Transitions::SemiMarkov { durations, .. } => {
                durations.iter_mut().flatten().for_each(|family| *family = family.held());
            }
            Transitions::Continuous { covariates, origin, slopes, .. } => {
                (*covariates, *origin, *slopes) = Default::default();
            }
            _ => {}
        }
        spec
    }
}

impl Emission {
    fn held(&self) -> Self {
        match *self {
            Self::Linked { ref links, .. } if links.trials.is_some() => {
                Self::Binomial { trials: 1 }
            }
            Self::Linked { ref law, .. } => (**law).clone(),
            Self::Regression { lags: 0, covariance, min_variance, .. } => {
                Self::Gaussian { covariance, min_variance }
            }
            Self::Mixture { ref family, components } => {
                Self::Mixture { family: Box::new(family.held()), components }
            }
            _ => self.clone(),
        }
    }
}

impl ParameterBlock {
    /// The link that takes one of its entries to the whole real line.
    pub(crate) fn link(&self, at: usize) -> Link {
        match self.domain {
            Domain::Covariance if self.mirror(at) == at => Link::Log,
            domain => Link::of(domain),
        }
    }

    /// Writes its `own` values on that scale. One at the edge of its domain is infinite there.
    pub(crate) fn write_predictors(&self, own: &[f64], out: &mut [f64]) {
        for (at, (value, out)) in own.iter().zip(out).enumerate() {
            *out = match self.link(self.offset + at) {
                Link::Identity => *value,
                Link::Log => value.ln(),
                // The rest of a row keeps its precision where one less the value would not.
                Link::Logit if self.domain == Domain::Simplex && *value > 0.5 => {
                    let row = (at - at % self.row_len()..).take(self.row_len());
                    let others = row.filter(|&other| other != at);
                    (value / others.fold(0.0, |sum, other| sum + own[other])).ln()
                }
                Link::Logit => value.ln() - (-value).ln_1p(),
            };
        }
    }
}
