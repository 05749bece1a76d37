//! The commits of a catalog-managed table, by version 1.0 of Unity's specification for such tables, or by its preview.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion_common::{Result, exec_err};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use weir_delta::{Committer, LogTail, Proposal};

use super::api::{Api, Call};

const PREVIEW: [&str; 3] = ["delta", "preview", "commits"];

pub(super) struct ManagedTable {
    pub(super) api: Arc<Api>,
    /// The catalog, the schema and the table, as the server spells them.
    pub(super) names: [String; 3],
    pub(super) id: String,
    pub(super) url: String,
    pub(super) has_version_one: OnceLock<bool>,
}

#[derive(Deserialize)]
struct Commits {
    commits: Option<Vec<Commit>>,
    #[serde(alias = "latest-table-version")]
    latest_table_version: i64,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
struct Commit {
    version: u64,
    #[serde(alias = "file-name")]
    file_name: String,
}

impl ManagedTable {
    async fn has_version_one(&self) -> Result<bool> {
        if let Some(known) = self.has_version_one.get() {
            return Ok(*known);
        }
        let call = self.api.call(Method::GET, &["delta", "v1", "config"]);
        let has_it =
            match call.query(&[("catalog", &self.names[0]), ("protocol-versions", "1.0")]).send().await {
                Ok(_) => true,
                Err(failure) => match failure.status.map(|it| it.as_u16()) {
                    Some(400 | 404 | 501) => false,
                    // The open-source server answers an unknown path so, but it may also be a fault that passes.
                    Some(500) => return Ok(false),
                    _ => return Err(failure.into()),
                },
            };
        Ok(*self.has_version_one.get_or_init(|| has_it))
    }

    fn at_table(&self, method: Method) -> Call<'_> {
        let [catalog, schema, table] = &self.names;
        self.api.call(method, &["delta", "v1", "catalogs", catalog, "schemas", schema, "tables", table])
    }

    /// Either version takes a repetition as done, or as a conflict.
    async fn update(&self, updates: Vec<Value>, (field, value): (&str, Value)) -> Result<Call<'_>> {
        let call = if self.has_version_one().await? {
            let requirements = json!([{"type": "assert-table-uuid", "uuid": self.id}]);
            self.at_table(Method::POST).body(json!({"requirements": requirements, "updates": updates}))
        } else {
            self.api
                .call(Method::POST, &PREVIEW)
                .body(json!({"table_id": self.id, "table_uri": self.url, field: value}))
        };
        Ok(call.repeatable())
    }

    async fn commits_from(&self, version: u64) -> Result<Commits> {
        if !self.has_version_one().await? {
            let body = json!({"table_id": self.id, "table_uri": self.url, "start_version": version});
            return Ok(self.api.call(Method::GET, &PREVIEW).body(body).json().await?);
        }
        let commits: Commits = self.at_table(Method::GET).json().await?;
        if commits.metadata["table-uuid"] != *self.id {
            return exec_err!(
                "the table {} was dropped and made again while this statement ran",
                self.names[2]
            );
        }
        Ok(commits)
    }
}

#[async_trait]
impl Committer for ManagedTable {
    async fn tail(&self) -> Result<LogTail> {
        let (mut tail, mut next) = (LogTail::default(), 0);
        loop {
            let page = self.commits_from(next).await?;
            // Before its first commit through the catalog, a table may be at -1.
            tail.latest = page.latest_table_version.try_into().unwrap_or(0);
            tail.staged.extend(page.commits.into_iter().flatten().map(|it| (it.version, it.file_name)));
            // Only the preview has pages.
            match tail.staged.keys().next_back() {
                Some(&last) if last < tail.latest && last >= next => next = last + 1,
                _ => return Ok(tail),
            }
        }
    }

    async fn propose(&self, proposal: &Proposal) -> Result<bool> {
        let commit = |dash: &str| {
            let fields = [
                ("version", json!(proposal.version)),
                ("timestamp", json!(proposal.timestamp)),
                ("file_name", json!(proposal.file_name)),
                ("file_size", json!(proposal.file_bytes)),
                ("file_modification_timestamp", json!(proposal.file_modified)),
            ];
            Value::from_iter(fields.map(|(name, value)| (name.replace('_', dash), value)))
        };
        let mut updates = vec![json!({"action": "add-commit", "commit": commit("-")})];
        let parsed =
            |(name, text): (&String, &String)| Some((name.clone(), serde_json::from_str(text).ok()?));
        let domains: Map<String, Value> = proposal.domains.iter().filter_map(parsed).collect();
        updates.extend(
            (!domains.is_empty()).then(|| json!({"action": "set-domain-metadata", "updates": domains})),
        );
        match self.update(updates, ("commit_info", commit("_"))).await?.send().await {
            Err(failure) if failure.status == Some(StatusCode::CONFLICT) => Ok(false),
            // A gateway's page has the same status. The preview's reply says nothing, so only the log can tell.
            other => Ok(serde_json::from_slice::<Commits>(&other?).is_ok_and(|table| {
                table.metadata["table-uuid"] == *self.id
                    && table.commits.iter().flatten().any(|it| it.file_name == proposal.file_name)
            })),
        }
    }

    async fn published(&self, version: u64) -> Result<()> {
        let update = json!({"action": "set-latest-backfilled-version", "latest-published-version": version});
        Ok(self
            .update(vec![update], ("latest_backfilled_version", json!(version)))
            .await?
            .send()
            .await
            .map(drop)?)
    }
}
