//! Primary and foreign keys. They inform tools, and nothing enforces them or relies on them.
//!
//! The protocol has no place for them, so they are JSON in one table property.

use datafusion_common::{Result, not_impl_err};
use serde::{Deserialize, Serialize};

use crate::actions::malformed;
use crate::properties::{Properties, keys};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableKey {
    /// In lower case.
    pub name: String,
    pub columns: Vec<String>,
    /// What a foreign key refers to. The primary key has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<ParentKey>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParentKey {
    pub schema: String,
    pub table: String,
    pub columns: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    keys: T,
}

impl Properties {
    pub fn table_keys(&self) -> Result<Vec<TableKey>> {
        let Some(text) = self.get(keys::TABLE_KEYS) else { return Ok(Vec::new()) };
        let Stored { version, keys } = serde_json::from_str(text).map_err(malformed)?;
        if version > FORMAT_VERSION {
            return not_impl_err!("the table's keys have format version {version}, from a newer Weir");
        }
        serde_json::from_value(keys).map_err(malformed)
    }

    pub fn set_table_keys(&mut self, keys: &[TableKey]) -> Result<()> {
        self.remove(keys::TABLE_KEYS);
        if !keys.is_empty() {
            let text = serde_json::to_string(&Stored { version: FORMAT_VERSION, keys }).map_err(malformed)?;
            self.insert(keys::TABLE_KEYS, text);
        }
        Ok(())
    }
}
