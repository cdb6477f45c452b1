//! A file's contents as a dict with one key, its kind, laid out as `docs/files.md` describes.
//!
//! A model, the record of its fit and a stream stay the engine's objects within it.

use std::path::PathBuf;
use std::sync::Arc;

use hmmrs::file::{
    Class, ClassifierFile, DiscretizerFile, Document, Feed, FleetFile, ModelFile, NamedStream,
    Schema, Settings, States, StreamFile, StreamsFile, Value,
};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use crate::convert::Plain;
use crate::error::{exception, invalid};
use crate::model::Model;
use crate::record::Record;
use crate::stream::Stream;
use crate::streams::Streams;

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct ModelBody {
    model: Model,
    states: Plain<States>,
    schema: Plain<Option<Schema>>,
    fit: Option<Record>,
    settings: Plain<Settings>,
}

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct StreamBody {
    model: ModelBody,
    state: Py<Stream>,
    feed: Plain<Option<Feed>>,
}

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct StreamsBody {
    blank: StreamBody,
    state: Py<Streams>,
    /// For each stream: its id, its number in `state`, and its feed.
    streams: Plain<Vec<(Value, usize, Option<Feed>)>>,
}

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct FleetBody {
    models: Vec<(Plain<Value>, ModelBody)>,
    errors: Plain<Vec<(Value, String)>>,
}

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct ClassBody {
    label: Plain<Value>,
    prior: f64,
    model: ModelBody,
}

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct ClassifierBody {
    classes: Vec<ClassBody>,
    settings: Plain<Settings>,
}

impl From<ModelBody> for ModelFile {
    fn from(body: ModelBody) -> Self {
        let mut file = Self::from(body.model.0);
        (file.states, file.schema, file.settings) = (body.states.0, body.schema.0, body.settings.0);
        file.fit = body.fit.map(|record| Arc::unwrap_or_clone(record.0));
        file
    }
}

impl From<ModelFile> for ModelBody {
    fn from(file: ModelFile) -> Self {
        Self {
            model: Model(file.model),
            states: Plain(file.states),
            schema: Plain(file.schema),
            fit: file.fit.map(|record| Record(Arc::new(record))),
            settings: Plain(file.settings),
        }
    }
}

impl StreamBody {
    fn new(py: Python, file: StreamFile) -> PyResult<Self> {
        let state = Py::new(py, Stream::new(file.resume().map_err(exception)?))?;
        Ok(Self { model: file.model.into(), state, feed: Plain(file.feed) })
    }

    fn into_file(self, py: Python) -> PyResult<StreamFile> {
        let state = self.state.get().state(py)?;
        Ok(StreamFile { model: self.model.into(), state, feed: self.feed.0 })
    }
}

impl StreamsBody {
    fn new(py: Python, file: StreamsFile) -> PyResult<Self> {
        let state = Py::new(py, Streams(file.resume().map_err(exception)?))?;
        let streams = file.streams.into_iter().zip(0..).map(|(own, at)| (own.id, at, own.feed));
        Ok(Self {
            blank: StreamBody::new(py, file.blank)?,
            state,
            streams: Plain(streams.collect()),
        })
    }

    fn into_file(self, py: Python) -> PyResult<StreamsFile> {
        let all = self.state.try_borrow(py)?;
        let named = |(id, at, feed)| Ok(NamedStream { id, state: all.0.state(at)?, feed });
        let streams: hmmrs::Result<_> = self.streams.0.into_iter().map(named).collect();
        Ok(StreamsFile { blank: self.blank.into_file(py)?, streams: streams.map_err(exception)? })
    }
}

fn from_python(contents: &Bound<PyDict>) -> PyResult<Document> {
    let (kind, body) = contents.iter().next().ok_or_else(|| invalid("the document is empty"))?;
    Ok(match kind.extract::<String>()?.as_str() {
        "model" => Document::Model(body.extract::<ModelBody>()?.into()),
        "stream" => Document::Stream(body.extract::<StreamBody>()?.into_file(body.py())?),
        "streams" => Document::Streams(body.extract::<StreamsBody>()?.into_file(body.py())?),
        "fleet" => {
            let FleetBody { models, errors } = body.extract()?;
            let models = models.into_iter().map(|(group, model)| (group.0, model.into()));
            Document::Fleet(FleetFile { models: models.collect(), errors: errors.0 })
        }
        "classifier" => {
            let ClassifierBody { classes, settings } = body.extract()?;
            let class = |ClassBody { label, prior, model }| Class {
                label: label.0,
                prior,
                model: model.into(),
            };
            let classes = classes.into_iter().map(class).collect();
            Document::Classifier(ClassifierFile { classes, settings: settings.0 })
        }
        "discretizer" => Document::Discretizer(body.extract::<Plain<DiscretizerFile>>()?.0),
        other => return Err(invalid(format!("a file cannot hold a {other}"))),
    })
}

fn to_python(py: Python, document: Document) -> PyResult<Bound<PyDict>> {
    match document {
        Document::Model(file) => [("model", ModelBody::from(file))].into_py_dict(py),
        Document::Stream(file) => [("stream", StreamBody::new(py, file)?)].into_py_dict(py),
        Document::Streams(file) => [("streams", StreamsBody::new(py, file)?)].into_py_dict(py),
        Document::Fleet(FleetFile { models, errors }) => {
            let models = models.into_iter().map(|(group, model)| (Plain(group), model.into()));
            let body = FleetBody { models: models.collect(), errors: Plain(errors) };
            [("fleet", body)].into_py_dict(py)
        }
        Document::Classifier(ClassifierFile { classes, settings }) => {
            let class = |Class { label, prior, model }| ClassBody {
                label: Plain(label),
                prior,
                model: model.into(),
            };
            let classes = classes.into_iter().map(class).collect();
            [("classifier", ClassifierBody { classes, settings: Plain(settings) })].into_py_dict(py)
        }
        Document::Discretizer(file) => [("discretizer", Plain(file))].into_py_dict(py),
        _ => Err(invalid("the model file holds something that only the Rust crate reads")),
    }
}

#[pyfunction]
pub fn to_bytes(contents: &Bound<PyDict>) -> PyResult<Vec<u8>> {
    from_python(contents)?.to_bytes().map_err(exception)
}

#[pyfunction]
pub fn from_bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyDict>> {
    to_python(py, Document::read(bytes).map_err(exception)?)
}

#[pyfunction]
pub fn save(py: Python, contents: &Bound<PyDict>, path: PathBuf) -> PyResult<()> {
    let document = from_python(contents)?;
    py.detach(|| document.save(path)).map_err(exception)
}

#[pyfunction]
pub fn load(py: Python, path: PathBuf) -> PyResult<Bound<PyDict>> {
    to_python(py, py.detach(|| Document::load(path)).map_err(exception)?)
}
