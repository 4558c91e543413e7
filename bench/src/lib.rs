//! Orrery and its peers, side by side.
