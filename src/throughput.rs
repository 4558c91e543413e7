//! The settings of `orrery serve` for throughput and partitions. The comments on the fields are the text of `--help`.

use bytesize::ByteSize;
use clap::{ArgAction, Args, builder::BoolishValueParser, value_parser};
use orrery_core::throughput::Policy;

use crate::Result;

const LEAST_PARTITION_SIZE: ByteSize = ByteSize::kb(10);

#[derive(Args)]
#[command(next_help_heading = "Throughput")]
pub struct Throughput {
    /// Whether to enforce the throughput that users provision; charges are reported either way
    #[arg(long, env = "ORRERY_THROTTLE", value_name = "on|off", default_value = "on", action = ArgAction::Set,
        value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    throttle: bool,
    /// A serverless account: use is metered, and throughput cannot be provisioned
    #[arg(long, env = "ORRERY_SERVERLESS", value_parser = BoolishValueParser::new())]
    serverless: bool,
    /// The most request units a second that one physical partition serves
    #[arg(long, env = "ORRERY_PARTITION_THROUGHPUT", value_name = "RU", default_value_t = Policy::DEFAULT.range_units,
        value_parser = value_parser!(i64).range(100..=1_000_000))]
    partition_throughput: i64,
    /// The size beyond which a physical partition splits
    #[arg(long, env = "ORRERY_PARTITION_SIZE", value_name = "SIZE", default_value = "50GiB", value_parser = size)]
    partition_size: u64,
    /// The most that the items of one partition key may take
    #[arg(long, env = "ORRERY_LOGICAL_PARTITION_SIZE", value_name = "SIZE", default_value = "20GiB", value_parser = size)]
    logical_partition_size: u64,
}

impl Throughput {
    pub fn policy(&self, is_ephemeral: bool) -> Policy {
        Policy {
            serverless: self.serverless,
            throttles: self.throttle,
            range_units: self.partition_throughput,
            range_bytes: self.partition_size,
            logical_partition_bytes: self.logical_partition_size,
            may_move_clock: is_ephemeral,
        }
    }
}

fn size(text: &str) -> Result<u64> {
    let size = text.parse::<ByteSize>().ok().filter(|size| *size >= LEAST_PARTITION_SIZE);
    size.map(|size| size.0).ok_or_else(|| "give 10KB or more, with a unit, as in 2MB or 50GiB".to_owned())
}
