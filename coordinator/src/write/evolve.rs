//! Schema evolution: a table gains the columns and the fields that its new rows have, or wider types for them.

use datafusion::common::Result;
use weir_delta::{Column, Layout, Type, merge_columns};

use super::Target;
use crate::context::Context;

impl Target {
    pub(crate) fn evolve(&mut self, context: &Context, wanted: Vec<Column>) -> Result<()> {
        let mut columns = self.layout.columns.clone();
        merge_columns(&mut columns, wanted);
        self.redefine(context, columns)
    }

    /// Widens the columns at these positions, as far as the protocol lets them go towards these types.
    pub(crate) fn widen(&mut self, context: &Context, wanted: &[(usize, Type)]) -> Result<()> {
        let mut columns = self.layout.columns.clone();
        for (at, kind) in wanted {
            columns[*at].widen_to(kind);
        }
        self.redefine(context, columns)
    }

    fn redefine(&mut self, context: &Context, columns: Vec<Column>) -> Result<()> {
        if columns != self.layout.columns {
            let mut metadata = self.metadata.clone();
            Layout::store(columns, &mut metadata)?;
            let defined =
                Self::define(&self.name, &self.location, self.base.clone(), metadata, &self.cluster_by())?;
            *self = Self { indexes: self.indexes.take(), ..defined };
            self.check_portable(context, self.base.as_deref())?;
        }
        Ok(())
    }
}
