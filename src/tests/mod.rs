//! Tests of the public interface. Under `tests/`, or as doctests, they would need a second build of
//! the engine.

mod engine;
mod files;

/// The example on the crate's front page.
mod example {
    use crate as hmmrs;

    include!("example.rs");

    #[test]
    fn runs() -> hmmrs::Result<()> {
        main()
    }
}
