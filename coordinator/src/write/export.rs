//! Writes the rows of a query into files that belong to no table.

use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use weir_delta::Add;
use weir_formats::TextOutput;

use super::assign;
use super::files::{Distribution, Writer, is_sorted, without_bins};

/// A target size that no file reaches.
const UNBOUNDED_BYTES: u64 = 1 << 50;

impl Writer<'_> {
    /// The files, in the order of the rows if they have one. There is one at least, unless they are partitioned.
    pub(crate) async fn export(
        mut self,
        rows: &LogicalPlan,
        text: Option<TextOutput>,
        is_single: bool,
    ) -> Result<Vec<Add>> {
        let values = rows.schema().columns().into_iter().map(|column| Some(Expr::Column(column))).collect();
        let plan = self.context.planner().optimize(&assign(
            self.context,
            &self.layout,
            rows,
            values,
            Vec::new(),
        )?)?;
        self.text = text;
        let distribution = if is_single {
            self.sizes.target = UNBOUNDED_BYTES;
            Distribution::Single
        } else if self.layout.partitions.is_empty() || is_sorted(&plan) {
            Distribution::Direct
        } else {
            self.by_partition()
        };
        match without_bins(self.run(&plan, distribution).await?) {
            files if files.is_empty() && self.layout.partitions.is_empty() => {
                Ok(vec![self.step().empty_file().await?])
            }
            files => Ok(files),
        }
    }
}
