//! The tables and columns beside the editor. These are parts of a page, which its script fetches.

use axum::Extension;
use axum::extract::{Path, Query};
use axum::response::Html;
use itertools::Itertools;
use maud::html;
use weir_catalog::DEFAULT_SCHEMA;
use weir_spark_sql::quoted;

use crate::page::path_of;
use crate::tables::{Choice, by_catalog};
use crate::visitor::Visitor;

pub(crate) async fn tables(Extension(visitor): Extension<Visitor>) -> Html<String> {
    let catalogs = by_catalog(&visitor.session()).await;
    let part = html! { @for (catalog, tables) in &catalogs {
        @if catalogs.len() > 1 { p.note { "Catalog " code { (catalog) } } }
        @match tables {
            Err(error) => p.error { (error) },
            Ok(tables) if tables.is_empty() => p.note { "There are no tables yet." },
            Ok(tables) => @for (schema, names) in &tables.iter().chunk_by(|it| &it.0) {
                details data-key=(path_of("schemas", catalog, schema, "")) open[schema == DEFAULT_SCHEMA || tables.len() <= 100] {
                    summary.schema { (schema) }
                    @for (_, name, is_view) in names {
                        details data-key=(path_of("outline", catalog, schema, name)) data-lazy {
                            summary { (name) @if *is_view { span.note { " view" } } }
                            div {}
                        }
                    }
                }
            },
        }
    } };
    Html(part.into_string())
}

pub(crate) async fn columns(
    Extension(visitor): Extension<Visitor>,
    Path((schema, name)): Path<(String, String)>,
    Query(choice): Query<Choice>,
) -> Html<String> {
    let table = choice.table(&visitor.session(), &schema, &name);
    let part = match visitor.session().columns(&table).await {
        Err(error) => html! { p.error { (error) } },
        Ok(columns) => html! { ul {
            li { button.link type="button" data-insert=(table.to_sql()) { "Insert its name" } a href=(path_of("tables", choice.catalog(), &schema, &name)) { "Its page" } }
            @for column in &columns { li title=[column.metadata_str("comment")] {
                button.link.column type="button" data-insert=(quoted(&column.name)) { (column.name) }
                span.note { (column.kind) }
            } }
        } },
    };
    Html(part.into_string())
}
