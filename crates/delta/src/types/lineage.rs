//! The hidden column `_metadata`, which tells where a row is stored.

use serde_json::json;

use super::{Column, Nested, Type};

/// Its name in a plan, which no query can spell.
pub const LINEAGE: &str = "__weir_lineage";
/// Marks it among the columns of a table. It is never stored.
const LINEAGE_MARK: &str = "weir.lineage";

impl Column {
    /// As in Spark, only Parquet numbers its rows.
    pub fn lineage(has_row_index: bool) -> Self {
        let fields = [
            ("file_path", "string"),
            ("file_name", "string"),
            ("file_size", "long"),
            ("file_block_start", "long"),
            ("file_block_length", "long"),
            ("file_modification_time", "timestamp"),
        ];
        let fields = fields.into_iter().chain(has_row_index.then_some(("row_index", "long")));
        let fields = fields.map(|(name, kind)| Self::of(name, Type::Primitive(kind.into()))).collect();
        let mut column = Self::of(LINEAGE, Nested::Struct { fields }.into());
        column.metadata.insert(LINEAGE_MARK.into(), json!(true));
        column
    }

    pub fn is_lineage(&self) -> bool {
        self.metadata.contains_key(LINEAGE_MARK)
    }
}
