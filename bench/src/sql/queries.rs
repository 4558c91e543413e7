//! Queries across all partitions, under each server's default indexing.

use anyhow::{Result, ensure};

use super::{LARGE, client::Client, load, start_servers};
use crate::frame::{
    Bench, Role, Row, Server,
    item::{AGES, BATCH_ITEMS, CATEGORIES, Item},
    scatter,
};

const TOP: usize = 10;

/// One connection for each core: a peer's query takes so long that more would only queue.
fn row(name: &str, target: f64) -> Row {
    Row { connections: 2, ..Row::new(name, target) }
}

pub async fn beside_peers(bench: &Bench) -> Result<()> {
    let items = bench.scaled(LARGE);
    let servers = start_servers(bench, items).await?;
    let all = || (0..items).map(Item);

    let filter = async |client: &mut Client, turn| select_batch(client, turn, items).await;
    bench.compare(row("sql/query/filter", 10.0), &servers, Client::connect, filter).await;

    let highest_costs = |age| {
        let mut costs: Vec<f64> = all().filter(|item| item.age() == age).map(Item::cost).collect();
        costs.sort_by(|left, right| right.total_cmp(left));
        costs.truncate(TOP);
        costs
    };
    let expected: Vec<_> = (0..AGES).map(highest_costs).collect();
    let text = format!("SELECT TOP {TOP} * FROM c WHERE c.age = @value ORDER BY c.cost DESC");
    let order = async |client: &mut Client, turn| {
        let age = scatter(turn, AGES);
        ensure!(client.query(&text, age, "\"cost\"").await? == expected[age as usize], "a wrong order at age {age}");
        Ok(())
    };
    bench.compare(row("sql/query/order", 10.0), &servers, Client::connect, order).await;

    let total = |category| all().filter(|item| item.category() == category).map(Item::cost).sum::<f64>();
    let expected = CATEGORIES.map(total);
    let aggregate = async |client: &mut Client, turn| {
        let index = turn as usize % CATEGORIES.len();
        let text = "SELECT SUM(c.cost) AS total FROM c WHERE c.category = @value";
        let totals = client.query(text, CATEGORIES[index], "\"total\"").await?;
        ensure!(totals == [expected[index]], "a wrong sum: {totals:?}");
        Ok(())
    };
    bench.compare(row("sql/query/aggregate", 10.0), &servers, Client::connect, aggregate).await;
    Ok(())
}

pub async fn growth(bench: &Bench) -> Result<()> {
    let start = async |items| {
        let server = bench.start_orrery("sql", &[]).await?;
        load(&server, items).await.map(|()| server)
    };
    compare_sizes(bench, "sql/growth", start).await
}

/// Orrery beside itself: a selective query may take 1.5 times as long in a container ten times the size.
pub async fn compare_sizes(bench: &Bench, name: &str, start: impl AsyncFn(u64) -> Result<Server>) -> Result<()> {
    let sizes = [bench.scaled(LARGE * 10), bench.scaled(LARGE)];
    let mut servers = Vec::new();
    for (items, role) in sizes.into_iter().zip([Role::Orrery, Role::Peer]) {
        let mut server = start(items).await?;
        (server.name, server.role) = (format!("Orrery, {items} items"), role);
        servers.push(server);
    }
    let connect = async |server: &Server| {
        Ok((Client::connect(server).await?, if server.role == Role::Orrery { sizes[0] } else { sizes[1] }))
    };
    let filter = async |(client, items): &mut (Client, u64), turn| select_batch(client, turn, *items).await;
    // Both sides are to answer from their caches, and the larger takes this long to be read once.
    bench.compare(Row { warm_up: 15.0, ..row(name, 0.67) }, &servers, connect, filter).await;
    Ok(())
}

/// About half of the hundred items of one batch.
async fn select_batch(client: &mut Client, turn: u64, items: u64) -> Result<()> {
    let batch = scatter(turn, items.div_ceil(BATCH_ITEMS));
    let mut found = client.query("SELECT * FROM c WHERE c.batch = @value AND c.age < 50", batch, "\"counter\"").await?;
    found.sort_by(f64::total_cmp);
    let numbers = batch * BATCH_ITEMS..items.min((batch + 1) * BATCH_ITEMS);
    let expected = numbers.filter(|number| Item(*number).age() < 50).map(|number| number as f64);
    ensure!(expected.eq(found), "wrong items in batch {batch}");
    Ok(())
}
