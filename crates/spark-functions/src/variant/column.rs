//! Reads and builds a column of variants.

use std::sync::Arc;

use arrow::array::{Array, ArrayBuilder, ArrayRef, AsArray, BinaryBuilder, NullBufferBuilder, StructArray};
use datafusion_common::{Result, exec_err};
use parquet_variant::VariantBuilder;
use weir_delta::variant_fields;
use weir_error::ErrorClass;

use super::node::Node;

/// As in Spark, for the value and for its keys.
const MAX_BYTES: usize = 128 << 20;

/// `column` has the variant type.
pub(crate) fn nodes_of(column: &dyn Array) -> Vec<Option<Node<'_>>> {
    let [metadata, values] = [0, 1].map(|part| column.as_struct().column(part).as_binary::<i32>());
    (0..column.len())
        .map(|row| column.is_valid(row).then(|| Node::new(metadata.value(row), values.value(row))))
        .collect()
}

pub(crate) struct Variants {
    parts: [BinaryBuilder; 2],
    nulls: NullBufferBuilder,
}

impl Variants {
    pub(crate) fn new() -> Self {
        Self { parts: Default::default(), nulls: NullBufferBuilder::new(0) }
    }

    pub(crate) fn of(nodes: &[Option<Node>]) -> Result<ArrayRef> {
        let mut column = Self::new();
        nodes.iter().try_for_each(|node| column.push(node.map(Node::bytes)))?;
        column.finish()
    }

    /// Takes the metadata and the value.
    pub(crate) fn push(&mut self, bytes: Option<(&[u8], &[u8])>) -> Result<()> {
        let parts = <[_; 2]>::from(bytes.unwrap_or_default());
        for (part, bytes) in self.parts.iter().zip(parts) {
            if bytes.len() > MAX_BYTES {
                return exec_err!("a VARIANT value is larger than the limit of {} MiB", MAX_BYTES >> 20);
            }
            if part.values_slice().len() + bytes.len() > i32::MAX as usize {
                return Err(ErrorClass::Exhausted
                    .error("the VARIANT values of one batch of rows take more than 2 GiB"));
            }
        }
        self.parts.iter_mut().zip(parts).for_each(|(part, bytes)| part.append_value(bytes));
        self.nulls.append(bytes.is_some());
        Ok(())
    }

    /// `build` gives the builder one value.
    pub(crate) fn push_built(&mut self, build: impl FnOnce(&mut VariantBuilder) -> Result<()>) -> Result<()> {
        let mut builder = VariantBuilder::new();
        build(&mut builder)?;
        let (metadata, value) = builder.try_finish()?;
        self.push(Some((&metadata, &value)))
    }

    pub(crate) fn finish(mut self) -> Result<ArrayRef> {
        let parts = self.parts.iter_mut().map(ArrayBuilder::finish).collect();
        Ok(Arc::new(StructArray::try_new(variant_fields(), parts, self.nulls.finish())?))
    }
}
