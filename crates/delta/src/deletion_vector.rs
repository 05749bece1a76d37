//! Deletion vectors: the positions of a file's deleted rows.
//!
//! A file of vectors is a version byte, then for each vector its length, its bytes and their CRC-32.

use bytes::Buf;
use datafusion_common::{Result, exec_err};
use object_store::ObjectStoreExt;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use roaring::{RoaringBitmap, RoaringTreemap};
use serde_json::value::RawValue;
use url::{Position, Url};
use uuid::Uuid;
use weir_error::ErrorClass;

use crate::actions::{Add, DeletionVector, malformed};
use crate::storage::Location;

const FILE_VERSION: u8 = 1;
/// The first four bytes of a vector, for the protocol's form and for the one that Spark wrote before it.
const PORTABLE: u32 = 1_681_511_377;
const NATIVE: u32 = 1_681_511_376;
/// The characters of a UUID in Z85.
const ID_CHARS: usize = 20;

impl DeletionVector {
    /// The file that holds the vector, unless the log itself does.
    pub fn url(&self, table: &Location) -> Result<Option<Url>> {
        let text = &self.path_or_inline_dv;
        let relative = || {
            let (folder, id) = text.split_at_checked(text.len().checked_sub(ID_CHARS)?)?;
            let name = file_name(Uuid::from_slice(&z85::decode(id).ok()?).ok()?);
            Some(if folder.is_empty() { name } else { format!("./{folder}/{name}") })
        };
        match (self.storage_type.as_str(), relative()) {
            ("i", _) => Ok(None),
            ("p", _) => table.resolve(text).map(Some),
            ("u", Some(path)) => table.resolve(&path).map(Some),
            (kind, _) => Err(ErrorClass::Damaged
                .error(format!("'{text}' is no deletion vector of the storage type '{kind}'"))),
        }
    }

    /// Fetches only this vector, since one file may hold thousands.
    async fn bytes(&self, table: &Location) -> Result<Option<Vec<u8>>> {
        let (Ok(size), Ok(offset)) =
            (u64::try_from(self.size_in_bytes), u64::try_from(self.offset.unwrap_or(1)))
        else {
            return Ok(None);
        };
        let Some(url) = self.url(table)? else { return Ok(z85::decode(&self.path_or_inline_dv).ok()) };
        let (store, path) = table.file(url.as_str())?;
        let stored = store.get_range(&path, offset..offset + 4 + size + 4).await?;
        let checked = || {
            let (length, rest) = stored.split_first_chunk()?;
            let (bytes, sum) = rest.split_last_chunk()?;
            (u64::from(u32::from_be_bytes(*length)) == size
                && u32::from_be_bytes(*sum) == crc32fast::hash(bytes))
            .then(|| bytes.to_vec())
        };
        Ok(checked())
    }
}

impl Add {
    /// The data file, and the file of its deletion vector if it has one.
    pub fn urls(&self, table: &Location) -> Result<Vec<Url>> {
        let vector = self.deletion_vector.as_ref().map(|vector| vector.url(table)).transpose()?.flatten();
        Ok([table.resolve(&self.path)?].into_iter().chain(vector).collect())
    }

    /// This file of `table`, as the log of `borrower` names it. A file of its own keeps a relative path: delta-rs
    /// would take it for another than that of an old tombstone, and vacuum it.
    pub fn lent_to(mut self, table: &Location, borrower: &Location) -> Result<Self> {
        // A URL may hold these as they are, but Java's URI may not.
        const STRICT: &AsciiSet = &CONTROLS.add(b'[').add(b']').add(b'^').add(b'|');
        // Spark finds the file for a new deletion vector by Hadoop's spelling, which is `file:/a`.
        let absolute = |url: &Url| {
            let start = if url.scheme() == "file" { "file:" } else { &url[..Position::BeforePath] };
            format!("{start}{}", utf8_percent_encode(url.path(), STRICT))
        };
        let relative = |url: &Url| -> Result<Option<String>> {
            let path = borrower.path_to(url)?;
            Ok(path.map(|path| utf8_percent_encode(&path, STRICT).to_string()))
        };
        let url = table.resolve(&self.path)?;
        self.path = relative(&url)?.unwrap_or_else(|| absolute(&url));
        if let Some(vector) = &mut self.deletion_vector
            && let Some(url) = vector.url(table)?
        {
            (vector.storage_type, vector.path_or_inline_dv) = match relative(&url)?.as_deref().and_then(id_in)
            {
                Some(id) => ("u".into(), id),
                None => ("p".into(), absolute(&url)),
            };
        }
        Ok(self)
    }
}

/// How a vector of the storage type `u` names the file at a relative `path`.
fn id_in(path: &str) -> Option<String> {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let id: Uuid = name.strip_prefix("deletion_vector_")?.strip_suffix(".bin")?.parse().ok()?;
    Some(format!("{folder}{}", z85::encode(id.as_bytes())))
}

fn file_name(id: Uuid) -> String {
    format!("deletion_vector_{id}.bin")
}

/// The deleted rows of a file.
pub async fn read_deletion_vector(table: &Location, add: &Add) -> Result<RoaringTreemap> {
    let Some(vector) = &add.deletion_vector else { return Ok(RoaringTreemap::new()) };
    let unreadable = || format!("cannot read the deletion vector of {}", add.path);
    let bytes = vector.bytes(table).await.map_err(|error| error.context(unreadable()))?;
    match bytes
        .as_deref()
        .and_then(decode)
        .ok_or_else(|| ErrorClass::Damaged.error(format!("{}: it is damaged", unreadable())))?
    {
        rows if rows.len() == vector.cardinality => Ok(rows),
        rows => Err(ErrorClass::Damaged.error(format!(
            "the deletion vector of {} has {} rows, not {}",
            add.path,
            rows.len(),
            vector.cardinality
        ))),
    }
}

fn decode(mut bytes: &[u8]) -> Option<RoaringTreemap> {
    match bytes.try_get_u32_le().ok()? {
        PORTABLE => RoaringTreemap::deserialize_from(bytes).ok(),
        NATIVE => {
            let mut bitmaps = Vec::new();
            for high in 0..bytes.try_get_u32_le().ok()? {
                let size = bytes.try_get_u32_le().ok()?;
                let (own, rest) = bytes.split_at_checked(size as usize)?;
                bitmaps.push((high, RoaringBitmap::deserialize_from(own).ok()?));
                bytes = rest;
            }
            Some(RoaringTreemap::from_bitmaps(bitmaps))
        }
        _ => None,
    }
}

/// Stores all the deleted rows of each file, and returns the `add` actions that point to them.
pub async fn write_deletion_vectors(table: &Location, files: Vec<(Add, RoaringTreemap)>) -> Result<Vec<Add>> {
    let (id, mut stored, mut adds) = (Uuid::new_v4(), vec![FILE_VERSION], Vec::new());
    for (add, rows) in files {
        let mut bytes = PORTABLE.to_le_bytes().to_vec();
        rows.serialize_into(&mut bytes)?;
        let (Ok(offset), Ok(size)) = (i32::try_from(stored.len()), i32::try_from(bytes.len())) else {
            return exec_err!("the deletion vectors of one statement may take at most 2 GiB");
        };
        stored.extend([&size.to_be_bytes()[..], &bytes, &crc32fast::hash(&bytes).to_be_bytes()].concat());
        let deletion_vector = Some(DeletionVector {
            storage_type: "u".into(),
            path_or_inline_dv: z85::encode(id.as_bytes()),
            offset: Some(offset),
            size_in_bytes: size,
            cardinality: rows.len(),
        });
        let stats = add.stats.as_deref().map(with_wide_bounds).transpose()?;
        adds.push(Add { deletion_vector, stats, data_change: true, ..add });
    }
    if !adds.is_empty() {
        table.storage().put(&table.root().clone().join(file_name(id)), stored.into()).await?;
    }
    Ok(adds)
}

/// Marks statistics as no longer tight, and leaves their digits as they are.
fn with_wide_bounds(stats: &str) -> Result<String> {
    let mut fields: std::collections::BTreeMap<String, &RawValue> =
        serde_json::from_str(stats).map_err(malformed)?;
    fields.insert("tightBounds".into(), RawValue::FALSE);
    serde_json::to_string(&fields).map_err(malformed)
}
