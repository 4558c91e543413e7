//! The files of the page, which are built into the binary. None holds data, so none needs the key.

use orrery_net::Context;
use orrery_net::http::{Bytes, HeaderValue, Response, StatusCode, header};

use crate::{Error, Result};

/// Only these files may run, and no other page may frame them.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! files {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../web/", $name))),)*] };
}

const FILES: &[(&str, &str)] = files![
    "app.js",
    "base.css",
    "icon.svg",
    "index.html",
    "lib/api.js",
    "lib/catalog.js",
    "lib/dom.js",
    "lib/format.js",
    "lib/json.js",
    "lib/nosql.js",
    "pages.css",
    "pages/access.js",
    "pages/advisor.js",
    "pages/calculator.js",
    "pages/consistency.js",
    "pages/container-settings.js",
    "pages/container.js",
    "pages/create.js",
    "pages/items.js",
    "pages/metrics.js",
    "pages/overview.js",
    "pages/query.js",
    "pages/regions.js",
    "pages/scripts.js",
    "pages/sign-in.js",
    "sidebar.js",
    "widgets.css",
    "widgets/chart.js",
    "widgets/controls.js",
    "widgets/dialog.js",
    "widgets/editor.js",
    "widgets/graph.js",
    "widgets/icons.js",
    "widgets/map.js",
    "widgets/results.js",
];

pub fn file(name: &str) -> Result<Response> {
    let (_, text) = FILES.iter().find(|(known, _)| *known == name).ok_or_else(Error::no_such_route)?;
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(response(content_type, Bytes::from_static(text.as_bytes())))
}

/// The certificate that clients trust, where Microsoft's emulator has it. A user's file may hold the private key too.
pub fn certificate(context: &Context) -> Result<Response> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let file = std::fs::read_to_string(&context.certificate).map_err(|error| {
        Error::new(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot read the certificate: {}", error.kind()))
    })?;
    let blocks =
        file.split(BEGIN).skip(1).filter_map(|rest| Some(format!("{BEGIN}{}{END}\n", rest.split_once(END)?.0)));
    Ok(response("application/x-pem-file", blocks.collect::<String>().into()))
}

pub fn redirect(location: &'static str) -> Response {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::TEMPORARY_REDIRECT;
    response.headers_mut().insert(header::LOCATION, HeaderValue::from_static(location));
    response
}

fn response(content_type: &'static str, body: Bytes) -> Response {
    let mut response = Response::new(body);
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-cache"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
