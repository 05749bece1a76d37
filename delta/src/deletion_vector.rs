//! Deletion vectors: the positions of a file's deleted rows.

use datafusion::common::{Result, exec_err};
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use delta_kernel::actions::deletion_vector_writer::{KernelDeletionVector, StreamingDeletionVectorWriter};
use object_store::ObjectStoreExt;
use roaring::RoaringTreemap;
use serde_json::value::RawValue;
use url::Url;

use crate::actions::{Add, DeletionVector, malformed};
use crate::kernel::{self, failed};
use crate::location::Location;

impl DeletionVector {
    /// The file that holds the vector, unless the log itself does.
    pub fn url(&self, table: &Location) -> Result<Option<Url>> {
        self.descriptor()?.absolute_path(table.url()).map_err(failed)
    }

    fn descriptor(&self) -> Result<DeletionVectorDescriptor> {
        Ok(DeletionVectorDescriptor {
            storage_type: self.storage_type.parse().map_err(failed)?,
            path_or_inline_dv: self.path_or_inline_dv.clone(),
            offset: self.offset,
            size_in_bytes: self.size_in_bytes,
            cardinality: self.cardinality as i64,
        })
    }
}

/// The deleted rows of a file.
pub async fn read_deletion_vector(table: &Location, add: &Add) -> Result<RoaringTreemap> {
    let Some(vector) = &add.deletion_vector else { return Ok(RoaringTreemap::new()) };
    let descriptor = vector.descriptor()?;
    let rows = kernel::run(table, move |table, engine| {
        descriptor.read(engine.storage_handler(), table.url()).map_err(failed)
    });
    match rows.await? {
        rows if rows.len() == vector.cardinality => Ok(rows),
        rows => exec_err!(
            "the deletion vector of {} has {} rows, not {}",
            add.path,
            rows.len(),
            vector.cardinality
        ),
    }
}

/// Stores all the deleted rows of each file, and returns the `add` actions that point to them.
pub async fn write_deletion_vectors(table: &Location, files: Vec<(Add, RoaringTreemap)>) -> Result<Vec<Add>> {
    let id = uuid::Uuid::new_v4();
    let (mut bytes, mut adds) = (Vec::new(), Vec::new());
    let mut writer = StreamingDeletionVectorWriter::new(&mut bytes);
    for (add, rows) in files {
        let mut vector = KernelDeletionVector::new();
        vector.add_deleted_row_indexes(&rows);
        let written = writer.write_deletion_vector(vector).map_err(failed)?;
        let deletion_vector = Some(DeletionVector {
            storage_type: "u".into(),
            path_or_inline_dv: z85::encode(id.as_bytes()),
            offset: Some(written.offset),
            size_in_bytes: written.size_in_bytes,
            cardinality: rows.len(),
        });
        let stats = add.stats.as_deref().map(loosened).transpose()?;
        adds.push(Add { deletion_vector, stats, data_change: true, ..add });
    }
    writer.finalize().map_err(failed)?;
    if !adds.is_empty() {
        table
            .store()
            .put(&table.root().clone().join(format!("deletion_vector_{id}.bin")), bytes.into())
            .await?;
    }
    Ok(adds)
}

/// Marks statistics as no longer tight, and leaves their digits as they are.
fn loosened(stats: &str) -> Result<String> {
    let mut fields: std::collections::BTreeMap<String, &RawValue> =
        serde_json::from_str(stats).map_err(malformed)?;
    fields.insert("tightBounds".into(), RawValue::FALSE);
    serde_json::to_string(&fields).map_err(malformed)
}
