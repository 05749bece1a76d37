//! `COPY .. TO` and `INSERT OVERWRITE DIRECTORY`.

mod destination;

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use weir_delta::{Layout, Metadata, Protocol, keys};
use weir_formats::{Options, TextOutput};
use weir_spark_sql::{Binder, Export};

use self::destination::{Destination, Replaces};
use crate::answer::Reply;
use crate::context::Context;
use crate::resolver::format_of;
use crate::write::{Target, Writer, rows_in, with_storable_nulls};

pub(super) async fn export(context: &Context, binder: Binder<'_>, statement: &Export) -> Result<Reply> {
    let Export { path, partition_by, is_directory, .. } = statement;
    let place = context.lake().access().location(path)?;
    let (mut options, mut metadata) = (Options::new(statement.options.clone()), Metadata::default());
    let name = path.rsplit('/').next().unwrap_or_default();
    let has_ending =
        name.rsplit_once('.').is_some_and(|it| !it.0.is_empty() && it.1.starts_with(char::is_alphabetic));
    let format = options.take(&["format"]).map(|it| it.to_lowercase()).or(format_of(name).map(Into::into));
    let (format, text) = match format.as_deref() {
        Some(format @ ("csv" | "json")) => {
            (format, Some(TextOutput::new(format, &mut options, name, context.zone())?))
        }
        None if has_ending => {
            return plan_err!("the name {name} does not tell the format; give it, as in (FORMAT CSV)");
        }
        Some("parquet") | None => {
            if let Some(codec) = options.take(&["compression"]) {
                metadata.configuration.set(keys::CODEC, &codec)?;
            }
            ("parquet", None)
        }
        Some(other) => return plan_err!("there is no export to {other}; there are PARQUET, CSV and JSON"),
    };
    let overwrites = *is_directory || options.flag(&["overwrite"])? == Some(true);
    options.finish(&format!("an export to {}", format.to_uppercase()))?;

    let rows = with_storable_nulls(context, binder.query(*statement.query.clone()).await?)?;
    if let Some(twice) = rows.names.iter().duplicates_by(|name| name.to_lowercase()).next() {
        return plan_err!("two columns are named {twice}; give one of them another name");
    }
    let mut layout = Layout { columns: context.resolver().columns_of(&rows)?, ..Layout::default() };
    layout.partitions = partition_by.iter().map(|name| layout.find(name)).try_collect()?;
    let is_plain = |at: &usize| !layout.columns[*at].kind.is_composite();
    if !layout.partitions.iter().all(is_plain)
        || !layout.partitions.iter().all_unique()
        || layout.partitions.len() == layout.columns.len()
    {
        return plan_err!(
            "PARTITION_BY takes columns that are not nested, each once, and must leave one for the files"
        );
    }
    text.iter().try_for_each(|text| text.check(&layout.columns))?;

    let replaces = match () {
        () if !is_directory && partition_by.is_empty() && has_ending => Replaces::File,
        () if overwrites => Replaces::Anything,
        () => Replaces::Export,
    };
    let destination = Destination::open(context.catalogs(), place, replaces).await?;
    let staged = Target {
        indexes: None,
        name: path.clone(),
        location: destination.staging().clone(),
        base: None,
        metadata,
        protocol: Protocol::default(),
        layout: Arc::new(layout),
        clustering: Vec::new(),
    };
    let ending = text.as_ref().map_or(".parquet".into(), TextOutput::ending);
    let write = async {
        let files = Writer::new(context, &staged, Vec::new())?
            .export(&rows.plan, text, replaces == Replaces::File)
            .await?;
        let _committing = context.activity().commit_lock.lock().await;
        // From here on the destination sees to the files.
        context.activity().leftovers.lock().take_all();
        destination.publish(&files, &ending).await.map(|()| rows_in(&files))
    };
    let written = write.await;
    destination.close().await;
    Reply::counts(written?, &[])
}
