//! The shallow clones of this warehouse's tables, so that their sources keep the files that they read.
//!
//! A record is only a place to look. The log of the clone says what it needs, so a stale record does no harm.

use std::collections::{BTreeSet, HashSet};

use datafusion_common::Result;
use url::Url;
use weir_delta::Location;

use super::{Shelf, Warehouse};
use crate::entry::{Content, Record};

/// Among the sources of a clone of a clone that was made elsewhere.
const ANY_TABLE: &str = "*";

/// A shallow clone, and the files in another table's folder that its newest version reads.
pub struct Borrower {
    pub location: Location,
    pub files: HashSet<Url>,
}

struct Known {
    id: String,
    location: String,
    sources: BTreeSet<String>,
}

impl Warehouse {
    /// To be called before `clone` gets the files of `source`, which `borrows` if it is a clone itself.
    pub(crate) async fn note_clone(&self, clone: &Location, source: &Location, borrows: bool) -> Result<()> {
        let known = self.clones().await?;
        let mut sources = sources_of(&known, source)?;
        if borrows && sources.is_empty() {
            sources.insert(ANY_TABLE.into());
        }
        sources.insert(source.resolved()?.to_string());
        self.add_sources(&known, clone, sources).await
    }

    /// To be called before the table at `from` moves.
    pub(crate) async fn note_move(&self, from: &Location, to: &Location) -> Result<()> {
        let known = self.clones().await?;
        self.add_sources(&known, to, sources_of(&known, from)?).await
    }

    /// To be called once there is no table at `location`.
    pub(crate) async fn forget_clone(&self, location: &Location) -> Result<()> {
        let location = location.resolved()?.to_string();
        for Record { name, content } in self.records(Shelf::Clones).await? {
            if matches!(content, Content::Clone { location: own, .. } if own == location) {
                self.delete_record(Shelf::Clones, &name).await?;
            }
        }
        Ok(())
    }

    /// The clones that read files of the table at `source`.
    pub(crate) async fn borrowers(&self, source: &Location) -> Result<Vec<Borrower>> {
        let (own, mut borrowers) = (source.resolved()?.to_string(), Vec::new());
        let may_borrow = |it: &Known| it.sources.contains(&own) || it.sources.contains(ANY_TABLE);
        let clones = self.clones().await?.into_iter().filter(|it| may_borrow(it) && it.location != own);
        for location in clones.map(|it| it.location).collect::<BTreeSet<_>>() {
            let unreadable = format!("cannot tell which files the shallow clone at {location} needs");
            let location = Location::parse(&location)?;
            let Some(clone) = self.lake.latest(&location).await.map_err(|error| error.context(unreadable))?
            else {
                continue;
            };
            let mut files = HashSet::new();
            for file in 0..clone.files.len() {
                let urls = clone.files.add_without_stats(file)?.urls(&location)?;
                files.extend(urls.into_iter().filter(|url| source.contains(url) && !location.contains(url)));
            }
            if !files.is_empty() {
                borrowers.push(Borrower { location, files });
            }
        }
        Ok(borrowers)
    }

    async fn add_sources(
        &self,
        known: &[Known],
        clone: &Location,
        mut sources: BTreeSet<String>,
    ) -> Result<()> {
        let before = sources_of(known, clone)?;
        if sources.is_subset(&before) {
            return Ok(());
        }
        sources.extend(before);
        let location = clone.resolved()?.to_string();
        let name = known.iter().find(|it| it.location == location).map(|it| it.id.clone());
        let name = name.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        self.put(Shelf::Clones, Record { name, content: Content::Clone { location, sources } }, true)
            .await
            .map(drop)
    }

    /// A record that cannot be read is an error, since its clone might lose files.
    async fn clones(&self) -> Result<Vec<Known>> {
        let mut known = Vec::new();
        for record in self.read_all(Shelf::Clones).await? {
            if let Some(Record { name, content: Content::Clone { location, sources } }) = record? {
                known.push(Known { id: name, location, sources });
            }
        }
        Ok(known)
    }
}

fn sources_of(known: &[Known], clone: &Location) -> Result<BTreeSet<String>> {
    let location = clone.resolved()?.to_string();
    Ok(known.iter().filter(|it| it.location == location).flat_map(|it| it.sources.clone()).collect())
}
