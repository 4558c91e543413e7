//! A client of the Table REST API. The items of one batch are one partition.

use anyhow::{Result, ensure};
use memchr::memmem;

use crate::frame::{
    Server,
    http::{self, Response},
    item::{BATCH_ITEMS, Item, append},
};

pub const ACCOUNT: &str = "bench";

const JSON: &str = "application/json";
const ACCEPT: &str = "application/json;odata=minimalmetadata";

pub struct Client {
    http: http::Client,
    port: u16,
}

pub fn partition_key(batch: u64) -> String {
    format!("p{batch:08}")
}

impl Client {
    pub async fn connect(server: &Server) -> Result<Client> {
        Ok(Client { http: http::Client::connect(server).await?, port: server.port })
    }

    pub async fn create_table(&mut self, table: &str) -> Result<()> {
        self.post("Tables", JSON, format!(r#"{{"TableName":"{table}"}}"#).as_bytes()).await?.expect(&[204]).map(drop)
    }

    pub async fn read(&mut self, table: &str, item: Item) -> Result<()> {
        let resource = format!("{table}(PartitionKey='{}',RowKey='{}')", partition_key(item.batch()), item.id());
        let response = self.send("GET", &resource, "", &[], &[]).await?.expect(&[200])?;
        let mut fields = Vec::with_capacity(1200);
        item.write_json_fields(&mut fields);
        ensure!(response.contains(&fields), "a wrong answer for item {}", item.0);
        Ok(())
    }

    pub async fn insert(&mut self, table: &str, item: Item) -> Result<()> {
        let mut body = Vec::with_capacity(1200);
        write_entity(item, &mut body);
        self.post(table, JSON, &body).await?.expect(&[204]).map(drop)
    }

    pub async fn insert_batch(&mut self, table: &str, batch: u64) -> Result<()> {
        let head = format!(
            "--changeset_1\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n\r\n\
             POST http://127.0.0.1:{}/{ACCOUNT}/{table} HTTP/1.1\r\nContent-Type: {JSON}\r\nAccept: {ACCEPT}\r\n\
             Prefer: return-no-content\r\nDataServiceVersion: 3.0\r\n\r\n",
            self.port
        );
        let mut body = Vec::with_capacity(150_000);
        append(&mut body, &["--batch_1\r\nContent-Type: multipart/mixed; boundary=changeset_1\r\n\r\n"]);
        for number in batch * BATCH_ITEMS..(batch + 1) * BATCH_ITEMS {
            append(&mut body, &[&head]);
            write_entity(Item(number), &mut body);
            append(&mut body, &["\r\n"]);
        }
        append(&mut body, &["--changeset_1--\r\n--batch_1--\r\n"]);
        let response = self.post("$batch", "multipart/mixed; boundary=batch_1", &body).await?.expect(&[202])?;
        let inserted = memmem::find_iter(response.body, "HTTP/1.1 204").count() as u64;
        ensure!(inserted == BATCH_ITEMS, "batch {batch} failed: {}", String::from_utf8_lossy(response.body));
        Ok(())
    }

    /// The numbers of the items in the first page.
    pub async fn query(&mut self, table: &str, filter: &str) -> Result<Vec<u64>> {
        const MARKER: &str = "\"counter\":";
        let query = format!("?$filter={}", filter.replace(' ', "%20"));
        let page = self.send("GET", &format!("{table}()"), &query, &[], &[]).await?.expect(&[200])?;
        let number_after = |at: usize| {
            let digits = page.body[at + MARKER.len()..].iter().take_while(|byte| byte.is_ascii_digit());
            digits.fold(0, |number, digit| number * 10 + u64::from(digit - b'0'))
        };
        Ok(memmem::find_iter(page.body, MARKER).map(number_after).collect())
    }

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

fn write_entity(item: Item, out: &mut Vec<u8>) {
    append(out, &[r#"{"PartitionKey":""#, &partition_key(item.batch()), r#"","RowKey":""#, &item.id(), r#"","#]);
    item.write_json_fields(out);
    out.push(b'}');
}
