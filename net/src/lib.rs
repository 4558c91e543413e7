//! What Orrery's protocol adapters share.
