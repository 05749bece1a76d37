//! `read_files` and its kin.

use arrow::array::AsArray;
use async_trait::async_trait;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{LogicalPlanBuilder, col, when};
use weir_catalog::Access;
use weir_delta::{Add, Column, Layout, Location, Snapshot, Type};
use weir_formats::{Declared, FileTable, Listing, Options, Reader, Reading, Source, Surveyor};
use weir_planner::{DeltaTable, SelectedFile};
use weir_spark_sql::{BoundQuery, NameScope, Relation, TableArguments, columns_of, parse_column_types};

use super::NameResolver;
use crate::runner::Runner;
use crate::settings::Setting;

const FINDINGS: &str = "findings";
const COMPRESSIONS: [&str; 5] = ["gz", "gzip", "zst", "zstd", "bz2"];

impl NameResolver {
    /// The table function `read_{format}`.
    pub(super) async fn read_files(
        &self,
        format: &str,
        arguments: TableArguments,
        scope: NameScope<'_>,
    ) -> Result<Relation> {
        let (what, mut arguments) = (format!("read_{format}"), arguments.into_iter());
        let path = match arguments.next() {
            Some((None, value)) if value.data_type().is_string() && !value.is_null() => value.to_string(),
            _ => return plan_err!("{what} takes a path first, as in {what}('/data/*.{format}')"),
        };
        let named =
            arguments.map(|(name, value)| (name.unwrap_or_else(|| value.to_string()), value.to_string()));
        let (mut options, access) = (Options::new(named), self.file_access(&path, scope).await?);
        let format = match (format, options.take(&["format"])) {
            ("files", None) => Self::format_at(&access, &path).await?,
            ("files", Some(given)) => given.to_lowercase(),
            (_, None) => format.into(),
            (_, Some(_)) => return plan_err!("only read_files has the option format"),
        };
        let reader = self.reader(&what, &format, options)?;
        let listing = reader.list(&access, &path).await?;
        if listing.files.is_empty() {
            return plan_err!("there is no file at {path}");
        }
        self.relation_of(self.survey(reader, listing).await?.into_table()?)
    }

    /// The format that the names of the files agree on.
    async fn format_at(access: &Access, path: &str) -> Result<String> {
        let files = weir_formats::list(access, path, &Default::default()).await?.files;
        let mut formats = files.iter().map(|file| format_of(file.location.filename().unwrap_or_default()));
        match formats.next() {
            None => plan_err!("there is no file at {path}"),
            Some(Some(first)) if formats.all(|it| it == Some(first)) => Ok(first.into()),
            _ => {
                plan_err!("the names of the files at {path} do not tell their format; set the option format")
            }
        }
    }

    /// `what` is the owner of the `options`, for a message.
    pub(crate) fn reader(&self, what: &str, format: &str, mut options: Options) -> Result<Reader> {
        let mut types = |name| {
            let parse = |text: String| {
                parse_column_types(&text).map_err(|error| error.context(format!("the option {name}")))
            };
            options.take(&[name]).map(parse).transpose()
        };
        let declared =
            Declared { schema: types("schema")?, hints: types("schemaHints")?.unwrap_or_default() };
        Reader::new(what, format, options, declared, self.zone())
    }

    pub(crate) async fn survey(&self, reader: Reader, listing: Listing) -> Result<Source> {
        reader.open(listing, &self.runner).await
    }

    pub(crate) fn relation_of(&self, files: FileTable) -> Result<Relation> {
        let fallbacks = files.fallbacks.clone();
        let table = Relation::from(DeltaTable::of_files(files, self.zone())?);
        if fallbacks.is_empty() {
            return Ok(table);
        }
        let BoundQuery { plan, mut names } = table.scan()?;
        names.truncate(names.len() - fallbacks.len());
        let mut columns = columns_of(&plan);
        for (at, folder) in fallbacks.into_iter().zip(columns.split_off(names.len())) {
            columns[at] = when(columns[at].clone().is_null(), folder).otherwise(columns[at].clone())?;
        }
        Relation::of_plan(BoundQuery {
            plan: LogicalPlanBuilder::from(plan).project(columns)?.build()?,
            names,
        })
    }
}

/// The format that the ending of a file's name stands for.
pub(crate) fn format_of(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    Some(
        match name
            .rsplit('.')
            .find(|ending| !COMPRESSIONS.contains(ending))
            .filter(|it| it.len() < name.len())?
        {
            "parquet" => "parquet",
            "csv" | "tsv" => "csv",
            "json" | "jsonl" | "ndjson" => "json",
            "txt" | "text" => "text",
            _ => return None,
        },
    )
}

#[async_trait]
impl Surveyor for Runner {
    fn piece_bytes(&self) -> u64 {
        self.settings().amount(Setting::PieceBytes)
    }

    async fn scan(&self, folder: &Location, reading: Reading, pieces: Vec<Add>) -> Result<Vec<String>> {
        let layout = Layout {
            columns: vec![Column::of(FINDINGS, Type::Primitive("string".into()))],
            ..Layout::default()
        };
        let zone = self.planner().zone();
        let snapshot = Snapshot::unlogged(folder, &layout.into(), zone, &pieces)?.into();
        let each = (0..pieces.len()).map(|file| SelectedFile { file, bin: file as u64, rows: None });
        let table = DeltaTable::of_files(FileTable { snapshot, reading, fallbacks: Vec::new() }, zone)?
            .with_files(each.collect())
            .binned();
        let plan =
            LogicalPlanBuilder::from(Relation::from(table).scan()?.plan).project([col(FINDINGS)])?.build()?;
        let batches = self.without_reports().collect(&plan).await?;
        Ok(batches
            .iter()
            .flat_map(|batch| batch.column(0).as_string_view())
            .flatten()
            .map(Into::into)
            .collect())
    }
}
