//! What the footers of plain Parquet files say.

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};
use datafusion_common::{Result, plan_err};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use weir_delta::{Add, Column, Layout, Properties, read_footer};

use crate::listing::{Listing, add_of};
use crate::shape::{Members, Shape};

const CONCURRENT_READS: usize = 16;

/// A file with its statistics, and the columns that those are of.
pub(crate) type Described = (Add, Arc<Layout>);

/// The columns of all the files, and each file.
pub(crate) async fn describe(Listing { folder, files }: &Listing) -> Result<(Members, Vec<Described>)> {
    let read = |add: Add| async move { read_footer(folder, &add).await.map(|footer| (add, footer)) };
    let adds = files.iter().map(|file| add_of(folder, file)).collect_vec();
    let mut footers = stream::iter(adds).map(read).buffered(CONCURRENT_READS);
    let (mut columns, mut described) = (Members::default(), Vec::<Described>::new());
    while let Some((add, footer)) = footers.try_next().await? {
        let own = members_of(footer.fields()).map_err(|error| error.context(&add.path))?;
        let typed = own.iter().map(|(name, shape)| Ok(Column::of(name, shape.kind(name)?)));
        let layout = Layout { columns: typed.collect::<Result<_>>()?, ..Layout::default() };
        let stats = Some(footer.statistics(&layout, &Properties::default())?);
        let same = described.last().map(|it| it.1.clone()).filter(|it| **it == layout);
        described.push((Add { stats, ..add }, same.unwrap_or_else(|| layout.into())));
        columns.merge(&own);
    }
    Ok((columns, described))
}

fn members_of(fields: &Fields) -> Result<Members> {
    if let Some(twice) = fields.iter().duplicates_by(|it| it.name().to_lowercase()).next() {
        return plan_err!("two columns are named {}", twice.name());
    }
    let mut members = Members::default();
    for field in fields {
        *members.entry(field.name()) = shape_of(field.data_type())?;
    }
    Ok(members)
}

/// Unsigned 64-bit integers are decimals, as in Spark. What Delta has no type for, such as a time of day, is text.
fn shape_of(kind: &DataType) -> Result<Shape> {
    Ok(match kind {
        DataType::Null => Shape::Null,
        DataType::Struct(fields) if !weir_delta::is_variant(kind) => Shape::Struct(members_of(fields)?),
        DataType::List(element) => Shape::Array(shape_of(element.data_type())?.into()),
        DataType::Map(entries, _)
            if let DataType::Struct(pair) = entries.data_type()
                && pair.len() == 2 =>
        {
            Shape::Map([shape_of(pair[0].data_type())?, shape_of(pair[1].data_type())?].into())
        }
        DataType::UInt64 => shape_of(&DataType::Decimal128(20, 0))?,
        _ => Shape::Stored(Column::new("", kind).or_else(|_| Column::new("", &DataType::Utf8))?.kind),
    })
}
