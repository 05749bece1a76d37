//! The paths that statements may touch.

use datafusion_common::Result;
use url::Url;
use weir_delta::{Add, Location};
use weir_error::ErrorClass;

/// The permitted folders, unless every path is permitted. A lease permits its own folder, and only through itself.
#[derive(Debug)]
pub struct Access(Option<Vec<Location>>);

impl Access {
    pub fn new(warehouses: &[Location], allowed: Option<Vec<String>>) -> Result<Self> {
        let roots = allowed.map(|paths| {
            paths.iter().map(|path| Location::parse(path)).chain(warehouses.iter().cloned().map(Ok)).collect()
        });
        Ok(Self(roots.transpose()?))
    }

    pub fn only(folder: Location) -> Self {
        Self(Some(vec![folder]))
    }

    pub fn check(&self, url: &Url) -> Result<()> {
        match &self.0 {
            Some(roots) if !roots.iter().any(|root| root.contains(url)) => Err(ErrorClass::PermissionDenied
                .error(format!(
                    "{url} is outside the warehouse; start the server with --allow-path to permit it"
                ))),
            _ => Ok(()),
        }
    }

    /// A path or a URL that a statement gave, if it may go there.
    pub fn location(&self, path: &str) -> Result<Location> {
        let location = Location::parse(path)?;
        self.check_table(&location)?;
        Ok(location)
    }

    /// Checks the log too, which may be a symbolic link that leads elsewhere.
    pub fn check_table(&self, table: &Location) -> Result<()> {
        if table.is_leased() {
            return Ok(());
        }
        self.check(table.url()).and_then(|()| self.check(table.child("_delta_log")?.url()))
    }

    /// [`Self::check_file`] for many files of one table, which follows the links to its folder only once.
    pub fn file_checker<'a>(&'a self, table: &'a Location) -> impl Fn(&Add) -> Result<()> + 'a {
        let folder = table.local_path().filter(|_| self.0.is_some() && self.check(table.url()).is_ok());
        move |add| {
            let is_plain_name = |name: &str| {
                name.starts_with(|it: char| it.is_ascii_alphanumeric())
                    && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it))
            };
            let lies_in_folder = add.deletion_vector.is_none()
                && is_plain_name(&add.path)
                && folder.as_ref().is_some_and(|folder| !folder.join(&add.path).is_symlink());
            if lies_in_folder { Ok(()) } else { self.check_file(table, add) }
        }
    }

    /// A log may name any path, so without this a table could read files outside the permitted folders.
    pub fn check_file(&self, table: &Location, add: &Add) -> Result<()> {
        if self.0.is_none() {
            return Ok(());
        }
        add.urls(table)?.iter().filter(|url| !table.covers(url)).try_for_each(|url| self.check(url))
    }
}
