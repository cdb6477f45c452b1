//! The checked header around a file's body. It is the same in every version.

use std::io::Read;

use super::corrupt;
use crate::error::{Error, Result};

const MAGIC: &[u8; 8] = b"\x89HMMRS\r\n";

/// The version that is written, and the newest that is read.
const VERSION: u32 = 2;

/// The magic, the version, the length and checksum of the body, and the checksum of all those.
const HEADER_LEN: usize = 8 + 4 + 8 + 4 + 4;

fn truncated() -> Error {
    Error::File("the model file is truncated: copy or save it again".into())
}

/// The bytes of a file with this body.
pub(super) fn wrap(body: &[u8]) -> Vec<u8> {
    let mut bytes = MAGIC.to_vec();
    bytes.extend(VERSION.to_le_bytes());
    bytes.extend((body.len() as u64).to_le_bytes());
    bytes.extend(crc32fast::hash(body).to_le_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes.extend(body);
    bytes
}

/// The version and the body of a file. Memory grows only with the bytes that are really there.
pub(super) fn unwrap(mut source: impl Read) -> Result<(u64, Vec<u8>)> {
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
    Ok((version, body))
}
