//! Files whose columns are known, and the table that scans those that are wanted.

use std::sync::Arc;

use datafusion_common::{Result, plan_datafusion_err, plan_err};
use itertools::Itertools;
use weir_delta::{Add, Column, Layout, Location, Snapshot, Type, partition_values};

use crate::folders::FolderValue;
use crate::format::{Reading, TextFormat};
use crate::shape::{Growth, Shape};

/// Ends the name of the folders' twin of a column.
const FALLBACK: &str = " of the folder";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Inference {
    Types,
    /// Structs and arrays, of text.
    Nesting,
    Nothing,
}

/// Files whose columns are known.
pub struct Source {
    /// The columns that a query gets by default, and those that it gets by asking.
    pub columns: Vec<Found>,
    pub(crate) folder: Location,
    pub(crate) files: Vec<File>,
    pub(crate) text: Option<TextFormat>,
    pub(crate) zone: String,
}

pub(crate) struct File {
    pub(crate) add: Add,
    pub(crate) folders: Vec<FolderValue>,
    /// The columns that its statistics are of, if it has bounds.
    pub(crate) described: Option<Arc<Layout>>,
}

#[derive(Clone)]
pub struct Found {
    pub name: String,
    pub origin: Origin,
    /// Whether it is a column even if nobody asks for it.
    pub is_shown: bool,
    pub(crate) shape: Shape,
    /// Whether folders give it too, to the rows that have no value for it.
    pub(crate) falls_back: bool,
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
    /// The columns that folders give too. Theirs follow all the others, in this order.
    pub fallbacks: Vec<usize>,
}

impl Found {
    pub(crate) fn new(name: &str, origin: Origin, shape: Shape, inference: Inference) -> Self {
        Self { name: name.into(), origin, is_shown: true, shape, falls_back: false, inference }
    }

    pub(crate) fn shown(self, is_shown: bool) -> Self {
        Self { is_shown, ..self }
    }

    /// Has what lies at `path` within it read as `kind`.
    pub(crate) fn declare(&mut self, path: &[String], kind: &Type) {
        self.shape.declare(path, kind);
    }

    /// Likewise for a field that the files have, on its way into a column of the type `own`.
    pub fn fit_field(&mut self, path: &[String], own: &Type, growth: Growth) -> Result<Option<Type>> {
        let Some(field) = self.shape.field(path) else { return Ok(None) };
        let kind =
            field.kind_for(&[std::slice::from_ref(&self.name), path].concat().join("."), own, growth)?;
        self.declare(path, &kind);
        Ok(Some(kind))
    }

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

    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.name.to_lowercase() == name.to_lowercase()
    }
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

    pub fn into_table_of(self, mut columns: Vec<(Found, Type)>) -> Result<FileTable> {
        if !self.has_data() {
            return plan_err!("the files at {} have no columns", self.folder);
        }
        let fallbacks = columns.iter().positions(|it| it.0.falls_back).collect_vec();
        for &at in &fallbacks {
            let (found, kind) = columns[at].clone();
            columns.push((Found { name: found.name + FALLBACK, origin: Origin::Folder, ..found }, kind));
        }
        let layout = Arc::new(Layout {
            partitions: columns.iter().positions(|it| it.0.origin == Origin::Folder).collect(),
            columns: columns.into_iter().map(|(found, kind)| Column::of(&found.name, kind)).collect(),
            ..Layout::default()
        });
        let mut adds = Vec::new();
        for File { mut add, folders, described } in self.files {
            for column in layout.partitions.iter().map(|&at| &layout.columns[at]) {
                let value = folders
                    .iter()
                    .rfind(|it| column.is_named(&it.name) || column.is_named(&(it.name.clone() + FALLBACK)));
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
        Ok(FileTable { snapshot, reading: self.text.map_or(Reading::Parquet, Reading::Text), fallbacks })
    }
}
