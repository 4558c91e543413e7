//! A client of the NoSQL REST API, for one container that is partitioned by `/id`.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use serde_json::json;

use crate::frame::{
    Bench, Server,
    http::{self, Response},
    item::{Item, Size, append},
};
use crate::matrix::{Api, Operation, Setup, TOP};

const DATABASE: &str = "dbs/bench";
const CONTAINER: &str = "dbs/bench/colls/items";
const DOCUMENTS: &str = "/dbs/bench/colls/items/docs";
const JSON: (&str, &str) = ("Content-Type", "application/json");
const PARTITION_KEY: &str = "x-ms-documentdb-partitionkey";

pub struct Client {
    size: Size,
    http: http::Client,
    signed_date: String,
}

impl Client {
    pub async fn connect(server: &Server) -> Result<Client> {
        let http = http::Client::connect(server).await?;
        Ok(Client { size: Size::MEDIUM, signed_date: http.date.to_ascii_lowercase(), http })
    }

    pub async fn create_container(&mut self) -> Result<()> {
        self.create_container_with("").await
    }

    /// `fields` go before the definition's own, each with its comma.
    pub async fn create_container_with(&mut self, fields: &str) -> Result<()> {
        self.post("/dbs", ("dbs", ""), &[JSON], br#"{"id":"bench"}"#).await?;
        let container = ["{", fields, r#""id":"items","partitionKey":{"paths":["/id"],"kind":"Hash","version":2}}"#];
        self.post("/dbs/bench/colls", ("colls", DATABASE), &[JSON], container.concat().as_bytes()).await.map(drop)
    }

    pub async fn read(&mut self, item: Item) -> Result<()> {
        ensure!(self.holds(item).await?, "a wrong answer for item {}", item.0);
        Ok(())
    }

    /// Writes the fields of `content` under the id of `item`.
    pub async fn write(&mut self, item: Item, content: Item, upsert: bool) -> Result<()> {
        let id = item.id();
        let mut body = Vec::with_capacity(1200);
        body.push(b'{');
        content.write_json_fields(self.size, &mut body);
        let fields = 1..body.len();
        append(&mut body, &[",\"id\":\"", &id, "\"}"]);
        let key = ["[\"", &id, "\"]"].concat();
        let headers = [JSON, (PARTITION_KEY, &key), ("x-ms-documentdb-is-upsert", "true")];
        let response = self.post(DOCUMENTS, ("docs", CONTAINER), &headers[..2 + usize::from(upsert)], &body).await?;
        ensure!(shows(&response, &body[fields]), "a wrong echo of item {}", item.0);
        Ok(())
    }

    /// Runs a query with one parameter, `@value`, and returns the number after each `marker` in its pages.
    pub async fn query(&mut self, text: &str, value: impl Into<serde_json::Value>, marker: &str) -> Result<Vec<f64>> {
        let body = json!({ "query": text, "parameters": [{ "name": "@value", "value": value.into() }] }).to_string();
        let (mut numbers, mut continuation) = (Vec::new(), None::<String>);
        loop {
            let mut headers = vec![
                ("Content-Type", "application/query+json"),
                ("x-ms-documentdb-isquery", "true"),
                ("x-ms-documentdb-query-enablecrosspartition", "true"),
                ("x-ms-max-item-count", "1000"),
            ];
            headers.extend(continuation.as_deref().map(|token| ("x-ms-continuation", token)));
            let page = self.post(DOCUMENTS, ("docs", CONTAINER), &headers, body.as_bytes()).await?;
            numbers.extend(page.numbers_after(marker)?);
            continuation = page.header("x-ms-continuation").map(str::to_owned);
            if continuation.is_none() {
                return Ok(numbers);
            }
        }
    }

    async fn post(
        &mut self,
        path: &str,
        resource: (&str, &str),
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Response<'_>> {
        self.send("POST", path, resource, headers, body).await?.expect(&[200, 201])
    }

    async fn send_to(&mut self, method: &str, item: Item, body: &[u8]) -> Result<Response<'_>> {
        let id = item.id();
        let (path, key) = ([DOCUMENTS, "/", &id].concat(), ["[\"", &id, "\"]"].concat());
        let headers = [(PARTITION_KEY, key.as_str()), ("Content-Type", "application/json_patch+json")];
        self.send(method, &path, ("docs", &path[1..]), &headers[..1 + usize::from(!body.is_empty())], body).await
    }

    async fn send(
        &mut self,
        method: &str,
        path: &str,
        (kind, link): (&str, &str),
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Response<'_>> {
        let text = [&method.to_ascii_lowercase(), kind, link, &self.signed_date, "\n"].join("\n");
        let mut token = String::with_capacity(128);
        token.push_str("type%3Dmaster%26ver%3D1.0%26sig%3D");
        for letter in self.http.sign(text.as_bytes()).chars() {
            match letter {
                '+' => token.push_str("%2B"),
                '/' => token.push_str("%2F"),
                '=' => token.push_str("%3D"),
                _ => token.push(letter),
            }
        }
        let common = [("Authorization", token.as_str()), ("x-ms-version", "2020-07-15")];
        self.http.send(method, path, common.iter().chain(headers), body).await
    }
}

impl Api for Client {
    const NAME: &str = "sql";

    /// The peers' writes are not durable.
    fn target(operation: Operation) -> f64 {
        match operation {
            Operation::Read => 3.0,
            Operation::Query | Operation::Sort | Operation::Scan => 10.0,
            _ => 1.0,
        }
    }

    async fn start_peers(bench: &Bench, setup: &Setup<'_>) -> Result<Vec<Server>> {
        super::start_peers(bench, setup.items, setup.tls).await
    }

    async fn create(server: &Server, _: Size) -> Result<()> {
        Client::connect(server).await?.create_container().await
    }

    async fn open(server: &Server, size: Size, _: Operation) -> Result<Client> {
        Ok(Client { size, ..Client::connect(server).await? })
    }

    async fn holds(&mut self, item: Item) -> Result<bool> {
        let mut fields = Vec::with_capacity(1200);
        item.write_json_fields(self.size, &mut fields);
        // cosmosdb-server answers 500 for an item that it has deleted.
        Ok(shows(&self.send_to("GET", item, &[]).await?.expect(&[200, 404, 500])?, &fields))
    }

    fn cannable_reply(&self) -> Option<&[u8]> {
        Some(self.http.last_reply())
    }

    async fn add(&mut self, item: Item) -> Result<()> {
        self.write(item, item, false).await
    }

    /// As the SDKs' bulk mode sends them.
    async fn add_all(&mut self, numbers: Range<u64>) -> Result<()> {
        let mut body = Vec::with_capacity(120_000);
        for item in numbers.clone().map(Item) {
            let (id, opening) = (item.id(), if body.is_empty() { "[" } else { "," });
            append(&mut body, &[opening, r#"{"operationType":"Create","partitionKey":"[\""#, &id, r#"\"]","#]);
            append(&mut body, &[r#""resourceBody":{"id":""#, &id, "\","]);
            item.write_json_fields(self.size, &mut body);
            append(&mut body, &["}}"]);
        }
        body.push(b']');
        let headers = [
            JSON,
            ("x-ms-cosmos-is-batch-request", "true"),
            ("x-ms-cosmos-batch-atomic", "false"),
            ("x-ms-cosmos-batch-continue-on-error", "true"),
            ("x-ms-documentdb-partitionkeyrangeid", "0"),
        ];
        let statuses =
            self.post(DOCUMENTS, ("docs", CONTAINER), &headers, &body).await?.numbers_after("\"statusCode\"")?;
        ensure!(statuses == vec![201.0; numbers.count()], "a batch had the statuses {statuses:?}");
        Ok(())
    }

    async fn change(&mut self, item: Item, detail: &str) -> Result<()> {
        let patch = [r#"{"operations":[{"op":"replace","path":"/detail0","value":""#, detail, r#""}]}"#].concat();
        let response = self.send_to("PATCH", item, patch.as_bytes()).await?.expect(&[200, 201])?;
        ensure!(response.contains(detail.as_bytes()), "a wrong echo of item {}", item.0);
        Ok(())
    }

    async fn remove(&mut self, item: Item) -> Result<()> {
        self.send_to("DELETE", item, &[]).await?.expect(&[204]).map(drop)
    }

    async fn select(&mut self, bucket: u64) -> Result<Vec<f64>> {
        self.query("SELECT * FROM c WHERE c.bucket = @value", bucket, "\"counter\"").await
    }

    async fn sort(&mut self, batch: u64) -> Result<Vec<f64>> {
        let text = format!("SELECT TOP {TOP} * FROM c WHERE c.batch = @value ORDER BY c.cost DESC");
        self.query(&text, batch, "\"cost\"").await
    }

    async fn sum(&mut self, least_age: u64) -> Result<f64> {
        let totals =
            self.query("SELECT SUM(c.cost) AS total FROM c WHERE c.age >= @value", least_age, "\"total\"").await?;
        Ok(totals.iter().sum())
    }

    async fn follow(&mut self, count: usize) -> Result<Vec<f64>> {
        let (mut counters, mut position) = (Vec::new(), None::<String>);
        while counters.len() < count {
            let mut headers = vec![("A-IM", "Incremental Feed"), ("x-ms-max-item-count", "1000")];
            headers.extend(position.as_deref().map(|etag| ("If-None-Match", etag)));
            let page = self.send("GET", DOCUMENTS, ("docs", CONTAINER), &headers, &[]).await?.expect(&[200])?;
            counters.extend(page.numbers_after("\"counter\"")?);
            position = Some(page.header("etag").context("a page has no ETag")?.to_owned());
        }
        Ok(counters)
    }
}

/// One peer indents its JSON. No item has white space of its own.
fn shows(response: &Response, fields: &[u8]) -> bool {
    response.contains(fields) || {
        let compact: Vec<u8> = response.body.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
        memmem::find(&compact, fields).is_some()
    }
}
