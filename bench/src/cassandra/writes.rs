//! Inserts of 1 KB rows, plain and conditional, at equal durability.

use anyhow::{Result, ensure};

use super::{Client, Durability, insert_item, item_values, row, start_servers};
use crate::frame::{
    Bench, Server,
    item::{Item, Size},
};

/// Keeps the conditional inserts apart from the rows that the plain ones wrote.
const FIRST_CONDITIONAL_ITEM: u64 = 1 << 30;
const APPLIED: [u8; 5] = [0, 0, 0, 1, 1];

pub async fn run(bench: &Bench, durability: Durability) -> Result<()> {
    let servers = start_servers(bench, durability, false).await?;
    let group = if durability == Durability::Synced { "cassandra/synced" } else { "cassandra/buffered" };

    let connect = async |server: &Server| Client::connect(server, &insert_item(Size::MEDIUM)).await;
    let insert = async |client: &mut Client, turn| {
        client.execute(&item_values(Item(turn), Size::MEDIUM), 1, None).await.map(drop)
    };
    // The matrix has the synced insert.
    if durability == Durability::Buffered {
        bench.compare(row(format!("{group}/insert"), 2.0), &servers, connect, insert).await;
    }

    let connect =
        async |server: &Server| Client::connect(server, &format!("{} IF NOT EXISTS", insert_item(Size::MEDIUM))).await;
    let insert = async |client: &mut Client, turn| {
        let page = client.execute(&item_values(Item(FIRST_CONDITIONAL_ITEM + turn), Size::MEDIUM), 1, None).await?;
        ensure!(page.cells == APPLIED, "a new row was not applied");
        Ok(())
    };
    bench.compare(row(format!("{group}/insert-if-not-exists"), 5.0), &servers, connect, insert).await;
    Ok(())
}
