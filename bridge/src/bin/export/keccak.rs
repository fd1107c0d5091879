//! Plonky3's Keccak AIR: many constraints and no interactions.
use std::{path::Path, sync::Arc};

use bridge::{job, F};
use eyre::{ensure, Result};
use openvm_stark_backend::{
    prover::{AirProvingContext, ProvingContext},
    PartitionedBaseAir, StarkEngine,
};
use p3_air::{Air, AirBuilder, BaseAir, BaseAirWithPublicValues};
use p3_keccak_air::{generate_trace_rows, KeccakAir, NUM_KECCAK_COLS, NUM_ROUNDS};

use crate::app::app_engine;

/// One permutation has 24 rows.
const MIN_LOG_ROWS: usize = 5;

/// A local type, to carry the traits that OpenVM asks of an AIR.
struct Keccak;

impl BaseAir<F> for Keccak {
    fn width(&self) -> usize {
        NUM_KECCAK_COLS
    }
}

impl BaseAirWithPublicValues<F> for Keccak {}

impl PartitionedBaseAir<F> for Keccak {}

impl<B: AirBuilder<F = F>> Air<B> for Keccak {
    fn eval(&self, builder: &mut B) {
        KeccakAir {}.eval(builder)
    }
}

pub fn export(out: &Path, log_rows: usize, log_height: usize) -> Result<()> {
    let engine = app_engine(log_height)?;
    ensure!((MIN_LOG_ROWS..=log_height).contains(&log_rows), "--log-rows must be from {MIN_LOG_ROWS} to {log_height}");
    let (pk, _) = engine.keygen(&[Arc::new(Keccak)]);
    // Multiples of the golden ratio: the same on every run, with about half the bits set.
    let lane = |n: usize| (n as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let states = (0..(1 << log_rows) / NUM_ROUNDS).map(|i| std::array::from_fn(|j| lane(25 * i + j)));
    let trace = generate_trace_rows::<F>(states.collect(), 0);
    job::write_job(out, &pk, &ProvingContext::new(vec![(0, AirProvingContext::simple_no_pis(trace))]))
}
