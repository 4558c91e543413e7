pub(crate) mod murmur3;
