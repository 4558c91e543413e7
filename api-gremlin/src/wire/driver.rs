//! What a driver can read, as far as its `User-Agent` tells.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Driver {
    /// From 3.8 on, every driver reads an `OffsetDateTime`. Others get a `Date`, which all of them read.
    pub reads_offsets: bool,
    /// Before 3.7, a driver may fail on GraphBinary in which an element has properties.
    pub needs_bare_elements: bool,
}

impl Driver {
    /// The header has the application, then the language and version, as in `Gremlin-Python.3.8.0`. The Python driver
    /// of 3.4 has no header of its own, and sends Tornado's.
    pub fn of(user_agent: &str) -> Driver {
        let version = user_agent.split(' ').find_map(|part| {
            let mut numbers = part.strip_prefix("Gremlin")?.split('.').filter_map(|number| number.parse::<u32>().ok());
            numbers.next().zip(numbers.next())
        });
        Driver {
            reads_offsets: version >= Some((3, 8)),
            needs_bare_elements: version.map_or(user_agent.starts_with("Tornado/"), |version| version < (3, 7)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Driver;

    #[test]
    fn the_version_decides() {
        for (user_agent, reads_offsets, needs_bare_elements) in [
            ("NotAvailable Gremlin-Python.3.8.0 3.12.1 Linux.6.1 x86_64", true, false),
            ("App Gremlin.Net.3.7.3 8.0.1 Unix.6.1 X64", false, false),
            ("NotAvailable Gremlin-Java.3.6.2 17.0.1 Linux.6.1 amd64", false, true),
            ("Tornado/6.1", false, true),
            ("", false, false),
        ] {
            assert_eq!(Driver::of(user_agent), Driver { reads_offsets, needs_bare_elements }, "{user_agent}");
        }
    }
}
