//! A client of the NoSQL REST API, for one container that is partitioned by `/id`.

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use serde_json::json;

use crate::frame::{
    Role, Server,
    http::{self, Response},
    item::{Item, append},
};

const DATABASE: &str = "dbs/bench";
const CONTAINER: &str = "dbs/bench/colls/items";
const DOCUMENTS: &str = "/dbs/bench/colls/items/docs";
const JSON: (&str, &str) = ("Content-Type", "application/json");
const PARTITION_KEY: &str = "x-ms-documentdb-partitionkey";

pub struct Client {
    pub role: Role,
    http: http::Client,
    signed_date: String,
}

impl Client {
    pub async fn connect(server: &Server) -> Result<Client> {
        let http = http::Client::connect(server).await?;
        Ok(Client { role: server.role, signed_date: http.date.to_ascii_lowercase(), http })
    }

    pub async fn create_container(&mut self) -> Result<()> {
        self.post("/dbs", ("dbs", ""), &[JSON], br#"{"id":"bench"}"#).await?;
        let container = br#"{"id":"items","partitionKey":{"paths":["/id"],"kind":"Hash","version":2}}"#;
        self.post("/dbs/bench/colls", ("colls", DATABASE), &[JSON], container).await.map(drop)
    }

    pub async fn read(&mut self, item: Item) -> Result<Response<'_>> {
        let id = item.id();
        let (path, key) = ([DOCUMENTS, "/", &id].concat(), ["[\"", &id, "\"]"].concat());
        let response = self.send("GET", &path, ("docs", &path[1..]), &[(PARTITION_KEY, &key)], &[]).await?;
        let mut fields = Vec::with_capacity(1200);
        item.write_json_fields(&mut fields);
        ensure!(holds(&response, &fields), "a wrong answer for item {}", item.0);
        Ok(response)
    }

    /// Writes the fields of `content` under the id of `item`.
    pub async fn write(&mut self, item: Item, content: Item, upsert: bool) -> Result<()> {
        let id = item.id();
        let mut body = Vec::with_capacity(1200);
        body.push(b'{');
        content.write_json_fields(&mut body);
        let fields = 1..body.len();
        append(&mut body, &[",\"id\":\"", &id, "\"}"]);
        let key = ["[\"", &id, "\"]"].concat();
        let headers = [JSON, (PARTITION_KEY, &key), ("x-ms-documentdb-is-upsert", "true")];
        let response = self.post(DOCUMENTS, ("docs", CONTAINER), &headers[..2 + usize::from(upsert)], &body).await?;
        ensure!(holds(&response, &body[fields]), "a wrong echo of item {}", item.0);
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
            for at in memmem::find_iter(page.body, marker) {
                numbers.push(first_number(&page.body[at + marker.len()..])?);
            }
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
        self.send("POST", path, resource, headers, body).await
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
        self.http.send(method, path, common.iter().chain(headers), body).await?.expect(&[200, 201])
    }
}

/// One peer indents its JSON. No item has white space of its own.
fn holds(response: &Response, fields: &[u8]) -> bool {
    response.contains(fields) || {
        let compact: Vec<u8> = response.body.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
        memmem::find(&compact, fields).is_some()
    }
}

fn first_number(json: &[u8]) -> Result<f64> {
    let mut words = json.split(|byte| b" \n:,[]}".contains(byte)).filter(|word| !word.is_empty());
    let word = str::from_utf8(words.next().unwrap_or_default())?;
    word.parse().with_context(|| format!("{word:?} is not a number"))
}
