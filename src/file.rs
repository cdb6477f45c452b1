//! The model file: a checked header around one MessagePack map. `docs/files.md` describes it.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use ndarray::ArrayD;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::model::{Model, Spec};
use crate::params::Parameters;

const MAGIC: &[u8; 8] = b"\x89HMMRS\r\n";
const VERSION: u32 = 1;

/// The magic, the version, the length and checksum of the body, and the checksum of all those.
const HEADER_LEN: usize = 8 + 4 + 8 + 4 + 4;

/// Deep enough for any model, and shallow enough for any stack.
const MAX_DEPTH: usize = 32;

/// A model with whatever its writer keeps beside it.
#[derive(Clone, Debug)]
pub struct ModelFile {
    /// The model, bit for bit.
    pub model: Model,
    /// The writer's own text. The Python package keeps options and labels here, as JSON.
    pub notes: String,
    /// Arrays that the notes refer to.
    pub arrays: Parameters,
}

/// What an [`Error::Io`] from [`ModelFile::load`] or [`ModelFile::save`] holds.
#[derive(Debug, thiserror::Error)]
#[error("{path:?}: {cause}")]
pub struct PathError {
    /// The path as it was given.
    pub path: PathBuf,
    /// The system's own error.
    pub cause: io::Error,
}

#[derive(Serialize, Deserialize)]
struct Body {
    spec: Spec,
    parameters: Vec<Array>,
    notes: String,
    arrays: Vec<Array>,
}

/// Spelled out so that the format does not follow another crate's.
#[derive(Serialize, Deserialize)]
struct Array {
    name: String,
    shape: Vec<usize>,
    values: Vec<f64>,
}

fn stored(arrays: &Parameters) -> Vec<Array> {
    let store = |(name, array): (&String, &ArrayD<f64>)| Array {
        name: name.clone(),
        shape: array.shape().to_vec(),
        values: array.iter().copied().collect(),
    };
    arrays.iter().map(store).collect()
}

fn restored(arrays: Vec<Array>) -> Result<Parameters> {
    let restore = |Array { name, shape, values }| {
        Ok((name, ArrayD::from_shape_vec(shape, values).map_err(corrupt)?))
    };
    arrays.into_iter().map(restore).collect()
}

fn corrupt(cause: impl std::fmt::Display) -> Error {
    Error::File(format!("the model file is corrupt: {cause}"))
}

fn truncated() -> Error {
    Error::File("the model file is truncated: copy or save it again".into())
}

/// Runs `work`, and names `path` in its error.
fn at_path<T>(path: &Path, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    work(path).map_err(|error| match error {
        Error::Io(cause) => {
            io::Error::new(cause.kind(), PathError { path: path.into(), cause }).into()
        }
        Error::File(message) => Error::File(format!("{path:?}: {message}")),
        other => other,
    })
}

/// Where a chain of links ends, whether or not a file is there yet.
fn destination(path: &Path) -> io::Result<PathBuf> {
    // No system follows more.
    const MOST_LINKS: usize = 64;
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let chain = std::iter::successors(Some(std::path::absolute(path)?), follow);
    Ok(chain.take(MOST_LINKS + 1).last().unwrap_or_default())
}

impl From<Model> for ModelFile {
    fn from(model: Model) -> Self {
        Self { model, notes: String::new(), arrays: Parameters::new() }
    }
}

impl ModelFile {
    /// The bytes of the file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (parameters, arrays) = (stored(&self.model.parameters()), stored(&self.arrays));
        let body =
            Body { spec: self.model.spec().clone(), parameters, notes: self.notes.clone(), arrays };
        let body = rmp_serde::to_vec_named(&body).map_err(io::Error::other)?;
        let mut bytes = MAGIC.to_vec();
        bytes.extend(VERSION.to_le_bytes());
        bytes.extend((body.len() as u64).to_le_bytes());
        bytes.extend(crc32fast::hash(&body).to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes.extend(body);
        Ok(bytes)
    }

    /// Reads and checks a file. Memory grows only with the bytes that are really there.
    pub fn read(mut source: impl Read) -> Result<Self> {
        let mut header = Vec::new();
        source.by_ref().take(HEADER_LEN as u64).read_to_end(&mut header)?;
        if !MAGIC.starts_with(&header[..header.len().min(MAGIC.len())]) {
            return Err(Error::File("this is not an hmmrs model file".into()));
        }
        let header: [u8; HEADER_LEN] = header.try_into().map_err(|_| truncated())?;
        let number = |at: usize, len: usize| {
            header[at..at + len].iter().rev().fold(0, |n, &byte| n << 8 | u64::from(byte))
        };
        let (version, len, checksum) = (number(8, 4), number(12, 8), number(20, 4));
        if number(24, 4) != u64::from(crc32fast::hash(&header[..24])) || version == 0 {
            return Err(corrupt(format!(
                "its header, which claims format version {version}, fails its checksum"
            )));
        }
        if version > VERSION.into() {
            return Err(Error::File(format!(
                "the model file has format version {version}, newer than {VERSION}: upgrade hmmrs"
            )));
        }
        let mut body = Vec::new();
        source.take(len.saturating_add(1)).read_to_end(&mut body)?;
        if (body.len() as u64) < len {
            return Err(truncated());
        }
        if body.len() as u64 > len || u64::from(crc32fast::hash(&body)) != checksum {
            return Err(corrupt("its contents fail their checksum"));
        }
        let mut reader = rmp_serde::Deserializer::from_read_ref(&body);
        reader.set_max_depth(MAX_DEPTH);
        let Body { spec, parameters, notes, arrays } =
            Body::deserialize(&mut reader).map_err(corrupt)?;
        Ok(Self {
            model: Model::new(spec, &restored(parameters)?).map_err(corrupt)?,
            notes,
            arrays: restored(arrays)?,
        })
    }

    /// Reads the file at `path`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        at_path(path.as_ref(), |path| Self::read(std::fs::File::open(path)?))
    }

    /// Writes beside `path` and then renames, so that the path always holds a whole file. A link is
    /// followed. A pipe or a device is refused, as the rename would remove it.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        at_path(path.as_ref(), |path| self.replace(path))
    }

    fn replace(&self, path: &Path) -> Result<()> {
        let old = match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            found => Some(found?),
        };
        if old.as_ref().is_some_and(|old| !old.is_file() && !old.is_dir()) {
            return Err(Error::File("this is not a regular file: save to one".into()));
        }
        let path = destination(path)?;
        let create = |path: &Path| std::fs::File::create_new(path);
        let file = tempfile::Builder::new()
            .prefix(".hmmrs")
            .make_in(path.parent().unwrap_or(&path), create)?;
        if let Some(old) = old {
            file.as_file().set_permissions(old.permissions())?;
        }
        // The wrapper's own errors would name the temporary file, and hide the system's number.
        file.as_file().write_all(&self.to_bytes()?)?;
        file.as_file().sync_all()?;
        file.persist(&path).map_err(|failure| failure.error)?;
        Ok(())
    }
}
