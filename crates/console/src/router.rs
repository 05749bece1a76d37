//! The routes, and the checks that every request must pass.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header, uri::Authority};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use weir_coordinator::Coordinator;

use crate::visitor::{Visitor, is_id, new_id};
use crate::{editor, outline, statements, tables, workers};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; base-uri 'none'; \
    form-action 'self'; frame-ancestors 'none'";
const SCRIPT: [(HeaderName, &str); 1] = [(header::CONTENT_TYPE, "text/javascript")];
const COOKIE: &str = "weir-browser=";

struct Console {
    coordinator: Arc<Coordinator>,
    is_local: bool,
}

/// `is_local` says whether the port can be reached from this machine only.
pub fn console(coordinator: Arc<Coordinator>, is_local: bool) -> Router {
    let console = Arc::new(Console { coordinator, is_local });
    Router::new()
        .route("/", get(editor::open).post(editor::start))
        .route("/runs/{id}", get(editor::show))
        .route("/runs/{id}/cancel", post(editor::cancel))
        .route("/runs/{id}/{statement}/rows.csv", get(editor::download))
        .route("/session/reset", post(editor::reset))
        .route("/outline", get(outline::tables))
        .route("/outline/{schema}/{name}", get(outline::columns))
        .route("/statements", get(statements::list))
        .route("/statements/{id}", get(statements::show))
        .route("/statements/{id}/cancel", post(statements::cancel))
        .route("/tables", get(tables::list))
        .route("/tables/{schema}/{name}", get(tables::show))
        .route("/workers", get(workers::list))
        .route("/style.css", get(([(header::CONTENT_TYPE, "text/css")], include_str!("style.css"))))
        .route("/console.js", get((SCRIPT, include_str!("console.js"))))
        .route("/editor.js", get((SCRIPT, include_str!("editor.js"))))
        .route("/live.js", get((SCRIPT, include_str!("live.js"))))
        .route("/outline.js", get((SCRIPT, include_str!("outline.js"))))
        .route_layer(middleware::from_fn_with_state(console, admit))
        .with_state(editor::Editors::default())
}

async fn admit(
    State(console): State<Arc<Console>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    // A page of any site can make a browser send requests here, under that site's name or with
    // stored credentials.
    let is_misnamed = console.is_local && !console.coordinator.has_users() && !names_loopback(headers);
    if is_misnamed || (request.method() == Method::POST && is_from_another_site(headers)) {
        return (StatusCode::FORBIDDEN, "the request comes from another site, or names another host")
            .into_response();
    }
    let Some(user) = console.coordinator.authenticate(text_of(headers, "authorization"), peer).await else {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"Weir\"")])
            .into_response();
    };
    let cookies = text_of(headers, "cookie").into_iter().flat_map(|it| it.split(';'));
    let known =
        cookies.filter_map(|it| it.trim().strip_prefix(COOKIE)).find(|id| is_id(id)).map(String::from);
    let browser = known.clone().unwrap_or_else(new_id);
    let cookie =
        format!("{COOKIE}{browser}; Path=/; HttpOnly; SameSite=Lax").parse().ok().filter(|_| known.is_none());
    request.extensions_mut().insert(Visitor { coordinator: console.coordinator.clone(), user, browser });
    let mut response = next.run(request).await;
    response.headers_mut().extend(cookie.map(|cookie| (header::SET_COOKIE, cookie)));
    let fixed = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response.headers_mut().extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn text_of<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn names_loopback(headers: &HeaderMap) -> bool {
    let Some(authority) = text_of(headers, "host").and_then(|it| it.parse::<Authority>().ok()) else {
        return false;
    };
    let host = authority.host().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn is_from_another_site(headers: &HeaderMap) -> bool {
    match (text_of(headers, "sec-fetch-site"), text_of(headers, "origin")) {
        (Some(site), _) => site != "same-origin",
        (None, Some(origin)) => origin.split_once("://").map(|it| it.1) != text_of(headers, "host"),
        (None, None) => false,
    }
}
