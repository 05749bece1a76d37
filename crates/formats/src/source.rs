//! Makes a table of plain files: first what columns they have, then the scan of those that are wanted.

use std::sync::Arc;

use datafusion_common::{Result, plan_datafusion_err, plan_err};
use itertools::Itertools;
use weir_catalog::Access;
use weir_delta::{Add, Column, Layout, Location, Snapshot, Type, partition_values};

use crate::folders::{FolderValue, folder_values};
use crate::format::{Mode, Reading, Syntax, TextFormat, ValueOptions};
use crate::listing::{Listing, Selection, list};
use crate::options::Options;
use crate::pieces::{Surveyor, planned, survey};
use crate::shape::{Growth, Members, Shape};
use crate::text::Cuts;
use crate::values::Values;

/// The types that a statement gives, each with the path of its column or field.
#[derive(Default)]
pub struct Declared {
    /// If there is one, the files have no other columns.
    pub schema: Option<Vec<(Vec<String>, Type)>>,
    pub hints: Vec<(Vec<String>, Type)>,
}

/// A format with its options.
pub struct Reader {
    /// Nothing stands for Parquet.
    text: Option<TextFormat>,
    inference: Inference,
    selection: Selection,
    base_path: Option<String>,
    /// The folders' names that are columns, if not all are.
    folder_columns: Option<Vec<String>>,
    declared: Declared,
    zone: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Inference {
    Types,
    /// Structs and arrays, of text.
    Nesting,
    Nothing,
}

/// Files whose columns are known.
pub struct Source {
    /// The columns that a query gets by default, and those that it gets by asking.
    pub columns: Vec<Found>,
    folder: Location,
    files: Vec<File>,
    text: Option<TextFormat>,
    zone: String,
}

struct File {
    add: Add,
    folders: Vec<FolderValue>,
    /// The columns that its statistics are of, if it has bounds.
    described: Option<Arc<Layout>>,
}

#[derive(Clone)]
pub struct Found {
    pub name: String,
    pub origin: Origin,
    /// Whether it is a column even if nobody asks for it.
    pub is_shown: bool,
    shape: Shape,
    inference: Inference,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Data,
    /// Whole numbers without a name, as pandas numbers its rows.
    RowNumbers,
    Folder,
    Rescued,
    Corrupt,
}

/// A table without a log.
pub struct FileTable {
    pub snapshot: Arc<Snapshot>,
    pub reading: Reading,
}

impl Found {
    pub fn kind(&self) -> Result<Type> {
        match (self.inference, &self.shape) {
            (Inference::Types, shape) | (_, shape @ Shape::Declared(_)) => shape.kind(&self.name),
            (Inference::Nesting, shape) => shape.as_texts().kind(&self.name),
            (Inference::Nothing, _) => Shape::Text.kind(&self.name),
        }
    }

    /// The type to read it as, on its way into a column of the type `own`.
    pub fn kind_for(&self, own: &Type, growth: Growth) -> Result<Type> {
        self.shape.kind_for(&self.name, own, growth)
    }

    fn is_named(&self, name: &str) -> bool {
        self.name.to_lowercase() == name.to_lowercase()
    }
}

impl Reader {
    /// `zone` is the session's. Any option that is left is refused as one that `what` lacks.
    pub fn new(
        what: &str,
        format: &str,
        mut options: Options,
        declared: Declared,
        zone: &str,
    ) -> Result<Self> {
        // Every file's columns are taken.
        options.flag(&["mergeSchema"])?;
        let mut text =
            (format != "parquet").then(|| TextFormat::new(format, &mut options, zone)).transpose()?;
        let infers = [options.flag(&["inferColumnTypes"])?, options.flag(&["infer_types", "inferSchema"])?];
        let inference = match (format, infers) {
            ("csv", [Some(false), _] | [None, Some(false)]) | ("json", [Some(false), _]) => {
                Inference::Nothing
            }
            ("json", _) if options.flag(&["primitivesAsString"])? == Some(true) => Inference::Nesting,
            _ => Inference::Types,
        };
        match &mut text {
            Some(text) => {
                Values::new(&text.values)?;
                text.surveys_types = inference == Inference::Types && declared.schema.is_none();
            }
            None => drop(options.choice("mode", &[("FAILFAST", ())])?),
        }
        let names = |list: String| list.split(',').map(|it| it.trim().to_lowercase()).collect();
        let reader = Self {
            selection: Selection::new(&mut options, zone)?,
            base_path: options.take(&["basePath"]),
            folder_columns: options.take(&["partitionColumns"]).map(names),
            text,
            inference,
            declared,
            zone: zone.into(),
        };
        options.finish(what).map(|()| reader)
    }

    /// Has the survey look at every value, so that columns can be widened for them.
    pub fn for_widening(mut self) -> Self {
        self.text.iter_mut().for_each(|text| text.surveys_types = true);
        self
    }

    pub fn rescues(&self) -> bool {
        self.text.as_ref().is_some_and(|it| it.rescued.is_some())
    }

    /// Whether the columns have no names of their own.
    pub fn is_nameless(&self) -> bool {
        self.declared.schema.is_none()
            && self.text.as_ref().and_then(TextFormat::csv).is_some_and(|it| !it.has_header)
    }

    pub async fn list(&self, access: &Access, path: &str) -> Result<Listing> {
        list(access, path, &self.selection).await
    }

    pub async fn open(mut self, listing: Listing, surveyor: &dyn Surveyor) -> Result<Source> {
        let base =
            self.base_path.as_deref().map(Location::parse).transpose()?.unwrap_or(listing.folder.clone());
        let folders =
            listing.files.iter().map(|file| folder_values(base.root(), &file.location)).collect_vec();
        let mut from_folders = self.folder_columns(&folders)?;
        let is_special = |name: &String| {
            let special = self.text.iter().flat_map(|it| it.rescued.iter().chain(&it.corrupt));
            special.into_iter().any(|it| it.to_lowercase() == name.to_lowercase())
        };
        let schema =
            self.declared.schema.as_ref().map(|all| all.iter().map(|it| it.0.join(".")).collect_vec());
        let is_data = |name: &&String| !is_special(name) && !from_folders.iter().any(|it| it.is_named(name));
        let declared_width = schema.as_ref().map(|names| names.iter().filter(is_data).count());
        let special = self
            .text
            .iter()
            .flat_map(|it| it.rescued.iter().chain(&it.corrupt))
            .map(|it| it.to_lowercase())
            .collect_vec();
        self.text.iter_mut().for_each(|text| text.declared_width = declared_width);

        let Contents { columns, files, unnamed, has_bad_rows, in_all } =
            self.contents(&listing, surveyor).await?;
        // A column that every file has itself is not taken from the folders.
        let is_headless = self.text.as_ref().and_then(TextFormat::csv).is_some_and(|it| !it.has_header);
        from_folders.retain(|found| is_headless || !in_all.iter().any(|it| found.is_named(it)));
        let mut all = Vec::new();
        for (name, shape) in
            columns.iter().filter(|it| schema.is_none() && !special.contains(&it.0.to_lowercase()))
        {
            let origin = match shape {
                _ if from_folders.iter().any(|it| it.is_shown && it.is_named(name)) => continue,
                Shape::Null if unnamed.contains(name) => continue,
                Shape::Number(it) if unnamed.contains(name) && it.fit(&arrow::datatypes::DataType::Int64) => {
                    Origin::RowNumbers
                }
                _ => Origin::Data,
            };
            let is_words = matches!(shape, Shape::Number(it) if it.are_words)
                && self.text.as_ref().is_some_and(|it| it.csv().is_some());
            let shape = if is_words { Shape::Text } else { shape.clone() };
            all.push(Found { name: name.clone(), origin, is_shown: true, shape, inference: self.inference });
        }
        from_folders.retain(|found| !all.iter().any(|it| it.is_named(&found.name)));
        all.extend(from_folders);
        if let Some(text) = &self.text {
            let has_corrupt = has_bad_rows
                && matches!(text.syntax, Syntax::Json)
                && text.rescued.is_none()
                && schema.is_none();
            for (name, origin, is_shown) in
                [(&text.corrupt, Origin::Corrupt, has_corrupt), (&text.rescued, Origin::Rescued, true)]
            {
                let found = |name: &String| Found {
                    name: name.clone(),
                    origin,
                    is_shown,
                    shape: Shape::Text,
                    inference: self.inference,
                };
                all.extend(name.iter().map(found));
            }
        }
        let files = files.into_iter().zip(folders).map(|((add, described), folders)| File {
            add,
            folders,
            described,
        });
        let columns = self.as_declared(all)?;
        Ok(Source {
            columns,
            folder: listing.folder,
            files: files.collect(),
            text: self.text,
            zone: self.zone,
        })
    }

    fn folder_columns(&self, folders: &[Vec<FolderValue>]) -> Result<Vec<Found>> {
        let values = Values::new(&ValueOptions { zone: self.zone.clone(), ..ValueOptions::default() })?;
        let mut columns: Vec<Found> = Vec::new();
        for FolderValue { name, text, is_inner } in folders.iter().flatten() {
            let is_listed = self.folder_columns.as_ref().map(|it| it.contains(&name.to_lowercase()));
            let is_shown = is_listed.unwrap_or(*is_inner && self.selection.is_recursive != Some(true));
            let at = columns.iter().position(|it| it.is_named(name)).unwrap_or_else(|| {
                let (name, inference) = (name.clone(), Inference::Types);
                columns.push(Found { name, origin: Origin::Folder, is_shown, shape: Shape::Null, inference });
                columns.len() - 1
            });
            columns[at].is_shown |= is_shown;
            text.iter().for_each(|text| values.see(&mut columns[at].shape, text));
        }
        Ok(columns)
    }

    async fn contents(&self, listing: &Listing, surveyor: &dyn Surveyor) -> Result<Contents> {
        let mut contents = Contents::default();
        let Some(text) = &self.text else {
            let (columns, files) = crate::parquet::describe(listing).await?;
            let is_in_all =
                |name: &&String| files.iter().map(|it| &it.1).dedup().all(|it| it.find(name).is_ok());
            contents.in_all = columns.iter().map(|it| it.0).filter(is_in_all).cloned().collect();
            let files = files.into_iter().map(|(add, layout)| (add, Some(layout))).collect();
            return Ok(Contents { columns, files, ..contents });
        };
        let is_plain = matches!(text.syntax, Syntax::Lines | Syntax::WholeText);
        let knows_columns = is_plain || self.declared.schema.is_some();
        let surveys = survey(&listing.folder, &listing.files, text, knows_columns, surveyor).await?;
        let mut in_all: Option<Vec<String>> = None;
        for (file, survey) in listing.files.iter().zip(&surveys) {
            let mut add =
                planned(&listing.folder, file, survey.as_ref().map_or(&Cuts::default(), |it| &it.cuts));
            if let Some(found) = survey.as_ref().map(|it| &it.found) {
                add.stats = (text.mode != Mode::Drop).then(|| format!("{{\"numRecords\":{}}}", found.rows));
                contents.columns.merge(&found.columns);
                contents.unnamed.extend(
                    found.unnamed.iter().filter(|it| !contents.unnamed.contains(it)).cloned().collect_vec(),
                );
                contents.has_bad_rows |= found.bad_rows > 0;
                if found.rows > 0 {
                    let mut own: crate::names::Names = found.columns.iter().map(|it| it.0).collect();
                    in_all.get_or_insert_with(|| own.list().into()).retain(|name| own.find(name).is_some());
                }
            }
            contents.files.push((add, None));
        }
        // JSON that has a schema is surveyed or not by its size, which must not decide where a column comes from.
        contents.in_all = in_all.filter(|_| text.csv().is_some() || !knows_columns).unwrap_or_default();
        match text.syntax {
            Syntax::Json => contents.columns = contents.columns.sorted(),
            _ if is_plain => *contents.columns.entry("value") = Shape::Text,
            _ => {}
        }
        if let Some(schema) =
            self.declared.schema.as_ref().filter(|_| text.csv().is_some_and(|it| it.has_header))
        {
            let (mut names, width): (crate::names::Names, _) =
                (schema.iter().map(|it| it.0.join(".")).collect(), text.declared_width);
            for (file, found) in listing.files.iter().zip(surveys.iter().flatten().map(|it| &it.found)) {
                let own = found.columns.len();
                if own > 0 && Some(own) != width && found.columns.iter().all(|it| names.find(it.0).is_none())
                {
                    let url = crate::listing::url_of(&listing.folder, file);
                    return plan_err!(
                        "{url}: the header has neither the names of the schema nor as many columns"
                    );
                }
            }
        }
        Ok(contents)
    }

    /// `found` in the order of the schema, and with the types that it and the hints give.
    fn as_declared(&self, mut found: Vec<Found>) -> Result<Vec<Found>> {
        let Declared { schema, hints } = &self.declared;
        let listed = schema.as_deref().unwrap_or_default();
        if let Some((twice, _)) = listed.iter().duplicates_by(|it| it.0.join(".").to_lowercase()).next() {
            return plan_err!("the schema names two columns {}", twice.join("."));
        }
        for (path, kind) in listed.iter().chain(hints) {
            let Some((name, within)) = path.split_first() else { continue };
            let at = found.iter().position(|it| it.is_named(name)).unwrap_or_else(|| {
                let at = found
                    .iter()
                    .position(|it| !matches!(it.origin, Origin::Data | Origin::RowNumbers))
                    .unwrap_or(found.len());
                let (name, inference) = (name.clone(), self.inference);
                found.insert(
                    at,
                    Found { name, origin: Origin::Data, is_shown: true, shape: Shape::Null, inference },
                );
                at
            });
            found[at].shape.declare(within, kind);
            found[at].is_shown = true;
        }
        found.sort_by_cached_key(|column| {
            listed.iter().position(|it| column.is_named(&it.0[0])).unwrap_or(usize::MAX)
        });
        Ok(found)
    }
}

#[derive(Default)]
struct Contents {
    columns: Members,
    files: Vec<(Add, Option<Arc<Layout>>)>,
    /// The columns that a header leaves blank, and those that every file with rows has.
    unnamed: Vec<String>,
    in_all: Vec<String>,
    has_bad_rows: bool,
}

impl Source {
    pub fn has_data(&self) -> bool {
        self.columns.iter().any(|it| it.is_shown && !matches!(it.origin, Origin::Folder | Origin::Rescued))
    }

    /// Whether the files are known to have no rows.
    pub fn is_empty(&self) -> bool {
        self.files.iter().all(|file| file.add.rows() == Some(0))
    }

    /// With the columns that are shown, as they were found.
    pub fn into_table(self) -> Result<FileTable> {
        let shown = self.columns.iter().filter(|it| it.is_shown);
        let columns = shown.map(|it| Ok((it.clone(), it.kind()?))).collect::<Result<_>>()?;
        self.into_table_of(columns)
    }

    pub fn into_table_of(self, columns: Vec<(Found, Type)>) -> Result<FileTable> {
        if !self.has_data() {
            return plan_err!("the files at {} have no columns", self.folder);
        }
        let layout = Arc::new(Layout {
            partitions: columns.iter().positions(|it| it.0.origin == Origin::Folder).collect(),
            columns: columns.into_iter().map(|(found, kind)| Column::of(&found.name, kind)).collect(),
            ..Layout::default()
        });
        let mut adds = Vec::new();
        for File { mut add, folders, described } in self.files {
            for column in layout.partitions.iter().map(|&at| &layout.columns[at]) {
                let value = folders.iter().rfind(|it| column.is_named(&it.name));
                add.partition_values.insert(column.name.clone(), value.and_then(|it| it.text.clone()));
            }
            partition_values(&layout, &add, &self.zone)
                .map_err(|error| plan_datafusion_err!("{}", weir_error::Error::from(error)))?;
            // Bounds hold only for values that are read as they are stored.
            let is_as_stored =
                |own: &Column| layout.columns.iter().all(|it| it.name != own.name || it.kind == own.kind);
            if described.is_some_and(|own| !own.columns.iter().all(is_as_stored)) {
                add.stats = add.rows().map(|rows| format!("{{\"numRecords\":{rows}}}"));
            }
            adds.push(add);
        }
        let snapshot = Arc::new(Snapshot::unlogged(&self.folder, &layout, &self.zone, &adds)?);
        Ok(FileTable { snapshot, reading: self.text.map_or(Reading::Parquet, Reading::Text) })
    }
}
