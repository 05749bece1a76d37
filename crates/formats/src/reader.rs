//! A format with its options, which finds files and learns what columns they have.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::{Result, plan_err};
use itertools::Itertools;
use weir_catalog::Access;
use weir_delta::{Add, Layout, Location, Type};

use crate::folders::{FolderValue, folder_values};
use crate::format::{CsvOptions, Mode, Syntax, TextFormat, ValueOptions};
use crate::listing::{Listing, Selection, list, url_of};
use crate::names::Names;
use crate::options::Options;
use crate::pieces::{Surveyor, planned, survey};
use crate::shape::{Members, Shape};
use crate::source::{File, Found, Inference, Origin, Source};
use crate::text::Cuts;
use crate::values::Values;

/// What pandas calls an index without a name in Parquet.
const PANDAS_INDEX: &str = "__index_level_0__";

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
        self.declared.schema.is_none() && self.is_headless()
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
        let special = self
            .text
            .iter()
            .flat_map(|it| it.rescued.iter().chain(&it.corrupt))
            .map(|it| it.to_lowercase())
            .collect_vec();
        let declared = self.declared.schema.iter().flatten().map(|it| it.0.join(".").to_lowercase());
        let mut declared = declared.filter(|name| !special.contains(name)).collect_vec();
        let has_schema = self.declared.schema.is_some();

        // Whether the files have a column of the schema that their folders give too, only they can tell.
        let is_in_folders = |name: &String| from_folders.iter().any(|it| it.is_named(name));
        let mut stored = Vec::new();
        if declared.iter().any(is_in_folders) {
            let columns = self.contents(&listing, false, surveyor).await?.columns;
            let is_whole = self.is_headless() && columns.len() == declared.len();
            stored = if is_whole {
                declared.clone()
            } else {
                columns.iter().map(|it| it.0.to_lowercase()).collect()
            };
            declared.retain(|name| !is_in_folders(name) || stored.contains(name));
        }
        self.text.iter_mut().for_each(|text| text.declared_width = has_schema.then_some(declared.len()));

        let Contents { columns, files, unnamed, has_bad_rows } =
            self.contents(&listing, has_schema, surveyor).await?;
        let found = |name: &String, origin, shape| Found::new(name, origin, shape, self.inference);
        let mut all = stored
            .iter()
            .filter(|it| declared.contains(it))
            .map(|it| found(it, Origin::Data, Shape::Null))
            .collect_vec();
        for (name, shape) in
            columns.iter().filter(|it| !has_schema && !special.contains(&it.0.to_lowercase()))
        {
            all.push(match shape {
                Shape::Null if unnamed.contains(name) => continue,
                Shape::Number(it) if unnamed.contains(name) && it.fit(&DataType::Int64) => {
                    found(name, Origin::RowNumbers, shape.clone())
                }
                Shape::Stored(kind) if name == PANDAS_INDEX && kind.is("long") => {
                    found(name, Origin::RowNumbers, shape.clone())
                }
                Shape::Number(it) if it.are_words && self.csv().is_some() => {
                    found(name, Origin::Data, Shape::Text)
                }
                _ => found(name, Origin::Data, shape.clone()),
            });
        }
        for column in &mut all {
            let folder = from_folders.extract_if(.., |it| it.is_named(&column.name)).next();
            column.falls_back = folder.is_some_and(|it| it.is_shown);
        }
        all.extend(from_folders);
        if let Some(text) = &self.text {
            let has_corrupt =
                has_bad_rows && matches!(text.syntax, Syntax::Json) && text.rescued.is_none() && !has_schema;
            let corrupt =
                text.corrupt.iter().map(|it| found(it, Origin::Corrupt, Shape::Text).shown(has_corrupt));
            all.extend(corrupt.chain(text.rescued.iter().map(|it| found(it, Origin::Rescued, Shape::Text))));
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

    fn csv(&self) -> Option<&CsvOptions> {
        self.text.as_ref()?.csv()
    }

    fn is_headless(&self) -> bool {
        self.csv().is_some_and(|it| !it.has_header)
    }

    fn folder_columns(&self, folders: &[Vec<FolderValue>]) -> Result<Vec<Found>> {
        let values = Values::new(&ValueOptions { zone: self.zone.clone(), ..ValueOptions::default() })?;
        let mut columns: Vec<Found> = Vec::new();
        for FolderValue { name, text, is_inner } in folders.iter().flatten() {
            let is_listed = self.folder_columns.as_ref().map(|it| it.contains(&name.to_lowercase()));
            let is_shown = is_listed.unwrap_or(*is_inner && self.selection.is_recursive != Some(true));
            let at = columns.iter().position(|it| it.is_named(name)).unwrap_or_else(|| {
                columns.push(Found::new(name, Origin::Folder, Shape::Null, Inference::Types).shown(false));
                columns.len() - 1
            });
            columns[at].is_shown |= is_shown;
            text.iter().for_each(|text| values.see(&mut columns[at].shape, text));
        }
        Ok(columns)
    }

    async fn contents(
        &self,
        listing: &Listing,
        has_schema: bool,
        surveyor: &dyn Surveyor,
    ) -> Result<Contents> {
        let mut contents = Contents::default();
        let Some(text) = &self.text else {
            let (columns, files) = crate::parquet::describe(listing).await?;
            let files = files.into_iter().map(|(add, layout)| (add, Some(layout))).collect();
            return Ok(Contents { columns, files, ..contents });
        };
        let is_plain = matches!(text.syntax, Syntax::Lines | Syntax::WholeText);
        let knows_columns = is_plain || has_schema;
        let surveys = survey(&listing.folder, &listing.files, text, knows_columns, surveyor).await?;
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
            }
            contents.files.push((add, None));
        }
        match text.syntax {
            Syntax::Json => contents.columns = contents.columns.sorted(),
            _ if is_plain => *contents.columns.entry("value") = Shape::Text,
            _ => {}
        }
        if let Some(schema) =
            self.declared.schema.as_ref().filter(|_| has_schema && text.csv().is_some_and(|it| it.has_header))
        {
            let (mut names, width): (Names, _) =
                (schema.iter().map(|it| it.0.join(".")).collect(), text.declared_width);
            for (file, found) in listing.files.iter().zip(surveys.iter().flatten().map(|it| &it.found)) {
                let own = found.columns.len();
                if own > 0 && Some(own) != width && found.columns.iter().all(|it| names.find(it.0).is_none())
                {
                    let url = url_of(&listing.folder, file);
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
                found.insert(at, Found::new(name, Origin::Data, Shape::Null, self.inference));
                at
            });
            found[at].declare(within, kind);
            found[at].is_shown = true;
        }
        for (path, _) in listed {
            found.iter_mut().filter(|it| it.is_named(&path[0])).for_each(|it| it.name.clone_from(&path[0]));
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
    /// The columns that a header leaves blank.
    unnamed: Vec<String>,
    has_bad_rows: bool,
}
