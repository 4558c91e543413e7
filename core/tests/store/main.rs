//! Tests of the core through its public interface. They are one program, so that it is linked once.

mod behaviour;
mod loads;
mod model;
mod operators;
mod random;
mod remote;
mod simulation;
mod storage;
mod values;
