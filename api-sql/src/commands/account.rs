//! What a client learns first: the account, and in Direct mode the address of each range.

use percent_encoding::percent_decode_str;
use serde_json::{Value as Json, json};

use super::{Call, locations};
use crate::SqlAdapter;
use crate::error::{Error, Result};
use crate::resources::lookup::find_container;
use crate::wire::direct::{CATALOG_RANGE, catalog_address, replica_address};
use crate::wire::{Kind, Link, Reply, Request, Rid};

pub fn read(call: &Call<'_>) -> Result<Reply> {
    let name = call.adapter.context.account.name();
    // The .NET SDK plans queries by these.
    let query_engine = json!({
        "maxSqlQueryInputLength": 524_288,
        "maxJoinsPerSqlQuery": 10,
        "maxLogicalAndPerSqlQuery": 2_000,
        "maxLogicalOrPerSqlQuery": 2_000,
        "maxUdfRefPerSqlQuery": 10,
        "maxInExpressionItemsCount": i32::MAX,
        "queryMaxInMemorySortDocumentCount": 500,
        "maxQueryRequestTimeoutFraction": 0.9,
        "sqlAllowNonFiniteNumbers": false,
        "sqlAllowAggregateFunctions": true,
        "sqlAllowSubQuery": true,
        "sqlAllowScalarSubQuery": true,
        "allowNewKeywords": true,
        "sqlAllowLike": true,
        "sqlAllowGroupByClause": true,
        "maxSpatialQueryCells": 12,
        "spatialMaxGeometryPointCount": 256,
        "sqlDisableOptimizationFlags": 0,
        "sqlAllowTop": true,
        "enableSpatialIndexing": true,
    });
    let mut account = json!({
        "_self": "",
        // By the id `localhost` the JavaScript SDK ignores the locations, and asks for them again before every request.
        "id": if name == "localhost" { "orrery" } else { name },
        "_rid": name,
        "media": "//media/",
        "addresses": "//addresses/",
        "_dbs": "//dbs/",
        "userReplicationPolicy": {"asyncReplication": false, "minReplicaSetSize": 1, "maxReplicasetSize": 1},
        "systemReplicationPolicy": {"minReplicaSetSize": 1, "maxReplicasetSize": 1},
        "readPolicy": {"primaryReadCoefficient": 1, "secondaryReadCoefficient": 1},
        "queryEngineConfiguration": query_engine.to_string(),
    });
    locations::describe(call, &host(call), &mut account)?;
    Ok(Reply::ok(account.to_string()))
}

/// The host and port by which this client reached the server, which may be a mapped one.
fn host(request: &Request<'_>) -> String {
    let given = request.options.host().text.filter(|host| host.parse::<hyper::http::uri::Authority>().is_ok());
    given.map_or_else(|| request.peer.address().to_string(), str::to_owned)
}

impl SqlAdapter {
    /// Answers `GET /addresses?$resolveFor=<link>&$partitionKeyRangeIds=<ids>`, which is signed for that link.
    pub(crate) async fn addresses(&self, request: Request<'_>, query: &str) -> Result<Reply> {
        let parameter = |name: &str| {
            let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
            let mut decoded =
                pairs.map(|(name, value)| [name, value].map(|text| percent_decode_str(text).decode_utf8_lossy()));
            decoded.find(|[found, _]| found == name).map(|[_, value]| value)
        };
        let target = parameter("$resolveFor").ok_or_else(|| Error::bad_request("The request has no $resolveFor."))?;
        let mut link = Link::parse(&target)?;
        let is_for_catalog = link.steps.is_empty();
        if !is_for_catalog {
            link.feed = Some(Kind::Addresses);
        }
        let request = Request { link, ..request };
        self.authorize(&request).await?;
        let mut host = host(&request);
        if host.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_err()) {
            host += if request.peer.is_tls() { ":443" } else { ":80" };
        }
        if is_for_catalog {
            return Ok(address_feed(vec![address(catalog_address(&host), CATALOG_RANGE)]));
        }
        let catalog = self.context.store.catalog();
        let container = find_container(&catalog, &request.link)?;
        let wanted = parameter("$partitionKeyRangeIds");
        let collection = self.collection(container)?;
        let ids = collection.ranges.iter().map(|range| range.id.to_string());
        let ids = ids.filter(|id| wanted.as_ref().is_none_or(|wanted| wanted.split(',').any(|wanted| wanted == id)));
        Ok(address_feed(ids.map(|id| address(replica_address(&host, Rid::container(container), &id), &id)).collect()))
    }
}

/// The misspelling is the protocol's.
fn address(uri: String, range: &str) -> Json {
    json!({"isPrimary": true, "protocol": "rntbd", "physcialUri": uri, "logicalUri": uri, "partitionKeyRangeId": range})
}

fn address_feed(addresses: Vec<Json>) -> Reply {
    Reply::ok(json!({"_count": addresses.len(), Kind::Addresses.feed_name(): addresses}).to_string())
}
