//! What can go wrong, in words that say where and what to do.

/// The result of any fallible call in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. A failed call changes nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument is not valid.
    #[error("{0}")]
    Invalid(String),

    /// A parameter, or an option that names one, is not valid.
    #[error("{message}")]
    Parameter {
        /// Its name, such as `means` or `step.means`.
        name: String,
        /// What is wrong with it, as a whole sentence.
        message: String,
    },

    /// A model cannot be made, as some of its parameters have no values.
    #[error("the model has no values for {parameters:?}: give them or fit it")]
    MissingValues {
        /// Their names.
        parameters: Vec<String>,
    },

    /// The data holds a value that the model cannot read.
    #[error("X has {} in sequence {sequence}, row {row}, column {column}: {remedy}", brief(*value))]
    Value {
        /// The sequence, counted from zero.
        sequence: usize,
        /// The row within that sequence.
        row: usize,
        /// The column's name or index.
        column: String,
        /// What was found there.
        value: f64,
        /// What was expected instead.
        remedy: Remedy,
    },

    /// No path of states can produce a sequence.
    #[error(
        "sequence {sequence} is impossible under this model from row {row}: no state that can be \
         reached there can emit it. Check the zero probabilities and any labels or limits"
    )]
    Impossible {
        /// The sequence, counted from zero.
        sequence: usize,
        /// The first row that no path reaches.
        row: usize,
    },

    /// The request needs more memory than the system will give.
    #[error("{0}")]
    OutOfMemory(String),

    /// The caller's watcher or monitor asked to stop.
    #[error("interrupted")]
    Interrupted,

    /// A model file is truncated, corrupt, foreign or too new.
    #[error("{0}")]
    File(String),

    /// Reading or writing a file failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// This error, known to be about the parameter `name`.
    pub(crate) fn about(self, name: &str) -> Self {
        match self {
            Self::Invalid(message) => Self::Parameter { name: name.into(), message },
            other => other,
        }
    }
}

/// Why a value in the data is refused. It displays as what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Remedy {
    /// A column of symbols holds a number that is not whole.
    #[error("a symbol cannot be fractional or infinite: bin such values, or use a Gaussian")]
    FractionalSymbol,

    /// A column of symbols holds a code that the model does not have.
    #[error("expected {expected}. unknown=\"missing\" or \"rare\" accepts new symbols")]
    UnknownSymbol {
        /// The codes that it has, in words.
        expected: String,
    },

    /// A number is one that its family cannot emit.
    #[error("expected {expected}")]
    OutsideSupport {
        /// The numbers that it can, in words.
        expected: String,
    },
}

fn brief(value: f64) -> String {
    if value == 0.0 || (1e-5..1e16).contains(&value.abs()) {
        format!("{value}")
    } else {
        format!("{value:e}")
    }
}

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::invalid!($($message)+));
        }
    };
}

macro_rules! invalid {
    ($($message:tt)+) => { $crate::error::Error::Invalid(format!($($message)+)) };
}

pub(crate) use {ensure, invalid};
