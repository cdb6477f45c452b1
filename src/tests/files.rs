//! What Rust alone can read of the files that Python wrote.

use std::path::{Path, PathBuf};

use crate::file::{Document, ModelFile, Unknown, Value};
use crate::ndarray::array;
use crate::{Data, Error, Result, Runtime, Stop};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn texts(values: &[Value]) -> Vec<&str> {
    values.iter().filter_map(Value::as_str).collect()
}

#[test]
fn a_model_has_its_labels_symbols_columns_levels_and_record() -> Result<()> {
    let file = ModelFile::load(fixture("version-2/model.hmm"))?;
    assert_eq!(texts(&file.states.labels), ["wet", "dry"]);
    assert_eq!(file.states.order, Some(vec![1, 0]));

    let columns = file.schema.unwrap().columns;
    let names: Vec<_> = columns.iter().map(|column| column.name.as_deref().unwrap()).collect();
    assert_eq!(names, ["word", "x", "site"]);
    assert_eq!(texts(columns[0].symbols.as_ref().unwrap()), ["breeze", "calm", "gale"]);
    assert_eq!((columns[0].unknown, columns[0].codes()), (Unknown::Rare, Some(4)));
    assert_eq!(texts(columns[2].levels.as_ref().unwrap()), ["east", "north", "south"]);

    let fit = file.fit.unwrap();
    let best = &fit.starts[fit.best];
    assert_eq!((best.stop, best.history.len()), (Stop::MaxIterations, 6));

    // A gale with a high reading in the north, and then a calm with a low one in the east.
    let rows = array![[2.0, 3.0, 1.0, 1.0, 0.0], [1.0, 0.0, 0.0, 0.0, 0.0]];
    let (_, path) = file.model.decode(&Data::new(rows.view())?, &Runtime::default())?;
    let label = |state: &u64| file.states.labels[*state as usize].clone();
    assert_eq!(texts(&path.iter().map(label).collect::<Vec<_>>()), ["wet", "dry"]);
    Ok(())
}

#[test]
fn streams_classifiers_and_discretizers_open() -> Result<()> {
    let load = |name: &str| Document::load(fixture(&format!("version-2/{name}.hmm")));
    let Document::Stream(stream) = load("stream")? else { panic!("not a stream") };
    assert_eq!(stream.resume()?.rows(), 30);

    let Document::Classifier(classifier) = load("classifier")? else { panic!("not a classifier") };
    let classes = classifier.classes.iter().map(|class| (class.label.as_str(), class.prior));
    assert!(classes.eq([(Some("high"), 0.5), (Some("low"), 0.5)]));

    let Document::Discretizer(found) = load("discretizer")? else { panic!("not a discretizer") };
    assert_eq!(found.bins[0].edges, [-1.0, 0.0]);
    assert_eq!(texts(&found.bins[0].labels), ["low", "middle", "high"]);

    assert!(matches!(ModelFile::load(fixture("version-2/stream.hmm")), Err(Error::File(_))));
    Ok(())
}

#[test]
fn fleets_and_many_streams_open() -> Result<()> {
    let load = |name: &str| Document::load(fixture(&format!("version-2/{name}.hmm")));
    let Document::Fleet(fleet) = load("fleet")? else { panic!("not a fleet") };
    let groups: Vec<_> = fleet.models.iter().map(|(group, _)| group.clone()).collect();
    assert_eq!(texts(&groups), ["east", "north", "south"]);

    let Document::Streams(streams) = load("streams")? else { panic!("not streams") };
    assert_eq!(streams.resume()?.totals(1)?.0, 15);
    Ok(())
}

#[test]
fn every_fixture_opens_and_is_written_back_whole() -> Result<()> {
    let mut opened = 0;
    for folder in ["", "release-0.1.1", "version-2"] {
        for entry in std::fs::read_dir(fixture(folder))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "hmm") {
                let document = Document::load(&path)?;
                let again = Document::read(&document.to_bytes()?[..])?;
                assert_eq!(format!("{again:?}"), format!("{document:?}"), "{path:?}");
                opened += 1;
            }
        }
    }
    assert!(opened >= 40);
    Ok(())
}

#[test]
fn a_bare_model_can_be_given_labels_but_only_one_for_each_state() -> Result<()> {
    let mut file = ModelFile::from(ModelFile::load(fixture("poisson.hmm"))?.model);
    assert_eq!(file.states.labels, [0.into(), 1.into()]);
    file.states.labels = vec!["quiet".into(), "busy".into()];
    assert_eq!(ModelFile::read(&file.to_bytes()?[..])?.states, file.states);
    file.states.labels.pop();
    assert!(file.to_bytes().is_err());
    Ok(())
}
