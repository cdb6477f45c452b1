//! The values that a column may hold.

use crate::error::Remedy;
use crate::limits::MAX_MAGNITUDE;
use crate::simd::lanes::*;

/// The largest count that a float holds exactly.
const MAX_COUNT: f64 = 9_007_199_254_740_992.0;

/// With room for single precision.
const FULL_TURN: f64 = std::f64::consts::TAU + 1e-5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Support {
    pub low: f64,
    pub high: f64,
    pub whole: bool,
    /// Whether the values are names for things, with no order.
    pub symbolic: bool,
    /// Whether NaN is accepted, as a missing value.
    pub optional: bool,
    expected: &'static str,
}

impl Support {
    pub const REAL: Self = Self {
        low: -MAX_MAGNITUDE,
        high: MAX_MAGNITUDE,
        whole: false,
        symbolic: false,
        optional: true,
        expected: "a finite number within 1e150 of zero",
    };
    /// For a column that the model does not read.
    pub const ANYTHING: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY, ..Self::REAL };
    pub const NON_NEGATIVE: Self = Self { low: 0.0, expected: "zero or more", ..Self::REAL };
    pub const POSITIVE: Self = Self {
        low: 5e-324,
        expected: "a positive number (zero_prob=\"fit\" allows zeros)",
        ..Self::REAL
    };
    pub const FRACTION: Self = Self {
        high: 1.0 - f64::EPSILON / 2.0,
        expected: "a number strictly between 0 and 1 (zero_prob=\"fit\" allows zeros, and \
                   one_prob=\"fit\" ones)",
        ..Self::POSITIVE
    };
    pub const COUNT: Self =
        Self { low: 0.0, high: MAX_COUNT, whole: true, expected: "a whole number", ..Self::REAL };
    pub const ANGLE: Self = Self {
        low: -FULL_TURN,
        high: FULL_TURN,
        expected: "an angle in radians from -2 pi to 2 pi",
        ..Self::REAL
    };
    pub const LOG_DENSITY: Self = Self {
        low: f64::NEG_INFINITY,
        optional: false,
        expected: "a finite log-density or -inf (0 in every state marks a missing row)",
        ..Self::REAL
    };
    pub const COVARIATE: Self = Self {
        optional: false,
        expected: "a finite number: a transition covariate may be missing only in a first row",
        ..Self::REAL
    };

    /// A covariate of the interval that its row opens, which is not read in a last row.
    pub const OPENING: Self = Self {
        expected: "a finite number: a covariate of an interval may be missing only in a last row",
        ..Self::COVARIATE
    };
    /// A covariate of the start, which is read only in a first row.
    pub const INITIAL: Self = Self {
        expected: "a finite number: a covariate of the start cannot be missing in a first row",
        ..Self::COVARIATE
    };
    /// Not the values of a column, but a 1 in each first row.
    pub const FIRST_ROW: Self = Self { low: 0.0, high: 1.0, expected: "", ..Self::COVARIATE };
    pub const INTERVAL: Self =
        Self { low: 0.0, expected: "a length of time, zero or more", ..Self::COVARIATE };
    pub const STEPS: Self =
        Self { high: 1e12, optional: false, expected: "a number of steps", ..Self::COUNT };
    pub const FLAG: Self = Self { high: 1.0, ..Self::COUNT };

    pub fn counts_to(high: f64) -> Self {
        Self { high, ..Self::COUNT }
    }

    pub fn symbols(count: usize) -> Self {
        Self {
            high: count as f64 - 1.0,
            symbolic: true,
            expected: "a known symbol, a whole number",
            ..Self::COUNT
        }
    }

    /// Whether a value of a continuous column may have a probability of its own.
    pub fn is_inflated(&self, value: f64) -> bool {
        value == 0.0 && self.low == 0.0 || value == 1.0 && self.high == 1.0
    }

    pub fn allows(&self, value: f64) -> bool {
        let inside = (self.low..=self.high).contains(&value);
        inside && !(self.whole && value.fract() != 0.0) || self.optional && value.is_nan()
    }

    pub fn remedy(&self, value: f64) -> Remedy {
        if self.symbolic && value.fract() != 0.0 {
            return Remedy::FractionalSymbol;
        }
        let range = match self.high {
            high if self.whole && high < MAX_COUNT => format!(" from 0 to {high}"),
            _ if self.whole => " from 0 up".into(),
            _ => String::new(),
        };
        let missing = if self.optional { ", or NaN if it is missing" } else { "" };
        let expected = format!("{}{range}{missing}", self.expected);
        if self.symbolic {
            Remedy::UnknownSymbol { expected }
        } else {
            Remedy::OutsideSupport { expected }
        }
    }

    /// Whether the column has gaps, or `None` if a value is not allowed.
    #[inline(always)]
    pub fn scan<S: Simd>(&self, simd: S, column: &[Lanes]) -> Option<bool> {
        // One test clears most columns: NaN fails every comparison.
        let mut ordinary = Mask::splat(simd, true);
        for chunk in column {
            let value = chunk.load(simd);
            let low = if self.whole { value.ceil().max(self.low) } else { splat(simd, self.low) };
            ordinary &= value.simd_ge(low) & value.simd_le(self.high);
        }
        if ordinary.all_true() {
            return Some(false);
        }
        let mut outside = Mask::splat(simd, false);
        for chunk in column {
            let value = chunk.load(simd);
            outside |= value.simd_lt(self.low) | value.simd_gt(self.high);
            if self.whole {
                outside |= value.floor().simd_lt(value);
            }
        }
        (self.optional && !outside.any_true()).then_some(true)
    }
}
