//! A file's contents as a dict with one key, its kind, laid out as `docs/files.md` describes.
//!
//! A model, the record of its fit and a stream stay the engine's objects within it.

use std::path::PathBuf;
use std::sync::Arc;

use hmmrs::file::{
    Class, ClassifierFile, DiscretizerFile, Document, Feed, ModelFile, Schema, Settings, States,
    StreamFile, Value,
};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use crate::convert::Plain;
use crate::error::{exception, invalid};
use crate::model::Model;
use crate::record::Record;
use crate::stream::Stream;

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

fn from_python(contents: &Bound<PyDict>) -> PyResult<Document> {
    let (kind, body) = contents.iter().next().ok_or_else(|| invalid("the document is empty"))?;
    Ok(match kind.extract::<String>()?.as_str() {
        "model" => Document::Model(body.extract::<ModelBody>()?.into()),
        "stream" => {
            let StreamBody { model, state, feed } = body.extract()?;
            let state = state.get().state(body.py())?;
            Document::Stream(StreamFile { model: model.into(), state, feed: feed.0 })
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
        Document::Stream(file) => {
            let stream = Stream::new(&file.model.model, file.resume().map_err(exception)?);
            let (state, feed) = (Py::new(py, stream)?, Plain(file.feed));
            let body = StreamBody { model: file.model.into(), state, feed };
            [("stream", body)].into_py_dict(py)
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
