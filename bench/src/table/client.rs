//! A client of the Table REST API. The items of one batch are one partition.

use std::ops::Range;

use anyhow::{Result, ensure};
use memchr::memmem;

use crate::frame::{
    ACCOUNT, Bench, Server,
    http::{self, Response},
    item::{Item, Size, append},
};
use crate::matrix::{Api, Operation, Setup};

const TABLE: &str = "items";
const JSON: &str = "application/json";
const ACCEPT: &str = "application/json;odata=minimalmetadata";
const ANY_VERSION: (&str, &str) = ("If-Match", "*");
/// It keeps them all in Node.js's heap.
const MOST_FOR_AZURITE: u64 = 200_000;

pub struct Client {
    http: http::Client,
    port: u16,
    size: Size,
}

fn partition_key(item: Item) -> String {
    format!("p{:08}", item.batch())
}

fn entity(item: Item) -> String {
    format!("{TABLE}(PartitionKey='{}',RowKey='{}')", partition_key(item), item.id())
}

impl Api for Client {
    const NAME: &str = "table";
    const LACKS: &[Operation] = &[Operation::Sort, Operation::Scan, Operation::Feed];

    fn target(operation: Operation) -> f64 {
        match operation {
            Operation::Read | Operation::Query | Operation::Batch => 10.0,
            Operation::Insert => 5.0,
            _ => 2.0,
        }
    }

    async fn start_peers(bench: &Bench, setup: &Setup<'_>) -> Result<Vec<Server>> {
        Ok(if setup.items <= MOST_FOR_AZURITE {
            vec![super::start_azurite(bench, setup.tls).await?]
        } else {
            Vec::new()
        })
    }

    async fn create(server: &Server, size: Size) -> Result<()> {
        let mut client = Client::open(server, size, Operation::Load).await?;
        client.post("Tables", JSON, format!(r#"{{"TableName":"{TABLE}"}}"#).as_bytes()).await?.expect(&[204]).map(drop)
    }

    async fn open(server: &Server, size: Size, _: Operation) -> Result<Client> {
        Ok(Client { http: http::Client::connect(server).await?, port: server.port, size })
    }

    async fn holds(&mut self, item: Item) -> Result<bool> {
        let mut fields = Vec::with_capacity(1200);
        item.write_json_fields(self.size, &mut fields);
        Ok(self.send("GET", &entity(item), "", &[], &[]).await?.expect(&[200, 404])?.contains(&fields))
    }

    fn cannable_reply(&self) -> Option<&[u8]> {
        Some(self.http.last_reply())
    }

    async fn add(&mut self, item: Item) -> Result<()> {
        let mut body = Vec::with_capacity(1200);
        write_entity(item, self.size, &mut body);
        self.post(TABLE, JSON, &body).await?.expect(&[204]).map(drop)
    }

    async fn add_all(&mut self, numbers: Range<u64>) -> Result<()> {
        let head = format!(
            "--changeset_1\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n\r\n\
             POST http://127.0.0.1:{}/{ACCOUNT}/{TABLE} HTTP/1.1\r\nContent-Type: {JSON}\r\nAccept: {ACCEPT}\r\n\
             Prefer: return-no-content\r\nDataServiceVersion: 3.0\r\n\r\n",
            self.port
        );
        let mut body = Vec::with_capacity(150_000);
        append(&mut body, &["--batch_1\r\nContent-Type: multipart/mixed; boundary=changeset_1\r\n\r\n"]);
        for number in numbers.clone() {
            append(&mut body, &[&head]);
            write_entity(Item(number), self.size, &mut body);
            append(&mut body, &["\r\n"]);
        }
        append(&mut body, &["--changeset_1--\r\n--batch_1--\r\n"]);
        let response = self.post("$batch", "multipart/mixed; boundary=batch_1", &body).await?.expect(&[202])?;
        let inserted = memmem::find_iter(response.body, "HTTP/1.1 204").count();
        ensure!(inserted == numbers.count(), "a batch failed: {}", String::from_utf8_lossy(response.body));
        Ok(())
    }

    async fn change(&mut self, item: Item, detail: &str) -> Result<()> {
        let (headers, body) = ([("Content-Type", JSON), ANY_VERSION], [r#"{"detail0":""#, detail, r#""}"#].concat());
        self.send("PATCH", &entity(item), "", &headers, body.as_bytes()).await?.expect(&[204]).map(drop)
    }

    async fn remove(&mut self, item: Item) -> Result<()> {
        self.send("DELETE", &entity(item), "", &[ANY_VERSION], &[]).await?.expect(&[204]).map(drop)
    }

    async fn select(&mut self, bucket: u64) -> Result<Vec<f64>> {
        let (resource, query) = (format!("{TABLE}()"), format!("?$filter=bucket%20eq%20{bucket}"));
        self.send("GET", &resource, &query, &[], &[]).await?.expect(&[200])?.numbers_after("\"counter\"")
    }
}

impl Client {
    async fn post(&mut self, resource: &str, content_type: &str, body: &[u8]) -> Result<Response<'_>> {
        self.send("POST", resource, "", &[("Content-Type", content_type), ("Prefer", "return-no-content")], body).await
    }

    async fn send(
        &mut self,
        method: &str,
        resource: &str,
        query: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Response<'_>> {
        let signature =
            self.http.sign([&self.http.date, "\n/", ACCOUNT, "/", ACCOUNT, "/", resource].concat().as_bytes());
        let authorization = ["SharedKeyLite ", ACCOUNT, ":", &signature].concat();
        let common = [("Authorization", authorization.as_str()), ("x-ms-version", "2019-02-02"), ("Accept", ACCEPT)];
        self.http.send(method, &["/", ACCOUNT, "/", resource, query].concat(), common.iter().chain(headers), body).await
    }
}

fn write_entity(item: Item, size: Size, out: &mut Vec<u8>) {
    append(out, &[r#"{"PartitionKey":""#, &partition_key(item), r#"","RowKey":""#, &item.id(), r#"","#]);
    item.write_json_fields(size, out);
    out.push(b'}');
}
